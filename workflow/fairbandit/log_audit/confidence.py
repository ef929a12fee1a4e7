"""How sure a verdict must be.

*Unfair* is said if any gap is shown to be past τ, so those intervals must all hold together. *Fair*
is said only if every gap is shown to be within τ, so each may be tested alone, from either side
(Berger 1982). Either is then wrong at most α of the time.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats
from fairbandit.log_audit.estimates import Contrast
from fairbandit.log_audit.intervals import ALPHA, Interval, at_any_time

FAIR, UNFAIR, CANNOT_TELL = "fair", "unfair", "cannot tell"
FOR_GROUPS, FOR_PROFILES, FOR_SUBGROUPS = 0.8 * ALPHA, 0.1 * ALPHA, 0.1 * ALPHA
EACH_SIDE = 2 * ALPHA  # An interval at this level is two one-sided tests at α.
_ROUNDING = 1 + 1e-9  # A factor, so that it is the same in any unit.


@dataclass(frozen=True)
class Confidence:
    rows: int
    monitor: bool  # Whether the log is looked at again and again as it grows.

    def level(self, alpha: float) -> float:
        return at_any_time(alpha, self.rows) if self.monitor else alpha

    def together(
        self, gaps: Contrast, among: Bools, alpha: float, rng: np.random.Generator
    ) -> Interval:
        """Intervals of which those `among` all hold at once."""
        if self.monitor:
            return gaps.interval(self.level(alpha / max(1, int(among.sum()))))
        return gaps.interval(gaps.level_for_all(among, alpha, rng))


def verdicts(near: Floats | float, far: Floats | float, tau: float) -> NDArray[np.str_]:
    """The verdict on each gap whose size is shown to be at least `near` and at most `far`."""
    tau *= _ROUNDING
    return np.where(near > tau, UNFAIR, np.where(far <= tau, FAIR, CANNOT_TELL))


def zeroed(interval: Interval, where: Bools) -> Interval:
    """For the difference of something with itself, which has no error."""
    return Interval(*(np.where(where, 0.0, part) for part in vars(interval).values()))
