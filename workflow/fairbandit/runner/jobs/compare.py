"""Compare policies on a log, and recommend one."""

import logging

from fairbandit.log_audit.tables import recommendation_rows
from fairbandit.runner.job import Job
from fairbandit.stages.compare import compare, with_trials
from fairbandit.support.archive import load, save
from fairbandit.support.parquet import read_parquet
from fairbandit.support.tabular import write_csv

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    given, evidence = job.input, load(job.input.evidence)
    sampled, problem, findings = map(load, (given.sample, given.problem, given.findings))
    comparison = compare(job.study, sampled, problem, findings, evidence)
    trials = (read_parquet(path).to_pylist() for path in (given.summary, given.groups))
    comparison = with_trials(comparison, job.study, *trials)
    write_csv(job.output.table, [vars(row) for row in comparison.rows])
    write_csv(job.output.recommendation, list(recommendation_rows(comparison, evidence)))
    choice = "an arm for each profile" if comparison.advice.personalise else "the best single arm"
    log.info(f"Recommended: {choice}.")
    save(job.output.comparison, comparison)
