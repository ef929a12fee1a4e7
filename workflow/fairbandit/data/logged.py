"""A log, binned."""

from dataclasses import dataclass

import numpy as np

from fairbandit.causal.model import Sample, Space
from fairbandit.data.counts import Counts
from fairbandit.support.arrays import Ints


@dataclass(frozen=True)
class Log:
    space: Space
    rows: Sample
    dropped: dict[str, int]  # Rows, by cause.

    @property
    def users(self) -> Counts:
        return self._counts(self.space.roles.users, self.space.profiles, self.rows.profile)

    @property
    def items(self) -> Counts:
        return self._counts(self.space.roles.arms, self.space.arms, self.rows.arm)

    def _counts(self, names: tuple[str, ...], codes: Ints, which: Ints) -> Counts:
        variables = tuple(self.space.variables[name] for name in names)
        return Counts(variables, codes, np.bincount(which, minlength=len(codes)), self.dropped)
