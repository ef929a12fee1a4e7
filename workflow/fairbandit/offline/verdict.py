"""Fair, unfair, or cannot tell: what a log shows about each threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Floats
from fairbandit.bandit.audit import TOLERANCE
from fairbandit.causal.counterfactual import GapRange
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.offline.assignment import Assignment, find_assignment
from fairbandit.offline.intervals import ALPHA, Interval, Span
from fairbandit.offline.pooled import Pooled, pooled_gaps
from fairbandit.offline.profiles import profile_gaps

FAIR, UNFAIR, CANNOT_TELL = "fair", "unfair", "cannot tell"


@dataclass(frozen=True)
class Evidence:
    """Half of α goes to the pooled gaps and half to the profiles', so both hold together."""

    space: Space
    rows: int
    span: Span  # Of single rewards.
    control: int | None
    logged_propensities: bool
    assignment: Assignment
    pooled: Pooled
    profiles: GapRange  # In the uplift, if there is a control arm.

    @property
    def binding(self) -> Interval:
        """The pooled gaps that τ applies to."""
        return self.pooled.uplift_gap or self.pooled.gap

    @property
    def pooled_range(self) -> GapRange:
        return GapRange(self.binding.low.transpose(0, 2, 1), self.binding.high.transpose(0, 2, 1))

    @property
    def arm_counts(self) -> Floats:
        """(groups, arms) who got which arm."""
        counts = np.zeros((len(self.space.groups), len(self.space.arms)))
        np.add.at(counts, self.space.group, self.assignment.counts)
        return counts

    @property
    def arm_shares(self) -> Floats:
        return np.asarray(self.arm_counts / self.arm_counts.sum(axis=1, keepdims=True))

    def verdict(self, tau: float) -> str:
        """Unfair if any gap is shown to exceed τ; fair only if no profile's can."""
        if UNFAIR in (overall(self.pooled_range, tau), overall(self.profiles, tau)):
            return UNFAIR
        return overall(self.profiles, tau)

    def rows_needed(self, tau: float) -> float:
        """About how many rows would certify the pooled gaps at τ, if the true gaps were 0.

        An interval's width falls as 1 / √rows. A true gap uses up part of τ, and needs more.
        """
        half_width = float(np.max(self.binding.high - self.binding.low)) / 2
        return self.rows * (half_width / tau) ** 2 if tau else np.inf


def weigh_evidence(
    model: Model, learning: Sample, held_out: Sample, ahead: Sequence[str], control: int | None
) -> Evidence:
    space, rows = model.space, learning.followed_by(held_out)
    span = float(rows.reward.min()), float(rows.reward.max())
    assignment = find_assignment(space, rows)
    return Evidence(
        space,
        len(rows),
        span,
        control,
        rows.propensity is not None,
        assignment,
        pooled_gaps(space, rows, ahead, assignment, control, span, ALPHA / 2),
        profile_gaps(model, held_out, assignment.counts.sum(axis=1), control, span, ALPHA / 2),
    )


def verdicts(near: Floats, far: Floats, tau: float) -> NDArray[np.str_]:
    """The verdict on each gap whose size is known to lie between `near` and `far`."""
    return np.where(
        near > tau + TOLERANCE, UNFAIR, np.where(far <= tau + TOLERANCE, FAIR, CANNOT_TELL)
    )


def overall(gaps: GapRange, tau: float) -> str:
    return str(verdicts(gaps.near.max(), gaps.far.max(), tau))
