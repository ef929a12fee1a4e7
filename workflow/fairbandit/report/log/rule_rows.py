"""A log's advice as tidy rows."""

from collections.abc import Iterator

import numpy as np

from fairbandit.io.results import Columns
from fairbandit.log_audit.verdict import Evidence, verdicts
from fairbandit.policy_learning.learner import NONE_FOUND, LearnedRules
from fairbandit.policy_learning.off_policy import Comparison
from fairbandit.policy_learning.rules import Bounded
from fairbandit.report.log.rule_text import instructions


def fair_rows(advice: LearnedRules) -> Iterator[Columns]:
    """A row per threshold and group."""
    for fair in advice.fair:
        rules = (
            ""
            if fair.status == NONE_FOUND
            else " ".join(map(str.strip, instructions(fair.document)))
        )
        for effect in fair.groups:
            yield (
                {"tau": fair.tau, "status": fair.status, "rules": rules}
                | _ends("gap", fair.performance.gap)
                | _ends("value", fair.performance.value)
                | _ends("price", fair.price)
                | {"cost": fair.performance.cost, "group": effect.group}
                | _ends("benefit", effect.benefit)
                | _ends("change", effect.change)
            )


def recommendation_rows(
    advice: LearnedRules, comparison: Comparison, evidence: Evidence
) -> Iterator[Columns]:
    """A row per threshold and profile."""
    space, gaps = evidence.space, evidence.profiles
    others = np.arange(len(space.groups)) != space.group[:, None]
    at = np.arange(len(space.profiles)), advice.arm_by_profile
    low = np.where(others, gaps.low[at], np.inf).min(axis=1)
    high = np.where(others, gaps.high[at], -np.inf).max(axis=1)
    share = evidence.users / evidence.users.sum()
    for tau, fair in comparison.fair_arm.items():
        verdict = verdicts(gaps.near[at], gaps.far[at], tau)
        for profile, arm in enumerate(advice.arm_by_profile):
            yield {
                **_prefixed("user", space.profile_labels(profile)),
                **_prefixed("arm", space.arm_labels(arm)),
                "share": share[profile],
                "expected_reward": comparison.expected[profile],
                "gap_low": low[profile],
                "gap_high": high[profile],
                "tau": tau,
                "verdict": str(verdict[profile]),
                **_prefixed("fair_arm", space.arm_labels(fair[profile])),
                **_ends("policy_value", advice.reward),
            }


def _ends(name: str, found: Bounded) -> dict[str, object]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, object]:
    return {f"{prefix}_{name}": label for name, label in labels.items()}
