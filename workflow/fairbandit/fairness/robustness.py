"""How strong an unmeasured confounder would have to be to overturn a verdict."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import groupby

import numpy as np

from fairbandit.arrays import Floats, centred, ratio
from fairbandit.estimation.sensitivity import explained_share, robustness_value
from fairbandit.fairness.deciding import deciding_gap, deciding_ratio
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import first_group
from fairbandit.fairness.result import AuditResult, Gap, Sensitivity

_MOST_ROWS = 200_000  # From which the listed features' strength is taken.


def robustness_values(fitted: FittedLog, result: AuditResult) -> list[float]:
    """For each of the result's thresholds, that of the gap which decides the verdict there."""
    return [
        robustness_value(abs(gap.value) - tau, residual, weights)
        for gap, taus in groupby(result.thresholds, partial(deciding_gap, result))
        for _, residual, weights in [_linear_form(fitted, gap)]
        for tau in taus
    ]


def sensitivities(fitted: FittedLog, result: AuditResult) -> Iterator[Sensitivity]:
    """At the study's own thresholds and its minimum ratio or, if it has neither, at 0."""
    chosen = result.own_thresholds or (() if result.min_ratio else (0.0,))
    for gap, taus in groupby(chosen, partial(deciding_gap, result)):
        yield from _sensitivities(fitted, gap, {tau: abs(gap.value) - tau for tau in taus})
    if (least := result.min_ratio) and (found := deciding_ratio(result)):
        # A ratio is at its minimum where the smaller, less that share of the larger, is 0.
        own = result.mean(found.criterion, found.group, found.arm).value
        theirs, ours = (least, 1.0) if found.value > 0 else (1.0, least)
        distance = theirs * (own + found.value) - ours * own
        yield from _sensitivities(fitted, found, {None: distance}, (theirs, ours))


def _sensitivities(
    fitted: FittedLog,
    gap: Gap,
    distances: Mapping[float | None, float],
    factors: tuple[float, float] = (1.0, 1.0),
) -> Iterator[Sensitivity]:
    """Robustness values, beside the same two shares for the strongest listed feature."""
    data, (outcome, residual, weights) = fitted.data, _linear_form(fitted, gap, factors)
    rows = np.flatnonzero((weights != 0) & ~np.isnan(outcome))[:_MOST_ROWS]
    side, shares = np.sign(weights[rows]), {}
    for name in data.roles.users if len(rows) else ():
        if name not in data.groupings[_grouping_of(fitted, gap)].attributes:
            levels = data.covariates[name].levels[rows]
            shares[name] = (
                explained_share(outcome[rows], levels, 1 * (side > 0)),
                explained_share(side, levels, np.zeros(len(rows), np.int64)),
            )
    strongest = max(shares, key=lambda n: (shares[n][0] * shares[n][1], shares[n]), default=None)
    for tau, distance in distances.items():
        value = robustness_value(distance, residual, weights)
        yield Sensitivity(tau, gap, value, strongest, *(shares[strongest] if strongest else (0, 0)))


def _grouping_of(fitted: FittedLog, gap: Gap) -> int:
    ends = np.cumsum([len(grouping.counts) for grouping in fitted.data.groupings])
    return int(np.searchsorted(ends, gap.group, side="right"))


def _linear_form(
    fitted: FittedLog, gap: Gap, factors: tuple[float, float] = (1.0, 1.0)
) -> tuple[Floats, Floats, Floats]:
    """(rows,) each: what a gap is a weighted sum of, the residuals of that, and the weights.

    The `factors` multiply what the group would get as the other, and what it gets.
    """
    data, estimator, grouping = fitted.data, fitted.estimator, _grouping_of(fitted, gap)
    group, first = data.groupings[grouping].group, first_group(estimator, grouping)
    adjustment = estimator.adjustments[grouping] if estimator.adjustments else None
    like = adjustment.density_ratio(group, gap.group - first) if adjustment else 1.0

    def representer(arm: int | None) -> Floats:
        weight = like * (1.0 if arm is None else estimator.nuisances.weight * (data.arm == arm))
        theirs, ours = (weight * (group == each - first) for each in (gap.other, gap.group))
        return factors[0] * ratio(theirs, theirs.mean()) - factors[1] * ratio(ours, ours.mean())

    if gap.criterion == "allocation":
        got = 1.0 * (data.arm == gap.arm)
        return got, centred(got, group), representer(None)
    weights = representer(gap.arm)
    if gap.criterion == "uplift":
        weights = weights - representer(fitted.criterion.control)
    if gap.criterion == "uplift" or (gap.arm is not None and estimator.arms > 1):
        return data.reward, data.reward - estimator.nuisances.outcome.predict(data.arm), weights
    left = data.reward - (adjustment.nuisances.outcome.added(group) if adjustment else 0.0)
    return data.reward, np.where(np.isnan(left), np.nan, centred(left, group)), weights
