"""Gaps pooled by group and arm: how much more a group would get, on average, as another.

Averaged over a group, the effects of S need no counterfactual law, so this gap is identified. It
needs no learned graph either, and so uses the whole log. It adjusts for the features ahead of S,
and for those that the choice of arm depended on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, distinct, ratio
from fairbandit.causal.model import Sample, Space
from fairbandit.offline.assignment import Assignment
from fairbandit.offline.intervals import ALPHA, Estimate, Interval, Moments, Span, normal_quantile


@dataclass(frozen=True)
class Pooled:
    mean: Interval  # (groups, arms) each at 95%
    gap: Interval  # (groups, other groups, arms) other minus own; all hold at once
    uplift: Interval | None  # (groups, arms) over the control arm, each at 95%
    uplift_gap: Interval | None  # Like `gap`, and holding together with it.


def pooled_gaps(
    space: Space,
    rows: Sample,
    ahead: Sequence[str],
    assignment: Assignment,
    control: int | None,
    span: Span,
    alpha: float,
) -> Pooled:
    strata = _Strata(space, rows, ahead, assignment, span)
    groups, arms = len(space.groups), len(space.arms)
    # Without adjustment, the gap from one group to another mirrors the gap back.
    pairs = groups * (groups - 1) // (1 if ahead else 2)
    level = alpha / (pairs * (arms if control is None else 2 * arms - 1))
    as_other = strata.means(level)
    gap = as_other - _diagonal(as_other, keep_axis=True)
    own = _diagonal(strata.means(ALPHA), keep_axis=False)
    same_group = np.eye(groups, dtype=bool)[..., None]
    if control is None:
        return Pooled(own.interval, _zeroed(gap, same_group), None, None)
    is_control = np.arange(arms) == control
    return Pooled(
        own.interval,
        _zeroed(gap, same_group),
        _zeroed(own - own.at_arm(control), is_control),
        _zeroed(gap - gap.at_arm(control), same_group | is_control),
    )


class _Strata:
    """Mean rewards by stratum, group and arm, and the weights that pool them."""

    def __init__(
        self, space: Space, rows: Sample, ahead: Sequence[str], assignment: Assignment, span: Span
    ) -> None:
        assigned_by = assignment.features if rows.propensity is None else ()
        names = [*ahead, *(n for n in assigned_by if n not in ahead and n != space.roles.sensitive)]
        codes, stratum = distinct(space.user_codes(names))
        self.shape = len(codes), len(space.groups), len(space.arms)
        home = stratum * self.shape[1] + space.group
        self.moments = Moments.of(
            home[rows.profile] * self.shape[2] + rows.arm,
            int(np.prod(self.shape)),
            rows.reward,
            rows.weight,
        )
        self.span = span
        users = np.bincount(
            home, assignment.counts.sum(axis=1), self.shape[0] * self.shape[1]
        ).reshape(self.shape[:2])
        rest = distinct(codes[:, : len(ahead)])[1]
        by_rest = np.zeros((rest.max() + 1, self.shape[1]))
        np.add.at(by_rest, rest, users)
        self.users = users.sum(axis=0)
        # weight[g, h, j]: the share of group g that would be in stratum j, were it in group h.
        self.weight = np.einsum(
            "jg,jh->ghj", ratio(by_rest, self.users)[rest], ratio(users, by_rest[rest])
        )

    def means(self, alpha: float) -> Estimate:
        """(groups, as group, arms)"""
        interval = self.moments.interval(self.span, alpha)
        seen = self.moments.size.reshape(self.shape) > 0
        mean, low, high = (
            part.reshape(self.shape) for part in (interval.value, interval.low, interval.high)
        )

        def pooled(values: Floats, power: int = 1) -> Floats:
            return np.asarray(np.einsum("ghj,jha->gha", self.weight**power, values))

        # Users with no counterpart in the other group could get any reward there.
        alone, middle = np.maximum(0, 1 - self.weight.sum(axis=2))[..., None], float(mean.mean())
        value = pooled(mean) + alone * middle
        # The weights are estimates too, so the strata's differences add to the error.
        between = np.maximum(0, pooled(mean**2) + alone * middle**2 - value**2)
        mixture = (
            normal_quantile(alpha) ** 2
            * between
            / np.minimum.outer(self.users, self.users)[..., None]
        )
        return Estimate(
            value,
            pooled(seen * (mean - low) ** 2, 2) + mixture,
            pooled(seen * (high - mean) ** 2, 2) + mixture,
            pooled(~seen * (mean - low)) + alone * (middle - self.span[0]),
            pooled(~seen * (high - mean)) + alone * (self.span[1] - middle),
        )


def _diagonal(estimate: Estimate, *, keep_axis: bool) -> Estimate:
    """Each group as itself."""
    own = (np.einsum("gga->ga", part) for part in vars(estimate).values())
    return Estimate(*(part[:, None] if keep_axis else part for part in own))


def _zeroed(estimate: Estimate, where: np.ndarray) -> Interval:
    """A difference of something with itself is exactly 0."""
    return Interval(*(np.where(where, 0.0, part) for part in vars(estimate.interval).values()))
