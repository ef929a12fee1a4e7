"""Gathering the rows of a table, and sorting out those that are not data."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fairbandit.data.formats.cells import Column, Piece, join
from fairbandit.data.formats.header import Fields, HeaderMatch, is_blank
from fairbandit.data.formats.texts import PADDING, among, fold, from_strings, trim
from fairbandit.errors import FairbanditError
from fairbandit.support.arrays import Bools, Ints

TOO_FEW = "too few fields"
TOO_MANY = "too many fields"
TOTALS = "a last row of totals"
TOTAL_WORD = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt):?", re.IGNORECASE)


class RowCollector:
    """The wanted cells of rows that arrive one by one or in bulk, in any order."""

    def __init__(self, plan: HeaderMatch, file: str, unit: str) -> None:
        self.plan, self.file, self.unit = plan, file, unit
        self.positions = sorted(set(plan.positions.values()))
        self.dropped: Counter[str] = Counter()
        self.count = 0
        self._names = {name.strip(PADDING).lower() for name in plan.header or ()}
        self._lines: list[Ints] = []
        self._pieces: dict[int, list[Piece]] = {position: [] for position in self.positions}
        self._single_lines: list[int] = []
        self._single_cells: list[str] = []  # Row by row.
        self._totals: list[
            tuple[int, str, Fields]
        ] = []  # Held back until it is known if one is last.
        self._broken = ""  # The first broken row, for a message.

    def add(self, line: int, row: Fields) -> None:
        """Keep a row, count it as broken, or pass over it if it is blank or a header."""
        first = row[0].strip(PADDING).lower() if row else ""
        if (not first and is_blank(row)) or (first in self._names and self._is_header(line, row)):
            return
        if cause := self._fault(row):
            self.dropped[cause] += 1
            self._broken = self._broken or f"{self.unit} {line} has {len(row)}"
        elif TOTAL_WORD.fullmatch(first):
            self._totals.append((line, first, row))
        else:
            self._keep(line, row)

    def doubtful(self, pieces: Mapping[int, Piece]) -> Bools:
        """Which rows may be blank or a header, going by their wanted cells alone."""
        doubt = np.ones(len(pieces[self.positions[0]][1]), bool)
        for texts, codes in pieces.values():
            if doubt.any():
                doubt &= among(trim(texts), ["", *self._names])[codes]
        return doubt

    def extend(self, lines: Ints, pieces: Mapping[int, Piece]) -> None:
        """Keep rows that are known to be data."""
        self.count += len(lines)
        self._store(lines, pieces)

    def compact(self) -> None:
        """Turn the rows that came one by one into codes, which take far less room."""
        pieces = {}
        for offset, position in enumerate(self.positions):
            seen: dict[str, int] = {}
            cells = self._single_cells[offset :: len(self.positions)]
            codes = np.array([seen.setdefault(cell, len(seen)) for cell in cells], np.int32)
            pieces[position] = from_strings(seen), codes
        self._store(np.array(self._single_lines, np.int64), pieces)
        self._single_lines, self._single_cells = [], []

    def columns(self) -> dict[str, Column]:
        """Each wanted column, in the file's order of rows. Uses up what was gathered."""
        self._settle_totals()
        if not self.count:
            raise self._no_rows()
        self.compact()
        lines = np.concatenate(self._lines)
        order = np.argsort(lines, kind="stable") if (lines[1:] < lines[:-1]).any() else slice(None)
        lines, columns = lines[order], {}
        for position in self.positions:
            cells = join(self._pieces.pop(position))
            name = self.plan.names[position].strip(PADDING)
            ordered = replace(cells, codes=cells.codes[order])
            columns[position] = Column(ordered, name, self.file, lines, self.unit)
        return {key: columns[position] for key, position in self.plan.positions.items()}

    def _keep(self, line: int, row: Fields) -> None:
        self._single_lines.append(line)
        self._single_cells.extend([row[position] for position in self.positions])
        self.count += 1

    def _settle_totals(self) -> None:
        """Drop a last row that begins with "Total", unless that is a label of other rows too."""
        if not self._totals:
            return
        *others, (last, word, last_row) = sorted(self._totals)
        for line, _, row in others:
            self._keep(line, row)
        self.compact()
        is_label = any(among(trim(texts), [word])[c].any() for texts, c in self._pieces.get(0, ()))
        if self.count and not is_label and all((lines < last).all() for lines in self._lines):
            self.dropped[TOTALS] += 1
        else:
            self._keep(last, last_row)

    def _store(self, lines: Ints, pieces: Mapping[int, Piece]) -> None:
        self._lines.append(lines)
        for position, (texts, codes) in pieces.items():
            narrow = codes.astype(np.min_scalar_type(-len(texts) - 1))
            self._pieces[position].append((texts, narrow))

    def _fault(self, row: Fields) -> str | None:
        if len(row) <= self.positions[-1]:
            return TOO_FEW
        if self.plan.header is None or len(row) == self.plan.width:
            return None
        return TOO_FEW if len(row) < self.plan.width else TOO_MANY

    def _is_header(self, line: int, row: Fields) -> bool:
        """Whether `row` repeats the header, as it does where files were joined end to end."""
        if any(cell.strip(PADDING).lower() not in self._names for cell in row if cell):
            return False
        names, header = (list(filter(None, map(fold, r))) for r in (row, self.plan.header or ()))
        if names != header and sorted(names) == sorted(header):
            raise FairbanditError(
                f"{self.file}, {self.unit} {line}: a second header has the columns in another "
                "order. Give all parts of the file the same order."
            )
        return names == header

    def _no_rows(self) -> FairbanditError:
        if not self.dropped:
            return FairbanditError(f"{self.file} has a header but no rows. Fetch or save it again.")
        needed = self.positions[-1] + 1 if self.plan.header is None else self.plan.width
        return FairbanditError(
            f"{self.file} has no row with the {needed} fields expected ({self._broken}). "
            "Check the header, `columns` and `delimiter`."
        )
