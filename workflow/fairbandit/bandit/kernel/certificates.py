"""What the data so far prove about an option's counterfactual discrepancy Δ."""

import math
from typing import Any

import numpy as np

from fairbandit.bandit.kernel.indices import average_over_cells
from fairbandit.bandit.kernel.intervals import ellipsoid_radius
from fairbandit.bandit.kernel.jit import inner, signed
from fairbandit.bandit.kernel.layout import UNBOUNDED, PolicyState
from fairbandit.bandit.kernel.twins import greedy_fill


@inner
def tight_bounds(
    policy: PolicyState, profile: int, option: int, factor: float, luck: float
) -> tuple[float, float]:
    """The most and the least that |Δ| can be, against the other group for which it is largest.

    With `luck` above 0, the first is instead what this bound comes to if the estimate is off by
    that many standard errors in the option's favour: a guess, fit only to choose what to explore.
    """
    if policy.settings.robust:
        held = held_for(policy, profile, option)
        far, near = held.guess - luck * held.error if luck else held.far, held.near
    else:
        far, near = _trusting_bounds(policy, profile, option, factor, luck)
    first = policy.menu.option_start[policy.menu.kind[profile]]
    declared = policy.contrasts.declared[first + option]
    return min(far, declared), min(near, declared)


@inner
def held_for(policy: PolicyState, profile: int, option: int) -> Any:
    """The certificate that a robust policy holds for an option."""
    first, ledger = policy.menu.option_start[policy.menu.kind[profile]], policy.ledger
    return ledger.held[ledger.standing[profile], ledger.option_class[first + option]]


@inner
def _trusting_bounds(
    policy: PolicyState, profile: int, option: int, factor: float, luck: float
) -> tuple[float, float]:
    """The bounds if the policy's graph and probabilities are true."""
    contrasts, scratch = policy.contrasts, policy.scratch
    far, near = 0.0, 0.0
    for other in range(contrasts.views.shape[1]):
        view = contrasts.views[profile, other]
        first = signed(contrasts.twin_start[view])
        twins = signed(contrasts.twin_start[view + 1]) - first
        low = high = 0.0
        for twin in range(twins):
            contrast = contrasts.twin_contrast[first + twin] + option
            low, high = _contrast_range(policy, contrast, factor, luck)
            scratch.low[twin], scratch.high[twin] = -low, high
        if twins > 1:
            chance, own = contrasts.twin_chance, contrasts.own[profile]
            low = -greedy_fill(scratch.low, twins, chance, first, own)
            high = greedy_fill(scratch.high, twins, chance, first, own)
        far, near = max(far, high, -low), max(near, low, -high)
    return far, near


@inner
def _contrast_range(
    policy: PolicyState, contrast: int, factor: float, luck: float
) -> tuple[float, float]:
    """The ends of Σ q_w μ_w: cell by cell, and with `joint` also for the sum as a whole."""
    contrasts, settings, at = policy.contrasts, policy.settings, np.uint64(contrast)
    low = high = 0.0  # Of the cells seen,
    blind_low = blind_high = 0.0  # and of the others, which span the range.
    estimate = variance = penalty = squares = 0.0
    for term in range(contrasts.term_start[at], contrasts.term_start[at + np.uint64(1)]):
        weight, cell = contrasts.term_weight[term], policy.cells[contrasts.term_cell[term]]
        if cell.count == 0:
            blind_low += min(weight * settings.lowest, weight * settings.highest)
            blind_high += max(weight * settings.lowest, weight * settings.highest)
            continue
        lower = _clipped(policy, cell.mean - settings.alpha_c * factor * cell.below)
        upper = _clipped(policy, cell.mean + settings.alpha_c * factor * cell.above)
        low += min(weight * lower, weight * upper)
        high += max(weight * lower, weight * upper)
        if settings.joint or luck:
            estimate += weight * cell.mean
            variance += weight**2 * cell.variance
            penalty += cell.penalty
            squares += (weight * cell.spread) ** 2
    if luck:
        radius = luck * math.sqrt(squares)
        return estimate + radius + blind_high, estimate - radius + blind_low
    if settings.joint:
        radius = ellipsoid_radius(variance, penalty, settings.joint_level)
        radius *= settings.alpha_c * settings.sigma
        low, high = min(max(low, estimate - radius), high), max(min(high, estimate + radius), low)
    return low + blind_low, high + blind_high


@inner
def plausible_luck(policy: PolicyState) -> float:
    """Grows as in the law of the iterated logarithm, so an arm given up too soon is tried again."""
    return math.sqrt(2 * math.log(math.log(policy.clock[0] + 15)))


@inner
def _clipped(policy: PolicyState, value: float) -> float:
    return min(max(value, policy.settings.lowest), policy.settings.highest)


@inner
def printed_gap(policy: PolicyState, profile: int, option: int) -> float:
    """Eq. 10, at its largest over Theorem 2's range."""
    contrasts, gap = policy.contrasts, 0.0
    for other in range(contrasts.views.shape[1]):
        view = contrasts.views[profile, other]
        for twin in range(contrasts.twin_start[view], contrasts.twin_start[view + 1]):
            contrast, estimate = contrasts.twin_contrast[twin] + option, 0.0
            for term in range(contrasts.term_start[contrast], contrasts.term_start[contrast + 1]):
                if contrasts.term_cell[term] >= len(policy.cells) - 2:
                    return np.inf  # An unseen twin has no estimate.
                cell = policy.cells[contrasts.term_cell[term]]
                estimate += contrasts.term_weight[term] * cell.mean
            gap = max(gap, abs(estimate))
    return gap


@inner
def printed_bonuses(policy: PolicyState, kind: int, factor: float) -> None:
    """Eq. 12's sqrt(8 ln(1/δ) / N_w), a whole interval's length, for each cell within reach,
    and its average under each option."""
    menu, settings, first = policy.menu, policy.settings, policy.menu.reach_start[kind]
    for i in range(menu.reach_start[kind + 1] - first):
        cell = policy.cells[menu.reach[first + i]]
        if cell.count == 0 and (settings.calibrated or factor == 0):  # At t = 1 the width is 0.
            policy.scratch.cell_bonus[i] = UNBOUNDED
        else:
            policy.scratch.cell_bonus[i] = settings.alpha_c * factor * (cell.below + cell.above)
    average_over_cells(menu, kind, policy.scratch.cell_bonus, policy.scratch.option_bonus)
