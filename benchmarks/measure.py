"""Timing a function, or a whole command."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Rows = Iterator[tuple[str, str]]
# A child's peak memory starts at its parent's, so the command is started from a small process.
_MEASURED = """
import pathlib, resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
figures = time.perf_counter() - start, used.ru_maxrss / 1024, used.ru_utime + used.ru_stime
pathlib.Path("usage.txt").write_text(" ".join(map(str, figures)))
sys.exit(status)
"""


class Usage(NamedTuple):
    seconds: float  # Wall time.
    megabytes: float  # The peak of the largest process.
    cpu: float  # Seconds, of all its processes.

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.cpu:.1f} CPU s, {self.megabytes:,.0f} MB"


def cpu_seconds(action: Callable[[], T], repeats: int = 3) -> tuple[float, T]:
    """The least CPU time of several calls, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = action()
        times.append(time.process_time() - start)
    return min(times), result


def python(folder: Path, *arguments: str) -> Usage:
    """Run this environment's Python in `folder`."""
    with (folder / "output.txt").open("w") as output:
        command = [sys.executable, "-c", _MEASURED, sys.executable, *arguments]
        status = subprocess.call(command, cwd=folder, stdout=output, stderr=output)
    if status:
        raise RuntimeError((folder / "output.txt").read_text()[-3000:])
    return Usage(*map(float, (folder / "usage.txt").read_text().split()))


def dry_run(folder: Path) -> float:
    """The CPU time that Snakemake takes to find nothing to do in an empty workflow."""
    (folder := folder / "empty").mkdir(exist_ok=True)
    (folder / "Snakefile").write_text("rule all:\n    input: []\n")
    return sorted(python(folder, "-m", "snakemake", "--dry-run").cpu for _ in range(5))[2]


def workflow(folder: Path, *arguments: str) -> Usage:
    folder.mkdir(exist_ok=True)
    return python(folder, "-m", "fairbandit", "run", *arguments, "--cores", "2")
