"""What is asked of a data file, and what comes back."""

import logging
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints

FEW = 10  # Without a rule, a numeric column keeps up to this many values; more are cut.
# Up to this many whole numbers may be codes that stand for groups, and not amounts.
MOST_CODES = 64
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}\b|\d\d?:\d\d:\d\d")
_EPOCH = (9e8, 2.2e9)  # Seconds since 1970, from 1998 to 2039.
FOOTER = "a last row of totals"  # Or a note below the table; a cause for dropping a row.


@dataclass(frozen=True)
class Wanted:
    """A column to read, under the first of `names` that the file has.

    `kind` says how its cells are read:

    - `numbers`: as numbers. Any other cell is refused.
    - `labels`: as text, ignoring letter case and padding.
    - `outcomes`: as labels, among which `NA` and the like are missing.
    - `ids`: as labels that are told apart by case, and whose text is not kept.
    - `sorted ids`: as ids whose codes do not depend on the order of the rows.
    - `hashed ids`: as ids whose codes are 63-bit hashes, and so the same in every table.
    - `either`: as numbers if the column holds them, and otherwise as labels.
    - `groups`: like `either`, where a few dozen whole numbers may be codes.
    - `operand`: like `either`, for a formula, which itself shows which of the two it expects.
    """

    names: tuple[str, ...]
    kind: Literal[
        "numbers",
        "labels",
        "outcomes",
        "ids",
        "sorted ids",
        "hashed ids",
        "either",
        "groups",
        "operand",
    ]
    optional: bool = False  # If the source lacks it, it is left out and not refused.
    decimal: Literal[".", ","] | None = None  # The mark to take where the cells leave it open.
    if_not_numbers: str = "Is it the right column?"  # The advice if `numbers` finds none at all.


@dataclass(frozen=True)
class Layout:
    """What a study says about a file's form. Anything left unset is detected."""

    columns: tuple[str, ...] = ()  # Names for the leading columns of a file without a header.
    member: str | None = None  # A name or glob: which file of a zip, or which sheet of a workbook.
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: tuple[str, ...] = ()  # Cells that count as missing, besides the usual ones.


@dataclass(frozen=True)
class Notation:
    """How a column was written, so that the same column of another table can be read alike."""

    decimal: Literal[".", ","] | None = None  # None for numbers as a program writes them.
    unit: str = ""  # "%" (the values are then fractions), a currency, or a duration's "s" or "ns".


@dataclass(frozen=True)
class Numbers:
    """A column that was read as numbers."""

    values: Floats  # (rows,) finite, or NaN where missing
    notation: Notation = Notation()

    @property
    def missing(self) -> Bools:
        """Which rows have no value."""
        return np.isnan(self.values)

    def take(self, rows: Ints | Bools | slice) -> "Numbers":
        """The column with only these rows."""
        return Numbers(self.values[rows], self.notation)


@dataclass(frozen=True)
class Labels:
    """A column that was read as labels, with a code for each row."""

    codes: Ints  # (rows,) position in `labels`, or -1 where missing; as narrow as they fit
    labels: tuple[str, ...]  # In natural order. Empty for ids, whose text is not kept.
    notation: Notation = Notation()

    @property
    def missing(self) -> Bools:
        """Which rows have no value."""
        return self.codes < 0

    def take(self, rows: Ints | Bools | slice) -> "Labels":
        """The column with only these rows, and all of its labels."""
        return Labels(self.codes[rows], self.labels, self.notation)


Column = Numbers | Labels


def are_dates(labels: Sequence[str]) -> bool:
    """Whether these texts are all written as dates or times."""
    return bool(labels) and all(map(_DATE.match, labels))


def are_epochs(values: Floats) -> bool:
    """Whether these could all be recent times, in seconds, milli-, micro- or nanoseconds."""
    low, high = values.min(), values.max()
    return any(_EPOCH[0] < low / unit < high / unit < _EPOCH[1] for unit in 1e3 ** np.r_[:4])


@dataclass(frozen=True)
class UnlistedColumn:
    """A sample of a column that was not asked for. Text is kept only as its rank."""

    name: str
    place: int  # Among the file's columns.
    kind: Literal["numbers", "labels", "times"]
    values: Floats  # NaN where missing.


@dataclass(frozen=True)
class UnlistedSample:
    """The columns that were not asked for, in a bounded random sample of the rows."""

    rows: Ints  # In order.
    columns: tuple[UnlistedColumn, ...]
    listed: dict[str, int]  # The place of each other column, by its key.
    share: float  # Each row's chance of being in the sample.


def narrow(codes: Any, count: int) -> Ints:
    """Codes from -1 to `count`, in the smallest type that holds them."""
    return np.asarray(codes).astype(np.min_scalar_type(-count - 1), copy=False)


@dataclass(frozen=True)
class Places:
    """Where each row of a table was read, for messages."""

    lines: Ints  # (rows,) from 1 in each file
    files: tuple[str, ...]
    units: tuple[str, ...]  # What `lines` counts in each file: "line" or "row".
    starts: tuple[int, ...]  # The first row of each file.

    def find(self, row: int) -> tuple[str, str]:
        """The file, and the place in it."""
        part = bisect_right(self.starts, row) - 1
        return self.files[part], f"{self.units[part]} {self.lines[row]}"

    def of(self, row: int) -> str:
        """A row's place for a message, such as `line 7 of log.csv`."""
        file, place = self.find(row)
        return f"{place} of {file}"

    def take(self, kept: Ints) -> "Places":
        """The places of the rows that are `kept`, which must be in order and may repeat."""
        starts = np.searchsorted(kept, self.starts)
        return Places(self.lines[kept], self.files, self.units, tuple(starts.tolist()))


class Cautions(list[str]):
    """Warnings about the data. Each is logged once, and kept to be shown beside the result."""

    def add(self, *sentences: str) -> None:
        """Log and keep each of these warnings, unless it has been given before."""
        for sentence in sentences:
            if sentence not in self:
                self.append(sentence)
                logging.getLogger("fairbandit").warning(sentence)


class BrokenCell(NamedTuple):
    """What a column may hold in a row with too few or too many fields."""

    cause: str
    texts: tuple[str, ...]  # Counting fields from the left, and from the right.


@dataclass(frozen=True)
class RawTable:
    """The wanted columns of a source's well-formed rows, in the source's order."""

    columns: dict[str, Column]
    places: Places
    dropped: dict[str, int]  # Rows left out, by cause. Blank lines and titles are not rows.
    form: str  # What was detected, for people: "UTF-8 text, ';' between fields, header on line 3".
    cautions: Cautions = field(default_factory=Cautions)
    broken: dict[str, Counter[BrokenCell]] = field(default_factory=dict)  # For the `tallied` keys.
    first_broken: str = ""  # Where the first broken row is.
    unlisted: UnlistedSample | None = None

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.places.lines)
