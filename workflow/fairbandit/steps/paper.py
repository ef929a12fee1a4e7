"""Regenerate the paper's tables and figures."""

import logging
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from fairbandit.report import paper
from fairbandit.report.artifacts import EXTENSIONS, all_artifacts, buildable, files_of
from fairbandit.report.dag import draw_graph, draw_schematic
from fairbandit.report.results import Results, Row
from fairbandit.report.style import drawing, save
from fairbandit.report.table import Table, write_table
from fairbandit.report.theorems import bound_rows, bounds_table
from fairbandit.steps.job import Job

log = logging.getLogger("fairbandit")


def _build(
    item: Mapping[str, Any], studies: Mapping[str, Results]
) -> Figure | tuple[Table, list[Row]]:
    match item["kind"]:
        case "schematic":
            return draw_schematic()
        case "bounds":
            rows = [
                row
                for results in studies.values()
                if not results.spec.log
                for row in bound_rows(results)
            ]
            return bounds_table(rows), rows
        case "graph":
            results = studies[item["study"]]
            return draw_graph(
                results.graph, results.findings.space.roles, results.separator, results.label
            )
        case "regret":
            return paper.regret_figure(item, studies[item["study"]])
    tables = {
        "comparison": paper.comparison,
        "domains": paper.domains,
        "probabilities": paper.probabilities,
    }
    return tables[item["kind"]](item, studies[item["study"]])


def run(job: Job) -> None:
    studies = {name: Results(job, name) for name in job.plan.studies}
    artifacts = buildable(job.plan.studies)
    comparisons: dict[str, list[Table]] = {}
    with drawing(text for results in studies.values() for text in results.texts):
        for name, item in artifacts.items():
            built = _build(item, studies)
            paths = {
                extension: job.output(f"{name}.{extension}", "paper")
                for extension in EXTENSIONS[item["kind"]]
            }
            if isinstance(built, Figure):
                save(built, paths.values())
            else:
                write_table(paths.__getitem__, *built)
                if item["kind"] == "comparison":
                    comparisons.setdefault(item["study"], []).append(built[0])
    # What an earlier run made of a study that has now changed would pass for this run's.
    left_out = {name: item for name, item in all_artifacts().items() if name not in artifacts}
    for file in files_of(
        {name: item for name, item in left_out.items() if item["study"] in studies}
    ):
        (job.results / "paper" / file).unlink(missing_ok=True)
    log.info(
        f"Built {', '.join(artifacts)}. Left out for want of a study, policy or threshold: "
        f"{', '.join(left_out) or 'none'}."
    )
    job.save("paper", comparisons)
