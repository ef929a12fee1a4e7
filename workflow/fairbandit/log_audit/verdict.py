"""Fair, unfair, or cannot tell: what a log shows about each threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.counterfactual import GapRange
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.log_audit.assignment import Assignment, find_assignment
from fairbandit.log_audit.intervals import ALPHA, Interval, Span, share_interval
from fairbandit.log_audit.pooled import Pooled, pooled_gaps
from fairbandit.log_audit.precision import gap_errors, rows_to_certify
from fairbandit.log_audit.profiles import profile_gaps
from fairbandit.support.arrays import Bools, Floats, ratio

FAIR, UNFAIR, CANNOT_TELL = "fair", "unfair", "cannot tell"
_SELDOM = 0.5  # A group that gets an arm less than half as often as another does is pointed out.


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
    errors: Floats  # (groups, other groups, arms) of the binding gaps, times √rows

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

    @property
    def comparable(self) -> Bools:
        """(groups, other groups, arms) whether both groups ever got the arm."""
        got = self.arm_counts > 0
        return np.asarray(got[:, None] & got)

    @property
    def least_served(self) -> tuple[int, int] | None:
        """The group and arm, if any, that met far less often than chance explains."""
        share = self.arm_shares
        most = share.max(axis=0)
        # An arm that a tiny group happens to miss, or to get every time, shows nothing.
        users = self.arm_counts.sum(axis=1, keepdims=True)
        bounds = share_interval(self.arm_counts, users, ALPHA / share.size)
        seldom = (share < _SELDOM * most) & (bounds.high < bounds.low.max(axis=0))
        group, arm = np.unravel_index(np.argmax(seldom * (1 - ratio(share, most))), share.shape)
        return (int(group), int(arm)) if seldom.any() else None

    @property
    def smallest_tau(self) -> float:
        """The least τ at which the verdict is `fair`."""
        return float(max(self.pooled_range.far.max(), self.profiles.far.max()))

    def verdict(self, tau: float) -> str:
        """Unfair if any gap is shown to exceed τ; fair only if none can, pooled or by profile."""
        near = np.maximum(self.pooled_range.near.max(), self.profiles.near.max())
        return str(verdicts(near, np.asarray(self.smallest_tau), tau))

    def rows_needed(self, tau: float) -> float:
        """About how many rows would certify the pooled gaps at τ; infinite if none would."""
        return rows_to_certify(self.binding, self.errors, self.pooled.level, self.rows, tau)


def weigh_evidence(
    model: Model, learning: Sample, held_out: Sample, ahead: Sequence[str], control: int | None
) -> Evidence:
    space, rows = model.space, learning.followed_by(held_out)
    span = float(rows.reward.min()), float(rows.reward.max())
    assignment = find_assignment(space, rows)
    return Evidence(
        space=space,
        rows=len(rows),
        span=span,
        control=control,
        logged_propensities=rows.propensity is not None,
        assignment=assignment,
        pooled=pooled_gaps(space, rows, ahead, assignment, control, span, ALPHA / 2),
        profiles=profile_gaps(model, held_out, assignment.users, control, span, ALPHA / 2),
        errors=gap_errors(space, rows, assignment, control),
    )


def verdicts(near: Floats, far: Floats, tau: float) -> NDArray[np.str_]:
    """The verdict on each gap whose size is known to lie between `near` and `far`."""
    return np.where(
        near > tau + TOLERANCE, UNFAIR, np.where(far <= tau + TOLERANCE, FAIR, CANNOT_TELL)
    )


def overall(gaps: GapRange, tau: float) -> str:
    return str(verdicts(gaps.near.max(), gaps.far.max(), tau))
