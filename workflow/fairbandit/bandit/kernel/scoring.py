"""Scoring played rounds against the truth, at LANES thresholds at a time."""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import LANES, Index, Record, Records
from fairbandit.bandit.kernel.rounds import Claims, Draws, World, respond

# The order of `metrics.SCORES`.
REGRET, FAIR_REGRET, UNFAIR, UNFAIR_CERTAIN, UNFAIR_ARM, FALLBACKS, REALISED_GAP, FALSE = range(8)
ROUNDS, SUM = range(2)


class Truth(NamedTuple):
    group: Index  # (profiles,)
    mean: Floats  # (rows, arms) the profiles, and any further rows of the `twin_model`
    far: Floats  # (profiles, arms) the ends of the sharp range of |Δ|
    near: Floats
    best: Floats  # (rows,)
    limits: Floats  # (width,) each τ plus the tolerance, padded to a multiple of LANES
    price: Floats  # (profiles × width,) the best arm's mean minus the best fair arm's


class Tally(NamedTuple):
    guarded: bool  # Whether every round that is no fallback claims to be fair.
    clock: Index  # (2,) the rounds scored, and the next point of the curve
    points: Index  # (points,) after which rounds the sums are copied to the curve
    sums: Floats  # (scores × width,)
    curve: Floats  # (points, scores × width)
    groups: Floats  # (groups, 2) rounds, and the sum of their true means
    profiles: Floats  # (rows, 2) rounds, and the sum of their regret


@entry
def score(
    truth: Truth,
    world: World,
    draws: Draws,
    twins: Draws,
    log: Records,
    claims: Claims,
    tally: Tally,
) -> None:
    """Add the rounds in `log` to the tally."""
    rounds, point = signed(tally.clock[0]), signed(tally.clock[1])
    for t in range(len(draws.profile)):
        twin_reward = respond(world, twins, t, signed(log[t].arm))[1]
        profile, played = draws.profile[t], log[t]
        far = _average(truth.far, profile, played, claims, t)
        near = _average(truth.near, profile, played, claims, t)
        claimed = tally.guarded or (t < len(claims.certified) and claims.certified[t])
        certified_far = far if claimed and not played.fallback else 0.0
        _score_round(truth, profile, played, (far, near, certified_far), twin_reward, tally)
        rounds += 1
        if rounds == tally.points[point]:
            for i in range(len(tally.sums)):
                tally.curve[point, i] = tally.sums[i]
            point += 1
    tally.clock[0], tally.clock[1] = rounds, point


@inner
def _average(gap: Floats, profile: int, played: Record, claims: Claims, t: int) -> float:
    """Σ π_a |Δ_a| over the mixture that the arm was drawn from."""
    if t < len(claims.certified) and claims.start[t] < claims.start[t + 1]:
        total = 0.0
        for at in range(claims.start[t], claims.start[t + 1]):
            total += claims.chance[at] * gap[profile, claims.arm[at]]
        return total
    drawn = gap[profile, played.arm]
    return float(drawn + played.other_share * (gap[profile, played.other] - drawn))


@inner
def _score_round(
    truth: Truth,
    profile: int,
    played: Record,
    gaps: tuple[float, float, float],
    twin_reward: float,
    tally: Tally,
) -> None:
    mean, far_arm = truth.mean[profile, played.arm], truth.far[profile, played.arm]
    far, near, certified_far = gaps
    regret, realised = lanes.spread(truth.best[profile] - mean), abs(twin_reward - played.reward)
    sums, width = tally.sums, len(truth.limits)
    for at in range(0, width, LANES):
        limit = lanes.load(truth.limits, at)
        price = lanes.load(truth.price, signed(profile) * width + at)
        _add(sums, REGRET * width + at, regret)
        _add(sums, FAIR_REGRET * width + at, lanes.plus_product(regret, price, lanes.spread(-1.0)))
        _add(sums, UNFAIR * width + at, lanes.exceeds(lanes.spread(far), limit))
        _add(sums, UNFAIR_CERTAIN * width + at, lanes.exceeds(lanes.spread(near), limit))
        _add(sums, UNFAIR_ARM * width + at, lanes.exceeds(lanes.spread(far_arm), limit))
        _add(sums, FALLBACKS * width + at, lanes.spread(played.fallback))
        _add(sums, REALISED_GAP * width + at, lanes.exceeds(lanes.spread(realised), limit))
        _add(sums, FALSE * width + at, lanes.exceeds(lanes.spread(certified_far), limit))
    row = signed(profile)
    while row < len(tally.profiles):  # What this arm gives the profile, and it as anyone's twin.
        tally.profiles[row, ROUNDS] += 1
        tally.profiles[row, SUM] += truth.best[row] - truth.mean[row, played.arm]
        row += len(truth.group)
    tally.groups[truth.group[profile], 0] += 1
    tally.groups[truth.group[profile], 1] += mean


@inner
def _add(sums: Floats, at: int, amounts: lanes.Lanes) -> None:
    lanes.store(sums, at, lanes.plus_product(lanes.load(sums, at), amounts, lanes.spread(1.0)))


class TrueFamilies(NamedTuple):
    """The profiles by their family in `Twins`, whose number is `rest × groups + group`."""

    start: Index  # by family, into:
    member: Index
    chance: Floats  # The share of all users.
    is_real: Bools  # (families,) whether it has real users, and not only their twins
    best: Floats  # (rows,) the best arm's mean, or its uplift if there is a control arm
    by_group: Floats  # (groups, 2) scratch
    by_family: Floats  # (families, 2) scratch


@entry
def policy_gap(families: TrueFamilies, played: Floats) -> float:
    """Measure whether a policy as a whole gave one group more than another, at its largest.

    Δ holds the arm fixed, so it cannot see a policy that gives one group better arms. This score
    can. `played` has each profile's ROUNDS and SUM of regret.
    """
    _value_families(families, played)
    groups, value, largest = len(families.by_group), families.by_family, 0.0
    for own in range(groups):
        for other in range(groups):
            rounds = gain = 0.0
            for first in range(0, len(value), groups):
                step = value[first + other, SUM] - value[first + own, SUM]
                if families.is_real[first + own] and not np.isnan(step):
                    rounds += value[first + own, ROUNDS]
                    gain += value[first + own, ROUNDS] * step
            largest = max(largest, abs(gain) / max(1.0, rounds))
    return largest


@inner
def _value_families(families: TrueFamilies, played: Floats) -> None:
    """Each family's rounds, and what a user of it got; NaN if it is empty or its group never came.

    A profile that never came is taken to lose as much as its group did on average.
    """
    by_group, value, groups = families.by_group, families.by_family, len(families.by_group)
    for group in range(groups):
        by_group[group, ROUNDS] = by_group[group, SUM] = 0.0
    for family in range(len(value)):
        for at in range(families.start[family], families.start[family + 1]):
            by_group[family % groups, ROUNDS] += played[families.member[at], ROUNDS]
            by_group[family % groups, SUM] += played[families.member[at], SUM]
    for family in range(len(value)):
        usual = by_group[family % groups, SUM] / by_group[family % groups, ROUNDS]
        rounds = mass = got = 0.0
        for at in range(families.start[family], families.start[family + 1]):
            profile, chance = families.member[at], families.chance[at]
            came = played[profile, ROUNDS]
            lost = played[profile, SUM] / came if came else usual
            rounds, mass = rounds + came, mass + chance
            got += chance * (families.best[profile] - lost)
        value[family, ROUNDS], value[family, SUM] = rounds, got / mass
