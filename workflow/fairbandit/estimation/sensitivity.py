"""Sensitivity to an unmeasured confounder.

An estimate is a sum of rewards times weights, its Riesz representer. A confounder that explains a
share c_y of the reward's residual variance σ², and a share c_d of the weights' mean square ν²,
biases it by at most

    σ ν √(c_y c_d / (1 − c_d))

(Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, "Long Story Short").
"""

import math

import numpy as np

from fairbandit.arrays import Floats, Ints, centred


def robustness_value(bias: float, residual: Floats, representer: Floats) -> float:
    """The c_y = c_d at which a confounder could cause this `bias`. A blank residual is left out."""
    scale = float(np.nanmean(residual**2) * np.mean(representer**2))
    if not math.isfinite(bias) or not scale > 0:
        return math.nan
    squared = bias**2 / scale
    return (math.sqrt(squared**2 + 4 * squared) - squared) / 2


def explained_share(values: Floats, levels: Ints, given: Ints) -> float:
    """The adjusted partial R² of a feature's `levels` for `values`, within the cells `given`."""
    before = centred(values, given)
    after, count = centred(before, levels), np.count_nonzero(np.bincount(levels))
    if not before.any() or count >= len(values):
        return 0.0
    left = after @ after / (before @ before) * (len(values) - 1) / (len(values) - count)
    return max(0.0, 1 - float(left))
