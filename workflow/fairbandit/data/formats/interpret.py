"""Whether the cells of a column are missing, numbers or labels."""

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.data.formats import labels, numerals
from fairbandit.data.formats.cells import CellTexts, encoded, joined
from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.texts import NOT_NUMBERS, among, as_text, matching, select, to_floats
from fairbandit.data.spellings import merged_groups
from fairbandit.data.table import FEW, MOST_CODES, Column, Numbers, Places, Wanted

_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_OFFERS = 12  # Up to this many distinct prices or percentages are offers, not measurements.
_MOST_LONG_IDS = 10_000  # More numbers too long for a float are times, or tell all rows apart.
_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+(?:1[5-9]|[23]\d)$"


def interpret(column: Wanted, source: Collector, places: Places) -> Column:
    """Uses up the column's pieces, so that its text is let go of early."""
    kind, layout, pieces = column.kind, source.layout, source.pieces.pop(column)
    kind, most_codes = ("either", MOST_CODES) if kind == "groups" else (kind, FEW)
    if all(is_measured := [piece.type == "double" for piece in pieces]):
        return Numbers(np.concatenate(list(map(to_floats, pieces))))
    pieces = [encoded(as_text(x)) if m else x for x, m in zip(pieces, is_measured, strict=True)]
    cells = joined(pieces, source.found_as[column], places)
    del pieces
    present = ~labels.missing(cells, layout.missing)
    given = present & ~among(cells.texts, NOT_NUMBERS)
    is_few = len(given) <= _MOST_LONG_IDS
    if column.kind == "groups" and len(given) <= 4 * MOST_CODES:
        source.cautions.add(*merged_groups(cells.name, select(cells.texts, given).to_pylist()))
    if kind != "numbers" and is_few and (rounded := matching(cells.texts, _ROUNDED)).any():
        cure = "If it is an id, several may have become one: save the ids again, as text."
        source.cautions.add(cells.about(rounded, f"was rounded when it was saved. {cure}"))
    if kind.endswith("ids"):
        return labels.as_ids(cells, present, sort=kind == "sorted ids")
    if kind == "either" and is_few and given.any() and _holds_codes(cells, given, most_codes):
        return labels.as_labels(cells, given, source.cautions)
    if kind == "outcomes":
        present &= ~among(cells.texts, labels.LIKE_MISSING)
    if kind in ("labels", "outcomes") or (kind == "either" and present.any() and not given.any()):
        return labels.as_labels(cells, present, source.cautions)
    is_certain = source.points_are_decimal or (cells.typed | ~matching(cells.texts, r"\.")).all()
    values = to_floats(select(cells.texts, given)) if is_certain else None
    if values is not None and np.isfinite(values).all():  # The usual case, and the quick one.
        return _numbers(cells, given, values)
    if kind == "numbers" and among(cells.texts, _TRUE + _FALSE)[given].all():
        return _numbers(cells, given, among(cells.texts, _TRUE)[given].astype(float))
    found = numerals.survey(cells.texts)
    if kind == "either" and _holds_labels(cells, given, found):
        return labels.as_labels(cells, present, source.cautions)
    if kind == "numbers" and not (given & found.numeric).any():
        cure = "A reward of labels needs `success`, and a feature `groups` or no rule."
        raise cells.refusal(given, f"is not a number, nor is any other cell. {cure}")
    if (stray := given & ~found.numeric).any():
        among_numbers = ", unlike nearly all other cells" if kind == "either" else ""
        cure = "Correct it, or list it under `missing`."
        raise cells.refusal(stray, f"is not a number{among_numbers}. {cure}")
    values = numerals.values(cells, found, given, layout.decimal, source.continental)
    return _numbers(cells, given, values)


def _holds_codes(cells: CellTexts, given: Bools, most: int) -> bool:
    """Whether whole numbers would lose digits as floats: the last of many, or leading zeros."""
    texts, long = labels.without_zero_decimals(cells.texts), r"^-?\d{16}|^\d{1,3}(\D\d{3}){5}"
    at_risk = matching(texts, long + r"|^0\d" * (int(given.sum()) <= most))
    return bool(at_risk[given].any() and matching(texts, r"^-?\d+(\D\d{3})*$")[given].all())


def _holds_labels(cells: CellTexts, given: Bools, found: numerals.Numerals) -> bool:
    """Whether a column is of labels, and not of numbers with a few slips."""
    if given.sum() <= _OFFERS and (given & found.has_unit & found.numeric).any():
        return True
    numbers = cells.counts[given & found.numeric].sum()
    words = cells.counts[given & ~found.numeric].sum()
    return bool(9 * words > numbers and not (words == 1 and numbers >= 4))


def _numbers(cells: CellTexts, given: Bools, values: Floats) -> Numbers:
    by_text = np.full(len(given), np.nan)
    by_text[given] = values
    return Numbers(by_text[cells.codes])
