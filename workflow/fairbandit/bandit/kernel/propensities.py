"""The chance of each arm under `kernel.policy.select`, and which arms the guard certifies.

`select` is called as in any round. What it then leaves to a coin, namely ties, the two arms of a
mixture and a uniform fallback, is counted at its exact weight in place of being drawn.
"""

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.bandit.kernel.guards.tight import tight_bounds
from fairbandit.bandit.kernel.intervals import round_factor
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import NO_GUARD, PRINTED, TOLERANCE, Index, PolicyState
from fairbandit.bandit.kernel.options import highest, option_count, tie_floor
from fairbandit.bandit.kernel.policy import select


@entry
def tally_choices(
    policy: PolicyState,
    rng: np.random.Generator,
    profiles: Index,
    draws: int,
    chance: Floats,
    certified: Bools,
) -> None:
    """Fill in `chance` and `certified`, both (profiles, arms), from so many calls of `select`."""
    distributions, settings, scratch = policy.distributions, policy.settings, policy.scratch
    arms = chance.shape[1]
    option_of, size, weight = np.zeros(arms, np.int64), np.zeros(arms), np.zeros(arms)
    passes = np.zeros(arms, np.bool_)
    score = scratch.option_index if settings.guard_code == NO_GUARD else scratch.priority
    for row in range(len(profiles)):
        profile = signed(profiles[row])
        count = _list_options(policy, profile, option_of, size, weight)
        for _ in range(draws):
            decision = select(policy, rng, profile, False)
            if settings.is_uniform or (decision.fallback and settings.uniform_is_safe):
                for option in range(count):
                    weight[option] += size[option] / arms
            elif decision.arm != decision.other:
                weight[option_of[decision.arm]] += 1 - decision.other_share
                weight[option_of[decision.other]] += decision.other_share
            else:
                _share_among_ties(score, count, size, weight)
        if settings.guard_code != NO_GUARD:
            first = distributions.option_start[distributions.context_class[profile]]
            for option in range(count):
                passes[option] = _is_certified(policy, profile, signed(first), option)
        for arm in range(arms):
            chance[row, arm] = weight[option_of[arm]] / size[option_of[arm]] / draws
            certified[row, arm] = passes[option_of[arm]]


@inner
def _list_options(
    policy: PolicyState, profile: int, option_of: Ints, size: Floats, weight: Floats
) -> int:
    """Note each arm's option and each option's number of arms, and clear the options' weights."""
    distributions = policy.distributions
    context_class = distributions.context_class[profile]
    first = signed(distributions.option_start[context_class])
    count = option_count(distributions, context_class)
    for option in range(count):
        start = signed(distributions.arm_start[first + option])
        end = signed(distributions.arm_start[first + option + 1])
        size[option], weight[option] = end - start, 0.0
        for at in range(start, end):
            option_of[distributions.arms[at]] = option
    return count


@inner
def _share_among_ties(score: Floats, count: int, size: Floats, weight: Floats) -> None:
    """Share a weight of 1 equally among the arms of the options with the highest score."""
    floor, tied = tie_floor(highest(score, count)), 0.0
    for option in range(count):
        tied += size[option] if score[option] >= floor else 0.0
    for option in range(count):
        if score[option] >= floor:
            weight[option] += size[option] / tied


@inner
def _is_certified(policy: PolicyState, profile: int, first: int, option: int) -> bool:
    """Whether the option's own bound is within τ. `select` must just have met this profile."""
    limit = policy.settings.tau + TOLERANCE
    if policy.settings.guard_code == PRINTED:
        return bool(policy.scratch.bounds[option].upper <= limit)
    if policy.contrasts.prior[first + option] <= limit:
        return True
    return tight_bounds(policy, profile, option, round_factor(policy), 0.0)[0] <= limit
