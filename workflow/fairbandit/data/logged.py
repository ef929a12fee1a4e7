"""A log's rows, as they were read and as they are binned."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct
from fairbandit.causal.model import Roles, Sample, Space, describe
from fairbandit.causal.network import Variable
from fairbandit.data.binning import Binning
from fairbandit.data.counts import Counts, count_combinations
from fairbandit.data.rows import DroppedRows
from fairbandit.data.truth import make_space
from fairbandit.io.table import Column, Places, Wanted


@dataclass(frozen=True)
class Log:
    """Rows are in the source's order, on which no code depends. Codes are as narrow as they fit."""

    roles: Roles
    sensitive: tuple[str, ...]  # The first is that of `roles`.
    raw: dict[str, Column]  # The user features, before any rule.
    wanted: dict[str, Wanted]  # How to read the user features of other rows alike.
    binnings: dict[str, Binning]  # Of users, arms and mediators.
    codes: dict[str, Ints]  # (rows,) each; an empty cell has a level too
    arms: Ints  # (arms, arm features) the arms that occur; one, if there are no such features
    arm: Ints  # (rows,) position in `arms`
    reward: Floats  # (rows,) NaN where it is blank and the study does not say what that means
    success: str | None  # The label that counts as 1.
    filled: int  # Blank rewards that `reward.blank` gave a number.
    propensity: Floats | None  # (rows,) above 0 and at most 1
    cluster: Ints | None  # (rows,) from 0
    places: Places
    dropped: dict[str, int]  # Rows, by cause.
    losses: tuple[DroppedRows, ...]
    cautions: tuple[str, ...]  # What a reader of the verdict must know about the rows.

    def __len__(self) -> int:
        return len(self.reward)

    @property
    def variables(self) -> dict[str, Variable]:
        return {name: binning.variable for name, binning in self.binnings.items()}

    def arm_labels(self, arm: int) -> dict[str, str]:
        pairs = zip(self.roles.arms, self.arms[arm], strict=True)
        return {name: self.binnings[name].variable.levels[code] for name, code in pairs}

    def arm_name(self, arm: int) -> str:
        return describe(self.arm_labels(arm))

    def profiled(self, users: Collection[str] | None = None) -> tuple[Space, Sample]:
        """The profiles of `users`, or of all user features, and the rows that have a reward."""
        roles = self.roles
        if users is not None:
            listed = (name for name in roles.users if name in users or name == roles.sensitive)
            roles = replace(roles, users=tuple(listed))
        profiles, profile = distinct(np.array([self.codes[name] for name in roles.users]).T)
        space = make_space(roles, self.variables, profiles, self.arms)
        mediators = {name: self.codes[name].astype(np.int32) for name in roles.mediators}
        rows = Sample(profile.astype(np.int32), self.arm, mediators, self.reward, self.propensity)
        blank = np.isnan(self.reward)
        return space, rows.take(~blank) if blank.any() else rows

    @property
    def users(self) -> Counts:
        names = self.roles.users
        return count_combinations(
            [self.binnings[name] for name in names],
            [self.codes[name] for name in names],
            self.dropped,
        )

    @property
    def items(self) -> Counts:
        binnings = tuple(self.binnings[name] for name in self.roles.arms)
        return Counts(binnings, self.arms, np.bincount(self.arm), self.dropped)
