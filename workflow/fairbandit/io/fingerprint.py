"""Digests of settings, files and code. Snakemake reruns a step when its digest changes."""

import hashlib
import json
import re
from functools import cache
from pathlib import Path

from fairbandit.paths import PACKAGE

_IMPORT = re.compile(r"^\s*from (fairbandit[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_LOADS_BY_NAME = 'import_module(f"{__name__}.'  # Such a package may load any of its own modules.
# The libraries whose version can change a number, or how a file is read.
LIBRARIES = (
    *("causal-learn", "chardet", "llvmlite", "networkx", "numba", "numpy", "opt-einsum", "pandas"),
    *("pyarrow", "python-calamine", "scikit-learn", "scipy"),
)


def digest(*parts: object) -> str:
    """A digest of JSON-like values. The order of a mapping's keys counts."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:20]


def sha256_of(path: Path) -> str:
    """The SHA-256 of a file's content, in hexadecimal digits."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
        if name not in found and _source(name) is not None:
            found.add(name)
            pending += _imports(name)
    return found - {"fairbandit"}  # The top module only forwards the public names.


@cache
def _imports(module: str) -> list[str]:
    """Also the names that it takes from a module, which may be modules themselves."""
    found = _IMPORT.findall(source := _source(module) or "")
    if _LOADS_BY_NAME in source:
        files = PACKAGE.joinpath(*module.split(".")[1:]).glob("[!_]*.py")
        found.append((module, " ".join(file.stem for file in files)))
    return [
        x for at, names in found for x in (at, *(f"{at}.{n}" for n in re.findall(r"\w+", names)))
    ]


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
    from importlib.metadata import version

    return [version(name) for name in LIBRARIES]
