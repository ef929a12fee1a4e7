"""What a change reruns, and what it leaves alone."""

import os
import shutil

import pandas as pd
import pytest

from commands import fairbandit as run_command
from fairbandit import load_study
from fairbandit.paths import WORKFLOW
from small_study import STUDY, blocks, numbers, prepare, rules_run, write_study, write_users

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reruns")]
SHOWING = {"figures", "provenance", "tidy", "page"}
SIMULATING = {"simulate", "aggregate"} | SHOWING


def run(folder, *options, **variables):
    run_command(folder, "run", "small.yaml", *options, **variables)
    return rules_run(folder)


def assert_fresh(folder):
    """The stored trials are those of a run from nothing."""
    stored = pd.read_parquet(folder / "results" / "small" / "trials.parquet")
    expected = load_study(folder / "small.yaml").simulate()
    pd.testing.assert_frame_equal(stored, expected, check_exact=True)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("finished"))
    run(folder, "--cores", 1)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_cores_and_batches_change_no_number(finished, tmp_path):
    run(prepare(tmp_path), "--cores", 8, "--config", "batch=1")
    assert len(list((tmp_path / "results" / "logs" / "simulate").rglob("*.log"))) == 4
    assert numbers(tmp_path) == numbers(finished)


def test_other_thresholds_do_not_relearn_the_graph(folder):
    write_study(folder, thresholds=[0.05, 0.25])
    assert run(folder) == {"audit"} | SIMULATING
    assert_fresh(folder)


def test_more_policies_and_trials_only_add_blocks(folder):
    before, trials = blocks(folder), pd.read_parquet(folder / "results/small/trials.parquet")
    write_study(folder, policies=["ucb", *STUDY["policies"]], trials=30)
    assert run(folder, "--config", "batch=10000") == SIMULATING
    assert before.items() < blocks(folder).items()
    assert len(blocks(folder)) == 9
    kept = pd.read_parquet(folder / "results/small/trials.parquet").merge(trials)
    assert len(kept) == len(trials)
    assert_fresh(folder)


def test_a_new_title_simulates_nothing(folder):
    write_study(folder, title="A new title")
    assert run(folder) == SHOWING
    assert "A new title" in (folder / "results" / "report.html").read_text(encoding="utf-8")


def test_a_changed_file_reruns_all_that_follows_even_with_its_size_and_time_kept(folder):
    before, stamp = numbers(folder), (folder / "users.csv").stat()
    write_users(folder, 1)
    os.utime(folder / "users.csv", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert (folder / "users.csv").stat().st_size == stamp.st_size
    assert run(folder) >= {"binarize", "sample", "graph", "cpts", "compile"} | SIMULATING
    assert numbers(folder)["trials.parquet"] != before["trials.parquet"]
    assert_fresh(folder)


def test_a_change_is_noticed_without_snakemakes_records(folder):
    shutil.rmtree(folder / ".snakemake")
    write_study(folder, reward=STUDY["reward"] | {"noise": 0.2})
    run(folder)
    assert_fresh(folder)


def test_going_by_times_alone_still_notices_a_change_and_its_undoing(folder):
    for seed in 7, 0:
        write_study(folder, seed=seed)
        run(folder, "--rerun-triggers", "mtime")
        assert_fresh(folder)


@pytest.mark.parametrize("options", [["-F"], ["-R", "simulate"]], ids=" ".join)
def test_forcing_simulates_every_block_again(options, folder):
    before, results = blocks(folder), numbers(folder)
    run(folder, *options)
    assert blocks(folder).keys() == before.keys()
    assert not blocks(folder).items() & before.items()
    assert numbers(folder) == results


def test_deleting_all_output_leaves_no_result_and_no_block(folder):
    run(folder, "--delete-all-output")
    left = {path for path in (folder / "results").rglob("*") if path.is_file()}
    assert {path for path in left if path.suffix != ".log"} == set()


def test_the_batches_alone_give_the_results(folder):
    before = numbers(folder)
    for block in (folder / "results" / "small" / "blocks").glob("*/*.parquet"):
        block.unlink()
    assert "simulate" not in run(folder, "-R", "aggregate")
    assert (numbers(folder), blocks(folder)) == (before, {})


def test_the_answer_is_printed_with_nothing_to_do_but_not_for_one_file(folder):
    assert "small: Some arms are unfair" in run_command(folder, "run", "small.yaml")
    write_study(folder, seed=7)
    said = run_command(folder, "run", "small.yaml", "--until", "graph")
    assert "Best policy" not in said


def test_changed_code_reruns_what_imports_it(folder, tmp_path):
    code = tmp_path / "code"
    for name in ("workflow", "rules", "config", "resources"):
        shutil.copytree(WORKFLOW / name, code / name)
    shutil.copy(WORKFLOW / "Snakefile", code)

    def edit(file, old, new):
        text = (code / file).read_text(encoding="utf-8")
        assert old in text
        (code / file).write_text(text.replace(old, new), encoding="utf-8")
        return run(folder, PYTHONPATH=code / "workflow", XDG_CACHE_HOME=tmp_path / "cache")

    before = numbers(folder)
    run(folder, PYTHONPATH=code / "workflow", XDG_CACHE_HOME=tmp_path / "cache")
    assert edit("resources/report/price.rst", "The price", "The cost") == {"page"}
    assert (
        edit("workflow/fairbandit/io/download.py", "\nimport ", "\n# A comment.\nimport ") == set()
    )
    # A function that is compiled into a kernel of another file.
    rerun = edit("workflow/fairbandit/bandit/kernel/intervals.py", "+ 2 * level", "+ 9 * level")
    assert rerun >= {"simulate", "aggregate", "page"}
    assert "graph" not in rerun
    assert numbers(folder)["trials.parquet"] != before["trials.parquet"]


def test_the_files_of_a_dropped_ablation_go_with_it(folder):
    before = set((folder / "results" / "small").rglob("*"))
    write_study(folder, vary={"rounds": [100]})
    run(folder)
    assert (folder / "results" / "small" / "ablation.csv").is_file()
    assert "graph_variants_0" in run(folder, "-R", "graph")
    (mine := folder / "results" / "small" / "stability.csv").write_text("my own")
    write_study(folder)
    run(folder)
    assert {p for p in (folder / "results/small").rglob("*") if p.is_file()} - before == {mine}


def test_another_directory_and_an_awkward_name(finished, tmp_path):
    (prepare(tmp_path) / "small.yaml").rename(tmp_path / "a, b's.yaml")
    run_command(tmp_path, "run", "a, b's.yaml", "-d", "out")
    assert (tmp_path / "out" / "results" / "a, b's" / "trials.parquet").is_file()
    assert not (tmp_path / "results").exists()
