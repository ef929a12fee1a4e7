"""Columns as every format hands them over: the texts that occur, and a code for each row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairbandit.data.formats.texts import Texts, encode, select, trim
from fairbandit.errors import FairbanditError
from fairbandit.support.arrays import Bools, Ints

MANY = 2**16  # From this many texts on, a column may list some of them twice.

Piece = tuple[Texts, Ints]  # Some rows of a column: texts, and which of them each row holds.


@dataclass(frozen=True)
class CellTexts:
    texts: Texts  # (texts,) without padding; each is in at least one row
    codes: Ints  # (rows,) position in `texts`
    counts: Ints  # (texts,) rows that hold each text
    typed: Bools  # (texts,) stored as a number, so that its point is a decimal point


@dataclass(frozen=True)
class Column:
    """Cells, with what a message needs to point at one of them."""

    cells: CellTexts
    name: str
    file: str
    lines: Ints  # (rows,) where each row is in the file, from 1
    unit: str  # What `lines` counts: "line" or "row".

    def first(self, chosen: Bools) -> tuple[str, str]:
        """The place and the text of the first row that holds a `chosen` text."""
        row = int(np.argmax(chosen[self.cells.codes]))
        text = self.cells.texts[int(self.cells.codes[row])].as_py()
        return f"{self.unit} {self.lines[row]}", text if len(text) <= 60 else text[:60] + "…"

    def refusal(self, chosen: Bools, complaint: str) -> FairbanditError:
        place, text = self.first(chosen)
        return FairbanditError(f"{self.file}, column {self.name!r}, {place}: {text!r} {complaint}")


@dataclass(frozen=True)
class Sheet:
    """The wanted columns of a file, not yet interpreted."""

    columns: dict[str, Column]
    rows: int
    dropped: dict[str, int]
    form: str
    continental: bool = False  # There are signs that a point may separate thousands.


def join(pieces: Sequence[Piece], *, typed: bool = False) -> CellTexts:
    """One column from its consecutive `pieces`."""
    texts = pa.concat_arrays([trim(texts) for texts, _ in pieces])
    merged: Ints = np.arange(len(texts), dtype=np.int32)
    # Hashing millions of measurements that hardly repeat would cost much and save nothing.
    if len(texts) < max(MANY, 0.9 * sum(len(codes) for _, codes in pieces)):
        texts, merged = encode(texts)
    starts = np.cumsum([0, *(len(texts) for texts, _ in pieces)])
    codes = np.concatenate(
        [merged[start:][codes] for start, (_, codes) in zip(starts, pieces, strict=False)]
    )
    counts = np.bincount(codes, minlength=len(texts))
    if not (used := counts > 0).all():
        codes = (np.cumsum(used, dtype=np.int32) - 1)[codes]
    return CellTexts(select(texts, used), codes, counts[used], np.full(used.sum(), typed))
