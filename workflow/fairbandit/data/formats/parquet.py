"""Parquet files."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fairbandit.data.formats.cells import Column, Piece, Sheet, join
from fairbandit.data.formats.header import locate
from fairbandit.data.formats.source import OpenFile, damaged
from fairbandit.data.formats.texts import from_strings, to_numpy
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError

_BATCH = 2**19


def read_parquet(
    source: OpenFile, wanted: Mapping[str, Wanted], layout: Layout, most_rows: int | None
) -> Sheet:
    try:
        file = pyarrow.parquet.ParquetFile(source.rewound())
        stored = _stored_names(file.schema_arrow.names, wanted, layout, source.name)
        pieces = _read(file, sorted(set(stored.values())), most_rows, source.name)
    except (pa.ArrowException, OSError) as error:
        raise damaged(source.name, error) from None
    rows = sum(len(codes) for _, codes in next(iter(pieces.values())))
    if not rows:
        raise FairbanditError(f"{source.name} has columns but no rows. Fetch or save it again.")
    numbers, columns = np.arange(1, rows + 1), {}
    for name in list(pieces):
        cells = join(pieces.pop(name), typed=_is_numeric(file.schema_arrow.field(name).type))
        columns[name] = Column(cells, name, source.name, numbers, "row")
    return Sheet({key: columns[name] for key, name in stored.items()}, rows, {}, "Parquet")


def _stored_names(
    names: list[str], wanted: Mapping[str, Wanted], layout: Layout, file: str
) -> dict[str, str]:
    # A table without names is stored with its columns numbered.
    nameless = layout.columns and names == [str(position) for position in range(len(names))]
    positions = locate(layout.columns[: len(names)] if nameless else names, wanted, file)
    return {key: names[position] for key, position in positions.items()}


def _read(file: Any, names: list[str], most_rows: int | None, where: str) -> dict[str, list[Piece]]:
    pieces: dict[str, list[Piece]] = {name: [] for name in names}
    rows, size = 0, _BATCH if most_rows is None else min(_BATCH, max(most_rows, 1))
    for batch in file.iter_batches(size, columns=names, use_threads=False):
        for name in names:
            if pa.types.is_nested(batch[name].type):
                raise FairbanditError(
                    f"{where}, column {name!r}: its cells are lists or records. "
                    "Save it with one value a cell."
                )
            pieces[name].append(_piece(batch[name]))
        rows += len(batch)
        if most_rows is not None and rows >= most_rows:
            break
    return pieces


def _piece(array: Any) -> Piece:
    """The distinct values as text, which Arrow writes so that a number reads back exactly."""
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_null(array.type):
        array = array.cast(pa.string())
    encoded = array.dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.cast(pa.large_string())
    if pa.types.is_floating(array.type):
        texts = pc.replace_substring_regex(texts, "^-?nan$", "")
    return pc.coalesce(texts, from_strings([""])[0]), to_numpy(encoded.indices)


def _is_numeric(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return any(
        is_a(kind) for is_a in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )
