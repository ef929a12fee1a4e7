"""How the kernels are compiled, and where the result is kept."""

import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from fairbandit.paths import user_cache
from fairbandit.support.fingerprint import digest

F = TypeVar("F", bound=Callable[..., Any])

# `contract` allows fused multiply-adds only.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
# Kernels allocate nothing, so they can do without reference counts, which would otherwise be
# updated for every array of a policy at every call. An entry keeps them, or it would never free
# what numba allocates to accept a generator.
_INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Mixed with a signed integer, an unsigned one would become a float.
signed = cast(Callable[[Any], int], np.int64)


def inner(function: F) -> F:
    """A function that only other kernels call."""
    return cast(F, numba.njit(function, forceinline=True, **_OPTIONS, **_INNER))


def entry(function: F) -> F:
    """A function that Python calls. Its machine code is kept in the user's cache."""
    folder, previous = _cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)  # Read once, when the function is wrapped.
    try:
        compiled = numba.njit(function, cache=folder is not None, no_cfunc_wrapper=True, **_OPTIONS)
        return cast(F, compiled)
    finally:
        numba.config.CACHE_DIR = previous


@cache
def _cache_folder() -> Path | None:
    """Keyed by all kernel modules, as numba misses an edit to a function in another file."""
    sources = [
        path.read_text(encoding="utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))
    ]
    folder = user_cache() / "kernels" / digest(sources)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
