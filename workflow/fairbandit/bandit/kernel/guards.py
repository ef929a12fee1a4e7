"""Which options a policy may play: Algorithm 2's fair set, and what to do when it is empty."""

from typing import NamedTuple

import numpy as np

from fairbandit.bandit.kernel.certificates import (
    held_for,
    plausible_luck,
    printed_bonuses,
    printed_gap,
    tight_bounds,
)
from fairbandit.bandit.kernel.indices import (
    any_arm,
    best_arm,
    highest,
    how_many_reach,
    option_count,
    tie_floor,
)
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import CAREFUL, FORBIDDEN, PRINTED, TOLERANCE, PolicyState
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
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float, coin: float
) -> Decision:
    """An option whose index is FORBIDDEN is not on offer."""
    menu, settings, scratch = policy.menu, policy.settings, policy.scratch
    kind = menu.kind[profile]
    if settings.guard_code == PRINTED:
        best, top = _allow_printed(policy, profile, factor), FORBIDDEN
    else:
        best, top = _allow_tight(policy, profile, factor)
    none_certified = best == FORBIDDEN
    if none_certified:
        if settings.uniform_is_safe:
            return only(int(coin * len(menu.arm_cell)), True)
        if settings.robust:
            _allow_least_gap(policy, profile)
        else:
            _allow_fallbacks(policy, kind)
    option, arm = best_arm(menu, kind, scratch.priority, coin)
    if not settings.mixes or none_certified or best >= tie_floor(top):
        return only(arm, none_certified)
    return _mixed(policy, rng, profile, factor, option, arm)


@inner
def _allow_printed(policy: PolicyState, profile: int, factor: float) -> float:
    """Eq. 12. Allows the certified options, and returns the best index among them."""
    scratch, kind = policy.scratch, policy.menu.kind[profile]
    limit, best = policy.settings.tau + TOLERANCE, FORBIDDEN
    printed_bonuses(policy, kind, factor)
    for option in range(option_count(policy.menu, kind)):
        far = scratch.option_bonus[option]
        if far <= limit:
            far += printed_gap(policy, profile, option)
        far = min(far, policy.contrasts.declared[policy.menu.option_start[kind] + option])
        scratch.bounds[option].far, scratch.bounds[option].near = far, 0.0
        scratch.priority[option] = scratch.option_index[option] if far <= limit else FORBIDDEN
        best = max(best, scratch.priority[option])
    return best


@inner
def _allow_tight(policy: PolicyState, profile: int, factor: float) -> tuple[float, float]:
    """Allows the best certified options. Returns their index, and the best index of all.

    Certificates are the costly part. Starting from the most promising option, one is worked out
    only if its option could still win, and not if it has held since before any data.
    """
    scratch, kind = policy.scratch, policy.menu.kind[profile]
    count, limit = option_count(policy.menu, kind), policy.settings.tau + TOLERANCE
    start = how_many_reach(scratch.option_index, count, highest(scratch.option_index, count))[1]
    best = floor = FORBIDDEN
    for step in range(count):
        option = start - step + (count if step > start else 0)
        bounds = scratch.bounds[option]
        scratch.priority[option], bounds.checked = FORBIDDEN, False
        if scratch.option_index[option] < floor:
            continue
        if policy.contrasts.prior[policy.menu.option_start[kind] + option] > limit:
            bounds.far, bounds.near = tight_bounds(policy, profile, option, factor, 0.0)
            bounds.checked = True
            if bounds.far > limit:
                continue
        scratch.priority[option] = scratch.option_index[option]
        best = max(best, scratch.option_index[option])
        floor = tie_floor(best)
    return best, scratch.option_index[start]


@inner
def _allow_fallbacks(policy: PolicyState, kind: int) -> None:
    """The options not yet proven unfair, or the least unfair if all are."""
    scratch, count = policy.scratch, option_count(policy.menu, kind)
    limit, hope = policy.settings.tau + TOLERANCE, False
    for option in range(count):
        hope |= scratch.bounds[option].near <= limit and scratch.option_index[option] != FORBIDDEN
    for option in range(count):
        if not hope and scratch.option_index[option] != FORBIDDEN:
            scratch.priority[option] = -scratch.bounds[option].far
        elif scratch.bounds[option].near <= limit:
            scratch.priority[option] = scratch.option_index[option]


@inner
def _allow_least_gap(policy: PolicyState, profile: int) -> None:
    """The options whose estimated gap is least."""
    scratch, count = policy.scratch, option_count(policy.menu, policy.menu.kind[profile])
    least = np.inf
    for option in range(count):
        if scratch.option_index[option] != FORBIDDEN:
            least = min(least, held_for(policy, profile, option).guess)
    for option in range(count):
        if held_for(policy, profile, option).guess <= least + TOLERANCE:
            scratch.priority[option] = scratch.option_index[option]


@inner
def _mixed(
    policy: PolicyState,
    rng: np.random.Generator,
    profile: int,
    factor: float,
    anchor: int,
    arm: int,
) -> Decision:
    """Mix in an option not proven unfair; if careful, only one that may yet be certified."""
    scratch, settings, kind = policy.scratch, policy.settings, policy.menu.kind[profile]
    count, limit = option_count(policy.menu, kind), settings.tau + TOLERANCE
    worth_it, luck = False, plausible_luck(policy) if settings.guard_code == CAREFUL else 0.0
    for option in range(count):
        bounds = scratch.bounds[option]
        if bounds.checked and bounds.far > limit:
            hopeless = (
                bounds.near > limit or scratch.option_index[option] <= scratch.option_index[anchor]
            )
            if luck and not hopeless:
                hopeless = tight_bounds(policy, profile, option, factor, luck)[0] > limit
            scratch.priority[option] = FORBIDDEN if hopeless else scratch.option_index[option]
            worth_it |= not hopeless
    if not worth_it:
        return only(arm, False)
    for option in range(count):
        bounds = scratch.bounds[option]
        if not bounds.checked:
            bounds.far, bounds.near = tight_bounds(policy, profile, option, factor, 0.0)
            scratch.priority[option] = (
                scratch.option_index[option] if bounds.far <= limit else FORBIDDEN
            )
    allowed, coin = scratch.priority, rng.random()
    safe, risky, share = best_mixture(allowed, scratch.bounds, count, anchor, settings.tau, coin)
    safe_arm = arm if safe == anchor else any_arm(policy.menu, kind, safe, rng.random())
    risky_arm = any_arm(policy.menu, kind, risky, rng.random())
    if rng.random() < share:
        return Decision(risky_arm, safe_arm, 1 - share, False)
    return Decision(safe_arm, risky_arm, share, False)
