"""The best tree, or mixture of two, within limits on its cost and on its gaps.

A mixture's value, cost and gaps are linear in its chances. So a linear programme over the trees
found so far gives each limit a Lagrange multiplier, and the search under those multipliers finds
the next tree. This is column generation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.estimation.intervals import normal_quantile
from fairbandit.policy_learning.policy_tree import Multipliers, TreeLearner
from fairbandit.policy_learning.tree import Mixture, Tree, arms_of, size

# These bound the work and tidy the result. Each mixture is checked against its limits afterwards.
_SEARCHES = 8
_STEPS = 1000  # A chance is a multiple of one in so many, where the limits allow.
_MIXING_PENALTY = 0.1  # Of a leaf's, so that no second tree comes in for next to nothing.
_SLACK = 1e-12
_TO_SPEND = (
    0.01  # A budget holds for the upper end of the cost's 99% interval, as the docs promise.
)


@dataclass(frozen=True)
class PolicyClass:
    """What the rules may be."""

    depth: int
    budget: float  # The most mean cost for a user, or infinity.
    hidden: frozenset[str] = frozenset()  # Features that they may not read.

    def search(self, learner: TreeLearner) -> Callable[[Multipliers], Tree]:
        return lambda multipliers: learner.best(multipliers, self.depth, self.hidden)

    @property
    def impersonal(self) -> "PolicyClass":
        return PolicyClass(0, self.budget)


@dataclass(frozen=True)
class TreeScore:
    """What a tree earns, and what it uses of each limit."""

    value: float
    loads: Floats  # (limits,) each must stay within its limit


class ColumnGeneration:
    """Trees to mix. `weighted` turns the limits' multipliers into those of rewards and costs."""

    def __init__(
        self,
        learner: TreeLearner,
        score: Callable[[Tree], TreeScore],
        weighted: Callable[[Floats], Multipliers],
        *,
        free_leaves: int,
    ) -> None:
        self._free_leaves = free_leaves  # Each further leaf pays the complexity penalty.
        self._learner, self._score, self._weighted = learner, score, weighted
        cheapest = int(learner.arms[learner.rewards.cost[learner.arms].argmin()])
        self._trees: dict[Tree, TreeScore] = {
            arm: score(arm) for arm in (*learner.singles, cheapest)
        }

    def add(self, tree: Tree) -> bool:
        """Add a tree if it is new and the learner admits it, and say whether that was so."""
        if is_new := tree not in self._trees and self._learner.admits(tree):
            self._trees[tree] = self._score(tree)
        return is_new

    def widen(self, limits: Floats, search: Callable[[Multipliers], Tree]) -> None:
        """Add the trees that do best within `limits`."""
        for _ in range(_SEARCHES):
            multipliers = self._multipliers(limits)
            if not multipliers.any() or not self.add(search(self._weighted(multipliers))):
                return

    def best(self, limits: Floats) -> Mixture | None:
        """None if no tree, and no mixture of two, is within `limits`."""
        trees, (value, loads) = list(self._trees), self._arrays()
        room = limits - loads  # (trees, limits)
        room[abs(room) <= _SLACK * np.maximum(abs(loads), abs(loads).max(axis=0))] = 0
        alone = np.where((room >= 0).all(axis=1), value, -np.inf)
        best = ((1.0, trees[int(alone.argmax())]),) if math.isfinite(alone.max()) else None
        # Two trees that break the same limit cannot be mixed to keep it.
        broken = 1.0 * (room < 0)
        worth_trying = (value[None] >= value[:, None]) & (value[None] > alone.max())
        first, second = np.nonzero(worth_trying & (broken @ broken.T == 0))
        # Moving a share of the users from the first tree to the second uses up room at this rate.
        rate = loads[second] - loads[first]
        with np.errstate(divide="ignore", invalid="ignore"):
            full = room[first] / rate
        most = np.where(rate > 0, full, 1).min(axis=1)
        least = np.where(rate < 0, full, 0).max(axis=1)
        mixed = value[first] + most * (value[second] - value[first])
        mixed -= _MIXING_PENALTY * min(self._learner.complexity_penalty, np.ptp(value) / 5)
        mixed[(least > most) | (most <= 0) | (most >= 1)] = -np.inf
        if alone.max() >= mixed.max(initial=-np.inf):
            return best
        at = int(mixed.argmax())
        chance = float(most[at])
        if (rounded := math.floor(chance * _STEPS + 1e-9) / _STEPS) > least[at]:
            chance = min(rounded, 1 - 1 / _STEPS)
        return (chance, trees[second[at]]), (round(1 - chance, 15), trees[first[at]])

    def _arrays(self) -> tuple[Floats, Floats]:
        nodes = np.array([max(0, size(tree) - self._free_leaves) for tree in self._trees])
        value = np.array([score.value for score in self._trees.values()])
        loads = np.array([score.loads for score in self._trees.values()])
        return value - nodes * self._learner.complexity_penalty, loads

    def _multipliers(self, limits: Floats) -> Floats:
        """(limits,) what a unit more of each would be worth. One that cannot be met costs much."""
        value, loads = self._arrays()
        multipliers, binding = np.zeros(len(limits)), np.isfinite(limits)
        if (loads[value.argmax()] <= limits).all():
            return multipliers
        from scipy.optimize import linprog

        # In units of the trees' own spread, so that the solver's tolerances suit any reward.
        unit = max(float(np.ptp(value)), self._learner.complexity_penalty) or 1.0
        excess = (loads - limits)[:, binding]
        scale = abs(excess).max(axis=0)
        scale[scale == 0] = 1
        solved = linprog(
            np.append((value.max() - value) / unit, 100.0),
            A_ub=np.column_stack([(excess / scale).T, -np.ones(len(scale))]),
            b_ub=np.zeros(len(scale)),
            A_eq=[np.append(np.ones(len(value)), 0)],
            b_eq=[1],
        )
        multipliers[binding] = -solved.ineqlin.marginals * unit / scale
        return multipliers


def within_budget(learner: TreeLearner, policy_class: PolicyClass) -> Mixture:
    """The best tree, or mixture of two, that keeps to the budget."""
    search, plain = policy_class.search(learner), learner.unconstrained
    tree = search(plain)
    if learner.rewards.cost.max() <= policy_class.budget:
        return ((1.0, tree),)
    pool = ColumnGeneration(
        learner,
        lambda tree: value_and_cost(learner, tree),
        lambda multipliers: Multipliers(plain.reward, 1 + multipliers[0]),
        free_leaves=2,  # The first split must prove itself on other rows.
    )
    pool.add(tree)
    pool.widen(limits := np.array([policy_class.budget]), search)
    mixture = pool.best(limits)
    assert mixture is not None  # The cheapest arm is within any budget that a study may have.
    return mixture


def value_and_cost(learner: TreeLearner, tree: Tree) -> TreeScore:
    """The cost is the upper end of its interval, since new users differ by chance."""
    rewards, rows = learner.rewards, learner.rows
    cost = rewards.cost[arms_of(tree, rewards.features, rows)]
    bound = cost.mean() + normal_quantile(_TO_SPEND) * rewards.error(rows, cost)
    return TreeScore(learner.value(tree), np.array([min(bound, cost.max())]))
