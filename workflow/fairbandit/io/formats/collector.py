"""Finding a table's header, and collecting the wanted columns from batches of its rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbandit.arrays import Ints
from fairbandit.errors import FairbanditError, suggest
from fairbandit.io.formats.cells import (
    NOT_NUMBERS,
    PADDING,
    STORED,
    among,
    as_text,
    encoded,
    fold,
    from_strings,
    select,
    to_floats,
    trim,
)
from fairbandit.io.formats.unlisted import UnlistedSampler
from fairbandit.io.table import BrokenCell, Cautions, Layout, Wanted, narrow

Fields = Sequence[str]

TOP = 200  # Rows that are looked at to tell the form of a table.
_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[$€£%)]?\s*")
_COMMENT = re.compile(r"\s*(#|//|\||%)")


def locate(names: Fields, wanted: Mapping[str, Wanted], file: str) -> dict[str, int]:
    """Where each wanted column is among `names`: spelled exactly, in any case, or loosely."""
    positions = {}
    for key, column in wanted.items():
        spellings = ((form, form(n)) for n in column.names for form in (str.strip, fold, _loose))
        fits = ([at for at, n in enumerate(names) if form(n) == name] for form, name in spellings)
        if len(found := next(filter(None, fits), [])) > 1:
            raise FairbanditError(
                f"{file} has the column {names[found[0]]!r} more than once "
                f"(columns {found[0] + 1} and {found[1] + 1}). Rename all but one."
            )
        if found:
            positions[key] = found[0]
        elif not column.optional:
            asked, cure = " or ".join(map(repr, column.names)), filter(None, names)
            raise FairbanditError(f"{file} has no column {asked}. {suggest(column.names[0], cure)}")
    return positions


def best_header(rows: Sequence[Fields], wanted: Mapping[str, Wanted]) -> tuple[int, int]:
    """The row that names the most wanted columns, and how many it names."""
    spellings = [set(map(_loose, column.names)) for column in wanted.values()]
    width, is_wide = usual_width(rows), usual_width(map(filled, rows)) > 2

    def merit(row: Fields) -> tuple[int, bool, bool]:
        cells, is_comment = set(map(_loose, row)), _is_comment(row)
        is_title = (is_comment and len(row) != width) or (is_wide and len(filled(row)) == 1)
        found = 0 if is_title else sum(not names.isdisjoint(cells) for names in spellings)
        return found, len(row) == width, not is_comment

    at = max(range(len(rows)), key=lambda at: merit(rows[at]))
    return at, merit(rows[at])[0]


def find_start(
    rows: Sequence[Fields], wanted: Mapping[str, Wanted], layout: Layout
) -> tuple[int, bool]:
    """The first row that is no title, and whether it is a header."""
    at, found = best_header(rows, wanted)
    if found and (not layout.columns or {*map(_loose, rows[at])} <= {*map(_loose, layout.columns)}):
        return at, True
    # Titles are short or mostly empty. A header has words where the rows below it have numbers.
    width, usual = usual_width(rows), usual_width(map(filled, rows))
    absent = {"", "?", *NOT_NUMBERS, *map(fold, layout.missing)}
    kinds = [[0 if fold(c) in absent else 1 if _is_number(c) else -1 for c in row] for row in rows]
    lower = [row for row in kinds if len(row) == width]
    numeric = [sum(column) > 0 for column in zip(*lower[len(lower) // 2 :], strict=True)]
    for start, row in enumerate(rows):
        held = [kind for kind, is_numeric in zip(kinds[start], numeric, strict=False) if is_numeric]
        is_short = len(row) < min(len(layout.columns) or width, width)
        if start == at and (found > 1 or (found and not is_short and 1 not in kinds[at])):
            return at, True
        is_remark = _is_comment(row) and (len(row) != width or row[0].startswith("# "))
        # pandas writes 0, 1, 2... above columns without names.
        if is_remark or (2 < width > len(held) and list(row) == list(map(str, range(width)))):
            continue
        if 1 in held and not (is_short and -1 in held):
            return start, False
        if not is_short and len(filled(row)) >= max(1, min(usual, max(2, usual / 2))):
            if found > 1 and at > start:
                return at, True
            return start, -1 in held or not (layout.columns or 1 in kinds[start])
    return 0, False


def usual_width(rows: Iterable[Fields]) -> int:
    """The most common number of fields; the larger one in a tie, as titles are short."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def filled(row: Fields) -> list[str]:
    """The cells of a row that are not empty, without their padding."""
    return [text for cell in row if (text := cell.strip(PADDING))]


def _loose(name: str) -> str:
    return " ".join(fold(name).lstrip("#").replace("_", " ").replace("-", " ").split())


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_comment(row: Fields) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None


@dataclass
class Collector:
    """A format calls `begin` with a file's names, and then `add` with the `positions` asked for."""

    wanted: Mapping[str, Wanted]
    layout: Layout
    most_rows: float = np.inf
    broken: dict[str, Counter[BrokenCell]] = field(default_factory=dict)
    whole: bool = False  # Whether to keep every column too, as `tables` of text.
    keeps_types: bool = False  # Whether `tables` have a Parquet file's columns as they are stored.
    # If set, all columns but those with these keys are offered to the `sampler`.
    listed: Collection[str] | None = None

    def __post_init__(self) -> None:
        self.sampler = UnlistedSampler(self.layout.missing)
        self.cautions, self.dropped, self.rows = Cautions(), Counter[str](), 0
        self.continental = False  # There are signs that a point may separate thousands.
        self.partition: dict[str, str] = {}  # The columns that the next file's folders give.
        self.pieces: dict[Wanted, list[Any]] = {column: [] for column in self.wanted.values()}
        self.found_as: dict[Wanted, str] = {}
        self.units: dict[str, str] = {}  # By name, of the columns that are stored as durations.
        self.files: list[tuple[str, str, int]] = []  # Each with its unit and its first row.
        self.lines, self.tables, self.first_broken = list[Ints](), list[Any](), ""

    def points_are_decimal(self, column: Wanted) -> bool:
        """Whether `1.234` in this column is sure to be a decimal, and not over a thousand."""
        if self.layout.decimal:
            return self.layout.decimal == "."
        return not self.continental and column.decimal != ","

    def begin(self, file: str, unit: str, names: Fields, where: str | None = None) -> None:
        """Start a file whose columns are `names`. Its `unit` is "line" or "row", for messages."""
        self.file, self.unit = file, unit
        self.files.append((file, unit, self.rows))
        given = {name: value for name, value in self.partition.items() if name not in names}
        self.names, self._given = [*names, *given], dict(enumerate(given.values(), len(names)))
        self._found = locate(self.names, self.wanted, where or file)
        self.interpreted = set(self._found.values()) - set(self._given)
        self.positions = sorted(range(len(names)) if self.whole else self.interpreted) or [0]
        self.found_as |= {self.wanted[key]: self.names[at] for key, at in self._found.items()}
        if self.listed is not None:
            listed = {key: at for key, at in self._found.items() if key in self.listed}
            self.sampler.begin(self.names, listed, self._given)

    def add(self, lines: Ints, arrays: Mapping[int, Any], stored: Any = None) -> None:
        """Add a batch of rows: the number of each in its file, and their columns by position."""
        if not (count := len(lines)):
            return
        given = {at: pa.repeat(from_strings([text])[0], count) for at, text in self._given.items()}
        arrays = {**arrays, **given}
        found = {self.wanted[key]: arrays[at] for key, at in self._found.items()}
        for column, pieces in self.pieces.items():
            cells, numbers = found.get(column, pa.nulls(count, pa.string())), None
            if column.kind in (
                "numbers",
                "either",
                "groups",
                "operand",
            ) and self.points_are_decimal(column):
                known = bool(pieces) and pieces[-1].type == pa.float64()
                numbers = measured(cells, self.layout.missing, known=known)
            pieces.append(encoded(cells) if numbers is None else numbers)
        if self.keeps_types and stored is not None:
            table = pa.Table.from_batches([stored])
            for at, cells in given.items():
                table = table.append_column(self.names[at], cells)
            self.tables.append(table)
        elif self.whole:
            texts = [_unmarked(as_text(array)) for array in arrays.values()]
            self.tables.append(pa.Table.from_arrays(texts, [self.names[at] for at in arrays]))
        self.lines.append(narrow(lines, int(lines[-1])))
        self.rows += count

    def add_broken(self, row: Fields, line: int, width: int) -> None:
        """Count a row that lacks the `width` expected, with its guesses at the tallied columns."""
        cause = "too few fields" if len(row) < width else "too many fields"
        self.dropped[cause] += 1
        place = f"{self.unit} {line} of {self.file}, with {len(row)} fields in place of {width}"
        self.first_broken = self.first_broken or place
        for key, counts in self.broken.items():
            at, cells = self._found[key], dict(enumerate(row)) | self._given
            shifted = at if at == 0 or at in self._given else at + len(row) - width
            counts[BrokenCell(cause, (cells.get(at, ""), cells.get(shifted, "")))] += 1


def _unmarked(texts: Any) -> Any:
    """Without the control characters that the readers mark cells with. Most columns have none."""
    if np.frombuffer(texts.buffers()[2] or b"", np.uint8).min(initial=32) >= 32:
        return texts
    return pc.replace_substring(pc.utf8_rtrim(texts, STORED), "\r", "\n")


def measured(array: Any, missing: tuple[str, ...], *, known: bool) -> Any:
    """`array` as floats, if a program wrote it and it is `known` or seen to hold no labels."""
    if not (known or len(pc.unique(array[:1000])) > 256):
        return None
    # Other types go through their text, so that 0.1 in single precision is still 0.1.
    cells = array if array.type == pa.float64() and not array.null_count else as_text(array)
    if (values := None if missing else to_floats(cells)) is None:
        texts = trim(as_text(array))
        given = ~among(texts, ("", "?", *NOT_NUMBERS, *missing, *(f"{x}.0" for x in missing)))
        if (numbers := to_floats(select(texts, given))) is None:
            return None
        values = np.full(len(given), np.nan)
        values[given] = numbers
    # Whole numbers may yet turn out to be ids, whose every digit counts.
    if np.isinf(values).any() or not (known or (values != values.round())[values == values].any()):
        return None
    return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values)])
