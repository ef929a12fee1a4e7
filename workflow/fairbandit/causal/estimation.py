"""CPTs and the reward's cell means, estimated from a sample."""

import math
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, grid, ratio, ravel, total
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Noise, Reward, Sample, Space
from fairbandit.causal.network import Network
from fairbandit.causal.population import from_network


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
    arm_of_cell = distinct(
        grid(shape)[:, [i for i, n in enumerate(causes) if n in space.roles.arms]]
    )[1]
    mean = shrunk_means(cell, arm_of_cell, sample.reward, sample.weight).reshape(shape)
    network = Network(space.variables, parents, tables)
    estimate = Reward(causes, mean, noise, span, unseen=np.asarray(counts[reward] == 0))
    return Fit(Model(space, network, from_network(space, network), estimate), counts)


def smoothed(counts: Floats, smoothing: float) -> Floats:
    """Each row of `counts`, plus `smoothing` rows spread as the variable is overall."""
    overall = counts.reshape(-1, counts.shape[-1]).sum(axis=0) + 0.5
    padded = counts + smoothing * overall / overall.sum()
    return np.asarray(padded / padded.sum(axis=-1, keepdims=True))


def shrunk_means(cell: Ints, arm_of_cell: Ints, reward: Floats, weight: Floats) -> Floats:
    """(cells,) mean rewards: arms shrunk toward the overall mean, and cells toward their arm."""
    arms = int(arm_of_cell.max()) + 1
    overall = np.full(arms, np.average(reward, weights=weight))
    by_arm = _shrunk(arm_of_cell[cell], overall, reward, weight)
    return _shrunk(cell, by_arm[arm_of_cell], reward, weight)


def _shrunk(cell: Ints, prior: Floats, reward: Floats, weight: Floats) -> Floats:
    """Empirical Bayes: the prior weighs as much as the cells' spread beyond chance allows."""
    mass = total(cell, weight, len(prior))
    size = ratio(mass**2, total(cell, weight**2, len(prior)))
    mean = ratio(total(cell, weight * reward, len(prior)), mass)
    seen = np.count_nonzero(size)
    squares = (reward - mean[cell]) ** 2
    within = np.average(squares, weights=weight) * len(reward) / max(1, len(reward) - int(seen))
    if within == 0:
        return np.where(size > 0, mean, prior)
    between = (np.sum(size * (mean - prior) ** 2) - (seen - 1) * within) / size.sum()
    if between <= 0:
        return prior
    # With a rare reward that estimate is erratic, so the prior is never lighter than one event:
    # the kurtosis is about 1 / rate for a rare 0/1 reward, and 3 for a normal one.
    kurtosis = np.mean(squares**2) / np.mean(squares) ** 2
    strength = max(within / between, kurtosis - 3)
    return np.asarray((size * mean + strength * prior) / (size + strength))


def _cells(space: Space, sample: Sample, names: tuple[str, ...]) -> tuple[Ints, tuple[int, ...]]:
    shape = space.sizes(names)
    limits.CELLS.check(math.prod(shape), f"the table over {', '.join(names)}")
    return ravel(sample.codes(space, names), shape), shape
