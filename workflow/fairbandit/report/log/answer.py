"""A log's answer, fit to be forwarded: the groups first, then why, then subgroups."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fairbandit.log_audit.verdict import CANNOT_TELL, FAIR, UNFAIR, Evidence
from fairbandit.report.log import sentences as say
from fairbandit.report.log.wording import Wording, joined, sentence
from fairbandit.report.results import Answer
from fairbandit.report.text import number, percent

_FEW = 30  # Rows of one group with one arm.


def log_answer(words: Wording) -> Answer:
    evidence = words.evidence
    headline = [say.no_uplift(words), say.lead(words), say.there_anyway(words), *_verdicts(words)]
    points = {
        "Is that the campaign's doing?": say.doing(words),
        "And by each attribute?": _by_attribute(words),
        "Is some subgroup worse off?": say.subgroups(words),
        "How large can the gap be?": _how_large(words),
        "Where do the thresholds come from?": _thresholds(words),
    }
    return Answer(
        _badge(evidence),
        " ".join(filter(None, headline)),
        tuple((question, text) for question, text in points.items() if text),
    )


def assumptions(words: Wording) -> str:
    evidence, basis = words.evidence, words.evidence.basis
    bias = "anything else that steered them would bias the figures."
    if len(evidence.space.arms) == 1:
        how = ""
    elif basis.logged_propensities:
        how = (
            "Each arm was drawn with its logged propensity, and every arm that a kind of user "
            "ever got had some chance in each of their rows."
        )
    elif basis.steered_by:
        how = f"Arms were assigned at random given the listed features; {bias}"
    else:
        how = f"Arms were assigned at random, and no listed feature says otherwise; {bias}"
    rows = f"The {basis.clusters:,} clusters" if basis.clusters else "The rows"
    attributes = joined(gaps.name for gaps in evidence.groupings if len(gaps.attributes) == 1)
    fixed = f"Apart from {say.named(words, basis.ahead)}, any" if basis.ahead else "Any"
    looks = "however often the log is checked" if evidence.confidence.monitor else "for one look"
    low, high = evidence.span
    return (
        f"{how} {rows} are independent, the world did not change over the log, and no unlisted "
        f"cause acts on both {attributes} and the reward. {fixed} feature that is tied to the "
        f"group counts as an effect of the group. Rewards lie between {low:g} and "
        f"{high:g}. The ranges in brackets are 95% intervals, which hold {looks}."
    ).strip()


def _badge(evidence: Evidence) -> str:
    """The groups lead, but a subgroup that is treated unfairly is never hidden behind them."""
    whole = {evidence.verdict(tau) for tau in evidence.thresholds}
    if UNFAIR in whole or whole == {FAIR}:
        return UNFAIR if UNFAIR in whole else FAIR
    groups = {evidence.group_verdict(tau) for tau in evidence.thresholds}
    return "fair on average" if groups == {FAIR} else CANNOT_TELL


def _verdicts(words: Wording) -> Iterator[str]:
    evidence = words.evidence
    if not evidence.trusted:
        yield "There is no verdict, because the propensity column contradicts the log."
        return
    groups = evidence.logged | evidence.pooled
    gap = "gap" if evidence.control is None else "gap in uplift"

    def where(verdict_at: Callable[[float], str], verdict: str) -> list[float]:
        return [tau for tau in evidence.thresholds if verdict_at(tau) == verdict]

    if unfair := where(groups.verdict, UNFAIR):
        yield f"Unfair at a threshold of {words.sizes(unfair)}{say.reason(words, max(unfair))}."
    if open_ := where(groups.verdict, CANNOT_TELL):
        yield (
            f"The data cannot tell whether it is fair at a threshold of {words.sizes(open_)}: "
            f"the {gap} could be as large as {words.size(groups.far)}."
        )
    if fair := where(groups.verdict, FAIR):
        whom = "on average"
        if evidence.verdict(fair[0]) == FAIR and (matters := evidence.basis.matters):
            whom += f", and for each kind of user told by {say.named(words, matters)},"
        but = ", tiny combinations aside" * any(gaps.tiny.any() for gaps in evidence.groupings)
        yield f"Fair {whom} at a threshold of {words.sizes(fair)}{but}: no {gap} is that large."
    if hidden := [tau for tau in where(evidence.by_profile.verdict, UNFAIR) if tau not in unfair]:
        yield f"But it is unfair to a subgroup at {words.sizes(hidden)}: {say.worst_off(words)}."


def _by_attribute(words: Wording) -> str | None:
    evidence, sentences = words.evidence, []
    if len(evidence.groupings) == 1:
        return None
    for at, gaps in enumerate(evidence.groupings):
        reach = evidence.of_groups([gaps])
        if reach.near > 0:
            text = say.clearest(words, [at], slice(None))
        elif gaps.required.any() and evidence.trusted:
            text = f"no gap is beyond chance, and none is over {words.size(reach.far)}"
        else:
            text = "nothing can be shown"
        sentences.append(f"By {gaps.name}: {text}.")
    return " ".join(sentences)


def _how_large(words: Wording) -> str | None:
    evidence, basis = words.evidence, words.evidence.basis
    if not evidence.trusted:
        return None
    gap = "gap" if evidence.control is None else "gap in uplift"
    most = f"at most {words.size(evidence.logged.far)}"
    if len(evidence.space.arms) > 1:
        most += f" as the campaign was run, and {words.size(evidence.pooled.far)} under any one arm"
    sentences = [f"With {evidence.rows:,} rows, the {gap} between groups is {most}."]
    if not basis.all_matters:
        sentences.append("Too many features matter for single kinds of user to be certified.")
    elif basis.matters:
        sentences.append(_for_kinds(words))
    return " ".join([*sentences, *_thinnest(words), *_needed(words)])


def _for_kinds(words: Wording) -> str:
    evidence, matters = words.evidence, words.evidence.basis.matters
    kinds = f"kind of user, told by {say.named(words, matters)},"
    if (far := evidence.by_profile.far) < (evidence.span[1] - evidence.span[0]) / 2:
        text = f"For any one {kinds} it is at most {words.size(far)}."
    else:
        text = f"For any one {kinds} there may be too few rows to say."
    if 0 < (share := evidence.share_certified(tau := evidence.thresholds[-1])) < 1:
        text += (
            f" For {percent(share)} of {words.people} it is shown to be within {words.size(tau)}."
        )
    return text


def _thinnest(words: Wording) -> Iterator[str]:
    """One small group, or one rare arm, holds up the whole verdict."""
    singles = [gaps for gaps in words.evidence.groupings if len(gaps.attributes) == 1]
    at, gaps = min(enumerate(singles), key=lambda pair: pair[1].counts.min())
    group, arm = map(int, np.unravel_index(gaps.counts.argmin(), gaps.counts.shape))
    if (rows := gaps.counts[group, arm]) < _FEW:
        under = f" under {words.arm(arm)}" * (gaps.counts.shape[1] > 1)
        yield f"Rows are fewest for {words.group(group, at)}{under}: {rows}."


def _needed(words: Wording) -> Iterator[str]:
    evidence = words.evidence
    open_ = [tau for tau in evidence.thresholds if evidence.group_verdict(tau) == CANNOT_TELL]
    needs = {tau: evidence.rows_needed(tau) for tau in open_}
    if found := [
        f"about {number(rows)} rows for {words.size(tau)}"
        for tau, rows in needs.items()
        if math.isfinite(rows)
    ]:
        yield f"If the gaps are as they look, showing it fair would take {joined(found)}."
    if hopeless := [tau for tau, rows in needs.items() if math.isnan(rows)]:
        if evidence.basis.blanks:
            why = "the gap seen, with what the blanks could hide, is larger"
        elif any((gaps.bounds.high > gaps.bounds.low).any() for gaps in evidence.groupings):
            why = "some users never get some arm, or have no like in another group"
        else:
            why = "the gap seen is larger"
        yield sentence(
            f"more rows like these are unlikely to show it fair at {words.sizes(hopeless)}, "
            f"since {why}"
        )


def _thresholds(words: Wording) -> str | None:
    evidence, yardstick = words.evidence, words.evidence.yardstick
    if not evidence.by_default:
        return None
    shares = joined(f"{tau / yardstick.size:.0%}" for tau in evidence.thresholds)
    if yardstick.arm is None:
        what = (
            f"the overall {'rate' if words.is_rate else 'mean size'}, {words.level(yardstick.size)}"
        )
    else:
        what = f"the average uplift of {words.arm(yardstick.arm)}, {words.size(yardstick.size)}"
    return (
        f"A threshold is the largest gap that counts as fair. These are {shares} of {what}. "
        "Set your own with `thresholds`."
    )
