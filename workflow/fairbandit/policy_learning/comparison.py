"""Policies' mean rewards on a log, each labelled with how it was found."""

import math
from dataclasses import dataclass

from fairbandit.arrays import Floats, Ints

LOGGED = "logged policy"
SINGLE = "best single arm"
PERSONAL = "best arm per profile"
BEST_FAIR = "best fair arm per profile"
RECOMMENDED = "recommended rules"
FITTED, REPLAY, ROBUST = "fitted model", "replay", "doubly robust"


@dataclass(frozen=True)
class Valuation:
    policy: str
    tau: float | None  # None for a policy that does not depend on it.
    method: str  # FITTED, REPLAY or ROBUST
    group: str | None  # None for everyone.
    value: float = math.nan  # NaN for a replay that is withheld, or that matched no row.
    low: float = math.nan
    high: float = math.nan
    rows: int | None = None  # The held-out rows behind a replay.


@dataclass(frozen=True)
class Comparison:
    rows: tuple[Valuation, ...]
    expected: Floats  # (profiles,) the fitted mean reward of the recommended arm
    fair_arm: dict[float, Ints]  # By τ, each profile's best arm of those that the fit calls fair.
    withheld: str | None  # Why some replays have no figure.

    def find(
        self, policy: str, method: str, tau: float | None = None, group: str | None = None
    ) -> Valuation:
        key = policy, method, tau, group
        return next(row for row in self.rows if (row.policy, row.method, row.tau, row.group) == key)

    def replayed(self, group: str | None = None) -> list[Valuation]:
        """The replays of the study's own policies. The guarded ones have a `tau`."""
        fixed = LOGGED, SINGLE, PERSONAL, BEST_FAIR
        rows = (row for row in self.rows if (row.method, row.group) == (REPLAY, group))
        return [row for row in rows if row.policy not in fixed]
