"""Gaps pooled by group and arm: how much more a group would get, on average, as another.

Averaged over a group, the effects of S need no counterfactual law, so this gap is identified. It
needs no learned graph either, and so uses the whole log. It adjusts for the features ahead of S,
and for those that the choice of arm depended on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.causal.model import Sample, Space
from fairbandit.log_audit.assignment import Assignment
from fairbandit.log_audit.intervals import ALPHA, Estimate, Interval, Moments, Span, normal_quantile
from fairbandit.support.arrays import Floats, distinct, ratio


@dataclass(frozen=True)
class Pooled:
    mean: Interval  # (groups, arms) each at 95%
    gap: Interval  # (groups, other groups, arms) other minus own; all hold at once
    uplift: Interval | None  # (groups, arms) over the control arm, each at 95%
    uplift_gap: Interval | None  # Like `gap`, and holding together with it.
    level: float  # The share of α that each gap gets.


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
    as_other, itself = strata.means(level), np.arange(groups)
    gap = (as_other - as_other[itself, itself, None]).zeroed(np.eye(groups, dtype=bool)[..., None])
    mean = strata.means(ALPHA)[itself, itself]
    if control is None:
        return Pooled(mean.interval, gap.interval, None, None, level)
    uplift, uplift_gap = mean.over_arm(control), gap.over_arm(control)
    return Pooled(mean.interval, gap.interval, uplift.interval, uplift_gap.interval, level)


class _Strata:
    """Mean rewards by stratum, group and arm, and the weights that pool them."""

    def __init__(
        self, space: Space, rows: Sample, ahead: Sequence[str], assignment: Assignment, span: Span
    ) -> None:
        # Logged propensities undo a preference, but not that some users never get an arm.
        assigned_by = assignment.features if rows.propensity is None or assignment.withheld else ()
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
        cells = self.moments.estimate(self.span, alpha)
        mean = cells.value

        def pooled(values: Floats, power: int = 1) -> Floats:
            by_stratum = values.reshape(self.shape)
            return np.asarray(np.einsum("ghj,jha->gha", self.weight**power, by_stratum))

        # Users with no counterpart in the other group could get any reward there.
        alone = np.maximum(0, 1 - self.weight.sum(axis=2))[..., None]
        middle = float(mean.mean())
        value = pooled(mean) + alone * middle
        # The weights are estimates too, so the strata's differences add to the error.
        between = np.maximum(0, pooled(mean**2) + alone * middle**2 - value**2)
        fewest = np.minimum.outer(self.users, self.users)[..., None]
        mixture = normal_quantile(alpha) ** 2 * between / fewest
        return Estimate(
            value,
            pooled(cells.below, 2) + mixture,
            pooled(cells.above, 2) + mixture,
            pooled(cells.blind_below) + alone * (middle - self.span[0]),
            pooled(cells.blind_above) + alone * (self.span[1] - middle),
        )
