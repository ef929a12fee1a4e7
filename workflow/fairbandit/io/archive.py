"""Dataclasses of arrays on disk: a zip of one JSON header and .npy files, never a pickle."""

import dataclasses
import hashlib
import importlib
import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from fairbandit.io.atomic import replacing

T = TypeVar("T")
_HEADER = "header.json"
Array = np.ndarray[Any, Any]


def save(path: Path, value: object, *, compress: bool = True, **header: object) -> None:
    """Store nested dataclasses, tuples, dicts, arrays and scalars, with extra `header` fields.

    Arrays of codes shrink tenfold or more at the quickest level of compression.
    """
    arrays: dict[str, Array] = {}
    text = json.dumps({**header, "value": _encode(value, "value", arrays)})
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", method, compresslevel=1) as file:
        file.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_header(path: Path | BinaryIO) -> dict[str, Any]:
    """The extra fields that `save` was given, without reading any array."""
    with zipfile.ZipFile(path) as file:
        header: dict[str, Any] = json.loads(file.read(_HEADER))
    return header


def load(path: Path | BinaryIO) -> Any:
    """What `save` stored. Lists come back as tuples."""
    with zipfile.ZipFile(path) as file:
        return _decode(json.loads(file.read(_HEADER))["value"], file)


def load_as(path: Path, expected: type[T]) -> T:
    """What `save` stored, which must be an instance of `expected`."""
    if not isinstance(value := load(path), expected):
        raise TypeError(f"{path} holds {type(value).__name__}, not {expected.__name__}")
    return value


def content_digest(value: object) -> str:
    """Equal for values that `save` would store alike."""
    arrays: dict[str, Array] = {}
    hasher = hashlib.sha256(json.dumps(_encode(value, "value", arrays)).encode())
    for array in arrays.values():
        hasher.update(f"{array.dtype}{array.shape}".encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:20]


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> object:
    """An array is named by where it is, as in `value.offline.reward`."""
    if isinstance(value, np.ndarray):
        name = re.sub(r"[^\w.]", "_", name)[:200]
        arrays[name := f"{name}-{len(arrays)}" if name in arrays else name] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        qualified = f"{type(value).__module__}:{type(value).__name__}"
        return {"class": qualified, "fields": _encode(fields, name, arrays)}
    if isinstance(value, Mapping):
        items = value.items()
        return {"dict": [[_encode(x, f"{name}.{item[0]}", arrays) for x in item] for item in items]}
    if isinstance(value, tuple | list):
        return [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
    return value


def _decode(value: Any, file: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, file) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        with file.open(f"{value['array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    if "dict" in value:
        return {_decode(key, file): _decode(item, file) for key, item in value["dict"]}
    return _own_dataclass(value["class"])(**_decode(value["fields"], file))


def _own_dataclass(qualified: str) -> Any:
    """Only the package's dataclasses may be named, so that opening a file runs no foreign code."""
    module, _, name = qualified.partition(":")
    if module.startswith("fairbandit.") and "__" not in module:
        found = getattr(importlib.import_module(module), name, None)
        if dataclasses.is_dataclass(found) and found.__module__ == module:
            return found
    raise ValueError(f"{qualified} is not a stored type")
