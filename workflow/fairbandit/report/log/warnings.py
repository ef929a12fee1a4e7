"""What a reader of a log's answer must not miss, each as one warning."""

import logging
from collections.abc import Iterator

from fairbandit.causal.model import describe
from fairbandit.data.binning import MISSING
from fairbandit.data.logged import TINY
from fairbandit.errors import listing
from fairbandit.fairness.diagnostics import Diagnostics, HeavyRows, Shared
from fairbandit.fairness.result import AuditResult
from fairbandit.report.log.doubts import doubts_of, omission_warning
from fairbandit.report.text import joined

_MOST_NAMED = 4
_FEW_CLUSTERS = 20  # Below this, Student's t is over a twentieth wider than the normal law.


def warn(sentences: list[str]) -> None:
    """Send warnings to the library's logger."""
    for sentence in sentences:
        logging.getLogger("fairbandit").warning(sentence)


def all_warnings(result: AuditResult) -> list[str]:
    """Those given while the file was read, those on its rows, and those on the question."""
    found = result.diagnostics
    return [*found.on_reading, *warnings_on_rows(found), *warnings_on_verdict(result)]


def warnings_on_rows(found: Diagnostics) -> list[str]:
    """The warnings that hold for any question that is asked of a log."""
    kinds = _on_columns, _on_propensities, _on_rewards, _on_overlap, _on_rows
    return [warning for kind in kinds for warning in kind(found)]


def warnings_on_verdict(result: AuditResult) -> list[str]:
    """The warnings that depend on the question. An explained result has the most."""
    turning = [doubt.warning for doubt in doubts_of(result) if doubt.warning]
    return [*turning, *_on_the_unit(result)]


def _on_the_unit(result: AuditResult) -> list[str]:
    """A threshold that no gap can pass is fair by default. It was most likely meant in points."""
    is_share = result.assumptions.is_rate or result.criterion.name == "allocation"
    if not (result.has_own_thresholds and is_share and (tau := result.thresholds[-1]) >= 1):
        return []
    return [
        f"A threshold of {tau:g} is {100 * tau:g} percentage points, which nearly any gap is "
        f"within. For {tau:g} point{'s' * (tau != 1)}, write {tau / 100:g}."
    ]


def _on_columns(found: Diagnostics) -> Iterator[str]:
    yield from map(omission_warning, found.omissions)
    if names := found.holds_reward:
        gives, it = ("gives", "it") if len(names) == 1 else ("each give", "one")
        yield (
            f"{joined(map(repr, names), 5)} {gives} the reward away: for many users or all, "
            f"{it} tells what {found.reward} is. If {it} was measured with the reward or after it, "
            "leave it out of the study, since users who are alike in it show no gap, and rules "
            "cannot go by it. If it was known beforehand, list it under `known_before`."
        )


def _on_rewards(found: Diagnostics) -> Iterator[str]:
    if found.blanks:
        shares = sorted(found.blank_shares.items(), key=lambda each: -each[1])
        shown = shares if len(shares) <= _MOST_NAMED else [*shares[: _MOST_NAMED - 1], shares[-1]]
        whose = ", ".join(f"{100 * share:.3g}% of {group!r}" for group, share in shown)
        yield (
            f"{found.reward} is blank in {found.blanks:,} of {found.rows:,} rows: by "
            f"{found.attribute}, in {whose}. The intervals allow each to be anything from "
            f"{found.span[0]:g} to {found.span[1]:g}. If a blank means nothing, set "
            "`reward.blank: 0`; if blanks fall at random, set `reward.blank: drop`."
        )
    if outlier := found.outlier:
        cure = "set `reward.cap`, such as `cap: 99%`, to judge the amounts up to a limit"
        yield (
            f"One value of {found.reward}, {outlier.reward:g} on {outlier.place}, makes "
            f"{outlier.share:.0%} of its variance. If it is a slip or a code, list it under "
            "`missing`. If it is real, more extreme ones may be yet to come, which the intervals "
            f"do not allow for{f': {cure}' * (outlier.reward == found.span[1])}."
        )


def _on_propensities(found: Diagnostics) -> Iterator[str]:
    if wrong := found.contradiction:
        slip = (
            "The column must hold the chance of the arm that was logged. The usual slip is to give "
            "the chance of treatment in every row, the untreated ones too; or else that arm was "
            "not on offer in many rows."
        )
        if wrong.flipped:
            treated, untreated = map(describe, wrong.flipped)
            slip = (
                f"It looks like the chance of treatment, {treated}, in place of the chance of the "
                f"logged arm: the rows with {untreated} need 1 minus it."
            )
        yield (
            "The propensity column contradicts the log, so there is no verdict. Weighted by it, "
            f"the rows with {describe(wrong.arm) or 'the only arm'} stand for {wrong.share:,.0%} "
            f"of {_users(wrong.users)}, where they should stand for all. {slip} The figures use "
            "propensities estimated from the features instead; leave `propensity` out to accept "
            "those."
        )
    if short := found.shortfall:
        yield (
            f"Weighted by their propensities, the rows with {describe(short.arm)} stand for only "
            f"{short.share:.0%} of {_users(short.users)}. It may have had next to no chance in "
            "many rows, so figures for it may be biased. Check the propensity column, or use "
            "`log.keep` to leave out the rows in which that arm was not on offer."
        )
    if found.heavy_rows:
        yield _heavy(found.heavy_rows, is_logged=found.has_propensities)
    if found.arm_depends_on:
        yield " ".join(_on_assignment(found))


def _on_assignment(found: Diagnostics) -> Iterator[str]:
    yield (
        "Arms were not assigned alike to everyone: who got which is tied to "
        f"{listing(found.arm_depends_on, 6)}."
    )
    if found.has_propensities:
        yield "The estimates allow for that with the logged propensities, which must be right."
    elif found.arm_is_rough:
        yield (
            "With so many arms the estimates allow for that only roughly, so figures by arm may be "
            "biased. Give the chance of each logged arm as `propensity`."
        )
    else:
        yield (
            "The estimates allow for that by comparing like users, which assumes that the study "
            "lists everything that swayed both the arm and the reward."
        )
    if names := found.may_follow_arm:
        was, it = ("was", "it") if len(names) == 1 else ("were", "one")
        yield (
            f"They also assume that {joined(map(repr, names), 5)} {was} known before the arm was "
            f"chosen. If {it} was, list it under `known_before`. If it was measured afterwards, "
            "the verdict and the rules may be wrong: move it from `users` to `mediators`."
        )


def _users(shared: Shared | None) -> str:
    if shared is None:
        return "the users whose features give them like chances"
    said = [
        describe({name: value})
        if isinstance(value, str)
        else f"{name} from {value[0]:g} to {value[1]:g}"
        for name, value in shared.items()
    ]
    return f"the users with {' and '.join(said)}" if said else "the log"


def _heavy(found: HeavyRows, *, is_logged: bool) -> str:
    count = len(found.propensities)
    places = "; ".join(f"{place} ({chance:.2g})" for place, chance in found.propensities.items())
    return (
        f"{'One row carries' if count == 1 else f'{count} rows carry'} {found.share:.0%} of the "
        f"weight of the {found.rows:,} with {describe(found.labels)}, through a tiny "
        f"{'estimated ' * (not is_logged)}propensity: {places}. A row whose arm was unlikely "
        "stands in for many users, which widens the intervals."
        + " Check that those propensities are right."
        * is_logged
    )


def _on_overlap(found: Diagnostics) -> Iterator[str]:
    if found.without_overlap:
        (arm, share), others = found.without_overlap[0], len(found.without_overlap) - 1
        also = f", and {others:,} more arm{'s' * (others > 1)} also missed some" * bool(others)
        cure = "Give that arm to some such users, or leave them out with `log.keep`."
        if MISSING in arm.values():
            cure = (
                "That arm is only the rows in which the column is empty. Fill them in, or leave "
                "those rows out with `log.keep`."
            )
        who = ""
        if (excluded := found.excluded) and excluded.users:
            who = f" Roughly, they are {_users(excluded.users)}."
        elif excluded and excluded.features:
            who = f" Who they are depends on {joined(map(repr, excluded.features), 6)}."
        yield (
            f"For {share:.1%} of users, next to nobody like them got {describe(arm)}{also}.{who} "
            "The log cannot show what they would have got from it, so the intervals allow any "
            f"reward there, and more rows of the same kind will not remove that doubt. {cure}"
        )
    if found.without_counterpart:
        yield (
            f"{found.without_counterpart:.1%} of users have next to nobody like them, in "
            f"{listing(found.held_fixed)}, in some other group of {found.attribute}. The log "
            "cannot show what they would get in that group, so the intervals allow any reward "
            "there. List fewer features under `confounders` and `allowed`, or leave those users "
            "out with `log.keep`."
        )
    if found.held_is_rough:
        yield (
            f"With so many groups, {listing(found.held_fixed)} can be allowed for only roughly, so "
            "part of a gap may still be due to differences there. Merge groups with `groups` or "
            "`cuts`."
        )


def _on_rows(found: Diagnostics) -> Iterator[str]:
    if tiny := found.tiny:
        names = "; ".join(f"{describe(labels)} ({rows})" for labels, rows in tiny[:_MOST_NAMED])
        more = f"; and {len(tiny) - _MOST_NAMED:,} more, in gaps.csv" * (len(tiny) > _MOST_NAMED)
        yield (
            f"The log cannot vouch for the combinations with under {TINY} rows: {names}{more}. A "
            "clean result does not cover them, though a clear gap there is still reported."
        )
    if found.clusters and found.clusters < _FEW_CLUSTERS:
        yield (
            f"The rows come from only {found.clusters} clusters, so the intervals are wide. More "
            "clusters would narrow them far more than more rows from the same ones."
        )
    if found.copies > 1:
        yield (
            f"Every row occurs a multiple of {found.copies:,} times. If they are copies, the "
            "intervals are too narrow: name each row's id as `log.id`, or its user as `cluster`."
        )
