"""Parquet files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.source import OpenFile, damaged
from fairbandit.data.formats.typed import plain_array

_CELLS = 2**22  # Read at a time.


def read_parquet(file: OpenFile, into: Collector) -> str:
    try:
        parquet = pyarrow.parquet.ParquetFile(file.stream)
        stored, columns = parquet.schema_arrow.names, into.layout.columns
        # A table without names is stored with its columns numbered.
        is_nameless = columns and stored == list(map(str, range(len(stored))))
        into.begin(file.name, "row", columns[: len(stored)] if is_nameless else stored)
        size, row = int(min(_CELLS // len(into.positions), into.most_rows)), 1
        names = [stored[at] for at in into.positions]
        for batch in parquet.iter_batches(size, columns=names, use_threads=False):
            fields = zip(into.positions, map(batch.schema.field, names), strict=True)
            arrays = {at: plain_array(batch[x.name], x, at, into) for at, x in fields}
            into.add(np.arange(row, row := row + len(batch)), arrays)
            if into.rows >= into.most_rows:
                break
    except (pa.ArrowException, OSError) as error:
        raise damaged(file.name, error) from None
    return "Parquet"
