"""A bad study fails before any work, in a line or two, and leaves earlier results whole."""

import gzip
import re
import sys

import pytest

from commands import FAIRBANDIT, command
from fairbandit import FairbanditError, limits
from fairbandit.cli import main
from fairbandit.config.config import Config, Source
from fairbandit.config.parts import Feature, GraphSpec, RewardSpec, TableSpec
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.paths import WORKFLOW
from fairbandit.runner.check import preflight
from fairbandit.runner.plan import Plan
from loopback import ERROR_PAGE, serve
from own_files import ADS, NETWORK, TABLES, write_files, write_study
from small_study import rules_run

WRITTEN = {
    "users": {"sex": [0, 1]},
    "sensitive": "sex",
    "arms": {"ad": [0, 1]},
    "reward": {"mean": "(ad + sex) / 2", "noise": 0.1},
}
FILES = {
    "empty.csv": b"",
    "page.zip": ERROR_PAGE,
    "sums.bif": ADS.replace("table 0.6, 0.4", "table 0.6, 0.5").encode(),
    "cycle.bif": ADS.replace(
        "(age) { table 0.6, 0.4; }", "(age | click) { (no) 1, 0; (yes) 0, 1; }"
    ).encode(),
}


def coins(count, prefix="m"):
    return {f"{prefix}{i}": [0, 1] for i in range(count)}


def following(*names):
    return {"values": [0, 1], "p": {1: f"({' + '.join(names)}) / {len(names)}"}}


def tangle(side):
    """A grid of mediators: every table is small, but inference is as wide as a side."""
    cells = {}
    for row in range(side):
        for column in range(side):
            near = [n for n in (f"m{row - 1}_{column}", f"m{row}_{column - 1}") if n in cells]
            cells[f"m{row}_{column}"] = following(*near or ["sex", "ad"])
    return {"mediators": cells, "reward": {"mean": f"m{side - 1}_{side - 1}", "noise": 0.1}}


def mean_of(names):
    return {"reward": {"mean": f"({' + '.join(names)}) / {len(names)}", "noise": 0.1}}


def reward(mean):
    return {"reward": {"mean": mean, "noise": 0.1}}


BAD = {
    "key": (TABLES | {"treshholds": [0.1]}, "Did you mean 'thresholds'?"),
    "misplaced key": (TABLES | {"vary": {"alpha": [0.1]}}, "write graph.alpha"),
    "varied source": (TABLES | {"vary": {"sources.a.path": ["b"]}}, "a table's `path`"),
    "column": (TABLES | {"arms": ["veiws"]}, "videos.csv has no column 'veiws'. Did you mean"),
    "node": (NETWORK | {"arms": ["wordng"]}, "ads.bif has no node 'wordng'. Did you mean"),
    "success": (NETWORK | {"reward": {"name": "click", "success": "ys"}}, "Did you mean 'yes'?"),
    "cycle": (NETWORK | {"network": "cycle.bif"}, "cycle"),
    "given cycle": (TABLES | {"graph": {"edges": ["sex -> age", "age -> sex"]}}, "cycle"),
    "required edge": (
        TABLES | {"graph": {"require": "age -> sex"}},
        "List 'age' under `confounders`",
    ),
    "required, not given": (
        TABLES | {"graph": {"edges": ["sex -> R"], "require": "age -> R"}},
        "age → R is required, but is not in `edges`",
    ),
    "sums": (NETWORK | {"network": "sums.bif"}, "sum"),
    "arm causes user": (
        NETWORK | {"users": ["gender", "appeal"]},
        "'appeal' is caused by 'wording', which is an arm feature",
    ),
    "hidden causes of a user": (
        NETWORK | {"users": ["appeal"], "sensitive": "appeal", "arms": ["brand"]},
        "Add 'age', 'gender', 'wording' to `users`",
    ),
    "NaN": (TABLES | reward("views / views"), "is NaN"),
    "threshold": (TABLES | {"thresholds": [-0.1]}, "greater than or equal to 0"),
    "empty": (TABLES | {"user_table": "empty.csv"}, "empty.csv is empty"),
    "error page": (TABLES | {"item_table": "page.zip"}, "page.zip is a web page"),
    "one variant": (
        TABLES | {"vary": {"user_table": ["people.csv", "empty.csv"]}},
        "with user_table = empty.csv",
    ),
    "profiles": (WRITTEN | {"users": {"sex": [0, 1]} | coins(18)}, "524,288 profiles"),
    "pairs": (WRITTEN | {"arms": {"ad": [0, 1]} | coins(60)}, "profiles × arms"),
    "cells": (WRITTEN | {"mediators": coins(60)} | mean_of(coins(60)), "cells; the limit"),
    "width": (WRITTEN | tangle(28), "entries in one table of exact inference"),
    "outcomes": (
        WRITTEN
        | {"users": {"sex": [0, 1]} | coins(13, "x")}
        | {"mediators": {f"m{i}": following(f"x{i}", "ad", "0.5") for i in range(13)}}
        | mean_of(coins(13)),
        "stored probabilities",
    ),
    "formula": (WRITTEN | reward("ad" + " + 0" * 3000), "characters; the limit"),
    "sample": (WRITTEN | {"sample": 10**12}, "sampled values"),
    "search": (
        WRITTEN | {"mediators": coins(70), "learn": True, "graph": {"method": "ges"}},
        "73 variables in GES",
    ),
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    write_files(tmp_path)
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def refusal(**config):
    """What stops a run before its first job."""
    with pytest.raises(FairbanditError) as error:
        preflight(Plan({"studies": ["study.yaml"], **config}))
    return str(error.value)


@pytest.mark.parametrize("case", BAD)
def test_check_and_run_refuse_alike(case, folder, capsys):
    keys, message = BAD[case]
    write_study(folder, keys)
    assert main(["check", "study.yaml"]) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err) == ("", f"error: {refusal()}\n")
    assert printed.err.startswith("error: study.yaml")
    assert printed.err.count("\n") == 1
    assert message in printed.err
    assert not (folder / "results").exists()


def test_an_archive_that_unpacks_past_the_limit(folder, monkeypatch):
    (folder / "people.gz").write_bytes(gzip.compress((folder / "people.csv").read_bytes()))
    write_study(folder, TABLES | {"user_table": "people.gz"})
    monkeypatch.setattr(limits, "UNPACKED", limits.UNPACKED._replace(most=5000))
    assert "bytes when unpacked; the limit is 5,000" in refusal()


def test_a_misspelt_source_does_not_leave_the_default_in_its_place(folder):
    write_study(folder, {"extends": "adult-video"})
    assert "'adlt'. Did you mean 'adult'?" in refusal(sources={"adlt": "people.csv"})
    preflight(Plan({"studies": ["study.yaml"], "sources": {"census": "people.csv"}}))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (reward("viewz"), "Did you mean 'views'?"),
        ({"users": {"sex": {"values": ["f", "m"]}}}, "'sex' has 'Female', 'Male'"),
        ({"item_table": {"path": "videos.csv", "keep": "veiws > 0"}}, "no column 'veiws'"),
    ],
)
def test_the_top_of_a_large_file_is_enough_to_refuse(keys, message, folder, monkeypatch):
    monkeypatch.setattr("fairbandit.runner.check._LARGE", 100)
    write_study(folder, TABLES | keys)
    assert message in refusal()


def test_one_file_is_checked_while_the_other_awaits_its_download(folder, monkeypatch):
    monkeypatch.setenv("FAIRBANDIT_OFFLINE", "0")
    write_study(folder, TABLES | {"user_table": {"source": "mine"}, "item_table": "page.zip"})
    assert "web page" in refusal(sources={"mine": {"url": "http://127.0.0.1/never-asked.csv"}})


def test_check_says_what_it_understood(folder, capsys):
    write_study(folder, TABLES | {"vary": {"sample": [50, 60, 70]}, "replicates": 2})
    assert main(["check", "study.yaml"]) == 0
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert set(lines) >= {
        "study: ready to run",
        "people.csv: Kept 400 rows, dropped 0.",
        "sensitive sex: 'f' = 0, 'm' = 1",
        "size: 4 profiles, 4 arms, 0 mediators",
        "true separator: {length, sex, views}, 8 cells",
        "vary: 3 settings of sample",
    }
    table = lines.index("arms that occur:") + 2
    assert sum(int(line.split()[-1]) for line in lines[table : table + 4]) == 300


@pytest.mark.slow
def test_the_commands_print_two_lines_at_most_and_leave_earlier_results_whole(folder):
    def files():
        paths = (path for path in (folder / "results").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in paths}

    write_study(folder, TABLES)
    run = (*FAIRBANDIT, "run", "study.yaml", "--cores", 1)
    snakemake = (sys.executable, "-m", "snakemake", "-s", WORKFLOW / "Snakefile", "--cores", 1)
    command(folder, *run, "--until", "sample")
    before = files()
    assert folder / "results" / "study" / "arms.csv" in before
    for case in ("error page", "NaN"):
        keys, message = BAD[case]
        write_study(folder, keys)
        for words in (run, (*snakemake, "--config", "studies=study.yaml")):
            lines = command(folder, *words, fails=True).splitlines()
            assert len(lines) <= 2  # Snakemake first names the workflow's profile.
            assert message in lines[-1]
    assert files() == before


def test_the_reference_states_every_limit_and_key():
    page = (WORKFLOW / "config" / "README.md").read_text(encoding="utf-8")
    stated = [value for value in vars(limits).values() if isinstance(value, limits.Limit)]
    for limit in (*stated, *limits.SEARCH.values()):
        assert f"| {limit.most:,} |" in page, limit.what
    parts = (Config, Source, StudySpec, Feature, GraphSpec, RewardSpec, TableSpec, PolicySpec)
    keys = {key for part in parts for key in part.known_keys()} - {"replicate", "attributes"}
    assert {key for key in keys if not re.search(rf"[`.]{key}[`.:]", page)} == set()


@pytest.mark.slow
def test_a_fault_that_only_a_download_shows_leaves_earlier_results_whole(folder):
    write_study(folder, TABLES | {"user_table": {"source": "mine"}})
    routes = {"/good.csv": (folder / "people.csv").read_bytes(), "/bad.csv": b"age,sx\n1,Male\n"}
    with serve(routes) as server:

        def run(file, **options):
            words = ("run", "study.yaml", "--cores", 1, "--until", "binarize", "--config")
            source = f"sources.mine.url={server.url(file)}"
            return command(folder, *FAIRBANDIT, *words, source, FAIRBANDIT_OFFLINE=0, **options)

        run("/good.csv")
        before = (folder / "results" / "study" / "arms.csv").read_text()
        assert "no column 'sex'. Did you mean 'sx'?" in run("/bad.csv", fails=True)
        assert (folder / "results" / "study" / "arms.csv").read_text() == before
        run("/good.csv")
        assert "binarize" in rules_run(folder)
