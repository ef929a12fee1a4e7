"""Draw the offline sample."""

from fairbandit.runner.job import Job
from fairbandit.stages.sample import draw, sample_rows
from fairbandit.support.archive import load, save
from fairbandit.support.parquet import write_parquet


def run(job: Job) -> None:
    sampled = draw(job.study, load(job.input.data) if job.input.data else None)
    write_parquet(job.output.table, sample_rows(sampled))
    save(job.output.sample, sampled)
