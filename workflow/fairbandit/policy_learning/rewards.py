"""The reward matrix: what each arm would have paid in each row, as worth × AIPW score − cost."""

import math
from dataclasses import astuple, dataclass
from functools import cache, cached_property

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, ratio, total
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import RecommendSpec
from fairbandit.config.spec import explained
from fairbandit.data.logged import LoggedData
from fairbandit.errors import FairbanditError, suggest
from fairbandit.log_audit.averages import Slack, mean_of
from fairbandit.log_audit.intervals import ALPHA
from fairbandit.log_audit.scores import LogScores
from fairbandit.policy_learning.rules import Bounded
from fairbandit.policy_learning.tree import MOST_BINS, Features, Mixture, arms_of, bin_feature

_MOST_ARMS = 40  # In one search.
_ROWS_FOR_A_PLACE = 50
_MOST_SCORES = 40_000_000  # Rows × arms in one search.
_MOST_SUMS = 25_000_000  # Channels × questions².
_FEWEST_ROWS = 30  # An arm with fewer is too little known to be recommended.
_MOST_PARTS = 16


@dataclass(frozen=True)
class Terms:
    """(rows,) numbers whose mean estimates something.

    Through a blank reward or an untried arm, the truth may lie this far `below` or `above` each.
    """

    value: Floats
    below: Floats
    above: Floats
    scale: float  # The most that a reward counts for, which sets the allowance for a rare one.

    @classmethod
    def exact(cls, value: Floats) -> "Terms":
        return cls(value, zeros := np.zeros(len(value)), zeros, 0.0)

    def __add__(self, other: "Terms") -> "Terms":
        below, above = self.below + other.below, self.above + other.above
        return Terms(self.value + other.value, below, above, max(self.scale, other.scale))

    def __mul__(self, factor: float) -> "Terms":
        below, above = (self.below, self.above) if factor >= 0 else (self.above, self.below)
        size = abs(factor)
        return Terms(self.value * factor, below * size, above * size, self.scale * size)

    def in_rewards(self) -> tuple[Floats, Slack, float]:
        """The values and their slack in units of one reward, and that unit. It is 0 if they are."""
        unit = self.scale or 1e-9 * float(abs(self.value).max())
        return self.value / (unit or 1), (self.below / (unit or 1), self.above / (unit or 1)), unit


# A policy as the log's rows meet it: each row's arm, with a chance. The chances add up to 1.
ActionProbabilities = list[tuple[Floats | float, Ints]]


class RewardMatrix:
    def __init__(self, scores: LogScores, worth: float, cost: Floats) -> None:
        self.scores, self.worth, self.cost = scores, worth, cost
        self.ledger, self.log = scores.ledger, scores.ledger.log
        self.everyone = np.arange(len(self.ledger))
        self._most_arms = int(np.clip(_MOST_SCORES // len(self.everyone), 4, _MOST_ARMS))
        if len(cost) > _MOST_ARMS:  # Thinly logged arms can show no niche, so few need be tried.
            rows_each = len(self.everyone) // len(cost)
            self._most_arms = min(self._most_arms, max(6, rows_each // _ROWS_FOR_A_PLACE))
        self._has_slack = scores.chances.untried.any() or np.isnan(self.log.reward).any()
        self._cautious: dict[int, Floats] = {}
        # The share of users whose kind never got an arm.
        self.untried = cache(lambda arm: float(np.mean(scores.chance(arm) == 0)))

    @property
    def sensitive(self) -> frozenset[str]:
        """The sensitive attributes, and any feature that reads one of their columns."""
        wanted = self.log.wanted
        columns = {column for name in self.log.sensitive for column in wanted[name].names}
        return frozenset(name for name in self.log.raw if columns & set(wanted[name].names))

    @cached_property
    def parts(self) -> Ints:
        """(rows,) the finest groups, or the first attribute's if those are too many."""
        groups = [grouping.group.astype(np.int64) for grouping in self.ledger.groupings]
        combinations, which = distinct(np.array(groups).T)
        return which if len(combinations) <= _MOST_PARTS else groups[0]

    @cached_property
    def features(self) -> Features:
        """With as many bins as the rows can fill, and as the search has room for."""
        channels = min(len(self.cost), self._most_arms) * (int(self.parts.max()) + 1) + 1
        bins = int(np.clip(len(self.everyone) // 50, 4, MOST_BINS))
        while True:
            features = {name: bin_feature(name, raw, bins) for name, raw in self.log.raw.items()}
            width = sum(max(f.bins, len(f.splits)) for f in features.values())
            if channels * width**2 <= _MOST_SUMS or bins == 2:
                limits.RULES_SEARCH.check(channels * width**2, "the search for rules")
                return features
            bins = max(2, min(bins - 1, int(bins * math.sqrt(_MOST_SUMS / channels) / width)))

    def shortlist(self, rows: Ints) -> Ints:
        """The arms that these rows know well enough, or the most promising of them.

        The control comes first, so that it wins a tie. The cheapest arm keeps any budget feasible.
        """
        arms, rows = len(self.cost), rows[~np.isnan(self.log.reward[rows])]
        arm, reward = self.log.arm[rows], self.log.reward[rows]
        count, weight = np.bincount(arm, minlength=arms), self.scores.weight[rows]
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
        control = [] if self.scores.control is None else [self.scores.control]
        return np.array(list(dict.fromkeys(control + sorted(chosen.tolist()))))

    def cautious_score(self, arm: int) -> Floats:
        """(rows,) for choosing: where such users never got the arm, the worst reward there is."""
        if arm not in self._cautious:
            if len(self._cautious) > self._most_arms + 1:
                self._cautious.popitem()
            worst = self.scores.span[0 if self.worth > 0 else 1]
            self._cautious[arm] = np.where(self.scores.chance(arm) > 0, self.scores.of(arm), worst)
        return self._cautious[arm]

    def error(self, rows: Ints, values: Floats) -> float:
        """The standard error of the mean of `values`, which belong to `rows`."""
        centred = values - values.mean()
        if self.ledger.clustered:
            centred = np.bincount(self.ledger.unit[rows], centred)
        return math.sqrt(centred @ centred) / len(rows)

    def actions(self, mixture: Mixture) -> ActionProbabilities:
        return [(chance, arms_of(tree, self.features, self.everyone)) for chance, tree in mixture]

    def always(self, arm: int) -> ActionProbabilities:
        return self.actions(((1.0, arm),))

    def reward(self, actions: ActionProbabilities, over: ActionProbabilities = []) -> Terms:  # noqa: B006 (it is only read)
        """The policy's rewards, less those of the policy `over`. What both do alike cancels."""
        signed = [(chance, arm) for chance, arm in actions] + [
            (-chance, arm) for chance, arm in over
        ]
        (value, below, above), scale = np.zeros((3, len(self.everyone))), 0.0
        for at, (_, arm) in enumerate(signed):
            weight: Floats = sum(chance * (arm == other) for chance, other in signed)  # type: ignore[assignment]
            for _, earlier in signed[:at]:
                weight[arm == earlier] = 0
            if weight.any():
                value += weight * self.scores.of(arm)
                scale = max(scale, float(abs(weight).max()))
            if self._has_slack and weight.any():
                (lower, higher), positive = self.scores.slack(arm), weight > 0
                below += abs(weight) * np.where(positive, lower, higher)
                above += abs(weight) * np.where(positive, higher, lower)
        return Terms(value, below, above, scale)

    def benefit(self, actions: ActionProbabilities) -> Terms:
        """What τ applies to: the uplift over the control, or without one the reward."""
        control = self.scores.control
        return self.reward(actions, [] if control is None else self.always(control))

    def spent(self, actions: ActionProbabilities) -> Floats:
        return sum(
            (chance * self.cost[arm] for chance, arm in actions), np.zeros(len(self.everyone))
        )

    def net(self, actions: ActionProbabilities, over: ActionProbabilities = []) -> Terms:  # noqa: B006
        """As `reward`, in worth × reward − cost."""
        saved = self.spent(over) - self.spent(actions)
        return self.reward(actions, over) * self.worth + Terms.exact(saved)

    def gain(self, actions: ActionProbabilities, over: ActionProbabilities | None = None) -> Terms:
        """In value, over another policy, or else over what the log did."""
        return self.net(actions, over) if over else self.net(actions) + self.logged_net * -1

    @cached_property
    def logged_reward(self) -> Terms:
        reward, (low, high) = self.log.reward, self.scores.span
        blank, expected = np.isnan(reward), np.clip(self.scores.expected(self.log.arm), low, high)
        below, above = blank * (expected - low), blank * (high - expected)
        return Terms(np.where(blank, expected, reward), below, above, 1.0)

    @property
    def logged_net(self) -> Terms:
        return self.logged_reward * self.worth + Terms.exact(-self.cost[self.log.arm])

    def mean(self, terms: Terms, rows: Ints | None = None, alpha: float = ALPHA) -> Bounded:
        values, slack, unit = terms.in_rewards()
        found = mean_of(self.scores, values, rows, alpha=alpha, slack=slack)
        return Bounded(*(float(end) * unit + 0.0 for end in (found.value, found.low, found.high)))

    def possible(self, reward: Bounded) -> Bounded:
        """Weights can carry a mean of scores past any reward there is."""
        return Bounded(*np.clip(astuple(reward), *self.scores.span).tolist())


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
