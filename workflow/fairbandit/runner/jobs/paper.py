"""Regenerate some of the paper's tables and figures."""

import logging

from fairbandit.report.artifacts import EXTENSIONS
from fairbandit.report.paper import paper_table
from fairbandit.report.reading import read_results
from fairbandit.report.table import write_table
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def preload() -> None:
    from fairbandit.report.style import warm_up

    warm_up("pdf", "png")


def run(job: Job) -> None:
    studies = {
        name: read_results(variant, job.input.results) for name, variant in job.variants.items()
    }
    for name, item in job.params.artifacts.items():
        paths = [path for path in job.output.artifacts if path.stem == name]
        if "csv" in EXTENSIONS[item["kind"]]:
            write_table(paths, *paper_table(item, studies))
            continue
        from fairbandit.report.paper_figures import paper_figure  # It brings in matplotlib.
        from fairbandit.report.style import drawing, save

        with drawing(text for results in studies.values() for text in results.texts):
            save(paper_figure(item, studies), paths)
    log.info(f"Built {', '.join(job.params.artifacts)}.")
