"""The policy tree (Athey and Wager 2021): a shallow decision tree that gives each user an arm.

Let Γ_i(a) be row i's AIPW score of arm a, whose mean over any kind of user estimates their mean
reward under that arm (see `rewards`). Among trees π over the raw user features X, we maximise

    (1 / n) Σ_i [ worth × Γ_i(π(X_i)) − cost(π(X_i)) ]  −  λ × leaves(π)

in these steps:

1. `search` finds the best tree of each size up to depth 2, exactly, over binned features.
2. The complexity penalty λ is one standard error of an arm's gain. A further split must also pass
   the selection penalty: √(2 ln m) standard errors, the most that m splits of pure noise would be
   expected to show.
3. Each cut moves from the edge of a bin to the best of the feature's finer levels.
4. A deeper tree keeps the root, and repeats these steps on each side of it.

A budget and a limit on the gap between groups enter as Lagrange multipliers on costs and on each
group's rewards (`constraints`). `selection` decides by cross-validation whether a tree beats one
arm for everyone, and `certificate` tests fair rules on rows that did not choose them.

Reference: Athey and Wager (2021), "Policy learning with observational data".
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import filterfalse

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.data.predicates import Predicate
from fairbandit.policy_learning.rewards import RewardMatrix
from fairbandit.policy_learning.search import SMALLEST_LEAF, PairSums, bin_starts, pair_histograms
from fairbandit.policy_learning.tree import (
    BinnedFeature,
    Branch,
    Node,
    Tree,
    arms_of,
    has_idle_split,
    passes,
    size,
    splits_in,
)

# These only steer the search. An arm may go to everyone if at most this share lacks overlap for it.
_FEW_LACKING = 0.05
# For a strict learner that share is less, and any other arm must be kept from those who lack
# overlap, but for as many as lie at the edge of a cut (a level is 0.4% of a feature's values).
_FEW_IF_STRICT, _AT_THE_EDGE = 0.01, 0.002
_MANY_LABELS = 4  # From so many on, a split may ask for a set of them.


@dataclass(frozen=True)
class Multipliers:
    """An arm's score counts `reward` times, by the row's part, and its cost `cost` times.

    A limit on allocation adds a `bonus` for giving a part an arm, whatever the reward.
    """

    reward: Floats  # (parts,)
    cost: float = 1.0
    bonus: Floats | None = None  # (parts, arms of the shortlist)


class TreeLearner:
    """Learns from `rows` and from no others.

    With `parts`, the groups' rewards can be weighted apart. With each row's `fold`, the rows are
    read only once for this learner and for all those `without` a fold. A `strict` learner keeps
    each arm from the users who lack overlap for it, where a plain one only expects the worst there.
    """

    def __init__(
        self,
        rewards: RewardMatrix,
        rows: Ints,
        *,
        parts: Ints | None = None,
        fold: Ints | None = None,
        strict: bool = False,
    ) -> None:
        self.rewards, self.rows = rewards, rows
        self._fold = np.zeros(len(rows), np.int8) if fold is None else fold[rows]
        self.folds: list[int] = np.flatnonzero(np.bincount(self._fold)).tolist()
        self._within: tuple[TreeLearner, int] | None = None  # With the fold that is left out.
        self.features, self.arms = rewards.features, rewards.shortlist(rows)
        self.parts = 1 if parts is None else int(parts.max()) + 1
        self._part = np.zeros(len(rows), np.int8) if parts is None else parts[rows]
        lacking = rewards.overlap.shares[self.arms]
        is_clear = lacking <= (_FEW_IF_STRICT if strict else _FEW_LACKING)
        if strict and rewards.control is not None and not is_clear.any():
            is_clear = self.arms == rewards.control
        # The arms that may go to everyone: those with overlap for nearly all, if any has.
        self.singles: list[int] = (self.arms[is_clear] if is_clear.any() else self.arms).tolist()
        self._avoided = np.setdiff1d(self.arms, self.singles) if strict else self.arms[:0]
        # Only the differences between a row's scores matter. The last column counts the rows.
        self._values = np.ones((len(rows), len(self.arms) + 1))
        for column, arm in enumerate(self.arms):
            self._values[:, column] = rewards.cautious_score(int(arm))[rows]
            if arm in self._avoided:
                penalty = math.copysign(np.ptp(rewards.data.span), rewards.worth)
                self._values[:, column] -= penalty * rewards.overlap.lacks(int(arm), rows)
        self._values[:, :-1] -= self._values[:, :1].copy()
        self._sums: dict[Branch, PairSums] = {}

    @property
    def unconstrained(self) -> Multipliers:
        return Multipliers(np.full(self.parts, self.rewards.worth))

    def without(self, fold: int) -> "TreeLearner":
        """A plain learner from the other folds, if there are any. Ask once for each fold."""
        if len(self.folds) == 1:
            return self
        learner = TreeLearner(self.rewards, self.rows[self._fold != fold])
        if np.array_equal(learner.arms, self.arms):
            learner._within = self, fold
        return learner

    def admits(self, tree: Tree) -> bool:
        """Whether the tree keeps to a strict learner's rule. Any tree suits another learner."""
        if not len(self._avoided):
            return True
        arm = arms_of(tree, self.features, self.rows)
        lacking = self.rewards.overlap.lacks(arm, self.rows) & np.isin(arm, self._avoided)
        return bool(lacking.mean() <= _AT_THE_EDGE)

    @cached_property
    def complexity_penalty(self) -> float:
        """What an extra leaf must pay: the standard error of a typical arm's gain over the best."""
        net = self._net(self.unconstrained)
        best = int(net.sum(axis=0).argmax())
        errors = [
            self.rewards.error(self.rows, column - net[:, best])
            for arm, column in enumerate(net.T)
            if arm != best
        ]
        return max(float(np.median(errors or [0])), 1e-9 * float(abs(net).max()))

    def best(
        self, multipliers: Multipliers, depth: int, hidden: frozenset[str] = frozenset()
    ) -> Tree:
        """The best tree that reads none of the `hidden` features; an arm only if no split gains."""
        net = self._net(multipliers)
        if depth == 0 or len(self.arms) == 1:
            totals = np.where(np.isin(self.arms, self.singles), net.sum(axis=0), -np.inf)
            return int(self.arms[totals.argmax()])
        return self._named(self._grow(multipliers, net, (), depth, hidden))

    def value(self, tree: Tree) -> float:
        """The tree's mean payoff on these rows, up to a constant."""
        arm = arms_of(tree, self.features, self.rows)
        place = np.zeros(len(self.rewards.cost), np.int64)
        place[self.arms] = np.arange(len(self.arms))
        score = self._values[np.arange(len(arm)), place[arm]].mean()
        return float(self.rewards.worth * score - self.rewards.cost[arm].mean())

    def _grow(
        self,
        multipliers: Multipliers,
        net: Floats,
        branch: Branch,
        depth: int,
        hidden: frozenset[str],
    ) -> Tree:
        """Here a leaf is a place in the shortlist."""
        at = self._reached(branch)
        sums, rows, own = self._pair_sums(branch), self.rows[at], net[at] if branch else net
        choices = sum(split.feature not in hidden for split in sums.splits)
        earned = cache(lambda tree: self._earned(tree, rows, own))

        def paid(tree: Tree) -> float:
            return float(earned(tree).sum()) - self.complexity_penalty * len(self.rows) * size(tree)

        def beyond_noise(tree: Tree, smaller: Tree) -> bool:
            gain = earned(tree) - earned(smaller)
            luck = self._selection_penalty(tree, smaller, choices)
            return bool(gain.mean() > luck * self.rewards.error(rows, gain))

        single, *found = sums.best_trees(self._weights(multipliers), min(depth, 2), hidden)
        # Whether to personalise at all is settled on other rows, so at the root any tree will do.
        # But once a tree is beyond luck, so must be whatever is added to it.
        tree, is_solid = single, bool(branch)
        for larger in filterfalse(has_idle_split, found):
            pays = paid(larger) > paid(tree) or (tree == single and not branch)
            if pays and (not is_solid or beyond_noise(larger, tree)):
                tree, is_solid = larger, is_solid or beyond_noise(larger, single)
        tree = self._sharpened(tree, rows, own)
        if depth > 2 and isinstance(tree, Node):
            # Past depth 2 the search is not exact: it keeps the root, and starts anew below it.
            yes, no = (
                self._grow(multipliers, net, (*branch, (tree.split, answer)), depth - 1, hidden)
                for answer in (True, False)
            )
            return max(tree, Node(tree.split, yes, no), key=paid)
        return tree

    def _sharpened(self, tree: Tree, rows: Ints, net: Floats) -> Tree:
        """The search cuts between bins. Each cut moves to the best level, the root's first."""
        if not isinstance(tree, Node):
            return tree
        split, feature = tree.split, self.features[tree.split.feature]
        if split.at_most is not None and feature.bins < feature.levels:
            gain = self._earned(tree.yes, rows, net) - self._earned(tree.no, rows, net)
            level = feature.level[rows]
            count = np.bincount(level, minlength=feature.levels)
            passing = count.cumsum()[:-2] + count[-1] * split.if_empty
            allowed = np.minimum(passing, len(rows) - passing) >= SMALLEST_LEAF
            if allowed.any():
                gains = np.bincount(level, gain, feature.levels).cumsum()[:-2]
                last = int(np.where(allowed, gains, -np.inf).argmax())
                split = split.model_copy(update={"at_most": feature.cuts[last]})
        said = passes(split, self.features, rows)
        yes, no = (
            self._sharpened(side, rows[at], net.take(at, axis=0)) if size(side) > 1 else side
            for side, at in ((tree.yes, np.flatnonzero(said)), (tree.no, np.flatnonzero(~said)))
        )
        return Node(split, yes, no)

    def _selection_penalty(self, tree: Tree, smaller: Tree, splits: int) -> float:
        """The gain, in standard errors, that the luckiest of so many splits would show."""
        choices = math.log(splits * max(1, len(self.arms) - 1))
        for split in splits_in(tree) - splits_in(smaller):
            if len(split.one_of or ()) > 1:  # One of about e^(labels / 3) likely sets.
                choices += len(self.features[split.feature].labels) / 3
        return math.sqrt(2 * choices)

    def _pair_sums(self, branch: Branch) -> PairSums:
        if branch not in self._sums:
            if len(self._sums) >= 3:  # Each may take hundreds of megabytes.
                self._sums.popitem()
            histograms = self._read(self._reached(branch)) if branch else self._histograms
            starts = bin_starts(self.features)
            splits = [
                split
                for feature, start in zip(self.features.values(), starts, strict=False)
                for split in feature.splits + self._label_sets(feature, start, histograms)
            ]
            self._sums[branch] = PairSums(self.features, splits, histograms)
        return self._sums[branch]

    def _label_sets(
        self, feature: BinnedFeature, start: int, histograms: Floats
    ) -> list[Predicate]:
        """For each arm, the labels under which it does best."""
        if (labels := len(feature.labels)) < _MANY_LABELS:
            return []
        bins = start + np.arange(labels)
        winner = (self._weights(self.unconstrained) @ histograms[:, bins, bins]).argmax(axis=0)
        won = (np.flatnonzero(winner == arm).tolist() for arm in np.unique(winner))
        return [
            Predicate(feature=feature.name, one_of=tuple(feature.labels[at] for at in s))
            for s in won
            if 1 < len(s) < labels - 1
        ]

    @cached_property
    def _histograms(self) -> Floats:
        if self._within is None:
            return reduce(np.add, self._by_fold.values())
        whole, fold = self._within
        return whole._histograms - whole._by_fold.pop(fold)

    @cached_property
    def _by_fold(self) -> dict[int, Floats]:
        return {fold: self._read(np.flatnonzero(self._fold == fold)) for fold in self.folds}

    def _read(self, at: Ints) -> Floats:
        """For each part a channel for each arm and its count; and last, the count of all rows."""
        by_part = [
            pair_histograms(self.features, self.rows[own], self._values[own])
            for part in range(self.parts)
            for own in [at[self._part[at] == part]]
        ]
        if self.parts == 1:
            return by_part[0]
        return np.concatenate([*by_part, sum(histograms[-1:] for histograms in by_part)])

    def _weights(self, multipliers: Multipliers) -> Floats:
        """(arms, channels) `_net`, for sums."""
        each, fixed = np.eye(len(self.arms)), self._fixed(multipliers)
        by_part = [
            np.c_[reward * each, own] for reward, own in zip(multipliers.reward, fixed, strict=True)
        ]
        return np.hstack([*by_part, np.zeros((len(each), int(self.parts > 1)))])

    def _fixed(self, multipliers: Multipliers) -> Floats:
        """(parts, arms) what giving an arm adds, whatever its reward."""
        bonus = np.zeros((self.parts, 1)) if multipliers.bonus is None else multipliers.bonus
        return bonus - multipliers.cost * self.rewards.cost[self.arms]

    def _net(self, multipliers: Multipliers) -> Floats:
        """(rows, arms)"""
        worth = multipliers.reward[self._part, None] if self.parts > 1 else multipliers.reward[0]
        net: Floats = self._values[:, :-1] * worth
        fixed = self._fixed(multipliers)
        net += fixed[0] if multipliers.bonus is None else fixed[self._part]
        return net

    def _earned(self, tree: Tree, rows: Ints, net: Floats) -> Floats:
        return net.take(np.arange(0, net.size, net.shape[1]) + arms_of(tree, self.features, rows))

    def _reached(self, branch: Branch) -> Ints:
        at = np.arange(len(self.rows))
        for split, answer in branch:
            at = at[passes(split, self.features, self.rows[at]) == answer]
        return at

    def _named(self, tree: Tree) -> Tree:
        if isinstance(tree, Node):
            return Node(tree.split, self._named(tree.yes), self._named(tree.no))
        return int(self.arms[tree])
