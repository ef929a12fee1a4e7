"""Whether the cells of a column are missing, numbers or labels."""

import numpy as np

from fairbandit.data.formats import numerals
from fairbandit.data.formats.cells import Column
from fairbandit.data.formats.labels import as_ids, as_labels, without_zero_decimals
from fairbandit.data.formats.texts import among, from_strings, trim
from fairbandit.data.table import Labels, Layout, Numbers
from fairbandit.support.arrays import Bools, Floats

_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_FEW = 12  # Up to this many distinct prices or percentages are offers, not measurements.


def interpret(column: Column, kind: str, layout: Layout, continental: bool) -> Numbers | Labels:
    present = ~_missing(column, layout.missing)
    if kind == "ids":
        return as_ids(column, present)
    if kind == "labels":
        return as_labels(column, present)
    given = present & ~among(column.cells.texts, numerals.NOT_NUMBERS)
    if kind == "either" and present.any() and not given.any():
        return as_labels(column, present)
    points_are_decimal = layout.decimal == "." or not (layout.decimal or continental)
    if (values := numerals.plain_values(column, given, points_are_decimal)) is not None:
        return _numbers(column, given, values)
    if kind == "numbers" and among(column.cells.texts, _TRUE + _FALSE)[given].all():
        return _numbers(column, given, among(column.cells.texts, _TRUE)[given].astype(float))
    found = numerals.survey(column.cells.texts)
    if kind == "either" and _holds_labels(column, given, found):
        return as_labels(column, present)
    if kind == "numbers" and given.any() and not (given & found.numeric).any():
        cure = "A reward of labels needs `success`, and a feature `groups` or no rule."
        raise column.refusal(given, f"is not a number, nor is any other cell. {cure}")
    if (stray := given & ~found.numeric).any():
        among_numbers = ", unlike nearly all other cells" if kind == "either" else ""
        raise column.refusal(
            stray, f"is not a number{among_numbers}. Correct it, or list it under `missing`."
        )
    values = numerals.values(column, found, given, layout.decimal, continental)
    return _numbers(column, given, values)


def _missing(column: Column, markers: tuple[str, ...]) -> Bools:
    missing = among(column.cells.texts, ("", "?"))
    if markers:  # So that -999 also stands for -999.0.
        listed = without_zero_decimals(trim(from_strings(markers))).to_pylist()
        missing |= among(without_zero_decimals(column.cells.texts), listed)
    return missing


def _holds_labels(column: Column, given: Bools, found: numerals.Numerals) -> bool:
    """Whether a column is of labels, and not of numbers with a few slips."""
    if given.sum() <= _FEW and (given & found.has_unit & found.numeric).any():
        return True
    numbers = column.cells.counts[given & found.numeric].sum()
    words = column.cells.counts[given & ~found.numeric].sum()
    return bool(9 * words > numbers and not (words == 1 and numbers >= 4))


def _numbers(column: Column, given: Bools, values: Floats) -> Numbers:
    by_text = np.full(len(given), np.nan)
    by_text[given] = values
    return Numbers(by_text[column.cells.codes])
