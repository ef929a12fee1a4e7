"""D-UCB in NumPy, many trials at once: the fastest that we could write without a compiler.

Equal arms are merged, all chance is drawn beforehand, and the trials are kept sorted by profile so
that each profile takes one small matrix product. The first of tied arms wins.
"""

import itertools

import numpy as np

from fairbandit.arrays import Floats, runs
from fairbandit.bandit.problem import Problem


def dense_model(problem: Problem) -> tuple[Floats, Floats]:
    """(profiles, distinct arms, cells) P(w | x, a), and (cells,) their true means."""
    pooling, true_mean = problem.beliefs.poolings["separator"], problem.environment.mean
    law, cells = pooling.law, pooling.cells
    pair, entry = runs(law.start, (law.user_row[:, None] + law.arm_row).ravel())
    chance = np.zeros((true_mean.size, cells.count))
    chance[pair, (cells.user[:, None] + cells.arm).ravel()[pair] + law.value[entry]] = law.chance[
        entry
    ]
    cell_mean = np.asarray(np.linalg.lstsq(chance, true_mean.ravel())[0], np.float64)
    return np.unique(chance.reshape(*true_mean.shape, -1).round(13), axis=1), cell_mean


def run(
    chance: Floats, cell_mean: Floats, noise: float, trials: int, rounds: int, *, scored: bool
) -> float:
    """The mean regret if `scored`, else 0. Profiles are equally likely."""
    rng = np.random.Generator(np.random.SFC64(0))
    profiles, arms, cells = chance.shape
    by_cell = np.ascontiguousarray(chance.transpose(0, 2, 1))
    cumulative = np.ascontiguousarray(np.cumsum(chance, axis=2).reshape(-1, cells)[:, :-1].T)
    true_mean = chance @ cell_mean
    loss = (true_mean.max(axis=1, keepdims=True) - true_mean).ravel()
    count, mean, width = np.zeros(trials * cells), np.zeros(trials * cells), np.ones(trials * cells)
    index, regret = np.empty((trials, arms)), 0.0
    for first in range(0, rounds, 500):
        shape = min(500, rounds - first), trials
        users = rng.integers(profiles, size=shape, dtype=np.uint8)
        orders = np.argsort(users, axis=1, kind="stable")
        users = np.take_along_axis(users, orders, axis=1)
        coins, noises = rng.random(shape), noise * rng.standard_normal(shape)
        for t, (user, order) in enumerate(zip(users, orders, strict=True)):
            bound = (
                (mean + 2 * np.sqrt(np.log(first + t + 1)) * width)
                .reshape(trials, cells)
                .take(order, axis=0)
            )
            edges = user.searchsorted(np.arange(profiles + 1)).tolist()
            for profile, (start, stop) in enumerate(itertools.pairwise(edges)):
                np.dot(bound[start:stop], by_cell[profile], out=index[start:stop])
            pair = user.astype(np.intp) * arms + index.argmax(axis=1)
            cell = (cumulative.take(pair, axis=1) <= coins[t]).sum(axis=0)
            at = order * cells + cell
            count[at] = seen = count[at] + 1
            mean[at] += (cell_mean[cell] + noises[t] - mean[at]) / seen
            width[at] = 1 / np.sqrt(seen)
            if scored:
                regret += loss[pair].sum()
    return regret / trials
