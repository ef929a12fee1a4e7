"""What the cells of one column are taken to mean."""

import csv

import numpy as np
import pytest

from fairbandit.errors import FairbanditError
from fairbandit.io.read import read_table
from fairbandit.io.table import Layout, Wanted

NAN, MANY = float("nan"), 2**16


@pytest.fixture
def read(tmp_path):
    def read(cells, kind, between=",", **layout):
        path = tmp_path / "data.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=between).writerows([("n", "x"), *enumerate(cells)])
        return read_table(path, {"x": Wanted(("x",), kind)}, Layout(**layout)).columns["x"]

    return read


@pytest.mark.parametrize("kind", ["numbers", "either"])
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " +2.5 ", "-.5", "1e3", "7."], [1, 2.5, -0.5, 1000, 7]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["1,234", "0,5", "1,5E3"], [1.234, 0.5, 1500]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "1,234,567", "12,34,567"], [1234, 1234567, 1234567]),
        (["1,234", "2.5"], [1234, 2.5]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["1 234,5", "1\u202f000", "1'000"], [1234.5, 1000, 1000]),
        (["−1.5", "2.5-", "(3.50)", "\uff11\uff12"], [-1.5, -2.5, -3.5, 12]),
        (["1", "", "?", "NA", "n/a", "NaN", "NULL", "#N/A", "None"], [1] + [NAN] * 8),
        (["", "?"], [NAN, NAN]),
    ],
)
def test_numbers(read, cells, kind, expected):
    np.testing.assert_array_equal(read(cells, kind).values, expected)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "$-4", "5", "($6)"], [1200.5, -3, -4, 5, -6]),
        (["1,5 €", "2\u00a0€"], [1.5, 2]),
        (["50%", "12.5 %", "0"], [0.5, 0.125, 0]),
        (["TRUE", "false", "Yes", "no", "NA"], [1, 0, 1, 0, NAN]),
    ],
)
def test_numbers_only_when_asked_for(read, cells, expected):
    np.testing.assert_array_equal(read(cells, "numbers").values, expected)
    assert set(read(cells, "either").labels) == set(cells)


def test_many_prices_are_numbers(read):
    assert read([f"${n}.50" for n in range(30)], "either").values[-1] == 29.5


@pytest.mark.parametrize(
    ("cell", "decimal", "expected"),
    [("1,234", ".", 1234), ("1,234", ",", 1.234), ("1.234", ",", 1234), ("1.234", ".", 1.234)],
)
def test_decimal_settles_a_doubt(read, cell, decimal, expected):
    with pytest.raises(FairbanditError, match=f"column 'x', line 3: '{cell}' .* `decimal`"):
        read(["7", cell], "either", ";")
    assert read(["7", cell], "either", ";", decimal=decimal).values.tolist() == [7, expected]


@pytest.mark.parametrize(
    ("cells", "kind", "layout", "complaint"),
    [
        (["1", "1,234"], "numbers", {}, "line 3: '1,234' may have a decimal mark"),
        (["1.5", "2.5", "3,5"], "numbers", {}, "line 4: '3,5' and '1.5' (line 2) differ"),
        (["1", "2.5"], "numbers", {"decimal": ","}, "line 3: '2.5' is not a number with ','"),
        (["1", "two"], "numbers", {}, "line 3: 'two' is not a number"),
        (["1", "1_000"], "numbers", {}, "'1_000' is not a number"),
        (["1", "1,2,3"], "numbers", {}, "'1,2,3' is not a number"),
        (["1", "-inf"], "either", {}, "line 3: '-inf' is not finite"),
        (["1", "1e999"], "numbers", {}, "'1e999' is not finite"),
        (["5%", "0.5"], "numbers", {}, "line 3: '0.5' is not in %"),
        (["$5", "€5"], "numbers", {}, "line 3: '€5' is not in $"),
        (["1", "2"] * 20 + ["x", "y"], "either", {}, "line 42: 'x' is not a number, unlike"),
    ],
)
def test_refusals(read, cells, kind, layout, complaint):
    with pytest.raises(FairbanditError, match=r"data\.csv, column 'x'") as caught:
        read(cells, kind, **layout)
    assert complaint in str(caught.value)


def test_listed_missing_values(read):
    column = read(["1", "-999.0", " Unknown"], "either", missing=("-999", "unknown"))
    np.testing.assert_array_equal(column.values, [1, NAN, NAN])


def test_spellings_merge_into_the_most_frequent(read):
    column = read(["CAFÉ", "Café", " Café\u00a0", "cafe\u0301", "bar", "?", ""], "labels")
    assert column.labels == ("bar", "Café")
    assert column.codes.tolist() == [1, 1, 1, 1, 0, -1, -1]


def test_order_is_natural_whatever_the_order_of_rows(read):
    labels = ("-2", "0.5", "007", "7", "10", "a2", "A10", "b", "C")
    assert read(labels, "labels").labels == read(labels[::-1], "labels").labels == labels


def test_a_whole_number_is_one_label(read):
    assert read(["1", "1.0", "1.00", "1.1", "1.10"], "labels").labels == ("1", "1.1", "1.10")


@pytest.mark.parametrize("kind", ["labels", "either"])
def test_odd_labels_come_through(read, kind):
    labels = ["<b>", "a_b & 50%", "$1,000", "=1+1", ">=7.5", "日本語", "x²", 'a "b"', "#1", "None"]
    column = read(labels, kind)
    assert [column.labels[code] for code in column.codes] == labels


def test_labels_like_missing_markers_are_reported_once(read, caplog):
    assert read(["EU", "None"], "labels").labels == ("EU", "None")
    assert not caplog.messages
    assert read(["EU", "NA", "NA", "null"], "either").labels == ("EU", "NA", "null")
    (message,) = caplog.messages
    assert "line 3: 'NA' is read as a label" in message


def test_ids_are_told_apart_by_case(read):
    column = read(["aB", "Ab", " aB", "", "1", "1.0", "01"], "ids")
    assert (column.codes.tolist(), column.labels) == ([0, 1, 0, -1, 2, 2, 3], ())


@pytest.mark.parametrize("kind", ["numbers", "labels", "ids"])
def test_rare_repeats_among_many_values(read, kind):
    column = read([*range(MANY + 1), " 5"], kind)
    found = column.values if kind == "numbers" else column.codes
    assert found.tolist() == [*range(MANY + 1), 5]


@pytest.mark.parametrize("kind", ["labels", "ids"])
def test_a_column_without_values(read, kind):
    assert read(["", "?"], kind).codes.tolist() == [-1, -1]
