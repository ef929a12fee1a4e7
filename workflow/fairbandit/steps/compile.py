"""Compile the truth into an environment, and the policies' model into beliefs."""

import logging
from dataclasses import replace

from fairbandit.bandit.beliefs import build_beliefs
from fairbandit.bandit.environment import build_environment
from fairbandit.bandit.problem import Problem, safety_of
from fairbandit.causal.model import Model
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.support import archive

log = logging.getLogger("fairbandit")


def compile_problem(
    study: StudySpec, drawn: Drawn, believed: Model, separator: tuple[str, ...]
) -> Problem:
    """For a log there is no truth but the fitted model."""
    truth, space = drawn.truth or believed, drawn.space
    seen = {*separator, *believed.reward.parents, *truth.reward.parents}
    observed = tuple(name for name in space.roles.mediators if name in seen)
    environment = build_environment(truth, observed, drawn.online)
    beliefs = build_beliefs(believed, separator, observed, truth.reward, safety_of(study, space))
    log.info(
        f"{len(space.profiles):,} profiles and {len(space.arms):,} arms; "
        f"σ = {beliefs.poolings['separator'].noise:.4g} within a cell of W."
    )
    mediators = {name: drawn.offline.mediators[name] for name in observed}
    return Problem(
        environment, beliefs, replace(drawn.offline, mediators=mediators, propensity=None)
    )


def run(job: Job) -> None:
    problem = compile_problem(
        job.study, job.load("sample"), job.load("cpts"), job.load("separator")
    )
    job.save("problem", problem, digest=archive.content_digest(problem))
