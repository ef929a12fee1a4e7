"""A log's tables for readers."""

from collections.abc import Sequence

import numpy as np

from fairbandit.bandit.findings import Findings
from fairbandit.log_audit.comparison import FITTED, REPLAY, ROBUST, Comparison
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.tables import recommendation_rows, verdict_rows
from fairbandit.log_audit.verdict import Evidence
from fairbandit.report.table import Table
from fairbandit.report.text import between, number, percent, with_range

_MOST_ROWS = 30


def log_tables(evidence: Evidence, comparison: Comparison, findings: Findings) -> list[Table]:
    return [
        _verdict_table(evidence, findings.thresholds),
        _gap_table(evidence),
        _group_arm_table(evidence),
        _comparison_table(comparison),
        _recommendation_table(comparison, evidence, findings.focus.tau),
    ]


def _verdict_table(evidence: Evidence, thresholds: Sequence[float]) -> Table:
    rows = tuple(
        (f"{row['tau']:g}", row["verdict"], row["pooled_verdict"], row["profile_verdict"])
        for row in verdict_rows(evidence, thresholds)
    )
    caption = "The verdict at each threshold, from intervals that all hold together at 95%."
    header = ("τ", "Verdict", "For the groups' averages", "For each kind of user")
    return Table(caption, header, rows, 4)


def _gap_table(evidence: Evidence) -> Table:
    """Each pair of groups once, from the side that is clearer, or else that gets less."""
    space, pooled, seen = evidence.space, evidence.pooled, evidence.comparable
    gaps = [gap for gap in (pooled.gap, pooled.uplift_gap) if gap]
    near = np.max([np.where(gap.low < gap.high, gap.near, -np.inf) for gap in gaps], axis=0)
    rank = np.round(near, 12) + 1e-13 * (pooled.gap.value > 0)
    pairs = [
        max((own, other, arm), (other, own, arm), key=lambda at: rank[at])
        for own, other, arm in np.ndindex(near.shape)
        if own < other
    ]
    clearest = sorted(pairs, key=lambda at: -rank[at])[:_MOST_ROWS]
    rows = tuple(
        (
            space.arm_name(at[2]),
            space.groups[at[0]],
            space.groups[at[1]],
            *(_cell(gap, at, seen[at]) for gap in gaps),
        )
        for at in sorted(clearest, key=lambda at: (at[2], at))
    )
    caption = "How much more a group would get as the other group, under the same arm."
    caption += _cut(len(rows), len(pairs), "clearest", "gaps.csv")
    header = ("Arm", "Group", "As", *("Gap in reward", "Gap in uplift")[: len(gaps)])
    return Table(caption, header, rows, 3)


def _group_arm_table(evidence: Evidence) -> Table:
    space, counts, shares = evidence.space, evidence.arm_counts, evidence.arm_shares
    means = [mean for mean in (evidence.pooled.mean, evidence.pooled.uplift) if mean]
    most = max(1, _MOST_ROWS // len(space.groups))
    arms = sorted(np.argsort(-counts.sum(axis=0), kind="stable")[:most])
    rows = tuple(
        (
            space.arm_name(arm),
            name,
            number(counts[group, arm], 1),
            percent(shares[group, arm]),
            *(_cell(mean, (group, arm), counts[group, arm] > 0) for mean in means),
        )
        for arm in arms
        for group, name in enumerate(space.groups)
    )
    caption = "Who got which arm, and with what result (95% intervals)."
    caption += _cut(len(arms), len(space.arms), "most frequent arms", "by_group_and_arm.csv")
    header = ("Arm", "Group", "Rows", "Share of the group", "Mean reward", "Uplift")
    return Table(caption, header[: 4 + len(means)], rows, 2)


def _comparison_table(comparison: Comparison) -> Table:
    cells: dict[tuple[str, float | None], dict[str, str]] = {}
    for row in comparison.rows:
        if row.group is None:
            # The trials' interval says how long we simulated, not how well the model fits.
            fitted = row.method == FITTED
            text = number(row.value) if fitted else with_range(row.value, row.low, row.high)
            cells.setdefault((row.policy, row.tau), {})[row.method] = text
    rows = tuple(
        (
            policy,
            "" if tau is None else f"{tau:g}",
            *(found.get(method, "–") for method in (FITTED, REPLAY, ROBUST)),
        )
        for (policy, tau), found in cells.items()
    )
    caption = (
        "Mean reward of each policy. The fitted model flatters policies that learned from the "
        "same half. Replay and the doubly robust estimate use the other half (95% intervals)."
    )
    header = ("Policy", "τ", "Fitted model", "Replay, held out", "Doubly robust, held out")
    return Table(caption, header, rows, 2)


def _recommendation_table(comparison: Comparison, evidence: Evidence, tau: float) -> Table:
    space, arm = evidence.space, comparison.advice.arm
    found = [row for row in recommendation_rows(comparison, evidence) if row["tau"] == tau]
    common = sorted(np.argsort(-evidence.assignment.users, kind="stable")[: _MOST_ROWS * 2 // 3])
    rows = tuple(
        (
            " · ".join(space.profile_labels(profile).values()),
            " · ".join(space.arm_labels(arm[profile]).values()),
            found[profile]["verdict"],
            percent(found[profile]["share"]),
            number(found[profile]["expected_reward"]),
            between(found[profile]["gap_low"], found[profile]["gap_high"]),
        )
        for profile in common
    )
    caption = "The recommendation, with the range of each user's gap under the recommended arm."
    caption += _cut(len(rows), len(found), "most common profiles", "recommendation.csv")
    users, arms = (" · ".join(names) for names in (space.roles.users, space.roles.arms))
    gap = "Gap in reward" if evidence.control is None else "Gap in uplift"
    header = (users, arms, f"At τ = {tau:g}", "Share of users", "Expected reward", gap)
    return Table(caption, header, rows, 3)


def _cell(interval: Interval, at: tuple[int, ...], seen: bool) -> str:
    return with_range(interval.value[at], interval.low[at], interval.high[at]) if seen else "–"


def _cut(shown: int, count: int, which: str, file: str) -> str:
    return f" These are the {shown} {which} of {count:,}; {file} has all." if shown < count else ""
