"""A study compiled for simulation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.bandit.beliefs import Beliefs, Safety
from fairbandit.bandit.environment import Environment
from fairbandit.causal.model import Sample, Space
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError, suggest


@dataclass(frozen=True)
class Problem:
    environment: Environment
    beliefs: Beliefs
    offline: Sample  # What a warm policy sees first.


def safety_of(study: StudySpec, space: Space) -> Safety:
    bound = np.full(len(space.arms), np.inf)
    for safe in study.safe.arms:
        arms = matching_arms(space, safe.arm, "safe")
        bound[arms] = np.minimum(bound[arms], safe.bound)
    return Safety(control_of(study, space), study.safe.uniform, bound)


def control_of(study: StudySpec, space: Space) -> int | None:
    if study.control is None:
        return None
    named = (
        study.control
        if isinstance(study.control, Mapping)
        else {space.roles.arms[0]: study.control}
    )
    if len(arms := matching_arms(space, named, "control")) > 1:
        example = ", ".join(f"{name}: {label}" for name, label in space.arm_labels(arms[0]).items())
        raise FairbanditError(f"control: {len(arms)} arms match. Name one, as in {{{example}}}.")
    return int(arms[0])


def matching_arms(space: Space, labels: Mapping[str, object], key: str) -> Ints:
    matches = np.ones(len(space.arms), bool)
    for name, label in labels.items():
        if name not in space.roles.arms:
            raise FairbanditError(
                f"{key}: {name!r} is not an arm feature. {suggest(name, space.roles.arms)}"
            )
        try:
            matches &= space.arm_codes([name])[:, 0] == space.variables[name].code(label)
        except FairbanditError as error:
            raise FairbanditError(f"{key}: {error}") from None
    if not matches.any():
        raise FairbanditError(f"{key}: no arm has {dict(labels)}.")
    return np.flatnonzero(matches)
