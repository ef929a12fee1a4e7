"""A column of a log as models and tests see it: as numbers, in a few levels, or value by value."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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

    @property
    def width(self) -> int:
        """The columns of `standardised`."""
        return 1 + self._scaling[2]

    def standardised(self, rows: Ints) -> NDArray[np.float32]:
        """(rows, width) a number within six standard deviations of 0, and a flag if it is blank."""
        assert self.amounts is not None
        centre, scale, has_blanks = self._scaling
        standard = np.clip((self.amounts[rows] - centre) / scale, -6, 6).astype(np.float32)
        if not has_blanks:
            return standard[:, None]
        return np.column_stack([np.nan_to_num(standard), np.isnan(standard)])

    @cached_property
    def _scaling(self) -> tuple[float, float, bool]:
        """The centre and scale of all but the extremes, which would squeeze the rest to a point."""
        assert self.amounts is not None
        is_blank = np.isnan(self.amounts)
        if not len(known := self.amounts[:_LEADING][~is_blank[:_LEADING]]):
            return 0.0, 1.0, True
        middle = np.clip(known, *np.quantile(known, [0.005, 0.995], method="nearest"))
        size = float(abs(middle).max()) or 1.0
        centre, scale = (float(f(middle / size) * size) for f in (np.mean, np.std))
        return centre, scale or size, bool(is_blank.any())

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
