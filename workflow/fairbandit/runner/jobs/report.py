"""The jobs that end a run: the report, what it was made from, and the list of its files."""

import json
import logging
import os
import platform
import shutil
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairbandit import __version__
from fairbandit.io.archive import load
from fairbandit.io.atomic import write_text
from fairbandit.io.fingerprint import LIBRARIES, sha256_of
from fairbandit.io.results import RESULTS_FORMAT, write_csv
from fairbandit.report.page import Note, closing_summary, over_models, render, section_of
from fairbandit.report.paper.artifacts import buildable
from fairbandit.report.paper.tables import paper_table
from fairbandit.report.reading import files_in, read_results
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")
_PACKAGES = ("snakemake", "matplotlib", *LIBRARIES)


def run_page(job: Job) -> None:
    """Write the report, and the summary that ends a run."""
    sections = []
    studies = {name: variant for name, variant in job.variants.items() if variant.is_as_written}
    artifacts = buildable({name: variant.spec for name, variant in studies.items()}).values()
    for name, variant in studies.items():
        results = read_results(variant, job.inputs["results"])
        figures = {path.stem: path for path in files_in(name, job.inputs["figures"], "figures")}
        variants = [
            table
            for path in files_in(name, job.inputs["ablations"], "work")
            for table in load(path)
        ]
        paper = [
            paper_table(item, {name: results})[0]
            for item in artifacts
            if item["kind"] == "comparison" and item["study"] == name
        ]
        section = section_of(results, figures, variants, paper, _notes(job, name))
        for path in files_in(name, job.inputs["overviews"], "work"):
            section = over_models(section, *load(path))
        sections.append(section)
    write_text(
        job.output["page"], render(sections, json.loads(job.input["provenance"].read_bytes()))
    )
    warned = [note.text for note in _said(job.inputs["source_notes"]) if note.is_warning]
    write_text(job.output["summary"], closing_summary(sections, warned))
    log.info(f"The report covers {len(sections)} studies.")


def _notes(job: Job, study: str) -> list[Note]:
    """What the steps said of the study, and the warnings that only one of its variants gave."""
    sources = [
        path
        for path in job.inputs["source_notes"]
        if path.parent.name in job.params["sources"][study]
    ]
    notes = _said(sources + files_in(study, job.inputs["notes"], "notes"))
    for folder, variant in job.variants.items():
        if variant.spec.name == study and variant.changes and not variant.spec.replicate:
            said = _said(files_in(folder, job.inputs["notes"], "notes"))
            warnings = [note for note in said if note.is_warning and note not in notes]
            notes += [n._replace(text=f"With {variant.setting}: {n.text}") for n in warnings]
    return notes


def _said(files: list[Path]) -> list[Note]:
    return [
        Note(notes["step"], level == "WARNING", text)
        for notes in (json.loads(file.read_bytes()) for file in files)
        for level, text in notes["said"]
    ]


def run_tidy(job: Job) -> None:
    """List this run's results, and remove those of its studies that it no longer asks for.

    Left in place, they would pass for this run's. A file is removed only if a step's notes show
    that the step made it, and nobody has changed it since.
    """
    results, current = job.output["listing"].parent, set(job.inputs["notes"])
    made = {file: about for notes in job.inputs["notes"] for file, about in _made(notes).items()}
    for study, variants in job.params["variants"].items():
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
    write_csv(job.output["listing"], rows)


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


def run_provenance(job: Job) -> None:
    """Record what the results were made from."""
    variants = job.variants.values()
    files = {str(path) for variant in variants for path in variant.spec.own_files}
    record: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "versions": {"fairbandit": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        "config": job.params["config"],
        "sources": {name: vars(origin) for name, origin in job.origins().items()},
        "files": {
            path: sha256 for path, sha256 in job.params["checksums"].items() if path in files
        },
        "studies": {
            v.folder: v.spec.model_dump(mode="json", by_alias=True, exclude_none=True)
            for v in variants
            if v.is_as_written
        },
        "variants": {
            v.folder: v.changes | {"replicate": v.spec.replicate}
            for v in variants
            if not v.is_as_written
        },
    }
    write_text(job.output["provenance"], json.dumps(record, indent=2, ensure_ascii=False) + "\n")
    log.info(f"Recorded {len(record['sources'])} sources and {len(files)} other files.")
