"""Audit a log with uncertainty."""

import logging

from fairbandit.bandit.problem import control_of
from fairbandit.causal.model import Model
from fairbandit.data.truth import not_effects
from fairbandit.errors import FairbanditError
from fairbandit.log_audit import cautions
from fairbandit.log_audit.verdict import Evidence, weigh_evidence
from fairbandit.stages.kinds.base import Sampled
from fairbandit.study.schema import StudySpec

log = logging.getLogger("fairbandit")


def weigh(study: StudySpec, sampled: Sampled, fitted: Model) -> Evidence:
    assert sampled.held_out is not None
    space, control = sampled.space, control_of(study, sampled.space)
    if control is not None and len(space.arms) == 1:
        raise FairbanditError(
            f"control: {space.arm_name(control)} is the log's only arm, so there is no uplift to "
            "judge. Leave `control` out to compare the groups' rewards."
        )
    ahead = not_effects(study, space.roles)
    evidence = weigh_evidence(fitted, sampled.offline, sampled.held_out, ahead, control)
    for sentence in cautions.of_assignment(evidence):
        log.warning(sentence)
    for sentence in cautions.of_propensities(space, sampled.held_out):
        log.warning(sentence)
    return evidence
