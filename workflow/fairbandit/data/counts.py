"""Binned data: all that the steps after binning know of a file."""

from dataclasses import dataclass

from fairbandit.causal.network import Variable
from fairbandit.support.arrays import Ints


@dataclass(frozen=True)
class Counts:
    """How often each combination of levels occurs in a table of users or items."""

    variables: tuple[Variable, ...]
    codes: Ints  # (combinations, variables), sorted; only those that occur
    counts: Ints  # (combinations,)
    dropped: dict[str, int]  # Rows, by cause.

    def labelled(self) -> list[tuple[dict[str, str], int]]:
        """Each combination's labels, with its count."""
        return [
            ({v.name: v.levels[code] for v, code in zip(self.variables, codes, strict=True)}, count)
            for codes, count in zip(self.codes, self.counts.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Tables:
    users: Counts
    items: Counts
