"""A log's evidence as tidy rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairbandit.causal.columns import gap_columns
from fairbandit.log_audit.comparison import Comparison
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.verdict import CANNOT_TELL, Evidence, overall, verdicts
from fairbandit.support.arrays import Bools
from fairbandit.support.tabular import Columns


def verdict_rows(evidence: Evidence, thresholds: Sequence[float]) -> list[Columns]:
    """A row per threshold."""
    return [
        {
            "tau": tau,
            "verdict": evidence.verdict(tau),
            "pooled_verdict": overall(evidence.pooled_range, tau),
            "profile_verdict": overall(evidence.profiles, tau),
            "applies_to": "reward" if evidence.control is None else "uplift",
            "smallest_tau_pooled": float(evidence.pooled_range.far.max()),
            "smallest_tau_profiles": float(evidence.profiles.far.max()),
            "rows": evidence.rows,
            "rows_needed": _rows_needed(evidence, tau),
        }
        for tau in thresholds
    ]


def group_arm_rows(evidence: Evidence) -> list[Columns]:
    """A row per group and arm: who got it, their mean reward, and its uplift over the control."""
    pooled, counts, shares = evidence.pooled, evidence.arm_counts, evidence.arm_shares
    seen = counts > 0
    uplift_seen = seen if evidence.control is None else seen & seen[:, [evidence.control]]
    return [
        {"group": evidence.space.groups[at[0]], **_arm(evidence, at[1])}
        | {"rows": int(counts[at]), "share": shares[at]}
        | _interval("mean", pooled.mean, at, seen)
        | _interval("uplift", pooled.uplift, at, uplift_seen)
        for at in np.ndindex(counts.shape)
    ]


def gap_rows(evidence: Evidence, thresholds: Sequence[float]) -> list[Columns]:
    """A row per threshold, group, other group and arm."""
    groups, pooled, seen = evidence.space.groups, evidence.pooled, evidence.comparable
    uplift_seen = seen if evidence.control is None else seen & seen[..., [evidence.control]]
    by_tau = {tau: verdicts(evidence.binding.near, evidence.binding.far, tau) for tau in thresholds}
    return [
        {"group": groups[at[0]], "other": groups[at[1]], **_arm(evidence, at[2])}
        | _interval("gap", pooled.gap, at, seen)
        | _interval("uplift_gap", pooled.uplift_gap, at, uplift_seen)
        | {"tau": tau, "verdict": str(verdict[at])}
        for tau, verdict in by_tau.items()
        for at in np.ndindex(verdict.shape)
        if at[0] != at[1]
    ]


def profile_columns(evidence: Evidence) -> Columns:
    """A row per profile, arm and other group, with the interval of the gap that τ applies to."""
    space, gaps = evidence.space, evidence.profiles
    columns, at = gap_columns(space, np.arange(len(space.profiles)))
    return columns | {"gap_low": gaps.low[at], "gap_high": gaps.high[at]}


def recommendation_rows(comparison: Comparison, evidence: Evidence) -> Iterator[Columns]:
    """A row per threshold and profile."""
    space, advice, gaps = evidence.space, comparison.advice, evidence.profiles
    others = np.arange(len(space.groups)) != space.group[:, None]
    at = np.arange(len(space.profiles)), advice.arm
    low = np.where(others, gaps.low[at], np.inf).min(axis=1)
    high = np.where(others, gaps.high[at], -np.inf).max(axis=1)
    share = evidence.assignment.users / evidence.rows
    for tau, fair in advice.fair.items():
        verdict = verdicts(gaps.near[at], gaps.far[at], tau)
        for profile, arm in enumerate(advice.arm):
            yield {
                **_prefixed("user", space.profile_labels(profile)),
                **_arm(evidence, arm),
                "share": share[profile],
                "expected_reward": comparison.fitted[profile, arm],
                "gap_low": low[profile],
                "gap_high": high[profile],
                "tau": tau,
                "verdict": str(verdict[profile]),
                **_prefixed("fair_arm", space.arm_labels(fair[profile])),
                "policy_value": advice.value.value,
                "policy_value_low": advice.value.low,
                "policy_value_high": advice.value.high,
            }


def _rows_needed(evidence: Evidence, tau: float) -> float:
    """Two digits, or NaN where the averages have their verdict or no number of rows would do."""
    if overall(evidence.pooled_range, tau) != CANNOT_TELL:
        return math.nan
    if math.isinf(needed := evidence.rows_needed(tau)):
        return math.nan
    unit: int = 10 ** (math.floor(math.log10(needed)) - 1)
    return math.ceil(needed / unit) * unit


def _arm(evidence: Evidence, arm: int) -> dict[str, object]:
    return _prefixed("arm", evidence.space.arm_labels(arm))


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, object]:
    return {f"{prefix}_{name}": label for name, label in labels.items()}


def _interval(
    name: str, interval: Interval | None, at: tuple[int, ...], seen: Bools
) -> dict[str, object]:
    """What no row was `seen` for has bounds, but no estimate."""
    if interval is None:
        return {}
    return {
        name: interval.value[at] if seen[at] else math.nan,
        f"{name}_low": interval.low[at],
        f"{name}_high": interval.high[at],
    }
