"""Put a log's rows in order, and give each its scores."""

from fairbandit.runner.job import Job
from fairbandit.stages.verdict import score_log
from fairbandit.support.archive import load, save


def run(job: Job) -> None:
    save(job.output.scores, score_log(job.study, load(job.input.data)))
