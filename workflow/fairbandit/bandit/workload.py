"""Trials come in fixed blocks, and blocks are packed into jobs."""

from collections.abc import Iterable
from typing import NamedTuple

from fairbandit.config.load import Variant
from fairbandit.config.policy import PolicySpec

BLOCK = 10  # Trials. Results are stored by block, so this must not depend on any setting.
_PYTHON_SLOWDOWN = 100  # About how much longer a round of a user's own class takes.
_BAYES_SLOWDOWN = 30  # Likewise for a Bayesian policy, with its refits, on the bundled studies.


class Work(NamedTuple):
    """Some policies in one block. They are simulated together, to share its draws."""

    variant: Variant
    trials: range
    policies: list[PolicySpec]

    @property
    def rounds(self) -> int:
        study = self.variant.spec
        thresholds = len(study.thresholds or study.default_thresholds)
        runs = sum(_cost(policy, thresholds) for policy in self.policies)
        return study.rounds * len(self.trials) * runs


def _cost(policy: PolicySpec, thresholds: int) -> int:
    if policy.user_class:
        return _PYTHON_SLOWDOWN
    if policy.guard == "none":
        return 1
    return thresholds * (_BAYES_SLOWDOWN if policy.is_bayesian else 1)


def blocks(trials: int) -> list[range]:
    """Split a number of trials into blocks."""
    return [range(first, min(first + BLOCK, trials)) for first in range(0, trials, BLOCK)]


def batches(variants: Iterable[Variant], budget: int) -> list[list[Work]]:
    """Jobs of about `budget` rounds each."""
    packed: list[list[Work]] = []
    room = 0
    for variant in variants:
        for trials in blocks(variant.spec.trials):
            for number, policy in enumerate(variant.spec.policies):
                cost = Work(variant, trials, [policy]).rounds
                if cost > room:
                    packed.append([])
                    room = budget
                if not (packed[-1] and number):
                    packed[-1].append(Work(variant, trials, []))
                packed[-1][-1].policies.append(policy)
                room -= cost
    return packed
