"""Gaps between the groups' averages, by one criterion: under each arm, and as the log was run.

Averaged over a group, the effects of the sensitive attribute need no counterfactual law, so these
gaps are identified.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fairbandit.arrays import Bools, Floats, ratio, total
from fairbandit.estimation.aipw import AIPW, GroupMeans, gaps, own
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA, Interval, normal_quantile
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.result import Gap, GroupMean, PointEstimate
from fairbandit.fairness.verdict import EACH_SIDE, Confidence

_UNKNOWN = 0.01  # The share of a group's arms that may lack a mean, for allocation to be told.


def first_group(estimator: AIPW, grouping: int) -> int:
    """Where a grouping's groups begin in `AuditResult.groups`."""
    return sum(len(each.counts) for each in estimator.data.groupings[:grouping])


def point(interval: Interval, at: tuple[int, ...] | int = ()) -> tuple[float, float, float]:
    """One entry of an interval, as the leading fields of a row."""
    return float(interval.value[at]), float(interval.low[at]), float(interval.high[at])


class GroupGaps:
    """The rows of one grouping and one criterion. The gaps' intervals hold together at `alpha`."""

    def __init__(
        self,
        means: GroupMeans,
        grouping: int,
        criterion: Criterion,
        confidence: Confidence,
        alpha: float,
        rng: np.random.Generator,
        *,
        by_arm: bool = True,
    ) -> None:
        self._means, self._criterion, self._confidence = means, criterion, confidence
        self._grouping = means.data.groupings[grouping]
        self._first, arms = first_group(means.estimator, grouping), means.estimator.arms
        self._estimate = criterion.as_logged(means)
        self._arms: list[int | None] = [*range(arms)] if criterion.name == "allocation" else [None]
        self._as_logged = slice(-len(self._arms), None)
        if by_arm and criterion.name != "allocation":
            self._estimate = Estimate.concatenate([criterion.by_arm(means), self._estimate])
            self._arms = [*range(arms), None]
        self._gaps = gaps(self._estimate)
        group, other, _ = np.indices((means.groups, means.groups, 1))
        # The control's uplift, and a group's gap to itself, are 0 with no error.
        self._is_control = np.array([arm == criterion.control for arm in self._arms])
        self._is_control &= criterion.name == "uplift"
        self._is_zero = (group == other) | self._is_control
        # With nothing held fixed a gap mirrors the gap back, and so does one of two arms' shares.
        distinct = ~self._is_zero & ((group < other) | bool(means.adjustment))
        if len(self._arms) == 2 and (arms == 1 or criterion.name == "allocation"):
            distinct[..., 0] = False
        self._level = confidence.simultaneous(self._gaps, distinct, alpha, rng)

    def mean_rows(self) -> Iterator[GroupMean]:
        """Each group's own mean."""
        found = _zeroed(
            own(self._estimate).interval(self._confidence.level(ALPHA)), self._is_control
        )
        for group, at in np.ndindex(found.value.shape):
            arm = self._arms[at]
            rows = int(self._grouping.counts[group] if arm is None else self._got(None)[group, arm])
            yield GroupMean(
                *point(found, (group, at)), self._criterion.name, self._first + group, arm, rows
            )

    def gap_rows(self) -> Iterator[Gap]:
        """The gap of every ordered pair of groups."""
        found, least_tau = _zeroed(self._gaps.interval(self._level), self._is_zero), self._tested
        as_logged = self._estimate[..., self._as_logged]
        ratios, tested = (
            as_logged.ratio_to(own(as_logged)[:, None], level)
            for level in (self._level, self._confidence.level(EACH_SIDE))
        )
        least_ratio = np.maximum(0, np.minimum(tested.low, ratio(1.0, tested.high)))
        for at in np.ndindex(found.value.shape):
            group, other, arm = at[0], at[1], self._arms[at[2]]
            if group == other:
                continue
            where = self._criterion.name, self._first + group, self._first + other, arm
            row = *point(found, at), *where, float(least_tau.greatest_size[at])
            if arm is not None and self._criterion.name != "allocation":
                yield Gap(*row)
            else:
                at = group, other, arm or 0
                part = float(self._from_allocation[group, other])
                yield Gap(*row, PointEstimate(*point(ratios, at)), float(least_ratio[at]), part)

    def precision(self) -> tuple[Floats, Floats, Floats]:
        """The worst-case bounds and the standard errors of the gaps that must be within τ."""
        bounds, tested, covered = self._gaps.bounds(), self._tested, ~self._grouping.tiny
        error = np.maximum(bounds.low - tested.low, tested.high - bounds.high)
        # Of a gap and the gap back, which go together, only the one upward counts.
        counted = ~self._is_zero & np.outer(covered, covered)[..., None]
        counted &= bounds.high >= bounds.high.transpose(1, 0, 2)
        z = normal_quantile(self._confidence.level(EACH_SIDE))
        return bounds.low[counted], bounds.high[counted], error[counted] / z

    @cached_property
    def _tested(self) -> Interval:
        return _zeroed(self._gaps.interval(self._confidence.level(EACH_SIDE)), self._is_zero)

    @cached_property
    def _from_allocation(self) -> Floats:
        """Σ over arms of (the other group's share − one's own) × one's own mean under that arm."""
        result = np.full((self._means.groups,) * 2, np.nan)
        if self._criterion.name == "allocation" or len(self._arms) == 1:
            return result
        for group, mean in enumerate(own(self._means.arms).value):
            got, known = self._got(group if self._means.adjustment else None), ~np.isnan(mean)
            shares = ratio(got, got.sum(axis=1, keepdims=True))
            usual = shares[group, known] @ mean[known]
            result[group] = (shares - shares[group]) @ np.where(known, mean, usual)
            result[group, shares @ ~known > _UNKNOWN] = np.nan
        return result

    def _got(self, like: int | None) -> Floats:
        """(groups, arms) who got which arm; weighted, if asked, to be `like` one group."""
        if like is None:
            return self._counts
        assert self._means.adjustment is not None
        return self._tally(self._means.adjustment.density_ratio(self._grouping.group, like))

    @cached_property
    def _counts(self) -> Floats:
        return self._tally(np.ones(len(self._means.data)))

    def _tally(self, weight: Floats) -> Floats:
        groups, arms = self._means.groups, self._means.estimator.arms
        cell = self._grouping.group.astype(np.int64) * arms + self._means.data.arm
        return total(cell, weight, groups * arms).reshape(groups, arms)


def _zeroed(interval: Interval, where: Bools) -> Interval:
    return Interval(
        *(np.where(where, 0.0, x) for x in (interval.value, interval.low, interval.high))
    )
