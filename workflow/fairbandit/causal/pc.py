"""The PC search (Spirtes, Glymour and Scheines 2000), in its order-independent form (Colombo and
Maathuis 2014), with Pearson's chi-square test.

A test never conditions on a tier later than both of its variables. No such variable is needed to
separate them, and a common effect can hide a true edge: given the reward, its cause seems to
depend on little else.
"""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, zip_longest

import numpy as np
from scipy.special import chdtrc

from fairbandit import limits
from fairbandit.arrays import Ints, distinct

log = logging.getLogger("fairbandit")
Pair = tuple[int, int]

# The conditional tests may together read this many rows, which takes some seconds.
MOST_WORK = 10**9
_OVERHEAD = 10_000  # What a test costs besides, in rows.


def pc(data: Ints, tiers: Sequence[int], alpha: float) -> set[Pair]:
    """The pattern over the columns of `data`, in which an undirected edge is an arrow each way."""
    neighbours, separating = _skeleton(_Tests(data), tiers, alpha)
    arrows = {(a, b) for a, near in enumerate(neighbours) for b in near if tiers[a] <= tiers[b]}
    for middle, near in enumerate(neighbours):
        for a, b in combinations(sorted(near), 2):
            is_collider = b not in neighbours[a] and middle not in separating[a, b]
            if is_collider and {(a, middle), (b, middle)} <= arrows:
                arrows -= {(middle, a), (middle, b)}
    _propagate(arrows, neighbours)
    return arrows


class _Tests:
    def __init__(self, data: Ints) -> None:
        rows, row = distinct(data)
        self.columns, self.counts = np.ascontiguousarray(rows.T), np.bincount(row).astype(float)
        self.sizes: list[int] = (rows.max(axis=0) + 1).tolist()
        self.cost = len(rows) + _OVERHEAD

    def test(self, a: int, b: int, given: Sequence[int]) -> tuple[float, float]:
        """The p-value of a ⟂ b | given, and the statistic per degree of freedom."""
        strata = 1
        stratum: Ints = np.zeros(len(self.counts), np.int64)
        for column in given:
            strata *= self.sizes[column]
            stratum = stratum * self.sizes[column] + self.columns[column]
            if strata > len(stratum):  # Then most cannot occur.
                seen, stratum = distinct(stratum[:, None])
                strata = len(seen)
        shape = strata, self.sizes[a], self.sizes[b]
        if math.prod(shape) > limits.CELLS.most:
            return 0.0, 0.0  # Far too thin to show independence.
        cell = (stratum * shape[1] + self.columns[a]) * shape[2] + self.columns[b]
        table = np.bincount(cell, self.counts, math.prod(shape)).reshape(shape)
        by_a, by_b = table.sum(axis=2), table.sum(axis=1)
        expected = by_a[:, :, None] * by_b[:, None, :] / by_a.sum(axis=1).clip(1)[:, None, None]
        statistic = float(((table - expected) ** 2 / expected.clip(1e-300)).sum())
        levels_a, levels_b = ((margin > 0).sum(axis=1).clip(1) for margin in (by_a, by_b))
        freedom = int((levels_a - 1) @ (levels_b - 1))
        return (float(chdtrc(freedom, statistic)), statistic / freedom) if freedom else (1.0, 0.0)


def _skeleton(
    tests: _Tests, tiers: Sequence[int], alpha: float
) -> tuple[list[set[int]], dict[Pair, set[int]]]:
    """Each column's neighbours; and for the other pairs, the columns in the sets that part them.

    Each size of set may use half of the work that is left, shared evenly among the edges. Where
    that is not enough, the sets of the most closely tied neighbours are tried first.
    """
    size = len(tiers)
    neighbours: list[set[int]] = [set() for _ in tiers]
    separating: dict[Pair, set[int]] = {}
    strength = np.zeros((size, size))
    for a, b in combinations(range(size), 2):
        p, strength[a, b] = tests.test(a, b, ())
        if p > alpha:
            separating[a, b] = set()
        else:
            neighbours[a].add(b)
            neighbours[b].add(a)
    strength += strength.T

    def sets_for(a: int, b: int, depth: int) -> Iterator[tuple[int, ...]]:
        latest, tie = max(tiers[a], tiers[b]), np.minimum(strength[a], strength[b])
        of_a, of_b = (
            sorted((c for c in near - {a, b} if tiers[c] <= latest), key=lambda c: (-tie[c], c))
            for near in (neighbours[a], neighbours[b])
        )
        in_turn = zip_longest(combinations(of_a, depth), combinations(of_b, depth))
        tried: set[tuple[int, ...]] = set()
        for given in chain.from_iterable(in_turn):
            if given and given not in tried:
                tried.add(given)
                yield given

    left, cut_short = MOST_WORK // tests.cost, False
    for depth in range(1, size - 1):
        edges = [(a, b) for a in range(size) for b in sorted(neighbours[a]) if a < b]
        if max(map(len, neighbours)) <= depth:
            break
        allowed = left // (2 * len(edges))
        for a, b in edges:
            sets = list(islice(sets_for(a, b, depth), allowed + 1))
            cut_short |= len(sets) > allowed
            left -= len(sets := sets[:allowed])
            if parting := [given for given in sets if tests.test(a, b, given)[0] > alpha]:
                separating[a, b] = set(chain.from_iterable(parting))
        for a, b in separating.keys() & edges:
            neighbours[a].remove(b)
            neighbours[b].remove(a)
        if not allowed:
            break
    if cut_short:
        log.warning("PC had too many tests to run them all, so the graph may have edges to spare.")
    return neighbours, separating


def _propagate(arrows: set[Pair], neighbours: list[set[int]]) -> None:
    """Direct each edge whose other direction would make a new collider or a cycle (Meek 1995)."""

    def is_directed(a: int, b: int) -> bool:
        return (a, b) in arrows and (b, a) not in arrows

    def is_forced(a: int, b: int) -> bool:
        into_b = [c for c in neighbours[a] if is_directed(c, b)]
        open_to_a = [c for c in into_b if (a, c) in arrows and (c, a) in arrows]
        return (
            any(is_directed(c, a) for c in neighbours[a] - neighbours[b] - {b})
            or any(is_directed(a, c) for c in into_b)
            or any(d not in neighbours[c] for c, d in combinations(open_to_a, 2))
        )

    before = 0
    while before != len(arrows):
        before = len(arrows)
        for a, b in sorted(arrows):
            if (a, b) in arrows and (b, a) in arrows and is_forced(a, b):
                arrows.remove((b, a))
