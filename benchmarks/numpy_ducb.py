"""D-UCB in NumPy, many trials at once: the fastest that we could write without a compiler.

Equal arms are merged, all chance is drawn beforehand, and the trials are kept sorted by profile so
that each profile takes one small matrix product. The first of tied arms wins.
"""

import itertools

import numpy as np

from fairbandit.arrays import Floats, runs
from fairbandit.bandit.audit import best_fair
from fairbandit.bandit.environment import Problem

_AT_ONCE = 100  # Rounds.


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
    chance: Floats, cell_mean: Floats, noise: float, trials: int, rounds: int, *, tau: float | None
) -> float:
    """The mean regret if scored at some `tau`, and else 0. Profiles are equally likely."""
    rng = np.random.Generator(np.random.SFC64(0))
    profiles, arms, cells = chance.shape
    by_cell = np.ascontiguousarray(chance.transpose(0, 2, 1))
    cumulative = np.ascontiguousarray(np.cumsum(chance, axis=2).reshape(-1, cells)[:, :-1].T)
    count, mean, width = np.zeros(trials * cells), np.zeros(trials * cells), np.ones(trials * cells)
    index, totals = np.empty((trials, arms)), np.zeros((trials, 4))
    scores = None if tau is None else _scores_by_pair(chance @ cell_mean, tau)
    for first in range(0, rounds, _AT_ONCE):
        shape = min(_AT_ONCE, rounds - first), trials
        users = rng.integers(profiles, size=shape, dtype=np.uint8)
        orders = np.argsort(users, axis=1, kind="stable")
        users = np.take_along_axis(users, orders, axis=1)
        coins, rewards = rng.random(shape), noise * rng.standard_normal(shape)
        pairs = np.empty(shape, np.intp)
        for t, (user, order) in enumerate(zip(users, orders, strict=True)):
            bound = mean + 2 * np.sqrt(np.log(first + t + 1)) * width
            bound = bound.reshape(trials, cells).take(order, axis=0)
            edges = user.searchsorted(np.arange(profiles + 1)).tolist()
            for profile, (start, stop) in enumerate(itertools.pairwise(edges)):
                np.dot(bound[start:stop], by_cell[profile], out=index[start:stop])
            pairs[t] = pair = user.astype(np.intp) * arms + index.argmax(axis=1)
            cell = (cumulative.take(pair, axis=1) <= coins[t]).sum(axis=0)
            rewards[t] += cell_mean[cell]
            at = order * cells + cell
            count[at] = seen = count[at] + 1
            mean[at] += (rewards[t] - mean[at]) / seen
            width[at] = 1 / np.sqrt(seen)
        if scores is not None:
            twins, coins = (pairs + len(scores) // 2) % len(scores), rng.random(shape)
            cell = sum(below.take(twins) <= coins for below in cumulative)
            apart = abs(cell_mean[cell] + noise * rng.standard_normal(shape) - rewards) > tau
            played = np.bincount((orders * len(scores) + pairs).ravel(), None, trials * len(scores))
            totals[:, :3] += played.reshape(trials, -1) @ scores
            totals[:, 3] += np.bincount(orders[apart], minlength=trials)
    return float(totals[:, 0].mean())


def _scores_by_pair(mean: Floats, tau: float) -> Floats:
    """(profiles × arms, 3) regret, fair regret and unfairness, with S as the first user feature.

    With the realised gap, these are all the scores that a policy without a guard has.
    """
    gap = abs(np.roll(mean, len(mean) // 2, axis=0) - mean)
    fair = best_fair(mean, gap, tau)[:, None]
    scores = mean.max(axis=1, keepdims=True) - mean, fair - mean, gap > tau
    return np.stack(scores, axis=-1).reshape(-1, 3)
