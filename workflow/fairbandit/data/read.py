"""Reading the wanted columns of a table, however it was saved. See docs/files.md."""

from collections.abc import Mapping
from pathlib import Path

from fairbandit.data.formats.cells import Sheet
from fairbandit.data.formats.delimited import read_delimited
from fairbandit.data.formats.interpret import interpret
from fairbandit.data.formats.source import OpenFile, unpacked
from fairbandit.data.table import Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.errors import FairbanditError


def read_table(
    path: Path,
    wanted: Mapping[str, Wanted],
    layout: Layout = Layout(),  # noqa: B008 (it is frozen)
    most_rows: int | None = None,
) -> RawTable:
    """The `wanted` columns of the file, under the same keys.

    With `most_rows`, reading stops at about that many rows. What cannot be read with
    confidence is refused with a `FairbanditError`.
    """
    if not wanted:
        raise FairbanditError(f"no column of {path} is asked for. Name at least one.")
    with unpacked(path, layout.member) as source:
        sheet = _read_sheet(source, wanted, layout, most_rows)
    columns: dict[str, Numbers | Labels] = {}
    done: dict[tuple[str, str], Numbers | Labels] = {}
    for key, asked in wanted.items():
        column = sheet.columns.pop(key)  # Lets go of the text as soon as it is interpreted.
        if (column.name, asked.kind) not in done:
            done[column.name, asked.kind] = interpret(column, asked.kind, layout, sheet.continental)
        columns[key] = done[column.name, asked.kind]
    form = sheet.form + "".join(f", in {packing}" for packing in source.packing)
    return RawTable(columns, sheet.rows, sheet.dropped, form)


def _read_sheet(
    source: OpenFile, wanted: Mapping[str, Wanted], layout: Layout, most_rows: int | None
) -> Sheet:
    # The libraries for the rarer formats are slow to import.
    if source.kind == "parquet":
        from fairbandit.data.formats.parquet import read_parquet

        return read_parquet(source, wanted, layout, most_rows)
    if source.kind == "workbook":
        from fairbandit.data.formats.workbook import read_workbook

        return read_workbook(source, wanted, layout, most_rows)
    return read_delimited(source, wanted, layout, most_rows)
