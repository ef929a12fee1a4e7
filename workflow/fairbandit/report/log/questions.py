"""What follows the lead of a log's answer: the next questions, and the assumptions."""

import math
from collections.abc import Iterator

import numpy as np

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.deciding import (
    clearest,
    counterpart,
    disparity,
    leading_gap,
    main_gaps,
    overall_verdict,
    verdict_of,
    widest,
)
from fairbandit.fairness.result import Gap, Sensitivity
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.causes import cause_of, parts_of
from fairbandit.report.log.comparisons import (
    between,
    compared,
    gap_name,
    stands_out,
    under,
    worst_off,
)
from fairbandit.report.log.wording import Wording, sentence
from fairbandit.report.text import counted, joined, number, percent

_TRIFLE = 0.1  # A cause that is less than this beside the direct part is left to the table.
_FEW = 30  # Rows of one group with one arm.
_FAINT = 0.01  # A feature that explains less than this share of anything is no yardstick.


def questions(words: Wording) -> list[tuple[str, str]]:
    """Each question that this log can answer, with its answer."""
    is_shown = leading_gap(words.result).least_size > 0
    answers = {
        "Why is there a gap?" if is_shown else "What makes up the difference?": _why(words),
        "Is that the campaign's doing?": _doing(words),
        "And by each attribute?": _by_attribute(words),
        "Is the gap larger in some subgroup?": _subgroups(words),
        "What would settle it?": " ".join([*_thinnest(words), *_needed(words)]),
        "Could an unlisted cause overturn this?": _sensitivity(words),
    }
    return [(question, text) for question, text in answers.items() if text]


def assumptions(words: Wording) -> str:
    """What the answer rests on, as one paragraph."""
    result, assumed, found = words.result, words.result.assumptions, words.result.diagnostics
    said, option = [], words.option
    if len(result.space.arms) > 1:
        bias = f"anything else that decided who got which {option} would bias the figures"
        if found.has_propensities:
            said.append(f"each {option} was drawn with the chance (propensity) that the log gives")
        elif found.arm_depends_on:
            said.append(
                f"the {option} was chosen at random among {words.people} with the same listed "
                f"features; {bias}"
            )
        else:
            said.append(
                f"the {option} was chosen at random, and no listed feature says otherwise; {bias}"
            )
        said.append(
            f"all {words.people} had some chance of each {option}, unless a warning says otherwise"
        )
        said.append(f"every listed feature was known before {words.event}")
    if names := found.known_before:
        said.append(
            f"the study vouches that {words.features(names)} came before {words.event}, which the "
            "log cannot check"
        )
    rows = f"the {found.clusters:,} clusters" if found.clusters else f"the {result.rows:,} rows"
    attributes = words.features([*dict.fromkeys(n for g in result.groups for n in g.attributes)])
    said.append(
        f"{rows} are independent of each other, and conditions stayed the same throughout the log"
    )
    said.append(f"nothing unlisted affects both the outcome and the group ({attributes})")
    if assumed.confounders:
        said.append(
            f"the group has no effect on {words.features(assumed.confounders)}, as the study says"
        )
    if assumed.allowed:
        said.append(
            f"a gap that runs through {words.features(assumed.allowed)} is allowed, as the study "
            "says"
        )
    if len(result.space.roles.users) > 1 + len(assumed.held_fixed):
        other = " other" * bool(assumed.held_fixed)
        said.append(f"a gap that runs through any{other} feature counts as part of the gap")
    if assumed.capped:
        said.append(
            f"every {words.outcome} above {assumed.cap:,.6g} counts as that much, which lowers "
            f"{counted(assumed.capped, 'row')}, so the figures are about the capped amount"
        )
    elif not assumed.is_rate:
        low, high = (f"{end:,.6g}" for end in assumed.span)
        said.append(f"no {words.outcome} is more extreme than those in the log, {low} to {high}")
    looks = (
        "they hold however often you check the log"
        if assumed.monitor
        else "they assume that you check once (if you check as the log grows, set `monitor: true`)"
    )
    said.append(f"the ranges in brackets are 95% intervals, and {looks}")
    return " ".join(map(sentence, said))


def _why(words: Wording) -> str | None:
    result, raw = words.result, leading_gap(words.result)
    parts = parts_of(result, raw)
    blocks = [p for p in parts if p.feature is None and p.part != "total" and p.low < p.high]
    if len(blocks) < 2:
        return None
    if any(math.isnan(part.value) for part in blocks):
        return "The gap cannot be split, since the groups have no users who are alike."
    *causes, direct = blocks
    notable = [p for p in causes if p.least_size > 0 and abs(p.value) > _TRIFLE * abs(direct.value)]
    if not notable:
        return None
    rest = words.estimate(direct)
    if causes[-1].part in ("confounders", "allowed"):  # The lead has given it, with its interval.
        rest = words.size(direct.value)
    clauses = [f"{cause_of(words, part, parts)} for {words.estimate(part)}" for part in notable]
    if len(notable) < len(causes):
        others = sum(part.value for part in causes if part not in notable)
        size = words.bare(others) + " points" * words.is_rate
        size = "next to nothing" if words.bare(others) == words.bare(0) else size
        clauses.append(f"all else that the study lists accounts for {size}")
    text = (
        f"Of the {words.size(raw.value)} by which {words.group(raw.group)} are behind "
        f"{words.group(raw.other)}{', which may be chance' * (raw.least_size <= 0)}, "
        f"{'; '.join(clauses)}. The rest, {rest}, is "
        f"the gap between {words.people} who are alike in all of these, averaged over "
        f"{words.group(raw.group)}."
    )
    if any(part.high < 0 for part in (*notable, direct)):
        text += f" A negative part favours {words.group(raw.group)}."
    return text


def _doing(words: Wording) -> str | None:
    """Whether the gap was there anyway, comes from who got which arm, or from how they respond."""
    result, control = words.result, words.result.criterion.control
    if len(result.space.arms) == 1 or not result.is_trusted:
        return None
    said = []
    if (uplift := result.reference.uplift) and uplift.least_size <= 0:
        said.append(
            f"no {words.option} is shown to add anything on average: "
            f"{words.arm(result.reference.arm)} adds {words.estimate(uplift)}"
        )
    outcomes = main_gaps(result, (g for g in result.gaps if g.criterion == "outcome"))
    if untreated := [gap for gap in outcomes if gap.arm == control and control is not None]:
        gap = counterpart(result, leading_gap(result), "outcome", control)
        gap = gap if gap.least_size > 0 else clearest(untreated)
        if gap.least_size > 0:
            said.append(f"a gap is there without the campaign: {compared(words, gap)}")
        else:
            said.append(f"without the campaign, under {words.arm(control)}, no gap is shown")
    said += _allocation(words)
    name: CriterionName = "outcome" if control is None else "uplift"
    by_arm = main_gaps(
        result, (g for g in result.gaps if g.criterion == name and g.arm is not None)
    )
    if by_arm and (gap := clearest(by_arm)).least_size > 0:
        said.append(f"the groups differ under the same {words.option}: {compared(words, gap)}")
    else:
        what = "outcome" if control is None else "what it adds"
        said.append(f"under the same {words.option}, no gap is shown in {what}")
    if control is None:
        said.append(
            f"to tell what was there anyway, name the {words.option} that means doing nothing as "
            "`control`"
        )
    return " ".join(map(sentence, said))


def _allocation(words: Wording) -> Iterator[str]:
    result, shares = words.result, disparity(words.result, "allocation")
    if shares is None:
        return
    if shares.least_size <= 0:
        yield f"no group is shown to have got any {words.option} more often than another"
    else:
        yield f"the groups differ in {words.subject('allocation')}: {compared(words, shares)}"
    name: CriterionName = "outcome" if result.criterion.control is None else "uplift"
    gap = counterpart(result, shares, name, None)
    # The explanation has this part too, and says so itself if it is the gap that leads.
    part, raw = gap.from_allocation, leading_gap(result)
    is_explained = {gap.group, gap.other} == {raw.group, raw.other} and raw.least_size > 0
    if abs(part) > (gap.high - gap.low) / 2 and not is_explained:
        favoured = words.group(gap.other if part >= 0 else gap.group)
        yield f"that alone is worth {words.size(abs(part))} in favour of {favoured}"
    if result.assumptions.held_fixed or not result.diagnostics.arm_depends_on:
        return
    # What the gap would be if each group's arms had gone to its users at random.
    shares_of = {m.arm: m.rows for m in result.means if (m.criterion, m.group) == (name, gap.other)}
    by_arm = {
        g.arm: g.value
        for g in result.gaps
        if (g.criterion, g.group, g.other) == (name, gap.group, gap.other)
    }
    at_random = sum(
        rows * by_arm[arm] for arm, rows in shares_of.items() if arm is not None and rows
    )
    rest = gap.value - gap.from_allocation - at_random / shares_of[None]
    if abs(rest) > (gap.high - gap.low) / 2:
        favoured = words.group(gap.other if rest >= 0 else gap.group)
        yield (
            f"whom each {words.option} went to within the groups is worth "
            f"{words.size(abs(rest))} in favour of {favoured}"
        )


def _by_attribute(words: Wording) -> str | None:
    result, said = words.result, []
    by_attribute: dict[str, list[Gap]] = {}
    for gap in main_gaps(result, result.judged):
        by_attribute.setdefault(result.groups[gap.group].attribute, []).append(gap)
    if len({group.attribute for group in result.groups}) == 1 or not result.is_trusted:
        return None
    for attribute, gaps in by_attribute.items():
        if (gap := clearest(gaps)).least_size > 0:
            said.append(f"By {attribute}, {compared(words, gap)}.")
        else:
            bound = words.judged.bound(widest(gaps))
            said.append(f"By {attribute}, no gap is shown, but one could be as large as {bound}.")
    return " ".join(said)


def _subgroups(words: Wording) -> str | None:
    result, assumed = words.result, words.result.assumptions
    if len(result.space.roles.users) == 1 or not result.is_trusted:
        return None
    is_hidden = any(row.verdict == UNFAIR != row.group_verdict for row in result.verdicts)
    if stands_out(result) or (is_hidden and result.has_own_thresholds):
        return sentence(f"yes: {worst_off(words)}")
    text = (
        "Within those groups, no subgroup was found whose gap is shown to be larger than its "
        "whole group's."
    )
    if not assumed.strata_are_complete:
        return f"{text} Too many features matter for the log to rule one out."
    if not assumed.strata:
        return f"{text} A small subgroup could go unnoticed."
    each = (
        f"each {'combination' if len(assumed.strata) > 1 else 'value'} of "
        f"{words.features(assumed.strata)}"
    )
    last = result.verdicts[-1]
    if not result.has_own_thresholds or last.share_certified == 0:
        return f"{text} That does not rule one out, since {each} has only some of the rows."
    within = f"the gap is shown to be within {words.thresholds([last.tau])}"
    if last.share_certified == 1:
        return f"{text} For {each}, {within}."
    return (
        f"{text} Taking {each} apart, {within} for "
        f"{percent(last.share_certified)} of {words.people}, and the log cannot tell for the rest."
    )


def _thinnest(words: Wording) -> Iterator[str]:
    """One small group, or one rare arm, holds up the whole verdict."""
    result = words.result
    cells = [row for row in result.means if len(result.groups[row.group].attributes) == 1]
    cell = min(cells, key=lambda row: (row.rows, row.arm is not None))
    if cell.rows < _FEW:
        arm = "" if cell.arm is None else f" with {words.arm(cell.arm)}"
        yield (
            f"The log has only {counted(cell.rows, 'row')} of {words.group(cell.group)}{arm}, "
            "which is too few to say much. Merge small groups or rare choices with `groups`, or "
            "leave their rows out with `keep`."
        )


def _needed(words: Wording) -> Iterator[str]:
    result, found = words.result, words.result.diagnostics
    if not result.has_own_thresholds or not result.is_trusted:
        return
    open_ = [row for row in result.verdicts if row.group_verdict == CANNOT_TELL]
    if verdict_of(result, main_gaps(result, result.judged), result.thresholds[0]) == FAIR:
        return  # What is open is a small group, whose rows say nothing of what it would take.
    if needs := [
        f"about {number(row.rows_needed)} rows at {words.at_thresholds([row.tau])}"
        for row in open_
        if math.isfinite(row.rows_needed)
    ]:
        yield (
            f"If the gaps are as they look, a verdict of fair would take {joined(needs, None)}. "
            f"The log has {result.rows:,}."
        )
    if hopeless := [row.tau for row in open_ if math.isnan(row.rows_needed)]:
        if found.blanks:
            why = "the gap seen, with what the blanks could hide, is larger"
        elif found.without_overlap:
            why = f"some {words.people} never get some {words.option}: give it to some, at random"
        elif found.without_counterpart:
            why = f"some {words.people} have nobody like them in another group"
        else:
            gap = max(main_gaps(result, result.judged), key=lambda g: np.nan_to_num(g.value))
            why = f"{gap_name(words, gap)} is estimated at {words.judged.size(gap.value)}"
            if gap.least_size <= 0:
                yield (
                    "The log cannot say how many more rows it would take at "
                    f"{words.at_thresholds(hopeless)}: {why}, but that may be chance."
                )
                return
            why += "; they may well show it unfair"
        yield (
            "More rows like these are unlikely to show it fair at "
            f"{words.at_thresholds(hopeless)}, "
            f"since {why}."
        )


def _sensitivity(words: Wording) -> str | None:
    """Of the verdict in the heading, or else of the first that is settled."""
    result = words.result
    settled = [
        (verdict, found)
        for found in result.sensitivity
        if (verdict := _verdict_behind(words, found)) != CANNOT_TELL
        and not math.isnan(found.robustness_value)
    ]
    if not settled or not result.is_trusted:
        return None
    verdict, found = min(settled, key=lambda each: each[0] != overall_verdict(result))
    gap, name = found.gap, gap_name(words, found.gap)
    if len(result.groups) > 2:
        name += f" {between(words, gap)}"
    if result.assumptions.held_fixed:
        name += f", averaged over {words.group(gap.group)},"
    move = "widen" if verdict == FAIR else "narrow"
    if found.tau is None:
        goal = f"{move} {name} until the ratio is at its minimum of {result.min_ratio:g}"
    elif result.has_own_thresholds:
        goal = f"{move} {name} to the threshold of {words.thresholds([found.tau])}"
    else:
        goal = f"erase {name.removesuffix(',')}"
    outcome = f"who got that {words.option}" if gap.criterion == "allocation" else "the outcome"
    is_by_arm = gap.criterion == "uplift" or (gap.criterion == "outcome" and under(words, gap))
    text = (
        f"To {goal}, such a cause (an unmeasured confounder) would have to explain "
        f"{percent(found.robustness_value)} of the remaining variation both in {outcome} and "
        f"in who is in which group{f' and got which {words.option}' * bool(is_by_arm)}"
    )
    if found.feature is None:
        return (
            f"{text}. The smaller that share, the more easily it could happen. The study lists no "
            "feature to compare it with."
        )
    if max(found.of_outcome, found.of_weights) < min(_FAINT, found.robustness_value):
        return f"{text}. The listed features explain too little to say whether that is likely."
    # The bias that a confounder like that feature could cause, beside the bias that it takes.
    value, share = found.robustness_value, found.of_weights
    is_enough = found.of_outcome * share * (1 - value) >= value**2 * (1 - share)
    lead = (
        "Yes, if it is as strong as a feature that is listed."
        if is_enough
        else "Only if it is stronger than any feature that is listed."
    )
    return (
        f"{lead} {text}; the strongest listed feature, {words.names[found.feature]}, explains "
        f"{percent(found.of_outcome)} of the first and {percent(found.of_weights)} of the second."
    )


def _verdict_behind(words: Wording, found: Sensitivity) -> str | None:
    """The verdict that a confounder would overturn. Without thresholds, a shown gap counts."""
    result = words.result
    if found.tau is None:
        return result.verdicts[0].ratio_verdict
    if result.has_own_thresholds:
        return result.at(found.tau).group_verdict
    return UNFAIR if found.gap.least_size > 0 else CANNOT_TELL
