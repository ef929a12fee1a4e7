"""A pandas DataFrame."""

from typing import Any

import numpy as np
import pyarrow as pa

from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.typed import plain_array


def read_frame(frame: Any, name: str, into: Collector) -> str:
    """Named levels of its index count as columns. Rows are numbered from 0, as by `iloc`."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    if levels and not into.whole:
        frame = frame.reset_index(levels)
    into.begin(name, "row", list(map(str, frame.columns)))
    arrays = {}
    for at in into.positions[: frame.shape[1]]:
        array = _array(frame.iloc[:, at])
        arrays[at] = plain_array(array, pa.field(str(frame.columns[at]), array.type), at, into)
    into.add(np.arange(len(frame)), arrays)
    return "in memory"


def _array(column: Any) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of several types, or very long numbers.
        array = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
