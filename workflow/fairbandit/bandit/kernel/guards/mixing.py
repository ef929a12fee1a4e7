"""The mixing guards: play the best mixture of options whose certified bounds average at most τ.

That is a linear programme with one constraint, so two options suffice (Pacchiano et al. 2021): the
ends of the edge of the upper hull of (bound, index) that lies above τ. The careful guard mixes in
an option only while it has a plausible chance of being certified on its own.
"""

import math

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.guards.tight import tight_bounds
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import CAREFUL, FORBIDDEN, TOLERANCE, PolicyState, Records
from fairbandit.bandit.kernel.options import (
    Decision,
    any_arm,
    only,
    option_count,
)


@inner
def mixed_choice(
    policy: PolicyState,
    rng: np.random.Generator,
    profile: int,
    factor: float,
    anchor: int,
    arm: int,
) -> Decision:
    """Mix in an option not proven unfair; if careful, only one that may yet be certified."""
    scratch, settings, context_class = (
        policy.scratch,
        policy.settings,
        policy.distributions.context_class[profile],
    )
    count, limit = option_count(policy.distributions, context_class), settings.tau + TOLERANCE
    worth_it, optimism = (
        False,
        plausible_optimism(policy) if settings.guard_code == CAREFUL else 0.0,
    )
    for option in range(count):
        bounds = scratch.bounds[option]
        if bounds.checked and bounds.upper > limit:
            hopeless = (
                bounds.lower > limit or scratch.option_index[option] <= scratch.option_index[anchor]
            )
            if optimism and not hopeless:
                hopeless = tight_bounds(policy, profile, option, factor, optimism)[0] > limit
            scratch.priority[option] = FORBIDDEN if hopeless else scratch.option_index[option]
            worth_it |= not hopeless
    if not worth_it:
        return only(arm, False)
    for option in range(count):
        bounds = scratch.bounds[option]
        if not bounds.checked:
            bounds.upper, bounds.lower = tight_bounds(policy, profile, option, factor, 0.0)
            scratch.priority[option] = (
                scratch.option_index[option] if bounds.upper <= limit else FORBIDDEN
            )
    allowed, coin = scratch.priority, rng.random()
    safe, risky, share = best_mixture(allowed, scratch.bounds, count, anchor, settings.tau, coin)
    safe_arm = (
        arm if safe == anchor else any_arm(policy.distributions, context_class, safe, rng.random())
    )
    risky_arm = any_arm(policy.distributions, context_class, risky, rng.random())
    if rng.random() < share:
        return Decision(risky_arm, safe_arm, 1 - share, False)
    return Decision(safe_arm, risky_arm, share, False)


@inner
def plausible_optimism(policy: PolicyState) -> float:
    """Grows as in the law of the iterated logarithm, so an arm given up too soon is tried again."""
    return math.sqrt(2 * math.log(math.log(policy.clock[0] + 15)))


@inner
def best_mixture(
    score: Floats, bounds: Records, count: int, anchor: int, tau: float, coin: float
) -> tuple[int, int, float]:
    """A certified option, a risky one, and the risky one's weight.

    `anchor` is the best certified option, and forbidden ones score -inf. Each end in turn moves to
    the option that lies highest above the line, until none does. `coin` breaks ties.
    """
    risky, start, limit = anchor, int(coin * count), tau + TOLERANCE
    for _ in range(count):
        steepest = 0.0
        for step in range(count):
            option = start + step - (count if start + step >= count else 0)
            if score[option] > score[anchor] and bounds[option].upper > limit:
                slope = _slope(score, bounds, anchor, option)
                if slope > steepest:
                    risky, steepest = option, slope
        if steepest == 0:
            return anchor, anchor, 0.0
        previous = anchor
        for option in range(count):
            if option != previous and bounds[option].upper <= limit:
                slope = _slope(score, bounds, option, risky)
                if slope < steepest:
                    anchor, steepest = option, slope
        if anchor == previous:
            break
    room = max(0.0, tau - bounds[anchor].upper)
    return anchor, risky, room / (bounds[risky].upper - bounds[anchor].upper)


@inner
def _slope(score: Floats, bounds: Records, certified: int, risky: int) -> float:
    return float(
        (score[risky] - score[certified]) / (bounds[risky].upper - bounds[certified].upper)
    )
