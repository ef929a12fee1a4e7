"""Gaps between the groups' averages: under each arm (pooled), and under the campaign as logged.

Averaged over a group, the effects of S need no counterfactual law, so these gaps are identified.
"""

from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio, total
from fairbandit.log_audit.confidence import EACH_SIDE, FOR_GROUPS, Confidence, zeroed
from fairbandit.log_audit.intervals import ALPHA, Interval, normal_quantile
from fairbandit.log_audit.means import LOGGED, gaps_in, outcomes, own_of
from fairbandit.log_audit.scores import LogScores

_UNKNOWN = 0.01  # The share of a group's arms that may lack a mean, for allocation to be told.


@dataclass(frozen=True)
class GroupGaps:
    """Of one grouping. The last axis has each arm, and then `LOGGED`. A gap is other minus own."""

    attributes: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]
    tiny: Bools  # (groups,) combinations that need not be shown fair
    counts: Ints  # (groups, arms) who got which arm
    mean: Interval  # (groups, arms + 1) each at 95%
    uplift: Interval | None  # The same, over the control.
    gap: Interval  # (groups, other groups, arms + 1) in the reward; they hold together
    overall: Interval  # (groups, other groups) the last of those, holding together without the rest
    binding: Interval  # Like `gap`, in what τ applies to.
    far: Floats  # The least τ at which each of those is fair.
    bounds: Interval  # What no number of rows would take off them.
    error: Floats  # Their standard errors, widened as the intervals are.
    from_allocation: Floats  # (groups, other groups)

    @property
    def name(self) -> str:
        return " & ".join(self.attributes)

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(map(" & ".join, self.labels))

    @property
    def shares(self) -> Floats:
        return ratio(self.counts, self.counts.sum(axis=1, keepdims=True))

    @property
    def required(self) -> Bools:
        """(groups, other groups) the pairs that must be within τ for the verdict to be fair."""
        return np.outer(~self.tiny, ~self.tiny) & ~np.eye(len(self.tiny), dtype=bool)


def group_gaps(
    scores: LogScores, grouping: int, confidence: Confidence, rng: np.random.Generator
) -> GroupGaps:
    ledger, control = scores.ledger, scores.control
    found, result = ledger.groupings[grouping], outcomes(scores, grouping)
    groups, columns = len(found.counts), np.arange(scores.arms + 1)
    own, other = np.indices((groups, groups))[..., None]
    # Without `ahead`, the gap from one group to another mirrors the gap back.
    pairs = own != other if scores.ahead else own < other
    distinct = pairs & (columns < scores.arms + (scores.arms > 1))
    nothing = (own == other) | (columns == control)
    gap, binding = gaps_in(result.reward)[(0,)], gaps_in(result.binding)[(0,)]
    alpha = FOR_GROUPS / len(ledger.groupings)
    together = zeroed(confidence.together(binding, distinct & ~nothing, alpha, rng), nothing)
    level = confidence.level(EACH_SIDE)
    alone, bounds = zeroed(binding.interval(level), nothing), zeroed(binding.bounds(), nothing)
    mean, uplift, in_reward = (
        own_of(result.reward)[(0,)].interval(confidence.level(ALPHA)),
        None,
        together,
    )
    if control is not None:
        uplift = own_of(result.binding)[(0,)].interval(confidence.level(ALPHA))
        uplift = zeroed(uplift, columns == control)
        in_reward = zeroed(confidence.together(gap, distinct, ALPHA, rng), own == other)
    cell = found.group.astype(np.int64) * scores.arms + ledger.log.arm
    # Where every reward is blank there are bounds, but nothing to estimate from.
    known = total(cell, ~np.isnan(ledger.log.reward), groups * scores.arms).reshape(groups, -1) > 0
    known = np.c_[known, known.any(axis=1)]
    lifted = known if control is None else known & known[:, [control]]
    mean, uplift = _where(known, mean), uplift and _where(lifted, uplift)
    in_reward = _where(known[:, None] & known, in_reward)
    together = _where(lifted[:, None] & lifted, together)
    overall = confidence.together(gap[:, :, LOGGED], pairs[..., 0], ALPHA, rng)
    return GroupGaps(
        attributes=found.attributes,
        labels=found.labels,
        tiny=found.tiny,
        counts=np.bincount(cell, minlength=groups * scores.arms).reshape(groups, -1),
        mean=mean,
        uplift=uplift,
        gap=in_reward,
        overall=_where(np.outer(known[:, LOGGED], known[:, LOGGED]), overall),
        binding=together,
        far=alone.far,
        bounds=bounds,
        error=np.maximum(bounds.low - alone.low, alone.high - bounds.high) / normal_quantile(level),
        from_allocation=_from_allocation(scores, grouping, cell, mean.value[:, :LOGGED]),
    )


def _where(known: Bools, found: Interval) -> Interval:
    return replace(found, value=np.where(known | (found.low == found.high), found.value, np.nan))


def _from_allocation(scores: LogScores, grouping: int, cell: Ints, mean: Floats) -> Floats:
    """Σ over arms of (the other group's share − one's own) × one's own mean under that arm."""
    group, result = scores.ledger.groupings[grouping].group, np.zeros((len(mean), len(mean)))
    got = np.bincount(cell, minlength=mean.size).reshape(mean.shape).astype(np.float64)
    for own, own_mean in enumerate(mean):
        if scores.holdings:
            like = scores.holdings[grouping].weight(group, own)
            got = total(cell, like, mean.size).reshape(mean.shape)
        shares, known = ratio(got, got.sum(axis=1, keepdims=True)), ~np.isnan(own_mean)
        usual = shares[own, known] @ own_mean[known]
        result[own] = (shares - shares[own]) @ np.where(known, own_mean, usual)
        result[own, shares @ ~known > _UNKNOWN] = np.nan
    return result
