"""Draw the offline sample."""

from fairbandit.io.archive import load, save
from fairbandit.io.parquet import write_parquet
from fairbandit.runner.job import Job
from fairbandit.studies.learning import draw, sample_rows


def run(job: Job) -> None:
    sampled = draw(job.study, load(job.input.data) if job.input.data else None)
    write_parquet(job.output.table, sample_rows(sampled))
    save(job.output.sample, sampled)
