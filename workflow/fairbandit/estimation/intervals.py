"""Confidence intervals, and the one for a bounded mean that stays honest when rewards are rare."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from fairbandit.arrays import Floats, ratio

Span = tuple[float, float]
ALPHA = 0.05
# ρ² of the normal mixture. It tunes the width and not the validity, and must never change while a
# log is watched. This value is tightest near 5,000 rows.
_MIXTURE = 8 / 5000


@dataclass(frozen=True)
class Interval:
    """Estimates with their confidence bounds, as arrays of one shape."""

    value: Floats
    low: Floats
    high: Floats

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.value[index], self.low[index], self.high[index])

    @property
    def least_size(self) -> Floats:
        """The lower confidence bound on the absolute value; negative if the interval holds 0."""
        return np.maximum(self.low, -self.high)

    @property
    def greatest_size(self) -> Floats:
        """The upper confidence bound on the absolute value."""
        return np.maximum(self.high, -self.low)


def normal_quantile(alpha: float) -> float:
    """The half-width of a two-sided normal interval, in standard errors."""
    return float(-ndtri(alpha / 2))


def exact_distance(
    rows: Floats, variance: Floats, ahead: Floats, behind: Floats, alpha: float
) -> Floats:
    """How far one end of a two-sided interval lies from the mean of `rows` bounded values.

    The values have this `variance`, and reach `ahead` of their mean on the side in question, and
    `behind` it on the other. One more row is imagined at the far end, and the bound is a quantile
    of the beta law with the mean and variance of the Bayesian bootstrap. For values of 0 or 1 that
    is Clopper and Pearson's exact interval; for others, an approximation of Gaffke's.
    """
    length = ahead + behind
    mean, variance = ratio(behind, length), ratio(variance, length**2)
    centre = (rows * mean + 1) / (rows + 1)
    spread = rows * (variance + (1 - mean) ** 2 / (rows + 1)) / (rows + 1)
    is_at_end = (spread <= 0) | (centre >= 1)
    strength = np.maximum(ratio(centre * (1 - centre) * (rows + 2), spread) - 1, 1e-9)
    centre = np.where(is_at_end, 0.5, centre)
    end = betaincinv(centre * strength, (1 - centre) * strength, 1 - alpha / 2)
    return np.asarray(length * np.maximum(0, np.where(is_at_end, 1.0, end) - mean))


def share_interval(count: Floats, out_of: Floats, alpha: float) -> Interval:
    """Clopper and Pearson's two-sided interval for each `count` of `out_of`."""
    share = ratio(count, out_of)
    variance = share * (1 - share)
    below = exact_distance(out_of, variance, share, 1 - share, alpha)
    above = exact_distance(out_of, variance, 1 - share, share, alpha)
    return Interval(share, share - below, share + above)


def sequential_level(alpha: float, rows: int) -> float:
    """The level to use in place of `alpha`, for an interval that holds however often one looks.

    It gives the asymptotic confidence sequence of Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas
    (2024), in the form that also holds for each side alone at `alpha` / 2.
    """
    time = rows * _MIXTURE
    errors = np.sqrt(2 * (1 + 1 / time) * np.log1p(np.sqrt(time + 1) / alpha))
    return max(float(2 * ndtr(-errors)), 1e-14)  # Less would round 1 − α to 1.
