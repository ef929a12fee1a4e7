"""Timing a function, or a whole command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")
Rows = Iterator[tuple[str, str]]


class Usage(NamedTuple):
    seconds: float  # Wall time.
    megabytes: float  # The peak of the largest process.

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:,.0f} MB"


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
        start = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError((folder / "output.txt").read_text()[-3000:])
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1024)


def workflow(folder: Path, *arguments: str) -> Usage:
    folder.mkdir(exist_ok=True)
    return python(folder, "-m", "fairbandit", "run", *arguments, "--cores", "2")
