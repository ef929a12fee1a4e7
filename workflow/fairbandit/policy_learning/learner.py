"""From some of a log's rows to a tree: the exact search, finer cuts, and no leaf owed to chance."""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import filterfalse

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.policy_learning.payoffs import Payoffs
from fairbandit.policy_learning.questions import Question, questions_of
from fairbandit.policy_learning.search import SMALLEST_LEAF, PairSums, pair_histograms
from fairbandit.policy_learning.trees import (
    Fork,
    Route,
    Tree,
    answers,
    arms_of,
    asked,
    has_idle_fork,
    size,
)

_FEW_UNTRIED = 0.05  # A share of users.
_MANY_LABELS = 4  # From so many on, a question may ask for a set of them.


@dataclass(frozen=True)
class Prices:
    """An arm's score counts `reward` times, by the row's part, and its cost `cost` times."""

    reward: Floats  # (parts,)
    cost: float = 1.0


class Learner:
    """Learns from `rows` and from no others.

    With `parts`, the groups' rewards can be priced apart. If `rows` are most of those of a learner
    `within`, only the rest need be read.
    """

    def __init__(
        self,
        payoffs: Payoffs,
        rows: Ints,
        *,
        parts: Ints | None = None,
        within: "Learner | None" = None,
    ) -> None:
        self.payoffs, self.rows, self._within = payoffs, rows, within
        self.features, self.arms = payoffs.features, payoffs.shortlist(rows)
        self.parts = 1 if parts is None else int(parts.max()) + 1
        self._part = np.zeros(len(rows), np.int8) if parts is None else parts[rows]
        # Only the differences between a row's scores matter. The last column counts the rows.
        self._values = np.ones((len(rows), len(self.arms) + 1))
        for column, arm in enumerate(self.arms):
            self._values[:, column] = payoffs.cautious_score(int(arm))[rows]
        self._values[:, :-1] -= self._values[:, :1].copy()
        self._sums: dict[tuple[Route, frozenset[str]], PairSums] = {}

    @property
    def plain_prices(self) -> Prices:
        return Prices(np.full(self.parts, self.payoffs.worth))

    @cached_property
    def singles(self) -> list[int]:
        """The arms that may go to everyone: those tried on all kinds of user, if any was."""
        arms = self.arms.tolist()
        return [arm for arm in arms if self.payoffs.untried(arm) <= _FEW_UNTRIED] or arms

    @cached_property
    def leaf_price(self) -> float:
        """What an extra leaf must pay: the standard error of a typical arm's gain over the best."""
        net = self._net(self.plain_prices)
        best = int(net.sum(axis=0).argmax())
        errors = [
            self.payoffs.error(self.rows, column - net[:, best])
            for arm, column in enumerate(net.T)
            if arm != best
        ]
        return max(float(np.median(errors or [0])), 1e-9 * float(abs(net).max()))

    def best(self, prices: Prices, depth: int, hidden: frozenset[str] = frozenset()) -> Tree:
        """The best tree that reads none of the `hidden` features; an arm only if no fork gains."""
        net = self._net(prices)
        if depth == 0 or len(self.arms) == 1:
            totals = np.where(np.isin(self.arms, self.singles), net.sum(axis=0), -np.inf)
            return int(self.arms[totals.argmax()])
        return self._named(self._grow(prices, net, (), depth, hidden))

    def value(self, tree: Tree) -> float:
        """The tree's mean payoff on these rows, up to a constant."""
        arm = arms_of(tree, self.features, self.rows)
        place = np.zeros(len(self.payoffs.cost), np.int64)
        place[self.arms] = np.arange(len(self.arms))
        score = self._values[np.arange(len(arm)), place[arm]].mean()
        return float(self.payoffs.worth * score - self.payoffs.cost[arm].mean())

    def _grow(
        self, prices: Prices, net: Floats, route: Route, depth: int, hidden: frozenset[str]
    ) -> Tree:
        """Here a leaf is a place in the shortlist."""
        at = self._reached(route)
        sums, rows, own = self._pair_sums(route, hidden), self.rows[at], net[at] if route else net
        earned = cache(lambda tree: self._earned(tree, rows, own))

        def paid(tree: Tree) -> float:
            return float(earned(tree).sum()) - self.leaf_price * len(self.rows) * size(tree)

        def beyond_luck(tree: Tree, smaller: Tree) -> bool:
            gain = earned(tree) - earned(smaller)
            luck = self._luck(tree, smaller, len(sums.questions))
            return bool(gain.mean() > luck * self.payoffs.error(rows, gain))

        single, *found = sums.best_trees(self._weights(prices), min(depth, 2))
        # Whether to personalise at all is settled on other rows, so at the root any tree will do.
        # But once a tree is beyond luck, so must be whatever is added to it.
        tree, is_solid = single, bool(route)
        for larger in filterfalse(has_idle_fork, found):
            pays = paid(larger) > paid(tree) or (tree == single and not route)
            if pays and (not is_solid or beyond_luck(larger, tree)):
                tree, is_solid = larger, is_solid or beyond_luck(larger, single)
        tree = self._sharpened(tree, rows, own)
        if depth > 2 and isinstance(tree, Fork):
            # Past depth 2 the search is not exact: it keeps the root, and starts anew below it.
            yes, no = (
                self._grow(prices, net, (*route, (tree.question, answer)), depth - 1, hidden)
                for answer in (True, False)
            )
            return max(tree, Fork(tree.question, yes, no), key=paid)
        return tree

    def _sharpened(self, tree: Tree, rows: Ints, net: Floats) -> Tree:
        """The search cuts between bins. Each cut moves to the best level, the root's first."""
        if not isinstance(tree, Fork):
            return tree
        question, feature = tree.question, self.features[tree.question.feature]
        if question.test == "at most" and feature.bins < feature.levels:
            gain = self._earned(tree.yes, rows, net) - self._earned(tree.no, rows, net)
            level, empty = feature.level[rows], question.levels & {feature.levels - 1}
            count = np.bincount(level, minlength=feature.levels)
            passing = count.cumsum()[:-2] + count[-1] * len(empty)
            allowed = np.minimum(passing, len(rows) - passing) >= SMALLEST_LEAF
            if allowed.any():
                gains = np.bincount(level, gain, feature.levels).cumsum()[:-2]
                last = int(np.where(allowed, gains, -np.inf).argmax())
                question = replace(question, levels=frozenset(range(last + 1)) | empty)
        said = answers(question, self.features, rows)
        yes, no = (
            self._sharpened(side, rows[at], net.take(at, axis=0)) if size(side) > 1 else side
            for side, at in ((tree.yes, np.flatnonzero(said)), (tree.no, np.flatnonzero(~said)))
        )
        return Fork(question, yes, no)

    def _luck(self, tree: Tree, smaller: Tree, questions: int) -> float:
        """The gain, in standard errors, that the luckiest of so many questions would show."""
        choices = math.log(questions * max(1, len(self.arms) - 1))
        for question in asked(tree) - asked(smaller):
            if question.test == "one of" and len(question.levels) > 1:  # A set picked by the data.
                choices += len(self.features[question.feature].labels or ()) / 3
        return math.sqrt(2 * choices)

    def _pair_sums(self, route: Route, hidden: frozenset[str]) -> PairSums:
        if (route, hidden) not in self._sums:
            if len(self._sums) >= 3:  # Each may take hundreds of megabytes.
                self._sums.popitem()
            histograms = self._read(self._reached(route)) if route else self._histograms
            questions = [
                question
                for index, feature in enumerate(self.features)
                if feature.name not in hidden
                for question in questions_of(index, feature) + self._label_sets(index, histograms)
            ]
            self._sums[route, hidden] = PairSums(self.features, questions, histograms)
        return self._sums[route, hidden]

    def _label_sets(self, index: int, histograms: Floats) -> list[Question]:
        """For each arm, the labels under which it does best."""
        if (labels := len(self.features[index].labels or ())) < _MANY_LABELS:
            return []
        bins = sum(feature.bins for feature in self.features[:index]) + np.arange(labels)
        winner = (self._weights(self.plain_prices) @ histograms[:, bins, bins]).argmax(axis=0)
        won = (np.flatnonzero(winner == arm).tolist() for arm in np.unique(winner))
        return [Question(index, "one of", frozenset(s)) for s in won if 1 < len(s) < labels - 1]

    @cached_property
    def _histograms(self) -> Floats:
        whole = self._within
        if whole is None or not np.array_equal(whole.arms, self.arms):
            return self._read(np.arange(len(self.rows)))
        left_out = np.flatnonzero(~np.isin(whole.rows, self.rows, kind="table"))
        return whole._histograms - whole._read(left_out)

    def _read(self, at: Ints) -> Floats:
        """A channel for each part and arm, and then the count."""
        by_part = [
            pair_histograms(self.features, self.rows[own], self._values[own])
            for part in range(self.parts)
            for own in [at[self._part[at] == part]]
        ]
        count = sum(histograms[-1:] for histograms in by_part)
        return np.concatenate([*(histograms[:-1] for histograms in by_part), count])

    def _weights(self, prices: Prices) -> Floats:
        """(arms, channels) `_net`, for sums."""
        rewards = np.kron(prices.reward, np.eye(len(self.arms)))
        return np.column_stack([rewards, -prices.cost * self.payoffs.cost[self.arms]])

    def _net(self, prices: Prices) -> Floats:
        """(rows, arms)"""
        worth = prices.reward[self._part, None] if self.parts > 1 else prices.reward[0]
        net: Floats = self._values[:, :-1] * worth
        net -= prices.cost * self.payoffs.cost[self.arms]
        return net

    def _earned(self, tree: Tree, rows: Ints, net: Floats) -> Floats:
        return net.take(np.arange(0, net.size, net.shape[1]) + arms_of(tree, self.features, rows))

    def _reached(self, route: Route) -> Ints:
        at = np.arange(len(self.rows))
        for question, answer in route:
            at = at[answers(question, self.features, self.rows[at]) == answer]
        return at

    def _named(self, tree: Tree) -> Tree:
        if isinstance(tree, Fork):
            return Fork(tree.question, self._named(tree.yes), self._named(tree.no))
        return int(self.arms[tree])
