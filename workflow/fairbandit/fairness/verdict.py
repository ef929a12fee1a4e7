"""Fair, unfair or cannot tell: how sure a verdict must be, and how many rows would settle one.

*Unfair* is said if any gap is shown to be past τ, so those intervals must all hold together. *Fair*
is said only if every gap is shown to be within τ, so each may be tested alone, from either side
(Berger 1982). Either is then wrong at most α of the time.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from fairbandit.arrays import Bools, Floats
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA, normal_quantile, sequential_level

FAIR, UNFAIR, CANNOT_TELL = "fair", "unfair", "cannot tell"
# The three ways to be found unfair share α. The groups get most, since an answer leads with them.
FOR_GROUPS, FOR_STRATA, FOR_SUBGROUPS = 0.8 * ALPHA, 0.1 * ALPHA, 0.1 * ALPHA
EACH_SIDE = 2 * ALPHA  # An interval at this level is two one-sided tests at α.
_ROUNDING = 1 + 1e-9  # A factor, so that it is the same in any unit.
_POWER = 0.9  # By convention: the chance of a verdict of fair, given the rows said to be needed.
_MOST_ROWS = 1e13


@dataclass(frozen=True)
class Confidence:
    """The level of a log's intervals, for one look or for any number of them."""

    rows: int
    monitor: bool  # Whether the log is looked at again and again as it grows.

    def level(self, alpha: float) -> float:
        """The level for one interval that should miss with the chance `alpha`."""
        return sequential_level(alpha, self.rows) if self.monitor else alpha

    def simultaneous(
        self, gaps: Estimate, among: Bools, alpha: float, rng: np.random.Generator
    ) -> float:
        """The level for each interval, at which those `among` all hold at once."""
        if self.monitor:
            return self.level(alpha / max(1, int(among.sum())))
        return gaps.simultaneous_level(among, alpha, rng)


def verdicts(least_size: Floats | float, least_tau: Floats | float, tau: float) -> NDArray[np.str_]:
    """The verdict on each gap that is shown to be at least `least_size`, and within `least_tau`."""
    tau *= _ROUNDING
    return np.where(least_size > tau, UNFAIR, np.where(least_tau <= tau, FAIR, CANNOT_TELL))


def rows_needed(low: Floats, high: Floats, error: Floats, now: Confidence, tau: float) -> float:
    """About how many rows would show some gaps to be within `tau`, if they are as estimated.

    Each has the worst-case bounds `low` and `high`, and a standard `error` on the rows of `now`.
    The result has two digits, and is NaN if no number of rows would do.
    """
    if np.maximum(high, -low).max(initial=0) >= tau:
        return math.nan
    low, high, error = low[error > 0], high[error > 0], error[error > 0]

    def power(rows: float) -> float:
        z = normal_quantile(replace(now, rows=int(rows)).level(EACH_SIDE))
        shrunk = error * math.sqrt(now.rows / rows)
        passes = ndtr((tau - high) / shrunk - z) + ndtr((tau + low) / shrunk - z) - 1
        return float(np.prod(np.maximum(passes, 0)))

    fewest, most = 1.05 * now.rows, _MOST_ROWS
    while most > 1.01 * fewest:
        middle = math.sqrt(fewest * most)
        fewest, most = (fewest, middle) if power(middle) >= _POWER else (middle, most)
    if most == _MOST_ROWS:
        return math.nan
    unit: int = 10 ** (math.floor(math.log10(most)) - 1)
    return math.ceil(most / unit) * unit
