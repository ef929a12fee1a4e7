"""A study's tables for readers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbandit.offline.tables import verdict_rows
from fairbandit.report.results import Results
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent, plus_minus, with_range

_SCORES = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair",
    "unfair_arm": "Unfair arm drawn",
    "fallbacks": "Fallbacks",
}
_MOST_ROWS = 30


def policy_table(results: Results, thresholds: Sequence[float]) -> Table:
    rows: list[tuple[str, ...]] = []
    for tau in thresholds:
        rows.append((f"τ = {tau:g}",))
        for policy in results.policies:
            row = results.summary[policy, tau]
            rows.append(
                (policy, *(plus_minus(row[score], row[f"{score}_high"]) for score in _SCORES))
            )
    spec, where = results.spec, " on the fitted model" * bool(results.spec.log)
    caption = (
        f"{results.title}: scores{where} after {spec.rounds:,} rounds. "
        f"Means of {spec.trials:,} trials ± 95% intervals."
    )
    return Table(caption, ("Policy", *_SCORES.values()), tuple(rows))


def fairness_table(results: Results) -> Table:
    def span(certain: float, possible: float) -> str:
        return (
            percent(certain)
            if percent(certain) == percent(possible)
            else f"{percent(certain)} to {percent(possible)}"
        )

    rows = tuple(
        (
            f"{at.tau:g}",
            span(at.some_arm_is_unfair, at.some_arm_may_be_unfair),
            span(at.every_arm_is_unfair, at.no_arm_surely_fair),
            number(at.price),
        )
        for at in results.findings.at
    )
    header = (
        "τ",
        "Users with an unfair arm",
        "Users with no fair arm",
        "Price of fairness per round",
    )
    return Table(
        "The audit at each threshold. A range is what the model leaves open.", header, rows
    )


def log_tables(results: Results) -> list[Table]:
    return [
        _verdict_table(results),
        _gap_table(results),
        _group_arm_table(results),
        _comparison_table(results),
        _recommendation_table(results),
    ]


def _verdict_table(results: Results) -> Table:
    rows = tuple(
        (f"{row['tau']:g}", row["verdict"], row["pooled_verdict"], row["profile_verdict"])
        for row in verdict_rows(results.evidence, results.findings.thresholds)
    )
    caption = "The verdict at each threshold, from intervals that all hold together at 95%."
    return Table(
        caption, ("τ", "Verdict", "For the groups' averages", "For each kind of user"), rows, 4
    )


def _gap_table(results: Results) -> Table:
    evidence = results.evidence
    space, gaps = (
        evidence.space,
        [gap for gap in (evidence.pooled.gap, evidence.pooled.uplift_gap) if gap],
    )
    near = np.max(
        [np.maximum(gap.low, -gap.high) - 1e9 * (gap.low == gap.high) for gap in gaps], axis=0
    )
    cells: list[Any] = [at for at in np.ndindex(near.shape) if at[0] != at[1]]
    clearest = sorted(sorted(cells, key=lambda at: -near[at])[:_MOST_ROWS], key=lambda at: at[2])
    rows = tuple(
        (
            space.arm_name(at[2]),
            space.groups[at[0]],
            space.groups[at[1]],
            *(with_range(gap.value[at], gap.low[at], gap.high[at]) for gap in gaps),
        )
        for at in clearest
    )
    caption = "How much more a group would get as the other group, under the same arm." + _cut(
        len(rows), len(cells), "clearest", "gaps.csv"
    )
    return Table(
        caption, ("Arm", "Group", "As", *("Gap in reward", "Gap in uplift")[: len(gaps)]), rows, 3
    )


def _group_arm_table(results: Results) -> Table:
    evidence = results.evidence
    space, counts, shares = evidence.space, evidence.arm_counts, evidence.arm_shares
    means = [mean for mean in (evidence.pooled.mean, evidence.pooled.uplift) if mean]
    arms = sorted(
        np.argsort(-counts.sum(axis=0), kind="stable")[: max(1, _MOST_ROWS // len(space.groups))]
    )
    rows = tuple(
        (
            space.arm_name(at[1]),
            space.groups[at[0]],
            number(counts[at], 1),
            percent(shares[at]),
            *(with_range(m.value[at], m.low[at], m.high[at]) if counts[at] else "–" for m in means),
        )
        for at in ((group, arm) for arm in arms for group in range(len(space.groups)))
    )
    caption = "Who got which arm, and with what result (95% intervals)." + _cut(
        len(arms), len(space.arms), "most frequent arms", "by_group_and_arm.csv"
    )
    return Table(
        caption,
        ("Arm", "Group", "Rows", "Share of the group", *("Mean reward", "Uplift")[: len(means)]),
        rows,
        2,
    )


def _comparison_table(results: Results) -> Table:
    methods = ("fitted model", "replay", "doubly robust")
    cells: dict[tuple[str, float | None], dict[str, str]] = {}
    for row in results.comparison.rows:
        if row.group is None:
            cells.setdefault((row.policy, row.tau), {})[row.method] = with_range(
                row.value, row.low, row.high
            )
    rows = tuple(
        (policy, "" if tau is None else f"{tau:g}", *(found.get(m, "–") for m in methods))
        for (policy, tau), found in cells.items()
    )
    caption = (
        "Mean reward of each policy, with 95% intervals. The fitted model flatters policies that "
        "learned from the same half, and its "
        "intervals cover only the simulation's noise. Replay and the doubly robust estimate use "
        "the held-out half."
    )
    return Table(
        caption,
        ("Policy", "τ", "Fitted model", "Replay, held out", "Doubly robust, held out"),
        rows,
        2,
    )


def _recommendation_table(results: Results) -> Table:
    space, comparison, weight = results.findings.space, results.comparison, results.findings.weight
    arm = comparison.advice.arm
    common = sorted(np.argsort(-weight, kind="stable")[: _MOST_ROWS // 2])
    rows = tuple(
        (
            space.profile_name(x),
            space.arm_name(arm[x]),
            percent(weight[x]),
            number(comparison.fitted[x, arm[x]]),
        )
        for x in common
    )
    caption = "The recommendation." + _cut(
        len(rows), len(weight), "most common profiles", "recommendation.csv"
    )
    return Table(caption, ("User", "Arm", "Share of users", "Expected reward"), rows, 2)


def _cut(shown: int, count: int, which: str, file: str) -> str:
    return f" These are the {shown} {which} of {count:,}; {file} has all." if shown < count else ""
