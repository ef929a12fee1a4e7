"""Dataclasses of arrays on disk: a zip of one JSON header and .npy files, never a pickle."""

import dataclasses
import hashlib
import importlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit.support.atomic import replacing

_HEADER = "header.json"


def save(path: Path, value: object, **header: object) -> None:
    """Store nested dataclasses, tuples, dicts, arrays and scalars, with extra `header` fields."""
    arrays: list[np.ndarray[Any, Any]] = []
    text = json.dumps({**header, "value": _encode(value, arrays)})
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as file:
        file.writestr(zipfile.ZipInfo(_HEADER), text)
        for number, array in enumerate(arrays):
            with file.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_header(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as file:
        header: dict[str, Any] = json.loads(file.read(_HEADER))
    return header


def load(path: Path) -> Any:
    with zipfile.ZipFile(path) as file:
        return _decode(json.loads(file.read(_HEADER))["value"], file)


def content_digest(value: object) -> str:
    """Equal for values that `save` would store alike."""
    arrays: list[np.ndarray[Any, Any]] = []
    hasher = hashlib.sha256(json.dumps(_encode(value, arrays)).encode())
    for array in arrays:
        hasher.update(f"{array.dtype}{array.shape}".encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:20]


def _encode(value: Any, arrays: list[np.ndarray[Any, Any]]) -> object:
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return value.item()
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        name = f"{type(value).__module__}:{type(value).__name__}"
        return {"class": name, "fields": _encode(fields, arrays)}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(part, arrays) for part in item] for item in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(item, arrays) for item in value]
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
