"""A batch of users in a file: reading it, and writing it out again with more columns.

Nothing here knows what gives the users their arms.
"""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fairbandit.arrays import Bools, Floats
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.atomic import replacing
from fairbandit.io.locations import files_at
from fairbandit.io.read import read_whole
from fairbandit.io.table import Labels, Layout, RawTable, Wanted
from fairbandit.report.text import counted

log = logging.getLogger("fairbandit")
# What a spreadsheet would run as a formula, unless it is a plain number.
_RUNS, _NUMBER = r"^([\t\r]|\s*[=+@-])", r"^\s*[+-]?([\d.,]*)([eE][+-]?\d+)?\s*$"


@dataclass(frozen=True)
class UserFile:
    """A table of users that was read from `source`, on its way to `output`."""

    source: Path
    output: Path
    table: RawTable  # The wanted columns.
    whole: pa.Table  # The same rows, with every column as it came.

    def write(self, added: Mapping[str, Labels | Floats | Bools], *, verbatim: bool) -> None:
        """Write every row and column, and then the `added` columns.

        In CSV, a cell that a spreadsheet would run as a formula gets an apostrophe before it,
        unless `verbatim` is set.
        """
        whole = self.whole
        if taken := [name for name in added if name in whole.column_names]:
            raise FairbanditError(
                f"{self.source} already has the column {listing(taken)}. Rename or drop it."
            )
        for name, column in added.items():
            if isinstance(column, Labels):
                cells = pa.array(column.labels, pa.string()).take(column.codes)
            else:
                cells = pa.array(column)
            whole = whole.append_column(name, cells)
        with replacing(self.output) as scratch:
            if _is_csv(self.output):
                _write_csv(whole if verbatim else _guarded(whole), scratch)
            else:
                parquet.write_table(whole, scratch)
        for cause, count in self.table.dropped.items():
            log.warning(
                f"The output lacks {counted(count, 'row')} of {self.source.name}, which got no "
                f"arm: {cause}. Join it to your users by an id, and not by position."
            )


def read_users(
    source: Path,
    output: Path,
    wanted: Mapping[str, Wanted],
    layout: Layout,
    *,
    keep: Sequence[Path] = (),
) -> UserFile:
    """Read a file, a folder or a glob, unless `output` would overwrite it or a file in `keep`."""
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise FairbanditError(f"{output}: name a .csv or a .parquet file to write.")
    if output.exists():
        for path in (*files_at(source), *keep):
            if path.exists() and output.samefile(path):
                role = "the file of users" if path == source else "one of the files to read"
                raise FairbanditError(f"{output} is {role}. Name another to write.")
    table, whole = read_whole(source, wanted, layout, keep_types=not _is_csv(output))
    return UserFile(source, output, table, whole)


def _is_csv(path: Path) -> bool:
    return path.suffix.lower() == ".csv"


def _write_csv(table: pa.Table, path: Path) -> None:
    is_ascii = "".join(table.column_names).isascii() and all(
        data.isascii() for column in table.columns for data in _stored(column)
    )
    with path.open("wb") as file:
        # Without the mark, a spreadsheet takes other scripts for its own code page.
        file.write(b"" if is_ascii else "\ufeff".encode())
        csv.write_csv(table, file)


def _guarded(table: pa.Table) -> pa.Table:
    """The table, safe to open in a spreadsheet like every CSV file that a run writes."""
    found = [_as_text(cells) for cells in (pa.chunked_array([table.column_names]), *table.columns)]
    (header, *columns), counts = zip(*found, strict=True)
    if any(counts):
        names = ("the header", *table.column_names)
        changed = [name for name, count in zip(names, counts, strict=True) if count]
        log.warning(
            f"{sum(counts):,} {'cell' if sum(counts) == 1 else 'cells'} of {listing(changed, 4)} "
            "began with =, +, - or @, which a spreadsheet would run as a formula, and got an "
            "apostrophe in front. Pass --verbatim, or write Parquet, to keep them as they were."
        )
    return pa.table(columns, header.to_pylist())


def _as_text(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, int]:
    """The cells with an apostrophe before each formula, and how many those are."""
    if not any(data.translate(None, b"0123456789.-") for data in _stored(cells)):
        return cells, 0
    runs = pc.match_substring_regex(cells, _RUNS)
    if not pc.any(runs).as_py():
        return cells, 0
    runs = pc.and_not(runs, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells), pc.sum(runs).as_py()


def _stored(cells: pa.ChunkedArray) -> Iterator[bytes]:
    """All the cells' text run together, which is far quicker to search than cell by cell."""
    if cells.type not in (pa.string(), pa.large_string()):
        return iter(())
    return (chunk.buffers()[2].to_pybytes() for chunk in cells.chunks)
