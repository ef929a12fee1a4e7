"""The sharp range of a gap over a user's twins; `causal.counterfactual` has the theory."""

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import inner


@inner
def greedy_fill(values: Floats, count: int, chance: Floats, first: int, own: float) -> float:
    """The largest Σ k(b') values[b'] with Σ k = 1 and k ≤ chance / own. It uses up `values`."""
    result, left = 0.0, 1.0
    for _ in range(count):
        top = 0
        for twin in range(1, count):
            top = twin if values[twin] > values[top] else top
        share = min(left, chance[first + top] / max(own, 1e-200))
        result, left = result + share * values[top], left - share
        if left <= 0:
            break
        values[top] = -np.inf
    return result
