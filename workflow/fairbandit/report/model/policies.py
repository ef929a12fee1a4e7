"""What the report says of simulated policies.

That is what each does, its scores, which did best, and how far to trust their certificates.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fairbandit.bandit.assumptions import caveat_of
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.config.policy import PolicySpec
from fairbandit.report.results import Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import joined, number, plus_minus

_CELLS = {
    "auto": "each cell of the separator or of the direct causes of the reward, whichever promises "
    "less regret",
    "arm": "each arm",
    "context": "each kind of user and arm",
    "parents": "each combination of the reward's direct causes",
    "separator": "each cell of the separator",
}
_INDICES = {
    "ucb": "Learns a mean reward for {cells}, and plays the arm that could be best.",
    "thompson": "Learns a mean reward for {cells}, and plays an arm as often as it may be best.",
    "linear": "Fits a linear model for each arm, and plays the arm that could be best.",
    "fair-linear": "Fits a linear model for each arm, and favours arms that even out the groups.",
}
_OTHER_INDEX = "Learns a mean reward for {cells}, and plays the arm with the highest index."
_INTERVALS = {
    "paper": "It assumes a noise of 1, as the paper does, and so explores for long.",
    "calibrated": "It uses the study's own noise scale.",
}
_GUARDS = {
    "none": "It has no guard.",
    "printed": "It plays only arms that the paper's bound certifies as fair.",
    "tight": "It plays only arms that it can certify as fair.",
    "mixing": "It mixes a certified arm with one that is not, so that the mixture is fair.",
    "careful": "It mixes in an arm without a certificate only while that arm may yet get one.",
}
_SCORES = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair",
    "unfair_arm": "Unfair arm drawn",
    "fallbacks": "Fallbacks",
    "false_certificates": "False certificates",
    "policy_gap": "Policy gap",
}
Scored = Mapping[str, Any]  # A `policy`, a `tau` and its mean scores; or a row of paired.csv.
_ROUNDING = 1e-9


def describe_policy(policy: PolicySpec) -> str:
    if policy.user_class:
        sentences = [f"Your own class, {policy.user_class.rpartition(':')[2]}."]
    elif policy.index == "uniform":
        sentences = ["Plays every arm equally often."]
    elif policy.is_bayesian:
        sentences = [
            "Averages over all the causal models that fit its data, and plays an arm as often as "
            "it may be best.",
            _GUARDS[policy.guard],
            f"Its certificates rest on a prior, under which each is {100 * (1 - policy.alpha):g}% "
            "sure.",
        ]
    else:
        index = _INDICES.get(policy.index, _OTHER_INDEX).format(cells=_CELLS[policy.cells])
        sentences = [index, _INTERVALS[policy.intervals], _GUARDS[policy.guard]]
    sentences += ["It bounds each gap as a whole."] * policy.joint
    sentences += ["Its certificates take nothing that was learned for true."] * policy.robust
    sentences += ["It starts from the offline sample."] * policy.warm
    return " ".join(sentences)


def policy_table(results: Results, thresholds: Sequence[float]) -> Table:
    rows: list[tuple[str, ...]] = []
    for tau in thresholds:
        rows.append((f"τ = {tau:g}",))
        for policy in results.policies:
            row = results.summary[policy, tau]
            rows.append(
                (policy, *(plus_minus(row[score], row[f"{score}_high"]) for score in _SCORES))
            )
    spec, where = results.spec, " on the fitted model" * (not results.knows_truth)
    caption = (
        f"{results.title}: scores{where} after {spec.rounds:,} rounds. "
        f"Means of {spec.trials:,} trials ± 95% intervals."
    )
    return Table(caption, ("Policy", *_SCORES.values()), tuple(rows))


def is_as_fair(row: Scored, rows: Iterable[Scored]) -> bool:
    """Whether it was unfair as rarely as any of `rows`, but for 1% and half a round.

    No test of significance is used here: one ruined trial in thirty would pass it.
    """
    return bool(row["unfair"] <= 1.01 * min(other["unfair"] for other in rows) + 0.5)


def ranks(rows: Sequence[Scored]) -> list[int]:
    """The fairest come first, by regret; then the fairest of the rest. Equals share a rank."""
    found: dict[int, int] = {}
    while left := {place: row for place, row in enumerate(rows) if place not in found}:
        regrets = {p: row["regret"] for p, row in left.items() if is_as_fair(row, left.values())}
        found |= {
            place: len(found) + 1 + sum(other < regret - _ROUNDING for other in regrets.values())
            for place, regret in regrets.items()
        }
    return [found[place] for place in range(len(rows))]


def too_close(best: Scored, others: Sequence[Scored], paired: Iterable[Scored]) -> list[Scored]:
    """Those of `others` that the rows of paired.csv do not show to be worse than `best`.

    Worse is a higher regret or, for one that is not as fair, more unfair decisions. The best must
    beat every one of them, so many rivals need no correction (Berger 1982).
    """
    ahead = {
        (row["other"], row["score"])
        for row in paired
        if row["policy"] == best["policy"]
        and math.isclose(row["tau"], best["tau"], rel_tol=1e-8)
        and row["difference_high"] < -_ROUNDING
    }
    return [
        row
        for row in others
        if (row["policy"], "regret") not in ahead
        and (is_as_fair(row, [best]) or (row["policy"], "unfair") not in ahead)
    ]


def best_policy(results: Results) -> str:
    """The least regret among the policies that were unfair least often.

    Its first sentence also ends a run, so that holds whatever speaks against the policy.
    """
    tau, spec = results.focus, results.spec
    rows = [results.summary[policy, tau] for policy in results.policies]
    best, *others = (
        row for _, row in sorted(zip(ranks(rows), rows, strict=True), key=lambda x: x[0])
    )
    close = too_close(best, others, results.paired) if spec.trials > 1 else []
    text: str = best["policy"]
    if close:
        names = joined([row["policy"] for row in close])
        text += f" ({names} {'is' if len(close) == 1 else 'are'} too close to tell apart)"
    if faults := _faults(results, best["policy"]):
        text += f", but {' and '.join(faults)}"
    text += (
        f". At τ = {tau:g} it made {number(best['unfair'])} unfair decisions in {spec.rounds:,} "
        f"rounds, and lost the least reward of those that were as fair (regret "
        f"{number(best['regret'])})."
    )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        text += (
            " It is fair on average over a mixture of arms; "
            f"the arm drawn was unfair {number(best['unfair_arm'])} times."
        )
    if best["fallbacks"] > spec.rounds / 2:
        text += " Most of its rounds were fallbacks, which carry no certificate."
    if others and spec.trials == 1:
        text += " One trial cannot show whether that ranking is luck."
    sound = [row for row in others if is_as_fair(row, rows) and not _faults(results, row["policy"])]
    if faults and sound:
        text += (
            f" The best with no such fault is {sound[0]['policy']} ({number(sound[0]['regret'])})."
        )
    greedy = min(rows, key=lambda row: row["regret"])
    if not is_as_fair(greedy, rows):
        text += (
            f" {greedy['policy']} lost less ({number(greedy['regret'])}), with "
            f"{number(greedy['unfair'])} unfair decisions."
        )
    return text


def favouring(results: Results) -> list[Row]:
    """For each policy whose `policy_gap` is past some τ, its row with the largest such gap."""
    past = [row for row in results.summary.values() if row["policy_gap"] > row["tau"] + TOLERANCE]
    worst: dict[str, Row] = {}
    for row in sorted(past, key=lambda row: -row["policy_gap"]):
        worst.setdefault(row["policy"], row)
    return list(worst.values())


def certificates(results: Results) -> str | None:
    """What they rest on, and which were false. None if no policy gave any."""
    by_basis: dict[tuple[str, str | None], list[str]] = {}
    for policy in results.spec.policies:
        if policy.guard != "none" and not policy.user_class:
            by_basis.setdefault(caveat_of(policy, results.findings.assumptions), []).append(
                policy.name
            )
    sentences = []
    for (rests_on, warning), names in by_basis.items():
        whose = "They" if len(by_basis) == 1 else f"Those of {joined(names)}"
        sentences += [f"{whose} rest on {rests_on}.", *filter(None, [warning])]
    broken = [row for policy in results.policies if (row := _most_false(results, policy))]
    if broken:
        counts = [
            f"{row['policy']} {number(row['false_certificates'])} at τ = {row['tau']:g}"
            for row in broken
        ]
        sentences.append(f"Some were false. Rounds per trial: {'; '.join(counts)}.")
    elif sentences and results.knows_truth:
        sentences.append("None was false in these trials.")
    return " ".join(sentences) or None


def _faults(results: Results, policy: str) -> list[str]:
    """At any threshold, since a reader may choose another than the one that is shown."""
    faults = []
    if row := _most_false(results, policy):
        faults.append(
            f"it certified {number(row['false_certificates'])} unfair rounds per trial at "
            f"τ = {row['tau']:g}"
        )
    past = [row for row in favouring(results) if row["policy"] == policy]
    here = results.summary[policy, results.focus]
    for row in [here] if here["policy_gap"] > here["tau"] + TOLERANCE else past:
        faults.append(
            f"it gave one group {number(row['policy_gap'])} more than another, which is past "
            f"τ = {row['tau']:g}"
        )
    return faults


def _most_false(results: Results, policy: str) -> Row | None:
    rows = (row for row in results.summary.values() if row["policy"] == policy)
    worst = max(rows, key=lambda row: row["false_certificates"])
    return worst if worst["false_certificates"] > 0 else None
