"""The formats whose cells have types: Parquet, pandas DataFrames and JSON Lines.

Each type is turned into plain text or numbers, so that a table gives the same labels as its CSV.
"""

import json
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fairbandit.arrays import Ints
from fairbandit.errors import FairbanditError
from fairbandit.io.formats.cells import STORED, Texts, from_strings, replace
from fairbandit.io.formats.collector import Collector
from fairbandit.io.formats.unlisted import LONGEST_CELL
from fairbandit.io.formats.unpack import OpenFile, damaged

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_CELLS = 2**22  # Read at a time.


def read_parquet(file: OpenFile, into: Collector) -> str:
    """Collect the rows of a Parquet file, a batch at a time, and say what its form is."""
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
            arrays = {at: _plain_array(batch[x.name], x, at, into) for at, x in fields}
            into.add(np.arange(row, row := row + len(batch)), arrays, batch)
            if into.rows >= into.most_rows:
                break
    except (pa.ArrowException, OSError) as error:
        raise damaged(file.name, error) from None
    with into.sampler.attempt():
        _sample_parquet(parquet, into)
    return "Parquet"


def _sample_parquet(parquet: Any, into: Collector) -> None:
    """In a pass of its own, so that a fault in an unlisted column harms no other."""
    schema, first, sizes = parquet.schema_arrow, into.files[-1][2], Counter[str]()
    if into.sampler.positions and parquet.num_row_groups:
        group = parquet.metadata.row_group(0)
        for chunk in map(group.column, range(group.num_columns)):
            sizes[chunk.path_in_schema] = chunk.total_uncompressed_size // max(1, group.num_rows)
    fields = {at: schema.field(at) for at in into.sampler.positions}
    # Lists, records and long texts are slow to read, and neither ids, counts nor dates.
    fields = {at: x for at, x in fields.items() if sizes.get(x.name, np.inf) <= LONGEST_CELL}
    if not fields:
        into.sampler.offer(first, into.rows - first, lambda *_: {})
        return

    def cells(batch: Any, rows: Ints, _: Sequence[int]) -> dict[int, Any]:
        chosen = batch.take(
            pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
        )
        return {at: _plain_array(chosen[x.name], x, at, into) for at, x in fields.items()}

    names = [field.name for field in fields.values()]
    for batch in parquet.iter_batches(_CELLS // len(names), columns=names, use_threads=False):
        into.sampler.offer(first, len(batch), partial(cells, batch))
        first += len(batch)


def read_frame(frame: Any, name: str, into: Collector) -> str:
    """Named levels of its index count as columns. Rows are numbered from 0, as by `iloc`."""
    levels = [level for level in frame.index.names if level and level not in frame.columns]
    if levels and not into.whole:
        frame = frame.reset_index(levels)
    into.begin(name, "row", list(map(str, frame.columns)))

    def cells(rows: Ints | slice, positions: Sequence[int]) -> dict[int, Any]:
        arrays = {at: _array(frame.iloc[rows, at]) for at in positions}
        return {
            at: _plain_array(array, pa.field(str(frame.columns[at]), array.type), at, into)
            for at, array in arrays.items()
        }

    into.sampler.offer(into.rows, len(frame), cells)
    into.add(np.arange(len(frame)), cells(slice(None), into.positions[: frame.shape[1]]))
    return "in memory"


def _array(column: Any) -> Any:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of several types, or very long numbers.
        array = pa.array(column.astype(object).map(str, na_action="ignore"), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _plain_array(array: Any, field: Any, position: int, into: Collector) -> Any:
    """An Arrow array of any type, as one that Arrow can count and write as text."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    extension, about = _extension(array.type, field.metadata or {})
    kind = (array := getattr(array, "storage", array)).type
    if extension == "pandas.period":
        return _each(array, lambda ordinal: _period(ordinal, about))
    if extension == "pandas.interval":
        return from_strings(_interval(cell, about) for cell in array.to_pylist())
    if extension == "arrow.json":
        return _each(array, lambda text: json.loads(text) if text[:1] == '"' else _null(text))
    if extension == "arrow.uuid":
        return _each(array, lambda raw: str(uuid.UUID(bytes=raw)))
    if pa.types.is_nested(kind):
        if position not in into.interpreted:  # It is only passed on.
            return from_strings(json.dumps(cell, default=str) for cell in array.to_pylist())
        raise FairbanditError(
            f"{into.file}, column {field.name!r}: its cells are lists or records. "
            "Save it with one value a cell."
        )
    if "binary" in str(kind):
        return _each(array, lambda raw: raw.decode(errors="backslashreplace"))
    if pa.types.is_decimal(kind):
        return _each(array.cast(pa.decimal256(kind.precision, kind.scale)), _decimal)
    if pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        return _time_texts(array)
    if pa.types.is_duration(kind) and position in into.interpreted:
        unit = into.units.setdefault(into.names[position], kind.unit)
        if unit != kind.unit:  # All files count in the first one's unit.
            counts = array.cast(pa.int64()).cast(pa.float64(), safe=False)
            return pc.divide(pc.multiply(counts, _PER_SECOND[unit]), _PER_SECOND[kind.unit])
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    return array.cast(pa.large_string()) if kind in (pa.null(), pa.string_view()) else array


def _time_texts(array: Any) -> Texts:
    """One text for each time, whatever its unit. Arrow writes as many decimals as that has."""
    texts = replace(array.cast(pa.large_string()), r"(?:\.0+|(\.\d*[1-9])0*)(Z|[-+]\d+)?$", r"\1\2")
    return replace(texts, " 00:00:00$", "")


def _extension(kind: Any, metadata: dict[bytes, bytes]) -> tuple[str, Any]:
    """The name and the parameters of a special type. Until pandas is loaded, its own are notes."""
    name = getattr(kind, "extension_name", metadata.get(b"ARROW:extension:name", b"").decode())
    if not name.startswith("pandas."):
        return name, None
    is_known = isinstance(kind, pa.ExtensionType)
    about = kind.__arrow_ext_serialize__() if is_known else metadata[b"ARROW:extension:metadata"]
    return name, json.loads(about)


def _each(array: Any, write: Callable[[Any], str]) -> Texts:
    encoded = array.dictionary_encode()
    return from_strings(map(write, encoded.dictionary.to_pylist())).take(encoded.indices)


def _period(ordinal: int, about: dict[str, str]) -> str:
    import pandas as pd

    return str(pd.Period(ordinal=ordinal, freq=about["freq"]))


def _interval(ends: dict[str, Any] | None, about: dict[str, str]) -> str:
    left = "[" if about["closed"] in ("left", "both") else "("
    right = "]" if about["closed"] in ("right", "both") else ")"
    return f"{left}{ends['left']}, {ends['right']}{right}" if ends else ""


def _null(text: str) -> str:
    return "" if text == "null" else text


def _decimal(number: Decimal) -> str:
    text = f"{number:f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text) + STORED


# Numbers stay as they are written, so that a long id keeps its digits.
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text + STORED, parse_constant=str
)
_WORDS = {None: "", True: "true", False: "false"}


def read_json_lines(texts: Iterator[str], file: str, into: Collector) -> str:
    """The columns are the keys that occur in the first block. An absent key is an empty cell."""
    names: list[str] = []
    for numbers, records in _records(texts, file):
        if not names:
            names = list(dict.fromkeys(name for record in records for name in record))
            into.begin(file, "line", names or [""])
        cells = partial(_cells, records, names, into)
        into.sampler.offer(into.rows, len(records), cells)
        into.add(np.array(numbers), cells(range(len(records)), into.positions))
        if into.rows >= into.most_rows:
            break
    return "JSON Lines"


def _cells(
    records: list[dict[str, Any]],
    names: list[str],
    into: Collector,
    rows: Iterable[Any],
    positions: Sequence[int],
) -> dict[int, Texts]:
    chosen = [records[row] for row in rows]
    return {
        at: from_strings(_text(record.get(names[at]), at, into) for record in chosen)
        for at in positions
    }


def _records(texts: Iterator[str], file: str) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
    """Each block's records, with the numbers of their lines."""
    first = 1
    for text in texts:
        lines = text.split("\n")[:-1]
        numbered = {number: line for number, line in enumerate(lines, first) if line.strip()}
        first += len(lines)
        if numbered:
            yield list(numbered), [_record(line, at, file) for at, line in numbered.items()]


def _record(line: str, number: int, file: str) -> dict[str, Any]:
    try:
        if isinstance(record := _DECODER.decode(line), dict):
            return _flat(record) if line.count("{") > 1 else record
    except (ValueError, RecursionError):
        pass
    raise FairbanditError(
        f"{file}, line {number}: {line[:40]!r} is not one whole JSON record. "
        "Correct or remove the line; the file may be cut short."
    )


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _text(value: Any, position: int, into: Collector) -> str:
    if isinstance(value, str):
        return value
    if not isinstance(value, list):
        return _WORDS[value]
    if position in into.interpreted:
        raise FairbanditError(
            f"{into.file}, column {into.names[position]!r}: its cells are lists. "
            "Save it with one value a cell."
        )
    return json.dumps(value, ensure_ascii=False).replace("\\u001d", "")
