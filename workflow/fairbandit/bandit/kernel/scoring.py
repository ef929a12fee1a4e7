"""Scoring played rounds against the truth."""

from typing import NamedTuple

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel.jit import entry
from fairbandit.bandit.kernel.layout import TOLERANCE, Index, Records
from fairbandit.bandit.kernel.rounds import Draws, World, respond

# The columns of `scores.SCORES`.
REGRET, FAIR_REGRET, UNFAIR, UNFAIR_CERTAIN, UNFAIR_ARM, FALLBACKS, REALISED_GAP = range(7)


class Truth(NamedTuple):
    group: Index  # (profiles,)
    mean: Floats  # (profiles, arms)
    far: Floats  # (profiles, arms) the ends of the sharp range of |Δ|
    near: Floats
    best: Floats  # (profiles,)
    thresholds: Floats  # (thresholds,)
    best_fair: Floats  # (profiles, thresholds)


class Tally(NamedTuple):
    clock: Index  # (2,) the rounds scored, and the next point of the curve
    points: Index  # (points,) after which rounds the sums are copied to the curve
    sums: Floats  # (thresholds, scores)
    curve: Floats  # (points, thresholds, scores)
    groups: Floats  # (groups, 2) rounds, and the sum of their true means


@entry
def score(
    truth: Truth, world: World, draws: Draws, twins: Draws, log: Records, tally: Tally
) -> None:
    sums, clock = tally.sums, tally.clock
    for t in range(len(draws.profile)):
        profile, played = draws.profile[t], log[t]
        mean, far_arm, near = (
            truth.mean[profile, played.arm],
            truth.far[profile, played.arm],
            truth.near[profile, played.arm],
        )
        far = far_arm + played.other_share * (truth.far[profile, played.other] - far_arm)
        near += played.other_share * (truth.near[profile, played.other] - near)
        realised = abs(respond(world, twins, t, played.arm)[1] - played.reward)
        for k in range(len(truth.thresholds)):
            limit = truth.thresholds[k] + TOLERANCE
            sums[k, REGRET] += truth.best[profile] - mean
            sums[k, FAIR_REGRET] += truth.best_fair[profile, k] - mean
            sums[k, UNFAIR] += far > limit
            sums[k, UNFAIR_CERTAIN] += near > limit
            sums[k, UNFAIR_ARM] += far_arm > limit
            sums[k, FALLBACKS] += played.fallback
            sums[k, REALISED_GAP] += realised > limit
        tally.groups[truth.group[profile], 0] += 1
        tally.groups[truth.group[profile], 1] += mean
        clock[0] += 1
        if clock[0] == tally.points[clock[1]]:
            for k in range(sums.shape[0]):
                for column in range(sums.shape[1]):
                    tally.curve[clock[1], k, column] = sums[k, column]
            clock[1] += 1
