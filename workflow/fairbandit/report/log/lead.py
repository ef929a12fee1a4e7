"""The lead of a log's answer.

In at most five sentences, the lead says who gets less of what, how much and how surely, what
accounts for it, and the verdict. Without thresholds of the study's own, it calls nothing fair.
"""

import math
from dataclasses import dataclass, replace

from fairbandit.data.logged import TINY
from fairbandit.fairness.deciding import (
    clearest,
    counterpart,
    deciding_gap,
    identity,
    is_main,
    leading_gap,
    main_deciding_gap,
    main_ratios_are_fair,
    minor_gaps,
    verdict_of,
    widest,
)
from fairbandit.fairness.verdict import FAIR, UNFAIR
from fairbandit.report.log.causes import why
from fairbandit.report.log.comparisons import (
    compared,
    stands_out,
    worst_off,
)
from fairbandit.report.log.doubts import doubts_of
from fairbandit.report.log.heading import heading_of
from fairbandit.report.log.other_criteria import disagreement, effect_text
from fairbandit.report.log.verdict_text import verdict_text
from fairbandit.report.log.wording import Wording, sentence
from fairbandit.report.text import counted, joined

MOST_SENTENCES = 5
_MOST_DOUBTS = 2  # The warnings have them all.


@dataclass(frozen=True)
class Lead:
    heading: str
    sentences: tuple[str, ...]
    overflow: tuple[str, ...]  # The least pressing sentences, for which it had no room.


def lead_of(words: Wording) -> Lead:
    """The lead of an answer whose result is explained."""
    result = words.result
    doubts = doubts_of(result, words)[:_MOST_DOUBTS]
    cause = why(words)
    # In the order of reading, each with its rank when there are too many.
    ranked = [
        (0, _who(words)),
        (2 if result.assumptions.held_fixed else 7, cause),  # If so, it gives the judged gap.
        (4, _judged_gap(words)),
        (1, verdict_text(words)),
        (-1, "; also, ".join(doubt.lead for doubt in doubts)),
        (3, _subgroup(words)),
        (5, disagreement(words)),
        (6 if is_main(result, deciding_gap(result)) else -2, _small_groups(words)),
    ]
    said = [(rank, text) for rank, text in ranked if text]
    last = sorted(rank for rank, _ in said)[:MOST_SENTENCES][-1]
    heading = heading_of(words)
    if doubts and heading.startswith(FAIR):  # A reader who skims must not come away with "fair".
        heading = f"apparently {heading}"
    return Lead(
        "; ".join([heading, *(doubt.heading for doubt in doubts[:1])]),
        tuple(sentence(text) for rank, text in said if rank <= last),
        # Away from the first sentence, the one on causes must say which gap it means.
        tuple(
            sentence("as to the gap in outcome, " * (text == cause) + text)
            for rank, text in said
            if rank > last
        ),
    )


def _who(words: Wording) -> str:
    result, gap = words.result, leading_gap(words.result)
    less, more = (result.mean("outcome", group).value for group in (gap.group, gap.other))
    behind, ahead = words.group(gap.group), words.group(gap.other)
    if math.isnan(less + more):
        return f"no value of {words.outcome} is known for {behind if math.isnan(less) else ahead}"
    levels = f"{words.level(less)} against {words.level(more)}"
    if gap.least_size <= 0:
        text = f"no gap in {words.measure} is shown between {behind} and {ahead}: {levels}"
    elif words.verb:
        often, mean = (" often", "") if words.is_rate else ("", " on average")
        text = f"{behind} {words.verb} less{often} than {ahead}: {levels}{mean}"
    else:
        text = f"{words.measure} is lower for {behind} than for {ahead}: {levels}"
    if result.diagnostics.blanks:
        text += " where it is known"
    if result.assumptions.capped:
        text += f" with each value capped at {result.assumptions.cap:,.6g}"
    return f"{text}, a {'gap' if gap.least_size > 0 else 'difference'} of {words.estimate(gap)}"


def _judged_gap(words: Wording) -> str | None:
    """The gap that decides between the main groups, unless an earlier sentence has given it."""
    result = words.result
    gap, said = main_deciding_gap(result), counterpart(result, leading_gap(result), "outcome", None)
    if not result.is_trusted:
        return None
    if identity(result, gap) == identity(result, said):
        return None
    is_back = identity(result, replace(gap, group=gap.other, other=gap.group)) == identity(
        result, said
    )
    if is_back and result.min_ratio and not result.has_own_thresholds:
        return None  # The ratio decides, and its own sentence gives it.
    text = "the other way round, " * is_back + compared(words, gap)
    if gap.least_size > 0:
        text = "but " * (said.least_size <= 0) + text
    elif not math.isnan(gap.value):
        text += ", which may be chance"
    # A sentence that opened with a column's name would change its case.
    opens_with_name = gap.arm is not None and text.startswith(words.arm(gap.arm))
    return "the option " * opens_with_name + text + effect_text(words, gap)


def _subgroup(words: Wording) -> str | None:
    """A subgroup that is worse off than the verdict on the groups would suggest."""
    result = words.result
    if not result.has_own_thresholds:
        is_calm = main_deciding_gap(result).least_size <= 0 or main_ratios_are_fair(result)
        is_hidden = is_calm and stands_out(result)
        return f"but a gap is shown in a subgroup: {worst_off(words)}" if is_hidden else None
    taus = [
        row.tau for row in result.verdicts if row.profile_verdict == UNFAIR != row.group_verdict
    ]
    if not taus:
        return None
    return f"but it is unfair to a subgroup at {words.thresholds(taus)}: {worst_off(words)}"


def _small_groups(words: Wording) -> str | None:
    """The groups that the other sentences leave out: a blank one, or a handful of rows."""
    result = words.result
    gaps, tau = minor_gaps(result), result.strictest
    small = [at for at, group in enumerate(result.groups) if not group.is_main or group.is_tiny]
    if not gaps or not result.is_trusted:
        return None
    if (gap := clearest(gaps)).least_size > tau:
        said = "it is unfair" if result.has_own_thresholds else "a gap is shown"
        return f"outside the main groups {said}: {compared(words, gap)}"
    names = [f"{words.group(at)} ({counted(result.groups[at].rows, 'row')})" for at in small]
    whom = joined(names, 4) + " small groups" * (len(small) > 4)
    if result.has_own_thresholds and verdict_of(result, gaps, tau) == FAIR:
        return f"it is also fair for {whom}"
    if all(result.groups[at].rows < TINY for at in small):
        return f"that leaves out {whom}, who cannot be judged from so few rows"
    return (
        f"that leaves out {whom}, whose gap could be as large as {words.judged.bound(widest(gaps))}"
    )
