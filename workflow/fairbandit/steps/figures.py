"""Draw a study's figures and write its table of scores."""

import logging

from fairbandit.report import audit_charts, charts
from fairbandit.report.dag import draw_graph
from fairbandit.report.results import Results
from fairbandit.report.study_tables import policy_table
from fairbandit.report.style import drawing, save
from fairbandit.report.table import write_table
from fairbandit.runner.leftovers import remove_leftovers
from fairbandit.steps.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    results = Results(job, job.target)
    findings = results.findings
    table = policy_table(results, findings.thresholds)
    write_table(
        lambda extension: job.output(f"summary.{extension}"), table, list(results.summary.values())
    )
    with drawing(results.texts):
        figures = {
            "graph": draw_graph(
                results.graph, findings.space.roles, results.separator, results.label
            ),
            "audit": audit_charts.log_audit(results.evidence)
            if results.spec.log
            else audit_charts.model_audit(findings),
            "regret": charts.curves(results, "regret"),
            "unfair": charts.curves(results, "unfair"),
            "fallbacks": charts.fallbacks(results),
            "price": charts.price(results),
            "groups": charts.by_group(results),
        }
        for name, figure in figures.items():
            save(figure, [job.output(f"figures/{name}.{kind}") for kind in ("svg", "png")])
    log.info(f"Figures that need one threshold show τ = {results.focus:g}.")
    remove_leftovers(job.results, job.plan.families[job.target])
    job.save("figures", None)
