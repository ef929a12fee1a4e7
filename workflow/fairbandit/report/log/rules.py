"""What to do about a log, in plain sentences and tables."""

import math
from functools import partial
from itertools import groupby
from typing import Protocol

from fairbandit.config.schema import StudySpec
from fairbandit.log_audit.verdict import UNFAIR
from fairbandit.policy_learning.learner import CERTIFIED, NONE_FOUND, FairRules, LearnedRules
from fairbandit.policy_learning.off_policy import FITTED, REPLAY, ROBUST, Comparison, PolicyValue
from fairbandit.policy_learning.rules import Bounded
from fairbandit.report.log.rule_text import instructions, shown, uncovered
from fairbandit.report.log.wording import Wording, joined
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent, with_range

_GROUPS_NAMED = 4


class Advised(Protocol):
    @property
    def spec(self) -> StudySpec: ...
    @property
    def advice(self) -> LearnedRules: ...
    @property
    def comparison(self) -> Comparison: ...
    @property
    def wording(self) -> Wording: ...
    @property
    def focus(self) -> float: ...


def advice_questions(results: Advised) -> list[tuple[str, str]]:
    advice, words = results.advice, results.wording
    if advice.arms == 1:
        return [("What would fairness cost?", _without_a_choice(advice, words))]
    return [
        ("What should we send to whom?", recommendation(advice, words)),
        ("Is it worth personalising?", personalising(advice, words)),
        *fairness(advice, words, monitor=results.spec.monitor),
        ("Would a policy that keeps learning do better?", learners(results)),
    ]


def advice_tables(results: Advised) -> list[Table]:
    if results.advice.arms == 1:
        return []
    return [_fair_table(results.advice, results.wording), _comparison_table(results.comparison)]


def recommendation(advice: LearnedRules, words: Wording) -> str:
    lines = list(map(str.strip, instructions(advice.document, partial(_worth, advice, words))))
    if advice.improvement.low <= 0:
        lines.insert(0, "No rules are shown to beat what the log did. This is the best guess.")
    value, as_logged = advice.performance.value, advice.logged.value.value
    earned, logged = f"earn {shown(value)} a user", number(as_logged)
    if advice.value_is_reward:
        earned, logged = f"reach {_level(advice.reward, words)}", words.level(as_logged)
    lines.append(
        f"CrossValidated on rows that did not choose them, the rules {earned}"
        f"{' after costs' * advice.has_cost}, against {logged} as logged."
    )
    if not advice.has_cost:
        lines.append("The arms were taken to be free; `recommend.cost` gives them a price.")
    if advice.budget is not None:
        lines.append(
            f"It costs {number(advice.performance.cost)} a user, of a budget of {advice.budget:g}."
        )
    if advice.untried:
        lines.append(
            f"For {percent(advice.untried)} of users the log never tried that arm on their kind, "
            "so the interval allows any reward for them."
        )
    if advice.sensitive_read and advice.blind_price:
        lines.append(
            f"The rules read {' and '.join(advice.sensitive_read)}, which is sensitive. Keeping it "
            f"out with `recommend.blind` would cost {_worth(advice, words, advice.blind_price)}."
        )
    if broken := [fair.tau for fair in advice.fair if advice.performance.gap.low > fair.tau]:
        lines.append(
            f"They go by value alone, and look unfair at a threshold of {words.size(max(broken))}."
        )
    return " ".join(lines)


def personalising(advice: LearnedRules, words: Wording) -> str:
    single = f"the best choice for everyone alike, {advice.single}"
    if advice.personal_gain is None:
        return f"No kind of user was found to do better with another arm than with {single}."
    gain = _worth(advice, words, advice.personal_gain)
    if advice.personalises:
        return f"Yes. The rules gain {gain} over {single}. This is a 98% interval."
    return (
        f"It is not shown to be. Against {single}, the best tree changes the value by {gain}. "
        "This is a 98% interval."
    )


def fairness(
    advice: LearnedRules, words: Wording, *, monitor: bool = False
) -> list[tuple[str, str]]:
    """How the recommended rules stand; then an answer for each run of thresholds that agree."""
    gap, benefit = advice.performance.gap, "uplift" if advice.has_control else "reward"
    lines = [
        f"Under the recommended rules, the widest gap in {benefit} between two groups is "
        f"{_size(gap, words)}."
    ]
    if any(gap.value <= fair.tau and not fair.is_recommended for fair in advice.fair):
        lines.append(
            "Where that is within a threshold, what follows is the cost of proving fairness on "
            "half of this log. More rows would lower it."
        )
    if left_out := advice.fair and uncovered(advice.fair[0].document):
        lines.append(f"{left_out[0]} So does all that follows.")
    if not advice.trusted:
        lines.append("The log contradicts its propensities, so nothing is certified.")
    if monitor:
        lines.append("Unlike the verdict, a certificate of rules holds for one look at the log.")
    points = [("What would fairness cost?", " ".join(lines))]
    for _, run in groupby(advice.fair, lambda fair: (fair.status, instructions(fair.document))):
        fairs = list(run)
        taus = words.sizes(fair.tau for fair in fairs)
        points.append((f"With the gap within {taus}?", _fair(advice, fairs[-1], words)))
    return points


def learners(results: Advised) -> str:
    comparison, tau, words = results.comparison, results.focus, results.wording
    rows = [row for row in comparison.replayed() if math.isfinite(row.value)]
    kinds = {
        "without a guard": [row for row in rows if row.tau is None],
        f"with a guard at {words.size(tau)}": [row for row in rows if row.tau == tau],
    }
    best = {kind: max(found, key=lambda row: row.low) for kind, found in kinds.items() if found}
    if not best:
        return comparison.withheld or "Too few logged arms match the policies' choices to tell."
    reward = results.advice.reward
    beats = any(row.low > reward.high for row in best.values())
    scores = "; ".join(
        f"{kind}, {row.policy} reaches {_level(row, words)}" for kind, row in best.items()
    )
    lead = "In reward, yes" if beats else "Replay does not show it"
    lines = [f"{lead}. The rules reach {_level(reward, words)}; {scores}."]
    lines += ["These policies take no account of costs."] * results.advice.has_cost
    return " ".join(filter(None, [*lines, comparison.withheld]))


def _without_a_choice(advice: LearnedRules, words: Wording) -> str:
    taus = (fair.tau for fair in advice.fair)
    unfair = [tau for tau in taus if words.evidence.group_verdict(tau) == UNFAIR]
    nothing = f" Nothing is fair at a threshold of {words.sizes(unfair)}." if unfair else ""
    return f"The log has no choice of arm, so no rules can change the gap between groups.{nothing}"


def _fair(advice: LearnedRules, fair: FairRules, words: Wording) -> str:
    gap = _size(fair.performance.gap, words)
    if fair.status == NONE_FOUND:
        return f"No fair rules were found. The closest leave a gap of {gap}."
    if fair.is_recommended:
        if fair.status == CERTIFIED:
            return "The recommended rules are certified fair, so fairness costs nothing."
        return "The recommended rules may be fair, but the log cannot certify them, or any others."
    price = f"That costs {_worth(advice, words, fair.price)}."
    if fair.price.value <= 0:
        price = (
            f"That is not shown to cost anything: the loss is {_worth(advice, words, fair.price)}."
        )
    if fair.helps_nobody:
        claim = "shown" if fair.status == CERTIFIED else "estimated"
        return f"The only rules {claim} to be fair help nobody: all get the control. {price}"
    claim = (
        "are certified fair"
        if fair.status == CERTIFIED
        else "aim to be fair, but are not certified"
    )
    lines = [
        *map(str.strip, instructions(fair.document)),
        f"These rules {claim}: the gap is {gap}.",
    ]
    if fair.sensitive_read:
        lines.append(f"They read {' and '.join(fair.sensitive_read)}, which is sensitive.")
    return " ".join([*lines, price, _effects(fair, words)])


def _effects(fair: FairRules, words: Wording) -> str:
    moved = sorted(fair.groups, key=lambda effect: -abs(effect.change.value))
    changes = {
        "falls": [effect for effect in moved if effect.change.high < 0][:_GROUPS_NAMED],
        "rises": [effect for effect in moved if effect.change.low > 0][:_GROUPS_NAMED],
    }
    said = [
        f"{verb} by "
        + joined(f"{words.size(abs(e.change.value))} for {words.group(*e.at)}" for e in found)
        for verb, found in changes.items()
        if found
    ]
    if not said:
        return "No group's reward is shown to change."
    return (
        f"The reward {'; it '.join(said)}.{' No group is shown to gain.' * (not changes['rises'])}"
    )


def _size(found: Bounded, words: Wording) -> str:
    return words.ranged(found.value, found.low, found.high)


def _level(found: Bounded | PolicyValue, words: Wording) -> str:
    return f"{words.level(found.value)} ({words.level(found.low)} to {words.level(found.high)})"


def _worth(advice: LearnedRules, words: Wording, change: Bounded) -> str:
    """A change in value: in the reward's own words, unless it has a worth or a cost."""
    if advice.value_is_reward:
        return _size(change, words) + " a user" * (not words.is_rate)
    return f"{shown(change)} a user"


def _fair_table(advice: LearnedRules, words: Wording) -> Table:
    rows = tuple(
        (
            *((f"{fair.tau:g}", fair.status) if at == 0 else ("", "")),
            effect.group,
            _size(effect.benefit, words),
            _size(effect.change, words) if effect.change.low < effect.change.high else "none",
            _worth(advice, words, fair.price) if at == 0 else "",
        )
        for fair in advice.fair
        for at, effect in enumerate(fair.groups)
    )
    caption = (
        "What each group gets under the fair rules, and how that differs from the recommended "
        "ones, on the half of the log that did not choose them (95% intervals). Where none were "
        "found, the figures are for the closest."
    )
    benefit = "Uplift" if advice.has_control else "Reward"
    return Table(caption, ("τ", "Fair rules", "Group", benefit, "Change", "Cost"), rows, 3)


def _comparison_table(comparison: Comparison) -> Table:
    cells: dict[tuple[str, float | None], dict[str, str]] = {}
    for row in comparison.rows:
        if row.group is None:
            # The trials' interval says how long we simulated, not how well the model fits.
            fitted = row.method == FITTED
            text = number(row.value) if fitted else with_range(row.value, row.low, row.high)
            withheld = row.method == REPLAY and math.isnan(row.low)
            cells.setdefault((row.policy, row.tau), {})[row.method] = (
                "withheld" if withheld else text
            )
    rows = tuple(
        (
            policy,
            "" if tau is None else f"{tau:g}",
            *(found.get(method, "–") for method in (FITTED, REPLAY, ROBUST)),
        )
        for (policy, tau), found in cells.items()
    )
    caption = (
        "Mean reward of each policy, before costs. The fitted model flatters policies that learned "
        "from the same rows. Replay and the doubly robust estimate use others (95% intervals)."
    )
    header = ("Policy", "τ", "Fitted model", "Replay, held out", "Doubly robust, held out")
    return Table(caption, header, rows, 2)
