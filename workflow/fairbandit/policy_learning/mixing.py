"""The best tree, or mixture of two, within limits on its cost and on its gaps.

A mixture's value, cost and gaps are linear in its chances. So a linear programme over the trees
found so far gives each limit a price, and the search at those prices finds the next tree.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.policy_learning.learner import Learner, Prices
from fairbandit.policy_learning.trees import Blend, Tree, size

_SEARCHES = 8
_STEPS = 1000  # A chance is a multiple of one in so many, where the limits allow.
_MIXING_PRICE = 0.1  # Of a leaf's, so that no second tree comes in for next to nothing.
_SLACK = 1e-12


@dataclass(frozen=True)
class Account:
    value: float
    loads: Floats  # (limits,) each must stay within its limit


class Pool:
    """Trees to mix. `priced` turns the limits' prices into those of rewards and costs."""

    def __init__(
        self,
        learner: Learner,
        account: Callable[[Tree], Account],
        priced: Callable[[Floats], Prices],
    ) -> None:
        self._learner, self._tally, self._priced = learner, account, priced
        cheapest = int(learner.arms[learner.payoffs.cost[learner.arms].argmin()])
        self._trees: dict[Tree, Account] = {
            arm: account(arm) for arm in (*learner.singles, cheapest)
        }

    def add(self, tree: Tree) -> bool:
        if is_new := tree not in self._trees:
            self._trees[tree] = self._tally(tree)
        return is_new

    def widen(self, limits: Floats, search: Callable[[Prices], Tree]) -> None:
        """Add the trees that do best within `limits`."""
        for _ in range(_SEARCHES):
            prices = self._shadow_prices(limits)
            if not prices.any() or not self.add(search(self._priced(prices))):
                return

    def best(self, limits: Floats) -> Blend | None:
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
        mixed -= _MIXING_PRICE * min(self._learner.leaf_price, np.ptp(value) / 5)
        mixed[(least > most) | (most <= 0) | (most >= 1)] = -np.inf
        if alone.max() >= mixed.max(initial=-np.inf):
            return best
        at = int(mixed.argmax())
        chance = float(most[at])
        if (rounded := math.floor(chance * _STEPS + 1e-9) / _STEPS) > least[at]:
            chance = min(rounded, 1 - 1 / _STEPS)
        return (chance, trees[second[at]]), (round(1 - chance, 15), trees[first[at]])

    def _arrays(self) -> tuple[Floats, Floats]:
        # The first fork is free, since it must prove itself on other rows.
        forks = np.array([max(0, size(tree) - 2) for tree in self._trees])
        value = np.array([account.value for account in self._trees.values()])
        loads = np.array([account.loads for account in self._trees.values()])
        return value - forks * self._learner.leaf_price, loads

    def _shadow_prices(self, limits: Floats) -> Floats:
        """(limits,) what a unit more of each would be worth. One that cannot be met costs much."""
        value, loads = self._arrays()
        prices, binding = np.zeros(len(limits)), np.isfinite(limits)
        if (loads[value.argmax()] <= limits).all():
            return prices
        from scipy.optimize import linprog

        # In units of the trees' own spread, so that the solver's tolerances suit any reward.
        unit = max(float(np.ptp(value)), self._learner.leaf_price) or 1.0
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
        prices[binding] = -solved.ineqlin.marginals * unit / scale
        return prices
