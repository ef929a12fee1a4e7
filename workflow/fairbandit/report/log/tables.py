"""A log's tables for readers."""

import math
from collections.abc import Sequence

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.deciding import (
    counterpart,
    deciding_gap,
    deciding_ratio,
    disparity,
    identity,
    leading_gap,
)
from fairbandit.fairness.result import Gap
from fairbandit.report.log.causes import parts_of
from fairbandit.report.log.comparisons import ratio_text, smaller_over_larger
from fairbandit.report.log.wording import Wording
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent

_MOST_ROWS = 30
PART_NAMES = {
    "total": "The whole gap",
    "confounders": "Confounders",
    "allowed": "Allowed features",
    "features": "Other features",
    "allocation": "Who got which {option}",
    "mediators": "Mediators",
    "direct": "The rest (direct)",
}


def criteria_table(words: Wording) -> Table:
    """The clearest gap of the campaign as it was run by each criterion, and the deciding gap."""
    result, rows = words.result, list[tuple[str, ...]]()
    criteria: tuple[CriterionName, ...] = "outcome", "uplift", "allocation"
    deciding = [deciding_gap(result)] * (result.has_own_thresholds or not result.min_ratio)
    deciding += filter(None, [deciding_ratio(result)])
    for name in criteria:
        gap = disparity(result, name)
        if name == "outcome" and not result.assumptions.held_fixed:
            gap = leading_gap(result)
        if gap is None:
            needs = "offers to compare" if len(result.space.arms) == 1 else "control"
            rows.append((name.capitalize(), f"the study has no {needs}", "", "", ""))
            continue
        gaps = {identity(result, gap): gap}
        for each in deciding:
            if each.criterion == name and result.is_trusted:
                gaps.setdefault(identity(result, each), each)
        rows += [_criterion_row(words, each) for each in gaps.values()]
    caption = f"Outcome is {words.measure}, and more is taken to be better."
    if result.criterion.control is not None:
        caption += (
            f" Uplift is what the campaign adds to it, over {words.arm(result.criterion.control)}."
        )
    if len(result.space.arms) > 1:
        caption += f" Allocation is the share who got each {words.option}."
    if names := result.assumptions.held_fixed:
        caption += (
            f" The matched group is weighted to have the same {words.features(names)} as the other."
        )
    if (
        len(result.space.arms) > 1
        and result.has_own_thresholds
        and result.criterion.name != "allocation"
    ):
        caption += (
            " The verdict covers the campaign as it was run, and the gap if everyone got the same "
            f"{words.option}."
        )
    if len(result.groups) > 2:
        caption += (
            " A criterion's first row has the two main groups that differ most clearly or, if "
            "none do, that could differ most."
        )
    header = "Criterion", "Lower", "Higher", "Difference", "Lower ÷ higher"
    return Table(caption, header, tuple(rows), 3)


def _criterion_row(words: Wording, gap: Gap) -> tuple[str, ...]:
    result, name, unit = words.result, gap.criterion, words.by(gap.criterion)
    by_ratio = bool(result.min_ratio and gap.ratio) and result.criterion.has_ratio(name, gap.arm)
    by_size = name == result.criterion.name and (result.has_own_thresholds or not result.min_ratio)
    title = name.capitalize() + " (judged)" * (by_ratio or by_size)
    if name == "allocation":
        title += f", {words.arm(gap.arm)}"
    elif len(result.space.arms) > 1 and gap.arm is not None:
        title += f", if all got {words.arm(gap.arm)}"
    elif len(result.space.arms) > 1 and (name == "uplift" or by_size):
        title += ", as run"
    own = result.mean(name, gap.group, gap.arm).value
    shown = {"outcome": unit.level, "uplift": unit.gain, "allocation": _share}[name]
    cells = [
        f"{words.group(gap.group)}: {shown(own)}",
        f"{words.group(gap.other)}{', matched' * bool(result.assumptions.held_fixed)}: "
        f"{shown(own + gap.value)}",
    ]
    size = unit.estimate(-gap if gap.value < 0 else gap)
    ratio = ratio_text(smaller_over_larger(gap)) if gap.ratio else "–"
    return title, *cells[:: -1 if gap.value < 0 else 1], size, ratio


def _share(share: float) -> str:
    if math.isnan(share):
        return "–"
    return percent(share) if 0 < share < 0.001 else f"{max(0.0, share):.1%}"


def explanation_table(words: Wording) -> Table:
    """The parts of the gap that the answer leads with, each followed by its strongest features."""
    gap, rows = leading_gap(words.result), []
    parts = [part for part in parts_of(words.result, gap) if part.low < part.high]
    for block in (part for part in parts if part.feature is None):
        members = [part for part in parts if part.part == block.part and part.feature]
        rows.append((PART_NAMES[block.part].format(option=words.option), "", words.cell(block)))
        for part in sorted(members, key=lambda part: -abs(part.value))[:5]:
            rows.append(("", words.names[part.feature or ""], words.cell(part)))
    caption = (
        f"Why {words.group(gap.group)} are behind {words.group(gap.other)}. The parts sum to the "
        "whole gap. A single feature's row is what it accounts for on its own, so those overlap."
    )
    header = "Part", "Feature", words.heading("Gap")
    return Table(caption, header, tuple(rows) if len(rows) > 2 else (), 2)


def log_tables(words: Wording) -> list[Table]:
    """The evidence behind an answer. Without thresholds of the study's own, there is no verdict."""
    tables = [_verdict_table(words)] * words.result.has_own_thresholds
    tables += [explanation_table(words), _logged_table(words)]
    if len(words.result.space.arms) > 1:
        tables += [_gap_table(words), _group_arm_table(words)]
    return [table for table in (*tables, _subgroup_table(words)) if table.rows]


def _verdict_table(words: Wording) -> Table:
    has_arms = len(words.result.space.arms) > 1
    rows = tuple(
        (
            words.thresholds([row.tau]),
            row.group_verdict,
            *(row.logged_verdict, row.pooled_verdict) * has_arms,
            row.profile_verdict,
            percent(row.share_certified),
        )
        for row in words.result.verdicts
    )
    header = (
        "Threshold",
        "For the groups",
        *("As it was run", "Under the same arm") * has_arms,
        "For each kind of user",
        "Users shown to be within it",
    )
    return Table("The verdict at each threshold.", header, rows, len(header) - 1)


def _clearest(words: Wording, gaps: Sequence[Gap], file: str) -> tuple[list[Gap], str]:
    """The clearest gaps in their own order, and a note on any cut. A mirror image is left out."""
    if not words.result.assumptions.held_fixed:
        gaps = [
            gap for gap in gaps if gap.value > 0 or (not gap.value < 0 and gap.group < gap.other)
        ]
    chosen = sorted(range(len(gaps)), key=lambda at: -gaps[at].least_size)[:_MOST_ROWS]
    return [gaps[at] for at in sorted(chosen)], _cut(len(chosen), len(gaps), "clearest", file)


def _logged_table(words: Wording) -> Table:
    result, has_arms = words.result, len(words.result.space.arms) > 1
    name: CriterionName = "uplift" if result.criterion.name == "uplift" else "outcome"
    gaps, cut = _clearest(words, list(result.disparities(name)), "disparities.csv")
    rows = tuple(
        (
            words.group(gap.group),
            words.group(gap.other),
            words.cell(gap),
            *[words.bare(gap.from_allocation)] * has_arms,
        )
        for gap in gaps
    )
    what = "reward" if name == "outcome" else name
    caption = f"How much more {what} a group would have had as the other group"
    caption += ", with the arms that the other group got." if has_arms else "."
    header = ("Group", "As", words.heading("Gap"), words.heading("From who got which arm"))
    return Table(caption + cut, header[: 3 + has_arms], rows, 2)


def _gap_table(words: Wording) -> Table:
    result, has_control = words.result, words.result.criterion.control is not None
    by_arm = [gap for gap in result.gaps if gap.criterion == "outcome" and gap.arm is not None]
    gaps, cut = _clearest(words, by_arm, "gaps.csv")
    rows = tuple(
        (
            words.arm(gap.arm),
            words.group(gap.group),
            words.group(gap.other),
            words.cell(gap),
            *([words.cell(counterpart(result, gap, "uplift", gap.arm))] if has_control else []),
        )
        for gap in sorted(gaps, key=lambda gap: gap.arm or 0)
    )
    caption = f"How much more a group would get as the other group, under the same arm.{cut}"
    names = words.heading("Gap in reward"), words.heading("Gap in uplift")
    return Table(caption, ("Arm", "Group", "As", *names[: 1 + has_control]), rows, 3)


def frequent_arms(words: Wording, most: int) -> list[int]:
    """The `most` frequent arms, in their own order."""
    rows, groups = [0] * len(words.result.space.arms), len(words.result.space.groups)
    for row in words.result.means:
        if row.criterion == "outcome" and row.arm is not None and row.group < groups:
            rows[row.arm] += row.rows
    return sorted(sorted(range(len(rows)), key=lambda arm: -rows[arm])[:most])


def _group_arm_table(words: Wording) -> Table:
    result, groups = words.result, range(len(words.result.space.groups))
    names: list[CriterionName] = ["outcome"]
    names += ["uplift"] * (result.criterion.control is not None)
    arms = frequent_arms(words, max(1, _MOST_ROWS // len(groups)))
    rows = tuple(
        (
            words.arm(arm),
            words.group(group),
            number(means[0].rows, 1),
            percent(means[0].rows / result.groups[group].rows),
            *map(words.cell, means),
        )
        for arm in arms
        for group in groups
        for means in [[result.mean(name, group, arm) for name in names]]
    )
    caption = "Who got which arm, and what the whole group would have had with it."
    caption += _cut(len(arms), len(result.space.arms), "most frequent arms", "by_group_and_arm.csv")
    results = words.heading(words.outcome, "%"), words.heading("Uplift")
    header = ("Arm", "Group", "Rows", "Share of the group", *results[: len(names)])
    return Table(caption, header, rows, 2)


def _subgroup_table(words: Wording) -> Table:
    result, has_arms, words = words.result, len(words.result.space.arms) > 1, words.judged
    rows = tuple(
        (
            found.condition + " *" * found.is_widened,
            *[words.arm(found.arm)] * has_arms,
            words.group(found.group),
            words.group(found.other),
            percent(found.share),
            words.cell(found),
        )
        for found in result.subgroups
    )
    caption = (
        "The subgroups that looked worst off on some rows, and their gaps on the other rows. "
        "One whose interval holds 0 may be chance."
    )
    if any(found.is_widened for found in result.subgroups):
        caption += (
            " * The group affects a feature of this subgroup, so a change of group could move "
            "users in or out of it. The interval allows for that."
        )
    what = words.heading(f"Gap in {result.criterion.name}")
    header = ("Subgroup", *["Arm"] * has_arms, "Group", "As", "Share of users", what)
    return Table(caption, header, rows, len(header) - 2)


def _cut(shown: int, count: int, which: str, file: str) -> str:
    return f" These are the {shown} {which} of {count:,}; {file} has all." if shown < count else ""
