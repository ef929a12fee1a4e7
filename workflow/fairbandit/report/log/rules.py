"""What to do about a log, in plain sentences and tables."""

import math
from functools import partial
from itertools import groupby
from typing import Protocol

from fairbandit.config.schema import StudySpec
from fairbandit.fairness.result import PointEstimate
from fairbandit.fairness.verdict import FAIR, UNFAIR
from fairbandit.policy_learning.comparison import FITTED, REPLAY, ROBUST, Comparison, PolicyValue
from fairbandit.policy_learning.summary import (
    CERTIFIED,
    FairRules,
    LearnedRules,
    Performance,
)
from fairbandit.report.log.rule_text import (
    COMPARED,
    by_ratio,
    instructions,
    shown,
    side_effects,
    too_few_rows,
    uncovered,
)
from fairbandit.report.log.wording import Wording
from fairbandit.report.table import Table
from fairbandit.report.text import joined, number, percent, with_range

_GROUPS_NAMED = 4


class RuleResults(Protocol):
    @property
    def spec(self) -> StudySpec: ...
    @property
    def learned(self) -> LearnedRules: ...
    @property
    def comparison(self) -> Comparison: ...
    @property
    def wording(self) -> Wording: ...
    @property
    def focus(self) -> float: ...


def rule_questions(results: RuleResults) -> list[tuple[str, str]]:
    """The report's questions about what to do, each with its answer."""
    learned, words = results.learned, results.wording
    if learned.arms == 1:
        return [("What would fairness cost?", _without_a_choice(learned, words))]
    return [
        ("What should we send to whom?", recommendation(learned, words)),
        ("Is it worth personalising?", personalising(learned, words)),
        *fairness(learned, words, monitor=results.spec.monitor),
        ("Would a policy that keeps learning do better?", learners(results)),
    ]


def rule_tables(results: RuleResults) -> list[Table]:
    """The tables that go with `rule_questions`."""
    if results.learned.arms == 1:
        return []
    return [policy_table(results.learned, results.wording), _comparison_table(results.comparison)]


def recommendation(learned: LearnedRules, words: Wording) -> str:
    """The recommended rules, what they earn, and what they assume."""
    lines = list(map(str.strip, instructions(learned.document, partial(_worth, learned, words))))
    if learned.improvement.low <= 0:
        lines.insert(0, "No rules are shown to beat what the log did. This is the best guess.")
    value, as_logged = learned.value, learned.logged_value.value
    earned, logged = f"earn {shown(value)} a user", number(as_logged)
    if learned.value_is_reward:
        earned, logged = f"reach {_level(learned.reward, words)}", words.level(as_logged)
    lines.append(
        f"Judged on rows that did not choose them, the rules {earned}"
        f"{' after costs' * learned.has_cost}, against {logged} as logged."
    )
    if not learned.has_cost:
        lines.append("The arms were taken to be free; `recommend.cost` gives them a price.")
    if (budget := learned.document.budget) is not None:
        lines.append(
            f"It costs {number(learned.document.cost or 0)} a user, of a budget of {budget:g}."
        )
    if learned.lacking_overlap:
        lines.append(
            f"For {percent(learned.lacking_overlap)} of users the log all but never tried that "
            "arm on users like them, so the interval allows any reward for them."
        )
    if learned.sensitive_read and learned.blind_price:
        lines.append(
            f"The rules read {' and '.join(learned.sensitive_read)}, which is sensitive. Keeping "
            "it "
            f"out with `recommend.blind` would cost {_worth(learned, words, learned.blind_price)}."
        )
    if broken := [fair.tau for fair in learned.fair if learned.gap.low > fair.tau]:
        lines.append(
            "They were chosen only to earn the most, and look unfair at a threshold of "
            f"{words.thresholds([max(broken)])}."
        )
    return " ".join(lines)


def personalising(learned: LearnedRules, words: Wording) -> str:
    """Whether a tree is shown to beat one arm for everyone."""
    single = f"the best choice for everyone alike, {learned.single[0]}"
    if len(learned.single) > 1:
        single = (
            f"the best choice for everyone alike, a lottery between {joined(learned.single, None)}"
        )
    if learned.personal_gain is None:
        return f"No kind of user was found to do better with another arm than with {single}."
    gain = _worth(learned, words, learned.personal_gain)
    if learned.personalises:
        return f"Yes. The rules gain {gain} over {single}. This is a 98% interval."
    return (
        f"It is not shown to be. Against {single}, the best tree changes the value by {gain}. "
        "This is a 98% interval."
    )


def fairness(
    learned: LearnedRules, words: Wording, *, monitor: bool = False
) -> list[tuple[str, str]]:
    """How the recommended rules stand; then an answer for each run of thresholds that agree."""
    lines = [
        f"Under the recommended rules, the widest gap between two groups' "
        f"{COMPARED[learned.criterion]} is {_size(learned.gap, words.judged)}."
    ]
    if learned.ratio:
        lines.append(by_ratio(learned.ratio))
    if left_out := learned.fair and uncovered(learned.fair[0].document):
        lines.append(f"{left_out[0]} So does all that follows.")
    if not learned.trusted:
        lines.append("The log contradicts its propensities, so nothing is certified.")
    if monitor:
        lines.append("Unlike the verdict, a certificate of rules holds for one look at the log.")
    points = [("What would fairness cost?", " ".join(lines))]
    for said, run in groupby(learned.fair, lambda fair: _fair(learned, fair, words)):
        points.append((f"With the gap within {words.thresholds([f.tau for f in run])}?", said))
    return points


def at_default_thresholds(learned: LearnedRules, words: Wording) -> tuple[str, str]:
    """In place of the fair rules, for a study without `thresholds`: what its result files hold."""
    taus = words.thresholds([fair.tau for fair in learned.fair])
    lines = [
        "That depends on the largest gap that you would accept. Set it as `thresholds`, and this "
        "page will give rules that stay within it, and what they cost. Until then "
        f"`fair_rules.csv`, `fair_rules.json` and the guards of the simulated policies use "
        f"defaults of {taus}, which nobody chose."
    ]
    free = [fair.tau for fair in learned.fair if fair.is_recommended and fair.status == CERTIFIED]
    short = {
        fair.tau: rows
        for fair in learned.fair
        if (found := fair.document.fairness) and (rows := found.rows_needed)
    }
    if free:
        lines.append(f"At {words.thresholds(free)}, those files hold the recommended rules.")
    if short and not learned.gap.low:
        lines.append(
            f"At {words.thresholds(short)}, the log is too small to certify the recommended rules, "
            "in which no gap is shown. So what those files give up there may be only the price of "
            f"too few rows. If there is no real gap, about {short[max(short)]:,} rows would settle "
            f"it at {words.thresholds([max(short)])}."
        )
    return "Which rules would be fair?", " ".join(lines)


def learners(results: RuleResults) -> str:
    """Whether replay shows a bandit policy to beat the rules."""
    comparison, tau, words = results.comparison, results.focus, results.wording
    rows = [row for row in comparison.replayed() if math.isfinite(row.value)]
    kinds = {
        "without a guard": [row for row in rows if row.tau is None],
        f"with a guard at {words.size(tau)}": [row for row in rows if row.tau == tau],
    }
    best = {kind: max(found, key=lambda row: row.low) for kind, found in kinds.items() if found}
    if not best:
        return comparison.withheld or "Too few logged arms match the policies' choices to tell."
    reward = results.learned.reward
    beats = any(row.low > reward.high for row in best.values())
    scores = "; ".join(
        f"{kind}, {row.policy} reaches {_level(row, words)}" for kind, row in best.items()
    )
    lead = "In reward, yes" if beats else "Replay does not show it"
    lines = [f"{lead}. The rules reach {_level(reward, words)}; {scores}."]
    lines += ["These policies take no account of costs."] * results.learned.has_cost
    return " ".join(filter(None, [*lines, comparison.withheld]))


def _without_a_choice(learned: LearnedRules, words: Wording) -> str:
    taus = (fair.tau for fair in learned.fair)
    unfair = [tau for tau in taus if words.result.at(tau).group_verdict == UNFAIR]
    nothing = f" Nothing is fair at a threshold of {words.thresholds(unfair)}." if unfair else ""
    return f"The log has no choice of arm, so no rules can change the gap between groups.{nothing}"


def _fair(learned: LearnedRules, fair: FairRules, words: Wording) -> str:
    document, gap = fair.document, _size(fair.performance.gap, words.judged)
    assert document.fairness
    if not fair.found:
        harm = " that take nothing from the group that is worst off" * document.fairness.no_harm
        said = f"No fair rules{harm} were found. The closest leave a gap of {gap}."
        return " ".join([said, *too_few_rows(document.fairness, words.size)])
    lines = side_effects(document, words.size)
    if fair.is_recommended:
        if fair.status == CERTIFIED:
            free = "The recommended rules are certified fair, so fairness costs nothing."
            return " ".join([free, *lines])
        is_explained = too_few_rows(document.fairness) or _misses_ratio(fair)
        unsure = "The recommended rules may be fair, but cannot be certified."
        return " ".join([unsure] * (not is_explained) + lines)
    if fair.helps_nobody:
        claim = "certified" if fair.status == CERTIFIED else "not certified"
        lines.append(
            "No fair rules were found that clearly beat the control. So all get the control, which "
            f"helps nobody, and is {claim} fair."
        )
        return " ".join([*lines, _price(learned, fair, words)])
    claim = "are certified" if fair.status == CERTIFIED else "are not certified, but aim to be"
    lines += [
        *map(str.strip, instructions(document)),
        f"These rules {claim} fair: the gap is {gap}.",
    ]
    if fair.sensitive_read:
        lines.append(f"They read {' and '.join(fair.sensitive_read)}, which is sensitive.")
    lines.append(_price(learned, fair, words))
    return " ".join(lines if document.fairness.losses else [*lines, _effects(fair, words)])


def _misses_ratio(fair: FairRules) -> bool:
    fairness = fair.document.fairness
    return bool(fairness and fairness.ratio and fairness.ratio.verdict != FAIR)


def _price(learned: LearnedRules, fair: FairRules, words: Wording) -> str:
    """With the gain that it comes out of, since the testing rows' may differ from the log's."""
    price = _worth(learned, words, fair.price)
    if fair.price.low <= 0:
        return f"That is not shown to cost anything: the loss is {price}."
    gain = learned.nobody and learned.recommended.value.value - learned.nobody.value.value
    if not gain or gain < fair.price.value * (1 - 1e-9):
        return f"That costs {price}."
    whole = words.size(gain) if learned.value_is_reward else number(gain)
    return (
        f"That costs {price}, of the {whole} that the recommended rules gain over the control on "
        "the same half of the log."
    )


def _effects(fair: FairRules, words: Wording) -> str:
    moved = sorted(fair.groups, key=lambda effect: -abs(effect.change.value))
    changes = {
        "falls": [effect for effect in moved if effect.change.high < 0][:_GROUPS_NAMED],
        "rises": [effect for effect in moved if effect.change.low > 0][:_GROUPS_NAMED],
    }
    said = [
        f"{verb} by "
        + joined(
            (
                f"{words.size(abs(e.change.value))} for {words.group(e.at[1], e.at[0])}"
                for e in found
            ),
            None,
        )
        for verb, found in changes.items()
        if found
    ]
    if not said:
        return "No group's reward is shown to change."
    return (
        f"The reward {'; it '.join(said)}.{' No group is shown to gain.' * (not changes['rises'])}"
    )


def _size(found: PointEstimate, words: Wording) -> str:
    return words.ranged(found.value, found.low, found.high)


def _level(found: PointEstimate | PolicyValue, words: Wording) -> str:
    return f"{words.level(found.value)} ({words.level(found.low)} to {words.level(found.high)})"


def _worth(learned: LearnedRules, words: Wording, change: PointEstimate) -> str:
    """A change in value: in the reward's own words, unless it has a worth or a cost."""
    if learned.value_is_reward:
        return _size(change, words) + " a user" * (not words.is_rate)
    return f"{shown(change)} a user"


def policy_table(learned: LearnedRules, words: Wording) -> Table:
    """The log, the control, the recommended rules and the fair ones, all on the same rows."""
    policies: list[tuple[str, Performance]] = [("As logged", learned.logged)]
    if learned.nobody:
        policies.append((f"Nobody: {learned.document.gain_over} for all", learned.nobody))
    policies.append(("Recommended rules", learned.recommended))
    for _, run in groupby(learned.fair, lambda fair: (fair.status, instructions(fair.document))):
        fairs = list(run)
        fair, taus = fairs[0], words.thresholds([each.tau for each in fairs])
        fairness = fair.document.fairness
        assert fairness
        notes = [fair.status if fair.found else "none found; the closest"]
        notes += ["levels down"] * bool(fairness.losses)
        notes += ["widens the gap in outcome"] * bool(fairness.widening)
        notes += ["not shown to meet the minimum ratio"] * _misses_ratio(fair)
        policies.append((f"Fair rules within {taus} ({', '.join(notes)})", fair.performance))
    groups = list(learned.logged.outcomes)
    is_outcome = learned.criterion == "outcome" and not learned.held_fixed
    fixed = f", with {joined(learned.held_fixed, None)} held fixed" if learned.held_fixed else ""
    header = [
        "Policy",
        "Value",
        *(f"Outcome of {words.group(group, grouping)}" for grouping, group in groups),
        "Widest gap in outcome",
        *[f"Widest gap in {learned.criterion}{fixed}"] * (not is_outcome),
    ]
    rows = [
        [
            name,
            _level(found.value, words) if learned.value_is_reward else shown(found.value),
            *(_level(found.outcomes[at], words) for at in groups),
            _size(found.outcome_gap, words),
            *[_size(found.gap, words.judged)] * (not is_outcome),
        ]
        for name, found in policies
    ]
    cells = [tuple(row) for row in (header, *rows)]
    if len(header) > len(cells) + _GROUPS_NAMED:  # Many groups read better down the page.
        cells = list(zip(*cells, strict=True))
    value = "the mean reward" if learned.value_is_reward else "worth × reward − cost, for each user"
    caption = (
        f"Each policy on the same {learned.tested_rows:,} rows, the half of the log that did not "
        f"choose the fair rules (95% intervals). Value is {value}. The recommended rules' figures "
        "in the text use all rows, so they differ a little."
    )
    return Table(caption, cells[0], tuple(cells[1:]))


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
