"""Wide tables of measurements, whose numbers are kept as such: their text would fill the memory."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fairbandit.data.formats.texts import NOT_NUMBERS, among, as_text, select, to_floats, trim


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
