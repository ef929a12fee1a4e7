"""Whether the cells of a column are missing, numbers or labels."""

import numpy as np

from fairbandit.data.formats import numerals
from fairbandit.data.formats.cells import CellTexts, encoded, joined
from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.labels import (
    LIKE_MISSING,
    as_ids,
    as_labels,
    missing,
    without_zero_decimals,
)
from fairbandit.data.formats.texts import NOT_NUMBERS, among, as_text, matching, to_numpy
from fairbandit.data.table import MOST_CODES, Column, Numbers, Places, Wanted
from fairbandit.support.arrays import Bools, Floats

_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_FEW = 12  # Up to this many distinct prices or percentages are offers, not measurements.
_MOST_LONG_IDS = 10_000  # More numbers too long for a float are times, or tell all rows apart.
_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+(?:1[5-9]|[23]\d)$"


def interpret(column: Wanted, source: Collector, places: Places) -> Column:
    """Uses up the column's pieces, so that its text is let go of early."""
    kind, layout, pieces = column.kind, source.layout, source.pieces.pop(column)
    if all(is_measured := [piece.type == "double" for piece in pieces]):
        return Numbers(np.concatenate(list(map(to_numpy, pieces))))
    pieces = [encoded(as_text(x)) if m else x for x, m in zip(pieces, is_measured, strict=True)]
    cells = joined(pieces, source.found_as[column], places)
    del pieces
    present = ~missing(cells, layout.missing)
    given = present & ~among(cells.texts, NOT_NUMBERS)
    is_few = len(given) <= _MOST_LONG_IDS
    if kind != "numbers" and is_few and (rounded := matching(cells.texts, _ROUNDED)).any():
        cure = "If it is an id, several may have become one: save the ids again, as text."
        source.cautions.add(cells.about(rounded, f"was rounded when it was saved. {cure}"))
    if kind.endswith("ids"):
        return as_ids(cells, present, sort=kind == "sorted ids")
    if kind == "either" and is_few and given.any() and _holds_codes(cells, given):
        return as_labels(cells, given, source.cautions)
    if kind == "outcomes":
        present &= ~among(cells.texts, LIKE_MISSING)
    if kind in ("labels", "outcomes") or (kind == "either" and present.any() and not given.any()):
        return as_labels(cells, present, source.cautions)
    if (values := numerals.plain_values(cells, given, source.points_are_decimal)) is not None:
        return _numbers(cells, given, values)
    if kind == "numbers" and among(cells.texts, _TRUE + _FALSE)[given].all():
        return _numbers(cells, given, among(cells.texts, _TRUE)[given].astype(float))
    found = numerals.survey(cells.texts)
    if kind == "either" and _holds_labels(cells, given, found):
        return as_labels(cells, present, source.cautions)
    if kind == "numbers" and not (given & found.numeric).any():
        cure = "A reward of labels needs `success`, and a feature `groups` or no rule."
        raise cells.refusal(given, f"is not a number, nor is any other cell. {cure}")
    if (stray := given & ~found.numeric).any():
        among_numbers = ", unlike nearly all other cells" if kind == "either" else ""
        cure = "Correct it, or list it under `missing`."
        raise cells.refusal(stray, f"is not a number{among_numbers}. {cure}")
    values = numerals.values(cells, found, given, layout.decimal, source.continental)
    return _numbers(cells, given, values)


def _holds_codes(cells: CellTexts, given: Bools) -> bool:
    """Whether whole numbers would lose digits as floats: the last of many, or leading zeros."""
    texts = without_zero_decimals(cells.texts)
    at_risk = r"^-?\d{16}|^0\d" if given.sum() <= MOST_CODES else r"^-?\d{16}"
    return bool(matching(texts, r"^-?\d+$")[given].all() and matching(texts, at_risk)[given].any())


def _holds_labels(cells: CellTexts, given: Bools, found: numerals.Numerals) -> bool:
    """Whether a column is of labels, and not of numbers with a few slips."""
    if given.sum() <= _FEW and (given & found.has_unit & found.numeric).any():
        return True
    numbers = cells.counts[given & found.numeric].sum()
    words = cells.counts[given & ~found.numeric].sum()
    return bool(9 * words > numbers and not (words == 1 and numbers >= 4))


def _numbers(cells: CellTexts, given: Bools, values: Floats) -> Numbers:
    by_text = np.full(len(given), np.nan)
    by_text[given] = values
    return Numbers(by_text[cells.codes])
