"""Off-policy evaluation: what any policy would have earned on a log, and how fair it would be.

A policy enters as its action probabilities on the log's rows, and all its figures are `Estimate`s
from the log's one AIPW estimator. So rules, their certificate and a user's own decisions are
judged just as the verdict judges an arm.

A policy's *value* is worth × reward − cost, for each user.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.aipw import AIPW, ALL, Actions, GroupMeans, gaps
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA, Interval
from fairbandit.estimation.nuisances import Rows
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.result import PointEstimate

Group = tuple[int, int]  # A grouping, and one of its groups.
Pair = tuple[int, int, int]  # The same, and another group.
Evaluated = Actions | None  # None stands for the policy that made the log.
_ROUNDING = 1e-13  # Of a gap's range. Sums of equal shares differ by less, and have no gap.


@dataclass(frozen=True)
class OffPolicy:
    """Evaluates policies on some of a log's rows."""

    estimator: AIPW
    criterion: Criterion
    worth: float  # Of one unit of reward.
    cost: Floats  # (arms,)
    rows: Rows

    @property
    def data(self) -> LoggedData:
        return self.estimator.data

    def on(self, rows: Rows = ALL) -> "OffPolicy":
        """The same on other rows, which are distinct and in order."""
        is_all = isinstance(rows, slice) or len(rows) == len(self.data)
        return replace(self, rows=ALL if is_all else rows)

    def reward(self, policy: Evaluated, over: Evaluated = ()) -> Estimate:
        """The mean reward, less that of the policy `over`. What both do alike cancels."""
        return _difference(self._overall, policy, over)

    def value(self, policy: Evaluated, over: Evaluated = ()) -> Estimate:
        """As `reward`, in worth × reward − cost."""
        earned = self.reward(policy, over) * self.worth
        if not self.cost.any():
            return earned
        return earned - self._overall.observed(self.spent(policy) - self.spent(over))

    def spent(self, policy: Evaluated) -> Floats:
        """The expected cost of each of all the log's rows."""
        actions = [(1.0, self.data.arm)] if policy is None else policy
        return sum((share * self.cost[arm] for share, arm in actions), np.zeros(len(self.data)))

    def outcomes(self, policy: Evaluated, over: Evaluated = ()) -> list[Estimate]:
        """For each grouping, its groups' mean rewards with no feature held fixed."""
        return [_difference(means, policy, over) for means in self._plain]

    def gaps(self, policy: Evaluated) -> list[Estimate]:
        """For each grouping, the criterion's gaps, as (groups, other groups, columns)."""
        return list(map(gaps, self.means(policy, self.criterion)))

    def means(self, policy: Evaluated, criterion: Criterion) -> list[Estimate]:
        """For each grouping, what a `criterion` compares, with the study's features held fixed."""
        return [
            criterion.as_logged(means) if policy is None else criterion.of_policy(means, policy)
            for means in self._adjusted
        ]

    @cached_property
    def _overall(self) -> GroupMeans:
        return self.estimator.overall(self.rows)

    @cached_property
    def _adjusted(self) -> list[GroupMeans]:
        return [self.estimator.by_group(at, self.rows) for at in range(len(self.data.groupings))]

    @cached_property
    def _plain(self) -> list[GroupMeans]:
        if not self.estimator.adjustments:
            return self._adjusted
        return [GroupMeans(self.estimator, of.group, None, self.rows) for of in self.data.groupings]


def pairs_of(data: LoggedData, without: Collection[Group] = ()) -> list[Pair]:
    """Every ordered pair of groups that a grouping has, but for those of the groups `without`."""
    return [
        (at, own, other)
        for at, grouping in enumerate(data.groupings)
        for own, other in permutations(range(len(grouping.counts)), 2)
        if (at, own) not in without and (at, other) not in without
    ]


def by_pair(found: Sequence[Estimate], pairs: Sequence[Pair], alpha: float | None) -> Interval:
    """Each grouping's gaps as (pairs, columns): their intervals, or with no `alpha` their bounds.

    A gap of which the rows say nothing has the value 0, and an interval that allows anything.
    """
    ends = [each.bounds() if alpha is None else each.interval(alpha) for each in found]
    values = np.nan_to_num(
        [
            [getattr(ends[at], end)[own, other] for at, own, other in pairs]
            for end in ("value", "low", "high")
        ]
    ).reshape(3, len(pairs), found[0].shape[-1])
    values[abs(values) < _ROUNDING * np.ptp(found[0].limits)] = 0
    return Interval(*values)


def widest(found: Sequence[Estimate], pairs: Sequence[Pair], alpha: float = ALPHA) -> PointEstimate:
    """The size of the widest gap.

    Of many gaps one may stand out by chance, so the low end comes from simultaneous intervals.
    """
    alone = by_pair(found, pairs, alpha)
    together = by_pair(found, pairs, 2 * ALPHA / max(2, alone.value.size))
    ends = abs(alone.value), together.least_size, alone.greatest_size
    return PointEstimate(*(float(end.max(initial=0)) + 0.0 for end in ends))


def point_estimate(estimate: Estimate, alpha: float = ALPHA) -> PointEstimate:
    """One estimate with its interval, whose middle stands in if no row speaks for it."""
    found = estimate.interval(alpha)
    value, low, high = (float(end.item()) + 0.0 for end in (found.value, found.low, found.high))
    return PointEstimate((low + high) / 2 if np.isnan(value) else value, low, high)


def group_name(data: LoggedData, at: Group, *, in_full: bool = False) -> str:
    """A group's label; with its attributes `in_full`, or if the study has several."""
    grouping = data.groupings[at[0]]
    name = grouping.groups[at[1]]
    return f"{grouping.name} = {name}" if in_full or len(data.groupings) > 1 else name


def always(arm: int) -> Actions:
    """The policy that gives everyone the same arm."""
    return [(1.0, arm)]


def _difference(means: GroupMeans, policy: Evaluated, over: Evaluated) -> Estimate:
    if over is None:
        return _difference(means, policy, ()) - means.logged()
    if policy is None:
        return means.logged() - means.policy(over) if over else means.logged()
    return means.policy([*policy, *((-share, arm) for share, arm in over)])
