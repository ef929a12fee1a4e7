"""A policy's two verbs. Simulation, replay and stepping by hand all go through them."""

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel.guards import guarded_choice
from fairbandit.bandit.kernel.guards.printed import printed_bonuses, printed_gap
from fairbandit.bandit.kernel.guards.robust import record
from fairbandit.bandit.kernel.guards.tight import tight_bounds
from fairbandit.bandit.kernel.indices import fill_indices
from fairbandit.bandit.kernel.indices.linucb import linear_update
from fairbandit.bandit.kernel.intervals import refresh, round_factor
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import (
    NO_GUARD,
    PRINTED,
    Index,
    PolicyState,
)
from fairbandit.bandit.kernel.options import (
    Decision,
    best_arm,
    only,
    stand_in,
    withhold,
)


@inner
def select(policy: PolicyState, rng: np.random.Generator, profile: int, limited: bool) -> Decision:
    """Lines 4 to 7 of Algorithm 2; without a guard, line 4 of Algorithm 1.

    If `limited`, only options with an arm in `scratch.available` are chosen. In the round loop it
    is constant, so the compiler drops all that depends on it.
    """
    distributions, settings, scratch = policy.distributions, policy.settings, policy.scratch
    coin = rng.random()
    if settings.is_uniform:
        return only(int(coin * len(distributions.arm_cell)), False)
    context_class, factor = distributions.context_class[profile], round_factor(policy)
    fill_indices(policy, rng, profile, factor)
    if limited:
        withhold(policy, context_class)
    if settings.guard_code == NO_GUARD:
        return only(best_arm(distributions, context_class, scratch.option_index, coin)[1], False)
    return guarded_choice(policy, rng, profile, factor, coin)


@inner
def update(policy: PolicyState, profile: int, arm: int, outcome: int, reward: float) -> None:
    """Learn from one round (Eq. 7)."""
    distributions = policy.distributions
    policy.clock[0] += 1
    if policy.settings.is_linear:
        linear_update(policy.ridge, profile, arm, reward)
    elif policy.posterior.slot.size:
        _count_round(policy, profile, arm, outcome, reward)
    elif not policy.settings.is_uniform:
        cell = policy.cells[
            distributions.user_cell[profile]
            + distributions.arm_cell[arm]
            + distributions.outcome_cell[outcome]
        ]
        cell.count += 1
        cell.total += reward
        refresh(policy.settings, cell)
        if len(policy.statistics.cells):
            record(policy.statistics, profile, arm, outcome, reward, policy.clock[0])


@inner
def _count_round(policy: PolicyState, profile: int, arm: int, outcome: int, reward: float) -> None:
    """Welford's update, for a Bayesian policy's next refit."""
    posterior, rounds = policy.posterior, policy.posterior.rounds
    user, value = policy.statistics.profile_class[profile], policy.statistics.outcome_value[outcome]
    if posterior.slot[user, arm, value] == 0:
        posterior.filled[0] += 1
        posterior.slot[user, arm, value] = posterior.filled[0]
    row = posterior.slot[user, arm, value]
    step = reward - rounds[row, 1]
    rounds[row, 0] += 1
    rounds[row, 1] += step / rounds[row, 0]
    rounds[row, 2] += step * (reward - rounds[row, 1])


def select_once(
    policy: PolicyState, rng: np.random.Generator, profile: int, available: Bools | None = None
) -> Decision:
    """One choice, among the arms that the mask `available` marks, if given. It must mark one."""
    if available is None or available.all():
        return _select_once(policy, rng, profile, False)
    policy.scratch.available[:] = available
    decision, settings = _select_once(policy, rng, profile, True), policy.settings
    if settings.is_uniform or (decision.fallback and settings.uniform_is_safe):
        arm = other = int(rng.choice(np.flatnonzero(available)))
    else:
        arm = other = stand_in(policy.distributions, rng, profile, decision.arm, available)
        if decision.other != decision.arm:
            other = stand_in(policy.distributions, rng, profile, decision.other, available)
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
    """Work out every cell's interval from its count and total."""
    for cell in range(len(policy.cells)):
        refresh(policy.settings, policy.cells[cell])


@entry
def certified_bound(policy: PolicyState, profile: int, option: int) -> float:
    """The bound on |Δ| that a guarded policy holds for an option at this moment."""
    distributions, scratch = policy.distributions, policy.scratch
    context_class, factor = distributions.context_class[profile], round_factor(policy)
    if policy.settings.guard_code != PRINTED:
        return tight_bounds(policy, profile, option, factor, 0.0)[0]
    printed_bonuses(policy, context_class, factor)
    bound = scratch.option_bonus[option] + printed_gap(policy, profile, option)
    return float(
        min(bound, policy.contrasts.declared[distributions.option_start[context_class] + option])
    )
