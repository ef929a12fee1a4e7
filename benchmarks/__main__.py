"""`python -m benchmarks [PART ...]` prints a Markdown table for each part."""

import importlib
import logging
import os
import platform
import sys
import tempfile
from pathlib import Path

PARTS = (
    "loop",
    "profile",
    "workflow",
    "scale",
    "data",
    "logs",
    "calibration",
    "overlap",
    "rules",
    "batches",
    "models",
)


def main(parts: list[str]) -> None:
    if unknown := set(parts) - set(PARTS):
        sys.exit(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    # Set before NumPy loads, so that a CPU second is one core's. No data site is contacted.
    os.environ |= {"FAIRBANDIT_OFFLINE": "1", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    logging.getLogger("fairbandit").setLevel(logging.ERROR)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for part in parts:
        print(f"\n## {part}\n\n| Measure | Result |\n|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            for what, result in importlib.import_module(f"benchmarks.{part}").run(Path(folder)):
                print(f"| {what} | {result} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(PARTS))
