"""Confidence bounds for the mean reward of one cell, and for weighted sums of such means.

The paper's interval is μ̂ ± sqrt(2 ln(1/δ) / N), which assumes σ = 1. The calibrated ones are
confidence sequences: they use the study's own σ, and hold for all cells and rounds together.
"""

import math

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState, Record, Settings

# ρ of the joint bound, which is then tightest at a few hundred visits. Any ρ > 0 is valid.
JOINT_PRIOR = 32.0


@inner
def round_factor(policy: PolicyState) -> float:
    """What multiplies every half-width in this round: Eq. 6's sqrt(2 ln(1/δ)), or else 1."""
    settings = policy.settings
    if settings.calibrated:
        return 1.0
    log_delta = settings.log_delta if settings.log_delta > 0 else 2 * math.log(policy.clock[0])
    return math.sqrt(2 * log_delta)


@inner
def refresh(settings: Settings, cell: Record) -> None:
    """Bring all that follows from a cell's count and total up to date (Eq. 7)."""
    count = cell.count
    cell.spread = settings.sigma / math.sqrt(max(1.0, count))
    cell.centre = cell.mean = cell.total / max(1.0, count)
    if not settings.calibrated:
        cell.below = cell.above = cell.spread
    elif count == 0:
        cell.centre = settings.highest
        cell.below = cell.above = 0.0
    elif settings.needs_intervals:
        if settings.binary:
            cell.above = rate_limit(cell.total, count, settings.cell_level) - cell.mean
            cell.below = cell.mean - 1 + rate_limit(count - cell.total, count, settings.cell_level)
        else:
            cell.below = cell.above = settings.sigma * normal_mixture(count, settings.cell_level)
        if settings.joint:
            cell.variance = (count + JOINT_PRIOR) / count**2
            cell.penalty = math.log1p(count / JOINT_PRIOR)


@inner
def normal_mixture(count: float, level: float) -> float:
    """The half-width that holds at all times, for σ = 1 (Howard et al. 2021, with ρ = 1)."""
    return math.sqrt((count + 1) * (math.log(count + 1) + 2 * level)) / count


@inner
def ellipsoid_radius(variance: float, penalty: float, level: float) -> float:
    """How far a weighted sum of several means can be off, for all weights and at all times.

    A mean of N draws with summed variance V adds weight² (V + ρ) / N² to `variance`, and
    ln(1 + V / ρ) to `penalty`: a normal mixture (Abbasi-Yadkori et al. 2011), and Cauchy-Schwarz.
    """
    return math.sqrt(variance * (penalty + 2 * level))


@inner
def rate_limit(wins: float, count: float, level: float) -> float:
    """The highest rate of a 0/1 reward that holds at all times (Robbins 1970).

    A rate is ruled out once the data are e^level times likelier under a uniform mixture of all
    rates. The log of that ratio is convex in the log-odds, so after its first step Newton's
    method stays outside the interval: stopping early is still valid.
    """
    if wins >= count:
        return 1.0
    mixture = math.lgamma(wins + 1) + math.lgamma(count - wins + 1) - math.lgamma(count + 2)
    odds = math.log((wins + 1) / (count - wins))
    odds += math.sqrt(2 * (level + 2) * (1 / (wins + 1) + 1 / (count - wins)))
    for _ in range(30):
        excess = count * math.log1p(math.exp(odds)) - wins * odds + mixture - level
        step = excess / (count / (1 + math.exp(-odds)) - wins)
        odds -= step
        if abs(step) < 1e-5:
            break
    return 1 / (1 + math.exp(-odds))


@inner
def greedy_fill(values: Floats, count: int, chance: Floats, first: int, own: float) -> float:
    """Return the largest Σ k(b') values[b'] with Σ k = 1 and k ≤ chance / own. It uses up `values`.

    This is an end of the sharp range over a user's twins; `causal.counterfactual` has the theory.
    """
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
