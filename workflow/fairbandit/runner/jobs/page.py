"""Write the report, and the summary that ends a run."""

import json
import logging
from pathlib import Path

from fairbandit.io.archive import load
from fairbandit.io.atomic import write_text
from fairbandit.report.artifacts import buildable
from fairbandit.report.page import Note, closing_summary, over_models, render, section_of
from fairbandit.report.paper import paper_table
from fairbandit.report.reading import files_in, read_results
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    given, sections = job.input, []
    studies = {name: variant for name, variant in job.variants.items() if variant.is_as_written}
    artifacts = buildable({name: variant.spec for name, variant in studies.items()}).values()
    for name, variant in studies.items():
        results = read_results(variant, given.results)
        figures = {path.stem: path for path in files_in(name, given.figures, "figures")}
        variants = [
            table for path in files_in(name, given.ablations, "work") for table in load(path)
        ]
        paper = [
            paper_table(item, {name: results})[0]
            for item in artifacts
            if item["kind"] == "comparison" and item["study"] == name
        ]
        section = section_of(results, figures, variants, paper, _notes(job, name))
        for path in files_in(name, given.overviews, "work"):
            section = over_models(section, *load(path))
        sections.append(section)
    write_text(job.output.page, render(sections, json.loads(given.provenance.read_bytes())))
    warned = [note.text for note in _said(given.source_notes) if note.is_warning]
    write_text(job.output.summary, closing_summary(sections, warned))
    log.info(f"The report covers {len(sections)} studies.")


def _notes(job: Job, study: str) -> list[Note]:
    """What the steps said of the study, and the warnings that only one of its variants gave."""
    sources = [
        path for path in job.input.source_notes if path.parent.name in job.params.sources[study]
    ]
    notes = _said(sources + files_in(study, job.input.notes, "notes"))
    for folder, variant in job.variants.items():
        if variant.spec.name == study and variant.changes and not variant.spec.replicate:
            said = _said(files_in(folder, job.input.notes, "notes"))
            warnings = [note for note in said if note.is_warning and note not in notes]
            notes += [n._replace(text=f"With {variant.setting}: {n.text}") for n in warnings]
    return notes


def _said(files: list[Path]) -> list[Note]:
    return [
        Note(notes["step"], level == "WARNING", text)
        for notes in (json.loads(file.read_bytes()) for file in files)
        for level, text in notes["said"]
    ]
