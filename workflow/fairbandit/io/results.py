"""Writing result tables as CSV and Parquet, and reading the Parquet ones back.

Arrow is imported only where it is used, since many small jobs write nothing but CSV.
"""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from fairbandit.io.atomic import replacing, write_text

RESULTS_FORMAT = 1
Columns = Mapping[str, Any]


def write_csv(path: Path, rows: Sequence[Columns], header: Sequence[str] = ()) -> None:
    """Write rows as a CSV file that a spreadsheet opens safely. An empty cell stands for NaN.

    `header` is needed only if there may be no rows.
    """
    names = list(header or dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    # Without the mark, a spreadsheet takes other scripts for its own code page.
    write_text(path, "\ufeff" * (not text.getvalue().isascii()) + text.getvalue())


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value + 0.0:.10g}"
    return "" if value is None else _inert(str(value))


@lru_cache(1024)
def _inert(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    is_number = text.removeprefix("-").replace(".", "", 1).isdigit()
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if runs and not is_number else text


def write_parquet(path: Path, parts: Iterable[Columns], **metadata: str) -> None:
    """Write `parts`, which have the same columns, one after another without holding them all."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    metadata["fairbandit_format"] = str(RESULTS_FORMAT)
    tables = (pa.table(dict(part), metadata=metadata) for part in parts)
    first = next(tables)
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        pq.ParquetWriter(file, first.schema) as writer,
    ):
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def read_parquet(path: Path) -> Any:
    """An Arrow table. The file is opened here, or Arrow would take some names for addresses."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pa.OSFile(str(path)) as file:
        return pq.ParquetFile(file).read(use_threads=False)
