"""The heading of a log's answer: the verdict in a few words, with what it must not be read without.

Many readers go no further, so it never says less than is known against a verdict of fair.
"""

import math
from collections.abc import Iterator

from fairbandit.fairness.deciding import (
    clearest,
    counterpart,
    deciding_gap,
    deciding_ratio,
    is_main,
    leading_gap,
    main_deciding_gap,
    main_ratios_are_fair,
    minor_gaps,
    overall_verdict,
    verdict_of,
)
from fairbandit.fairness.result import AuditResult, Gap
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.comparisons import between, stands_out, under
from fairbandit.report.log.other_criteria import effect_on_outcome, unequal_by_others
from fairbandit.report.log.wording import Wording


def heading_of(words: Wording) -> str:
    """Without a standard of the study's own, it says whether a gap is shown."""
    result, verdict = words.result, overall_verdict(words.result)
    if not result.is_trusted:
        return "no verdict"
    worded = {FAIR: _fair, UNFAIR: _unfair, CANNOT_TELL: _open, None: _whether_shown}
    text = worded[verdict](words)
    if buts := list(_reservations(words, is_fair=text.startswith(FAIR))):
        adds = ", but " in text or (text.startswith((UNFAIR, "a gap")) and not _reverses(result))
        return f"{text}, {'and' if adds else 'but'} {', and '.join(buts)}"
    gap = deciding_gap(result)
    # One arm may narrow a gap that the campaign, as it was run, did not.
    if not text.startswith(FAIR) and gap.criterion == "uplift":
        both = gap, counterpart(result, gap, "uplift", None)
        if all(effect_on_outcome(result, each) == "narrow" for each in both):
            less = words.group(gap.group if gap.value > 0 else gap.other)
            return f"{text}: it adds less for {less}, though that narrows the gap in outcome"
    return text


def _whether_shown(words: Wording) -> str:
    if (gap := deciding_gap(words.result)).least_size > 0:
        return f"a gap is shown{words.respect}{_minor(words, gap)}"
    on_average = " on average" * stands_out(words.result)
    return f"no gap is shown{on_average}{words.respect}{_scope(words)}"


def _fair(words: Wording) -> str:
    result = words.result
    if not result.has_own_thresholds:
        return f"{FAIR} on average by the minimum ratio{_scope(words)}"
    is_whole = overall_verdict(result) == FAIR and result.verdicts[0].verdict == FAIR
    return f"{FAIR}{' on average' * (not is_whole)}{words.respect}{_scope(words)}"


def _unfair(words: Wording) -> str:
    result = words.result
    if result.has_own_thresholds and result.verdicts[0].group_verdict == UNFAIR:
        return f"{UNFAIR}{words.respect}{_minor(words, deciding_gap(result))}"
    if result.verdicts[0].ratio_verdict == UNFAIR and (gap := deciding_ratio(result)):
        return f"{UNFAIR} by the minimum ratio{_minor(words, gap)}"
    return f"{UNFAIR} to a subgroup"


def _open(words: Wording) -> str:
    result, gap = words.result, main_deciding_gap(words.result)
    if not result.has_own_thresholds or verdict_of(result, [gap], result.strictest) == FAIR:
        by_ratio = deciding_ratio(result)
        if by_ratio is None or main_ratios_are_fair(result):
            return f"{_fair(words)}, and {CANNOT_TELL} for the rest"
        gap = clearest(g for g in result.disparities(by_ratio.criterion) if is_main(result, g))
    if gap.least_size <= 0:
        return CANNOT_TELL
    respect = f" in {words.subject(gap.criterion)}" * (len(result.space.arms) > 1)
    return f"a gap is shown{respect}, but the data {CANNOT_TELL} whether it is too large"


def _scope(words: Wording) -> str:
    """Whom a reassuring heading speaks of, where that is not simply everyone."""
    result = words.result
    is_covered = overall_verdict(result) == FAIR and not any(g.is_tiny for g in result.groups)
    is_partial = bool(minor_gaps(result)) and not is_covered
    if result.assumptions.held_fixed and leading_gap(result).least_size > 0:
        return f" {words.alike(2)}" + " in the main groups" * is_partial
    return " between the main groups" * is_partial


def _minor(words: Wording, gap: Gap) -> str:
    """The lead opens with the main groups, so a heading that rests on another one names it."""
    return "" if is_main(words.result, gap) else f" {between(words, gap)}"


def _reservations(words: Wording, *, is_fair: bool) -> Iterator[str]:
    result, found = words.result, words.result.diagnostics
    gap = main_deciding_gap(result)
    if _reverses(result):
        which = "the gap in outcome" if len(result.space.arms) > 1 else "its direction"
        yield f"{which} reverses {words.alike()}"
    is_calm = is_fair or (deciding_gap(result).least_size <= 0 and overall_verdict(result) is None)
    if is_calm and not result.has_own_thresholds:
        if gap.least_size > 0 and _escapes_the_ratio(result, gap):
            yield f"a gap is shown{words.respect}{under(words, gap) * (gap.criterion == 'outcome')}"
        elif stands_out(result):
            yield "a gap is shown in a subgroup"
        lacks_overlap = found.without_overlap and gap.criterion != "allocation"
        if not is_fair and (math.isnan(gap.value) or lacks_overlap or found.without_counterpart):
            yield f"some {words.people} have nobody to be compared with"
    if others := [words.subject(each.criterion) for each in unequal_by_others(result)]:
        yield f"the groups differ in {' and in '.join(others)}"


def _reverses(result: AuditResult) -> bool:
    raw = leading_gap(result)
    return raw.low > 0 > counterpart(result, raw, "outcome", None).high


def _escapes_the_ratio(result: AuditResult, gap: Gap) -> bool:
    """The minimum ratio judges neither uplift, nor a gap that is larger under one arm."""
    if gap.criterion != "outcome":
        return gap.criterion == "uplift"
    return gap.least_size > counterpart(result, gap, "outcome", None).greatest_size
