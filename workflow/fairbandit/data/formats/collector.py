"""Gathering the wanted columns from batches of rows, whatever files and formats they are in."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from fairbandit.arrays import Ints
from fairbandit.data.formats.cells import encoded
from fairbandit.data.formats.header import Fields, locate
from fairbandit.data.formats.measurements import measured
from fairbandit.data.formats.texts import as_text, from_strings
from fairbandit.data.table import BrokenCell, Cautions, Layout, Wanted, narrow


@dataclass
class Collector:
    """A format calls `begin` with a file's names, and then `add` with the `positions` asked for."""

    wanted: Mapping[str, Wanted]
    layout: Layout
    most_rows: float = np.inf
    broken: dict[str, Counter[BrokenCell]] = field(default_factory=dict)
    whole: bool = False  # Whether to keep every column too, as `tables` of text.

    def __post_init__(self) -> None:
        self.cautions, self.dropped, self.rows = Cautions(), Counter[str](), 0
        self.continental = False  # There are signs that a point may separate thousands.
        self.partition: dict[str, str] = {}  # The columns that the next file's folders give.
        self.pieces: dict[Wanted, list[Any]] = {column: [] for column in self.wanted.values()}
        self.found_as: dict[Wanted, str] = {}
        self.files: list[tuple[str, str, int]] = []  # Each with its unit and its first row.
        self.lines, self.tables, self.first_broken = list[Ints](), list[Any](), ""

    @property
    def points_are_decimal(self) -> bool:
        return self.layout.decimal == "." or not (self.layout.decimal or self.continental)

    def begin(self, file: str, unit: str, names: Fields, where: str | None = None) -> None:
        self.file, self.unit = file, unit
        self.files.append((file, unit, self.rows))
        given = {name: value for name, value in self.partition.items() if name not in names}
        self.names, self._given = [*names, *given], dict(enumerate(given.values(), len(names)))
        self._found = locate(self.names, self.wanted, where or file)
        self.interpreted = set(self._found.values()) - set(self._given)
        self.positions = sorted(range(len(names)) if self.whole else self.interpreted) or [0]
        self.found_as |= {self.wanted[key]: self.names[at] for key, at in self._found.items()}

    def add(self, lines: Ints, arrays: Mapping[int, Any]) -> None:
        if not (count := len(lines)):
            return
        given = {at: pa.repeat(from_strings([text])[0], count) for at, text in self._given.items()}
        arrays = {**arrays, **given}
        found = {self.wanted[key]: arrays[at] for key, at in self._found.items()}
        for column, pieces in self.pieces.items():
            cells, numbers = found.get(column, pa.nulls(count, pa.string())), None
            if column.kind in ("numbers", "either", "groups") and self.points_are_decimal:
                known = bool(pieces) and pieces[-1].type == pa.float64()
                numbers = measured(cells, self.layout.missing, known=known)
            pieces.append(encoded(cells) if numbers is None else numbers)
        if self.whole:
            texts = list(map(as_text, arrays.values()))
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
