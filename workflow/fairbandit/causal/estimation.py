"""CPTs and the reward's cell means, estimated from a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, grid, ratio, ravel, total
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Noise, Reward, Sample, Space
from fairbandit.causal.network import Network
from fairbandit.causal.population import from_network

_PASSES = 30  # Over the main effects, which overlap where arms were not assigned alike.


@dataclass(frozen=True)
class Fit:
    """The policies' model. `counts` has the shape of each table; it is empty if none is fitted."""

    model: Model
    counts: dict[str, Ints]


def fit(
    space: Space,
    graph: Graph,
    sample: Sample,
    smoothing: float,
    noise: Noise,
    span: tuple[float, float],
) -> Fit:
    parents, reward = graph.parents, space.roles.reward
    causes = parents.pop(reward)
    tables, counts = {}, {}
    for name in space.roles.features:
        cell, shape = _cells(space, sample, (*parents[name], name))
        counts[name] = np.bincount(cell, minlength=math.prod(shape)).reshape(shape)
        # Inverse propensities matter only for what happens after the arm is chosen.
        weight = sample.weight if name in space.roles.mediators else np.ones(len(sample))
        weighted = total(cell, weight / weight.mean(), math.prod(shape)).reshape(shape)
        tables[name] = smoothed(weighted, smoothing)
    cell, shape = _cells(space, sample, causes)
    counts[reward] = np.bincount(cell, minlength=math.prod(shape)).reshape(shape)
    codes, is_arm = grid(shape), np.isin(causes, space.roles.arms)
    arm_of_cell, features = distinct(codes[:, is_arm])[1], list(codes[:, ~is_arm].T)
    mean = shrunk_means(cell, arm_of_cell, sample.reward, sample.weight, features).reshape(shape)
    network = Network(space.variables, parents, tables)
    estimate = Reward(causes, mean, noise, span, unseen=np.asarray(counts[reward] == 0))
    return Fit(Model(space, network, from_network(space, network), estimate), counts)


def smoothed(counts: Floats, smoothing: float) -> Floats:
    """Each row of `counts`, plus `smoothing` rows spread as the variable is overall."""
    overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 0.5
    padded = counts + smoothing * overall / overall.sum()
    return np.asarray(padded / padded.sum(axis=-1, keepdims=True))


def shrunk_means(
    cell: Ints, arm_of_cell: Ints, reward: Floats, weight: Floats, features: Sequence[Ints] = ()
) -> Floats:
    """(cells,) mean rewards, each a sum of effects that are shrunk toward 0.

    The effects run from coarse to fine: the arm and each of the cells' other `features` alone;
    those features together; the arm with each; the cell itself. So a thin cell leans on the rates
    of its arm and of its features, and differs from their sum only as far as the data insist.
    """
    seen = _SeenCells(cell, len(arm_of_cell), reward, weight)
    main = [arm_of_cell, *features]
    effects = [np.zeros(term.max() + 1) for term in main]
    residual = seen.mean - seen.overall
    for _ in range(_PASSES):
        for effect, term in zip(effects, main, strict=True):
            level = term[seen.cells]
            residual += effect[level]
            effect[:] = seen.effect(term, residual)
            residual -= effect[level]
    mean = np.full(len(arm_of_cell), seen.overall)
    for effect, term in zip(effects, main, strict=True):
        mean += effect[term]
    for term in _interactions(arm_of_cell, features):
        mean += seen.effect(term, seen.mean - mean[seen.cells])[term]
    return np.asarray(np.clip(mean, reward.min(), reward.max()))


def _interactions(arm_of_cell: Ints, features: Sequence[Ints]) -> Iterator[Ints]:
    """Each as the level of every cell. With one feature, its pairs with the arm are the cells."""
    if len(features) > 1:
        yield distinct(np.array(features).T)[1]
        for feature in features:
            yield arm_of_cell * (feature.max() + 1) + feature
    yield np.arange(len(arm_of_cell))


class _SeenCells:
    """The cells that have rows: their effective sizes, their means, and the noise within them."""

    def __init__(self, cell: Ints, cells: int, reward: Floats, weight: Floats) -> None:
        mass = total(cell, weight, cells)
        mean = ratio(total(cell, weight * reward, cells), mass)
        self.cells = np.flatnonzero(mass)
        self.size = ratio(mass**2, total(cell, weight**2, cells))[self.cells]
        self.mean = mean[self.cells]
        self.overall = float(np.average(self.mean, weights=self.size))
        spare = len(reward) - len(self.cells)
        squares = (reward - (mean[cell] if spare else self.overall)) ** 2
        self.noise = float(np.average(squares, weights=weight)) * len(reward) / max(1, spare)
        self.kurtosis = float(ratio(np.mean(squares**2), np.mean(squares) ** 2))

    def effect(self, term: Ints, residual: Floats) -> Floats:
        """(levels of `term`,) by empirical Bayes: as much as their spread exceeds chance."""
        level, levels = term[self.cells], int(term.max()) + 1
        size = total(level, self.size, levels)
        raw = ratio(total(level, self.size * residual, levels), size)
        by_chance = max(1, int(np.count_nonzero(size)) - 1) * self.noise
        spread = (size @ raw**2 - by_chance) / size.sum()
        if spread <= 0:
            return np.zeros(levels)
        # With a rare reward that estimate is erratic, so the prior is never lighter than one event:
        # the kurtosis is about 1 / rate for a rare 0/1 reward, and 3 for a normal one.
        strength = max(self.noise / spread, self.kurtosis - 3)
        return ratio(size * raw, size + strength)


def _cells(space: Space, sample: Sample, names: tuple[str, ...]) -> tuple[Ints, tuple[int, ...]]:
    shape = space.sizes(names)
    limits.CELLS.check(math.prod(shape), f"the table over {', '.join(names)}")
    return ravel(sample.codes(space, names), shape), shape
