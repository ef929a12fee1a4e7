"""A log's evidence as tidy rows."""

import math
from collections.abc import Sequence

import numpy as np

from fairbandit.columnar import Columns, pair_columns, text_column
from fairbandit.offline.intervals import Interval
from fairbandit.offline.verdict import FAIR, Evidence, overall, verdicts


def verdict_rows(evidence: Evidence, thresholds: Sequence[float]) -> list[Columns]:
    """A row per threshold."""
    rows: list[Columns] = []
    for tau in thresholds:
        pooled, needed = overall(evidence.pooled_range, tau), evidence.rows_needed(tau)
        rows.append(
            {
                "tau": tau,
                "verdict": evidence.verdict(tau),
                "pooled_verdict": pooled,
                "profile_verdict": overall(evidence.profiles, tau),
                "applies_to": "reward" if evidence.control is None else "uplift",
                "smallest_tau_pooled": float(evidence.pooled_range.far.max()),
                "smallest_tau_profiles": float(evidence.profiles.far.max()),
                "rows": evidence.rows,
                "rows_needed": math.nan
                if pooled == FAIR or math.isinf(needed)
                else float(f"{needed:.2g}"),
            }
        )
    return rows


def group_arm_rows(evidence: Evidence) -> list[Columns]:
    """A row per group and arm: who got it, their mean reward, and its uplift over the control."""
    space, pooled, counts, shares = (
        evidence.space,
        evidence.pooled,
        evidence.arm_counts,
        evidence.arm_shares,
    )
    return [
        {
            "group": space.groups[at[0]],
            **_arm(evidence, at[1]),
            "rows": int(counts[at]),
            "share": shares[at],
        }
        | _interval("mean", pooled.mean, at, seen=bool(counts[at]))
        | _interval("uplift", pooled.uplift, at, seen=bool(counts[at]))
        for at in np.ndindex(counts.shape)
    ]


def gap_rows(evidence: Evidence, thresholds: Sequence[float]) -> list[Columns]:
    """A row per threshold, group, other group and arm."""
    space, pooled, binding = evidence.space, evidence.pooled, evidence.binding
    near, far = np.maximum(binding.low, -binding.high), np.maximum(binding.high, -binding.low)
    return [
        {"group": space.groups[at[0]], "other": space.groups[at[1]], **_arm(evidence, at[2])}
        | _interval("gap", pooled.gap, at)
        | _interval("uplift_gap", pooled.uplift_gap, at)
        | {"tau": tau, "verdict": str(verdicts(near[at], far[at], tau))}
        for tau in thresholds
        for at in np.ndindex(near.shape)
        if at[0] != at[1]
    ]


def profile_columns(evidence: Evidence) -> Columns:
    """A row per profile, arm and other group, with the interval of the gap that τ applies to."""
    space, gaps = evidence.space, evidence.profiles
    others = np.arange(len(space.groups)) != space.group[:, None, None]
    at = profile, arm, other = np.nonzero(np.broadcast_to(others, gaps.low.shape))
    columns = pair_columns(space, profile, arm)
    return columns | {
        "other": text_column(space.groups, other),
        "gap_low": gaps.low[at],
        "gap_high": gaps.high[at],
    }


def _arm(evidence: Evidence, arm: int) -> dict[str, object]:
    return {f"arm_{name}": label for name, label in evidence.space.arm_labels(arm).items()}


def _interval(
    name: str, interval: Interval | None, at: tuple[int, ...], seen: bool = True
) -> dict[str, object]:
    if interval is None:
        return {}
    return {
        name: interval.value[at] if seen else math.nan,
        f"{name}_low": interval.low[at],
        f"{name}_high": interval.high[at],
    }
