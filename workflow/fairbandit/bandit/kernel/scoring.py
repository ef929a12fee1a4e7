"""Scoring played rounds against the truth, at LANES thresholds at a time."""

from typing import Any, NamedTuple

from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import entry, inner, signed
from fairbandit.bandit.kernel.layout import LANES, Index, Records
from fairbandit.bandit.kernel.rounds import Draws, World, respond
from fairbandit.support.arrays import Floats

# The order of `scores.SCORES`.
REGRET, FAIR_REGRET, UNFAIR, UNFAIR_CERTAIN, UNFAIR_ARM, FALLBACKS, REALISED_GAP = range(7)


class Truth(NamedTuple):
    group: Index  # (profiles,)
    mean: Floats  # (profiles, arms)
    far: Floats  # (profiles, arms) the ends of the sharp range of |Δ|
    near: Floats
    best: Floats  # (profiles,)
    limits: Floats  # (width,) each τ plus the tolerance, padded to a multiple of LANES
    price: Floats  # (profiles × width,) the best arm's mean minus the best fair arm's


class Tally(NamedTuple):
    clock: Index  # (2,) the rounds scored, and the next point of the curve
    points: Index  # (points,) after which rounds the sums are copied to the curve
    sums: Floats  # (scores × width,)
    curve: Floats  # (points, scores × width)
    groups: Floats  # (groups, 2) rounds, and the sum of their true means


@entry
def score(
    truth: Truth, world: World, draws: Draws, twins: Draws, log: Records, tally: Tally
) -> None:
    rounds, point = signed(tally.clock[0]), signed(tally.clock[1])
    for t in range(len(draws.profile)):
        twin_reward = respond(world, twins, t, signed(log[t].arm))[1]
        _score_round(truth, draws.profile[t], log[t], twin_reward, tally)
        rounds += 1
        if rounds == tally.points[point]:
            for i in range(len(tally.sums)):
                tally.curve[point, i] = tally.sums[i]
            point += 1
    tally.clock[0], tally.clock[1] = rounds, point


@inner
def _score_round(truth: Truth, profile: int, played: Any, twin_reward: float, tally: Tally) -> None:
    mean = truth.mean[profile, played.arm]
    far_arm, near = truth.far[profile, played.arm], truth.near[profile, played.arm]
    far = far_arm + played.other_share * (truth.far[profile, played.other] - far_arm)
    near += played.other_share * (truth.near[profile, played.other] - near)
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
    tally.groups[truth.group[profile], 0] += 1
    tally.groups[truth.group[profile], 1] += mean


@inner
def _add(sums: Floats, at: int, amounts: Any) -> None:
    lanes.store(sums, at, lanes.plus_product(lanes.load(sums, at), amounts, lanes.spread(1.0)))
