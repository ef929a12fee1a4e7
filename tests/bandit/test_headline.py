"""The tables of results in the README and in docs/policies.md are what the code gives today."""

import runpy

import pytest

from fairbandit.paths import WORKFLOW

headline = runpy.run_path(str(WORKFLOW / "benchmarks" / "headline.py"))
PAGES = [WORKFLOW / "README.md", *WORKFLOW.glob("docs/*.md")]
JOB_ADS, *RANDOM_MODELS = headline["CASES"]


def pages_with(text):
    return [page.name for page in PAGES if text in page.read_text(encoding="utf-8")]


@pytest.fixture(scope="module")
def job_ads():
    return headline["scores"]([JOB_ADS])


def test_the_headline_stands_once_and_as_measured(job_ads):
    table = headline["table"](job_ads)
    assert pages_with(table) == pages_with(table.splitlines()[0]) == ["README.md"], table
    assert job_ads.unfair[JOB_ADS, "d-ts-warm"] > 1000  # So there is something to guard against.
    (papers,) = (row for row in table.splitlines() if "F-UCB" in row)
    assert "(`f-ucb`)" in papers


def test_the_figure_shows_the_tables_policies_and_numbers(job_ads):
    panels = headline["figure"](job_ads).axes
    names = [label.get_text() for label in panels[0].get_yticklabels()]
    for place, row in enumerate(headline["table"](job_ads).splitlines()[2:]):
        shown = " | ".join(axes.texts[place].get_text() for axes in panels)
        assert f"| {names[place]} (" in row
        assert row.endswith(f"| {shown} |")
        assert [axes.patches[place].get_width() for axes in panels] == [*job_ads.iloc[place]]


@pytest.mark.slow
def test_the_headlines_random_models_are_as_measured():
    rows = headline["table"](headline["scores"](RANDOM_MODELS)).split("\n", 2)[2]
    assert pages_with(rows) == ["README.md"], rows


@pytest.mark.slow
def test_the_price_of_learning_is_as_measured():
    table = headline["price_of_learning"]()
    assert pages_with(table) == ["policies.md"], table
