"""The rows of a log's result files, with labels. `docs/logs.md` describes their columns."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from fairbandit.causal.model import gap_columns
from fairbandit.fairness.deciding import (
    verdict_of,
)
from fairbandit.fairness.result import AuditResult, Gap, GroupMean, Part, PointEstimate, Subgroup
from fairbandit.io.results import Columns


def verdict_rows(result: AuditResult) -> list[Columns]:
    """A row per threshold."""
    return [asdict(row) for row in result.verdicts]


def group_arm_rows(result: AuditResult) -> list[Columns]:
    """A row per group and arm: who got it, their mean reward, and its uplift over the control."""
    uplifts = {(row.group, row.arm): row for row in result.means if row.criterion == "uplift"}
    return [
        {"group": group.name, **_arm(result, row), "rows": row.rows, "share": row.rows / group.rows}
        | _ends("mean", row)
        | _ends("uplift", uplifts.get((row.group, row.arm)))
        | {"attribute": group.attribute}
        for row in result.means
        for group in [result.groups[row.group]]
        if row.criterion == "outcome" and row.arm is not None
    ]


def gap_rows(result: AuditResult) -> list[Columns]:
    """A row per threshold, group, other group and arm."""
    gaps = {(gap.criterion, gap.group, gap.other, gap.arm): gap for gap in result.gaps}
    return [
        _pair(result, gap)
        | _arm(result, gap)
        | _ends("gap", gaps["outcome", gap.group, gap.other, gap.arm])
        | _ends("uplift_gap", gaps.get(("uplift", gap.group, gap.other, gap.arm)))
        | {"tau": tau, "verdict": verdict_of(result, [gap], tau)}
        | _attribute(result, gap)
        for tau in result.thresholds
        for gap in result.judged
        if gap.arm is not None
    ]


def logged_rows(result: AuditResult) -> list[Columns]:
    """A row per threshold, group and other group: the judged gap of the campaign as it was run.

    Allocation has a gap for each arm, and then the row has the largest but the control's.
    """
    pairs: dict[tuple[int, int], list[Gap]] = {}
    for gap in result.disparities(result.criterion.name):
        pairs.setdefault((gap.group, gap.other), []).append(gap)
    control = result.criterion.control
    return [
        _pair(result, gap)
        | {"tau": tau}
        | _ends("gap", gap)
        | {"from_allocation": gap.from_allocation, "verdict": verdict_of(result, gaps, tau)}
        | _attribute(result, gap)
        for tau in result.thresholds
        for gaps in pairs.values()
        for gap in [max(gaps, key=lambda each: (each.arm != control, round(abs(each.value), 9)))]
    ]


def disparity_rows(result: AuditResult) -> list[Columns]:
    """A row per criterion, group and other group, and for allocation per arm."""
    return [
        {"criterion": gap.criterion}
        | _pair(result, gap)
        | _arm(result, gap)
        | _ends("gap", gap)
        | _ends("ratio", gap.ratio)
        | _attribute(result, gap)
        for gap in result.disparities()
    ]


def explanation_rows(result: AuditResult) -> list[Columns]:
    """A row per group, other group and part of their gap in outcome, and per feature of a part."""
    return [
        _pair(result, part)
        | {"part": part.part, "feature": part.feature}
        | _ends("gap", part)
        | _attribute(result, part)
        for part in result.explanation
    ]


def subgroup_header(result: AuditResult) -> list[str]:
    """The columns of `subgroup_rows`, of which there may be none."""
    arms = (f"arm_{name}" for name in result.space.roles.arms)
    return ["subgroup", "share", "group", "other", *arms, "gap", "gap_low", "gap_high", "attribute"]


def subgroup_rows(result: AuditResult) -> list[Columns]:
    """A row per subgroup, the clearest first."""
    return [
        {"subgroup": found.condition, "share": found.share}
        | _pair(result, found)
        | _arm(result, found)
        | _ends("gap", found)
        | _attribute(result, found)
        for found in result.subgroups
    ]


def profile_columns(result: AuditResult) -> Iterator[Columns]:
    """A row per profile, arm and other group, with the interval of the judged gap; in parts."""
    space, gaps = result.space, result.profiles
    for columns, at in gap_columns(space, np.arange(len(space.profiles))):
        yield columns | {"gap_low": gaps.low[at], "gap_high": gaps.high[at]}


def _pair(result: AuditResult, row: Gap | Part | Subgroup) -> dict[str, object]:
    return {"group": result.groups[row.group].name, "other": result.groups[row.other].name}


def _attribute(result: AuditResult, row: Gap | Part | Subgroup) -> dict[str, object]:
    return {"attribute": result.groups[row.group].attribute}


def _arm(result: AuditResult, row: Gap | GroupMean | Subgroup) -> dict[str, object]:
    labels = {} if row.arm is None else result.space.arm_labels(row.arm)
    return {f"arm_{name}": labels.get(name) for name in result.space.roles.arms}


def _ends(name: str, found: PointEstimate | None) -> dict[str, object]:
    if found is None:
        return {}
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
