"""How strong an unmeasured confounder would have to be to overturn a verdict."""

from collections.abc import Sequence

import numpy as np

from fairbandit.arrays import Floats, centred, ratio
from fairbandit.estimation.sensitivity import explained_share, robustness_value
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import first_group
from fairbandit.fairness.result import Gap, Sensitivity

_MOST_ROWS = 200_000  # From which the listed features' strength is taken.


def robustness(fitted: FittedLog, judged: Sequence[Gap], tau: float) -> float:
    """The robustness value of the gap that decides the verdict at `tau`."""
    gap = _deciding(judged, tau)
    return robustness_value(abs(gap.value) - tau, *_linear_form(fitted, gap)[1:])


def sensitivity(fitted: FittedLog, judged: Sequence[Gap], tau: float) -> Sensitivity:
    """The robustness value, beside the same two shares for the strongest listed feature."""
    data, gap = fitted.data, _deciding(judged, tau)
    outcome, residual, weights = _linear_form(fitted, gap)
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
    value = robustness_value(abs(gap.value) - tau, residual, weights)
    return Sensitivity(tau, gap, value, strongest, *(shares[strongest] if strongest else (0, 0)))


def _deciding(judged: Sequence[Gap], tau: float) -> Gap:
    """The gap that is shown to be furthest past `tau` or, if none is, the largest."""
    # Of a gap and the gap back, or of the only arm and the log, the plainer one comes first.
    ordered = sorted(judged, key=lambda gap: (gap.value < 0, gap.arm is not None))
    if (clearest := max(ordered, key=lambda gap: gap.least_size)).least_size > tau:
        return clearest
    return max(ordered, key=lambda gap: np.nan_to_num(abs(gap.value)))


def _grouping_of(fitted: FittedLog, gap: Gap) -> int:
    ends = np.cumsum([len(grouping.counts) for grouping in fitted.data.groupings])
    return int(np.searchsorted(ends, gap.group, side="right"))


def _linear_form(fitted: FittedLog, gap: Gap) -> tuple[Floats, Floats, Floats]:
    """(rows,) each: what a gap is a weighted sum of, the residuals of that, and the weights."""
    data, estimator, grouping = fitted.data, fitted.estimator, _grouping_of(fitted, gap)
    group, first = data.groupings[grouping].group, first_group(estimator, grouping)
    adjustment = estimator.adjustments[grouping] if estimator.adjustments else None
    like = adjustment.density_ratio(group, gap.group - first) if adjustment else 1.0

    def representer(arm: int | None) -> Floats:
        weight = like * (1.0 if arm is None else estimator.nuisances.weight * (data.arm == arm))
        theirs, ours = (weight * (group == each - first) for each in (gap.other, gap.group))
        return ratio(theirs, theirs.mean()) - ratio(ours, ours.mean())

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
