"""Checks of a logged propensity column against the log itself.

Weighted by their inverse propensities, the rows with any one arm must stand for all users, and so
for all users of any kind. Over the whole file, errors in opposite directions would cancel.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.causal.model import describe
from fairbandit.log_audit import screening
from fairbandit.log_audit.chances import Chances
from fairbandit.log_audit.ledger import LogLedger, combined, in_bins

SMALLEST = 1e-12  # A smaller propensity is taken for this, so that no square overflows.
_OFF, _ERRORS = 0.1, 5  # A weighted share is wrong if it misses 1 by this, and by so many errors.
_MOST_ROWS = 10**6
_FEWEST, _HEAVIEST = 30, 5  # Rows of a group with an arm; and how many are "a few".


@dataclass(frozen=True)
class _Miss:
    errors: float
    share: float
    arm: int
    who: str


def contradiction(ledger: LogLedger, chances: Chances) -> str | None:
    """A sentence on where the log contradicts its propensities, if it does."""
    log = ledger.log
    assert log.propensity is not None
    if (miss := _worst_miss(ledger, chances, log.propensity)) is None:
        return None
    slip = (
        "The column must hold the chance of the arm that was logged. The usual slip is to give the "
        "chance of treatment in every row, the untreated ones too; or else that arm was not on "
        "offer in many rows."
    )
    for arm in range(2 * (len(log.arms) == 2)):
        flipped = np.where(log.arm == arm, np.maximum(1 - log.propensity, SMALLEST), log.propensity)
        if _worst_miss(ledger, chances, flipped) is None:
            slip = (
                f"It looks like the chance of treatment, {log.arm_name(1 - arm)}, in place of the "
                f"chance of the logged arm: the rows with {log.arm_name(arm)} need 1 minus it."
            )
    return (
        "The propensity column contradicts the log, so there is no verdict. Weighted by it, the "
        f"rows with {log.arm_name(miss.arm) or 'the only arm'} stand for {miss.share:,.0%} of "
        f"{miss.who}, where they should stand for all. {slip} The figures use chances estimated "
        "from the features instead; leave `propensity` out to accept those."
    )


def shortfall(ledger: LogLedger, chances: Chances) -> str | None:
    """A sentence on an arm whose rows stand for too few, which its propensities may yet explain."""
    log = ledger.log
    assert log.propensity is not None
    if (miss := _worst_miss(ledger, chances, log.propensity, allow_for_heavy=False)) is None:
        return None
    return (
        f"Weighted by their propensities, the rows with {log.arm_name(miss.arm)} stand for only "
        f"{miss.share:.0%} of {miss.who}. It may have had next to no chance in many rows, so "
        "figures for it may be biased."
    )


def heavy_rows(ledger: LogLedger, propensity: Floats) -> str | None:
    """A sentence on the group and arm, if any, in which a few rows outweigh the many others."""
    grouping, log = ledger.groupings[0], ledger.log
    cell = grouping.group.astype(np.int64) * len(log.arms) + log.arm
    weight = ratio(1.0, propensity)
    rows, mass = np.bincount(cell), np.bincount(cell, weight)
    worth = ratio(mass**2, np.bincount(cell, weight**2))  # In rows of equal weight.
    thinned = np.where((rows >= _FEWEST) & (mass > 0), ratio(worth, rows), 1.0)
    if thinned[worst := int(thinned.argmin())] > 0.1:
        return None
    members = np.flatnonzero(cell == worst)
    heavy = members[np.argsort(-weight[members], kind="stable")[:_HEAVIEST]]
    heavy = heavy[weight[heavy] >= weight[heavy[0]] / 10]
    if weight[heavy].sum() < mass[worst] / 4:
        return None
    group, arm = divmod(worst, len(log.arms))
    shown = propensity if log.propensity is None else log.propensity
    places = "; ".join(f"{ledger.place(row)} ({shown[row]:.2g})" for row in heavy)
    return (
        f"{'One row carries' if len(heavy) == 1 else f'{len(heavy)} rows carry'} "
        f"{weight[heavy].sum() / mass[worst]:.0%} of the weight of the {rows[worst]:,} with "
        f"{describe({grouping.name: grouping.groups[group]} | log.arm_labels(arm))}, through a "
        f"tiny {'estimated ' * (log.propensity is None)}propensity: {places}. That widens the "
        "intervals."
    )


def _worst_miss(
    ledger: LogLedger, chances: Chances, propensity: Floats, *, allow_for_heavy: bool = True
) -> _Miss | None:
    """Where weights are uneven, a shortfall may only be a few heavy rows that did not turn up."""
    rows, arms = min(len(ledger), _MOST_ROWS), len(ledger.log.arms)
    arm, known = ledger.log.arm[:rows], chances.kind[:rows].astype(np.int64)
    weight = ~chances.untried[known, arm] / np.maximum(propensity[:rows], SMALLEST)
    effect = screening.design_effect(ledger, rows, screening.clumping(ledger, arm))
    worst, usual = None, ratio(weight @ weight, weight.sum()) - 1
    for kind, names in _kinds(ledger, chances, rows):
        kinds = int(kind.max()) + 1
        if kinds * max(arms, len(chances.untried)) > 2**22:
            continue
        mix = np.bincount(kind * len(chances.untried) + known, None, kinds * len(chances.untried))
        users = (mix.reshape(kinds, -1) @ (1.0 - chances.untried)).ravel()
        count, mass, squares = (total(kind * arms + arm, weight**n, kinds * arms) for n in range(3))
        variance = (squares - mass) * np.maximum(1, ratio(users, mass)) + 1
        if allow_for_heavy:
            variance = np.maximum(variance, (mass < users) * users * usual)
        errors = abs(mass - users) / np.sqrt(effect * variance)
        errors *= (count > 0) & (abs(mass - users) > _OFF * users)
        if errors[at := int(errors.argmax())] > max(_ERRORS, worst.errors if worst else 0):
            who = _described(ledger, names, np.flatnonzero(kind == at // arms))
            worst = _Miss(errors[at], float(ratio(mass[at], users[at])), at % arms, who)
    return worst


def _kinds(
    ledger: LogLedger, chances: Chances, rows: int
) -> Iterator[tuple[Ints, list[str] | None]]:
    """Ways to tell users apart, each with the features that do it, or None for a fitted model."""
    users, sensitive = ledger.log.roles.users, ledger.log.roles.sensitive
    sets = [[], *([name] for name in users), *([sensitive, n] for n in users if n != sensitive)]
    for names in [*sets, [sensitive, *chances.features[:4]]]:
        yield combined([ledger.levels[name][:rows] for name in names], rows), names
    for chance in () if chances.fitted is None else chances.fitted[:rows].T:
        yield in_bins(chance).astype(np.int64), None


def _described(ledger: LogLedger, names: list[str] | None, rows: Ints) -> str:
    if not names:
        return "the users whose features give them like chances" if names is None else "the log"
    log, words = ledger.log, []
    for name in dict.fromkeys(names):
        if (amounts := ledger.amounts(name)) is None or np.isnan(amounts[rows[0]]):
            words.append(describe({name: log.variables[name].levels[log.codes[name][rows[0]]]}))
        else:
            words.append(f"{name} from {amounts[rows].min():g} to {amounts[rows].max():g}")
    return f"the users with {' and '.join(words)}"
