"""Audit a log with uncertainty."""

import logging

from fairbandit.log_audit.tables import gap_rows, group_arm_rows, profile_columns, verdict_rows
from fairbandit.runner.job import Job
from fairbandit.stages.verdict import weigh
from fairbandit.support.archive import load, save
from fairbandit.support.parquet import write_parquet
from fairbandit.support.tabular import write_csv

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    evidence = weigh(job.study, load(job.input.sample), load(job.input.model))
    thresholds = load(job.input.findings).thresholds
    write_csv(job.output.verdict, verdict_rows(evidence, thresholds))
    write_csv(job.output.by_group_and_arm, group_arm_rows(evidence))
    write_csv(job.output.gaps, gap_rows(evidence, thresholds))
    write_parquet(job.output.profile_gaps, [profile_columns(evidence)])
    log.info(f"Pooled gaps use all {evidence.rows:,} rows; per-profile gaps use the held-out half.")
    save(job.output.evidence, evidence)
