"""Shifts of a reward's table: a direct effect of S, and its modification by arm and by profile.

A reward's table has a free mean for each combination of its parents, so one more parent costs a
great deal of marginal likelihood. A small effect of S is then left out, and every gap is 0. Or a
feature that only moves that effect is left out, and every arm gets the average gap. A shift costs
far less, as it has one number for each group or value. So, each with a prior probability of a half:

- Where S is not a parent of the reward, it shifts each group's means, by normal amounts with the
  prior variance of a mean. That is a `Modifier` with a single row, whose values are the groups.
- Where S acts, a feature that the table does not already cross with it is a *modifier*. It shifts
  each group's mean at each of its values, by normal amounts that vary the gap by its own size.

The shifts are fitted to the table's residuals, one feature at a time and with a normal likelihood.
That approximates their posterior, and leaves the weights of the graphs as they were.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fairbandit.arrays import Floats


@dataclass(frozen=True)
class Modifier:
    """The posterior of one feature's shifts. Each group also has a level, with a flat prior."""

    precision: Floats  # (groups, values) of the mean residual, which is positive
    residual: Floats  # (groups, values) the mean residual
    variance: float  # of a shift, a priori

    @cached_property
    def probability(self) -> float:
        """The posterior probability that the feature is a modifier."""
        return float(expit(self._log_likelihood(self.variance) - self._log_likelihood(0.0)))

    @property
    def mean(self) -> Floats:
        """(groups, values) the posterior mean of the shifts, given that there are any."""
        weight, level = self._level(self.variance)
        return weight * self.variance * (self.residual - level)

    def draw(self, draws: int, rng: np.random.Generator) -> Floats:
        """Draw (groups, values, draws) shifts, given that the feature is a modifier.

        Those of a group average to 0 over its rows, since the table has that average already.
        """
        weight, level = self._level(self.variance)
        noise = rng.standard_normal((len(level), 1, draws))
        levels = level[..., None] + noise / np.sqrt(weight.sum(axis=1))[:, None, None]
        trust = (weight * self.variance)[..., None]
        shifts = trust * (self.residual[..., None] - levels)
        spread = np.sqrt(self.variance * weight / self.precision)[..., None]
        shifts += spread * rng.standard_normal(shifts.shape)
        share = self.precision / self.precision.sum(axis=1, keepdims=True)
        return np.asarray(shifts - (share[..., None] * shifts).sum(axis=1, keepdims=True))

    def _level(self, variance: float) -> tuple[Floats, Floats]:
        """The precision of each residual about its group's level, and that level's estimate."""
        weight = self.precision / (1 + self.precision * variance)
        return weight, ((weight * self.residual).sum(axis=1) / weight.sum(axis=1))[:, None]

    def _log_likelihood(self, variance: float) -> float:
        weight, level = self._level(variance)
        misfit = (weight * (self.residual - level) ** 2).sum()
        return float(np.log(weight).sum() - np.log(weight.sum(axis=1)).sum() - misfit) / 2
