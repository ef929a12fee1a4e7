"""Draw a study's figures and write its table of scores."""

import logging

from fairbandit.report import charts
from fairbandit.report.dag import draw_graph
from fairbandit.report.reading import read_results
from fairbandit.report.study_tables import policy_table
from fairbandit.report.style import drawing, save, warm_up
from fairbandit.report.table import write_table
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def preload() -> None:
    warm_up("svg", "png")


def run(job: Job) -> None:
    results = read_results(job.variant, job.input.results)
    table = policy_table(results, results.findings.thresholds)
    write_table(job.output.scores, table, list(results.summary.values()))
    roles = results.findings.space.roles
    with drawing(results.texts):
        figures = {
            "graph": draw_graph(results.graph, roles, results.separator, results.label),
            "audit": results.audit_figure(),
            "regret": charts.curves(results, "regret"),
            "unfair": charts.curves(results, "unfair"),
            "fallbacks": charts.fallbacks(results),
            "price": charts.price(results),
            "groups": charts.by_group(results),
        }
        for svg, png in zip(job.output.svg, job.output.png, strict=True):
            save(figures[svg.stem], [svg, png])
    log.info(f"Figures that need one threshold show τ = {results.focus:g}.")
