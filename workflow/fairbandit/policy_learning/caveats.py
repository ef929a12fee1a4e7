"""What a policy's gaps do not tell: its ratios, and doubts about the log that they came from.

Fair rules and a user's own decisions both carry these, since they are read without the verdict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fairbandit.arrays import ratio
from fairbandit.config.spec import Spec
from fairbandit.data.logged import TINY, LoggedData
from fairbandit.estimation.aipw import own
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.result import PointEstimate
from fairbandit.fairness.verdict import CANNOT_TELL, EACH_SIDE, FAIR, UNFAIR, Confidence
from fairbandit.policy_learning.off_policy import (
    Evaluated,
    OffPolicy,
    Pair,
    group_name,
    widest,
)


class DoubtedAssumption(Spec):
    """A sign in the log that an assumption fails: the study's key that settles it, and where."""

    key: Literal["count", "cluster", "users", "propensity", "log.id", "known_before"]
    columns: tuple[str, ...] = ()


class LowestRatio(Spec):
    """What one group gets, over what another gets."""

    group: str
    other: str
    arm: str | None = None  # If the shares that get this arm are compared, and not the outcomes.
    ratio: PointEstimate


class RatioVerdict(Spec):
    """How a policy stands against the study's `min_ratio`."""

    min_ratio: float
    verdict: str
    lowest: LowestRatio | None = None  # None if the rewards have no ratio.


class SmallGroups(Spec):
    """Groups with a handful of rows, and the widest gap between the others."""

    rows: dict[str, int]
    main_gap: PointEstimate


def doubts_about(fitted: FittedLog) -> tuple[DoubtedAssumption, ...]:
    """The diagnostics that could overturn a finding of fair, the most pressing first."""
    found, is_about_rewards = fitted.diagnostics, fitted.criterion.name != "allocation"
    doubts = [
        DoubtedAssumption(key=each.key, columns=(each.column,))
        for each in found.omissions
        if each.key in ("count", "cluster") or (each.can_bias and is_about_rewards)
    ]
    if found.copies > 1 and all(each.key != "cluster" for each in doubts):
        doubts.append(DoubtedAssumption(key="log.id"))
    if suspects := fitted.suspects():
        doubts.append(DoubtedAssumption(key="known_before", columns=max(suspects, key=len)))
    return tuple(doubts)


def small_groups(
    data: LoggedData, gaps: Sequence[Estimate], pairs: Sequence[Pair], alpha: float = ALPHA
) -> SmallGroups | None:
    """Those of the groups in `pairs` that are small, if there are any, and others too."""
    is_small = [(each.counts < TINY) & ~each.main for each in data.groupings]
    main = [(at, a, b) for at, a, b in pairs if not is_small[at][[a, b]].any()]
    rows = {
        group_name(data, (at, group), in_full=True): int(data.groupings[at].counts[group])
        for at, group, _ in pairs
        if is_small[at][group]
    }
    return SmallGroups(rows=rows, main_gap=widest(gaps, main, alpha)) if rows and main else None


def ratio_verdict(
    evaluator: OffPolicy,
    policy: Evaluated,
    min_ratio: float,
    pairs: Sequence[Pair],
    confidence: Confidence,
) -> RatioVerdict:
    """Judge the policy's ratios as the verdict judges those of the campaign that was run."""
    data, compared = evaluator.data, list(_compared(evaluator, policy))
    count = max(1, len(compared) * len(pairs) // (2 * len(data.groupings)))
    is_fair, is_unfair, found = True, False, list[LowestRatio]()
    for at, arm, means in compared:
        together, tested = (
            means.ratio_to(own(means)[:, None], confidence.level(alpha))
            for alpha in (ALPHA / count, EACH_SIDE)
        )
        for group, other in (pair[1:] for pair in pairs if pair[0] == at):
            where = group, other, 0
            is_fair &= bool(min(tested.low[where], ratio(1.0, tested.high[where])) >= min_ratio)
            value, low, high = (float(end) for end in vars(together[where]).values())
            if not value >= 0:
                continue
            if value > 1:
                value, low, high = 1 / value, 1 / high, 1 / low if low > 0 else np.inf
            else:
                group, other = other, group
            is_unfair |= high < min_ratio
            found.append(
                LowestRatio(
                    group=group_name(data, (at, group), in_full=True),
                    other=group_name(data, (at, other), in_full=True),
                    arm=None if arm is None else data.arm_name(arm),
                    ratio=PointEstimate(value, max(low, 0.0), min(high, 1.0)),
                )
            )
    verdict = UNFAIR if is_unfair else FAIR if is_fair else CANNOT_TELL
    return RatioVerdict(
        min_ratio=min_ratio,
        verdict=verdict if evaluator.estimator.is_trusted else CANNOT_TELL,
        lowest=min(
            found, key=lambda each: each.ratio.high if is_unfair else each.ratio.low, default=None
        ),
    )


def _compared(
    evaluator: OffPolicy, policy: Evaluated
) -> Iterator[tuple[int, int | None, Estimate]]:
    """Each grouping's means that `min_ratio` applies to: of the outcome, or of who gets an arm."""
    criterion = evaluator.criterion
    if criterion.has_ratio("outcome", None):
        for at, means in enumerate(evaluator.means(policy, replace(criterion, name="outcome"))):
            yield at, None, means
    if criterion.name != "outcome":
        for at, means in enumerate(evaluator.means(policy, replace(criterion, name="allocation"))):
            for arm in range(means.shape[-1]):
                # An arm that nobody gets is withheld from all alike.
                if criterion.has_ratio("allocation", arm) and means.value[..., arm].any():
                    yield at, arm, means[..., [arm]]
