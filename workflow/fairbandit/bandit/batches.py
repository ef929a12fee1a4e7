"""Trials come in fixed blocks, and blocks are packed into jobs."""

from collections.abc import Sequence

from fairbandit.study.policy import PolicySpec
from fairbandit.study.schema import StudySpec

BLOCK = 10  # Trials. Results are stored by block, so this must not depend on any setting.
_PYTHON_SLOWDOWN = 100  # About how much longer a round of a user's own class takes.

Batch = dict[range, list[PolicySpec]]


def blocks(trials: int) -> list[range]:
    return [range(first, min(first + BLOCK, trials)) for first in range(0, trials, BLOCK)]


def batches(study: StudySpec, budget: int) -> list[Batch]:
    """Jobs of about `budget` rounds each. A block's policies stay together, to share its draws."""
    packed: list[Batch] = []
    room = 0
    for block in blocks(study.trials):
        for policy in study.policies:
            cost = rounds_in({block: [policy]}, study)
            if cost > room:
                packed.append({})
                room = budget
            packed[-1].setdefault(block, []).append(policy)
            room -= cost
    return packed


def rounds_in(batch: Batch, study: StudySpec) -> int:
    thresholds: Sequence[float] = study.thresholds or study.default_thresholds

    def runs(policy: PolicySpec) -> int:
        if policy.user_class:
            return _PYTHON_SLOWDOWN
        return 1 if policy.guard == "none" else len(thresholds)

    trials = sum(len(block) * sum(map(runs, policies)) for block, policies in batch.items())
    return study.rounds * trials
