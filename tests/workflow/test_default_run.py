"""The whole workflow, as `snakemake` runs it in a checkout."""

import html
import json
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import fairbandit
from commands import command
from fairbandit.paths import WORKFLOW
from fairbandit.report.model.charts import line_widths

STUDIES = ("email-campaign", "adult-video", "job-ads", "adult-video-biased")
SMALL = {"trials": 3, "rounds": 400}
SNAKEMAKE = (sys.executable, "-m", "snakemake", "--snakefile", WORKFLOW / "Snakefile", "--cores", 8)
CONFIG = ("--config", *(f"{key}={value}" for key, value in SMALL.items()))
pytestmark = pytest.mark.xdist_group("default run")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    return folder / "results", command(folder, *SNAKEMAKE, *CONFIG)


def test_it_ends_with_a_summary_and_a_second_run_does_nothing(run):
    results, said = run
    assert "email-campaign: No one is treated unfairly. The largest gap is 0.00729" in said
    assert "The report is results/report.html" in said
    assert said.count("Using the bundled counts of 'adult'") == 1
    ending = (results / "summary.txt").read_text(encoding="utf-8").splitlines()
    assert [line.partition(":")[0] for line in ending] == ["warning", "warning", *STUDIES]
    stamps = {path: path.stat().st_mtime_ns for path in results.rglob("*")}
    assert "Nothing to be done" in command(results.parent, *SNAKEMAKE, *CONFIG)
    assert stamps == {path: path.stat().st_mtime_ns for path in results.rglob("*")}


@pytest.mark.parametrize("name", STUDIES)
def test_the_files_hold_the_librarys_numbers(name, run):
    folder, study = run[0] / name, fairbandit.load_study(name, **SMALL)
    for file, expected in (("trials", study.simulate()), ("audit", study.audit())):
        stored = pd.read_parquet(folder / f"{file}.parquet")
        pd.testing.assert_frame_equal(stored, expected, check_exact=True)
    edges, separator = pd.read_csv(folder / "edges.csv"), study.separator()
    assert list(zip(edges.source, edges.target, strict=True)) == study.edges()
    assert json.loads((folder / "separator.json").read_text()) == {
        "W": list(separator.names),
        "Z": list(separator.mediators),
        "size": separator.size,
    }
    cpts = pd.read_parquet(folder / "cpts.parquet").dropna(subset="probability")
    assert list(cpts.groupby(["variable", "given"]).probability.sum().round(9).unique()) == [1]


def test_curves_and_tables_end_at_the_trials_mean_with_students_interval(run):
    keys, t_of_3_trials = ["policy", "tau"], 4.302653
    trials = pd.read_parquet(run[0] / "email-campaign" / "trials.parquet").groupby(keys).regret
    curves = pd.read_parquet(run[0] / "email-campaign" / "curves.parquet")
    last = curves[curves["round"] == 400].set_index(keys).sort_index()
    assert list(last.regret) == pytest.approx(list(trials.mean()))
    assert list(last.regret_high - last.regret) == pytest.approx(list(t_of_3_trials * trials.sem()))
    table = pd.read_csv(run[0] / "paper" / "table1.csv")
    assert list(table["f-ucb-tight_regret"]) == pytest.approx(list(trials.mean()["f-ucb-tight"]))
    assert table["paper_f-ucb_regret"][0] == 392.12


def test_every_artifact_of_the_paper_is_there(run):
    tables = ("table1", "table2", "email-domains", "email-probabilities", "bounds")
    tables += ("table1-comparison", "table2-comparison")
    figures = ("bandit-graph", "email-graph", "adult-video-graph")
    figures += ("email-regret", "adult-video-regret")
    expected = {f"{name}.{kind}" for name in tables for kind in ("csv", "md", "tex")}
    expected |= {f"{name}.{kind}" for name in figures for kind in ("pdf", "png")}
    assert {path.name for path in (run[0] / "paper").iterdir() if path.stat().st_size} == expected


def test_the_papers_tables_have_its_rows_and_names_and_a_label_each(run):
    lines = (run[0] / "paper" / "table1.md").read_text(encoding="utf-8").splitlines()
    head, _, *rows = (line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
    unfair = [f"Unfair: {name}" for name in ("UCB", "C-UCB", "D-UCB", "F-UCB")]
    assert head == ["τ", "Regret of F-UCB", *unfair]
    assert [row[0] for row in rows] == ["0.1", "0.2", "0.3", "0.4", "0.5"]
    assert "392.12" in (run[0] / "paper" / "table1-comparison.md").read_text(encoding="utf-8")
    for path in (run[0] / "paper").glob("*.tex"):
        assert rf"\label{{tab:{path.stem}}}" in path.read_text(encoding="utf-8")


def test_fair_regret_is_drawn_where_fairness_has_a_price(run):
    figures = {name: run[0] / name / "figures" / "regret.svg" for name in STUDIES}
    drawn = {name for name, path in figures.items() if b"fair regret" in path.read_bytes()}
    assert drawn == {"job-ads", "adult-video-biased"}


def test_a_curve_under_others_is_wider_than_they_are():
    ramp = np.linspace(0, 1, 9)
    under, apart, middle, top = line_widths(np.array([ramp, 2 * ramp, ramp, ramp + 0.001]))
    assert under > middle > top == apart


def test_theorem_3_applies_only_above_a_declared_safe_policys_gap(run):
    bounds = pd.read_csv(run[0] / "paper" / "bounds.csv").query("theorem == 3 and applies")
    assert bounds.groupby("study").tau.min().to_dict() == {
        "email-campaign": 0.1,
        "adult-video": 0.3,
        "job-ads": 0.1,
        "adult-video-biased": 0.1,
    }


def test_provenance_says_where_the_data_came_from(run):
    provenance = json.loads((run[0] / "provenance.json").read_text())
    assert (provenance["format"], provenance["config"]["trials"]) == (1, 3)
    assert provenance["sources"]["adult"]["origin"] == "bundled counts"
    assert provenance["sources"]["adult"]["sha256"].startswith("5b002646")
    assert provenance["versions"]["pandas"] == pd.__version__


def test_the_report_works_its_answers_out(run):
    page = (run[0] / "report.html").read_text(encoding="utf-8")
    assert "could expect 0.48 more reward had male been 1" in page
    assert "Yes. Every user has a fair arm" in page
    assert "No. For 33.6% of users no arm is surely fair." in page
    assert page.count("Beside the paper") == 2


def test_a_study_opens_with_a_few_policies_and_has_no_blank_figure_and_no_backtick(run):
    page = (run[0] / "report.html").read_text(encoding="utf-8")
    assert "`" not in page
    assert "<code>safe: uniform</code>" in page
    email, _, ads, _ = page.split("<section")[1:]
    shown = email.partition("How the policies compare")[2].partition("</table>")[0]
    assert re.findall(r"<tr><td>(.*?)</td>", html.unescape(shown))[::2] == [
        "Random play",
        "The paper's F-UCB",
        "UCB with a mixing guard",
    ]
    for name in ("audit", "unfair", "price"):
        assert f'alt="Email Campaign: {name}"' not in email
        assert f'alt="Job ads: {name}"' in ads
    sentence = "No policy was unfair in any round"
    assert sentence in email
    assert sentence in (run[0] / "email-campaign/figures/unfair.svg").read_text(encoding="utf-8")


@pytest.mark.slow
def test_every_latex_table_compiles_alone_and_as_an_input(run, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    tables = [*(run[0] / "paper").glob("*.tex"), run[0] / "job-ads" / "summary.tex"]
    inputs = "".join(rf"\input{{{shutil.copy(path, tmp_path)}}}" for path in tables)
    preamble = r"\documentclass{article}\usepackage{graphicx,longtable}\begin{document}"
    (tmp_path / "all.tex").write_text(rf"{preamble}{inputs}\message{{[the end]}}\end{{document}}")
    for name in (*(path.name for path in tables), "all.tex"):
        said = command(tmp_path, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", name)
        assert "Output written" in said
    assert "[the end]" in said


@pytest.mark.slow
def test_snakemakes_own_report_has_captions(run, tmp_path):
    command(run[0].parent, *SNAKEMAKE, *CONFIG, "--report", tmp_path / "report.html")
    assert "The price of fairness" in (tmp_path / "report.html").read_text(encoding="utf-8")
