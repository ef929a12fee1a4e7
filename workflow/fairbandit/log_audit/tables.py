"""A log's evidence as tidy rows. `attribute` names the sensitive attribute, or the combination."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fairbandit.causal.model import gap_columns
from fairbandit.io.results import Columns
from fairbandit.log_audit.groups import GroupGaps
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.means import LOGGED
from fairbandit.log_audit.verdict import Evidence, verdicts


def verdict_rows(evidence: Evidence) -> list[Columns]:
    """A row per threshold."""
    logged, pooled, by_profile = evidence.logged, evidence.pooled, evidence.by_profile
    return [
        {
            "tau": tau,
            "verdict": evidence.verdict(tau),
            "pooled_verdict": pooled.verdict(tau),
            "profile_verdict": by_profile.verdict(tau),
            "applies_to": "reward" if evidence.control is None else "uplift",
            "smallest_tau_pooled": _finite(pooled.far),
            "smallest_tau_profiles": _finite(by_profile.far),
            "rows": evidence.rows,
            "rows_needed": evidence.rows_needed(tau),
            "logged_verdict": logged.verdict(tau),
            "group_verdict": evidence.group_verdict(tau),
            "share_certified": evidence.share_certified(tau),
            "smallest_tau_logged": _finite(logged.far),
        }
        for tau in evidence.thresholds
    ]


def group_arm_rows(evidence: Evidence) -> list[Columns]:
    """A row per group and arm: who got it, their mean reward, and its uplift over the control."""
    arms = _arms(evidence)
    return [
        {"group": groups[at[0]], **arms[at[1]], "rows": int(gaps.counts[at]), "share": shares[at]}
        | _interval("mean", gaps.mean, at)
        | _interval("uplift", gaps.uplift, at)
        | {"attribute": gaps.name}
        for gaps in evidence.groupings
        for groups, shares in [(gaps.groups, gaps.shares)]
        for at in np.ndindex(gaps.counts.shape)
    ]


def gap_rows(evidence: Evidence) -> list[Columns]:
    """A row per threshold, group, other group and arm."""
    arms, has_control = _arms(evidence), evidence.control is not None
    return [
        {"group": groups[at[0]], "other": groups[at[1]], **arms[at[2]]}
        | _interval("gap", gaps.gap, at)
        | _interval("uplift_gap", gaps.binding if has_control else None, at)
        | {"tau": tau, "verdict": str(verdict[at]), "attribute": gaps.name}
        for tau in evidence.thresholds
        for gaps in evidence.groupings
        for groups, verdict in [(gaps.groups, _verdicts(evidence, gaps, tau)[..., :LOGGED])]
        for at in np.ndindex(verdict.shape)
        if at[0] != at[1]
    ]


def logged_rows(evidence: Evidence) -> list[Columns]:
    """A row per threshold, group and other group: the gap of the campaign as it was run."""
    return [
        {"group": groups[at[0]], "other": groups[at[1]], "tau": tau}
        | _interval("gap", gaps.binding, (*at, LOGGED))
        | {"from_allocation": gaps.from_allocation[at]}
        | {"verdict": str(verdict[at]), "attribute": gaps.name}
        for tau in evidence.thresholds
        for gaps in evidence.groupings
        for groups, verdict in [(gaps.groups, _verdicts(evidence, gaps, tau)[..., LOGGED])]
        for at in np.ndindex(verdict.shape)
        if at[0] != at[1]
    ]


def subgroup_header(evidence: Evidence) -> list[str]:
    arms = (f"arm_{name}" for name in evidence.space.roles.arms)
    return ["subgroup", "share", "group", "other", *arms, "gap", "gap_low", "gap_high", "attribute"]


def subgroup_rows(evidence: Evidence) -> list[Columns]:
    """A row per subgroup, the clearest first."""
    arms = _arms(evidence)
    return [
        {"subgroup": found.words, "share": found.share}
        | {"group": gaps.groups[found.group], "other": gaps.groups[found.other]}
        | arms[found.arm]
        | _interval("gap", found.gap, ())
        | {"attribute": gaps.name}
        for found in evidence.subgroups
        for gaps in [evidence.groupings[found.grouping]]
    ]


def profile_columns(evidence: Evidence) -> Iterator[Columns]:
    """A row per profile, arm and other group, with the interval of the gap that τ applies to."""
    space, gaps = evidence.space, evidence.profiles
    for columns, at in gap_columns(space, np.arange(len(space.profiles))):
        yield columns | {"gap_low": gaps.low[at], "gap_high": gaps.high[at]}


def _verdicts(evidence: Evidence, gaps: GroupGaps, tau: float) -> Any:
    far = gaps.far + (0 if evidence.trusted else np.inf)
    return verdicts(gaps.binding.near * evidence.trusted, far, tau)


def _arms(evidence: Evidence) -> list[dict[str, Any]]:
    space = evidence.space
    return [
        {f"arm_{name}": label for name, label in space.arm_labels(arm).items()}
        for arm in range(len(space.arms))
    ]


def _finite(value: float) -> float:
    return value if math.isfinite(value) else math.nan


def _interval(name: str, interval: Interval | None, at: tuple[int, ...]) -> dict[str, Any]:
    if interval is None:
        return {}
    ends = {name: interval.value, f"{name}_low": interval.low, f"{name}_high": interval.high}
    return {key: float(np.asarray(values)[at]) for key, values in ends.items()}
