"""Fixed-sample intervals that stay honest when the reward is rare or a cell is thin."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betaincinv, ndtri

from fairbandit.arrays import Floats, Ints, ratio, total

Span = tuple[float, float]
ALPHA = 0.05


@dataclass(frozen=True)
class Interval:
    value: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Moments:
    """Weighted rewards by cell. `size` is the effective number of rows (Kish 1965)."""

    size: Floats
    mean: Floats
    variance: Floats

    @classmethod
    def of(cls, cell: Ints, cells: int, reward: Floats, weight: Floats) -> Self:
        mass = total(cell, weight, cells)
        mean = ratio(
            total(cell, weight * reward, cells),
            mass,
            float(np.mean(reward)) if len(reward) else 0.0,
        )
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
        mean, variance = np.clip((self.mean - low) / length, 0, 1), self.variance / length**2
        upper, lower = (_upper_end(self.size, m, variance, alpha / 2) for m in (mean, 1 - mean))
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


@dataclass(frozen=True)
class Estimate:
    """A value whose errors combine with those of independent ones (Zou and Donner 2008).

    Sampling errors add in quadrature. What no row was seen for is not random, and adds in full.
    """

    value: Floats
    below: Floats  # Squared distances to the interval's ends.
    above: Floats
    blind_below: Floats
    blind_above: Floats

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value,
            self.below + other.above,
            self.above + other.below,
            self.blind_below + other.blind_above,
            self.blind_above + other.blind_below,
        )

    def at_arm(self, arm: int) -> "Estimate":
        return Estimate(*(part[..., [arm]] for part in vars(self).values()))

    @property
    def interval(self) -> Interval:
        low = self.value - np.sqrt(self.below) - self.blind_below
        return Interval(self.value, low, self.value + np.sqrt(self.above) + self.blind_above)


def normal_quantile(alpha: float) -> float:
    return float(ndtri(1 - alpha / 2))
