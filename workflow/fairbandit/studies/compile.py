"""Compile the truth into an environment, and the policies' model into beliefs."""

import logging
from dataclasses import replace

from fairbandit.bandit.beliefs import build_beliefs
from fairbandit.bandit.environment import build_environment
from fairbandit.bandit.grounds import grounds_of
from fairbandit.bandit.problem import Problem, safety_of
from fairbandit.causal.model import Model
from fairbandit.config.schema import StudySpec
from fairbandit.studies.kinds import kind_of
from fairbandit.studies.kinds.base import Sampled

log = logging.getLogger("fairbandit")


def compile_problem(
    study: StudySpec, sampled: Sampled, believed: Model, separator: tuple[str, ...]
) -> Problem:
    truth, space = kind_of(study).truth(sampled, believed), sampled.space
    grounds = grounds_of(study, truth, sampled.offline)
    seen = {*separator, *believed.reward.parents, *truth.reward.parents}
    if grounds.is_countable:
        seen |= set(grounds.premises.separator)
    observed = tuple(name for name in space.roles.mediators if name in seen)
    environment = build_environment(truth, observed, sampled.online)
    beliefs = build_beliefs(believed, separator, observed, safety_of(study, space), grounds)
    log.info(
        f"{len(space.profiles):,} profiles and {len(space.arms):,} arms; "
        f"σ = {beliefs.poolings['separator'].noise:.4g} within a cell of W."
    )
    mediators = {name: sampled.offline.mediators[name] for name in observed}
    return Problem(
        environment, beliefs, replace(sampled.offline, mediators=mediators, propensity=None)
    )
