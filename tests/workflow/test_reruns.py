"""What a change reruns, and what it leaves alone."""

import shutil

import pandas as pd
import pytest

from commands import fairbandit as run_command
from fairbandit import load_study
from fairbandit.paths import WORKFLOW
from small_study import STUDY, blocks, numbers, prepare, rules_run, write_study, write_users

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("reruns")]
SHOWING = {"figures", "provenance", "page"}
SIMULATING = {"simulate", "aggregate"} | SHOWING


def run(folder, *options, **variables):
    return rules_run(run_command(folder, "run", "small.yaml", *options, **variables))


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


def test_a_changed_file_reruns_all_that_follows_from_it(folder):
    before = numbers(folder)
    write_users(folder, 1)
    assert run(folder) >= {"binarize", "sample", "graph", "cpts", "compile"} | SIMULATING
    assert numbers(folder)["trials.parquet"] != before["trials.parquet"]
    assert_fresh(folder)


def test_a_change_is_noticed_without_snakemakes_records(folder):
    shutil.rmtree(folder / ".snakemake")
    write_study(folder, reward=STUDY["reward"] | {"noise": 0.2})
    run(folder)
    assert_fresh(folder)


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
    assert edit("resources/report/price.rst", "The price", "The cost") == {"page"}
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
    write_study(folder)
    run(folder)
    assert {path for path in (folder / "results/small").rglob("*") if path.is_file()} <= before
