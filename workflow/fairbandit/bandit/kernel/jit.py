"""How the kernels are compiled, and where the result is kept."""

import fcntl
import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite.binding
import numba
import numpy as np

from fairbandit.io.fingerprint import digest
from fairbandit.paths import PACKAGE, user_cache

F = TypeVar("F", bound=Callable[..., Any])

# No fastmath: even fused multiply-adds would make the results depend on the processor.
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
# Kernels allocate nothing, so they can do without reference counts, which would otherwise be
# updated for every array of a policy at every call. An entry keeps them, or it would never free
# what numba allocates to accept a generator.
_INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

# Mixed with a signed integer, an unsigned one would become a float.
signed = cast(Callable[[Any], int], np.int64)


def inner(function: F) -> F:
    """A function that only other kernels call."""
    return cast(F, numba.njit(function, forceinline=True, **_OPTIONS, **_INNER))


def shared(function: F) -> F:
    """Like `inner`, but called and not copied in: for a long function with several callers."""
    return cast(F, numba.njit(function, **_OPTIONS, **_INNER))


def entry(function: F) -> F:
    """A function that Python calls. Its machine code is kept in the user's cache."""
    folder, previous = _cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)  # Read once, when the function is wrapped.
    try:
        compiled = numba.njit(function, cache=folder is not None, no_cfunc_wrapper=True, **_OPTIONS)
    finally:
        numba.config.CACHE_DIR = previous
    if folder:
        compiled.compile = partial(_one_at_a_time, compiled.compile, folder)
    return cast(F, compiled)


def _one_at_a_time(compile_: Callable[[Any], Any], folder: Path, signature: Any) -> Any:
    """Jobs that start together wait for the first one's machine code, and do not all compile."""
    with (folder / "lock").open("w") as lock:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.lockf(lock, fcntl.LOCK_EX)
        if not any(folder.rglob("*.nbi")):
            logging.getLogger("fairbandit.progress").info("Compiling the policies, once only...")
        return compile_(signature)


@cache
def _cache_folder() -> Path | None:
    """Keyed by all kernel modules, as numba misses an edit to a function in another file; and
    by the kind of processor, as machines that share a home would overwrite each other's index."""
    paths = [*sorted(Path(__file__).parent.rglob("*.py")), PACKAGE / "catalogue.py"]
    sources = [path.read_text(encoding="utf-8") for path in paths]
    processor = numba.config.CPU_NAME or llvmlite.binding.get_host_cpu_name()
    folder = user_cache() / "kernels" / digest(sources, processor)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder
