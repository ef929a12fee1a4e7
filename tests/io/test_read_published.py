"""Published data sets, which are not part of the repository."""

import numpy as np
import pytest

from fairbandit.io.read import read_table
from fairbandit.io.table import Layout, Wanted

ADULT = Layout(("age", "work", "weight", "school", "years", "wed", "job", "role", "race", "sex"))
YOUTUBE = Layout(("id", "uploader", "age", "category", "length", "views"), member="*/1.txt")


@pytest.mark.parametrize(
    ("file", "layout", "column", "rows", "dropped"),
    [
        ("mirror/adult.data", ADULT, "age", 32_561, 0),
        ("mirror/0302.zip", YOUTUBE, "views", 1_584, 9),
        ("swap/adult.test", ADULT, "age", 16_281, 0),
        ("swap/adult-kaggle.csv", ADULT, "age", 48_842, 0),
        ("swap/youtube-0303-depth1.txt", YOUTUBE, "views", 1_437, 3),
        ("swap/youtube-trending.csv", YOUTUBE, "views", 7_992, 6),
        ("swap/hillstrom.csv", Layout(), "visit", 64_000, 0),
        ("swap/open-bandit-bts-men.csv", Layout(), "propensity score", 10_000, 0),
        ("swap/open-bandit-random-men.csv", Layout(), "click", 10_000, 0),
        ("swap/bank.zip", Layout(member="bank-full.csv"), "y", 45_211, 0),
        ("swap/german.data", Layout(("status", "months")), "months", 1_000, 0),
    ],
)
def test_rows(file, layout, column, rows, dropped, shared):
    table = read_table(shared / file, {"x": Wanted((column,), "numbers")}, layout)
    assert (table.rows, sum(table.dropped.values())) == (rows, dropped)
    assert np.isfinite(table.columns["x"].values).sum() == rows


def test_adult_values(shared):
    wanted = {name: Wanted((name,), "either") for name in ("age", "sex")}
    age, sex = read_table(shared / "mirror/adult.data", wanted, ADULT).columns.values()
    assert np.median(age.values) == 37
    assert (sex.labels, np.bincount(sex.codes).tolist()) == (("Female", "Male"), [10_771, 21_790])
