"""Binned data: all that the steps after binning know of a file."""

from dataclasses import dataclass

from fairbandit.causal.model import Sample, Space
from fairbandit.causal.network import Variable
from fairbandit.support.arrays import Ints


@dataclass(frozen=True)
class Counts:
    """How often each combination of levels occurs in a table of users or items."""

    variables: tuple[Variable, ...]
    codes: Ints  # (combinations, variables), sorted; only those that occur
    counts: Ints  # (combinations,)
    dropped: dict[str, int]  # Rows, by cause.


@dataclass(frozen=True)
class Tables:
    users: Counts
    items: Counts


@dataclass(frozen=True)
class Log:
    space: Space
    rows: Sample
    dropped: dict[str, int]  # Rows, by cause.
