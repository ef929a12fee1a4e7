"""What follows the lead of a log's answer: the next questions, and the assumptions."""

import math
from collections.abc import Iterator

import numpy as np

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.result import Gap
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.comparisons import (
    clearest,
    compared,
    counterpart,
    disparity,
    leading_gap,
    main_gaps,
    stands_out,
    under,
    verdict_of,
    widest,
    worst_off,
)
from fairbandit.report.log.lead import cause_of, parts_of
from fairbandit.report.log.wording import Wording, joined, sentence
from fairbandit.report.text import counted, number, percent

_TRIFLE = 0.1  # A cause that is less than this beside the direct part is left to the table.
_FEW = 30  # Rows of one group with one arm.


def questions(words: Wording) -> list[tuple[str, str]]:
    """Each question that this log can answer, with its answer."""
    answers = {
        "Why is there a gap?": _why(words),
        "Is that the campaign's doing?": _doing(words),
        "And by each attribute?": _by_attribute(words),
        "Is some subgroup worse off?": _subgroups(words),
        "What would settle it?": " ".join([*_thinnest(words), *_needed(words)]),
        "Could an unlisted cause overturn this?": _sensitivity(words),
    }
    return [(question, text) for question, text in answers.items() if text]


def assumptions(words: Wording) -> str:
    """What the answer rests on, as one paragraph."""
    result, assumed, found = words.result, words.result.assumptions, words.result.diagnostics
    said = []
    if len(result.space.arms) > 1:
        bias = "anything else that decided who got which arm would bias the figures"
        if found.has_propensities:
            said.append("each arm was drawn with the propensity that the log gives")
        elif found.arm_depends_on:
            said.append(
                f"arms were assigned at random among {words.people} with the same listed features; "
                f"{bias}"
            )
        else:
            said.append(
                f"arms were assigned at random, and no listed feature says otherwise; {bias}"
            )
        said.append("every listed feature was known before the arm was chosen")
    if names := found.known_before:
        event = "the arm was chosen" if len(result.space.arms) > 1 else "the outcome came about"
        said.append(
            f"the study vouches that {words.features(names)} came before {event}, which the log "
            "cannot check"
        )
    rows = f"the {found.clusters:,} clusters" if found.clusters else f"the {result.rows:,} rows"
    attributes = joined(dict.fromkeys(words.names[n] for g in result.groups for n in g.attributes))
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
        clauses.append(
            "all else that the study lists accounts for "
            f"{words.bare(others)}{' points' * words.is_rate}"
        )
    text = (
        f"Of the {words.size(raw.value)} by which {words.group(raw.group)} are behind "
        f"{words.group(raw.other)}, {'; '.join(clauses)}. The rest, {rest}, is "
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
            f"no arm's average uplift is beyond chance: that of {words.arm(result.reference.arm)} "
            f"is {words.estimate(uplift)}"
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
        said.append(f"the groups differ under the same arm: {compared(words, gap)}")
    else:
        said.append(f"under the same arm, no gap in {name} is shown")
    if control is None:
        said.append(
            "to tell what was there anyway, name the arm that means doing nothing as `control`"
        )
    return " ".join(map(sentence, said))


def _allocation(words: Wording) -> Iterator[str]:
    result, shares = words.result, disparity(words.result, "allocation")
    if shares is None:
        return
    if shares.least_size <= 0:
        yield "no group is shown to have got any arm more often than another"
    else:
        yield f"the groups got different arms: {compared(words, shares)}"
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
            f"whom each arm went to within the groups is worth {words.size(abs(rest))} in favour "
            f"of {favoured}"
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
            "which is too few to say much. Merge small groups or arms with `groups`, or leave "
            "their rows out with `keep`."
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
            f"If the gaps are as they look, a verdict of fair would take {joined(needs)}. The log "
            f"has {result.rows:,}."
        )
    if hopeless := [row.tau for row in open_ if math.isnan(row.rows_needed)]:
        if found.blanks:
            why = "the gap seen, with what the blanks could hide, is larger"
        elif found.without_overlap:
            why = f"some {words.people} never get some arm: give it to some of them, at random"
        elif found.without_counterpart:
            why = f"some {words.people} have nobody like them in another group"
        else:
            gap = max(main_gaps(result, result.judged), key=lambda g: np.nan_to_num(g.value))
            why = (
                f"the gap{under(words, gap)} is estimated at {words.judged.size(gap.value)}; they "
                "may well show it unfair"
            )
        yield (
            "More rows like these are unlikely to show it fair at "
            f"{words.at_thresholds(hopeless)}, "
            f"since {why}."
        )


def _sensitivity(words: Wording) -> str | None:
    """Of the first verdict that is settled or, without thresholds, of a gap that is shown."""
    result = words.result
    for found in result.sensitivity if result.is_trusted else ():
        which = f" in {found.gap.criterion}" * (len(result.space.arms) > 1) + under(
            words, found.gap
        )
        if result.has_own_thresholds:
            is_settled = result.at(found.tau).group_verdict != CANNOT_TELL
            goal = f"move the gap{which} to the threshold of {words.thresholds([found.tau])}"
        else:
            is_settled, goal = found.gap.least_size > 0, f"erase the gap{which}"
        if not is_settled or math.isnan(found.robustness_value):
            continue
        outcome = "who got the arm" if found.gap.criterion == "allocation" else "the outcome"
        is_by_arm = found.gap.criterion == "uplift" or (
            under(words, found.gap) and found.gap.criterion == "outcome"
        )
        text = (
            f"To {goal}, an unmeasured confounder would have to explain "
            f"{percent(found.robustness_value)} of the remaining variation both in {outcome} and "
            f"in who is in which group{' and got which arm' * bool(is_by_arm)}"
        )
        if found.feature is None:
            return f"{text}."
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
            f"{percent(found.of_outcome)} of the first and {percent(found.of_weights)} of the "
            "second."
        )
    return None
