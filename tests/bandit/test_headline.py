"""The tables of results in the README and in docs/policies.md are what the code gives today."""

import runpy

import pytest

from fairbandit.paths import WORKFLOW

tables = runpy.run_path(str(WORKFLOW / "benchmarks" / "headline.py"))
PAGES = [WORKFLOW / "README.md", *WORKFLOW.glob("docs/*.md")]


def pages_with(text):
    return [page.name for page in PAGES if text in page.read_text(encoding="utf-8")]


def test_the_headline_stands_once_and_as_measured():
    table = tables["headline"]()
    assert pages_with(table) == pages_with(table.splitlines()[0]) == ["README.md"], table
    for row in table.splitlines()[2:]:  # Fairness binds: with no guard, some rounds are unfair.
        assert "(0)" not in row.split("|")[3]


@pytest.mark.slow
def test_the_price_of_learning_is_as_measured():
    table = tables["price_of_learning"]()
    assert pages_with(table) == ["policies.md"], table
