"""Numbers as people write them: with decimal commas, thousands, currency signs and percent."""

from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fairbandit.arrays import Bools, Floats
from fairbandit.data.formats.cells import CellTexts
from fairbandit.data.formats.texts import Texts, encode, matching, replace, select, to_floats

_GAP = "[ \u00a0\u202f\u2009]"
_UNIT = r"(?:\p{Sc}|%|EUR|USD|GBP|CHF)"
_GROUPING = f"(?:{_GAP}|['\u2019])"
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_INFINITE = r"(?i)^[-+−]?(?:inf|infinity|∞)$"


class Numerals(NamedTuple):
    """What each distinct text of a column could be."""

    bare: Texts  # Without its unit.
    has_unit: Bools
    with_point: Bools  # A number, if the decimal mark is a point.
    with_comma: Bools  # A number, if it is a comma.
    infinite: Bools

    @property
    def numeric(self) -> Bools:
        return self.with_point | self.with_comma | self.infinite


def survey(texts: Texts) -> Numerals:
    bare = texts
    if matching(texts, "[\uff10-\uff19]").any():  # The wide digits of East Asian keyboards.
        bare = pc.utf8_normalize(texts, "NFKD")
    bare = replace(bare, r"^[−–](.*)$|^([\d.,]+)-$", r"-\1\2")
    bare = replace(bare, rf"^\(({_UNIT}.*|.*[.,].*)\)$", r"-\1")  # Accountants' negatives.
    has_unit = matching(bare, _UNIT)
    if has_unit.any():
        bare = replace(bare, rf"^([-+]?){_UNIT}{_GAP}*(.*)$|^(.*?){_GAP}*{_UNIT}$", r"\1\2\3")
    with_point = matching(bare, _numeral(r"\.", ","))
    with_comma = matching(bare, _numeral(",", r"\."))
    return Numerals(bare, has_unit, with_point, with_comma, matching(texts, _INFINITE))


def values(
    column: CellTexts, numerals: Numerals, present: Bools, decimal: str | None, continental: bool
) -> Floats:
    """The values of the `present` texts, which are all numeric. Refuses what is in doubt."""
    written = present & ~column.typed & ~numerals.infinite
    mark = decimal or _decimal_mark(column, numerals, written, continental)
    if (wrong := written & ~(numerals.with_point if mark == "." else numerals.with_comma)).any():
        raise column.refusal(wrong, f"is not a number with {mark!r} as its `decimal` mark.")
    result = np.full(len(present), np.inf)
    digits = replace(select(numerals.bare, written), rf"[^-+\deE{mark}]", "")
    result[written] = to_floats(pc.replace_substring(digits, ",", "."))
    typed = present & column.typed
    result[typed] = to_floats(select(column.texts, typed))
    if (infinite := present & ~np.isfinite(result)).any():
        raise column.refusal(infinite, "is not finite. Correct it, or list it under `missing`.")
    if (with_unit := present & numerals.has_unit).any():
        result /= _scale(column, with_unit, present & ~with_unit & (result != 0))
    return result[present]


def _numeral(decimal: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+"
        rf"|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"  # As in India: 12,34,567.
        rf"|[1-9]\d{{0,2}}(?:{_GROUPING}\d{{3}})+"
    )
    return rf"^[-+]?(?:(?:\d+|{grouped})(?:{decimal}\d*)?|{decimal}\d+){_EXPONENT}$"


def _decimal_mark(column: CellTexts, numerals: Numerals, written: Bools, continental: bool) -> str:
    """The mark that the column's own numbers prove, as `0,5` and `1.234,5` prove a comma."""
    points = written & ~numerals.with_comma
    commas = written & ~numerals.with_point
    if points.any() and commas.any():
        rare, usual = sorted((commas, points), key=lambda chosen: column.counts[chosen].sum())
        _, place, text = column.first(usual)
        raise column.refusal(rare, f"and {text!r} ({place}) differ in their decimal mark. Use one.")
    if points.any() or commas.any():
        return "." if points.any() else ","
    either_way = rf"^[-+]?[1-9]\d{{0,2}}[,{'.' * continental}]\d{{3}}$"
    if (unsure := written & matching(numerals.bare, either_way)).any():
        raise column.refusal(unsure, "may have a decimal mark or a thousands mark. Set `decimal`.")
    return "."


def _scale(column: CellTexts, with_unit: Bools, without: Bools) -> int:
    """What to divide by: 100 for percent. Refuses a column that mixes units."""
    texts = select(column.texts, with_unit)
    units, which = encode(replace(texts, f"^.*?({_UNIT}).*$", r"\1"))
    unit = units[0].as_py()
    unlike = without.copy() if unit == "%" else np.zeros_like(without)
    unlike[with_unit] = which > 0
    if unlike.any():
        raise column.refusal(unlike, f"is not in {unit} like other cells. Use one unit throughout.")
    return 100 if unit == "%" else 1
