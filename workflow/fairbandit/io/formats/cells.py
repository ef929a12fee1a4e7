"""A column's cells as Arrow arrays of text, which is how every format hands them over.

`pyarrow.array` and `Array.to_numpy` import pandas, which takes longer than reading a small
file, so the conversions between Arrow and NumPy go through buffers here.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbandit.arrays import Bools, Ints
from fairbandit.errors import FairbanditError
from fairbandit.io.table import Places

replace = pc.replace_substring_regex
to_numpy: Any = np.from_dlpack  # A read-only view of an Arrow array of numbers without nulls.
Texts: TypeAlias = Any  # A pyarrow array of large strings, without nulls.

# White space, and what editors leave unseen: zero-width spaces, byte-order and end-of-file marks.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\ufeff\x1a\0"
STORED = "\x1d"  # Padding that marks a number which was stored as one, and not typed as text.
UNCALCULATED = "(a formula without a value)"  # What stands for such a cell of a workbook.
# Missing among numbers, in any letter case. Among labels they are labels.
NOT_NUMBERS = (
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "<na>", "\\n"),
    *("#n/a", "#na", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
)


def fold(text: str) -> str:
    """`text` without what spellings of one word differ in: padding, case and normal form."""
    return normalize("NFC", re.sub("[\u00a0\u202f]", " ", text.strip(PADDING)).casefold())


def from_strings(strings: Iterable[str]) -> Texts:
    """An Arrow array of these texts."""
    encoded = [string.encode(errors="replace") for string in strings]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(encoded), buffers)


def to_bools(array: Any) -> Bools:
    """An Arrow array of booleans without nulls, as a NumPy array."""
    return np.from_dlpack(array.cast(pa.uint8())).astype(bool)


def to_floats(texts: Texts) -> Any:
    """The numbers, or None unless all `texts` are as a program writes them."""
    try:
        return to_numpy(texts.cast(pa.float64())) if len(texts) else np.zeros(0)
    except pa.ArrowInvalid:
        return None


def select(texts: Texts, keep: Bools) -> Texts:
    """The `texts` at which `keep` is true."""
    bits = [None, pa.py_buffer(np.packbits(keep, bitorder="little"))]
    return texts if keep.all() else texts.filter(pa.Array.from_buffers(pa.bool_(), len(keep), bits))


def as_text(array: Any, *, marked: bool = False) -> Texts:
    """Any cells as text, which Arrow writes so that a number reads back exactly."""
    texts = pc.coalesce(array.cast(pa.large_string()), from_strings([""])[0])
    if not pa.types.is_floating(array.type):
        return texts
    return replace(replace(texts, "^-?nan$", ""), "(.)$", r"\1" + STORED * marked)


def trim(texts: Texts) -> Texts:
    """`texts` without white space, or unseen marks, at either end."""
    return pc.utf8_trim(texts, PADDING)


def encode(texts: Texts) -> tuple[Texts, Ints]:
    """The distinct `texts`, and which of them each one is."""
    encoded = texts.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices)


def among(texts: Texts, words: Iterable[str]) -> Bools:
    """Which `texts` are one of `words`, in any letter case."""
    return to_bools(pc.is_in(pc.utf8_lower(texts), pc.utf8_lower(from_strings(words))))


def matching(texts: Texts, pattern: str) -> Bools:
    """Which `texts` contain the RE2 `pattern`."""
    return to_bools(pc.match_substring_regex(texts, pattern))


@dataclass(frozen=True)
class CellTexts:
    """A whole column, as the texts that occur in it and a code for each row."""

    texts: Texts  # (texts,) without padding, and so not always distinct
    codes: Ints  # (rows,) position in `texts`
    counts: Ints  # (texts,) rows that hold each text
    typed: Bools  # (texts,) stored as a number, so that its point is a decimal point
    name: str
    places: Places

    def first(self, chosen: Bools) -> tuple[str, str, str]:
        """The file, the place and the text of the first row that holds a `chosen` text."""
        row = int(np.argmax(chosen[self.codes]))
        text = self.texts[int(self.codes[row])].as_py()
        return *self.places.find(row), text if len(text) <= 60 else text[:60] + "…"

    def about(self, chosen: Bools, complaint: str) -> str:
        """A sentence that points to the first row with a `chosen` text, and ends in `complaint`."""
        file, place, text = self.first(chosen)
        return f"{file}, column {self.name!r}, {place}: {text!r} {complaint}"

    def refusal(self, chosen: Bools, complaint: str) -> FairbanditError:
        """The same sentence, as an error to raise."""
        return FairbanditError(self.about(chosen, complaint))


def encoded(array: Any) -> Any:
    """Some rows of a column as a dictionary array of texts, which takes far less room."""
    cells = pc.dictionary_encode(array, null_encoding="encode")
    return pa.DictionaryArray.from_arrays(cells.indices, as_text(cells.dictionary, marked=True))


def joined(pieces: list[Any], name: str, places: Places) -> CellTexts:
    """One column from its consecutive `encoded` pieces."""
    cells = pa.chunked_array(pieces).unify_dictionaries().combine_chunks()
    texts, codes = pc.replace_substring(cells.dictionary, "\r", "\n"), to_numpy(cells.indices)
    typed = to_bools(pc.ends_with(texts, STORED))
    return CellTexts(trim(texts), codes, np.bincount(codes), typed, name, places)
