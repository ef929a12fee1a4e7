"""`policy_gap`: whether a policy as a whole gave one group more than another.

Δ holds the arm fixed, so it cannot see a policy that gives one group better arms. This score can.
"""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import entry, inner
from fairbandit.bandit.kernel.layout import Index

ROUNDS, SUM = range(2)


class TrueFamilies(NamedTuple):
    """The profiles by their family in `Twins`, whose number is `rest × groups + group`."""

    start: Index  # by family, into:
    member: Index
    chance: Floats  # The share of all users.
    best: Floats  # (profiles,) the best arm's mean, or its uplift if there is a control arm
    by_group: Floats  # (groups, 2) scratch
    by_family: Floats  # (families, 2) scratch


@entry
def policy_gap(families: TrueFamilies, played: Floats) -> float:
    """The largest over pairs of groups. `played` has each profile's ROUNDS and SUM of regret."""
    _value_families(families, played)
    groups, value, largest = len(families.by_group), families.by_family, 0.0
    for own in range(groups):
        for other in range(groups):
            rounds = gain = 0.0
            for first in range(0, len(value), groups):
                step = value[first + other, SUM] - value[first + own, SUM]
                if not np.isnan(step):
                    rounds += value[first + own, ROUNDS]
                    gain += value[first + own, ROUNDS] * step
            largest = max(largest, abs(gain) / max(1.0, rounds))
    return largest


@inner
def _value_families(families: TrueFamilies, played: Floats) -> None:
    """Each family's rounds, and what a user of it got; NaN if it is empty or its group never came.

    A profile that never came is taken to lose as much as its group did on average.
    """
    by_group, value, groups = families.by_group, families.by_family, len(families.by_group)
    for group in range(groups):
        by_group[group, ROUNDS] = by_group[group, SUM] = 0.0
    for family in range(len(value)):
        for at in range(families.start[family], families.start[family + 1]):
            by_group[family % groups, ROUNDS] += played[families.member[at], ROUNDS]
            by_group[family % groups, SUM] += played[families.member[at], SUM]
    for family in range(len(value)):
        usual = by_group[family % groups, SUM] / by_group[family % groups, ROUNDS]
        rounds = mass = got = 0.0
        for at in range(families.start[family], families.start[family + 1]):
            profile, chance = families.member[at], families.chance[at]
            came = played[profile, ROUNDS]
            lost = played[profile, SUM] / came if came else usual
            rounds, mass = rounds + came, mass + chance
            got += chance * (families.best[profile] - lost)
        value[family, ROUNDS], value[family, SUM] = rounds, got / mass
