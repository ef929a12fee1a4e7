"""Compare policies on a log, and spell the rules out for each profile."""

from fairbandit.advice.tables import recommendation_rows
from fairbandit.runner.job import Job
from fairbandit.stages.compare import compare, with_trials
from fairbandit.support.archive import load, save
from fairbandit.support.parquet import read_parquet
from fairbandit.support.tabular import write_csv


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
