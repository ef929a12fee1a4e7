"""The examples of the README and of docs/library.md, and every page's links."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import commands
import fairbandit
from fairbandit.estimation.intervals import normal_quantile, sequential_level
from fairbandit.paths import PACKAGE, WORKFLOW
from fairbandit.runner.jobs import STEPS
from test_layout import LAYERS

PAGES = [WORKFLOW / "README.md", WORKFLOW / "config" / "README.md", *WORKFLOW.glob("docs/*.md")]


def examples(page, language):
    text = (WORKFLOW / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_librarys_examples_print_what_they_say(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    scripts = examples("docs/library.md", "python")
    exec("\n".join(scripts), {})
    promised = re.findall(r"print\(.*\)  # (.*)", "\n".join(scripts))
    assert capsys.readouterr().out.splitlines()[:2] == promised


def test_monitoring_widens_an_interval_as_the_docs_say():
    page = (WORKFLOW / "docs" / "logs.md").read_text(encoding="utf-8")
    rows, factors = (
        re.search(rf"\| {name} \|(.*)\|", page)[1].split("|") for name in ("Rows", "Times as wide")
    )
    for count, factor in zip(rows, factors, strict=True):
        level = sequential_level(0.05, int(count.replace(",", "")))
        assert round(normal_quantile(level) / normal_quantile(0.05), 1) == float(factor)


def test_the_benchs_own_policy_runs_from_its_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fair.py").write_text(examples("docs/bench.md", "python")[0])
    (tmp_path / "mine.yaml").write_text(examples("docs/bench.md", "yaml")[0])
    scores = fairbandit.load_study("mine.yaml").simulate(trials=1, rounds=500, thresholds=[0.3])
    mine = scores.set_index("policy").loc["mine"]
    assert mine.unfair == mine.fallbacks == 0
    assert mine.fair_regret < 40  # Staying with wording 0 would cost 56.


def test_every_public_name_is_documented():
    page = (WORKFLOW / "docs" / "library.md").read_text(encoding="utf-8")
    names = [*fairbandit.__all__, *dir(fairbandit.Study), *dir(fairbandit.Policy)]
    for name in (name for name in names if not name.startswith("_")):
        assert re.search(rf"[`.]{name}\b", page), name


@pytest.mark.parametrize(("rural_uplift", "expected"), [(0.5, "fair"), (0.1, "unfair")])
def test_the_readmes_study_of_ones_own_csv(rural_uplift, expected, tmp_path):
    rng, size = np.random.default_rng(0), 200_000
    levels = {"region": ["rural", "urban"], "member": ["no", "yes"], "offer": ["none", "coupon"]}
    rows = pd.DataFrame({name: rng.choice(values, size) for name, values in levels.items()})
    uplift = np.where(rows.region == "urban", 0.5, rural_uplift) * (rows.offer == "coupon")
    rows["bought"] = (rng.random(size) < 0.2 + uplift).astype(int)
    rows.to_csv(tmp_path / "campaign.csv", index=False)
    (tmp_path / "campaign.yaml").write_text(examples("README.md", "yaml")[0])
    verdict = fairbandit.load_study(tmp_path / "campaign.yaml").verdict()
    assert verdict.verdict.iloc[-1] == expected


def test_the_readmes_answer_is_what_the_command_prints(shared, tmp_path):
    (tmp_path / "examples").mkdir()
    shutil.copy(WORKFLOW / "examples" / "hillstrom.yaml", tmp_path / "examples")
    shutil.copy(shared / "swap" / "hillstrom.csv", tmp_path / "examples")
    typed, shown = examples("README.md", "console")[0].removesuffix("...\n").split("\n", 1)
    printed = commands.fairbandit(tmp_path, *typed.split()[2:], COLUMNS=100)
    assert shown.count("\n\n") == 1  # The heading, and the whole of the first paragraph.
    assert printed.startswith(shown + "\n"), "Run `python -m benchmarks.hillstrom HILLSTROM.csv`."


def test_the_readme_leads_to_every_page_and_figure():
    readme = (WORKFLOW / "README.md").read_text(encoding="utf-8")
    linked = set(re.findall(r"\]\(docs/([\w.-]+)", readme))
    assert {file.name for file in WORKFLOW.glob("docs/[a-z]*")} <= linked


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(WORKFLOW)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.slow
def test_the_regrets_beside_the_papers_claims_are_todays():
    page = (WORKFLOW / "docs" / "reproduction.md").read_text(encoding="utf-8")
    names = {"Random play": "uniform", "F-UCB with our guard (`f-ucb-tight`)": "f-ucb-tight"}
    names |= {name: name.lower() for name in ("UCB", "C-UCB", "D-UCB", "F-UCB")}
    trials = fairbandit.load_study("email-campaign").simulate([*names.values()], thresholds=[0.3])
    for name, policy in names.items():
        (row,) = re.findall(rf"^\| {re.escape(name)} \|.* (\d+) \|$", page, re.MULTILINE)
        assert int(row) == round(trials[trials.policy == policy].regret.mean()), name


ARCHITECTURE = (WORKFLOW / "docs" / "architecture.md").read_text(encoding="utf-8")


def in_the_code(path):
    return (WORKFLOW if re.match("Snakefile|rules/|resources/|tests/", path) else PACKAGE) / path


def test_what_the_architecture_page_names_exists():
    paths = re.findall(r"`([\w/]+(?:\.py|\.smk|/))`", ARCHITECTURE)
    assert [path for path in paths if not in_the_code(path).exists()] == ["workflow/fairbandit/"]
    names = re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", ARCHITECTURE)
    assert len(names) > 20
    for name, path in names:
        defined = rf"^((def|class) {name}\b|(\w+, )*{name}\b.* = )"
        assert re.search(defined, in_the_code(path).read_text(encoding="utf-8"), re.MULTILINE), name


def test_the_architecture_page_has_the_real_rules_and_layers():
    ways, layers = ARCHITECTURE.split("## The layers")

    def first_column(text):
        return re.findall(r"`(\w+)", " ".join(re.findall(r"^\|([^|]*)", text, re.MULTILINE)))

    assert {"scores", "simulate"} <= set(first_column(ways)) <= set().union(*STEPS.values())
    assert [*first_column(layers), "__main__"] == LAYERS


def test_the_glossary_defines_each_word_once():
    page = (WORKFLOW / "docs" / "glossary.md").read_text(encoding="utf-8")
    words = re.findall(r"^\*\*(.+?)\.\*\*", page, re.MULTILINE)
    assert len(words) == len(set(words))
    assert {"Guard", "Gap", "Cell", "Profile", "Twin", "Chances", "Beliefs"} <= set(words)
