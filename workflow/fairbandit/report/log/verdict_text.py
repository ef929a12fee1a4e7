"""The lead's sentence with the verdict. Without a standard of the study's own, it has none."""

from fairbandit.fairness.deciding import (
    deciding_ratio,
    leading_gap,
    main_deciding_gap,
    main_ratios_are_fair,
    minor_gaps,
    one_way,
    verdict_of,
    widest,
)
from fairbandit.fairness.result import Gap
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.comparisons import between, held_fixed, ratio_text, smaller_over_larger
from fairbandit.report.log.wording import Wording
from fairbandit.report.text import percent


def verdict_text(words: Wording) -> str:
    """At each threshold and by the minimum ratio, or else whether a gap is shown."""
    result = words.result
    if not result.is_trusted:
        return "there is no verdict, because the propensity column contradicts the log"
    said, by = main_deciding_gap(result), words.respect
    gaps = [said, *one_way(result, result.judged)]
    whom = " between the main groups" * bool(minor_gaps(result))
    if result.assumptions.held_fixed:
        whom = f" {words.alike(2)}" + " in the main groups" * bool(whom)
    ratio = [text] if (text := _ratio_verdict(words)) else []
    if not result.has_own_thresholds:
        if ratio:
            return ratio[0]
        is_shown = said.least_size > 0
        text = f"{'a' if is_shown else 'no'} gap is shown{by}{whom}, "
        text += "and " if is_shown else "but "
        text += _could_be(words, gaps)
        advice = "for a verdict, set `thresholds` to the largest gap that you would accept"
        return f"{text}; {advice}"
    taus: dict[str, list[float]] = {UNFAIR: [], CANNOT_TELL: [], FAIR: []}
    for tau in result.thresholds:
        taus[verdict_of(result, gaps, tau)].append(tau)
    clauses = []
    if taus[UNFAIR]:
        clauses.append(f"is unfair at {words.at_thresholds(taus[UNFAIR])}")
    if taus[CANNOT_TELL]:
        clauses.append(
            f"may or may not be within {words.at_thresholds(taus[CANNOT_TELL])}: the "
            f"data cannot tell, since {_could_be(words, gaps)}"
        )
    if taus[FAIR]:
        clauses.append(f"is fair on average at {words.at_thresholds(taus[FAIR])}")
        if said.greatest_size > taus[FAIR][0]:
            clauses[-1] += (
                ", but only just: a one-sided test puts it within that with 95% confidence, though "
                "the stricter two-sided interval reaches past it"
            )
    return "; ".join(
        [
            f"the {'largest ' * (len(result.groups) > 2 and not minor_gaps(result))}gap{by}{whom} "
            f"{'; it '.join(clauses)}",
            *ratio,
        ]
    )


def _could_be(words: Wording, gaps: list[Gap]) -> str:
    """The far end of the widest interval, and whose it is, unless that has been said."""
    result, gap, said = words.result, widest(gaps), main_deciding_gap(words.result)
    which, tail = "it", ""
    if {gap.group, gap.other} != {said.group, said.other}:
        which = f"that {between(words, gap)}"
    elif result.assumptions.held_fixed and gap.group != said.group:
        which = f"averaged over {words.group(gap.group)} it"
    if gap.arm != said.arm and len(result.space.arms) > 1:
        if gap.criterion == "allocation":
            tail = f" for {words.arm(gap.arm)}"
        else:
            tail = (
                " in the campaign as it was run"
                if gap.arm is None
                else f" if everyone got {words.arm(gap.arm)}"
            )
    needs_overlap = gap.criterion == "uplift" or (
        gap.criterion == "outcome" and gap.arm is not None
    )
    if needs_overlap and result.diagnostics.without_overlap:
        arm, share = result.diagnostics.without_overlap[0]
        tail += (
            f" ({percent(share)} of {words.people} had next to no chance of {words.described(arm)})"
        )
    return f"{which} could be as large as {words.judged.bound(gap)}{tail}"


def _ratio_verdict(words: Wording) -> str | None:
    result, verdict = words.result, words.result.verdicts[0].ratio_verdict
    if (least := result.min_ratio) is None or not (gap := deciding_ratio(result)):
        return None
    less, more = (gap.other, gap.group) if gap.value < 0 else (gap.group, gap.other)
    what = (
        words.measure if gap.criterion == "outcome" else f"the share who got {words.arm(gap.arm)}"
    )
    ratio = smaller_over_larger(gap)
    said = (
        "the data cannot tell whether it is fair" if verdict == CANNOT_TELL else f"it is {verdict}"
    )
    if verdict != FAIR and main_ratios_are_fair(result):
        said = f"it is fair between the main groups, but for the rest {said}"
    text = f"by the minimum ratio of {least:g}, {said}: "
    if (shown := ratio_text(ratio)) == "–":
        return f"{text}{what} is not shown to be above 0 in every group, which a ratio needs"
    if ratio.high < 0:
        return (
            f"{text}{what} is below 0 for {words.group(less)}, and above it for {words.group(more)}"
        )
    text += f"{what} for {words.group(less)} is {shown} times that for {words.group(more)}"
    if result.assumptions.held_fixed:
        first = leading_gap(result)  # The lead has said whose users that gap averages over.
        is_said = (gap.group, gap.other) == (first.group, first.other)
        names = words.features(result.assumptions.held_fixed)
        text += f" with the same {names}" if is_said else held_fixed(words, gap)
    if verdict == FAIR and ratio.low < least:
        text += ", and a one-sided test at 95% puts it above that minimum"
    return text
