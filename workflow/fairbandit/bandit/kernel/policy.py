"""A policy's two verbs. Simulation, replay and stepping by hand all go through them."""

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.certificates import printed_bonuses, printed_gap, tight_bounds
from fairbandit.bandit.kernel.guards import Decision, guarded_choice, only
from fairbandit.bandit.kernel.indices import (
    average_over_cells,
    best_arm,
    posterior_draws,
    upper_confidence_bounds,
)
from fairbandit.bandit.kernel.intervals import refresh, round_factor
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import (
    LINEAR,
    NO_GUARD,
    PRINTED,
    THOMPSON,
    UCB,
    UNIFORM,
    Index,
    Policy,
)
from fairbandit.bandit.kernel.linear import linear_indices, linear_update


@inner
def select(policy: Policy, rng: np.random.Generator, profile: int) -> Decision:
    """Lines 4 to 7 of Algorithm 2; without a guard, line 4 of Algorithm 1."""
    menu, settings, scratch = policy.menu, policy.settings, policy.scratch
    coin = rng.random()
    if settings.rule == UNIFORM:
        return only(int(coin * len(menu.arm_cell)), False)
    kind, factor = menu.kind[profile], round_factor(policy)
    if settings.rule >= LINEAR:
        linear_indices(policy, profile)
    else:
        if settings.rule == UCB:
            upper_confidence_bounds(policy, kind, factor)
        elif settings.rule == THOMPSON:
            posterior_draws(policy, rng, kind)
        average_over_cells(menu, kind, scratch.value, scratch.score)
    if settings.guard == NO_GUARD:
        return only(best_arm(menu, kind, scratch.score, coin)[1], False)
    return guarded_choice(policy, rng, profile, factor, coin)


@inner
def update(policy: Policy, profile: int, arm: int, outcome: int, reward: float) -> None:
    menu = policy.menu
    policy.clock[0] += 1
    if policy.settings.rule >= LINEAR:
        linear_update(policy.ridge, profile, arm, reward)
    elif policy.settings.rule != UNIFORM:
        cell = policy.cells[
            menu.user_cell[profile] + menu.arm_cell[arm] + menu.outcome_cell[outcome]
        ]
        cell.count += 1
        cell.total += reward
        refresh(policy.settings, cell)


@entry
def select_once(policy: Policy, rng: np.random.Generator, profile: int) -> Decision:
    return select(policy, rng, profile)


@entry
def observe(policy: Policy, profile: Index, arm: Index, outcome: Index, reward: Floats) -> None:
    """Update with each of these rounds in turn."""
    for t in range(len(reward)):
        update(policy, signed(profile[t]), signed(arm[t]), signed(outcome[t]), reward[t])


@entry
def refresh_cells(policy: Policy) -> None:
    for cell in range(len(policy.cells)):
        refresh(policy.settings, policy.cells[cell])


@entry
def certified_bound(policy: Policy, profile: int, option: int) -> float:
    """The bound on |Δ| that a guarded policy holds for an option at this moment."""
    menu, scratch = policy.menu, policy.scratch
    kind, factor = menu.kind[profile], round_factor(policy)
    if policy.settings.guard != PRINTED:
        return tight_bounds(policy, profile, option, factor, 0.0)[0]
    printed_bonuses(policy, kind, factor)
    average_over_cells(menu, kind, scratch.value, scratch.allowed)
    bound = scratch.allowed[option] + printed_gap(policy, profile, option)
    return float(min(bound, policy.contrasts.declared[menu.option_start[kind] + option]))
