"""List this run's results, and remove those of its studies that it no longer asks for.

Left in place, they would pass for this run's. Only a file that a step's notes show it to have made,
and that nobody has changed since, is removed.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from fairbandit.io.fingerprint import sha256_of
from fairbandit.io.tabular import write_csv
from fairbandit.runner.job import Job


def run(job: Job) -> None:
    results, current = job.output.listing.parent, set(job.input.notes)
    made = {file: about for notes in job.input.notes for file, about in _made(notes).items()}
    for study, variants in job.params.variants.items():
        folder = results / study
        for notes in {
            *folder.glob("notes/*.json"),
            *folder.glob("variants/*/notes/*.json"),
        } - current:
            if notes.name == "figures.json" and notes.parents[1].name in variants:
                continue  # A variant's figures are drawn only on request.
            for file, (_, sha256) in _made(notes).items():
                if file not in made and file.is_file() and sha256_of(file) == sha256:
                    _remove(file)
            _remove(notes)
        for cache in folder.glob("blocks/*/*/"):
            if cache.is_dir() and cache.name not in variants:
                shutil.rmtree(cache)
    rows = [
        {"file": file.relative_to(results).as_posix(), "step": step, "sha256": sha256}
        for file, (step, sha256) in sorted(made.items())
    ]
    write_csv(job.output.listing, rows)


def _made(notes: Path) -> dict[Path, tuple[str, str]]:
    """Each file, with the step that made it and its checksum."""
    content = json.loads(notes.read_bytes())
    return {
        Path(os.path.normpath(notes.parent / file)): (content["step"], sha256)
        for file, sha256 in content["made"].items()
    }


def _remove(file: Path) -> None:
    file.unlink()
    with suppress(OSError):  # Its folders go too, as far as they are empty.
        os.removedirs(file.parent)
