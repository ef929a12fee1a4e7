"""Fixed-sample intervals that stay honest when the reward is rare or a cell is thin."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from fairbandit.arrays import Floats, Ints, ratio, total

Span = tuple[float, float]
ALPHA = 0.05
_MIXTURE = 8 / 5000  # ρ², fixed for good: tightest at 5,000 rows, and little wider at millions.


@dataclass(frozen=True)
class Interval:
    value: Floats
    low: Floats
    high: Floats

    @property
    def near(self) -> Floats:
        """The least that the size can be; below 0 if the interval holds 0."""
        return np.maximum(self.low, -self.high)

    @property
    def far(self) -> Floats:
        """The most that the size can be."""
        return np.maximum(self.high, -self.low)


@dataclass(frozen=True)
class Moments:
    """Weighted rewards by cell. `size` is the effective number of rows (Kish 1965)."""

    size: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, cell: Ints, cells: int, reward: Floats, weight: Floats) -> Self:
        mass = total(cell, weight, cells)
        overall = float(np.mean(reward)) if len(reward) else 0.0
        mean = ratio(total(cell, weight * reward, cells), mass, empty=overall)
        squared_mass = total(cell, weight**2, cells)
        variance = ratio(total(cell, (weight * (reward - mean[cell])) ** 2, cells), squared_mass)
        return cls(ratio(mass**2, squared_mass), mean, variance)

    def interval(self, span: Span, alpha: float = ALPHA) -> Interval:
        """A two-sided interval for each cell's mean, for rewards within `span`.

        Each end adds one row at that end of the span, and takes a quantile of the beta law with
        the mean and variance of the Bayesian bootstrap. For a 0/1 reward that is Clopper and
        Pearson's exact interval; for others, an approximation of Gaffke's. An empty cell gets
        the whole span.
        """
        low, length = span[0], span[1] - span[0]
        mean = np.clip((self.mean - low) / length, 0, 1)
        variance = self.variance / length**2
        upper = _upper_end(self.size, mean, variance, alpha / 2)
        lower = _upper_end(self.size, 1 - mean, variance, alpha / 2)
        return Interval(self.mean, low + length * (1 - lower), low + length * upper)


def share_interval(count: Floats, out_of: Floats, alpha: float) -> Interval:
    share = ratio(count, out_of)
    return Moments(out_of, share, share * (1 - share)).interval((0.0, 1.0), alpha)


def _upper_end(size: Floats, mean: Floats, variance: Floats, tail: float) -> Floats:
    centre = (size * mean + 1) / (size + 1)
    spread = size * (variance + (1 - mean) ** 2 / (size + 1)) / (size + 1)
    open_ended = (spread <= 0) | (centre >= 1)
    strength = np.maximum(ratio(centre * (1 - centre) * (size + 2), spread) - 1, 1e-9)
    centre = np.where(open_ended, 0.5, centre)
    return np.where(
        open_ended, 1.0, betaincinv(centre * strength, (1 - centre) * strength, 1 - tail)
    )


def normal_quantile(alpha: float) -> float:
    return float(ndtri(1 - alpha / 2))


def at_any_time(alpha: float, rows: int) -> float:
    """The level to use in place of `alpha`, for an interval that holds however often one looks.

    It gives the normal mixture of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas (2024), in the
    form that also holds for each side alone at `alpha` / 2.
    """
    time = rows * _MIXTURE
    errors = np.sqrt(2 * (1 + 1 / time) * np.log1p(np.sqrt(time + 1) / alpha))
    return max(float(2 * ndtr(-errors)), 1e-14)  # Less would round 1 − α to 1.
