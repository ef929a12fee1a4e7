"""Runs one rule's job: `python -m fairbandit.runner.job STEP --input.NAME FILE... --log FILE`.

The step is a module of `runner.jobs`. It reads and writes the rule's files, and leaves the rest to
the library. Variants that share a job follow each other on the command line, after `--next`.
"""

import importlib
import json
import logging
import os
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fairbandit.config.load import Variant, validated
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.io.fingerprint import sha256_of

log = logging.getLogger("fairbandit")
progress = logging.getLogger("fairbandit.progress")
progress.setLevel(logging.INFO)
progress.addHandler(logging.StreamHandler())


@dataclass(frozen=True)
class Job:
    input: Any  # By the rule's names: a path, or a list of paths.
    output: Any
    settings: dict[str, Any]  # The content of `input.settings`; see `runner.settings`.

    @property
    def params(self) -> Any:
        return SimpleNamespace(**self.settings["params"])

    @cached_property
    def variants(self) -> dict[str, Variant]:
        """By folder. They show only the keys that the rule names, so no other can go stale."""
        variants, keys = {}, self.settings["keys"]
        for folder, (document, changes) in self.settings["variants"].items():
            spec = validated(document, folder)
            variants[folder] = Variant(folder, spec.only(keys) if keys else spec, document, changes)
        return variants

    @property
    def variant(self) -> Variant:
        return next(iter(self.variants.values()))

    @property
    def study(self) -> StudySpec:
        return self.variant.spec


class _Notes(logging.Handler):
    """Keeps each message for the report."""

    def __init__(self) -> None:
        super().__init__()
        self.said: list[tuple[str, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != progress.name:
            self.said.append((record.levelname, record.getMessage()))


def prepare(modules: list[str]) -> None:
    """Load what all of a run's jobs need, before they are forked. A fault is theirs to report."""
    with suppress(Exception):
        StudySpec.model_rebuild()
        for name in modules:
            importlib.import_module(name)


@cache
def preload(step: str) -> None:
    """Likewise, what the jobs of one step need."""
    with suppress(Exception):
        module = importlib.import_module(f"fairbandit.runner.jobs.{step}")
        getattr(module, "preload", lambda: None)()
        if arrow := sys.modules.get("pyarrow"):
            arrow.array([1])  # At its first array, Arrow imports pandas.


def main(step: str, *words: str) -> int:
    *files, _, log_file = words
    notes, where = _Notes(), step
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    logging.raiseExceptions = False  # A full disk is reported once, by the step that meets it.
    try:
        log.addHandler(handler := logging.FileHandler(log_file, "w", encoding="utf-8"))
        handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
        run = importlib.import_module(f"fairbandit.runner.jobs.{step}").run
        for job in _jobs(files):
            where, notes.said = job.settings["subject"] or step, []
            for other in set(job.input.settings.parent.glob("*.json")) - {job.input.settings}:
                other.unlink(missing_ok=True)
            run(job)
            _write_notes(job, step, notes.said)
    except (FairbanditError, OSError) as error:
        cure = " Put that right and run again; finished work is kept." * isinstance(error, OSError)
        log.error(message := f"{where}: {str(error).rstrip('.')}.{cure}")
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except Exception:
        log.critical(traceback.format_exc())
        raise
    return 0


def _jobs(words: list[str]) -> list[Job]:
    """`--input.NAME` is followed by one file, and `--inputs.NAME` by a list; outputs likewise."""
    parsed: list[dict[str, list[Path]]] = [{}]
    for word in words:
        if word == "--next":
            parsed.append({})
        elif word.startswith(("--input.", "--inputs.", "--output.", "--outputs.")):
            current = parsed[-1][word] = []
        else:
            current.append(Path(word))
    jobs = []
    for flags in parsed:
        sides = {"--input": SimpleNamespace(), "--output": SimpleNamespace()}
        for flag, paths in flags.items():
            side, name = flag.split(".")
            setattr(sides[side.rstrip("s")], name, paths if side.endswith("s") else paths[0])
        settings = json.loads(sides["--input"].settings.read_text(encoding="utf-8"))
        jobs.append(Job(sides["--input"], sides["--output"], settings))
    return jobs


def _write_notes(job: Job, step: str, said: list[tuple[str, str]]) -> None:
    """What the step said, for the report; and what it made, so that only that is ever removed."""
    outputs = dict(vars(job.output))
    if path := outputs.pop("notes", None):
        made = [file for x in outputs.values() for file in (x if isinstance(x, list) else [x])]
        files = {os.path.relpath(file, path.parent): sha256_of(file) for file in made}
        content = {"step": step, "said": said, "made": files}
        write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
