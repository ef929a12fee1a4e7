"""Scoring played rounds against the truth, at LANES thresholds at a time."""

from typing import Any, NamedTuple

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import LANES, Index, Records
from fairbandit.bandit.kernel.rounds import Claims, Draws, World, respond

# The order of `scores.SCORES`.
REGRET, FAIR_REGRET, UNFAIR, UNFAIR_CERTAIN, UNFAIR_ARM, FALLBACKS, REALISED_GAP, FALSE = range(8)


class Truth(NamedTuple):
    group: Index  # (profiles,)
    mean: Floats  # (profiles, arms)
    far: Floats  # (profiles, arms) the ends of the sharp range of |Δ|
    near: Floats
    best: Floats  # (profiles,)
    limits: Floats  # (width,) each τ plus the tolerance, padded to a multiple of LANES
    price: Floats  # (profiles × width,) the best arm's mean minus the best fair arm's


class Tally(NamedTuple):
    guarded: bool  # Whether every round that is no fallback claims to be fair.
    clock: Index  # (2,) the rounds scored, and the next point of the curve
    points: Index  # (points,) after which rounds the sums are copied to the curve
    sums: Floats  # (scores × width,)
    curve: Floats  # (points, scores × width)
    groups: Floats  # (groups, 2) rounds, and the sum of their true means
    profiles: Floats  # (profiles, 2) rounds, and the sum of their regret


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
def _average(gap: Floats, profile: int, played: Any, claims: Claims, t: int) -> float:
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
    played: Any,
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
    tally.profiles[profile, 0] += 1
    tally.profiles[profile, 1] += truth.best[profile] - mean
    tally.groups[truth.group[profile], 0] += 1
    tally.groups[truth.group[profile], 1] += mean


@inner
def _add(sums: Floats, at: int, amounts: Any) -> None:
    lanes.store(sums, at, lanes.plus_product(lanes.load(sums, at), amounts, lanes.spread(1.0)))
