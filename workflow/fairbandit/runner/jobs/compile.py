"""Compile the environment and the policies' beliefs."""

import json

from fairbandit.io.archive import content_digest, load, save
from fairbandit.runner.job import Job
from fairbandit.studies.simulation import compile_problem


def run(job: Job) -> None:
    separator = tuple(json.loads(job.input.separator.read_bytes())["W"])
    problem = compile_problem(job.study, load(job.input.sample), load(job.input.model), separator)
    save(job.output.problem, problem, digest=content_digest(problem))
