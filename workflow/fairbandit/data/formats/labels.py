"""Labels: one for all spellings of a word, in an order that the file's order does not affect."""

import re
from collections import Counter, defaultdict
from unicodedata import normalize

import numpy as np
import pyarrow.compute as pc

from fairbandit.arrays import Bools, Ints
from fairbandit.data.formats.cells import CellTexts
from fairbandit.data.formats.texts import Texts, among, encode, fold, matching, replace, select
from fairbandit.data.table import Cautions, Labels, narrow

LIKE_MISSING = ("na", "n/a", "#n/a", "<na>", "null", "nan")
_WHOLE = r"^(-?(?:0|[1-9]\d*))[.,](?:00?|0{4,})$"  # 1.0 is 1, but 1.000 may be a thousand.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")


def as_labels(cells: CellTexts, present: Bools, cautions: Cautions) -> Labels:
    if (markers := present & among(cells.texts, LIKE_MISSING)).any():
        cure = "If it means no value, list it under `missing`."
        cautions.add(cells.about(markers, f"is read as a label. {cure}"))
    texts = without_zero_decimals(select(cells.texts, present)).to_pylist()
    spellings: defaultdict[str, Counter[str]] = defaultdict(Counter)
    keys = []
    for text, count, typed in zip(texts, cells.counts[present], cells.typed[present], strict=True):
        spelling = str(int(float(text))) if typed and "e+" in text else normalize("NFC", text)
        keys.append(fold(spelling))
        spellings[keys[-1]][spelling] += count
    code = {key: code for code, key in enumerate(sorted(spellings, key=_natural))}
    labels = tuple(max(sorted(spellings[key]), key=spellings[key].__getitem__) for key in code)
    return Labels(_row_codes(cells, present, np.array([code[key] for key in keys])), labels)


def as_ids(cells: CellTexts, present: Bools, *, sort: bool) -> Labels:
    """There may be millions, so the text stays inside Arrow."""
    texts = select(cells.texts, present)
    if matching(texts, r"[.,]0|[^[:ascii:]]").any():
        texts = pc.utf8_normalize(without_zero_decimals(texts), "NFD")
    ids, codes = encode(texts)
    if sort and len(ids):
        codes = np.from_dlpack(pc.rank(ids)).astype(np.int32)[codes] - 1
    return Labels(_row_codes(cells, present, codes), ())


def missing(cells: CellTexts, markers: tuple[str, ...]) -> Bools:
    """Which texts mean no value in any column. A marker -999 also stands for -999.0."""
    texts = without_zero_decimals(cells.texts) if markers else cells.texts
    return among(texts, ["", "?", *(re.sub(_WHOLE, r"\1", x.strip()) for x in markers)])


def without_zero_decimals(texts: Texts) -> Texts:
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
