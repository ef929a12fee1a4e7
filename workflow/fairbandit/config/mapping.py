"""A study given in Python, made into what its file would hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairbandit.config.load import with_inherited
from fairbandit.config.yaml_file import check_size, holds_options
from fairbandit.errors import FairbanditError
from fairbandit.io.locations import InMemory


def read_mapping(study: Mapping[str, Any]) -> tuple[Path, dict[str, Any]]:
    """A path in the working directory that stands for its file, and its keys."""
    check_size(study, "the study")
    data = _as_written(study)
    name = str(data.pop("name", None) or "study")
    if Path(name).name != name or "\0" in name:
        raise FairbanditError(f"name: {name!r} should be a word, not a path.")
    path = Path(f"{name}.yaml").absolute()
    return path, with_inherited(data, path.parent, name)


def _as_written(value: Any) -> Any:
    if hasattr(value, "iloc") and hasattr(value, "columns"):
        return InMemory(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas' arrays and numbers.
        value = value.tolist()
    if isinstance(value, Mapping):
        return {
            _as_written(key): item if holds_options(key, value) else _as_written(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return list(map(_as_written, value))
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | os.PathLike) else value
