"""Write the report, and the summary that ends a run."""

import json
import logging
from collections.abc import Iterable

from fairbandit.report.artifacts import buildable
from fairbandit.report.page import closing_summary, render, section_of
from fairbandit.report.results import Results
from fairbandit.steps.job import Job, Note
from fairbandit.support import archive
from fairbandit.support.atomic import write_text

log = logging.getLogger("fairbandit")


def _said_in(job: Job, folder: str) -> list[Note]:
    files = dict.fromkeys(p for p in job.inputs if p.parent == job.results / folder / "work")
    return [(level, text) for path in files for level, text in archive.read_header(path)["notes"]]


def _about_sources(job: Job, keys: Iterable[str]) -> list[Note]:
    return [note for key in keys for note in _said_in(job, f"sources/{key}")]


def _notes(job: Job, study: str) -> list[Note]:
    """What the steps said of the study, and the warnings that only one of its variants gave."""
    notes = _about_sources(job, job.plan.sources_of(study)) + _said_in(job, study)
    for variant in job.plan.families[study][1:]:
        if not variant.spec.replicate:
            setting = ", ".join(f"{key} = {value}" for key, value in variant.changes.items())
            notes += [
                (n[0], f"With {setting}: {n[1]}")
                for n in _said_in(job, variant.folder)
                if n[0] == "WARNING" and n not in notes
            ]
    return notes


def run(job: Job) -> None:
    paper = job.load("paper") if buildable(job.plan.studies) else {}
    sections = []
    for name, family in job.plan.families.items():
        figures = {
            path.stem: path for path in job.inputs if path.parent == job.results / name / "figures"
        }
        variants = job.load("ablation", name) if len(family) > 1 else ()
        sections.append(
            section_of(
                Results(job, name), figures, variants, paper.get(name, ()), _notes(job, name)
            )
        )
    provenance = json.loads(job.input("provenance.json").read_text(encoding="utf-8"))
    write_text(job.output("report.html"), render(sections, provenance))
    warned = [text for level, text in _about_sources(job, job.plan.sources) if level == "WARNING"]
    write_text(job.output("summary.txt"), closing_summary(sections, warned))
    log.info(f"The report covers {len(sections)} studies.")
