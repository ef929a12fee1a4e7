"""Deciding whether the cells of a column are missing, numbers or labels.

All spellings of a word become one label, and labels are put in an order that does not depend on
the order of the rows. Numbers are read as people write them: with decimal commas, thousands
separators, currency signs and percent.
"""

import dataclasses
import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.formats.cells import (
    NOT_NUMBERS,
    UNCALCULATED,
    CellTexts,
    Texts,
    among,
    as_text,
    encode,
    encoded,
    fold,
    from_strings,
    joined,
    matching,
    replace,
    select,
    to_floats,
)
from fairbandit.io.formats.collector import Collector
from fairbandit.io.table import (
    FEW,
    MOST_CODES,
    Cautions,
    Column,
    Labels,
    Notation,
    Numbers,
    Places,
    Wanted,
    narrow,
)

_TRUE, _FALSE = ("true", "yes"), ("false", "no")
_OFFERS = 12  # Up to this many distinct prices or percentages are offers, not measurements.
_MOST_LONG_IDS = 10_000  # More numbers too long for a float are times, or tell all rows apart.
_ROUNDED = r"^\d(?:[.,]\d+)?[eE]\+(?:1[5-9]|[23]\d)$"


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
        """Which texts are a number with either decimal mark."""
        return self.with_point | self.with_comma | self.infinite


def interpret(column: Wanted, source: Collector, places: Places) -> Column:
    """Turn a collected column into `Numbers` or `Labels`, as its `kind` asks.

    This uses up the column's pieces, so that its text is let go of early.
    """
    found, unit = _interpreted(column, source, places), source.units.get(source.found_as[column])
    return dataclasses.replace(found, notation=Notation(unit=unit)) if unit else found


def _interpreted(column: Wanted, source: Collector, places: Places) -> Column:
    kind, layout, pieces = column.kind, source.layout, source.pieces.pop(column)
    most_codes = MOST_CODES if kind == "groups" else FEW
    kind = "either" if kind in ("groups", "operand") else kind
    if all(is_measured := [piece.type == "double" for piece in pieces]):
        return Numbers(np.concatenate(list(map(to_floats, pieces))))
    pieces = [encoded(as_text(x)) if m else x for x, m in zip(pieces, is_measured, strict=True)]
    cells = joined(pieces, source.found_as[column], places)
    del pieces
    present = ~_is_missing(cells, layout.missing)
    if (pending := among(cells.texts, [UNCALCULATED])).any():
        file, place, _ = cells.first(pending)
        raise FairbanditError(
            f"{file}, column {cells.name!r}, {place}: the cell holds a formula that was never "
            "calculated. Open the workbook in a spreadsheet program, and save it again."
        )
    if kind == "hashed ids":
        return _as_hashes(cells, present & ~among(cells.texts, LIKE_MISSING))
    given = present & ~among(cells.texts, NOT_NUMBERS)
    is_few = len(given) <= _MOST_LONG_IDS
    if column.kind == "groups" and len(given) <= 4 * MOST_CODES:
        source.cautions.add(*_merged_groups(cells.name, select(cells.texts, given).to_pylist()))
    if kind != "numbers" and is_few and (rounded := matching(cells.texts, _ROUNDED)).any():
        cure = "If it is an id, several may have become one: save the ids again, as text."
        source.cautions.add(cells.about(rounded, f"was rounded when it was saved. {cure}"))
    if kind.endswith("ids"):
        return _as_ids(cells, present, sort=kind == "sorted ids")
    if kind == "either" and is_few and given.any() and _holds_codes(cells, given, most_codes):
        return _as_labels(cells, given, source.cautions)
    if column.kind in ("either", "groups"):
        source.cautions.add(*_padded_codes(cells, given))
    if kind == "outcomes":
        present &= ~among(cells.texts, LIKE_MISSING)
    if kind in ("labels", "outcomes") or (kind == "either" and present.any() and not given.any()):
        return _as_labels(cells, present, source.cautions)
    is_certain = source.points_are_decimal(column)
    is_certain = is_certain or bool((cells.typed | ~matching(cells.texts, r"\.")).all())
    values = to_floats(select(cells.texts, given)) if is_certain else None
    if values is not None and np.isfinite(values).all():  # The usual case, and the quick one.
        return _numbers(cells, given, values)
    if kind == "numbers" and among(cells.texts, _TRUE + _FALSE)[given].all():
        return _numbers(cells, given, among(cells.texts, _TRUE)[given].astype(float))
    found = _survey(cells.texts)
    if kind == "either" and _holds_labels(cells, given, found):
        return _as_labels(cells, present, source.cautions)
    if kind == "numbers" and not (given & found.numeric).any():
        cure = column.if_not_numbers
        raise cells.refusal(given, f"is not a number, nor is any other cell. {cure}")
    if (stray := given & ~found.numeric).any():
        among_numbers = ", unlike nearly all other cells" if kind == "either" else ""
        cure = "Correct it, or list it under `missing`."
        raise cells.refusal(stray, f"is not a number{among_numbers}. {cure}")
    written = given & ~cells.typed & ~found.infinite
    mark = layout.decimal or _decimal_mark(
        cells, found, written, source.continental, column.decimal
    )
    values, unit = _numeral_values(cells, found, given, mark or ".")
    return Numbers(_numbers(cells, given, values).values, Notation(mark, unit))


def _holds_codes(cells: CellTexts, given: Bools, most: int) -> bool:
    """Whether whole numbers would lose digits as floats: the last of many, or leading zeros."""
    texts, long = _without_zero_decimals(cells.texts), r"^-?\d{16}|^\d{1,3}(\D\d{3}){5}"
    at_risk = matching(texts, long + r"|^0\d" * (int(given.sum()) <= most))
    return bool(at_risk[given].any() and matching(texts, r"^-?\d+(\D\d{3})*$")[given].all())


def _padded_codes(cells: CellTexts, given: Bools) -> Iterator[str]:
    """Many whole numbers with leading zeros may be codes, or amounts padded to one width."""
    padded = given & matching(cells.texts, r"^0\d+$")
    if padded.any() and matching(_without_zero_decimals(cells.texts), r"^\d+$")[given].all():
        yield cells.about(
            padded,
            "has a leading zero, as a postcode may, but the column is read as numbers. If it holds "
            "codes, give the feature `as_labels: true` or `groups`. If it holds amounts, give it "
            "`cuts` or `quantiles`.",
        )


def _holds_labels(cells: CellTexts, given: Bools, found: Numerals) -> bool:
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


LIKE_MISSING = ("na", "n/a", "#n/a", "<na>", "null", "nan")
_WHOLE = r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$"  # 1.0 is 1, but 1.000 may be a thousand.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def _as_labels(cells: CellTexts, present: Bools, cautions: Cautions) -> Labels:
    if (markers := present & among(cells.texts, LIKE_MISSING)).any():
        cure = "If it means no value, list it under `missing`."
        cautions.add(cells.about(markers, f"is read as a label. {cure}"))
    texts = _without_zero_decimals(select(cells.texts, present)).to_pylist()
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    keys = []
    for text, count, typed in zip(texts, cells.counts[present], cells.typed[present], strict=True):
        spelling = str(int(float(text))) if typed and "e+" in text else normalize("NFC", text)
        keys.append(fold(spelling))
        spellings[keys[-1]][spelling] += count
    code = {key: code for code, key in enumerate(sorted(spellings, key=_natural))}
    labels = tuple(max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in code)
    return Labels(_row_codes(cells, present, np.array([code[key] for key in keys])), labels)


def _as_ids(cells: CellTexts, present: Bools, *, sort: bool) -> Labels:
    """Ids as codes. There may be millions, so their text stays inside Arrow, and is not kept."""
    texts = select(cells.texts, present)
    if matching(texts, r"[.,]0|[^[:ascii:]]").any():
        texts = pc.utf8_normalize(_without_zero_decimals(texts), "NFD")
    ids, codes = encode(texts)
    if sort and len(ids):
        codes = np.from_dlpack(pc.rank(ids)).astype(np.int32)[codes] - 1
    return Labels(_row_codes(cells, present, codes), ())


def _as_hashes(cells: CellTexts, present: Bools) -> Labels:
    """Saved policies store these hashes, so the way to an id's hash must never change.

    An id keeps its hash through a spreadsheet, which turns 007 into 7, and through a column of
    floats, which turns 7 into 7.0.
    """
    texts = cells.texts
    if (powers := matching(texts, r"^\d(?:[.,]\d+)?[eE]\+\d+$")).any():
        if (rounded := powers & (~cells.typed | matching(texts, _ROUNDED))).any():
            raise cells.refusal(rounded, "is an id that was rounded. Save the ids again, as text.")
        pairs = zip(texts.to_pylist(), powers, strict=True)
        texts = from_strings(f"{float(text):.0f}" if power else text for text, power in pairs)
    if matching(texts, r"^['0]\S|[.,]0|[^[:ascii:]]").any():
        texts = replace(texts, r"^'([-=+@].*)$|^0+(\d+)$", r"\1\2")
        texts = pc.utf8_normalize(_without_zero_decimals(texts), "NFD")
    encoded_ids = texts.cast("large_binary").to_pylist()
    digests = b"".join([hashlib.blake2s(text, digest_size=8).digest() for text in encoded_ids])
    hashes = (np.frombuffer(digests, "<u8") >> 1).astype(np.int64)
    return Labels(np.where(present, hashes, -1)[cells.codes], ())


def _is_missing(cells: CellTexts, markers: tuple[str, ...]) -> Bools:
    """Which texts mean no value in any column. A marker -999 also stands for -999.0."""
    texts = _without_zero_decimals(cells.texts) if markers else cells.texts
    return among(texts, ["", "?", *(re.sub(_WHOLE, r"\1", x.strip()) for x in markers)])


def _without_zero_decimals(texts: Texts) -> Texts:
    return replace(texts, _WHOLE, r"\1")


def _row_codes(cells: CellTexts, present: Bools, codes: Ints) -> Ints:
    by_text = np.full(len(present), -1, np.int32)
    by_text[present] = codes
    return narrow(by_text, len(present))[cells.codes]


def _natural(key: str) -> tuple[bool, float, list[str | float], str]:
    """Numbers by value, then words, with `a2` before `a10`."""
    if _NUMBER.fullmatch(key):
        return False, float(key), [], key
    parts = re.split(r"([0-9]+)", key)
    return True, 0, [float(part) if at % 2 else part for at, part in enumerate(parts)], key


def _survey(texts: Texts) -> Numerals:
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


def _numeral_values(
    column: CellTexts, numerals: Numerals, present: Bools, mark: str
) -> tuple[Floats, str]:
    """The values of the `present` texts, which are all numeric, and their unit."""
    written = present & ~column.typed & ~numerals.infinite
    if (wrong := written & ~(numerals.with_point if mark == "." else numerals.with_comma)).any():
        raise column.refusal(wrong, f"is not a number with {mark!r} as its `decimal` mark.")
    result = np.full(len(present), np.inf)
    digits = replace(select(numerals.bare, written), rf"[^-+\deE{mark}]", "")
    result[written] = to_floats(pc.replace_substring(digits, ",", "."))
    typed = present & column.typed
    result[typed] = to_floats(select(column.texts, typed))
    if (infinite := present & ~np.isfinite(result)).any():
        raise column.refusal(infinite, "is not finite. Correct it, or list it under `missing`.")
    unit = ""
    if (with_unit := present & numerals.has_unit).any():
        unit = _unit(column, with_unit, present & ~with_unit & (result != 0))
    return result[present] / (100 if unit == "%" else 1), unit


def _numeral(decimal: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:{thousands}\d{{3}})+"
        rf"|[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}"  # As in India: 12,34,567.
        rf"|[1-9]\d{{0,2}}(?:{_GROUPING}\d{{3}})+"
    )
    return rf"^[-+]?(?:(?:\d+|{grouped})(?:{decimal}\d*)?|{decimal}\d+){_EXPONENT}$"


def _decimal_mark(
    column: CellTexts,
    numerals: Numerals,
    written: Bools,
    continental: bool,
    usual_mark: Literal[".", ","] | None,
) -> Literal[".", ","] | None:
    """The mark that the column's own numbers prove, as `0,5` and `1.234,5` prove a comma."""
    points = written & ~numerals.with_comma
    commas = written & ~numerals.with_point
    if points.any() and commas.any():
        rare, usual = sorted((commas, points), key=lambda chosen: column.counts[chosen].sum())
        _, place, text = column.first(usual)
        raise column.refusal(rare, f"and {text!r} ({place}) differ in their decimal mark. Use one.")
    if points.any() or commas.any():
        return "." if points.any() else ","
    if usual_mark:
        return usual_mark
    either_way = rf"^[-+]?[1-9]\d{{0,2}}[,{'.' * continental}]\d{{3}}$"
    if (unsure := written & matching(numerals.bare, either_way)).any():
        raise column.refusal(
            unsure,
            "may have a decimal mark or a thousands mark. Set `decimal` among the table's keys, "
            'to "." or to ",", whichever marks the decimals in this file.',
        )
    return None


def _unit(column: CellTexts, with_unit: Bools, without: Bools) -> str:
    """The column's percent or currency sign. Refuses a column that mixes units."""
    texts = select(column.texts, with_unit)
    units, which = encode(replace(texts, f"^.*?({_UNIT}).*$", r"\1"))
    unit: str = units[0].as_py()
    unlike = without.copy() if unit == "%" else np.zeros_like(without)
    unlike[with_unit] = which > 0
    if unlike.any():
        raise column.refusal(unlike, f"is not in {unit} like other cells. Use one unit throughout.")
    return unit


def _merged_groups(name: str, texts: Iterable[str]) -> Iterator[str]:
    """Cautions about the distinct `texts` of a sensitive attribute."""
    alike: defaultdict[object, set[str]] = defaultdict(set)
    for text in texts:
        text = re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", text))
        key: object = text.casefold()
        with suppress(ValueError):
            key = float(text) if "." in text else key  # Such as the codes 1.1 and 1.10.
        alike[key].add(text)
    if merged := sorted(sorted(same) for same in alike.values() if len(same) > 1):
        yield (
            f"{name!r}: {listing(merged[0], 4)} count as one group, as they differ only in "
            "letter case or in trailing zeros. If they are different groups, rename them."
        )
    if lost := sorted(x for same in alike.values() for x in same if re.search(r"\?\?|\ufffd", x)):
        yield (
            f"{name!r} has {listing(lost, 4)}, whose letters were lost when the file was saved, "
            "so several groups may have become one. Save it again as UTF-8."
        )
