"""Result tables as Parquet."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairbandit.io.atomic import replacing
from fairbandit.io.tabular import RESULTS_FORMAT, Columns


def write_parquet(path: Path, parts: Iterable[Columns], **metadata: str) -> None:
    """Write `parts`, which have the same columns, one after another without holding them all."""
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


def text_column(labels: Sequence[str], codes: Any) -> Any:
    return pa.array(labels, pa.string()).take(codes)


def read_parquet(path: Path) -> Any:
    """An Arrow table. The file is opened here, or Arrow would take some names for addresses."""
    with pa.OSFile(str(path)) as file:
        return pq.ParquetFile(file).read(use_threads=False)
