"""Bayesian model averaging: draws of whole causal models from their posterior.

A draw has a graph, a conditional probability table (CPT) for each variable, and the reward's means.

- The variables within a tier have a uniformly random order. Each edge that the order and the study
  allow is there with a probability of one half, independently of the others.
- Each row of a CPT has a Dirichlet prior, and each of the reward's means a Beta or a normal one.

The marginal likelihood is then a product over the variables. So every set of parents can be scored
once, the orders can be summed over subsets, and the draws are exact and independent: there is no
Markov chain that could fail to mix.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, ravel, total
from fairbandit.bandit.kernel.averaging import (
    COUNT,
    SUM,
    log_marginal_likelihoods,
    residual_variance,
)
from fairbandit.bandit.prior import GraphPrior
from fairbandit.causal.model import Space

_DIRICHLET = 0.5  # Jeffreys's prior count for each value in a row of a CPT.
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Rounds:
    """The rounds seen so far, with a row for each combination of values that has occurred."""

    codes: Ints  # (modelled variables, rows)
    count: Floats  # (rows,)
    mean: Floats  # (rows,) of the reward
    scatter: Floats  # (rows,) its summed squared deviations from that mean


@dataclass(frozen=True)
class RewardScale:
    """What a study declares about its reward."""

    binary: bool
    noise: float
    range: tuple[float, float]


class _Variable:
    """One variable's posterior: a weight for each set of parents, and its table under each.

    A set of variables is an integer, with a bit for each position in `GraphPrior.names`.
    """

    def __init__(
        self,
        sizes: Ints,
        possible: Sequence[int],
        required: Sequence[int],
        codes: Ints,
        statistics: Floats,
        prior: Floats,
        is_normal: bool = False,
    ) -> None:
        rows, row = distinct(codes[list(possible)].T)
        self._codes = np.zeros((len(codes), len(rows)), np.int64)
        self._codes[list(possible)] = rows.T
        self._statistics = _sums(row, statistics, len(rows))
        self._sizes, self._prior, self._is_normal = sizes, prior, is_normal
        free = [place for place in possible if place not in required]
        self.parents: Ints = np.array([sum(1 << place for place in required)])
        for place in free:
            self.parents = np.concatenate([self.parents, self.parents | 1 << place])
        first = distinct(self._codes[list(required)].T)[1]
        self.log_weight = log_marginal_likelihoods(
            first, self._codes[free], sizes[free], self._statistics, prior, is_normal
        )
        self._cells: dict[int, tuple[list[int], Floats]] = {}

    def draw_table(self, parents: int, draws: int, rng: np.random.Generator) -> Floats:
        """Draw (an axis for each variable, values, draws); a non-parent's axis has length 1.

        A normal variable has a single value, which is its centred mean.
        """
        if parents not in self._cells:
            shape = [size if parents >> place & 1 else 1 for place, size in enumerate(self._sizes)]
            places = [place for place, size in enumerate(shape) if size > 1]
            cell = ravel(self._codes[places].T, self._sizes[places].tolist())
            self._cells[parents] = shape, _sums(cell, self._statistics, math.prod(shape))
        shape, sums = self._cells[parents]
        if self._is_normal:
            variance = residual_variance(sums, self._prior)
            weight = sums[:, [COUNT]] + variance / self._prior[0]
            noise = np.sqrt(variance / weight) * rng.standard_normal((len(sums), draws))
            table = sums[:, [SUM]] / weight + noise
        else:
            table = rng.standard_gamma((sums + self._prior)[..., None], (*sums.shape, draws))
            table /= table.sum(axis=1, keepdims=True)
        return np.asarray(table.reshape(*shape, -1, draws))


def _sums(cell: Ints, statistics: Floats, cells: int) -> Floats:
    return np.stack([total(cell, column, cells) for column in statistics.T], axis=1)


class ModelPosterior:
    """The posterior over causal models, given some rounds. `space` has only the modelled users."""

    def __init__(self, prior: GraphPrior, space: Space, scale: RewardScale, rounds: Rounds) -> None:
        self._space, self._scale, self._names = space, scale, prior.names(space)
        self._sizes = np.array(space.sizes(self._names))
        place = self._names.index
        self._effects = [place(name) for name in prior.users if name in prior.possible]
        self._mediators = [place(name) for name in prior.mediators]

        def variable(name: str, statistics: Floats, weights: Floats, normal: bool) -> _Variable:
            may, must = ([*map(place, edges[name])] for edges in (prior.possible, prior.required))
            return _Variable(self._sizes, may, must, rounds.codes, statistics, weights, normal)

        self._variables = {}
        for at in (*self._effects, *self._mediators):
            counts = np.eye(self._sizes[at])[rounds.codes[at]] * rounds.count[:, None]
            weights = np.full(self._sizes[at], _DIRICHLET)
            self._variables[at] = variable(self._names[at], counts, weights, False)
        # The prior of a cell's mean is centred on the overall mean, so that it suits a rare reward.
        count, (lowest, highest) = rounds.count, scale.range
        self._centre = float(count @ rounds.mean + (lowest + highest) / 2) / (count.sum() + 1)
        if scale.binary:
            wins = np.rint(count * rounds.mean)
            shares = np.clip([self._centre, 1 - self._centre], 1e-9, 1)
            statistics, weights = np.column_stack([wins, count - wins]), shares / shares.min()
        else:
            step, span = rounds.mean - self._centre, max(highest - lowest, 1e-9)
            statistics = np.column_stack([count, count * step, rounds.scatter + count * step**2])
            # The variance of a mean that is uniform over the range, and the least that σ² can be.
            weights = np.array([span**2 / 12, max(scale.noise, span / 1000) ** 2])
        self._reward = variable(space.roles.reward, statistics, weights, not scale.binary)

    def draw_means(self, draws: int, rng: np.random.Generator) -> Floats:
        """Draw (draws, profiles, arms): the mean reward m(a, x) by each of some models."""
        space, sizes = self._space, self._sizes
        users, features = len(space.roles.users), len(sizes) - len(self._mediators)
        profile = ravel(space.profiles, sizes[:users].tolist())
        arm = ravel(space.arms, sizes[users:features].tolist())
        pair = (profile[:, None] * math.prod(sizes[users:features]) + arm).ravel()
        graphs = np.column_stack(
            [
                self._draw_parents(self._mediators, draws, rng),
                self._reward.parents[_choose(self._reward.log_weight, draws, rng)],
            ]
        )
        means = np.empty((draws, len(pair)))
        for graph, alike in _grouped(graphs):
            step = max(1, _ENTRIES_AT_ONCE // math.prod(sizes))
            for some in (alike[first : first + step] for first in range(0, len(alike), step)):
                table = self._mean_table(graph, len(some), rng)
                whole = (*sizes[:features], *table.shape[features:])
                means[some] = np.broadcast_to(table, whole).reshape(-1, len(some))[pair].T
        return means.reshape(draws, len(profile), len(arm))

    def draw_effects(
        self, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[tuple[str, ...], Ints, Floats]]:
        """Draw which user features are effects of S, and P(b | do(s), rest) for each profile.

        It yields each set of effects with the draws that have it, and their (draws, profiles).
        """
        space, graphs = self._space, self._draw_parents(self._effects, draws, rng)
        moved = np.full(draws, 1 << self._names.index(space.roles.sensitive))
        for _ in self._effects:
            for at, parents in zip(self._effects, graphs.T, strict=True):
                if self._names[at] not in space.roles.allowed:
                    moved |= np.where(parents & moved, 1 << at, 0)
        chance = np.ones((draws, len(space.profiles)))
        for at, parents in zip(self._effects, graphs.T, strict=True):
            is_effect = np.flatnonzero(moved >> at & 1)
            for (causes,), alike in _grouped(parents[is_effect, None]):
                table = self._variables[at].draw_table(causes, len(alike), rng)
                places = [place for place in range(len(self._sizes)) if causes >> place & 1] + [at]
                entry = ravel(space.profiles[:, places], self._sizes[places].tolist())
                chance[is_effect[alike]] *= table.reshape(-1, len(alike))[entry].T
        for (effects,), alike in _grouped(moved[:, None]):
            names = tuple(self._names[at] for at in self._effects if effects >> at & 1)
            yield names, alike, chance[alike]

    def _mean_table(self, graph: list[int], draws: int, rng: np.random.Generator) -> Floats:
        """Sum the mediators out of the reward's means, the last first (variable elimination)."""
        table = self._reward.draw_table(graph[-1], draws, rng)[..., 0, :]
        table = np.clip(table if self._scale.binary else table + self._centre, *self._scale.range)
        left = dict(zip(self._mediators, graph, strict=False))
        while left:
            last = next(at for at in left if not any(causes >> at & 1 for causes in left.values()))
            parents = left.pop(last)
            if table.shape[last] > 1:
                chances = self._variables[last].draw_table(parents, draws, rng)
                table = (table * chances.swapaxes(last, -2)[..., 0, :]).sum(last, keepdims=True)
        return table

    def _draw_parents(self, tier: list[int], draws: int, rng: np.random.Generator) -> Ints:
        """Draw (draws, tier): first an order of the tier, and then parents that come earlier."""
        size, variables = len(tier), [self._variables[at] for at in tier]
        subsets, bits = np.arange(1 << size), 1 << np.arange(size)
        # The part of each set of parents that lies in the tier, as a subset of it.
        inside = [(v.parents[:, None] >> np.array(tier) & 1) @ bits for v in variables]
        # after[i, U] is the log weight of all the sets of parents that i can have if U precedes it.
        after = np.full((size, len(subsets)), -np.inf)
        for i, variable in enumerate(variables):
            np.logaddexp.at(after[i], inside[i], variable.log_weight)
        for bit in bits:
            has = subsets[subsets & bit > 0]
            after[:, has] = np.logaddexp(after[:, has], after[:, has ^ bit])
        # last[U, i] is the log weight of all the orders of U that end in i.
        last, orders = np.full((len(subsets), size), -np.inf), np.zeros(len(subsets))
        for subset in subsets[1:]:
            members = np.flatnonzero(subset & bits)
            rest = subset ^ bits[members]
            last[subset, members] = orders[rest] + after[members, rest]
            orders[subset] = np.logaddexp.reduce(last[subset])
        left, before = np.full(draws, subsets[-1]), np.zeros((draws, size), np.int64)
        for _ in tier:
            chosen = (last[left] + rng.gumbel(size=(draws, size))).argmax(axis=1)
            left ^= bits[chosen]
            before[np.arange(draws), chosen] = left
        parents = np.zeros((draws, size), np.int64)
        for i, variable in enumerate(variables):
            for (earlier,), alike in _grouped(before[:, [i]]):
                allowed = np.flatnonzero(inside[i] & ~earlier == 0)
                picked = _choose(variable.log_weight[allowed], len(alike), rng)
                parents[alike, i] = variable.parents[allowed[picked]]
        return parents


def _choose(log_weight: Floats, draws: int, rng: np.random.Generator) -> Ints:
    running = np.cumsum(np.exp(log_weight - log_weight.max()))
    return np.asarray(np.searchsorted(running, rng.random(draws) * running[-1], side="right"))


def _grouped(rows: Ints) -> Iterator[tuple[list[int], Ints]]:
    """Each distinct row, with the positions at which it stands."""
    values, which = distinct(rows)
    for number, value in enumerate(values.tolist()):
        yield value, np.flatnonzero(which == number)
