"""The reward matrix that a policy tree is fitted to: each row's AIPW score under each arm.

The scores only steer the search. Every figure that is reported comes from `off_policy`, on rows
that the search did not see, so no guarantee rests on the constants here.
"""

import math
from functools import cached_property

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, combined, ratio, total
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import RecommendSpec
from fairbandit.config.spec import explained
from fairbandit.data.logged import LoggedData
from fairbandit.errors import FairbanditError, suggest
from fairbandit.estimation.aipw import AIPW, Actions
from fairbandit.policy_learning.tree import MOST_BINS, Features, Mixture, arms_of, bin_feature

# These bound one search's memory, at about 300 MB for the scores and 200 MB for the sums.
_MOST_ARMS, _MOST_PARTS = 40, 16
_MOST_SCORES = 40_000_000  # Rows × arms.
_MOST_SUMS = 25_000_000  # Channels × splits².
# Conventions: the rows that make a bin or an arm's niche worth trying, and an arm worth choosing.
_ROWS_FOR_A_PLACE, _FEWEST_ROWS = 50, 30


class RewardMatrix:
    """A log as the search sees it: binned features, and the arms' scores and costs."""

    def __init__(self, estimator: AIPW, control: int | None, worth: float, cost: Floats) -> None:
        self.estimator, self.control, self.worth, self.cost = estimator, control, worth, cost
        self.data, self.overlap = estimator.data, estimator.nuisances.overlap
        self.everyone = np.arange(len(self.data))
        self._most_arms = int(np.clip(_MOST_SCORES // len(self.data), 4, _MOST_ARMS))
        if len(cost) > _MOST_ARMS:  # Thinly logged arms can show no niche, so few need be tried.
            rows_each = len(self.data) // len(cost)
            self._most_arms = min(self._most_arms, max(6, rows_each // _ROWS_FOR_A_PLACE))
        self._cautious: dict[int, Floats] = {}

    @property
    def sensitive(self) -> frozenset[str]:
        """The sensitive attributes, and any feature that reads one of their columns."""
        wanted = self.data.wanted
        columns = {column for name in self.data.sensitive for column in wanted[name].names}
        return frozenset(name for name in self.data.raw if columns & set(wanted[name].names))

    @cached_property
    def parts(self) -> Ints:
        """(rows,) the finest groups, or the first attribute's if those are too many."""
        groups = [grouping.group.astype(np.int64) for grouping in self.data.groupings]
        finest = combined(groups, len(self.data))
        return finest if finest.max() < _MOST_PARTS else groups[0]

    @cached_property
    def features(self) -> Features:
        """With as many bins as the rows can fill, and as the search has room for."""
        channels = (min(len(self.cost), self._most_arms) + 1) * (int(self.parts.max()) + 1) + 1
        bins = int(np.clip(len(self.data) // _ROWS_FOR_A_PLACE, 4, MOST_BINS))
        while True:
            features = {name: bin_feature(name, raw, bins) for name, raw in self.data.raw.items()}
            width = sum(max(f.bins, len(f.splits)) for f in features.values())
            if channels * width**2 <= _MOST_SUMS or bins == 2:
                limits.RULES_SEARCH.check(channels * width**2, "the search for rules")
                return features
            bins = max(2, min(bins - 1, int(bins * math.sqrt(_MOST_SUMS / channels) / width)))

    def shortlist(self, rows: Ints) -> Ints:
        """The arms that these rows know well enough, or the most promising of them.

        The control comes first, so that it wins a tie. The cheapest arm keeps any budget feasible.
        """
        arms, rows = len(self.cost), rows[~np.isnan(self.data.reward[rows])]
        arm, reward = self.data.arm[rows], self.data.reward[rows]
        count, weight = np.bincount(arm, minlength=arms), self.estimator.nuisances.weight[rows]
        chosen = np.flatnonzero(count >= min(_FEWEST_ROWS, np.median(count)))
        if len(chosen) > self._most_arms:
            weight /= weight.max()
            lift = ratio(
                total(arm, weight * (reward - reward.mean()), arms), total(arm, weight, arms)
            )
            promise = self.worth * lift * count / (count + _FEWEST_ROWS) - self.cost
            chosen = chosen[np.argsort(-promise[chosen], kind="stable")[: self._most_arms]]
        if self.cost[chosen].min() > self.cost.min():
            chosen = np.append(chosen, self.cost.argmin())
        control = [] if self.control is None else [self.control]
        return np.array(list(dict.fromkeys(control + sorted(chosen.tolist()))))

    def cautious_score(self, arm: int) -> Floats:
        """(rows,) the arm's scores, with the worst reward for users who lack overlap for it."""
        if arm not in self._cautious:
            if len(self._cautious) > self._most_arms + 1:
                self._cautious.popitem()
            worst = self.data.span[0 if self.worth > 0 else 1]
            self._cautious[arm] = np.where(
                self.overlap.lacks(arm), worst, self.estimator.scores(arm)
            )
        return self._cautious[arm]

    def error(self, rows: Ints, values: Floats) -> float:
        """The standard error of the mean of `values`, which belong to `rows`."""
        centred = values - values.mean()
        if self.data.is_clustered:
            centred = np.bincount(self.data.cluster_of[rows], centred)
        return math.sqrt(centred @ centred) / len(rows)

    def action_probabilities(self, mixture: Mixture) -> Actions:
        """What the trees would do in each row of the log."""
        return [
            (share, tree if isinstance(tree, int) else arms_of(tree, self.features, self.everyone))
            for share, tree in mixture
        ]


def arm_costs(spec: RecommendSpec, log: LoggedData, control: int | None) -> Floats:
    """(arms,) A bare number is the cost of every arm but the control."""
    if spec.cost is None:
        if spec.budget is not None:
            raise FairbanditError("recommend: a `budget` needs a `cost` for the arms.")
        return np.zeros(len(log.arms))
    text = spec.cost
    cost = explained(lambda: _evaluated(Formula(text), log, control), "recommend.cost")
    if spec.budget is not None and cost.min() > spec.budget:
        raise FairbanditError(
            f"recommend.budget: no rules can keep to {spec.budget:g} a user, since the cheapest "
            f"arm, {log.arm_name(int(cost.argmin()))}, costs {cost.min():g}."
        )
    return cost


def _evaluated(formula: Formula, log: LoggedData, control: int | None) -> Floats:
    names = log.roles.arms
    for name in formula.names:
        if name not in names:
            raise FairbanditError(
                f"{name!r} is not an arm feature. Put a label in quotes. {suggest(name, names)}"
            )
    operands = {name: Coded(log.variables[name], log.arms[:, at]) for at, name in enumerate(names)}
    cost = np.broadcast_to(formula.evaluate(operands), len(log.arms)).copy()
    if not formula.names and cost.any() and len(cost) > 1:
        if control is None:
            label = log.variables[names[0]].levels[-1]
            raise FairbanditError(
                "every arm would cost the same, which changes nothing. Name the free arm as "
                f'`control`, or write a formula such as {cost[0]:g} * ({names[0]} == "{label}").'
            )
        cost[control] = 0
    if not (usable := abs(cost) < 1e30).all():
        raise FairbanditError(f"it is no finite number for {log.arm_name(int(usable.argmin()))}.")
    return cost
