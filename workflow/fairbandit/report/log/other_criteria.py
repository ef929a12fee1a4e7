"""What the criteria that are not judged say, and how a gap in uplift bears on that in outcome."""

import math
from collections.abc import Iterator

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.deciding import (
    counterpart,
    disparity,
    leading_gap,
    main_deciding_gap,
    offered,
    verdict_of,
)
from fairbandit.fairness.result import AuditResult, Gap
from fairbandit.fairness.verdict import FAIR
from fairbandit.report.log.comparisons import (
    compared,
)
from fairbandit.report.log.wording import Wording

_TRIFLE = 0.95  # A ratio above which another criterion's gap is left to the table.
_CRITERIA: tuple[CriterionName, ...] = ("allocation", "uplift", "outcome")


def effect_on_outcome(result: AuditResult, gap: Gap) -> str | None:
    """What a gap in uplift does to one in outcome that is there without the campaign: a verb."""
    if gap.criterion != "uplift" or gap.least_size <= 0:
        return None
    before, after = _outcomes_around(result, gap)
    if before.least_size <= 0 or math.isnan(after.value):
        return None
    if before.value * after.value < 0 and after.least_size > 0:
        return "reverse"
    return "narrow" if before.value * gap.value < 0 else "widen"


def effect_text(words: Wording, gap: Gap) -> str:
    """That effect as a clause to follow the gap in uplift, or nothing."""
    result = words.result
    if not (effect := effect_on_outcome(result, gap)):
        return ""
    before, after = _outcomes_around(result, gap)
    behind, ahead = (gap.group, gap.other) if before.value > 0 else (gap.other, gap.group)
    text = (
        f", which {f'{effect}s' if gap.arm is None else f'would {effect}'} the gap in outcome "
        f"between them from {words.size(abs(before.value))} without the campaign to "
        f"{words.size(abs(after.value))}"
    )
    if effect == "reverse":
        return f"{text}: without it, {words.group(ahead)} would be ahead"
    text += " the other way" * (before.value * after.value < 0)
    if effect == "widen":
        return text
    to_behind, to_ahead = (result.mean("uplift", at, gap.arm) for at in (behind, ahead))
    if to_behind.low <= 0 and to_ahead.high < 0:
        return (
            f"{text}: it does so by lowering the outcome of {words.group(ahead)}, and is not "
            f"shown to raise that of {words.group(behind)}"
        )
    return (
        f"{text}: it favours {words.group(behind)}, who are behind without it, and making it "
        "worth the same to both would widen that gap"
    )


def _outcomes_around(result: AuditResult, gap: Gap) -> tuple[Gap, Gap]:
    """The gap in outcome between the same groups: under the control, and with the campaign."""
    arms = result.criterion.control, gap.arm
    before, after = (counterpart(result, gap, "outcome", arm) for arm in arms)
    return before, after


def _in_same_unit(result: AuditResult, criterion: CriterionName) -> bool:
    """Whether the study's thresholds mean anything for another criterion."""
    is_alike = result.assumptions.is_rate or "allocation" not in (criterion, result.criterion.name)
    return result.has_own_thresholds and is_alike


def unequal_by_others(result: AuditResult) -> Iterator[Gap]:
    """The other criteria's gaps that are shown to pass a threshold which the judged does not."""
    judged = main_deciding_gap(result).least_size
    passed = [tau for tau in result.own_thresholds or (0.0,) if judged <= tau]
    for name in _CRITERIA if passed and result.is_trusted else ():
        gap = disparity(result, name) if name != result.criterion.name else None
        if gap and (
            gap.least_size > passed[0] if _in_same_unit(result, name) else _is_notable(gap)
        ):
            yield gap


def _is_notable(gap: Gap) -> bool:
    """For want of a threshold: shown, and by more than a trifle of what it compares."""
    return gap.least_size > 0 and not _TRIFLE < gap.greatest_ratio < 1


def disagreement(words: Wording) -> str | None:
    """What another criterion would say, where that is the opposite."""
    result, clauses = words.result, []
    raw, judged = leading_gap(result), main_deciding_gap(result)
    for gap in unequal_by_others(result):
        said = "it would be unfair" if _in_same_unit(result, gap.criterion) else "the groups differ"
        clause = f"{_by(words, gap.criterion)} {said}"
        if gap.criterion != "outcome" or {gap.group, gap.other} != {raw.group, raw.other}:
            clause += f", since {compared(words, gap)}"
        elif (control := result.criterion.control) is not None:
            is_there = counterpart(result, gap, "outcome", control).least_size > 0
            clause += ", though that gap is there without the campaign too" * is_there
        clauses.append(clause)
    broken = [tau for tau in result.own_thresholds if judged.least_size > tau]
    for name in _CRITERIA if broken and result.is_trusted else ():
        gaps = offered(result, (gap for gap in result.gaps if gap.criterion == name))
        if gaps and _in_same_unit(result, name) and verdict_of(result, gaps, broken[-1]) == FAIR:
            clauses.append(f"{_by(words, name)} the gap is within {words.thresholds(broken[-1:])}")
    return "; ".join(clauses) or None


def _by(words: Wording, name: CriterionName) -> str:
    return f"in {words.subject(name)} (`criterion: {name}`)"
