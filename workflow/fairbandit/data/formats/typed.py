"""The column types of Parquet files and DataFrames, as plain text or numbers."""

import json
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import pyarrow as pa

from fairbandit.data.formats.collector import Collector
from fairbandit.data.formats.texts import STORED, Texts, from_strings, replace
from fairbandit.errors import FairbanditError


def plain_array(array: Any, field: Any, position: int, into: Collector) -> Any:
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
    if pa.types.is_timestamp(kind):  # One time has one text, whatever unit it is stored in.
        return replace(array.cast(pa.large_string()), r"( 00:00:00)?(\.0+)?$", "")
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    return array.cast(pa.large_string()) if kind in (pa.null(), pa.string_view()) else array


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
