"""The interval of one cell of a ledger, and its share of an ellipsoid."""

import math
from typing import Any

import numpy as np

from fairbandit.bandit.kernel.intervals import normal_mixture, rate_limit
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import Scales


@inner
def refresh_cell(scales: Scales, cell: Any) -> None:
    """Bring all that follows from a cell's count, mean and scatter up to date."""
    count, cell.fresh = cell.count, True
    if count == 0:
        cell.lower, cell.upper = scales.lowest, scales.highest
        return
    width = normal_mixture(count, scales.cell_level)
    below = above = scales.sigma * width
    if scales.binary:
        wins = np.rint(cell.mean * count)
        below = cell.mean - 1 + rate_limit(count - wins, count, scales.cell_level)
        above = rate_limit(wins, count, scales.cell_level) - cell.mean
    cell.lower = min(max(cell.mean - scales.alpha_c * below, scales.lowest), scales.highest)
    cell.upper = min(max(cell.mean + scales.alpha_c * above, scales.lowest), scales.highest)
    summed = count * (_adapted_variance(scales, cell, width) if scales.adapts else scales.sigma**2)
    prior = scales.cell_prior * scales.sigma**2
    cell.variance = (summed + prior) / count**2
    cell.penalty = math.log1p(summed / prior) if prior > 0 else 0.0


@inner
def _adapted_variance(scales: Scales, cell: Any, width: float) -> float:
    """What may stand in for σ² in an ellipsoid: a third of the mean squared error, plus two thirds
    of the variance (Delyon 2009). Both are taken at their largest over the cell's interval.

    A reward is a mean within the range plus normal noise, which bounds its variance v and its
    fourth moment. Squares cannot be negative, so their mean is sub-Gaussian on its lower side, with
    that moment: v ≤ squares + reach √v.
    """
    squares = cell.scatter / cell.count + max(cell.upper - cell.mean, cell.mean - cell.lower) ** 2
    lowest, highest = (0.0, 1.0) if scales.binary else (scales.lowest, scales.highest)
    middle = min(max((lowest + highest) / 2, cell.lower), cell.upper)
    variance = scales.noise**2 + (middle - lowest) * (highest - middle)
    if not scales.binary:
        furthest = max(cell.upper - lowest, highest - cell.lower)
        reach = width * math.sqrt(furthest**2 + 6 * scales.noise**2)
        variance = min(variance, (reach + math.sqrt(reach**2 + 4 * squares)) ** 2 / 4)
    return float((squares + 2 * variance) / 3)
