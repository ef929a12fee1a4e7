"""Combine a study's variants and replicates."""

import logging

from fairbandit.io import archive
from fairbandit.io.tabular import write_csv
from fairbandit.report.ablation import score_figure, score_rows, score_table
from fairbandit.report.reading import read_results
from fairbandit.report.stability import frequency_rows, replicate_rows, stability_table
from fairbandit.report.style import drawing, save
from fairbandit.report.table import write_table
from fairbandit.report.variants import settings_of, warn_if_idle
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    family = [
        (variant, read_results(variant, job.input.results)) for variant in job.variants.values()
    ]
    base, settings, output = family[0][1], settings_of(family), job.output
    scores, learned = score_table(settings, base.focus), stability_table(settings)
    write_table(output.scores, scores, score_rows(settings))
    write_table(output.stability, learned, [row for one in settings for row in frequency_rows(one)])
    write_csv(output.replicates, replicate_rows(settings))
    with drawing([*base.texts, *(setting.name for setting in settings)]):
        save(score_figure(settings, base.focus), [output.svg, output.png])
    warn_if_idle(settings)
    log.info(f"Combined {len(settings)} settings of {base.spec.replicates} replicates each.")
    archive.save(output.tables, (scores, learned))
