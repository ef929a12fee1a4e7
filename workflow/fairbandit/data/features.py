"""A column of a log as models and tests see it: as numbers, in a few levels, or value by value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.data.binning import bin_by, quantile_cuts
from fairbandit.io.table import narrow

# These bound the work, and no guarantee rests on them.
MOST_LEVELS = 64  # The rarest labels beyond this share a level.
_MOST_LABELS, _MOST_FRACTIONS = 30_000, 512  # The values that are told apart one by one.
_LEADING = 200_000  # Rows from which quantiles are taken.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)  # The quartiles, and a level for each tail.


@dataclass(frozen=True)
class Covariate:
    """One column of shuffled rows."""

    codes: Ints  # (rows,) the study's own levels
    amounts: Floats | None = None  # (rows,) the raw numbers, if those levels are only bins of them

    @cached_property
    def levels(self) -> Ints:
        """(rows,) few enough levels for a test of independence."""
        return (
            _commonest(self.codes, MOST_LEVELS) if self.amounts is None else in_bins(self.amounts)
        )

    @property
    def is_coarsened(self) -> bool:
        """Whether `levels` leave out some of what the column says."""
        return self.levels is not self.codes

    @cached_property
    def values(self) -> Ints | None:
        """(rows,) every value of a coarsened column that may name things: a store, or a day."""
        if self.amounts is None:
            return _commonest(self.codes, _MOST_LABELS) if self.is_coarsened else None
        values = np.unique(self.amounts[:_LEADING])
        is_whole = not np.any(np.nan_to_num(values) % 1)
        if len(values) > (_MOST_LABELS if is_whole else _MOST_FRACTIONS):
            return None
        return np.searchsorted(values, self.amounts).astype(np.int16)


def in_bins(values: Floats) -> Ints:
    """(rows,) numbers in at most seven levels: by quartile, the two tails, and the missing."""
    return bin_by(values, quantile_cuts(values[:_LEADING], _QUANTILES))


def _commonest(codes: Ints, most: int) -> Ints:
    if codes.max() < most:
        return codes
    rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return narrow(np.minimum(rank, most - 1), most)[codes]
