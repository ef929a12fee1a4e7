"""How many rows a threshold needs: a power calculation for the pooled gaps."""

import numpy as np
from scipy.special import ndtri

from fairbandit.causal.model import Sample, Space
from fairbandit.log_audit.assignment import Assignment
from fairbandit.log_audit.intervals import Interval, normal_quantile
from fairbandit.support.arrays import Floats, ratio, total

_POWER = 0.9  # The chance that the hardest gap is certified, given the rows said to be needed.


def gap_errors(space: Space, rows: Sample, assignment: Assignment, control: int | None) -> Floats:
    """(groups, other groups, arms) each gap's standard error times √rows, in a long log like this.

    It is infinite for an arm that some users never get.
    """
    share = total(space.group, assignment.users, len(space.groups)) / len(rows)
    variance = rows.reward.var() * _rarity(space, rows, assignment) / share[:, None]
    if control is not None:
        variance = variance + variance[:, [control]]
    return np.asarray(np.sqrt(variance[:, None] + variance))


def rows_to_certify(gaps: Interval, errors: Floats, level: float, rows: int, tau: float) -> float:
    """About how many rows would bring every gap's interval within τ; infinite if none would.

    A gap that is beyond chance is taken to be as estimated, and any other to be 0.
    """
    room = tau - np.where(gaps.near > 0, abs(gaps.value), 0.0)
    if room.min() <= 0:
        return np.inf
    margin = (normal_quantile(level) + ndtri(1 - (1 - _POWER) / 2)) * errors
    needed = (margin / room)[gaps.high > gaps.low] ** 2
    # The calculation knows nothing of this log's bad luck, and no interval shrinks faster than
    # 1 / rows. So a τ that is not certified yet always needs more rows than there are.
    return float(max(needed.max(), rows * gaps.far.max() / tau))


def _rarity(space: Space, rows: Sample, assignment: Assignment) -> Floats:
    """(groups, arms) the mean, over a group's users, of 1 / the chance of getting the arm."""
    groups, arms = len(space.groups), len(space.arms)
    users = assignment.users[:, None]
    rarity = np.zeros((groups, arms))
    np.add.at(rarity, space.group, ratio(users, assignment.chance, empty=np.inf))
    rarity /= total(space.group, assignment.users, groups)[:, None]
    if rows.propensity is None:
        return rarity
    cell = space.group[rows.profile] * arms + rows.arm
    mass, squares = (total(cell, rows.weight**power, groups * arms) for power in (1, 2))
    return np.maximum(rarity, ratio(squares, mass).reshape(groups, arms))
