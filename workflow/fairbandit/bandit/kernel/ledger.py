"""A robust policy's ledger: it counts every round, and renews a few certificates as it goes.

A bound holds at all times, so it never expires, and an old one is merely wider than need be.
"""

import math

from fairbandit.bandit.kernel.jit import entry, inner, shared, signed
from fairbandit.bandit.kernel.layout import Ledger
from fairbandit.bandit.kernel.robust_gap import GUESS_HIGH, GUESS_LOW, HIGH, LOW, bound_contrast
from fairbandit.bandit.kernel.twins import greedy_fill

_GROWTH = 1 + 1 / 16  # A context's certificate is renewed whenever its plays have grown so much.
_SWEEP = 8  # Every so many rounds another arm's is, since it shares cells and twins with others.
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly, whatever the rhythm of arrivals.


@inner
def record(ledger: Ledger, profile: int, arm: int, outcome: int, reward: float, t: int) -> None:
    standing, played = signed(ledger.standing[profile]), signed(ledger.arm_class[arm])
    user, part = ledger.standings[standing], ledger.classes[played]
    z = signed(ledger.outcome_value[outcome])
    cell = ledger.cells[user.cell + part.cell + z]
    step = reward - cell.mean  # Welford's update.
    cell.count += 1
    cell.mean += step / cell.count
    cell.scatter += step * (reward - cell.mean)
    cell.fresh = False
    ledger.rows[user.row + part.row] += 1
    ledger.outcomes[user.row + part.row, z] += 1
    held = ledger.held[standing, played]
    held.plays += 1
    if held.plays >= held.due:
        held.due = held.plays * _GROWTH
        _renew(ledger, standing, played)
    if t % _SWEEP == 0:
        spin = t // _SWEEP * _GOLDEN
        _renew(ledger, standing, int((spin - int(spin)) * len(ledger.classes)))


@entry
def renew_all(ledger: Ledger) -> None:
    for standing in range(len(ledger.standings)):
        for arm_class in range(len(ledger.classes)):
            _renew(ledger, standing, arm_class)


@shared
def _renew(ledger: Ledger, standing: int, arm_class: int) -> None:
    """The ends of |Δ| over the user's twins, against the other group for which it is largest."""
    user, ends = ledger.standings[standing], ledger.ends
    far = near = guess = error = 0.0
    for other in range(ledger.families.shape[1]):
        family = ledger.families[standing, other]
        first = signed(ledger.twin_start[family])
        twins = signed(ledger.twin_start[family + 1]) - first
        for place in range(twins):
            twin = ledger.twins[first + place]
            error = max(error, bound_contrast(ledger, user, twin, arm_class, place))
        for end in range(len(ends) if twins > 1 else 0):
            ends[end, 0] = greedy_fill(ends[end], twins, ledger.twin_chance, first, user.own)
        far = max(far, ends[LOW, 0], ends[HIGH, 0])
        near = max(near, -ends[LOW, 0], -ends[HIGH, 0])
        guess = max(guess, ends[GUESS_LOW, 0], ends[GUESS_HIGH, 0])
    held = ledger.held[standing, arm_class]
    # An earlier, lower bound is as valid, but is given up once the estimate itself is past it.
    held.far = far if guess > held.far else min(far, held.far)
    held.near, held.guess, held.error = min(near, held.far), guess, error
