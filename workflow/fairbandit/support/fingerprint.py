"""Digests of settings, files and code. Snakemake reruns a step when its digest changes."""

import hashlib
import json
import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from fairbandit.paths import PACKAGE

_IMPORT = re.compile(r"^\s*from (fairbandit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NUMERIC_LIBRARIES = ("causal-learn", "networkx", "numba", "numpy", "pyarrow", "scipy")


def digest(*parts: object) -> str:
    """A digest of JSON-like values. The order of a mapping's keys counts."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:20]


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever the file does, also when an older file takes its place."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@cache
def code(*modules: str) -> str:
    """A digest of `modules`, all of the package that they import, and the libraries' versions."""
    return digest([_source(name) for name in sorted(imported_by(*modules))], _versions())


def imported_by(*modules: str) -> set[str]:
    """The package's modules that `modules` import, directly or not, at the top or in a function."""
    found: set[str] = set()
    pending = list(modules)
    while pending:
        name = pending.pop()
        if name in found or (source := _source(name)) is None:
            continue
        found.add(name)
        for module, names in _IMPORT.findall(source):
            pending += [module, *(f"{module}.{word}" for word in re.findall(r"\w+", names))]
    return found - {"fairbandit"}  # The top module only forwards the public names.


@cache
def _source(module: str) -> str | None:
    if module == "fairbandit":
        return ""
    base = PACKAGE.joinpath(*module.split(".")[1:])
    for path in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
        if path.is_file():
            return path.read_text(encoding="utf-8")
    return None


@cache
def _versions() -> list[str]:
    return [version(name) for name in _NUMERIC_LIBRARIES]
