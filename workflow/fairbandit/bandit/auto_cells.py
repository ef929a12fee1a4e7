"""`cells: auto`: how much regret a way of pooling promises, before any reward is seen.

Theorem 1 has σ sqrt(|W| T). But a cell of mediators is reached by many users and arms, which all
teach each other, so that it costs less than a cell that only one of them reaches. Were all played
equally often, the estimate of an arm's mean would have the variance σ² d / T on average, with

    d = Σ_w E[P(w | x, a)²] / E[P(w | x, a)].

That is |W| without mediators, and less with them. On top of this, each cell costs a little to open.
"""

import math

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, ratio, runs, total
from fairbandit.bandit.cells import Cells
from fairbandit.causal.inference import Law

_ROUNDS = 5000  # A policy is not told how long it will run.
# Of the range. Anything from 0.02 to 0.1 chose about equally well on 300 random models.
_COST_OF_A_CELL = 0.1
_ENTRIES_AT_ONCE = 2**22


def promised_regret(cells: Cells, law: Law, noise: float, span: tuple[float, float]) -> float:
    """Only for comparing poolings: it is neither a bound nor a forecast."""
    learning = noise * math.sqrt(effective_cells(cells, law) * _ROUNDS)
    return learning + _COST_OF_A_CELL * (span[1] - span[0]) * cells.count


def effective_cells(cells: Cells, law: Law) -> float:
    """d, with every profile and arm equally likely."""
    if not law.names:
        return cells.count
    (users, user_weight), (arms, arm_weight) = (
        _alike(cells.user, law.user_row),
        _alike(cells.arm, law.arm_row),
    )
    step = max(1, _ENTRIES_AT_ONCE // (len(arms) * int(np.diff(law.start).max())))
    mean, mean_square = np.zeros((2, cells.count))
    for first in range(0, len(users), step):
        some = slice(first, first + step)
        base, row = (users[some, None] + arms).reshape(-1, 2).T
        pair, entry = runs(law.start, row)
        cell, chance = base[pair] + law.value[entry], law.chance[entry]
        weighted = np.outer(user_weight[some], arm_weight).ravel()[pair] * chance
        mean += total(cell, weighted, cells.count)
        mean_square += total(cell, weighted * chance, cells.count)
    return float(ratio(mean_square, mean).sum())


def _alike(cell: Ints, row: Ints) -> tuple[Ints, Floats]:
    """The distinct (part of the cell, part of the law's row), and how many have each."""
    kinds, kind = distinct(np.array([cell, row]).T)
    return kinds, np.bincount(kind).astype(float)
