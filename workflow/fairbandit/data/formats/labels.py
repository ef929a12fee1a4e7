"""Labels: one for all spellings of a word, in an order that the file's order does not affect."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict

import numpy as np
import pyarrow.compute as pc

from fairbandit.data.formats.cells import Column
from fairbandit.data.formats.texts import Texts, among, encode, fold, matching, replace, select
from fairbandit.data.table import Labels
from fairbandit.errors import listing
from fairbandit.support.arrays import Bools, Ints

_LIKE_MISSING = ("na", "n/a", "#n/a", "<na>", "null", "nan")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def as_labels(column: Column, present: Bools) -> Labels:
    cells = column.cells
    _warn_of_missing_markers(column, present)
    texts = without_zero_decimals(select(cells.texts, present)).to_pylist()
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    keys = []
    for text, count, typed in zip(texts, cells.counts[present], cells.typed[present], strict=True):
        spelling = _in_full(text) if typed else unicodedata.normalize("NFC", text)
        keys.append(fold(spelling))
        spellings[keys[-1]][spelling] += count
    code = {key: code for code, key in enumerate(sorted(spellings, key=_natural))}
    labels = tuple(_most_frequent(spellings[key]) for key in code)
    return Labels(_row_codes(column, present, np.array([code[key] for key in keys])), labels)


def as_ids(column: Column, present: Bools) -> Labels:
    """Codes in order of appearance. There may be millions, so the text stays inside Arrow."""
    texts = select(column.cells.texts, present)
    if matching(texts, r"[.,]0|[^[:ascii:]]").any():
        texts = pc.utf8_normalize(without_zero_decimals(texts), "NFD")
    return Labels(_row_codes(column, present, encode(texts)[1]), ())


def without_zero_decimals(texts: Texts) -> Texts:
    """`1` for `1.0`. Three zeros stay, because `1.000` may be a thousand."""
    return replace(texts, r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$", r"\1")


def _row_codes(column: Column, present: Bools, codes: Ints) -> Ints:
    by_text = np.full(len(present), -1, np.int32)
    by_text[present] = codes
    return by_text[column.cells.codes]


def _in_full(number: str) -> str:
    """A stored whole number without the exponent that large ones are written with."""
    return str(int(float(number))) if "e+" in number else number


def _most_frequent(spellings: Counter[str]) -> str:
    return min(spellings, key=lambda spelling: (-spellings[spelling], spelling))


def _natural(key: str) -> tuple[bool, float, list[str | float], str]:
    """Numbers by value, then words, with `a2` before `a10`."""
    if _NUMBER.fullmatch(key):
        return False, float(key), [], key
    parts = re.split(r"([0-9]+)", key)
    return True, 0, [float(part) if at % 2 else part for at, part in enumerate(parts)], key


def _warn_of_missing_markers(column: Column, present: Bools) -> None:
    if (markers := present & among(column.cells.texts, _LIKE_MISSING)).any():
        logging.getLogger("fairbandit").warning(
            "%s, column %r: read %s as a label (rows: %s). If it means no value, "
            "list it under `missing`.",
            column.file,
            column.name,
            listing(select(column.cells.texts, markers).to_pylist()),
            f"{column.cells.counts[markers].sum():,}",
        )
