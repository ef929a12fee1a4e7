"""What could overturn a log's verdict: for its heading, for its lead, and as a warning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fairbandit.causal.model import describe
from fairbandit.fairness.deciding import (
    clearest,
    main_ratios_are_fair,
    offered,
    verdict_of,
    widest,
)
from fairbandit.fairness.result import Alternative, AuditResult, Gap
from fairbandit.fairness.unlisted import Omission
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR
from fairbandit.report.log.comparisons import gap_name
from fairbandit.report.log.wording import Wording, sentence
from fairbandit.report.text import joined

_SAID = {FAIR: "it is fair on average", UNFAIR: "it is unfair", CANNOT_TELL: "the data cannot tell"}


@dataclass(frozen=True)
class Doubt:
    """One reason not to take the verdict as it stands."""

    heading: str  # What follows the verdict in the heading.
    lead: str  # A clause for the lead.
    warning: str | None = None  # Unless it is among the warnings on the rows.


def doubts_of(result: AuditResult, words: Wording | None = None) -> list[Doubt]:
    """The doubts about a verdict, the most pressing first."""
    found, is_about_rewards = result.diagnostics, result.criterion.name != "allocation"
    words = words or Wording.plain(result)
    doubts = [
        _omitted(each, words.option)
        for each in found.omissions
        if each.key in ("count", "cluster") or (each.can_bias and is_about_rewards)
    ]
    if found.copies > 1 and not any(each.key == "cluster" for each in found.omissions):
        lead = (
            f"every row occurs a multiple of {found.copies:,} times, and if they are copies the "
            "intervals are too narrow: name each row's id as `log.id`, or its user as `cluster`"
        )
        doubts.append(Doubt("but the rows may be copies", lead))
    asked = set[str]()
    for other in result.alternatives:
        if asked.isdisjoint(other.features) and (doubt := _turning(words, other)):
            doubts.append(doubt)
            asked.update(other.features)
    return [*doubts, *_if_it_is_bad(words)]


def omission_warning(found: Omission) -> str:
    """What an unlisted column shows, what follows from that, and the key to set."""
    name = found.column
    if found.key == "count":
        return (
            f"The log looks like a table of counts: no row is repeated, and {name!r}, which the "
            f"study does not list, holds whole numbers that average {found.size:,.1f}. Each row is "
            "now taken for one user, so every figure may be wrong. If it is the number of users "
            f"that a row stands for, set `count: {name}`. All of a row's users must then have that "
            "row's reward, and not just have it on average."
        )
    if found.key == "cluster":
        return (
            f"{name!r}, which the study does not list, repeats like the id of a user or a site: "
            "rows with the same value share their group or their arm, and have like rewards. They "
            "are now taken for independent, so the intervals may need to be about "
            f"{math.sqrt(found.size):.1f} times as wide, and chance can pass for a gap. Set "
            f"`cluster: {name}`. If a join made the copies by mistake, set `log.id` to drop them."
        )
    if found.key == "propensity":
        return (
            f"{name!r}, which the study does not list, looks like the chance of each row's arm, "
            "and shows that the arms went by more than the listed features. The estimates do not "
            f"allow for that, so they may be biased. Set `propensity: {name}`."
        )
    effect = (
        "It is tied to the reward too, so the estimates may credit the arms with its effect."
        if found.can_bias
        else "It is not seen to affect the reward, but if it does, the estimates are biased."
    )
    later = "" if found.is_time else " If it is a result of the arm, it is right to leave it out."
    return (
        f"{name!r}, which the study does not list, predicts the arm: depending on it, "
        f"{_range(found)} of users got {describe(found.arm or {})}. {effect} "
        f"{sentence(_cure(found))}{later}"
    )


def _range(found: Omission) -> str:
    return f"between {found.shares[0]:.0%} and {found.shares[1]:.0%}"


def _cure(found: Omission, option: str = "arm") -> str:
    if found.is_too_fine:
        return f"add a column with the day or hour of {found.column!r}, and list that under `users`"
    known = "" if found.is_time else f"if it was known before the {option} was chosen, "
    return f"{known}add {found.column!r} to `users`"


def _omitted(found: Omission, option: str) -> Doubt:
    name = found.column
    if found.key == "count":
        return Doubt(
            "but the rows look like counts",
            f"each row was taken for one user, though {name!r} looks like the number of users "
            f"that it stands for: if it is, these figures are wrong until you set `count: {name}`",
        )
    if found.key == "cluster":
        return Doubt(
            f"but rows with the same {name} are not independent",
            f"rows with the same {name!r} go together, as one user's would, so these intervals "
            f"are too narrow: set `cluster: {name}`",
        )
    heading = f"but {name} predicts who got which {option}, and the study does not list it"
    if found.key == "propensity":
        return Doubt(
            heading,
            f"these figures may be biased, since {name!r} shows that who got which {option} went "
            f"by more than the listed features: set `propensity: {name}`",
        )
    return Doubt(
        heading,
        f"these figures may be biased, since {name!r} is tied to both the {option} and the outcome "
        f"and the study does not list it: {_cure(found, option)}",
    )


def _if_it_is_bad(words: Wording) -> Iterator[Doubt]:
    """A minimum ratio is for a good outcome. Rates of refusal pass it where approvals would not."""
    result, assumed = words.result, words.result.assumptions
    if not main_ratios_are_fair(result) or not assumed.is_rate or assumed.success:
        return
    ratios = [
        min(own, own - gap.value) / max(own, own - gap.value)
        for gap in result.disparities("outcome")
        if gap.least_size > 0 and result.criterion.has_ratio("outcome", None)
        for own in [1 - result.mean("outcome", gap.group).value]
    ]
    if ratios and result.min_ratio and (lowest := min(ratios)) < result.min_ratio:
        name = result.diagnostics.reward
        said = (
            f"the minimum ratio takes {name} = 1 for the good outcome, and for {name} = 0 the "
            f"ratio is only about {max(lowest, 0):.2f}: name the good one as `reward.success`"
        )
        yield Doubt(f"but it may be unfair if {name} = 1 is the bad outcome", said, sentence(said))


def _turning(words: Wording, other: Alternative) -> Doubt | None:
    """Both verdicts and the question between them, if leaving some features out changes it."""
    result = words.result
    if not (change := next(_changes(words, other), None)):
        return None
    before, after, at = change
    names, is_one = words.features(other.features), len(other.features) == 1
    was, it, them = ("was", "it", "it") if is_one else ("were", "they", "them")
    event = words.event
    if other.holds_reward:
        tie, cure = f"give{'s' * is_one} the reward away", f"leave {them} out of the study"
    else:
        tie = f"{'is' if is_one else 'are'} tied to the {words.option}"
        cure = f"move {them} from `users` to `mediators`"
    what, first, second = _both_gaps(words, other)
    sample = f" in a sample of {other.rows:,} rows" * (other.rows < result.rows)
    if_so = f"{what} is {first}, and{at} {_SAID.get(before, before)}"
    if_not = f"that gap is {second}{sample}, and {_SAID.get(after, after)}"
    each = "" if is_one else " Ask this of each of them."
    settle = f"list {them} under `known_before`"
    return Doubt(
        f"but {after} if {names} {was} measured after {event}",
        f"that turns on whether {names}, which {tie}, {was} known before {event}: if so, {if_so}, "
        f"so {settle}; if not, {if_not}, so {cure}",
        f"The verdict turns on {joined(map(repr, other.features), 5)}, which {tie}. "
        f"{was.capitalize()} {it} known before {event}? The log cannot tell. If so, {if_so}: "
        f"{settle}, which ends this question. If not, {cure}, since comparing users who are alike "
        f"in {them} distorts the gap. Then {if_not}.{each}",
    )


def _changes(words: Wording, other: Alternative) -> Iterator[tuple[str, str, str]]:
    """What is said with the features and without them, wherever that differs, and where."""
    result = words.result
    now, then = _judged(result, result.gaps), _judged(result, other.gaps)
    if not (now and then and other.is_trusted):
        return
    if result.is_trusted and not _has_moved(result, other, now, then):
        return
    # A feature that follows the arm makes even true propensities seem to contradict the log.
    trusted = replace(result, diagnostics=replace(result.diagnostics, contradiction=None))
    found = []
    for tau in result.own_thresholds:
        at = f" at a threshold of {words.thresholds([tau])}" * (len(result.thresholds) > 1)
        found.append((verdict_of(result, now, tau), verdict_of(trusted, then, tau), at))
    if (by_ratio := result.verdicts[0].ratio_verdict) and other.ratio_verdict:
        found.append((by_ratio, other.ratio_verdict, " by the minimum ratio"))
    found = found or [(_shown(now), _shown(then), "")]
    if not result.is_trusted:
        found = [("there is no verdict", after, at) for _, after, at in found]
    if result.diagnostics.without_overlap or result.diagnostics.without_counterpart:
        # To drop the feature that shows who had no chance of an arm would only hide those users.
        found = [each for each in found if each[1] != FAIR]
    yield from sorted(
        (each for each in found if each[0] != each[1]), key=lambda e: CANNOT_TELL in e
    )
    gap = clearest(now)
    if min(gap.least_size, (same := _same(then, gap)).least_size) > 0 > gap.value * same.value:
        behind, ahead = (gap.group, gap.other) if gap.value > 0 else (gap.other, gap.group)
        yield f"{words.group(behind)} are behind", f"{words.group(ahead)} are behind", ""


def _has_moved(result: AuditResult, other: Alternative, now: list[Gap], then: list[Gap]) -> bool:
    """Whether more than precision differs: a feature that predicts well narrows any interval."""
    lacked = result.diagnostics.without_overlap or result.diagnostics.without_counterpart
    if (
        lacked
        and clearest(then).least_size > 0
        and widest(then).greatest_size < widest(now).greatest_size / 2
    ):
        return True
    # About a standard error. A sample differs from the whole log by chance, so it needs two.
    part = 2 if other.rows < result.rows else 4
    pairs = ((gap, _same(then, gap)) for gap in now)
    return any(abs(one.value - two.value) > (two.high - two.low) / part for one, two in pairs)


def _judged(result: AuditResult, gaps: Sequence[Gap]) -> list[Gap]:
    return offered(result, (gap for gap in gaps if gap.criterion == result.criterion.name))


def _same(gaps: Sequence[Gap], like: Gap) -> Gap:
    """The gap between the same groups under the same arm, or else `like` itself."""
    wanted = like.group, like.other, like.arm
    return next((gap for gap in gaps if (gap.group, gap.other, gap.arm) == wanted), like)


def _shown(gaps: list[Gap]) -> str:
    return "a gap is shown" if clearest(gaps).least_size > 0 else "no gap is shown"


def _both_gaps(words: Wording, other: Alternative) -> tuple[str, str, str]:
    """The clearest gap of either analysis in words, and as each of the two estimates it."""
    result = words.result
    now, then = _judged(result, result.gaps), _judged(result, other.gaps)
    gap = clearest([clearest(now), clearest(then)])
    first, second = (words.judged.estimate(_same(gaps, gap)) for gaps in (now, then))
    whose = f"taken as {words.group(gap.other)} minus {words.group(gap.group)}"
    return f"{gap_name(words, gap)}, {whose},", first, second
