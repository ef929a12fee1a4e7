"""`fairbandit verdict` in a pipeline: its JSON, its exit status and its report."""

import json
import logging
import re
import subprocess
from pathlib import Path

import pytest

import fairbandit
from commands import FAIRBANDIT
from fairbandit.cli import main


@pytest.fixture(autouse=True)
def studies(tmp_path, monkeypatch):
    """Group a gets 30% and group b 50%. The log of broken.yaml cannot be read."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    lines = [f"{g},{int(n % 10 < wins)}" for g, wins in (("a", 3), ("b", 5)) for n in range(1000)]
    Path("log.csv").write_text("\n".join(["g,r", *lines, "a,"]))
    Path("broken.csv").write_text("x\n1\n")
    roles = "users: g, sensitive: g, reward: r"
    Path("plain.yaml").write_text(f"{{log: log.csv, {roles}}}")
    Path("strict.yaml").write_text(f"{{log: log.csv, {roles}, thresholds: 0.05}}")
    for ratio in 0.3, 0.8:
        Path(f"ratio-{ratio}.yaml").write_text(f"{{log: log.csv, {roles}, min_ratio: {ratio}}}")
    Path("broken.yaml").write_text(f"{{log: broken.csv, {roles}}}")


def test_stdout_holds_only_the_json_whatever_else_is_asked():
    words = "--fail-on unfair --config thresholds=0.05 --json plain.yaml --report out/a.html"
    done = subprocess.run(
        [*FAIRBANDIT, "verdict", *words.split(), "strict.yaml"], capture_output=True, text=True
    )
    first, second = json.loads(done.stdout)
    assert done.returncode == 3 and first["study"] == "plain"
    assert second == fairbandit.load_study("strict.yaml").answer().to_dict()
    assert "r is blank" in second["warnings"][0] and "r is blank" in done.stderr
    assert Path("out/a.html").read_text(encoding="utf-8").count("<article") == 2


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("strict.yaml", 0),
        ("strict.yaml --fail-on unfair", 3),
        ("--fail-on=UNFAIR strict.yaml", 3),
        ("--fail-on cannot-tell strict.yaml", 0),
        ("--fail-on unfair --fail-on cannot-tell strict.yaml", 3),
        ("plain.yaml --config thresholds=0.2 --fail-on unfair", 0),
        ("plain.yaml --config thresholds=0.2 --fail-on unfair,cannot_tell", 3),
        ("--fail-on unfair, cannot tell plain.yaml --config thresholds=0.2", 3),
        ("plain.yaml --config thresholds=[0.05,0.4] --fail-on unfair", 3),
        ("plain.yaml --config thresholds=0.4 --fail-on unfair,cannot-tell", 0),
        ("ratio-0.8.yaml --config thresholds=0.4 --fail-on unfair", 3),
        # The gap is unfair at the default thresholds, which do not count.
        ("ratio-0.3.yaml --fail-on unfair,cannot-tell", 0),
    ],
)
def test_the_exit_status_follows_the_chosen_standards(words, status, capsys):
    assert main(["verdict", *words.split()]) == status
    said = capsys.readouterr()
    assert "What does this assume?" in said.out and ("failed: " in said.err) == bool(status)
    assert ("covers only whole groups" in said.err) == ("--fail-on" in words and not status)


@pytest.mark.slow
def test_a_reader_that_stops_early_loses_neither_the_report_nor_the_status():
    words = "verdict strict.yaml --fail-on unfair --report a.html"
    with subprocess.Popen([*FAIRBANDIT, *words.split()], stdout=subprocess.PIPE) as running:
        running.stdout.close()
    assert running.returncode == 3 and Path("a.html").exists()


@pytest.mark.parametrize("standard", ["thresholds: 0.1", "min_ratio: 0.8"])
def test_a_status_of_0_comes_with_the_subgroup_that_it_does_not_cover(standard, capsys):
    rows = [(g, old, n) for g in (0, 1) for old in (0, 1) for n in range(1000)]
    lines = [f"{g},{old},{int(n % 10 < (7 if g == old else 3))}" for g, old, n in rows]
    Path("log.csv").write_text("\n".join(["g,old,r", *lines]))
    roles = "users: [g, old], sensitive: g, reward: r"
    Path("mixed.yaml").write_text(f"{{log: log.csv, {roles}, {standard}}}")
    assert main(["verdict", "mixed.yaml", "--json", "--fail-on", "unfair,cannot-tell"]) == 0
    assert re.search(r"only whole groups\. .* a subgroup: .* old = ", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("words", "why"),
    [
        ("strict.yaml --fail-on unfair", "broken.yaml: --fail-on needs a standard"),
        ("--fail-on biased", "takes unfair, cannot-tell or fair"),
        ("--fail-on=", "takes unfair, cannot-tell or fair"),
        ("--fail-on", "expected one argument"),
        ("--report --json", "expected one argument"),
        ("--report broken.csv", "one of the files to read"),
        ("--report broken.yaml", "one of the files to read"),
        ("--report plain.yaml", "name a file such as report.html"),
        ("--report log.csv/a.html", "cannot be written"),
        ("--jsno", "takes --json, --fail-on, --report, --config"),
    ],
)
def test_a_bad_option_is_refused_before_any_log_is_read(words, why, capsys):
    assert main(["verdict", "broken.yaml", *words.split()]) == 2
    said = capsys.readouterr()
    assert why in said.err and not said.out


def test_a_study_that_fails_leaves_no_half_of_a_list_or_of_a_report(capsys):
    assert main(["verdict", "plain.yaml", "broken.yaml", "--json", "--report", "a.html"]) == 2
    assert not capsys.readouterr().out and not Path("a.html").exists()


def test_the_help_names_the_options(capsys):
    with pytest.raises(SystemExit):
        main(["verdict", "--help"])
    options = capsys.readouterr().out.partition("options:")[2]
    assert all(option in options for option in ("--json", "--fail-on", "--report"))
