"""The heading and the lead of a log's answer.

In at most five sentences, the lead says who gets less of what, how much and how surely, what
accounts for it, and the verdict. Without thresholds of the study's own, it calls nothing fair.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from fairbandit.config.schema import CriterionName
from fairbandit.data.logged import TINY
from fairbandit.fairness.result import AuditResult, Gap, Part
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.comparisons import (
    clearest,
    compared,
    counterpart,
    disparity,
    held_fixed,
    is_main,
    leading_gap,
    offered,
    one_way,
    ratio_text,
    smaller_over_larger,
    stands_out,
    under,
    verdict_of,
    widest,
    worst_off,
)
from fairbandit.report.log.doubts import doubts_of
from fairbandit.report.log.wording import Wording, joined, sentence
from fairbandit.report.text import counted, percent

MOST_SENTENCES = 5
_MOST_DOUBTS = 2  # The warnings have them all.
_NOTABLE = 0.1  # The part of a gap from which a cause of it is named.
_TRIFLE = 0.95  # A ratio above which another criterion's gap is left to the table.
_CRITERIA: tuple[CriterionName, ...] = ("allocation", "uplift", "outcome")


@dataclass(frozen=True)
class Lead:
    heading: str
    sentences: tuple[str, ...]
    overflow: tuple[str, ...]  # The least pressing sentences, for which it had no room.


def lead_of(words: Wording) -> Lead:
    """The lead of an answer whose result is explained."""
    doubts = doubts_of(words.result, words)[:_MOST_DOUBTS]
    # In the order of reading, each with its rank when there are too many.
    ranked = [
        (0, _who(words)),
        (7, _why(words)),
        (4, _judged_gap(words)),
        (1, _verdict(words)),
        (-1, "; also, ".join(doubt.lead for doubt in doubts)),
        (3, _subgroup(words)),
        (5, _disagreement(words)),
        (6, _small_groups(words)),
    ]
    if words.result.assumptions.held_fixed:  # The verdict is then on the gap that this one gives.
        ranked[1] = 2, ranked[1][1]
    said = [(rank, sentence(text)) for rank, text in ranked if text]
    last = sorted(rank for rank, _ in said)[:MOST_SENTENCES][-1]
    return Lead(
        "; ".join([_heading(words), *(doubt.heading for doubt in doubts[:1])]),
        tuple(text for rank, text in said if rank <= last),
        tuple(text for rank, text in said if rank > last),
    )


def overall_verdict(result: AuditResult) -> str | None:
    """The worst verdict at the study's own thresholds and ratio, or None if it has neither.

    The groups lead, but a subgroup that is treated unfairly is never hidden behind them.
    """
    found = {result.verdicts[0].ratio_verdict} - {None}
    for row in result.verdicts if result.has_own_thresholds else ():
        found.add(UNFAIR if row.verdict == UNFAIR else row.group_verdict)
    return next((each for each in (UNFAIR, CANNOT_TELL, FAIR) if each in found), None)


def _heading(words: Wording) -> str:
    result, verdict = words.result, overall_verdict(words.result)
    name, gap = result.criterion.name, _deciding(result)
    by = f" in {name}" * (len(result.space.arms) > 1)
    if not result.is_trusted:
        return "no verdict"
    if verdict is None:
        text = f"{'a' if gap.least_size > 0 else 'no'} gap{by} is shown"
        if gap.least_size <= 0 and stands_out(result):
            text += " on average, but one is in a subgroup"
    elif verdict == FAIR:
        is_whole = result.has_own_thresholds and all(row.verdict == FAIR for row in result.verdicts)
        text = FAIR + by + " on average" * (not is_whole)
    elif verdict == CANNOT_TELL and _main_groups_are_fair(result):
        text = f"{FAIR}{by} between the main groups, and {CANNOT_TELL} for the rest"
    else:
        by_groups = {row.group_verdict for row in result.verdicts if result.has_own_thresholds}
        text = verdict + by * (UNFAIR in by_groups)
        if verdict == UNFAIR not in (*by_groups, result.verdicts[0].ratio_verdict):
            text += " to a subgroup"
    if gap.least_size > 0 and _effect_on_outcome(result, gap) == "narrows":
        return f"{text}, though that narrows the gap in outcome"
    if held := result.assumptions.held_fixed:
        raw = leading_gap(result)
        if raw.low > 0 > counterpart(result, raw, "outcome", None).high:
            text += f", but its direction reverses with {words.features(held)} held fixed"
    others = [each.criterion for each in _unequal_by_others(result)]
    if others and verdict is None:
        return f"{text}, but the groups differ in {joined(others)}"
    return f"{text}, but unequal in {joined(others)}" if others else text


def _main_groups_are_fair(result: AuditResult) -> bool:
    if not result.has_own_thresholds or result.verdicts[0].ratio_verdict == CANNOT_TELL:
        return False
    return verdict_of(result, offered(result, result.judged), result.thresholds[0]) == FAIR


def _deciding(result: AuditResult) -> Gap:
    """The judged gap between main groups that the verdict turns on."""
    gaps = one_way(result, result.judged) or result.judged
    found = clearest(gaps)
    taus = (0.0, *result.thresholds) if result.has_own_thresholds else (0.0,)
    if not (passed := [tau for tau in taus if found.least_size > tau]):
        return widest([gap for gap in gaps if gap.ratio] or gaps)
    # The campaign as it was run is plainer to speak of than one arm, where it shows as much.
    as_run = clearest(gap for gap in gaps if gap.ratio) if any(g.ratio for g in gaps) else found
    return as_run if as_run.least_size > passed[-1] else found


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


def _why(words: Wording) -> str | None:
    result, raw = words.result, leading_gap(words.result)
    if math.isnan(raw.value):
        return None
    if names := result.assumptions.held_fixed:
        gap = counterpart(result, raw, "outcome", None)
        once = f"once {words.features(names)} {'is' if len(names) == 1 else 'are'} held fixed"
        if math.isnan(gap.value):
            lead = f"the groups cannot be compared {once}"
        elif gap.least_size <= 0:
            lead = f"no gap is shown {once}"
        elif raw.least_size <= 0:
            lead = f"a gap shows {once}"
        elif gap.value < 0:
            lead = f"the gap reverses {once}"
        elif gap.value < (1 - _NOTABLE) * raw.value:
            lead = f"{1 - gap.value / raw.value:.0%} of that gap goes {once}, and the rest remains"
        elif result.criterion.name != "outcome" and gap.value < (1 + _NOTABLE) * raw.value:
            return f"differences in {words.features(names)} account for next to none of that"
        else:
            lead = f"the gap remains {once}"
        back = counterpart(result, replace(gap, group=gap.other, other=gap.group), "outcome", None)
        if min(gap.least_size, back.least_size) > 0 and gap.value * back.value > 0:
            return (
                f"{once}, which group is behind depends on whom one averages over: "
                f"{compared(words, gap)}, but {compared(words, back)}"
            )
        return f"{lead}: {compared(words, gap)}"
    if raw.least_size <= 0:
        return None
    parts = parts_of(result, raw)
    direct = next(part for part in parts if part.part == "direct")
    causes = [
        part
        for part in parts
        if part.feature is None
        and part.part not in ("total", "direct")
        and part.low > 0
        and part.value > _NOTABLE * raw.value
    ]
    if not causes:
        listed = [part for part in parts if part.feature or part.low < part.high]
        if len(listed) == 2:  # The total, and the direct part that equals it.
            return "the study lists no other feature that could account for it"
        alone = [p for p in listed if p.feature and p.low > 0 and p.value > _NOTABLE * raw.value]
        if alone and (part := max(alone, key=lambda each: each.low)).feature:
            text = (
                f"differences in {words.names[part.feature]} alone account for "
                f"{words.estimate(part)} of that"
            )
            if vague := [p.feature for p in listed if p.feature and p.high - p.low > raw.value]:
                text += f", and the log cannot show what {words.features(vague)} may account for"
            return text
        blocks = (part for part in listed if part.part not in ("total", "direct"))
        if max(part.high for part in blocks) > raw.value / 2:
            return "the log is too small, or its groups too unlike, to say what accounts for that"
        return "nothing that the study lists accounts for much of it"
    cause = max(causes, key=lambda part: part.value)
    text = f"{cause_of(words, cause, parts)} for {words.estimate(cause)} of that"
    if direct.high >= 0 and cause.value > raw.value:
        return f"{text}, which is about all of it"
    if direct.high < 0:
        return (
            f"{text}, which is more than all of it: with everything listed held fixed, and "
            f"averaged over {words.group(raw.group)}, they are {words.estimate(-direct)} ahead"
        )
    return f"{text}, and {words.estimate(direct)} is left when everything listed is held fixed"


def parts_of(result: AuditResult, gap: Gap) -> list[Part]:
    """The explanation of the gap between two groups."""
    return [p for p in result.explanation if (p.group, p.other) == (gap.group, gap.other)]


def notable_features(block: Part, parts: list[Part]) -> list[Part]:
    """The features of a block that are shown to pull its way, the strongest first."""
    found = [p for p in parts if p.part == block.part and p.feature and p.least_size > 0]
    found = [p for p in found if p.value * block.value > _NOTABLE * block.value**2]
    return sorted(found, key=lambda part: -abs(part.value))[:3]


def cause_of(words: Wording, block: Part, parts: list[Part]) -> str:
    """A subject and its verb, such as `differences in dept account`."""
    if block.part == "allocation":
        return "who got which arm accounts"
    members = [part.feature for part in parts if part.part == block.part and part.feature]
    if len(members) <= 2:
        return f"differences in {words.features(members)} account"
    chief = [part.feature for part in notable_features(block, parts) if part.feature]
    whole = {"allowed": "allowed features", "features": "other features"}.get(
        block.part, block.part
    )
    if not any(p.part in ("confounders", "allowed") and p.feature for p in parts):
        whole = whole.replace("other", "listed")
    return f"the {whole}{f', chiefly {words.features(chief)},' if chief else ''} account"


def _judged_gap(words: Wording) -> str | None:
    """The gap that decides, unless an earlier sentence has given it."""
    result = words.result
    gap, raw = _deciding(result), leading_gap(result)
    if not result.is_trusted:
        return None
    if gap.criterion == "outcome" and (gap.arm is None or len(result.space.arms) == 1):
        said = counterpart(result, raw, "outcome", None)
        same_way = gap.group == raw.other and gap.value * said.value < 0
        same_verdict = all(
            verdict_of(result, [gap], tau) == verdict_of(result, [said], tau)
            for tau in (result.thresholds if result.has_own_thresholds else (0.0,))
        )
        if {gap.group, gap.other} == {raw.group, raw.other} and (
            gap.group == raw.group or (same_way and same_verdict)
        ):
            return None
    text = compared(words, gap)
    text = "the arm " * (gap.arm is not None and text.startswith(words.arm(gap.arm))) + text
    if gap.least_size <= 0:
        return text if math.isnan(gap.value) else f"{text}, which may be chance"
    if effect := _effect_on_outcome(result, gap):
        before, after = _outcomes_around(result, gap)
        text += (
            f", which {effect} the gap in outcome between them from "
            f"{words.size(abs(before.value))} "
            f"without the campaign to {words.size(abs(after.value))}"
        )
        if effect == "narrows":
            behind = words.group(gap.group if before.value > 0 else gap.other)
            text += (
                f": it favours {behind}, who are behind without it, and equal uplift would widen "
                "that gap"
            )
        elif effect == "reverses":
            text += (
                f": without it, {words.group(gap.other if before.value > 0 else gap.group)} would "
                "be ahead"
            )
    return text


def _outcomes_around(result: AuditResult, gap: Gap) -> tuple[Gap, Gap]:
    """The gap in outcome between the same groups: under the control, and with the campaign."""
    arms = result.criterion.control, gap.arm
    before, after = (counterpart(result, gap, "outcome", arm) for arm in arms)
    return before, after


def _effect_on_outcome(result: AuditResult, gap: Gap) -> str | None:
    """What a gap in uplift does to a gap in outcome that is there without the campaign."""
    if gap.criterion != "uplift":
        return None
    before, after = _outcomes_around(result, gap)
    if before.least_size <= 0 or math.isnan(after.value):
        return None
    if before.value * after.value < 0 and after.least_size > 0:
        return "reverses"
    return "narrows" if before.value * gap.value < 0 else "widens"


def _verdict(words: Wording) -> str:
    result = words.result
    if not result.is_trusted:
        return "there is no verdict, because the propensity column contradicts the log"
    gaps, name = one_way(result, result.judged), result.criterion.name
    by = f" in {name}" * (len(result.space.arms) > 1)
    if held := result.assumptions.held_fixed:
        by += f" with {words.features(held) if len(held) < 3 else 'those features'} held fixed"
    ratio = [text] if (text := _ratio_verdict(words)) else []
    if not result.has_own_thresholds:
        if ratio:
            return ratio[0]
        is_shown = _deciding(result).least_size > 0
        text = f"{'a' if is_shown else 'no'} gap{by} is shown, {'and' if is_shown else 'but'} "
        text += _could_be(words, gaps or result.judged)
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
        if _deciding(result).greatest_size > taus[FAIR][0]:
            clauses[-1] += (
                " (that takes a one-sided test at 95%, so a two-sided interval can reach a little "
                "past the threshold)"
            )
    whom = " between the main groups" * any(not is_main(result, gap) for gap in result.judged)
    return "; ".join(
        [
            f"the {'largest ' * (len(result.groups) > 2 and not whom)}gap{by}{whom} "
            f"{'; it '.join(clauses)}",
            *ratio,
        ]
    )


def _could_be(words: Wording, gaps: list[Gap]) -> str:
    """The far end of the widest interval, and whose it is, unless that has been said."""
    result, gap, said = words.result, widest(gaps), _deciding(words.result)
    which, tail = "it", ""
    if {gap.group, gap.other} != {said.group, said.other}:
        which = f"that between {words.group(gap.group)} and {words.group(gap.other)}"
    elif result.assumptions.held_fixed and gap.group != said.group:
        which = f"averaged over {words.group(gap.group)} it"
    if gap.arm != said.arm and len(result.space.arms) > 1:
        if gap.criterion == "allocation":
            tail = under(words, gap)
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
    if verdict is None or (least := result.min_ratio) is None:
        return None
    gaps = [g for g in result.disparities() if result.criterion.has_ratio(g.criterion, g.arm)]
    if verdict == UNFAIR:
        failed = [gap for gap in gaps if gap.greatest_ratio < least]
        gap = min(failed, key=lambda gap: (gap.value < 0, gap.greatest_ratio))
    else:
        covered = [
            g for g in gaps if not any(result.groups[at].is_tiny for at in (g.group, g.other))
        ]
        gap = min(covered, key=lambda g: (g.least_ratio >= least, g.value < 0, g.least_ratio))
    less, more = (gap.other, gap.group) if gap.value < 0 else (gap.group, gap.other)
    what = (
        words.measure if gap.criterion == "outcome" else f"the share who got {words.arm(gap.arm)}"
    )
    ratio = smaller_over_larger(gap)
    said = (
        "the data cannot tell whether it is fair" if verdict == CANNOT_TELL else f"it is {verdict}"
    )
    text = f"by the minimum ratio of {least:g}, {said}: "
    if (shown := ratio_text(ratio)) == "–":
        return f"{text}{what} is not shown to be above 0 in every group, which a ratio needs"
    text += f"{what} for {words.group(less)} is {shown} times that for {words.group(more)}"
    if result.assumptions.held_fixed:
        is_said = gap.group == leading_gap(result).group
        text += ", with the same features held fixed" if is_said else held_fixed(words, gap)
    if verdict == FAIR and ratio.low < least:
        text += ", and a one-sided test at 95% puts it above that minimum"
    return text


def _subgroup(words: Wording) -> str | None:
    """A subgroup that is worse off than the verdict on the groups would suggest."""
    result = words.result
    if not result.has_own_thresholds:
        is_hidden = _deciding(result).least_size <= 0 and stands_out(result)
        return f"but a gap is shown in a subgroup: {worst_off(words)}" if is_hidden else None
    taus = [
        row.tau for row in result.verdicts if row.profile_verdict == UNFAIR != row.group_verdict
    ]
    if not taus:
        return None
    return f"but it is unfair to a subgroup at {words.thresholds(taus)}: {worst_off(words)}"


def _in_same_unit(result: AuditResult, criterion: CriterionName) -> bool:
    """Whether the study's thresholds mean anything for another criterion."""
    is_alike = result.assumptions.is_rate or "allocation" not in (criterion, result.criterion.name)
    return result.has_own_thresholds and is_alike


def _unequal_by_others(result: AuditResult) -> Iterator[Gap]:
    """The other criteria's gaps that are shown to pass a threshold which the judged does not."""
    judged = _deciding(result).least_size
    passed = [
        t for t in (result.thresholds if result.has_own_thresholds else (0.0,)) if judged <= t
    ]
    for name in _CRITERIA if passed and result.is_trusted else ():
        gap = disparity(result, name) if name != result.criterion.name else None
        if gap and (
            gap.least_size > passed[0] if _in_same_unit(result, name) else _is_notable(gap)
        ):
            yield gap


def _is_notable(gap: Gap) -> bool:
    """For want of a threshold: shown, and by more than a trifle of what it compares."""
    return gap.least_size > 0 and not _TRIFLE < gap.greatest_ratio < 1


def _disagreement(words: Wording) -> str | None:
    """What another criterion would say, where that is the opposite."""
    result, clauses = words.result, []
    raw, has_verdict = leading_gap(result), result.has_own_thresholds
    for gap in _unequal_by_others(result):
        said = "it would be unfair" if _in_same_unit(result, gap.criterion) else "the groups differ"
        clause = f"by `criterion: {gap.criterion}` {said}"
        if gap.criterion != "outcome" or {gap.group, gap.other} != {raw.group, raw.other}:
            clause += f", since {compared(words, gap)}"
        elif (control := result.criterion.control) is not None:
            is_there = counterpart(result, gap, "outcome", control).least_size > 0
            clause += ", though that gap is there without the campaign too" * is_there
        clauses.append(clause)
    broken = [tau for tau in result.thresholds if _deciding(result).least_size > tau]
    for name in _CRITERIA if broken and has_verdict and result.is_trusted else ():
        gaps = offered(result, (gap for gap in result.gaps if gap.criterion == name))
        if gaps and _in_same_unit(result, name) and verdict_of(result, gaps, broken[-1]) == FAIR:
            clauses.append(
                f"by `criterion: {name}` the gap would be within {words.thresholds(broken[-1:])}"
            )
    return "; ".join(clauses) or None


def _small_groups(words: Wording) -> str | None:
    """The groups that the other sentences leave out: a blank one, or a handful of rows."""
    result = words.result
    gaps = [gap for gap in result.judged if not is_main(result, gap)]
    small = [at for at, group in enumerate(result.groups) if not group.is_main or group.is_tiny]
    if not gaps or not result.is_trusted:
        return None
    tau = result.thresholds[0] if result.has_own_thresholds else 0.0
    if (gap := clearest(gaps)).least_size > tau:
        said = "it is unfair" if result.has_own_thresholds else "a gap is shown"
        return f"among the other groups {said}: {compared(words, gap)}"
    names = [f"{words.group(at)} ({counted(result.groups[at].rows, 'row')})" for at in small[:3]]
    whom = joined(names + [f"{len(small) - 3:,} more small groups"] * (len(small) > 3))
    if result.has_own_thresholds and verdict_of(result, gaps, tau) == FAIR:
        return f"it is also fair for {whom}"
    if all(result.groups[at].rows < TINY for at in small):
        return f"that leaves out {whom}, who cannot be judged from so few rows"
    return (
        f"that leaves out {whom}, whose gap could be as large as {words.judged.bound(widest(gaps))}"
    )
