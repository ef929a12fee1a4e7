"""The ends of one contrast between a user and a twin, with no estimate taken for true.

A context's mean is Σ_z p(z) μ_z, with p from its row and μ from its cells. A contrast adds up two
such means with signs, or four with a control arm, and the error of its estimate is exactly

    Σ_cells q̂ (μ̂ − μ)  +  Σ_rows Σ_z (p̂ − p)(z) f(z),

where q̂ sums the signed p̂ of the contexts that share a cell, and f the signed true μ of those that
share a row. Each term is a mean of draws, so one ellipsoid bounds them all at all times.
"""

import math
from typing import Any, NamedTuple

from fairbandit.bandit.kernel.intervals import ellipsoid_radius
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import UNBOUNDED, Ledger
from fairbandit.bandit.kernel.robust_cells import refresh_cell

LOW, HIGH, GUESS_LOW, GUESS_HIGH = range(4)  # The rows of `Ledger.ends`.


class _Errors(NamedTuple):
    """What some cells, or some rows, add to the doubt about a contrast."""

    variance: float  # Their two terms in an ellipsoid.
    penalty: float
    squares: float  # The variance of their estimate.
    low: float  # The ends of what those never seen may add.
    high: float


@inner
def bound_contrast(ledger: Ledger, user: Any, twin: Any, arm_class: int, place: int) -> float:
    """Puts the ends of twin − user in `ends[:, place]`, the lower ones negated, and returns the
    standard error of its estimate."""
    scales, ends = ledger.scales, ledger.ends
    terms = _lay_out(ledger, user, twin, arm_class)
    estimate, below, above, cells = _cell_terms(ledger, terms)
    rows = _row_terms(ledger, terms)
    low, high = estimate + cells.low + rows.low, estimate + cells.high + rows.high
    span = scales.highest - scales.lowest
    opening_low, opening_high = _opening_ends(ledger, terms)
    if twin.cell < 0 and arm_class != ledger.control:  # An unseen twin may be anywhere.
        down, up = (scales.lowest, scales.highest) if ledger.control < 0 else (-span, span)
        low, opening_low, high, opening_high = (
            low + down,
            opening_low + down,
            high + up,
            opening_high + up,
        )
    variance, penalty = cells.variance + rows.variance, cells.penalty + rows.penalty
    joint = scales.alpha_c * ellipsoid_radius(variance, penalty, scales.joint_level)
    # Cell by cell can be narrower: where rewards are rare, or an interval is cut off by the range.
    of_rows = scales.alpha_c * ellipsoid_radius(rows.variance, rows.penalty, scales.row_level)
    most = span if ledger.control < 0 else 2 * span
    ends[LOW, place] = min(most, -opening_low, min(joint, below + of_rows) - low)
    ends[HIGH, place] = min(most, opening_high, min(joint, above + of_rows) + high)
    ends[GUESS_LOW, place], ends[GUESS_HIGH, place] = -low, high
    return math.sqrt(cells.squares + rows.squares)


@inner
def _lay_out(ledger: Ledger, user: Any, twin: Any, arm_class: int) -> int:
    """Puts the contrast's contexts in `terms`, and returns their number. Equal ones cancel."""
    terms, count = ledger.terms, 0
    for i in range(2 if ledger.control < 0 else 4):
        who, part = user if i & 1 else twin, ledger.classes[ledger.control if i & 2 else arm_class]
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
def _opening_ends(ledger: Ledger, count: int) -> tuple[float, float]:
    """There are such ends only where each context is one cell, so the signs are all 1 or −1."""
    low, high, rate = 0.0, 0.0, UNBOUNDED
    for i in range(count):
        cell, is_added = ledger.cells[ledger.terms[i].cell], ledger.terms[i].sign > 0
        low += cell.opening_low if is_added else -cell.opening_high
        high += cell.opening_high if is_added else -cell.opening_low
        rate = min(rate, cell.opening_rate)
    margin = ledger.scales.opening_level / rate if rate else UNBOUNDED
    return low - margin, high + margin


@inner
def _cell_terms(ledger: Ledger, count: int) -> tuple[float, float, float, _Errors]:
    """Σ q̂ μ̂ over the cells seen, and how far their own intervals reach below and above it."""
    scales, terms, values = ledger.scales, ledger.terms, ledger.outcomes.shape[1]
    estimate = below = above = variance = penalty = squares = low = high = 0.0
    for i in range(count):
        repeated = False
        for j in range(i):
            repeated |= terms[j].cell == terms[i].cell
        for z in range(0 if repeated else values):
            weight = 0.0
            for j in range(i, count):
                if terms[j].cell == terms[i].cell:
                    weight += terms[j].sign * _chance(ledger, terms[j].row, z)
            cell = ledger.cells[terms[i].cell + z]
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
def _chance(ledger: Ledger, row: int, z: int) -> float:
    """p̂(z). It is 0 throughout in a row never seen, which `_row_terms` makes up for."""
    if ledger.outcomes.shape[1] == 1:
        return 1.0
    return float(ledger.outcomes[row, z] / max(1.0, ledger.rows[row]))


@inner
def _row_terms(ledger: Ledger, count: int) -> _Errors:
    """By Hoeffding's lemma f(Z) is sub-Gaussian with half its spread, whatever the size of Z."""
    terms, values, prior = ledger.terms, ledger.outcomes.shape[1], ledger.scales.row_prior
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
                    cell, sign = ledger.cells[terms[j].cell + z], terms[j].sign
                    lower += min(sign * cell.lower, sign * cell.upper)
                    upper += max(sign * cell.lower, sign * cell.upper)
            least, most = min(least, lower), max(most, upper)
        draws, scale = ledger.rows[terms[i].row], (most - least) / 2
        if draws == 0:
            low, high = low + least, high + most
        else:
            variance += scale**2 * (draws + prior) / draws**2
            penalty += math.log1p(draws / prior)
            squares += scale**2 / draws
    return _Errors(variance, penalty, squares, low, high)
