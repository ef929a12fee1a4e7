"""CPTs and the reward's cell means, estimated from a sample."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, grid, ratio, ravel, total
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Noise, Reward, Sample, Space, from_network
from fairbandit.causal.network import Network

_LEVEL = 0.05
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
    """Estimate each variable's CPT and the reward's means on `graph`. The noise is as given."""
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
    if not _weights_matter(cell, len(arm_of_cell), reward, weight):
        weight = np.ones(len(reward))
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


def _weights_matter(cell: Ints, cells: int, reward: Floats, weight: Floats) -> bool:
    """Whether weighting moves the cells' means beyond chance (a test after Hausman 1978).

    If it does not, it only adds noise, and a bandit's propensities can add a great deal.
    """
    if weight.min() == weight.max():
        return False
    rows = np.bincount(cell, minlength=cells)
    shift = weight / total(cell, weight, cells)[cell] - 1 / rows[cell]
    residual = reward - ratio(total(cell, reward, cells), rows)[cell]
    # The first variance is too small if a heavy row has a rare reward, the second if none has.
    variance = np.maximum(
        total(cell, shift**2, cells) * residual.var(), total(cell, (shift * residual) ** 2, cells)
    )
    varies = total(cell, abs(shift), cells) > 1e-9
    squares = ratio(total(cell, shift * residual, cells) ** 2, variance)[varies]
    return bool(varies.any() and chdtrc(len(squares), squares.sum()) < _LEVEL)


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
        observed = size @ raw**2
        if observed <= by_chance:
            return np.zeros(levels)
        spread = (observed - by_chance) / size.sum()
        # With a rare reward that estimate is erratic. So, as far as chance explains the spread, the
        # prior weighs one event: the kurtosis is about 1 / rate for such a reward, 3 if normal.
        strength = max(self.noise / spread, (self.kurtosis - 3) * by_chance / observed)
        return ratio(size * raw, size + strength)


def _cells(space: Space, sample: Sample, names: tuple[str, ...]) -> tuple[Ints, tuple[int, ...]]:
    shape = space.sizes(names)
    limits.CELLS.check(math.prod(shape), f"the table over {', '.join(names)}")
    return ravel(sample.codes(space, names), shape), shape
