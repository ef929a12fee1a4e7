"""Compile the environment and the policies' beliefs."""

import json

from fairbandit.runner.job import Job
from fairbandit.stages.compile import compile_problem
from fairbandit.support.archive import content_digest, load, save


def run(job: Job) -> None:
    separator = tuple(json.loads(job.input.separator.read_bytes())["W"])
    problem = compile_problem(job.study, load(job.input.sample), load(job.input.model), separator)
    save(job.output.problem, problem, digest=content_digest(problem))
