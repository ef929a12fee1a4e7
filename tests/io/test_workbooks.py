"""Cells of a workbook that are not what they seem: merged ones, and formulas."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairbandit.errors import FairbanditError
from fairbandit.io.read import read_table
from fairbandit.io.table import Numbers, Wanted


def read(path, *names):
    table = read_table(path, {name: Wanted((name,), "either") for name in names})
    return {
        name: [None if np.isnan(x) else x for x in column.values.tolist()]
        if isinstance(column, Numbers)
        else [column.labels[code] if code >= 0 else None for code in column.codes]
        for name, column in table.columns.items()
    }


def saved(folder, rows, merged=(), edit=None):
    book, path = openpyxl.Workbook(), folder / "book.xlsx"
    book.active.append(["About this file"])
    sheet = book.create_sheet("R&D")
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path)
    if edit:
        with zipfile.ZipFile(path) as file:
            parts = {name: file.read(name).decode() for name in file.namelist()}
        with zipfile.ZipFile(path, "w") as file:
            for name, text in parts.items():
                file.writestr(name, edit(text))
    return path


@pytest.mark.parametrize("corner", [{}, {"startrow": 3, "startcol": 2}])
def test_the_index_that_pandas_merges_is_filled(corner, tmp_path):
    frame = pd.DataFrame({"region": list("aaabbb"), "size": [1, 1, 2, 2, 3, 3], "y": range(6)})
    frame.set_index(["region", "size", "y"]).assign(z=1).to_excel(tmp_path / "a.xlsx", **corner)
    assert read(tmp_path / "a.xlsx", *frame) == frame.to_dict("list")


def test_merged_titles_names_and_notes_are_not_spread(tmp_path):
    rows = [
        ["group"],
        ["group", None, "y", "z"],
        ["a", None, 1, 2],
        [None, None, 3],
        ["b", 0, 4, 5],
    ]
    merged = ["A1:D1", "A2:B2", "A3:A4", "C4:D4", "A6:D7"]
    path = saved(tmp_path, [*rows, ["Source: our own survey"]], merged)
    assert read(path, "group", "y", "z") == {"group": list("aab"), "y": [1, 3, 4], "z": [2, 3, 5]}


ROWS = [["x", "y", "twice"], [1, 5, "=A2*2"], [2, 6, "=A3*2"]]


def stored(*values, kind=""):
    """As a program that calculates formulas saves them."""
    left = list(values)
    formula = r'(<c r="C\d")>(<f>[^<]*</f>)<v ?/?>(</v>)?'
    return lambda text: re.sub(formula, lambda x: f"{x[1]}{kind}>{x[2]}<v>{left.pop(0)}</v>", text)


@pytest.mark.parametrize("as_zero", [False, True], ids=["openpyxl", "xlsxwriter"])
def test_a_formula_without_its_value_is_refused_only_in_a_wanted_column(as_zero, tmp_path):
    path = saved(tmp_path, ROWS, edit=stored(0, 0) if as_zero else None)
    assert read(path, "x", "y") == {"x": [1, 2], "y": [5, 6]}
    with pytest.raises(FairbanditError, match=r"column 'twice', row 2: .* never calculated"):
        read(path, "x", "twice")


def test_rows_of_nothing_but_formulas_are_not_lost(tmp_path):
    with pytest.raises(FairbanditError, match=r"row 4: .* never calculated"):
        read(saved(tmp_path, [*ROWS, ["=A2"], ["=A3"]]), "x", "y")


def test_a_stored_value_is_read_even_if_it_is_an_empty_text(tmp_path):
    assert read(saved(tmp_path, ROWS, edit=stored(2, 4)), "x", "twice")["twice"] == [2, 4]
    path = saved(tmp_path, ROWS, edit=stored("", "b", kind=' t="str"'))
    assert read(path, "x", "twice")["twice"] == [None, "b"]


@pytest.mark.parametrize("label", ["Total", None])
def test_a_total_without_its_value_is_no_data(label, tmp_path):
    path = saved(tmp_path, [*ROWS, [label, "=SUM(B2:B3)"]])
    assert read(path, "x", "y") == {"x": [1, 2], "y": [5, 6]}


def test_a_sheet_that_lacks_one_column_is_not_left_out_in_silence(tmp_path, caplog):
    rows = pd.DataFrame({"group": ["a", "b"], "offer": ["none", "mail"], "spend": [1, 2]})
    with pd.ExcelWriter(path := tmp_path / "months.xlsx") as book:
        rows.to_excel(book, sheet_name="Jan", index=False)
        rows.rename(columns={"spend": "spend in EUR"}).to_excel(book, sheet_name="Feb", index=False)
        rows[["group"]].to_excel(book, sheet_name="Groups", index=False)
    assert read(path, *rows)["spend"] == [1, 2]
    assert "is read. 'Feb' is left out" in caplog.text
