"""One run to a folder, and no lock left over from a run that was killed.

Snakemake's lock is a set of files, which outlive `kill -9`. Ours is held by the kernel, which lets
go of it when the process ends. So whoever gets ours knows that those files are stale.
"""

import fcntl
import os
import platform
from pathlib import Path

_FOLDER = Path(".snakemake")
_OURS = _FOLDER / "fairbandit"
_held: list[int] = []


def acquire() -> bool:
    """False if another process has the lock. It is kept until this process ends."""
    if _held:
        return True
    try:
        _OURS.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(_OURS / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    except OSError:  # Not every file system has such locks. Snakemake's own then stands alone.
        return True
    _held.append(descriptor)
    # A shared file system may not show one machine another's lock, so ours names its machine.
    if os.read(descriptor, 1024) == platform.node().encode():
        for inputs in _locks():
            inputs.with_name(inputs.name.replace("input", "output")).unlink(missing_ok=True)
            inputs.unlink()
    if not _locks():
        os.ftruncate(descriptor, os.pwrite(descriptor, platform.node().encode(), 0))
    return True


def _locks() -> list[Path]:
    """Snakemake's locks of this workflow, whose every run lists a file in our folder."""
    found = (_FOLDER / "locks").glob("*.input.lock")
    return [inputs for inputs in found if os.fsencode(_OURS) in inputs.read_bytes()]
