"""Combine a study's variants and replicates."""

import logging

from fairbandit.columnar import write_csv
from fairbandit.report.ablation import (
    Setting,
    replicate_rows,
    score_figure,
    score_rows,
    score_table,
    stability,
)
from fairbandit.report.results import Results
from fairbandit.report.style import drawing, save
from fairbandit.report.table import write_table
from fairbandit.steps.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    base, by_changes = Results(job, job.target), dict[str, Setting]()
    for variant in job.plan.families[job.target]:
        if variant.changes or not base.spec.vary:
            setting = by_changes.setdefault(str(variant.changes), Setting(variant.changes, []))
            setting.replicates.append(Results(job, variant.folder))
    settings = list(by_changes.values())
    scores, (learned, frequencies) = score_table(settings, base.focus), stability(settings)
    write_table(lambda extension: job.output(f"ablation.{extension}"), scores, score_rows(settings))
    write_table(lambda extension: job.output(f"stability.{extension}"), learned, frequencies)
    write_csv(job.output("replicates.csv"), replicate_rows(settings))
    with drawing([*base.texts, *(setting.name for setting in settings)]):
        save(
            score_figure(settings, base.focus),
            [job.output(f"figures/ablation.{kind}") for kind in ("svg", "png")],
        )
    if base.spec.replicates > 1 and not base.spec.learns:
        log.warning(
            "The policies are given the true model, so replicates redraw only the warm start and "
            "the trials. `learn: true` relearns the graph."
        )
    log.info(f"Combined {len(settings)} settings of {base.spec.replicates} replicates each.")
    job.save("ablation", (scores, learned))
