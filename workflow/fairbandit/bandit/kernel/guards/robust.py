"""The robust guard: bounds on the gap that take no estimate for true. `bandit.robust` sets it up.

A context's mean is Σ_z p(z) μ_z, with p from its row and μ from its cells. A contrast adds up two
such means with signs, or four with a control arm, and the error of its estimate is exactly

    Σ_cells q̂ (μ̂ − μ)  +  Σ_rows Σ_z (p̂ − p)(z) f(z),

where q̂ sums the signed p̂ of the contexts that share a cell, and f the signed true μ of those that
share a row. Each term is a mean of draws, so one ellipsoid bounds them all at all times.

The guard counts every round, and renews only a few certificates as it goes. Since a bound holds at
all times it never expires, and an old one is merely wider than need be.
"""

import math
from typing import NamedTuple

import numpy as np

from fairbandit.bandit.kernel.intervals import (
    ellipsoid_radius,
    greedy_fill,
    normal_mixture,
    rate_limit,
)
from fairbandit.bandit.kernel.jit import entry, inner, shared, signed
from fairbandit.bandit.kernel.layout import (
    UNBOUNDED,
    PolicyState,
    Record,
    Scales,
    SufficientStatistics,
)

_GROWTH = 1 + 1 / 16  # A context's certificate is renewed whenever its plays have grown so much.
_SWEEP = 8  # Every so many rounds another arm's is, since it shares cells and twins with others.
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, whatever the rhythm of arrivals.
LOW, HIGH, GUESS_LOW, GUESS_HIGH = range(4)  # The rows of `SufficientStatistics.ends`.


@inner
def certificate_for(policy: PolicyState, profile: int, option: int) -> Record:
    """The certificate that a robust policy holds for an option."""
    first, statistics = (
        policy.distributions.option_start[policy.distributions.context_class[profile]],
        policy.statistics,
    )
    return statistics.certificates[
        statistics.profile_class[profile], statistics.option_class[first + option]
    ]


@inner
def record(
    statistics: SufficientStatistics, profile: int, arm: int, outcome: int, reward: float, t: int
) -> None:
    """Count round `t`, and renew the certificates that are due."""
    profile_class, played = (
        signed(statistics.profile_class[profile]),
        signed(statistics.arm_class[arm]),
    )
    user, part = statistics.profile_classes[profile_class], statistics.arm_classes[played]
    z = signed(statistics.outcome_value[outcome])
    cell = statistics.cells[user.cell + part.cell + z]
    step = reward - cell.mean  # Welford's update.
    cell.count += 1
    cell.mean += step / cell.count
    cell.scatter += step * (reward - cell.mean)
    cell.fresh = False
    statistics.rows[user.row + part.row] += 1
    statistics.outcomes[user.row + part.row, z] += 1
    certificate = statistics.certificates[profile_class, played]
    certificate.plays += 1
    if certificate.plays >= certificate.due:
        certificate.due = certificate.plays * _GROWTH
        _renew(statistics, profile_class, played)
    if t % _SWEEP == 0:
        spin = t // _SWEEP * _GOLDEN
        _renew(statistics, profile_class, int((spin - int(spin)) * len(statistics.arm_classes)))


@entry
def renew_all(statistics: SufficientStatistics) -> None:
    """Work out every certificate from the counts as they are now."""
    for profile_class in range(len(statistics.profile_classes)):
        for arm_class in range(len(statistics.arm_classes)):
            _renew(statistics, profile_class, arm_class)


@shared
def _renew(statistics: SufficientStatistics, profile_class: int, arm_class: int) -> None:
    """The ends of |Δ| over the user's twins, against the other group for which it is largest."""
    user, ends = statistics.profile_classes[profile_class], statistics.ends
    upper = lower = guess = error = 0.0
    for other in range(statistics.families.shape[1]):
        family = statistics.families[profile_class, other]
        first = signed(statistics.twin_start[family])
        twins = signed(statistics.twin_start[family + 1]) - first
        for place in range(twins):
            twin = statistics.twins[first + place]
            error = max(error, bound_contrast(statistics, user, twin, arm_class, place))
        for end in range(len(ends) if twins > 1 else 0):
            ends[end, 0] = greedy_fill(ends[end], twins, statistics.twin_chance, first, user.own)
        upper = max(upper, ends[LOW, 0], ends[HIGH, 0])
        lower = max(lower, -ends[LOW, 0], -ends[HIGH, 0])
        guess = max(guess, ends[GUESS_LOW, 0], ends[GUESS_HIGH, 0])
    certificate = statistics.certificates[profile_class, arm_class]
    # An earlier, lower bound is as valid, but is given up once the estimate itself is past it.
    certificate.upper = upper if guess > certificate.upper else min(upper, certificate.upper)
    certificate.lower, certificate.guess, certificate.error = (
        min(lower, certificate.upper),
        guess,
        error,
    )


class _Errors(NamedTuple):
    """What some cells, or some rows, add to the doubt about a contrast."""

    variance: float  # Their two terms in an ellipsoid.
    penalty: float
    squares: float  # The variance of their estimate.
    low: float  # The ends of what those never seen may add.
    high: float


@inner
def bound_contrast(
    statistics: SufficientStatistics, user: Record, twin: Record, arm_class: int, place: int
) -> float:
    """Puts the ends of twin − user in `ends[:, place]`, the lower ones negated, and returns the
    standard error of its estimate."""
    scales, ends = statistics.scales, statistics.ends
    terms = _lay_out(statistics, user, twin, arm_class)
    estimate, below, above, cells = _cell_terms(statistics, terms)
    rows = _row_terms(statistics, terms)
    low, high = estimate + cells.low + rows.low, estimate + cells.high + rows.high
    span = scales.highest - scales.lowest
    fixed_low, fixed_high = _fixed_sample_ends(statistics, terms)
    if twin.cell < 0 and arm_class != statistics.control:  # An unseen twin may be anywhere.
        down, up = (scales.lowest, scales.highest) if statistics.control < 0 else (-span, span)
        low, fixed_low, high, fixed_high = (
            low + down,
            fixed_low + down,
            high + up,
            fixed_high + up,
        )
    variance, penalty = cells.variance + rows.variance, cells.penalty + rows.penalty
    joint = scales.alpha_c * ellipsoid_radius(variance, penalty, scales.joint_level)
    # Cell by cell can be narrower: where rewards are rare, or an interval is cut off by the range.
    of_rows = scales.alpha_c * ellipsoid_radius(rows.variance, rows.penalty, scales.row_level)
    most = span if statistics.control < 0 else 2 * span
    ends[LOW, place] = min(most, -fixed_low, min(joint, below + of_rows) - low)
    ends[HIGH, place] = min(most, fixed_high, min(joint, above + of_rows) + high)
    ends[GUESS_LOW, place], ends[GUESS_HIGH, place] = -low, high
    return math.sqrt(cells.squares + rows.squares)


@inner
def _lay_out(statistics: SufficientStatistics, user: Record, twin: Record, arm_class: int) -> int:
    """Puts the contrast's contexts in `terms`, and returns their number. Equal ones cancel."""
    terms, count = statistics.terms, 0
    for i in range(2 if statistics.control < 0 else 4):
        who, part = (
            user if i & 1 else twin,
            statistics.arm_classes[statistics.control if i & 2 else arm_class],
        )
        if who.cell < 0:
            continue
        cell, row, at = who.cell + part.cell, who.row + part.row, 0
        while at < count and (terms[at].cell != cell or terms[at].row != row):
            at += 1
        if at == count:
            terms[at].cell, terms[at].row, terms[at].sign = cell, row, 0.0
            count += 1
        terms[at].sign += 1.0 if i == 0 or i == 3 else -1.0
    kept = 0
    for at in range(count):
        terms[kept].cell, terms[kept].row = terms[at].cell, terms[at].row
        terms[kept].sign = terms[at].sign
        kept += terms[at].sign != 0
    return kept


@inner
def _fixed_sample_ends(statistics: SufficientStatistics, count: int) -> tuple[float, float]:
    """There are such ends only where each context is one cell, so the signs are all 1 or −1."""
    low, high, rate = 0.0, 0.0, UNBOUNDED
    for i in range(count):
        cell, is_added = statistics.cells[statistics.terms[i].cell], statistics.terms[i].sign > 0
        low += cell.fixed_low if is_added else -cell.fixed_high
        high += cell.fixed_high if is_added else -cell.fixed_low
        rate = min(rate, cell.fixed_rate)
    margin = statistics.scales.fixed_sample_level / rate if rate else UNBOUNDED
    return low - margin, high + margin


@inner
def _cell_terms(
    statistics: SufficientStatistics, count: int
) -> tuple[float, float, float, _Errors]:
    """Σ q̂ μ̂ over the cells seen, and how far their own intervals reach below and above it."""
    scales, terms, values = statistics.scales, statistics.terms, statistics.outcomes.shape[1]
    estimate = below = above = variance = penalty = squares = low = high = 0.0
    for i in range(count):
        repeated = False
        for j in range(i):
            repeated |= terms[j].cell == terms[i].cell
        for z in range(0 if repeated else values):
            weight = 0.0
            for j in range(i, count):
                if terms[j].cell == terms[i].cell:
                    weight += terms[j].sign * _chance(statistics, terms[j].row, z)
            cell = statistics.cells[terms[i].cell + z]
            if not cell.fresh:
                refresh_cell(scales, cell)
            least = min(weight * cell.lower, weight * cell.upper)
            most = max(weight * cell.lower, weight * cell.upper)
            if cell.count == 0:
                low, high = low + least, high + most
                continue
            estimate += weight * cell.mean
            below, above = below + weight * cell.mean - least, above + most - weight * cell.mean
            variance, penalty = variance + weight**2 * cell.variance, penalty + cell.penalty
            squares += weight**2 * (cell.scatter + scales.sigma**2) / cell.count**2
    return estimate, below, above, _Errors(variance, penalty, squares, low, high)


@inner
def _chance(statistics: SufficientStatistics, row: int, z: int) -> float:
    """p̂(z). It is 0 throughout in a row never seen, which `_row_terms` makes up for."""
    if statistics.outcomes.shape[1] == 1:
        return 1.0
    return float(statistics.outcomes[row, z] / max(1.0, statistics.rows[row]))


@inner
def _row_terms(statistics: SufficientStatistics, count: int) -> _Errors:
    """By Hoeffding's lemma f(Z) is sub-Gaussian with half its spread, whatever the size of Z."""
    terms, values, prior = (
        statistics.terms,
        statistics.outcomes.shape[1],
        statistics.scales.row_prior,
    )
    variance = penalty = squares = low = high = 0.0
    for i in range(count if values > 1 else 0):
        repeated = False
        for j in range(i):
            repeated |= terms[j].row == terms[i].row
        if repeated:
            continue
        least, most = UNBOUNDED, -UNBOUNDED
        for z in range(values):
            lower = upper = 0.0
            for j in range(i, count):
                if terms[j].row == terms[i].row:
                    cell, sign = statistics.cells[terms[j].cell + z], terms[j].sign
                    lower += min(sign * cell.lower, sign * cell.upper)
                    upper += max(sign * cell.lower, sign * cell.upper)
            least, most = min(least, lower), max(most, upper)
        draws, scale = statistics.rows[terms[i].row], (most - least) / 2
        if draws == 0:
            low, high = low + least, high + most
        else:
            variance += scale**2 * (draws + prior) / draws**2
            penalty += math.log1p(draws / prior)
            squares += scale**2 / draws
    return _Errors(variance, penalty, squares, low, high)


@inner
def refresh_cell(scales: Scales, cell: Record) -> None:
    """Bring all that follows from a cell's count, mean and scatter up to date."""
    count, cell.fresh = cell.count, True
    if count == 0:
        cell.lower, cell.upper = scales.lowest, scales.highest
        return
    width = normal_mixture(count, scales.cell_level)
    below = above = scales.sigma * width
    if scales.binary:
        wins = np.rint(cell.mean * count)
        below = cell.mean - 1 + rate_limit(count - wins, count, scales.cell_level)
        above = rate_limit(wins, count, scales.cell_level) - cell.mean
    cell.lower = min(max(cell.mean - scales.alpha_c * below, scales.lowest), scales.highest)
    cell.upper = min(max(cell.mean + scales.alpha_c * above, scales.lowest), scales.highest)
    summed = count * (_adapted_variance(scales, cell, width) if scales.adapts else scales.sigma**2)
    prior = scales.cell_prior * scales.sigma**2
    cell.variance = (summed + prior) / count**2
    cell.penalty = math.log1p(summed / prior) if prior > 0 else 0.0


@inner
def _adapted_variance(scales: Scales, cell: Record, width: float) -> float:
    """What may stand in for σ² in an ellipsoid: a third of the mean squared error, plus two thirds
    of the variance (Delyon 2009). Both are taken at their largest over the cell's interval.

    A reward is a mean within the range plus normal noise, which bounds its variance v and its
    fourth moment. Squares cannot be negative, so their mean is sub-Gaussian on its lower side, with
    that moment: v ≤ squares + reach √v.
    """
    squares = cell.scatter / cell.count + max(cell.upper - cell.mean, cell.mean - cell.lower) ** 2
    lowest, highest = (0.0, 1.0) if scales.binary else (scales.lowest, scales.highest)
    middle = min(max((lowest + highest) / 2, cell.lower), cell.upper)
    variance = scales.noise**2 + (middle - lowest) * (highest - middle)
    if not scales.binary:
        furthest = max(cell.upper - lowest, highest - cell.lower)
        reach = width * math.sqrt(furthest**2 + 6 * scales.noise**2)
        variance = min(variance, (reach + math.sqrt(reach**2 + 4 * squares)) ** 2 / 4)
    return float((squares + 2 * variance) / 3)
