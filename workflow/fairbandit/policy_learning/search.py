"""The exact search for the best tree of depth 2, on which `policy_tree` builds.

A leaf of such a tree is the rows that pass or fail each of two splits. So the sums of the
arms' scores over the rows that pass both, for every pair of splits, price every tree. The
rows are read once, for a histogram of each pair of features, and the search never returns to them.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy import sparse

from fairbandit.arrays import Floats, Ints
from fairbandit.data.predicates import Predicate
from fairbandit.policy_learning.tree import Features, Node, Tree

SMALLEST_LEAF = 20  # Rows. No guarantee rests on it: a tree is judged on other rows.
# Rows that are summed at a time, and roots that are valued, to stay in the processor's cache.
_CHUNK, _ROOTS = 2**16, 16


def pair_histograms(features: Features, rows: Ints, values: Floats) -> Floats:
    """(channels, bins, bins) the sums of `values` (rows, channels) over the rows in both bins.

    The bins of all features follow each other.
    """
    sizes, start = [feature.bins for feature in features.values()], bin_starts(features)
    sums = np.zeros((start[-1], start[-1], values.shape[1]))
    for first in range(0, len(rows), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        bins = [f.bin_of.astype(np.int32)[f.level[rows[chunk]]] for f in features.values()]
        summed = _summing(np.ascontiguousarray(values[chunk]), max(sizes) ** 2)
        for f, size in enumerate(sizes):
            own = np.arange(start[f], start[f + 1])
            sums[own, own] += summed(bins[f])[:size]
        for f, g in combinations(range(len(features)), 2):
            block = summed(bins[f] * np.int32(sizes[g]) + bins[g])[: sizes[f] * sizes[g]]
            block = block.reshape(sizes[f], sizes[g], -1)
            sums[start[f] : start[f + 1], start[g] : start[g + 1]] += block
            sums[start[g] : start[g + 1], start[f] : start[f + 1]] += block.swapaxes(0, 1)
    return np.moveaxis(sums, 2, 0)


class PairSums:
    """Sums over the rows that pass two splits. The last channel counts the rows."""

    def __init__(self, features: Features, splits: Sequence[Predicate], histograms: Floats) -> None:
        start = bin_starts(features)
        first = dict(zip(features, start, strict=False))
        # One more split, which everyone passes, gives the margins.
        asks = np.zeros((len(splits) + 1, start[-1]))
        asks[-1, : start[1]] = 1
        for row, split in zip(asks, splits, strict=False):
            feature = features[split.feature]
            row[first[feature.name] + feature.bin_of[feature.mask(split)]] = 1
        matrix = sparse.csr_array(asks)
        self.splits = splits
        self._sums = np.empty((len(histograms), len(asks), len(asks)))
        for out, channel in zip(self._sums, histograms, strict=True):
            out[:] = matrix @ (matrix @ channel).T

    def best_trees(self, weights: Floats, depth: int) -> list[Tree]:
        """The best tree with each number of leaves that can be had, the smallest first.

        `weights` (arms, channels) say what each channel adds to each arm's score. A leaf is a row
        of `weights`.
        """
        sums = np.tensordot(weights, self._sums, 1)
        whole, said_yes = sums[:, -1, -1], sums[:, :-1, -1]
        sides = np.stack([said_yes, whole[:, None] - said_yes])  # (yes or no, arms, splits)
        count = self._sums[-1, :, -1]
        allowed = np.minimum(count[:-1], count[-1] - count[:-1]) > SMALLEST_LEAF - 0.5
        trees: list[Tree] = [int(whole.argmax())]
        if depth == 0 or not allowed.any():
            return trees
        as_leaf = np.where(allowed, sides.max(axis=1), -np.inf)
        as_node, second = self._best_nodes(sums) if depth > 1 else (as_leaf - np.inf, None)

        def grown(root: int, side: int, nodes: bool) -> Tree:
            if not nodes or second is None:
                return int(sides[side, :, root].argmax())
            asked = second[side, root]
            both = sums[:, root, asked]
            yes = said_yes[:, asked] - both if side else both
            no = sides[side, :, root] - yes
            return Node(self.splits[asked], int(yes.argmax()), int(no.argmax()))

        for shapes in ([(False, False)], [(True, False), (False, True)], [(True, True)]):
            values = np.array(
                [
                    sum((as_leaf, as_node)[nodes][side] for side, nodes in enumerate(shape))
                    for shape in shapes
                ]
            )
            if np.isfinite(values.max()):
                shape, root = divmod(int(_first_best(values.ravel())), len(allowed))
                yes, no = (grown(root, side, nodes) for side, nodes in enumerate(shapes[shape]))
                trees.append(Node(self.splits[root], yes, no))
        return trees

    def _best_nodes(self, sums: Floats) -> tuple[Floats, Ints]:
        """(yes or no, splits) on each side of a root, the best node's value and split."""
        count = len(self.splits)
        value, second = np.empty((2, count)), np.empty((2, count), np.int64)
        for first in range(0, count, _ROOTS):
            roots = slice(first, min(first + _ROOTS, count))
            best = _quarters(sums, roots).max(axis=1)
            best[_quarters(self._sums[-1:], roots)[:, 0] < SMALLEST_LEAF - 0.5] = -np.inf
            nodes = best[0::2] + best[1::2]
            value[:, roots], second[:, roots] = nodes.max(axis=2), _first_best(nodes)
        return value, second


def _summing(values: Floats, cells: int) -> Callable[[Ints], Floats]:
    """As `bincount` with these weights, but for all channels in one pass over the rows."""
    each = np.arange(len(values) + 1, dtype=np.int32)
    picks = sparse.csc_array((np.ones(len(values)), 0 * each[1:], each), (cells, len(values)))

    def summed(cell: Ints) -> Floats:
        picks.indices = cell
        return np.asarray(picks @ values)

    return summed


def _quarters(sums: Floats, roots: slice) -> Floats:
    """(4, channels, roots, splits) for yes and yes, yes and no, no and yes, no and no."""
    both, first, second = sums[:, roots, :-1], sums[:, roots, -1:], sums[:, -1:, :-1]
    found = np.empty((4, *both.shape))
    found[0] = both
    np.subtract(first, both, out=found[1])
    np.subtract(second, both, out=found[2])
    np.subtract(sums[:, -1:, -1:] - first, found[2], out=found[3])
    return found


def _first_best(values: Floats) -> Ints:
    """Two splits may part the rows alike, and rounding must not choose between them."""
    best = values.max(axis=-1, keepdims=True)
    return np.asarray(np.argmax(values >= best - 1e-10 * abs(best), axis=-1))


def bin_starts(features: Features) -> Ints:
    """Where the bins of each feature begin, and where the last one's end."""
    return np.cumsum([0, *(feature.bins for feature in features.values())])
