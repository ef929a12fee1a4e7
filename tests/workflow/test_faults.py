"""A run that is killed, runs out of disk, or meets another."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import pytest

from commands import FAIRBANDIT, command, fairbandit
from fairbandit.runner import launch
from small_study import blocks, numbers, prepare, write_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("faults")]
RUN = ("run", "small.yaml", "--cores", "2", "--config", "batch=1")
MODULE = """
import fairbandit

module fair:
    snakefile: str(fairbandit.SNAKEFILE)
    config: {"studies": ["small.yaml"]}
    prefix: "fair"

use rule * from fair exclude graph as fair_*
use rule graph from fair as fair_graph with:
    log: "mine/{study}.log"
"""


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    fairbandit(folder := prepare(tmp_path_factory.mktemp("undisturbed")), *RUN)
    return numbers(folder)


@contextmanager
def running(folder, until, words=(*FAIRBANDIT, *RUN), stderr=subprocess.DEVNULL):
    """A run, once it has made a file that matches `until`. It is killed with all of its jobs."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": stderr}
    # A shell's background job ignores Ctrl-C, and so would a run that it starts.
    hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(
        words, cwd=folder, start_new_session=True, preexec_fn=hear_ctrl_c, **quiet
    )
    try:
        while not any(folder.glob(until)):
            assert process.poll() is None
            time.sleep(0.01)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_run_killed_again_and_again_ends_with_the_same_numbers(expected, tmp_path):
    prepare(tmp_path)
    for file in ("work/sample.npz", "blocks/*/*.parquet", "trials.parquet", "figures/*.svg"):
        with running(tmp_path, f"results/small/{file}"):
            pass
        assert not (tmp_path / "results" / "report.html").exists()
    stored = blocks(tmp_path)
    fairbandit(tmp_path, *RUN)
    assert numbers(tmp_path) == expected
    assert blocks(tmp_path) == stored
    assert not list(tmp_path.rglob("*.partial"))


def test_a_second_run_in_the_same_folder_is_turned_away(expected, tmp_path):
    with running(prepare(tmp_path), "results/small/work/sample.npz") as first:
        os.killpg(first.pid, signal.SIGSTOP)
        said = fairbandit(tmp_path, *RUN, fails=True)
        os.killpg(first.pid, signal.SIGCONT)
        assert first.wait() == 0
    assert "another run is using this folder" in said and "unlock" not in said
    assert numbers(tmp_path) == expected


def test_as_a_module_a_killed_run_goes_on_and_a_new_seed_is_noticed(expected, tmp_path):
    (prepare(tmp_path) / "Snakefile").write_text(MODULE)
    snakemake = (sys.executable, "-m", "snakemake", "--cores", "2")
    with running(tmp_path, "fair/results/small/work/sample.npz", snakemake):
        pass
    command(tmp_path, *snakemake, "--rerun-incomplete")
    assert numbers(tmp_path / "fair") == expected
    assert "INFO" in (tmp_path / "mine" / "small.log").read_text()
    shutil.rmtree(tmp_path / ".snakemake")
    write_study(tmp_path, seed=7)
    command(tmp_path, *snakemake)
    assert numbers(tmp_path / "fair")["trials.parquet"] != expected["trials.parquet"]


def test_a_damaged_block_is_simulated_again(expected, tmp_path):
    fairbandit(prepare(tmp_path), *RUN, "--until", "simulate")
    block = next(tmp_path.glob("results/small/blocks/*/*.parquet"))
    block.write_bytes(block.read_bytes()[:-100])
    for batch in tmp_path.glob("results/small/batches/*.parquet"):
        batch.unlink()
    fairbandit(tmp_path, *RUN)
    assert numbers(tmp_path) == expected


@pytest.mark.parametrize("kilobytes", [20, 100])
def test_a_write_that_fails_half_way_leaves_no_result(kilobytes, expected, tmp_path):
    """A limit on a file's size fails a write as a full disk does, and needs no privileges."""
    limited = ("bash", "-c", f'ulimit -f {kilobytes}; exec "$@"', "bash", *FAIRBANDIT)
    said = command(prepare(tmp_path), *limited, *RUN, fails=True)
    assert "File too large. Put that right and run again" in said
    assert not (tmp_path / "results" / "report.html").exists()
    fairbandit(tmp_path, *RUN)
    assert numbers(tmp_path) == expected


@pytest.mark.parametrize("until", ["results/logs/*", "results/small/work/sample.npz"])
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill", "kill -9"])
def test_a_run_that_is_stopped_blames_no_step_and_shows_no_traceback(stop, until, tmp_path):
    with running(prepare(tmp_path), until, stderr=subprocess.PIPE) as run:
        time.sleep(0.3)
        if stop == "kill -9":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT if stop == "Ctrl-C" else signal.SIGTERM)
        said = run.communicate(timeout=120)[1].decode()  # Until all of its processes have ended.
    assert run.returncode and "Traceback" not in said and "failed" not in said, said
    assert stop != "Ctrl-C" or "Interrupted. Finished work is kept" in said


def test_ctrl_c_while_a_job_is_starting_up_shows_no_traceback(tmp_path):
    """A stand-in for a module that the job's script imports sends the signal at that moment."""
    (tmp_path / "socket.py").write_text("import os\nos.kill(os.getpid(), 2)\nos._exit(0)\n")
    assert command(tmp_path, "bash", "-c", launch.RUN.format(), PYTHONPATH=str(tmp_path)) == ""
