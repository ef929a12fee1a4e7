"""Put a log's rows in order, and give each its scores."""

from fairbandit.io.archive import load, save
from fairbandit.runner.job import Job
from fairbandit.studies.log import score_log


def run(job: Job) -> None:
    save(job.output.scores, score_log(job.study, load(job.input.data)))
