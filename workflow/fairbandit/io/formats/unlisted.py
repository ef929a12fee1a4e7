"""A bounded sample of the columns that nobody asked for, taken while a table is read.

A row is in the sample if a hash of its number is below a limit, which falls as rows arrive. So the
sample is spread over the whole table, however long that turns out to be and however it is sorted.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbandit.arrays import Floats, Ints, scrambled
from fairbandit.io.formats.cells import (
    NOT_NUMBERS,
    Texts,
    among,
    as_text,
    from_strings,
    select,
    to_floats,
    to_numpy,
    trim,
)
from fairbandit.io.table import UnlistedColumn, UnlistedSample, are_dates, are_epochs

# These bound the work and the memory.
MOST_ROWS, MOST_COLUMNS, LONGEST_CELL = 30_000, 100, 100
_FLAGS = {"true", "false", "yes", "no", "y", "n", "t", "f"}
# For some rows of a batch, their cells in the columns at some positions.
Fetch = Callable[[Ints, Sequence[int]], Mapping[int, Any]]


class UnlistedSampler:
    """A reader calls `begin` for each file, and `offer` for each batch of its rows."""

    def __init__(self, missing: Sequence[str] = ()) -> None:
        self.positions: list[int] = []  # Of the present file's columns that are sampled.
        self._missing, self._limit, self._is_broken = missing, 1.0, False
        self._rows, self._cells = list[Ints](), dict[str, list[Texts]]()
        self._places: dict[str, int] = {}
        self._listed: dict[str, int] = {}

    def begin(
        self, names: Sequence[str], listed: Mapping[str, int], given: Mapping[int, str]
    ) -> None:
        """Start a file. Its folders have `given` the value of the columns at some positions."""
        taken = set(listed.values())
        spare = [at for at, name in enumerate(names) if name and at not in taken]
        if len(spare) > MOST_COLUMNS:  # Dates and ids mostly come first, and counts last.
            spare = spare[: MOST_COLUMNS // 2] + spare[-MOST_COLUMNS // 2 :]
        if not self._places:
            self._places, self._listed = {names[at]: at for at in spare}, dict(listed)
            self._cells = {name: [] for name in self._places}
        self._found = {names[at]: at for at in spare if names[at] in self._places}
        self._given = given
        self.positions = [at for at in self._found.values() if at not in given]

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Give the sample up if a column cannot be read, since the study does not need it."""
        try:
            yield
        except Exception as error:
            self._is_broken = True
            logging.getLogger("fairbandit").info(f"The unlisted columns were not checked: {error}")

    def offer(self, first: int, count: int, fetch: Fetch) -> None:
        """Take what is wanted of `count` rows, of which the `first` has that number."""
        if self._is_broken or not self._places or not count:
            return
        self._limit = min(self._limit, MOST_ROWS / (first + count))
        rows = np.flatnonzero(scrambled(np.arange(first, first + count)) < self._limit)
        if not len(rows):
            return
        with self.attempt():
            cells = fetch(rows, self.positions) if self.positions else {}
            for name, pieces in self._cells.items():
                at = self._found.get(name, -1)
                if at in cells:
                    pieces.append(pc.utf8_slice_codeunits(as_text(cells[at]), 0, LONGEST_CELL))
                else:
                    pieces.append(pa.repeat(from_strings([self._given.get(at, "")])[0], len(rows)))
            self._rows.append(first + rows)
            if sum(map(len, self._rows)) > 2 * MOST_ROWS:
                self._thin()

    def result(self) -> UnlistedSample | None:
        """The sample, or None if there is no other column or it could not be read."""
        if self._rows and not self._is_broken:
            with self.attempt():
                self._thin()
                columns = (self._column(name, cells) for name, (cells,) in self._cells.items())
                return UnlistedSample(self._rows[0], tuple(columns), self._listed, self._limit)
        return None

    def _thin(self) -> None:
        rows = np.concatenate(self._rows)
        keep = scrambled(rows) < self._limit
        self._rows = [rows[keep]]
        for name, pieces in self._cells.items():
            self._cells[name] = [select(pa.concat_arrays(pieces), keep)]

    def _column(self, name: str, cells: Texts) -> UnlistedColumn:
        texts, place = trim(cells), self._places[name]
        values: Floats = np.full(len(texts), np.nan)
        given = ~among(texts, ("", "?", *NOT_NUMBERS, *self._missing))
        numbers = to_floats(pc.replace_substring(select(texts, given), ",", "."))
        if numbers is not None and np.isfinite(numbers).all():
            values[given] = numbers
            if len(numbers) and are_epochs(numbers):
                return UnlistedColumn(name, place, "times", values)
            if abs(numbers).max(initial=0) < 2**53:  # Longer ones are ids, and would lose digits.
                return UnlistedColumn(name, place, "numbers", values)
        given = ~among(texts, ("", "?", "na", "nan", "null", *self._missing))
        texts, values = select(texts, given), np.full(len(texts), np.nan)
        values[given] = to_numpy(pc.rank(texts, tiebreaker="dense"))
        some = pc.unique(texts)[:20].to_pylist()
        if {re.sub(r"\W", "", text).lower() for text in some} <= _FLAGS:
            return UnlistedColumn(name, place, "numbers", values - 1)
        return UnlistedColumn(name, place, "times" if are_dates(some) else "labels", values)
