"""Which options a policy may play: Algorithm 2's fair set, and what to do when it is empty."""

from typing import NamedTuple

import numpy as np

from fairbandit.bandit.kernel.certificates import (
    plausible_luck,
    printed_bonuses,
    printed_gap,
    tight_bounds,
)
from fairbandit.bandit.kernel.indices import (
    any_arm,
    average_over_cells,
    best_arm,
    highest,
    how_many_reach,
    option_count,
    tie_floor,
)
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import CAREFUL, MIXING, PRINTED, TOLERANCE, Policy
from fairbandit.bandit.kernel.mixing import best_mixture


class Decision(NamedTuple):
    arm: int  # The arm to play.
    other: int  # The mixture's arm that was not drawn,
    other_share: float  # and the chance that it had.
    fallback: bool


@inner
def only(arm: int, fallback: bool) -> Decision:
    return Decision(arm, arm, 0.0, fallback)


@inner
def guarded_choice(
    policy: Policy, rng: np.random.Generator, profile: int, factor: float, coin: float
) -> Decision:
    menu, settings, scratch = policy.menu, policy.settings, policy.scratch
    kind = menu.kind[profile]
    if settings.guard == PRINTED:
        best, top = _allow_printed(policy, profile, factor), -np.inf
    else:
        best, top = _allow_tight(policy, profile, factor)
    if best == -np.inf:
        if settings.uniform_is_safe:
            return only(int(coin * len(menu.arm_cell)), True)
        _allow_fallbacks(policy, kind)
    option, arm = best_arm(menu, kind, scratch.allowed, coin)
    if settings.guard < MIXING or best == -np.inf or best >= tie_floor(top):
        return only(arm, best == -np.inf)
    return _mixed(policy, rng, profile, factor, option, arm)


@inner
def _allow_printed(policy: Policy, profile: int, factor: float) -> float:
    """Eq. 12. Allows the certified options, and returns the best index among them."""
    scratch, kind = policy.scratch, policy.menu.kind[profile]
    limit, best = policy.settings.tau + TOLERANCE, -np.inf
    printed_bonuses(policy, kind, factor)
    average_over_cells(policy.menu, kind, scratch.value, scratch.allowed)
    for option in range(option_count(policy.menu, kind)):
        far = scratch.allowed[option]
        if far <= limit:
            far += printed_gap(policy, profile, option)
        far = min(far, policy.contrasts.declared[policy.menu.option_start[kind] + option])
        scratch.bounds[option].far, scratch.bounds[option].near = far, 0.0
        scratch.allowed[option] = scratch.score[option] if far <= limit else -np.inf
        best = max(best, scratch.allowed[option])
    return best


@inner
def _allow_tight(policy: Policy, profile: int, factor: float) -> tuple[float, float]:
    """Allows the best certified options. Returns their index, and the best index of all.

    Certificates are the costly part. Starting from the most promising option, one is worked out
    only if its option could still win, and not if it has held since before any data.
    """
    scratch, kind = policy.scratch, policy.menu.kind[profile]
    count, limit = option_count(policy.menu, kind), policy.settings.tau + TOLERANCE
    start = how_many_reach(scratch.score, count, highest(scratch.score, count))[1]
    best = floor = -np.inf
    for step in range(count):
        option = start - step + (count if step > start else 0)
        bounds = scratch.bounds[option]
        scratch.allowed[option], bounds.far = -np.inf, np.nan
        if scratch.score[option] < floor:
            continue
        if policy.contrasts.prior[policy.menu.option_start[kind] + option] > limit:
            bounds.far, bounds.near = tight_bounds(policy, profile, option, factor, 0.0)
            if bounds.far > limit:
                continue
        scratch.allowed[option] = scratch.score[option]
        best = max(best, scratch.score[option])
        floor = tie_floor(best)
    return best, scratch.score[start]


@inner
def _allow_fallbacks(policy: Policy, kind: int) -> None:
    """The options not yet proven unfair, or the least unfair if all are."""
    scratch, count = policy.scratch, option_count(policy.menu, kind)
    limit, hope = policy.settings.tau + TOLERANCE, False
    for option in range(count):
        hope |= scratch.bounds[option].near <= limit
    for option in range(count):
        if not hope:
            scratch.allowed[option] = -scratch.bounds[option].far
        elif scratch.bounds[option].near <= limit:
            scratch.allowed[option] = scratch.score[option]


@inner
def _mixed(
    policy: Policy, rng: np.random.Generator, profile: int, factor: float, anchor: int, arm: int
) -> Decision:
    """Mix in an option not proven unfair; if careful, only one that may yet be certified."""
    scratch, settings, kind = policy.scratch, policy.settings, policy.menu.kind[profile]
    count, limit = option_count(policy.menu, kind), settings.tau + TOLERANCE
    worth_it, luck = False, plausible_luck(policy) if settings.guard == CAREFUL else 0.0
    for option in range(count):
        bounds = scratch.bounds[option]
        if bounds.far > limit:  # False for NaN, which marks a certificate not worked out.
            hopeless = bounds.near > limit or scratch.score[option] <= scratch.score[anchor]
            if luck and not hopeless:
                hopeless = tight_bounds(policy, profile, option, factor, luck)[0] > limit
            scratch.allowed[option] = -np.inf if hopeless else scratch.score[option]
            worth_it |= not hopeless
    if not worth_it:
        return only(arm, False)
    for option in range(count):
        bounds = scratch.bounds[option]
        if np.isnan(bounds.far):
            bounds.far, bounds.near = tight_bounds(policy, profile, option, factor, 0.0)
            scratch.allowed[option] = scratch.score[option] if bounds.far <= limit else -np.inf
    allowed, coin = scratch.allowed, rng.random()
    safe, risky, share = best_mixture(allowed, scratch.bounds, count, anchor, settings.tau, coin)
    safe_arm = arm if safe == anchor else any_arm(policy.menu, kind, safe, rng.random())
    risky_arm = any_arm(policy.menu, kind, risky, rng.random())
    if rng.random() < share:
        return Decision(risky_arm, safe_arm, 1 - share, False)
    return Decision(safe_arm, risky_arm, share, False)
