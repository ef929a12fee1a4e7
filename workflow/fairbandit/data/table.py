"""What is asked of a data file, and what comes back."""

from dataclasses import dataclass
from typing import Literal

from fairbandit.support.arrays import Floats, Ints


@dataclass(frozen=True)
class Wanted:
    """A column to read, under the first of `names` that the file has.

    `kind` says how: as `numbers`; as `labels`, ignoring letter case and padding; as `ids`,
    which are labels told apart by case; or `either`, which is numbers if the column holds them.
    """

    names: tuple[str, ...]
    kind: Literal["numbers", "labels", "ids", "either"]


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
class Numbers:
    values: Floats  # (rows,) finite, or NaN where missing


@dataclass(frozen=True)
class Labels:
    codes: Ints  # (rows,) position in `labels`, or -1 where missing
    labels: tuple[str, ...]  # In natural order. Empty for ids, whose text is not kept.


@dataclass(frozen=True)
class RawTable:
    """The wanted columns of a file's well-formed rows, in the file's order."""

    columns: dict[str, Numbers | Labels]
    rows: int
    dropped: dict[str, int]  # Rows left out, by cause. Blank lines and titles are not rows.
    form: str  # What was detected, for people: "UTF-8 text, ';' between fields, header on line 3".
