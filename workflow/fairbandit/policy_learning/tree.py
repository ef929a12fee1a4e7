"""What a policy tree is made of: binned features, their splits, and nodes with arms as leaves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Ints
from fairbandit.data.binning import bin_by, quantile_cuts, roundest
from fairbandit.data.predicates import Predicate, number_label
from fairbandit.io.table import FEW, Column, Labels, Numbers

MOST_BINS = 32  # The search's time and memory grow with its square; cuts are refined afterwards.
_MOST_LEVELS = 250  # A level fits in one byte.
_SAMPLED = 100_000  # Rows that place the cuts: 400 for each level.


@dataclass(frozen=True)
class BinnedFeature:
    """A feature in *levels*, which are fine, and in *bins* of levels, which the search uses.

    A number's level is the first of `cuts` that it does not exceed. A label's is its place in
    `values`. Two levels follow: one for all the rest, and then one for the empty cells.
    """

    name: str
    level: NDArray[np.uint8]  # (rows,)
    bin_of: Ints  # (levels,)
    examples: Column  # (levels,) a raw value of each level
    cuts: tuple[float, ...] = ()
    values: tuple[str, ...] = ()  # Its commonest labels, or its numbers if they are few.
    has_empty: bool = False
    _masks: dict[Predicate, Bools] = field(default_factory=dict)

    @property
    def levels(self) -> int:
        return len(self.bin_of)

    @property
    def bins(self) -> int:
        return int(self.bin_of[-1]) + 1

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that a split may name. A numeric feature has none."""
        return self.values if isinstance(self.examples, Labels) else ()

    @cached_property
    def splits(self) -> list[Predicate]:
        """Every way to part the bins by one value, by one cut, or by being empty."""
        # Of two values, asking for one is asking for the other.
        is_pair = len(self.values) == 2 and not self.has_empty
        found = [Predicate(feature=self.name, one_of=(value,)) for value in self.values[is_pair:]]
        if self.cuts and not is_pair:
            found += [
                Predicate(feature=self.name, at_most=self.cuts[last], if_empty=if_empty)
                for last in np.flatnonzero(np.diff(self.bin_of[:-1]))
                for if_empty in (False, True)[: 1 + self.has_empty]
            ]
        return found + [Predicate.empty(self.name)] * self.has_empty

    def mask(self, split: Predicate) -> Bools:
        """Which levels pass the split."""
        if split not in self._masks:
            self._masks[split] = split.holds(self.examples)
        return self._masks[split]


@dataclass(frozen=True)
class Node:
    """Users who pass the split go to `yes`, and all others to `no`."""

    split: Predicate
    yes: "Tree"
    no: "Tree"


Tree = Node | int  # A leaf is its arm.
Mixture = tuple[tuple[float, Tree], ...]  # One tree or two, each with its probability.
Branch = tuple[tuple[Predicate, bool], ...]  # The splits on the way to a node, with the answers.
Features = Mapping[str, BinnedFeature]  # By name, in the study's order.


def bin_feature(name: str, column: Column, bins: int) -> BinnedFeature:
    """A raw column in at most `bins` bins of about equal size, or twice as many labels."""
    if isinstance(column, Labels):
        return _bin_labels(name, column, 2 * bins)
    empty = column.missing
    known = column.values[~empty] if empty.any() else column.values
    seen = np.unique(sample := known[:: len(known) // _SAMPLED + 1])
    if len(seen) <= _MOST_LEVELS:  # The sample may have missed a rare value.
        seen = np.unique(known)
    cuts, width = seen[:-1], 1 / (_MOST_LEVELS - 1)
    examples = seen if len(seen) else np.zeros(1)
    if len(seen) > _MOST_LEVELS:
        cuts = quantile_cuts(sample, np.arange(width / 2, 1, width), slack=width / 2)
        examples = np.append(cuts, seen[-1])
    elif (seen != seen.round()).any():  # A fraction may come back a little larger than it was.
        cuts = np.array(
            [roundest(*np.linspace(*ends, 5)[1::2].tolist()) for ends in pairwise(seen)]
        )
        cuts = np.where(cuts < seen[1:], cuts, seen[:-1])
    level = bin_by(column.values, cuts).astype(np.uint8)
    bin_of = np.arange(len(cuts) + 1)
    if len(bin_of) > bins:
        rows = np.bincount(level, minlength=len(bin_of))[: len(bin_of)]
        middle = (rows.cumsum() - rows / 2) / (rows.sum() + 1)
        bin_of = np.unique(np.floor(middle * bins), return_inverse=True)[1]
    return BinnedFeature(
        name,
        level,
        np.append(bin_of, bin_of[-1] + 1),
        Numbers(np.append(examples, np.nan)),
        tuple(cuts.tolist()),
        tuple(map(number_label, seen)) if len(seen) <= min(FEW, bins) else (),
        bool(empty.any()),
    )


def _bin_labels(name: str, column: Labels, most: int) -> BinnedFeature:
    counts = np.bincount(column.codes.astype(np.int64) + 1, minlength=len(column.labels) + 1)
    common = np.sort(np.argsort(-counts[1:], kind="stable")[:most])
    common = common[counts[1:][common] > 0]
    level_of = np.append(np.full(len(column.labels), len(common)), len(common) + 1)
    level_of[common] = np.arange(len(common))
    labels = tuple(column.labels[code] for code in common)
    return BinnedFeature(
        name,
        level_of.astype(np.uint8)[column.codes],
        np.arange(len(common) + 2),
        Labels(np.append(np.arange(len(common) + 1), -1), (*labels, "\0any other")),
        values=labels,
        has_empty=bool(counts[0]),
    )


def leaves(tree: Tree, branch: Branch = ()) -> Iterator[tuple[Branch, int]]:
    """The way to each leaf, with the leaf's arm."""
    if isinstance(tree, Node):
        yield from leaves(tree.yes, (*branch, (tree.split, True)))
        yield from leaves(tree.no, (*branch, (tree.split, False)))
    else:
        yield branch, tree


def size(tree: Tree) -> int:
    """The number of leaves."""
    return sum(1 for _ in leaves(tree))


def has_idle_split(tree: Tree) -> bool:
    """Whether some split leads to the same arm either way."""
    if not isinstance(tree, Node):
        return False
    return tree.yes == tree.no or has_idle_split(tree.yes) or has_idle_split(tree.no)


def personalises(mixture: Mixture) -> bool:
    """Whether a user's features make any difference to their arm."""
    return any(isinstance(tree, Node) for _, tree in mixture)


def passes(split: Predicate, features: Features, rows: Ints) -> Bools:
    """Whether each of `rows` passes the split."""
    feature = features[split.feature]
    return feature.mask(split).take(feature.level.take(rows))


def arms_of(tree: Tree, features: Features, rows: Ints) -> Ints:
    """The arm that the tree gives to each of `rows`."""
    if not isinstance(tree, Node):
        return np.full(len(rows), tree, np.int32)
    yes, no = (arms_of(side, features, rows) for side in (tree.yes, tree.no))
    return no + passes(tree.split, features, rows) * (yes - no)


def splits_in(tree: Tree) -> set[Predicate]:
    """The splits at all of the tree's nodes."""
    return {split for branch, _ in leaves(tree) for split, _ in branch}


def features_read(mixture: Mixture) -> set[str]:
    """The names of the features that any of the trees splits on."""
    return {split.feature for _, tree in mixture for split in splits_in(tree)}
