"""The tight guard: certify an option if the whole confidence interval of its gap is within τ.

The gap against one twin is the contrast Σ q_w μ_w, with q_w = P(w | twin, a) − P(w | x, a), so
whatever the user and the twin share cancels. Its upper bound takes each μ_w at the upper end of
its interval where q_w > 0, and at the lower end otherwise. With `joint`, a confidence ellipsoid
also bounds the sum as a whole. Several twins are weighted as in `causal.counterfactual`.
"""

import math

import numpy as np

from fairbandit.bandit.kernel.guards.robust import certificate_for
from fairbandit.bandit.kernel.intervals import ellipsoid_radius, greedy_fill
from fairbandit.bandit.kernel.jit import inner, signed
from fairbandit.bandit.kernel.layout import FORBIDDEN, TOLERANCE, PolicyState
from fairbandit.bandit.kernel.options import (
    highest,
    how_many_reach,
    option_count,
    tie_floor,
)


@inner
def allow_tight(policy: PolicyState, profile: int, factor: float) -> tuple[float, float]:
    """Allows the best certified options. Returns their index, and the best index of all.

    Certificates are the costly part. Starting from the most promising option, one is worked out
    only if its option could still win, and not if it has held since before any data.
    """
    scratch, context_class = policy.scratch, policy.distributions.context_class[profile]
    count, limit = (
        option_count(policy.distributions, context_class),
        policy.settings.tau + TOLERANCE,
    )
    start = how_many_reach(scratch.option_index, count, highest(scratch.option_index, count))[1]
    best = floor = FORBIDDEN
    for step in range(count):
        option = start - step + (count if step > start else 0)
        bounds = scratch.bounds[option]
        scratch.priority[option], bounds.checked = FORBIDDEN, False
        if scratch.option_index[option] < floor:
            continue
        if (
            policy.contrasts.prior[policy.distributions.option_start[context_class] + option]
            > limit
        ):
            bounds.upper, bounds.lower = tight_bounds(policy, profile, option, factor, 0.0)
            bounds.checked = True
            if bounds.upper > limit:
                continue
        scratch.priority[option] = scratch.option_index[option]
        best = max(best, scratch.option_index[option])
        floor = tie_floor(best)
    return best, scratch.option_index[start]


@inner
def tight_bounds(
    policy: PolicyState, profile: int, option: int, factor: float, optimism: float
) -> tuple[float, float]:
    """Return upper and lower confidence bounds of |Δ|, against the group for which it is largest.

    With `optimism` above 0, the first is instead what that bound comes to if the estimate is off by
    so many standard errors in the option's favour. It is fit only to choose what to explore.
    """
    if policy.settings.stores_certificates:
        certificate = certificate_for(policy, profile, option)
        upper, lower = (
            certificate.guess - optimism * certificate.error if optimism else certificate.upper,
            certificate.lower,
        )
    else:
        upper, lower = _plug_in_bounds(policy, profile, option, factor, optimism)
    first = policy.distributions.option_start[policy.distributions.context_class[profile]]
    declared = policy.contrasts.declared[first + option]
    return min(upper, declared), min(lower, declared)


@inner
def _plug_in_bounds(
    policy: PolicyState, profile: int, option: int, factor: float, optimism: float
) -> tuple[float, float]:
    """The bounds if the policy's graph and probabilities are true."""
    contrasts, scratch = policy.contrasts, policy.scratch
    upper, lower = 0.0, 0.0
    for other in range(contrasts.views.shape[1]):
        view = contrasts.views[profile, other]
        first = signed(contrasts.twin_start[view])
        twins = signed(contrasts.twin_start[view + 1]) - first
        low = high = 0.0
        for twin in range(twins):
            contrast = contrasts.twin_contrast[first + twin] + option
            low, high = _contrast_range(policy, contrast, factor, optimism)
            scratch.low[twin], scratch.high[twin] = -low, high
        if twins > 1:
            chance, own = contrasts.twin_chance, contrasts.own[profile]
            low = -greedy_fill(scratch.low, twins, chance, first, own)
            high = greedy_fill(scratch.high, twins, chance, first, own)
        upper, lower = max(upper, high, -low), max(lower, low, -high)
    return upper, lower


@inner
def _contrast_range(
    policy: PolicyState, contrast: int, factor: float, optimism: float
) -> tuple[float, float]:
    """The ends of Σ q_w μ_w: cell by cell, and with `joint` also for the sum as a whole."""
    contrasts, settings, at = policy.contrasts, policy.settings, np.uint64(contrast)
    low = high = 0.0  # Of the cells seen,
    worst_low = worst_high = 0.0  # and of the others, which span the range.
    estimate = variance = penalty = squares = 0.0
    for term in range(contrasts.term_start[at], contrasts.term_start[at + np.uint64(1)]):
        weight, cell = contrasts.term_weight[term], policy.cells[contrasts.term_cell[term]]
        if cell.count == 0:
            worst_low += min(weight * settings.lowest, weight * settings.highest)
            worst_high += max(weight * settings.lowest, weight * settings.highest)
            continue
        lower = _clipped(policy, cell.mean - settings.alpha_c * factor * cell.below)
        upper = _clipped(policy, cell.mean + settings.alpha_c * factor * cell.above)
        low += min(weight * lower, weight * upper)
        high += max(weight * lower, weight * upper)
        if settings.joint or optimism:
            estimate += weight * cell.mean
            variance += weight**2 * cell.variance
            penalty += cell.penalty
            squares += (weight * cell.spread) ** 2
    if optimism:
        radius = optimism * math.sqrt(squares)
        return estimate + radius + worst_high, estimate - radius + worst_low
    if settings.joint:
        radius = ellipsoid_radius(variance, penalty, settings.joint_level)
        radius *= settings.alpha_c * settings.sigma
        low, high = min(max(low, estimate - radius), high), max(min(high, estimate + radius), low)
    return low + worst_low, high + worst_high


@inner
def _clipped(policy: PolicyState, value: float) -> float:
    return min(max(value, policy.settings.lowest), policy.settings.highest)
