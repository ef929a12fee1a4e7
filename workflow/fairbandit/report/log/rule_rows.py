"""A log's rules as the rows of fair_rules.csv and recommendation.csv."""

from collections.abc import Collection, Iterator

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, total
from fairbandit.causal.model import Space
from fairbandit.fairness.result import AuditResult, PointEstimate
from fairbandit.fairness.verdict import verdicts
from fairbandit.io.results import Columns
from fairbandit.policy_learning.comparison import Comparison
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.report.log.rule_text import instructions, side_effects

# The labels of users in recommendation.csv (rows × features), at about 11 bytes each.
_MOST_LABELS = 2**22


def fair_rows(learned: LearnedRules) -> Iterator[Columns]:
    """A row per threshold and group."""
    for fair in learned.fair:
        document, performance = fair.document, fair.performance
        assert document.value and document.fairness
        lines = [*side_effects(document), *instructions(document)] if fair.found else []
        for effect in fair.groups:
            yield (
                {"tau": fair.tau, "status": fair.status, "rules": " ".join(map(str.strip, lines))}
                | _ends("gap", performance.gap)
                | _ends("value", document.value)
                | _ends("price", fair.price)
                | {"cost": performance.cost, "group": effect.group}
                | _ends("benefit", effect.benefit)
                | _ends("change", effect.change)
                | _ends("outcome", performance.outcomes[effect.at])
                | _ends("outcome_gap", performance.outcome_gap)
                | {"criterion": learned.criterion, "rows_needed": document.fairness.rows_needed}
                | {"ratio_verdict": document.fairness.ratio and document.fairness.ratio.verdict}
            )


def recommendation_rows(
    learned: LearnedRules, comparison: Comparison, result: AuditResult, modelled: Collection[str]
) -> Iterator[Columns]:
    """A row per threshold and profile.

    A wide log has about as many profiles as rows. Its profiles are then told apart only by the
    `modelled` features and those that the rules read. The others are empty, which means any value.
    """
    space, gaps = result.space, result.profiles
    others = np.arange(len(space.groups)) != space.group[:, None]
    at = np.arange(len(space.profiles)), learned.arm_by_profile
    low = np.where(others, gaps.low[at], np.inf).min(axis=1)
    high = np.where(others, gaps.high[at], -np.inf).max(axis=1)
    named = space.roles.users
    if space.profiles.size * len(comparison.fair_arm) > _MOST_LABELS:
        read = {predicate.feature for predicate in learned.document.predicates}
        named = tuple(name for name in named if name in modelled or name in read)
    profiles, shares = _merged(space, named, learned.arm_by_profile, gaps.users)
    blank, codes = dict.fromkeys(space.roles.users, ""), space.user_codes(named)
    for tau, fair in comparison.fair_arm.items():
        verdict = verdicts(gaps.least_size[at], gaps.least_tau[at], tau)
        for profile, share in zip(profiles, shares, strict=True):
            yield {
                **_prefixed("user", blank | space.labels(named, codes[profile])),
                **_prefixed("arm", space.arm_labels(learned.arm_by_profile[profile])),
                "share": share,
                "expected_reward": comparison.expected[profile],
                "gap_low": low[profile],
                "gap_high": high[profile],
                "tau": tau,
                "verdict": str(verdict[profile]),
                **_prefixed("fair_arm", space.arm_labels(fair[profile])),
                **_ends("policy_value", learned.reward),
            }


def _merged(space: Space, names: tuple[str, ...], arm: Ints, users: Ints) -> tuple[Ints, Floats]:
    """Merge the profiles that agree in `names`.

    Each set is given by one of its profiles that has the set's most common arm, and by its share.
    """
    merged = distinct(space.user_codes(names))[1]
    pairs, pair = distinct(np.c_[merged, arm])
    order = np.lexsort((-total(pair, users, len(pairs))[pair], merged))
    first = order[np.unique(merged[order], return_index=True)[1]]
    return first, total(merged, users, len(first)) / users.sum()


def _ends(name: str, found: PointEstimate) -> dict[str, object]:
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def _prefixed(prefix: str, labels: dict[str, str]) -> dict[str, object]:
    return {f"{prefix}_{name}": label for name, label in labels.items()}
