"""Columns and bytes that could be read in two ways."""

import pandas as pd
import pytest

import fairbandit


def groups_of(path, column):
    study = {"log": str(path), "users": [column], "sensitive": column, "reward": "r"}
    return set(fairbandit.load_study(study).logged_gaps().group)


@pytest.mark.parametrize("labels", [["£5", "none"], ["España", "Perú"]], ids=str)
def test_a_few_western_letters_are_read_as_windows_wrote_them(labels, tmp_path):
    rows = pd.DataFrame({"g": labels * 300, "r": [0, 1, 1] * 200})
    rows.to_csv(tmp_path / "log.csv", index=False, encoding="cp1252")
    assert groups_of(tmp_path / "log.csv", "g") == set(labels)


@pytest.mark.parametrize(("column", "groups"), [("age", 4), ("branch", 13)])
def test_a_short_run_of_ages_is_cut_and_one_of_codes_is_not(column, groups, tmp_path):
    rows = pd.DataFrame({column: list(range(18, 31)) * 30, "r": [0, 1] * 195})
    rows.to_csv(tmp_path / "log.csv", index=False)
    assert len(groups_of(tmp_path / "log.csv", column)) == groups
