"""A policy's two verbs. Simulation, replay and stepping by hand all go through them."""

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel.availability import stand_in, withhold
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
    NO_GUARD,
    PRINTED,
    THOMPSON,
    UCB,
    UNIFORM,
    Index,
    PolicyState,
)
from fairbandit.bandit.kernel.ledger import record
from fairbandit.bandit.kernel.linear import linear_indices, linear_update


@inner
def select(policy: PolicyState, rng: np.random.Generator, profile: int, limited: bool) -> Decision:
    """Lines 4 to 7 of Algorithm 2; without a guard, line 4 of Algorithm 1.

    If `limited`, only options with an arm in `scratch.available` are chosen. In the round loop it
    is constant, so the compiler drops all that depends on it.
    """
    menu, settings, scratch = policy.menu, policy.settings, policy.scratch
    coin = rng.random()
    if settings.index_code == UNIFORM:
        return only(int(coin * len(menu.arm_cell)), False)
    kind, factor = menu.kind[profile], round_factor(policy)
    if settings.is_linear:
        linear_indices(policy, profile)
    else:
        if settings.index_code == UCB:
            upper_confidence_bounds(policy, kind, factor)
        elif settings.index_code == THOMPSON:
            posterior_draws(policy, rng, kind)
        average_over_cells(menu, kind, scratch.cell_index, scratch.option_index)
    if limited:
        withhold(policy, kind)
    if settings.guard_code == NO_GUARD:
        return only(best_arm(menu, kind, scratch.option_index, coin)[1], False)
    return guarded_choice(policy, rng, profile, factor, coin)


@inner
def update(policy: PolicyState, profile: int, arm: int, outcome: int, reward: float) -> None:
    menu = policy.menu
    policy.clock[0] += 1
    if policy.settings.is_linear:
        linear_update(policy.ridge, profile, arm, reward)
    elif policy.settings.index_code != UNIFORM:
        cell = policy.cells[
            menu.user_cell[profile] + menu.arm_cell[arm] + menu.outcome_cell[outcome]
        ]
        cell.count += 1
        cell.total += reward
        refresh(policy.settings, cell)
        if len(policy.ledger.cells):
            record(policy.ledger, profile, arm, outcome, reward, policy.clock[0])


def select_once(
    policy: PolicyState, rng: np.random.Generator, profile: int, available: Bools | None = None
) -> Decision:
    """One choice, among the arms that the mask `available` marks, if given. It must mark one."""
    if available is None or available.all():
        return _select_once(policy, rng, profile, False)
    policy.scratch.available[:] = available
    decision, settings = _select_once(policy, rng, profile, True), policy.settings
    if settings.index_code == UNIFORM or (decision.fallback and settings.uniform_is_safe):
        arm = other = int(rng.choice(np.flatnonzero(available)))
    else:
        arm = other = stand_in(policy.menu, rng, profile, decision.arm, available)
        if decision.other != decision.arm:
            other = stand_in(policy.menu, rng, profile, decision.other, available)
    return decision._replace(arm=arm, other=other)


@entry
def _select_once(
    policy: PolicyState, rng: np.random.Generator, profile: int, limited: bool
) -> Decision:
    return select(policy, rng, profile, limited)


@entry
def observe(
    policy: PolicyState, profile: Index, arm: Index, outcome: Index, reward: Floats
) -> None:
    """Update with each of these rounds in turn."""
    for t in range(len(reward)):
        update(policy, signed(profile[t]), signed(arm[t]), signed(outcome[t]), reward[t])


@entry
def refresh_cells(policy: PolicyState) -> None:
    for cell in range(len(policy.cells)):
        refresh(policy.settings, policy.cells[cell])


@entry
def certified_bound(policy: PolicyState, profile: int, option: int) -> float:
    """The bound on |Δ| that a guarded policy holds for an option at this moment."""
    menu, scratch = policy.menu, policy.scratch
    kind, factor = menu.kind[profile], round_factor(policy)
    if policy.settings.guard_code != PRINTED:
        return tight_bounds(policy, profile, option, factor, 0.0)[0]
    printed_bonuses(policy, kind, factor)
    bound = scratch.option_bonus[option] + printed_gap(policy, profile, option)
    return float(min(bound, policy.contrasts.declared[menu.option_start[kind] + option]))
