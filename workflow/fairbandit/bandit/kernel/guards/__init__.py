"""The guards, which say which options a policy may play (lines 4 to 7 of Algorithm 2).

A guard bounds each option's counterfactual gap |Δ|, and *certifies* it if the bound is within τ.

- `printed` is the paper's Eq. 12.
- `tight` bounds the gap as a contrast of cell means, with the policy's model taken for true.
- `robust` gives the tight guard bounds that take no estimate for true.
- `bandit.bayes` gives it bounds from a posterior over causal models, and runs outside the loop.
- `mixing` adds an uncertified option to a certified one, so that their average bound is τ.

This module has the choice that they share, and the *fallback* for when nothing is certified.
"""

import numpy as np

from fairbandit.bandit.kernel.guards.mixing import mixed_choice
from fairbandit.bandit.kernel.guards.printed import allow_printed
from fairbandit.bandit.kernel.guards.robust import certificate_for
from fairbandit.bandit.kernel.guards.tight import allow_tight
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import FORBIDDEN, PRINTED, TOLERANCE, PolicyState
from fairbandit.bandit.kernel.options import (
    Decision,
    best_arm,
    only,
    option_count,
    tie_floor,
)


@inner
def guarded_choice(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float, coin: float
) -> Decision:
    """Choose the best certified option, or fall back. A FORBIDDEN index means not on offer."""
    distributions, settings, scratch = policy.distributions, policy.settings, policy.scratch
    context_class = distributions.context_class[profile]
    if settings.guard_code == PRINTED:
        best, top = allow_printed(policy, profile, factor), FORBIDDEN
    else:
        best, top = allow_tight(policy, profile, factor)
    none_certified = best == FORBIDDEN
    if none_certified:
        if settings.uniform_is_safe:
            return only(int(coin * len(distributions.arm_cell)), True)
        if settings.stores_certificates:
            _allow_least_gap(policy, profile)
        else:
            _allow_fallbacks(policy, context_class)
    option, arm = best_arm(distributions, context_class, scratch.priority, coin)
    if not settings.mixes or none_certified or best >= tie_floor(top):
        return only(arm, none_certified)
    return mixed_choice(policy, rng, profile, factor, option, arm)


@inner
def _allow_fallbacks(policy: PolicyState, context_class: int) -> None:
    """The options not yet proven unfair, or the least unfair if all are."""
    scratch, count = policy.scratch, option_count(policy.distributions, context_class)
    limit, hope = policy.settings.tau + TOLERANCE, False
    for option in range(count):
        hope |= scratch.bounds[option].lower <= limit and scratch.option_index[option] != FORBIDDEN
    for option in range(count):
        if not hope and scratch.option_index[option] != FORBIDDEN:
            scratch.priority[option] = -scratch.bounds[option].upper
        elif scratch.bounds[option].lower <= limit:
            scratch.priority[option] = scratch.option_index[option]


@inner
def _allow_least_gap(policy: PolicyState, profile: int) -> None:
    """The options whose gap seems least or, for a Bayesian policy, least likely to be past τ."""
    scratch, distributions = policy.scratch, policy.distributions
    count = option_count(distributions, distributions.context_class[profile])
    least = np.inf
    for option in range(count):
        if scratch.option_index[option] != FORBIDDEN:
            least = min(least, certificate_for(policy, profile, option).guess)
    for option in range(count):
        if certificate_for(policy, profile, option).guess <= least + TOLERANCE:
            scratch.priority[option] = scratch.option_index[option]
