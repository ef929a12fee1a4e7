"""The yes-or-no questions that a tree may ask of a user's raw features."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.io.table import Labels, Numbers

FEW = 10  # A numeric feature with so few values is also asked whether it equals each.
MOST_BINS = 32
_MOST_LEVELS = 250
_SAMPLED = 100_000  # Rows from which the cuts are placed.


@dataclass(frozen=True)
class Graded:
    """A feature in *levels*, which are fine, and in *bins* of levels, which the search uses.

    A number's level is the first of `cuts` that it does not exceed; a label's is its place in
    `labels`. Two levels follow: all the rest, and then the empty cells.
    """

    name: str
    level: NDArray[np.uint8]  # (rows,)
    bin_of: Ints  # (levels,)
    cuts: tuple[float, ...] = ()
    labels: tuple[str, ...] | None = None  # None for numbers.
    values: tuple[float, ...] = ()  # Every value of a numeric feature that has few.
    has_empty: bool = False

    @property
    def levels(self) -> int:
        return len(self.bin_of)

    @property
    def bins(self) -> int:
        return int(self.bin_of[-1]) + 1


@dataclass(frozen=True)
class Question:
    """Is the user's level one of `levels`?"""

    feature: int
    test: Literal["at most", "one of", "empty"]
    levels: frozenset[int]

    def mask(self, feature: Graded) -> Bools:
        """(levels,)"""
        mask = np.zeros(feature.levels, bool)
        mask[list(self.levels)] = True
        return mask


def graded(name: str, column: Numbers | Labels, bins: int) -> Graded:
    if isinstance(column, Labels):
        return _from_labels(name, column, 2 * bins)
    values = column.values
    empty = np.isnan(values)
    known = values[~empty] if empty.any() else values
    seen = np.unique(sample := np.sort(known[:: len(known) // _SAMPLED + 1]))
    if len(seen) <= _MOST_LEVELS:  # The sample may have missed a rare value.
        seen = np.unique(known)
    cuts = seen[:-1] if len(seen) <= _MOST_LEVELS else _round_cuts(sample)
    level = np.where(empty, len(cuts) + 1, np.searchsorted(cuts, values)).astype(np.uint8)
    bin_of = np.arange(len(cuts) + 1)
    if len(bin_of) > bins:
        rows = np.bincount(level, minlength=len(bin_of))[: len(bin_of)]
        middle = (rows.cumsum() - rows / 2) / (rows.sum() + 1)
        bin_of = np.unique(np.floor(middle * bins), return_inverse=True)[1]
    few = tuple(seen.tolist()) if len(seen) <= min(FEW, bins) else ()
    bin_of = np.append(bin_of, bin_of[-1] + 1)
    return Graded(name, level, bin_of, tuple(cuts.tolist()), None, few, bool(empty.any()))


def questions_of(index: int, feature: Graded) -> list[Question]:
    """Every way to part the feature's bins by one cut, by one value, or by being empty."""
    empty, found = feature.levels - 1, []
    singles = len(feature.labels or feature.values)
    # Of two values, asking for one is asking for the other.
    is_pair = singles == 2 and not feature.has_empty
    found += [Question(index, "one of", frozenset([at])) for at in range(is_pair, singles)]
    if feature.labels is None and not is_pair:
        for last in np.flatnonzero(np.diff(feature.bin_of[:-1])):
            below = frozenset(range(last + 1))
            found.append(Question(index, "at most", below))
            if feature.has_empty:
                found.append(Question(index, "at most", below | {empty}))
    if feature.has_empty:
        found.append(Question(index, "empty", frozenset([empty])))
    return found


def _from_labels(name: str, column: Labels, most: int) -> Graded:
    """Only the commonest labels can be asked for."""
    counts = np.bincount(column.codes.astype(np.int64) + 1, minlength=len(column.labels) + 1)
    common = np.sort(np.argsort(-counts[1:], kind="stable")[:most])
    common = common[counts[1:][common] > 0]
    level_of = np.append(np.full(len(column.labels), len(common)), len(common) + 1)
    level_of[common] = np.arange(len(common))
    return Graded(
        name,
        level_of.astype(np.uint8)[column.codes],
        np.arange(len(common) + 2),
        labels=tuple(column.labels[code] for code in common),
        has_empty=bool(counts[0]),
    )


def _round_cuts(ordered: Floats) -> Floats:
    """A cut in each of many equal shares of the values, with as few digits as that allows."""
    ends = ordered[np.linspace(0, len(ordered) - 1, _MOST_LEVELS).astype(int)].tolist()
    cuts = {_roundest(low, high) for low, high in pairwise(ends)}
    return np.array(sorted(cuts - {ends[-1]}))


def _roundest(low: float, high: float) -> float:
    if low <= 0 <= high:
        return 0.0
    coarsest = -math.floor(math.log10(max(-low, high)))
    for digits in range(coarsest, coarsest + 16):
        if low <= (candidate := round(low / 2 + high / 2, digits)) <= high:
            return candidate
    return low
