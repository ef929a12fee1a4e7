"""A log's tables for readers."""

from itertools import combinations

import numpy as np

from fairbandit.log_audit.means import LOGGED
from fairbandit.log_audit.tables import verdict_rows
from fairbandit.report.log.wording import Wording
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent

_MOST_ROWS = 30


def log_tables(words: Wording) -> list[Table]:
    tables = [_verdict_table(words), _logged_table(words)]
    if len(words.evidence.space.arms) > 1:
        tables += [_gap_table(words), _group_arm_table(words)]
    return [table for table in (*tables, _subgroup_table(words)) if table.rows]


def _verdict_table(words: Wording) -> Table:
    columns = {
        "For the groups": "group_verdict",
        "As it was run": "logged_verdict",
        "Under the same arm": "pooled_verdict",
        "For each kind of user": "profile_verdict",
    }
    if len(words.evidence.space.arms) == 1:
        del columns["As it was run"], columns["Under the same arm"]
    rows = tuple(
        (
            words.size(row["tau"]),
            *(row[key] for key in columns.values()),
            percent(row["share_certified"]),
        )
        for row in verdict_rows(words.evidence)
    )
    header = ("Threshold τ", *columns, "Users shown to be within it")
    return Table("The verdict at each threshold.", header, rows, len(header) - 1)


def _clearest_pairs(words: Wording, columns: range) -> tuple[list[tuple[int, ...]], int]:
    """Each pair of groups once, from the side that gets less; and how many there are in all."""
    found = []
    for grouping, gaps in enumerate(words.evidence.groupings):
        near = np.where(gaps.binding.low < gaps.binding.high, gaps.binding.near, gaps.gap.near)
        value = np.where(gaps.binding.low < gaps.binding.high, gaps.binding.value, gaps.gap.value)
        for own, other in combinations(range(len(gaps.labels)), 2):
            for column in columns:
                pair = (other, own) if value[own, other, column] < 0 else (own, other)
                found.append((-near[(*pair, column)], (grouping, column, *pair)))
    return sorted(at for _, at in sorted(found)[:_MOST_ROWS]), len(found)


def _logged_table(words: Wording) -> Table:
    evidence, (pairs, count) = words.evidence, _clearest_pairs(words, range(LOGGED, 0))
    has_arms = len(evidence.space.arms) > 1
    rows = tuple(
        (
            words.group(own, grouping),
            words.group(other, grouping),
            words.cell(gaps.binding, (own, other, LOGGED)),
            *[words.bare(gaps.from_allocation[own, other])] * has_arms,
        )
        for grouping, _, own, other in pairs
        for gaps in [evidence.groupings[grouping]]
    )
    what = "reward" if evidence.control is None else "uplift"
    caption = f"How much more {what} a group would have had as the other group"
    caption += ", with the arms that the other group got." if has_arms else "."
    caption += _cut(len(rows), count, "clearest", "logged_gaps.csv")
    header = ("Group", "As", words.heading("Gap"), words.heading("From who got which arm"))
    return Table(caption, header[: 3 + has_arms], rows, 2)


def _gap_table(words: Wording) -> Table:
    evidence = words.evidence
    pairs, count = _clearest_pairs(words, range(len(evidence.space.arms)))
    shown = 1 + (evidence.control is not None)
    rows = tuple(
        (
            words.arm(arm),
            words.group(own, grouping),
            words.group(other, grouping),
            *(words.cell(gap, (own, other, arm)) for gap in (gaps.gap, gaps.binding)[:shown]),
        )
        for grouping, arm, own, other in pairs
        for gaps in [evidence.groupings[grouping]]
    )
    caption = "How much more a group would get as the other group, under the same arm."
    caption += _cut(len(rows), count, "clearest", "gaps.csv")
    gaps = words.heading("Gap in reward"), words.heading("Gap in uplift")
    return Table(caption, ("Arm", "Group", "As", *gaps[:shown]), rows, 3)


def _group_arm_table(words: Wording) -> Table:
    gaps, space = words.evidence.groupings[0], words.evidence.space
    means = [mean for mean in (gaps.mean, gaps.uplift) if mean]
    most = max(1, _MOST_ROWS // len(space.groups))
    arms = sorted(np.argsort(-gaps.counts.sum(axis=0), kind="stable")[:most])
    rows = tuple(
        (
            words.arm(arm),
            words.group(group),
            number(gaps.counts[group, arm], 1),
            percent(gaps.shares[group, arm]),
            *(words.cell(mean, (group, arm)) for mean in means),
        )
        for arm in arms
        for group in range(len(space.groups))
    )
    caption = "Who got which arm, and with what result."
    caption += _cut(len(arms), len(space.arms), "most frequent arms", "by_group_and_arm.csv")
    results = words.heading(words.outcome, "%"), words.heading("Uplift")
    header = ("Arm", "Group", "Rows", "Share of the group", *results[: len(means)])
    return Table(caption, header, rows, 2)


def _subgroup_table(words: Wording) -> Table:
    has_arms = len(words.evidence.space.arms) > 1
    rows = tuple(
        (
            found.words + " *" * found.moved,
            *[words.arm(found.arm)] * has_arms,
            words.group(found.group, found.grouping),
            words.group(found.other, found.grouping),
            percent(found.share),
            words.cell(found.gap, ()),
        )
        for found in words.evidence.subgroups
    )
    caption = (
        "The subgroups that looked worst off on some rows, and their gaps on the other rows. "
        "One whose interval holds 0 may be chance."
    )
    if any(found.moved for found in words.evidence.subgroups):
        caption += " * Told by a feature that is tied to the group, which widens the interval."
    what = "Gap" if words.evidence.control is None else "Gap in uplift"
    header = ("Subgroup", *["Arm"] * has_arms, "Group", "As", "Share of users", words.heading(what))
    return Table(caption, header, rows, len(header) - 2)


def _cut(shown: int, count: int, which: str, file: str) -> str:
    return f" These are the {shown} {which} of {count:,}; {file} has all." if shown < count else ""
