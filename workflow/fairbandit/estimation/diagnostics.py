"""Checks of a logged propensity column against the log itself.

Weighted by their inverse propensities, the rows with any one arm must stand for all users, and so
for all users of any stratum. Over the whole file, errors in opposite directions would cancel.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Floats, Ints, combined, ratio, total
from fairbandit.data.features import in_bins
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.independence import design_effect, intraclass_correlation
from fairbandit.estimation.nuisances import SMALLEST, Nuisances

# The weights are wrong if they miss by more than rounding explains, and by so many standard errors.
# Five are passed by chance once in 1.7 million sums, and a log has at most some thousands.
_OFF, _ERRORS = 0.1, 5
_MOST_ROWS, _LARGEST_TABLE = 10**6, 2**22  # These bound the work.


@dataclass(frozen=True)
class Contradiction:
    """Weighted, the rows with `arm` stand for this `share` of some users, and not for all."""

    arm: int
    share: float
    errors: float  # By how many standard errors.
    features: tuple[str, ...] | None  # What those users have in common; None for their propensity.
    rows: Ints  # Which they are.
    flipped: int | None = None  # The arm, if any, whose rows need 1 minus their propensity.


def check_propensities(data: LoggedData, nuisances: Nuisances) -> Contradiction | None:
    """The clearest place, if any, where the log contradicts its propensity column."""
    if data.propensity is None or not (found := _worst_miss(data, nuisances, data.propensity)):
        return None
    for arm in range(2) if len(data.arms) == 2 else ():
        flipped = np.where(data.arm == arm, 1 - data.propensity, data.propensity)
        if _worst_miss(data, nuisances, flipped) is None:
            return replace(found, flipped=arm)
    return found


def find_shortfall(data: LoggedData, nuisances: Nuisances) -> Contradiction | None:
    """An arm whose rows stand for too few, which a few missing heavy rows may yet explain."""
    assert data.propensity is not None
    return _worst_miss(data, nuisances, data.propensity, allow_for_heavy_rows=False)


def _worst_miss(
    data: LoggedData, nuisances: Nuisances, propensity: Floats, *, allow_for_heavy_rows: bool = True
) -> Contradiction | None:
    rows, arms, overlap = min(len(data), _MOST_ROWS), len(data.arms), nuisances.overlap
    arm, pattern = data.arm[:rows], overlap.stratum[:rows].astype(np.int64)
    weight = ~overlap.lacks(arm, slice(rows)) / np.maximum(propensity[:rows], SMALLEST)
    effect = design_effect(data, slice(rows), intraclass_correlation(data, arm))
    worst, usual = None, ratio(weight @ weight, weight.sum()) - 1
    for stratum, features in _stratifications(data, nuisances, rows):
        strata, patterns = int(stratum.max()) + 1, len(overlap.lacking)
        if strata * max(arms, patterns) > _LARGEST_TABLE:
            continue
        mix = np.bincount(stratum * patterns + pattern, minlength=strata * patterns)
        users = (mix.reshape(strata, -1) @ (1.0 - overlap.lacking)).ravel()
        cell = stratum * arms + arm
        count, mass, squares = (total(cell, weight**n, strata * arms) for n in range(3))
        variance = (squares - mass) * np.maximum(1, ratio(users, mass)) + 1
        if allow_for_heavy_rows:
            variance = np.maximum(variance, (mass < users) * users * usual)
        errors = abs(mass - users) / np.sqrt(effect * variance)
        errors *= (count > 0) & (abs(mass - users) > _OFF * users)
        if errors[at := int(errors.argmax())] > (worst.errors if worst else _ERRORS):
            share, members = float(ratio(mass[at], users[at])), stratum == at // arms
            worst = Contradiction(at % arms, share, errors[at], features, np.flatnonzero(members))
    return worst


def _stratifications(
    data: LoggedData, nuisances: Nuisances, rows: int
) -> Iterator[tuple[Ints, tuple[str, ...] | None]]:
    """Ways to tell users apart: by one feature, by one within each group, and by the model."""
    users, sensitive, model = data.roles.users, data.roles.sensitive, nuisances.propensity
    for names in (), *((name,) for name in users), *((sensitive, name) for name in users):
        names = tuple(dict.fromkeys(names))
        yield combined([data.covariates[name].levels[:rows] for name in names], rows), names
    if model.stratum is not None:
        yield model.stratum[:rows].astype(np.int64), None
    else:
        for column in model.table[:rows].T:
            yield in_bins(column.astype(np.float64)).astype(np.int64), None
