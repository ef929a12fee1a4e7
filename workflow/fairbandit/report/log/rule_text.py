"""Rules as sentences, and what to tell someone who applies them to a batch of users."""

import html
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fairbandit.causal.model import describe
from fairbandit.errors import listing, suggest
from fairbandit.fairness.result import PointEstimate
from fairbandit.fairness.verdict import FAIR, UNFAIR
from fairbandit.io.table import Labels
from fairbandit.policy_learning.caveats import DoubtedAssumption, RatioVerdict, SmallGroups
from fairbandit.policy_learning.rules import DURATION_UNITS, Fairness, Rule, RuleList, RulesFile
from fairbandit.report.text import counted, joined, number, percent

COMPARED = {"outcome": "outcomes", "uplift": "uplifts", "allocation": "shares of each arm"}
_ARMS_SHOWN = 8
_EQUAL = 1 - 1e-9  # A ratio that is 1 but for rounding.
ALL_FAMILIAR = "No user is outside the log's experience."
_CAUSES = 4  # Named in one sentence.
SAME_DRAWS = (
    "These rules draw at random by each row's position, so small batches all get the same draws. "
    "Name a column of user ids as `id`, or vary `seed`."
)


class Novelty(NamedTuple):
    """A way in which a user can be unlike any in the log."""

    way: Literal["empty", "new", "range", "combination"]
    features: tuple[str, ...]


class Shift(NamedTuple):
    """The share of some users in the log, and in a batch."""

    users: str
    logged: float
    now: float


def instructions(
    document: RulesFile, gain: Callable[[PointEstimate], str] | None = None
) -> list[str]:
    """A line for each rule; with its share and its gain, if there is a way to say a `gain`."""
    # A lone arm comes first, since one line says it.
    trees = sorted(document.trees, key=lambda tree: len(tree.rules) > 1)
    lines: list[str] = []
    for tree in trees:
        users = "the rest" if lines else f"{_percent(tree.chance)} of users, drawn at random"
        figures = [_figures(rule, tree, document, gain) if gain else "" for rule in tree.rules]
        orders = [_order(rule, tree, document) for rule in tree.rules]
        said = [f"{order}{figure}." for order, figure in zip(orders, figures, strict=True)]
        if len(trees) == 1:
            lines += said
        elif len(tree.rules) == 1:
            lines.append(f"Send {describe(tree.rules[0].arm)} to {users}{figures[0]}.")
        else:
            lines += [f"For {users}:", *(f"  {line}" for line in said)]
    return lines


def figured(document: RulesFile) -> list[str]:
    """A line for each rule, with its figures. Format 1 shows an edit only by these very words."""
    return instructions(document, lambda gain: f"{shown(gain)} each")


def sentences(document: RulesFile) -> list[str]:
    """All that a file of rules says: any side effects, the rules, and how fair they are."""
    if document.edited:
        return [edited(document), *figured(document)]
    return [*side_effects(document), *figured(document), *claims(document)]


def claims(document: RulesFile) -> list[str]:
    """Whether the rules are certified, and what that covers."""
    if not (fairness := document.fairness):
        return []
    compared = COMPARED[fairness.criterion] if fairness.criterion else "benefits"
    return [
        f"{'Certified' if fairness.certified else 'Not certified'} fair at τ = {fairness.tau:g}: "
        f"the widest gap between the groups' {compared} is {shown(fairness.gap)}.",
        *([by_ratio(fairness.ratio)] if fairness.certified and fairness.ratio else []),
        *uncovered(document),
    ]


def by_ratio(found: RatioVerdict, subject: str = "They") -> str:
    """How some rules or decisions stand against `min_ratio`."""
    verb = {FAIR: "meet", UNFAIR: "fail"}.get(found.verdict, "are not shown to meet")
    said = f"{subject} {verb} the `min_ratio` of {found.min_ratio:g}"
    if not (lowest := found.lowest) or lowest.ratio.low > _EQUAL:
        return said + ("." if lowest or found.verdict == FAIR else ", which needs rewards above 0.")
    what = f"share who get {lowest.arm}" if lowest.arm else "mean reward"
    return (
        f"{said}: for {lowest.group}, the {what} is {shown(lowest.ratio)} times that for "
        f"{lowest.other}."
    )


def doubted(doubts: Sequence[DoubtedAssumption], what: str) -> list[str]:
    """Why a finding, such as `The certificate`, may be false."""
    lines = []
    for doubt in doubts:
        names, first = listing(doubt.columns, 4), "".join(doubt.columns[:1])
        was, it = ("were", "they") if len(doubt.columns) > 1 else ("was", "it")
        cause = {
            "count": f"{names} looks like a count of users, but each row was taken for one. "
            f"Set `count: {first}`",
            "cluster": f"rows with the same {names} go together, so the intervals are too narrow. "
            f"Set `cluster: {first}`",
            "log.id": "the rows look like copies, so the intervals may be too narrow. Set `log.id` "
            "or `cluster`",
            "users": f"{names} is tied to both the arm and the reward, and the study does not list "
            "it. If it came before the arm, add it to `users`",
            "propensity": f"{names} shows that the arms went by more than the listed features. "
            f"Set `propensity: {first}`",
            "known_before": f"it assumes that {names} {was} known before the arm was chosen, which "
            f"the log cannot tell. If {it} {was}, say so under `known_before`",
        }[doubt.key]
        lines.append(f"{what} is in doubt: {cause}.")
    return lines


def held_up_by(small: SmallGroups, size: Callable[[float], str] = number) -> str:
    """That only some small groups leave a gap in doubt."""
    names = [f"{group} ({counted(rows, 'row')})" for group, rows in small.rows.items()]
    return (
        f"The log has too few rows to judge {joined(names, 4)}. Between the other groups the gap "
        f"is at most {size(small.main_gap.high)}. Merge small groups with `groups`, or leave their "
        "rows out with `keep`."
    )


def side_effects(document: RulesFile, size: Callable[[float], str] = number) -> list[str]:
    """What to know before using fair rules. `size` says an amount of reward."""
    if not (fairness := document.fairness):
        return []
    lines = []
    if fairness.losses:
        lost = joined([f"{loss.group} loses {size(loss.reward)}" for loss in fairness.losses])
        lines.append(
            f"These rules level down: against the recommended rules, no group is shown to gain, "
            f"and {lost}."
        )
    if fairness.widening:
        before, after = map(size, fairness.widening)
        lines.append(
            f"{'They' if lines else 'These rules'} widen the gap in outcome between the groups, "
            f"from {before} under the recommended rules to {after}."
        )
    if lines:
        harm = (
            "`recommend.no_harm` protects only the group that is worst off"
            if fairness.no_harm
            else "`recommend.no_harm: true` forbids taking from the group that is worst off"
        )
        equal = COMPARED[fairness.criterion or "uplift"]
        lines.append(
            f"`criterion` chooses what is made equal (here, the groups' {equal}), and {harm}."
        )
    gap, few = fairness.recommended_gap, too_few_rows(fairness, size)
    looks_fair = fairness.small_groups or (gap and gap.value <= fairness.tau)
    lines = [*few, *lines] if looks_fair else [*lines, *few]
    if fairness.ratio and fairness.ratio.verdict != FAIR:
        lines += [
            by_ratio(fairness.ratio, "These rules"),
            "So they are not certified, whatever their gap. The search goes by τ alone, and a "
            "smaller τ under `criterion: outcome` or `allocation` brings that ratio nearer to 1.",
        ]
    return lines + doubted(fairness.doubts, "The certificate" if fairness.certified else "The gap")


def too_few_rows(fairness: Fairness, size: Callable[[float], str] = number) -> list[str]:
    """That the recommended rules may be fair as they are, and what log would show it."""
    say = percent if fairness.criterion == "allocation" else size
    if small := fairness.small_groups:
        return [f"The recommended rules may be fair as they are. {held_up_by(small, say)}"]
    if not ((gap := fairness.recommended_gap) and fairness.rows_needed):
        return []
    found = f"their gap is {say(gap.value)}, and could be up to {say(gap.high)}"
    least = f"the gap is only {say(gap.low)}" if gap.low else "there is no real gap"
    rows = f"About {fairness.rows_needed:,} rows would"
    if gap.high <= fairness.tau:
        found += " (a certificate may use only the half of the log that did not choose the rules)"
    if gap.value > fairness.tau:
        return [
            f"This log is too small to tell whether the recommended rules are fair: {found}. "
            f"{rows} certify them if {least}. If it is as wide as it looks, more rows will show "
            "them to be unfair."
        ]
    return [
        f"The recommended rules look fair, but this log is too small to certify them: {found}. "
        f"{rows} settle it if {least}, and more if not. Until then, whatever is given up "
        f"{'may be' if gap.low else 'is'} the price of too few rows, and not of fairness."
    ]


def none_found(fairness: Fairness) -> str:
    """Why `Study.recommend` has no rules to give."""
    harm = " that take nothing from the group that is worst off" * fairness.no_harm
    lines = [
        f"no fair rules{harm} were found at τ = {fairness.tau:g}. The closest leave a gap of "
        f"{shown(fairness.gap)} between two groups' {COMPARED[fairness.criterion or 'uplift']}."
    ]
    return " ".join(lines + too_few_rows(fairness))


def as_html(document: RulesFile) -> str:
    """The rules as a table for a notebook, with any side effects above it and the claims below."""
    rows = [["Users", "Share", "Send", f"Gain for each, over {document.gain_over or 'nothing'}"]]
    for tree in document.trees:
        drawn = f"{_percent(tree.chance)} at random: " * (tree.chance < 1)
        for rule in tree.rules:
            share = "" if rule.share is None else _percent(tree.chance * rule.share)
            gain = shown(rule.gain) if rule.gain else ""
            rows.append([drawn + whom(rule, tree, document), share, describe(rule.arm), gain])
    table = "".join(
        f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"
        for at, row in enumerate(rows)
        for tag in ["td" if at else "th"]
    )
    above, below = (
        ([edited(document)], []) if document.edited else (side_effects(document), claims(document))
    )
    before, after = (
        f"<p>{re.sub('`([^`]*)`', _code, html.escape(' '.join(lines)))}</p>" * bool(lines)
        for lines in (above, below)
    )
    return f'<div class="tex2jax_ignore mathjax_ignore">{before}<table>{table}</table>{after}</div>'


def _code(found: re.Match[str]) -> str:
    return f"<code>{found[1]}</code>"


def uncovered(document: RulesFile) -> list[str]:
    """The tiny combinations of groups, and the few blanks, that a certificate leaves out."""
    names = document.fairness.uncovered if document.fairness else ()
    return [f"That leaves out {listing(names, 5)}, for want of rows."] if names else []


def whom(rule: Rule, tree: RuleList, document: RulesFile) -> str:
    """The users that a rule is for: `V4 = 2 and V5 is not 2`, `everyone else` or `everyone`."""
    tests = (
        test.describe(has_empty=known.seen_empty)
        + f" (counted in {known.unit})" * (known.unit in DURATION_UNITS)
        for test in rule.when
        for known in [document.features[test.feature]]
    )
    return " and ".join(tests) or ("everyone else" if len(tree.rules) > 1 else "everyone")


def shown(found: PointEstimate) -> str:
    """With as many digits as the interval supports."""
    if not (width := found.high - found.low) > 0:
        return f"{found.value:.3g}"
    decimals = max(0, 1 - math.floor(math.log10(width)))
    value, low, high = (
        f"{round(end, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
        for end in (found.value, found.low, found.high)
    )
    return f"{value} ({low} to {high})"


def edited(document: RulesFile) -> str:
    """What no longer holds for rules that were changed by hand."""
    lost = "are not certified fair, and no" if document.fairness else "no"
    return (
        f"These rules were edited after they were learned, so {'they ' * bool(document.fairness)}"
        f"{lost} estimate of their value holds. `fairbandit evaluate` judges them as they are now."
    )


def outside(document: RulesFile, count: int, rows: int, causes: Mapping[Novelty, int]) -> str:
    """The warning about users who are unlike any in the log."""
    commonest = sorted(causes, key=lambda cause: -causes[cause])
    named = [f"{causes[each]:,} with {_novelty(document, each)}" for each in commonest[:_CAUSES]]
    return (
        f"{count:,} of {rows:,} users are outside the log's experience: "
        f"{'; '.join(named + ['and others'] * (len(causes) > _CAUSES))}. "
        "They got an arm, but the log says nothing of its gain or fairness for them."
    )


def unchecked(names: Sequence[str]) -> str:
    """The warning that a file of format 1 cannot tell which labels are new."""
    return (
        f"This file does not list the log's labels of {listing(names)}, so new ones cannot be "
        "counted. Learn the rules again to have them listed."
    )


def unknown_label(feature: str, label: str, known: Sequence[str]) -> str:
    """The warning about a rule that names what the log never had."""
    return f"A rule names {feature} = {label}, which the log never had. {suggest(label, known)}"


def shifted(document: RulesFile, shifts: Sequence[Shift]) -> str:
    """The warning about a batch whose mix of users is not the log's."""
    users, logged, now = shifts[0]
    made = ["the estimated gain", *["the budget"] * (document.budget is not None)]
    made += ["the certificate"] * bool(document.fairness and document.fairness.certified)
    return (
        f"This batch's mix of users differs from the log's: {_percent(now)} have {users}, against "
        f"{_percent(logged)} in the log. So {joined(made)} may "
        "not hold for it."
    )


def over_budget(document: RulesFile, cost: float) -> str:
    """The warning about a batch that costs more than the rules' budget."""
    return f"These arms cost {cost:.3g} a user on average, over the budget of {document.budget:g}."


def exploring(share: float) -> str:
    """The warning that exploration voids a certificate."""
    return (
        f"The certificate is for the rules alone. With {_percent(share)} of users on a random arm "
        "the gap may be wider than τ, so these assignments are not certified fair."
    )


def few_arms(arms: Sequence[Mapping[str, str]]) -> str:
    """The warning that a file does not list all the arms that could be explored."""
    return (
        f"This file does not list the log's arms, so only the {len(arms)} that its rules name are "
        "explored. Learn the rules again to explore them all."
    )


def scored(output: str, arms: Mapping[str, Labels], rows: int) -> list[str]:
    """What `apply` prints: how many users got each of the commonest arms."""
    lines = [f"Wrote {output}: {rows:,} users."]
    counts = np.bincount(next(iter(arms.values())).codes) if arms else np.zeros(0)
    for at in np.argsort(-counts, kind="stable")[: min(_ARMS_SHOWN, np.count_nonzero(counts))]:
        arm = describe({name.removeprefix("arm_"): each.labels[at] for name, each in arms.items()})
        lines.append(f"  {arm}: {counts[at]:,} ({counts[at] / rows:.1%})")
    return lines


def _novelty(document: RulesFile, novelty: Novelty) -> str:
    names, known = " and ".join(novelty.features), document.features[novelty.features[0]]
    if novelty.way == "range" and known.range:
        return f"{names} outside {known.range[0]:g} to {known.range[1]:g}"
    if novelty.way == "combination":
        return f"a combination of {names} that was never logged"
    rare = " or very rare" * known.has_more
    return f"no {names}" if novelty.way == "empty" else f"a new{rare} value of {names}"


def _order(rule: Rule, tree: RuleList, document: RulesFile) -> str:
    if not rule.arm:
        return "The log has no arms, so there is nothing to choose"
    users, arm = whom(rule, tree, document), describe(rule.arm)
    return f"If {users}, send {arm}" if rule.when else f"Send {arm} to {users}"


def _figures(
    rule: Rule, tree: RuleList, document: RulesFile, gain: Callable[[PointEstimate], str]
) -> str:
    facts = []
    if rule.share is not None and len(tree.rules) > 1:
        facts.append(f"{_percent(rule.share)} of {'them' if tree.chance < 1 else 'users'}")
    if rule.gain:
        facts.append(f"a gain of {gain(rule.gain)} over {document.gain_over}")
    return f": {', '.join(facts)}" if facts else ""


def _percent(share: float) -> str:
    return f"{share:.0%}" if 0.02 < share < 0.98 else f"{share * 100:.3g}%"
