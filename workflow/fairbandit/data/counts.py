"""Binned data: all that the steps after binning know of a file."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Ints, distinct
from fairbandit.causal.network import Variable
from fairbandit.data.binning import Binning


@dataclass(frozen=True)
class Counts:
    """How often each combination of levels occurs in a table of users or items."""

    binnings: tuple[Binning, ...]
    codes: Ints  # (combinations, variables), sorted; only those that occur
    counts: Ints  # (combinations,)
    dropped: dict[str, int]  # Rows, by cause.

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(binning.variable for binning in self.binnings)

    def labelled(self) -> list[tuple[dict[str, str], int]]:
        """Each combination's labels, with its count."""
        variables = self.variables
        return [
            ({v.name: v.levels[code] for v, code in zip(variables, codes, strict=True)}, count)
            for codes, count in zip(self.codes, self.counts.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Tables:
    users: Counts
    items: Counts


def count_combinations(
    binnings: Sequence[Binning], columns: Sequence[Ints], dropped: dict[str, int]
) -> Counts:
    """From the rows' codes, a column for each of `binnings`."""
    codes, which = distinct(np.array(columns).T)
    return Counts(tuple(binnings), codes, np.bincount(which), dropped)
