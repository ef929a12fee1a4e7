"""Runs one job of the workflow. The rules call this; `fairbandit.launch` writes the command."""

import argparse
import gc
import importlib
import json
import logging
import sys
import traceback
from pathlib import Path

from fairbandit.errors import FairbanditError


class _Recorder(logging.Handler):
    """Keeps each message for the report, and shows progress on the terminal as well."""

    def __init__(self, notes: list[tuple[str, str]]) -> None:
        super().__init__()
        self.notes = notes

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "fairbandit.progress":
            print(record.getMessage(), file=sys.stderr)
        else:
            self.notes.append((record.levelname, record.getMessage()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fairbandit.steps")
    for name in ("step", "--target", "--config", "--digest", "--log"):
        parser.add_argument(name)
    parser.add_argument("--batch", type=int, default=0)
    for name in ("--input", "--output"):
        parser.add_argument(name, nargs="*", type=Path, default=[])
    given = parser.parse_args()

    notes: list[tuple[str, str]] = []
    logger = logging.getLogger("fairbandit")
    logger.setLevel(logging.INFO)
    logger.addHandler(_Recorder(notes))
    logging.raiseExceptions = False  # A full disk is reported once, by the step that meets it.
    try:
        logger.addHandler(file := logging.FileHandler(given.log, "w", encoding="utf-8"))
        file.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
        _run(given, notes)
    except (FairbanditError, OSError) as error:
        cure = (
            " Put that right and run again; finished work is kept."
            if isinstance(error, OSError)
            else ""
        )
        message = f"{given.target or given.step}: {str(error).rstrip('.')}.{cure}"
        logger.error(message)
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        logger.critical(traceback.format_exc())
        raise
    return 0


def _run(given: argparse.Namespace, notes: list[tuple[str, str]]) -> None:
    from fairbandit.runner.plan import Plan
    from fairbandit.steps.job import Job

    plan = Plan(json.loads(given.config))
    known = not given.target or given.target in plan.variants or given.target in plan.sources
    if not known or plan.digest(given.step, given.target, given.batch) != given.digest:
        raise FairbanditError("a study, its data or the code changed during the run. Run again.")
    results = Path(given.log.rpartition(f"/logs/{given.step}")[0])
    job = Job(
        plan,
        given.step,
        given.target,
        given.batch,
        results,
        tuple(given.input),
        tuple(given.output),
        notes,
    )
    importlib.import_module(f"fairbandit.steps.{given.step}").run(job)


if __name__ == "__main__":
    # Most jobs are mostly imports, whose objects the collector would search again and again.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)
