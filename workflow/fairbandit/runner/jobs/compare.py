"""Compare policies on a log, and spell the rules out for each profile."""

from fairbandit.io.archive import load, save
from fairbandit.io.parquet import read_parquet
from fairbandit.io.tabular import write_csv
from fairbandit.policy_learning.tables import recommendation_rows
from fairbandit.runner.job import Job
from fairbandit.studies.compare import compare, with_trials


def run(job: Job) -> None:
    given, advice = job.input, load(job.input.advice)
    sampled, problem, findings = map(load, (given.sample, given.problem, given.findings))
    comparison = compare(job.study, sampled, problem, findings, load(given.scores), advice)
    trials = (read_parquet(path).to_pylist() for path in (given.summary, given.groups))
    comparison = with_trials(comparison, job.study, *trials)
    write_csv(job.output.table, [vars(row) for row in comparison.rows])
    rows = recommendation_rows(advice, comparison, load(given.evidence))
    write_csv(job.output.recommendation, list(rows))
    save(job.output.comparison, comparison)
