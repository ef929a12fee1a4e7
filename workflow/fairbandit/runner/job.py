"""Runs one rule's job: `python -m fairbandit.runner.job STEP --input.NAME FILE... --log FILE`.

Each step is a function in `runner.jobs`. Variants that share a job follow each other on the
command line, after `--next`.
"""

import importlib
import json
import logging
import os
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypedDict

from fairbandit.config.load import Variant, validated
from fairbandit.config.schema import StudySpec
from fairbandit.data.sources import Origin
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.io.fingerprint import sha256_of
from fairbandit.runner.jobs import module_of_step

log = logging.getLogger("fairbandit")
progress = logging.getLogger("fairbandit.progress")
progress.setLevel(logging.INFO)
progress.addHandler(logging.StreamHandler())


class Block(TypedDict):
    """Some trials of one variant, which are simulated and cached together."""

    trials: list[int]  # The first, and the one after the last.
    policies: dict[str, str]  # Each policy's name, with its digest.


class SourceParam(TypedDict):
    """What `fetch` needs to know of a source, and all that its output depends on."""

    name: str
    address: dict[str, str | None]  # The source's keys in the config.
    mirror: str | None  # The checksum of its copy in the mirror.
    counts: str | None  # The checksum of the bundled counts, if they can stand in for it.


class Params(TypedDict, total=False):
    """The params of a rule, apart from the study's keys. A job has those that its rule declares."""

    checksums: dict[str, str]  # Of the user's own files, by path.
    source_paths: dict[str, str]  # The sources that have a `path`, by name.
    source: SourceParam
    addresses: dict[str, object]  # Each source's keys in the config, by name.
    config: dict[str, object]
    blocks: dict[str, list[Block]]  # By variant.
    kernel: str  # A digest of the code that simulates.
    artifacts: dict[str, dict[str, Any]]  # Entries of resources/paper/paper.yaml.
    variants: dict[str, list[str]]  # The names of each study's variants.
    sources: dict[str, list[str]]  # The folders of each study's downloads.


class JobSettings(TypedDict):
    """The content of a job's settings file, which `runner.wiring` writes."""

    subject: str  # The study or source that an error message starts with.
    params: Params
    keys: list[str]  # The study's keys that the job may read; all, if there are none.
    variants: dict[str, tuple[dict[str, Any], dict[str, str]]]  # Their keys and their changes.


@dataclass(frozen=True)
class Job:
    """One job of a rule: its files by the names that the rule gives them, and its settings.

    A name that stands for one file is in `input` or `output`. A name that stands for a list of
    files is in `inputs` or `outputs`.
    """

    input: Mapping[str, Path]
    inputs: Mapping[str, list[Path]]
    output: Mapping[str, Path]
    outputs: Mapping[str, list[Path]]
    settings: JobSettings

    @property
    def params(self) -> Params:
        """The rule's params, apart from the study's keys."""
        return self.settings["params"]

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
        """The variant that the job is about, if there is only one."""
        return next(iter(self.variants.values()))

    @property
    def study(self) -> StudySpec:
        """That variant's keys."""
        return self.variant.spec

    def origins(self) -> dict[str, Origin]:
        """Where each source came from: the user's own file, or what `fetch` recorded."""
        origins = {
            name: Origin("path", path, None, self.params["checksums"][path])
            for name, path in self.params["source_paths"].items()
        }
        for file in self.inputs["origins"]:
            recorded = json.loads(file.read_text(encoding="utf-8"))
            origins |= {name: Origin(**origin) for name, origin in recorded.items()}
        return origins

    def fetched(self) -> dict[str, Origin]:
        """The same, with the paths of the copies in `results/sources`, which the job may read."""
        origins = self.origins()
        downloaded = list(origins)[len(self.params["source_paths"]) :]
        for name, file in zip(downloaded, self.inputs["downloads"], strict=True):
            origins[name] = replace(origins[name], path=origins[name].path and str(file))
        return origins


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
        module = importlib.import_module(module_of_step(step))
        getattr(module, f"preload_{step}", lambda: None)()
        if "fairbandit.io.results" in sys.modules:
            import pyarrow.parquet

            pyarrow.array([1])  # At its first array, Arrow imports pandas.


def main(step: str, *words: str) -> int:
    """Run a step for each variant on the command line, and return the exit status."""
    *files, _, log_file = words
    notes, where = _Notes(), step
    log.setLevel(logging.INFO)
    log.addHandler(notes)
    logging.raiseExceptions = False  # A full disk is reported once, by the step that meets it.
    try:
        log.addHandler(handler := logging.FileHandler(log_file, "w", encoding="utf-8"))
        handler.setFormatter(logging.Formatter("%(levelname)s: %(message)s"))
        run = getattr(importlib.import_module(module_of_step(step)), f"run_{step}")
        for job in _jobs(files):
            where, notes.said = job.settings["subject"] or step, []
            settings = job.input["settings"]
            for other in set(settings.parent.glob("*.json")) - {settings}:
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
    return list(map(_job, parsed))


def _job(flags: dict[str, list[Path]]) -> Job:
    def lists(start: str) -> dict[str, list[Path]]:
        return {flag.removeprefix(start): x for flag, x in flags.items() if flag.startswith(start)}

    def single(start: str) -> dict[str, Path]:
        return {name: path for name, (path,) in lists(start).items()}

    settings = json.loads(single("--input.")["settings"].read_text(encoding="utf-8"))
    return Job(
        single("--input."), lists("--inputs."), single("--output."), lists("--outputs."), settings
    )


def _write_notes(job: Job, step: str, said: list[tuple[str, str]]) -> None:
    """What the step said, for the report; and what it made, so that only that is ever removed."""
    if path := job.output.get("notes"):
        made = [*job.output.values(), *(file for files in job.outputs.values() for file in files)]
        files = {os.path.relpath(x, path.parent): sha256_of(x) for x in made if x != path}
        content = {"step": step, "said": said, "made": files}
        write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
