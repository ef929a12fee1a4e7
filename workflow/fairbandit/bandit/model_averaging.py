"""Bayesian model averaging: draws of whole causal models from their posterior.

A draw has a graph, a conditional probability table (CPT) for each variable, and the reward's means.

- The variables within a tier have a uniformly random order. Each edge that the order and the study
  allow is there with a probability of one half, independently of the others.
- Each row of a CPT has a Dirichlet prior, and each of the reward's means a Beta or a normal one.

The marginal likelihood is then a product over the variables. So every set of parents can be scored
once, the orders can be summed over subsets, and the draws are exact and independent: there is no
Markov chain that could fail to mix. The reward's table may then be shifted by an effect of S that
it leaves out, or that varies with other features (`bandit.effect_modification`). That step is
approximate.

With `allowed` paths, each drawn graph says for itself which variables are kept real, and whether
it has a recanting witness (`causal.paths`).
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, ravel, total
from fairbandit.bandit.effect_modification import Modifier
from fairbandit.bandit.kernel.averaging import (
    COUNT,
    SUM,
    log_marginal_likelihoods,
    residual_variance,
)
from fairbandit.bandit.prior import GraphPrior
from fairbandit.causal.model import Space
from fairbandit.causal.network import Parents
from fairbandit.causal.paths import moved_features, real_mediators, recanting_witnesses

_DIRICHLET = 0.5  # Jeffreys's prior count for each value in a row of a CPT.
_ENTRIES_AT_ONCE = 2**22
_NO_ROWS = 1e-9  # The precision of a mean of no rows, kept positive for its logarithm.
_UNIDENTIFIED = 0  # As a set of variables that move with S, which otherwise has S itself.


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


@dataclass(frozen=True)
class DrawnMeans:
    """The mediators' and the reward's part of some draws."""

    graphs: Ints  # (draws, mediators + 1) the set of parents of each, and last the reward's
    means: Floats  # (draws, rows of the `twin_space`, arms) the mean reward m(a, x)
    # (rows of the `Rounds`,) the mean reward given also the mediators that are kept real, summed
    # over the draws. It is 0 where no mediator is allowed.
    given_real: Floats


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

    @property
    def variance(self) -> float:
        """The prior variance of a mean in a reward's table."""
        if self._is_normal:
            return float(self._prior[0])
        return float(self._prior.prod() / self._prior.sum() ** 2 / (self._prior.sum() + 1))

    def draw_table(self, parents: int, draws: int, rng: np.random.Generator) -> Floats:
        """Draw (an axis for each variable, values, draws); a non-parent's axis has length 1.

        A normal variable has a single value, which is its centred mean.
        """
        shape, sums = self._cells_of(parents)
        if self._is_normal:
            variance = residual_variance(sums, self._prior)
            weight = sums[:, [COUNT]] + variance / self._prior[0]
            noise = np.sqrt(variance / weight) * rng.standard_normal((len(sums), draws))
            table = sums[:, [SUM]] / weight + noise
        else:
            table = rng.standard_gamma((sums + self._prior)[..., None], (*sums.shape, draws))
            table /= table.sum(axis=1, keepdims=True)
        return np.asarray(table.reshape(*shape, -1, draws))

    def moments(self, parents: int) -> tuple[Floats, Floats]:
        """The posterior mean of a reward's table, and the variance of one reward about it."""
        shape, sums = self._cells_of(parents)
        if self._is_normal:
            variance = residual_variance(sums, self._prior)
            mean = sums[:, SUM] / (sums[:, COUNT] + variance / self._prior[0])
            return mean.reshape(shape), np.full(shape, variance)
        mean = (sums[:, 0] + self._prior[0]) / (sums + self._prior).sum(axis=1)
        return mean.reshape(shape), (mean * (1 - mean)).reshape(shape)

    def _cells_of(self, parents: int) -> tuple[list[int], Floats]:
        if parents not in self._cells:
            shape = [size if parents >> place & 1 else 1 for place, size in enumerate(self._sizes)]
            places = [place for place, size in enumerate(shape) if size > 1]
            cell = ravel(self._codes[places].T, self._sizes[places].tolist())
            self._cells[parents] = shape, _sums(cell, self._statistics, math.prod(shape))
        return self._cells[parents]


def _sums(cell: Ints, statistics: Floats, cells: int) -> Floats:
    return np.stack([total(cell, column, cells) for column in statistics.T], axis=1)


class ModelPosterior:
    """The posterior over causal models, given some rounds. `space` has only the modelled users."""

    def __init__(self, prior: GraphPrior, space: Space, scale: RewardScale, rounds: Rounds) -> None:
        self._space, self._scale, self._names = space, scale, prior.names(space)
        self._sizes = np.array(space.sizes(self._names))
        self._roles, self._seen = replace(space.roles, mediators=prior.mediators), rounds.codes
        # How many groups a twin's real user may be in, as far as that matters to the mediators.
        self._real_groups = len(space.groups) if self._roles.allowed_mediators else 1
        self.witnesses: Counter[str] = Counter()  # How many draws so far had each, as their first.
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
        self._rounds, self._group = rounds, place(space.roles.sensitive)
        causes = map(place, prior.possible[space.roles.reward])
        self._features = [at for at in causes if at not in self._mediators]
        self._shifts: dict[int, list[tuple[int, Modifier]]] = {}  # By the reward's parents.

    def draw_means(self, draws: int, rng: np.random.Generator) -> DrawnMeans:
        """Draw the mean reward of each user and twin under each arm, by each of some models."""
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
        means = np.empty((self._real_groups, draws, len(pair)))
        given_real = np.zeros(self._seen.shape[1])
        for graph, alike in _grouped(graphs):
            step = max(1, _ENTRIES_AT_ONCE // (math.prod(sizes) * self._real_groups))
            parents, real = dict(zip(self._mediators, graph, strict=False)), self._real(graph)
            others = {at: causes for at, causes in parents.items() if at not in real}
            for some in (alike[first : first + step] for first in range(0, len(alike), step)):
                table, graphs[some, -1] = self._reward_table(graph[-1], len(some), rng)
                table = self._sum_out(table, others, rng)
                if real:
                    given_real += np.broadcast_to(table.sum(axis=-1), sizes)[tuple(self._seen)]
                    table = np.tile(table, self._real_groups)
                    table = self._sum_out(table, real, rng, self._real_groups)
                whole = (*sizes[:features], *table.shape[features:])
                by_pair = np.broadcast_to(table, whole).reshape(-1, self._real_groups, len(some))
                means[:, some] = by_pair[pair].transpose(1, 2, 0)
        return DrawnMeans(graphs, means.swapaxes(0, 1).reshape(draws, -1, len(arm)), given_real)

    def draw_effects(
        self, later: Ints, rng: np.random.Generator
    ) -> Iterator[tuple[tuple[str, ...] | None, Ints, Floats]]:
        """Draw which user features are effects of S, and P(b | do(s), rest) for each profile.

        That completes the `later` part of each graph, which is `DrawnMeans.graphs`. It yields each
        set of effects with the draws that have it, and their (draws, profiles). The draws that
        have a recanting witness come with None for their effects.
        """
        space, draws = self._space, len(later)
        graphs = self._draw_parents(self._effects, draws, rng)
        moved = self._moved(graphs, later)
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
            yield None if effects == _UNIDENTIFIED else names, alike, chance[alike]

    def _moved(self, graphs: Ints, later: Ints) -> Ints:
        """(draws,) the set of S and the user features that differ in a twin, or _UNIDENTIFIED."""
        roles, place = self._roles, self._names.index
        moved = np.full(len(graphs), 1 << place(roles.sensitive))
        if not roles.allowed_mediators:  # Then the later parts do not matter, and this is quicker.
            for _ in self._effects:
                for at, parents in zip(self._effects, graphs.T, strict=True):
                    if self._names[at] not in roles.allowed:
                        moved |= np.where(parents & moved, 1 << at, 0)
            return moved
        for graph, alike in _grouped(np.hstack([graphs, later])):
            named = self._named([*self._effects, *self._mediators], graph)
            if witnesses := recanting_witnesses(named, roles):
                self.witnesses[witnesses[0]] += len(alike)
                moved[alike] = _UNIDENTIFIED
            else:
                moved[alike] |= sum(1 << place(name) for name in moved_features(named, roles))
        return moved

    def _real(self, graph: list[int]) -> dict[int, int]:
        """The mediators that are kept real in a row of `DrawnMeans.graphs`, with their parents."""
        if not self._roles.allowed_mediators:
            return {}
        real = real_mediators(self._named(self._mediators, graph), self._roles)
        parents = zip(self._mediators, graph, strict=False)
        return {at: causes for at, causes in parents if self._names[at] in real}

    def _named(self, children: list[int], graph: list[int]) -> Parents:
        """The `graph` by names. It has a set of parents for each child, and then the reward's."""
        names = [*(self._names[at] for at in children), self._roles.reward]
        return {
            child: tuple(name for at, name in enumerate(self._names) if causes >> at & 1)
            for child, causes in zip(names, graph, strict=True)
        }

    def _reward_table(
        self, parents: int, draws: int, rng: np.random.Generator
    ) -> tuple[Floats, Ints]:
        """Draw the reward's means, and (draws,) its parents together with the shifts' features."""
        table = self._reward.draw_table(parents, draws, rng)[..., 0, :]
        causes, group = np.full(draws, parents), self._group
        if parents not in self._shifts:
            self._shifts[parents] = list(self._fit_shifts(parents))
        for at, modifier in self._shifts[parents]:
            applies = rng.random(draws) < modifier.probability
            if at != group:  # Only an effect of S can be modified.
                applies &= causes >> group & 1 > 0
            if applies.any():
                shifts = modifier.draw(draws, rng) * applies
                shape = np.ones_like(self._sizes)
                shape[[group, at]] = self._sizes[[group, at]]
                in_order = shifts if group <= at else shifts.swapaxes(0, 1)
                table = table + in_order.reshape(*shape, draws)
                causes[applies] |= 1 << at
        table = table if self._scale.binary else table + self._centre
        return np.clip(table, *self._scale.range), causes

    def _fit_shifts(self, parents: int) -> Iterator[tuple[int, Modifier]]:
        """The shifts that a table with these parents may get: by S, and then by its modifiers."""
        rounds, group = self._rounds, self._group
        if not (group in self._features and rounds.count.size):
            return
        mean, noise = self._reward.moments(parents)
        cell = ravel((rounds.codes * (np.array(mean.shape) > 1)[:, None]).T, list(mean.shape))
        weight = rounds.count / noise.flat[cell]
        residual = rounds.mean - mean.flat[cell] - (0 if self._scale.binary else self._centre)

        def fitted(pair: Ints, shape: tuple[int, int], variance: float) -> Modifier:
            precision = total(pair, weight, math.prod(shape)).reshape(shape) + _NO_ROWS
            summed = total(pair, weight * residual, math.prod(shape)).reshape(shape)
            return Modifier(precision, summed / precision, variance)

        # Two shifts of a modifier differ by as much as two groups do, in the mean square.
        if parents >> group & 1:
            spread = np.broadcast_to(mean.var(axis=group, ddof=1, keepdims=True), mean.shape)
            variance = float(np.average(spread.flat[cell], weights=rounds.count))
            modifiers = [at for at in self._features if not parents >> at & 1]
        else:
            effect = fitted(rounds.codes[group], (1, self._sizes[group]), self._reward.variance)
            yield group, effect
            variance = float(effect.mean.var(ddof=1))
            # A new path from an effect of S could make it a recanting witness, on no evidence.
            barred = self._effects if self._roles.allowed_mediators else []
            modifiers = [
                at
                for at in self._features
                if at != group and (at not in barred or parents >> at & 1)
            ]
        for at in modifiers:
            shape = self._sizes[group], self._sizes[at]
            yield at, fitted(rounds.codes[group] * shape[1] + rounds.codes[at], shape, variance)

    def _sum_out(
        self, table: Floats, mediators: dict[int, int], rng: np.random.Generator, copies: int = 1
    ) -> Floats:
        """Sum `mediators`, with these parents, out of `table`, last first (variable elimination).

        The table may hold its draws in several `copies`. In copy j the mediators read the group
        that comes j places after the table's own, as in `twin_space`.
        """
        left, draws = dict(mediators), table.shape[-1] // copies
        group = self._names.index(self._roles.sensitive)
        while left:
            last = next(at for at in left if not any(causes >> at & 1 for causes in left.values()))
            parents = left.pop(last)
            if table.shape[last] > 1:
                chances = self._variables[last].draw_table(parents, draws, rng)
                if copies > 1:
                    chances = np.concatenate(
                        [np.roll(chances, -j, axis=group) for j in range(copies)], axis=-1
                    )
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
