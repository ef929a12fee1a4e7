"""The value of a user's own decisions on a log, by group, and the verdict that they would get."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio, total
from fairbandit.config.schema import CriterionName
from fairbandit.data.logged import LoggedData
from fairbandit.data.predicates import Predicate
from fairbandit.estimation.aipw import AIPW, ALL, Actions
from fairbandit.estimation.intervals import ALPHA, normal_quantile
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.result import PointEstimate
from fairbandit.fairness.verdict import CANNOT_TELL, EACH_SIDE, FOR_GROUPS, Confidence, verdicts
from fairbandit.policy_learning.caveats import (
    DoubtedAssumption,
    RatioVerdict,
    SmallGroups,
    doubts_about,
    ratio_verdict,
    small_groups,
)
from fairbandit.policy_learning.off_policy import (
    OffPolicy,
    by_pair,
    group_name,
    pairs_of,
    point_estimate,
)
from fairbandit.policy_learning.tree import MOST_BINS, bin_feature

# Decisions are taken to know the logged arm if they match it more or less often than its
# propensity explains, at this level of false alarms and by at least this share.
_FALSE_ALARMS, _OFF = 0.001, 0.05
_MOSTLY = 0.8  # A predicate describes some users if it covers this share, and this share is them.


@dataclass(frozen=True)
class GroupValue:
    """What the decisions give one group, or everyone."""

    group: str | None  # None for everyone.
    reward: PointEstimate
    # The group's widest gap: what it would get as the `other` group, less its own. For everyone,
    # the size of the widest of all.
    gap: PointEstimate
    other: str | None
    verdicts: tuple[str, ...]  # For each threshold.
    no_overlap: float  # The share of users who had next to no chance of their arm.


@dataclass(frozen=True)
class OverlapGap:
    """Users who would get an arm that the log all but never gave to their like."""

    group: str
    arm: str
    share: float  # Of the group.
    mostly: Predicate | None  # What tells them from the rest of the group, if one feature does.


@dataclass(frozen=True)
class Evaluation:
    """All that a log says of some decisions."""

    criterion: CriterionName
    thresholds: tuple[float, ...]
    groups: tuple[GroupValue, ...]  # Everyone comes first.
    logged: PointEstimate  # The mean reward as logged.
    change: PointEstimate  # In mean reward, against that.
    overlap_gaps: tuple[OverlapGap, ...]
    # How often the decisions match the logged arm, and how often they should, if those differ.
    agreement: tuple[float, float] | None
    trusted: bool
    ratio: RatioVerdict | None  # If the study has a `min_ratio`.
    small_groups: SmallGroups | None
    doubts: tuple[DoubtedAssumption, ...]


def evaluate(
    fitted: FittedLog,
    actions: Actions,
    thresholds: Sequence[float],
    min_ratio: float | None,
    confidence: Confidence,
) -> Evaluation:
    """Value the `actions` on all rows. Their gaps are tested as the verdict tests the groups'."""
    data, estimator, criterion = fitted.data, fitted.estimator, fitted.criterion
    evaluator = OffPolicy(estimator, criterion, 1.0, np.zeros(estimator.arms), ALL)
    matched = np.asarray(sum(share * (arm == data.arm) for share, arm in actions))
    # Decisions that are the logged arms need no weights, and have overlap by definition.
    policy = None if (matched == 1).all() else actions
    lacking = np.zeros(len(data))
    for share, arm in policy or ():
        lacking += share * estimator.nuisances.overlap.lacks(arm)
    agreement = None if policy is None else _agreement(estimator, actions, matched, lacking)
    is_sound = estimator.is_trusted and agreement is None

    found, pairs = evaluator.gaps(policy), pairs_of(data)
    shown = by_pair(found, pairs, confidence.level(ALPHA))
    distinct_gaps = shown.value.size // (1 if estimator.adjustments else 2)
    least = by_pair(found, pairs, confidence.level(FOR_GROUPS / distinct_gaps)).least_size
    most = by_pair(found, pairs, confidence.level(EACH_SIDE)).greatest_size
    at, own, other = np.array(pairs).T
    is_tiny = np.array([data.groupings[g].tiny[[a, b]].any() for g, a, b in pairs])

    def judged(among: Bools) -> tuple[str, ...]:
        covered = among & ~is_tiny if (among & ~is_tiny).any() else among
        ends = least[among].max(), most[covered].max()
        return tuple(str(verdicts(*ends, tau)) if is_sound else CANNOT_TELL for tau in thresholds)

    together = by_pair(found, pairs, confidence.level(ALPHA / distinct_gaps))
    sizes = abs(shown.value), together.least_size, shown.greatest_size
    widest = PointEstimate(*(float(size[~is_tiny].max(initial=0)) + 0.0 for size in sizes))
    everyone, reward = np.ones(len(pairs), bool), point_estimate(evaluator.reward(policy))
    groups = [GroupValue(None, reward, widest, None, judged(everyone), float(lacking.mean()))]
    for grouping, outcomes in enumerate(evaluator.outcomes(policy)):
        member = data.groupings[grouping].group
        for group in range(len(data.groupings[grouping].counts)):
            among = (at == grouping) & (own == group)
            size = np.where(among[:, None], abs(shown.value), -1)
            pair, column = np.unravel_index(size.argmax(), size.shape)
            groups.append(
                GroupValue(
                    group_name(data, (grouping, group)),
                    point_estimate(outcomes[0, group, 0]),
                    PointEstimate(*(float(end[pair, column]) for end in vars(shown).values())),
                    group_name(data, (grouping, int(other[pair]))),
                    judged(among),
                    float(lacking[member == group].mean()),
                )
            )
    covered, by_ratio = list(compress(pairs, ~is_tiny)), None
    if min_ratio is not None:
        by_ratio = ratio_verdict(evaluator, policy, min_ratio, covered, confidence)
        if not is_sound:
            by_ratio = by_ratio.model_copy(update={"verdict": CANNOT_TELL})
    return Evaluation(
        criterion.name,
        tuple(thresholds),
        tuple(groups),
        point_estimate(evaluator.reward(None)),
        PointEstimate(0.0, 0.0, 0.0)
        if policy is None
        else point_estimate(evaluator.reward(policy, None)),
        tuple(_overlap_gaps(estimator, actions)) if lacking.any() else (),
        agreement,
        estimator.is_trusted,
        by_ratio,
        small_groups(data, found, covered, confidence.level(ALPHA)),
        doubts_about(fitted) if widest.high > 0 else (),
    )


def _agreement(
    estimator: AIPW, actions: Actions, matched: Floats, lacking: Floats
) -> tuple[float, float] | None:
    """For decisions that go only by what the propensities go by, the weights average 1."""
    nuisances = estimator.nuisances
    excess = matched * nuisances.weight - (1 - lacking)
    sums = np.bincount(estimator.data.cluster_of, excess - excess.mean())
    # Where few rows match, their own spread understates the error that the propensities imply.
    expected = variance = 0.0
    for share, arm in actions:
        propensity = nuisances.propensity.predict(arm)
        expected += float(np.mean(share * propensity))
        variance += float(ratio(share**2 * ~nuisances.overlap.lacks(arm), propensity).sum())
    error = np.sqrt(max(float(sums @ sums), variance)) / len(excess)
    if abs(excess.mean()) <= max(normal_quantile(_FALSE_ALARMS) * error, _OFF):
        return None
    return float(matched.mean()), expected


def _overlap_gaps(estimator: AIPW, actions: Actions) -> Iterator[OverlapGap]:
    """For each group of the first attribute, the arm for which most of its users lack overlap."""
    data, overlap = estimator.data, estimator.nuisances.overlap
    grouping = data.groupings[0]
    for group, name in enumerate(grouping.groups):
        rows = np.flatnonzero(grouping.group == group)
        parts = [
            (np.broadcast_to(share, len(data))[rows], np.broadcast_to(arm, len(data))[rows])
            for share, arm in actions
        ]
        by_arm = sum(
            (total(arm, share * overlap.lacks(arm, rows), estimator.arms) for share, arm in parts),
            np.zeros(estimator.arms),
        )
        if by_arm[worst := int(by_arm.argmax())]:
            is_given = np.any([(share > 0) & (arm == worst) for share, arm in parts], axis=0)
            mostly = _describing(data, rows[is_given], overlap.lacks(worst, rows[is_given]))
            share = float(by_arm[worst] / len(rows))
            yield OverlapGap(f"{grouping.name} = {name}", data.arm_name(worst), share, mostly)


def _describing(data: LoggedData, rows: Ints, chosen: Bools) -> Predicate | None:
    """The one predicate that best picks out the `chosen` among `rows`, if any does it well."""
    best, found = _MOSTLY, None
    for name, column in data.raw.items() if not chosen.all() else ():
        feature = bin_feature(name, column.take(rows), MOST_BINS)
        users, hits = (
            total(feature.level.astype(np.int64), each, feature.levels)
            for each in (chosen | True, chosen)
        )
        for split in (*feature.splits, *(~each for each in feature.splits)):
            mask = feature.mask(split)
            if (score := hits[mask].sum() / max(users[mask].sum(), hits.sum())) > best:
                best, found = score, split
    return found
