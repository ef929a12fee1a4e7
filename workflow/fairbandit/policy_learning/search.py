"""The exact search for the best tree of depth 2, on which `policy_tree` builds.

A leaf of such a tree is the rows that pass or fail each of two splits. So the sums of the
arms' scores over the rows that pass both, for every pair of splits, price every tree. The
rows are read once, for a histogram of each pair of features, and the search never returns to them.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from fairbandit.arrays import Bools, Floats, Ints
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
    sums, most = np.zeros((values.shape[1], start[-1], start[-1])), max(sizes)
    for first in range(0, len(rows), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        bins = [f.bin_of.astype(np.int32)[f.level[rows[chunk]]] for f in features.values()]
        summed = _summing(np.ascontiguousarray(values[chunk]), most**2)
        for f, size in enumerate(sizes):
            own, major = np.arange(start[f], start[f + 1]), bins[f] * np.int32(most)
            sums[:, own, own] += summed(bins[f])[:size].T / 2  # It is its own mirror image.
            for g in range(f + 1, len(sizes)):
                block = summed(major + bins[g]).T.reshape(-1, most, most)[:, :size, : sizes[g]]
                sums[:, start[f] : start[f + 1], start[g] : start[g + 1]] += block
    for channel in sums:
        channel += channel.T.copy()
    return sums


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

    def best_trees(self, weights: Floats, depth: int, hidden: Collection[str] = ()) -> list[Tree]:
        """The best tree with each number of leaves that can be had, the smallest first.

        `weights` (arms, channels) say what each channel adds to each arm's score. A leaf is a row
        of `weights`. No split reads a `hidden` feature.
        """
        sums = np.tensordot(weights, self._sums, 1)
        whole, said_yes = sums[:, -1, -1], sums[:, :-1, -1]
        sides = np.stack([said_yes, whole[:, None] - said_yes])  # (yes or no, arms, splits)
        count = self._sums[-1, :, -1]
        allowed = np.minimum(count[:-1], count[-1] - count[:-1]) > SMALLEST_LEAF - 0.5
        is_hidden = np.array([split.feature in hidden for split in self.splits], bool)
        allowed &= ~is_hidden
        trees: list[Tree] = [int(whole.argmax())]
        if depth == 0 or not allowed.any():
            return trees
        as_leaf = np.where(allowed, sides.max(axis=1), -np.inf)
        as_node, second = as_leaf - np.inf, None
        if depth > 1:
            as_node, second = self._best_nodes(sums, is_hidden)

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

    def _best_nodes(self, sums: Floats, is_hidden: Bools) -> tuple[Floats, Ints]:
        """(yes or no, splits) on each side of a root, the best node's value and split.

        Two splits make the same four leaves whichever is the root, so each pair is valued once.
        """
        count = len(self.splits)
        nodes = np.empty((2, count, count))
        for roots, is_small in self._small_leaves:
            best, later = _quarters(sums, roots).max(axis=1), slice(roots.start, None)
            best[is_small] = -np.inf
            nodes[:, later, roots] = (best[:2] + best[2:]).swapaxes(1, 2)
            nodes[:, roots, later] = best[0::2] + best[1::2]
        nodes[:, is_hidden] = nodes[:, :, is_hidden] = -np.inf
        return nodes.max(axis=2), _first_best(nodes)

    @cached_property
    def _small_leaves(self) -> list[tuple[slice, Bools]]:
        """The roots, a few at a time, with those of their `_quarters` that have too few rows."""
        count = len(self.splits)
        blocks = (slice(first, min(first + _ROOTS, count)) for first in range(0, count, _ROOTS))
        return [(at, _quarters(self._sums[-1:], at)[:, 0] < SMALLEST_LEAF - 0.5) for at in blocks]


def _summing(values: Floats, cells: int) -> Callable[[Ints], Floats]:
    """As `bincount` with these weights, but for all channels in one pass over the rows."""
    each = np.arange(len(values) + 1, dtype=np.int32)
    picks = sparse.csc_array((np.ones(len(values)), 0 * each[1:], each), (cells, len(values)))

    def summed(cell: Ints) -> Floats:
        picks.indices = cell
        return np.asarray(picks @ values)

    return summed


def _quarters(sums: Floats, roots: slice) -> Floats:
    """(4, channels, roots, splits) for yes and yes, yes and no, no and yes, no and no.

    The splits are those from the first of the `roots` on.
    """
    later = slice(roots.start, -1)
    both, first, second = sums[:, roots, later], sums[:, roots, -1:], sums[:, -1:, later]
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
