"""The two inner loops of a Bayesian policy's refit: scoring sets of parents, and tallying gaps."""

import math
from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.kernel.intervals import greedy_fill
from fairbandit.bandit.kernel.jit import entry, inner
from fairbandit.bandit.kernel.layout import TOLERANCE, UNBOUNDED

COUNT, SUM, SQUARES = range(3)  # The sufficient statistics of a normal reward.
_TABULATED = 256  # Most counts are smaller, and a look-up is far quicker than lgamma.


@entry
def log_marginal_likelihoods(
    first: Ints, codes: Ints, sizes: Ints, statistics: Floats, prior: Floats, is_normal: bool
) -> Floats:
    """Score every set of candidate parents of one variable. Bit i of a position is candidate i.

    `codes` is (candidates, rows), and `first` numbers each row's value of the required parents.
    A row of `statistics` has the counts of the variable's values, and `prior` is Dirichlet's. If
    it `is_normal`, they are as `residual_variance` takes them.
    """
    candidates, rows = codes.shape
    width = statistics.shape[1]
    rising = np.zeros((width + 1, _TABULATED))  # ln Γ(a + n) − ln Γ(a), for each prior count a
    weights = np.append(prior, prior.sum())
    for level in range(0 if is_normal else width + 1):
        for n in range(1, _TABULATED):
            rising[level, n] = rising[level, n - 1] + math.log(weights[level] + n - 1)
    scores, sums = np.zeros(1 << candidates), np.zeros((rows + 1, width))
    # Each row's cell under the current set, and under each of the sets that it grew from.
    cell, cells = np.zeros((candidates + 1, rows), np.int64), np.zeros(candidates + 1, np.int64)
    for row in range(rows):
        cell[0, row], cells[0] = first[row], max(cells[0], first[row] + 1)
    most = 1
    for size in sizes:
        most = max(most, size)
    renumbered = np.zeros(rows * most, np.int64)
    for subset in range(len(scores)):
        depth = added = 0
        for candidate in range(candidates - 1, -1, -1):
            if subset >> candidate & 1:
                depth, added = depth + 1, candidate
        if depth:
            renumbered[: cells[depth - 1] * sizes[added]] = -1
            found = 0
            for row in range(rows):
                key = cell[depth - 1, row] * sizes[added] + codes[added, row]
                if renumbered[key] < 0:
                    renumbered[key], found = found, found + 1
                cell[depth, row] = renumbered[key]
            cells[depth] = found
        seen = sums[: cells[depth]]
        seen[:] = 0.0
        for row in range(rows):
            for column in range(width):
                seen[cell[depth, row], column] += statistics[row, column]
        scores[subset] = _normal(seen, prior) if is_normal else _dirichlet(seen, weights, rising)
    return scores


@inner
def _dirichlet(counts: Floats, weights: Floats, rising: Floats) -> float:
    """The Dirichlet-multinomial likelihood of each cell's counts, summed in logarithms."""
    score, levels = 0.0, counts.shape[1]
    for cell in range(len(counts)):
        whole = 0.0
        for level in range(levels):
            score += _log_rising(weights, rising, level, counts[cell, level])
            whole += counts[cell, level]
        score -= _log_rising(weights, rising, levels, whole)
    return score


@inner
def _log_rising(weights: Floats, rising: Floats, level: int, count: float) -> float:
    if count < _TABULATED:
        return float(rising[level, int(count)])
    return math.lgamma(weights[level] + count) - math.lgamma(weights[level])


@inner
def _normal(sums: Floats, prior: Floats) -> float:
    """The likelihood of centred rewards, with each cell's mean integrated over N(0, prior[0])."""
    variance, score = _residual_variance(sums, prior), 0.0
    ratio, rows = prior[0] / variance, 0.0
    for cell in range(len(sums)):
        count, total = sums[cell, COUNT], sums[cell, SUM]
        unexplained = sums[cell, SQUARES] - total**2 * ratio / (1 + count * ratio)
        score -= unexplained / variance + math.log1p(count * ratio)
        rows += count
    return (score - rows * math.log(variance)) / 2


@entry
def residual_variance(sums: Floats, prior: Floats) -> float:
    """Return σ²: the declared `prior[1]`, or the scatter within the cells if that is larger.

    `sums` has each cell's COUNT, SUM and SQUARES. The scatter is larger where a cause of the reward
    is not among its parents, or where the declared noise is too low.
    """
    return _residual_variance(sums, prior)


@inner
def _residual_variance(sums: Floats, prior: Floats) -> float:
    scatter = spare = 0.0
    for cell in range(len(sums)):
        count = sums[cell, COUNT]
        if count > 0:
            scatter += sums[cell, SQUARES] - sums[cell, SUM] ** 2 / count
            spare += count - 1
    return float(max(prior[1], scatter / max(1.0, spare)))


class GapTally(NamedTuple):
    """What the draws so far say of each (profile, arm)."""

    largest: Floats  # (profiles, arms, k) the k largest far ends of |Δ|, in rising order
    least: Floats  # Likewise the k least near ends, negated.
    unfair: Floats  # (profiles, arms) how many far ends were past τ


@entry
def tally_gaps(
    tally: GapTally,
    tau: float,
    means: Floats,
    families: Ints,
    start: Ints,
    member: Ints,
    chance: Floats,
    own: Floats,
) -> None:
    """Add the sharp range of each draw's gaps to the tally; `causal.counterfactual` has the theory.

    `means` is (draws, rows, arms). The profiles' rows come first, then any further rows of twins,
    and the last two have the least and the most that an unseen twin may get. `families` is
    (profiles, other groups). The rest are as in `Twins`, with a row of `chance` and of `own` for
    each draw.
    """
    profiles, arms = tally.unfair.shape
    low, high, unseen = np.zeros(len(member)), np.zeros(len(member)), means.shape[1] - 2
    for profile in range(profiles):
        for draw in range(len(means)):
            mean, chances, share = means[draw], chance[draw], own[draw, profile]
            for arm in range(arms):
                far = near = 0.0
                for other in range(families.shape[1]):
                    first = start[families[profile, other]]
                    twins = start[families[profile, other] + 1] - first
                    for place in range(twins):
                        twin = member[first + place]
                        low[place] = mean[profile, arm] - mean[unseen if twin < 0 else twin, arm]
                        high[place] = mean[twin, arm] - mean[profile, arm]
                    below, above = low[0], high[0]
                    if twins > 1:
                        below = greedy_fill(low, twins, chances, first, share)
                        above = greedy_fill(high, twins, chances, first, share)
                    far, near = max(far, below, above), max(near, -below, -above)
                tally.unfair[profile, arm] += far > tau + TOLERANCE
                _keep_if_large(tally.largest, profile, arm, far)
                _keep_if_large(tally.least, profile, arm, -near)


@entry
def tally_unidentified(tally: GapTally, draws: int, control: int) -> None:
    """Add draws in which the gap is not identified. They count as unfair, and prove nothing.

    The `control` arm, or −1 for none, has an uplift of 0 in any graph.
    """
    profiles, arms = tally.unfair.shape
    for profile in range(profiles):
        for arm in range(arms):
            tally.unfair[profile, arm] += draws * (arm != control)
            for _ in range(min(draws, tally.largest.shape[2])):
                _keep_if_large(tally.largest, profile, arm, 0.0 if arm == control else UNBOUNDED)
                _keep_if_large(tally.least, profile, arm, 0.0)


@inner
def _keep_if_large(kept: Floats, profile: int, arm: int, value: float) -> None:
    if value > kept[profile, arm, 0]:
        place = 1
        while place < kept.shape[2] and kept[profile, arm, place] < value:
            kept[profile, arm, place - 1] = kept[profile, arm, place]
            place += 1
        kept[profile, arm, place - 1] = value
