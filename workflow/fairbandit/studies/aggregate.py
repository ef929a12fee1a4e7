"""Gather a study's blocks of trials into each policy's results."""

from collections.abc import Iterable

from fairbandit.bandit.aggregation import PolicyResults, merged
from fairbandit.bandit.findings import Findings
from fairbandit.bandit.scores import Scores
from fairbandit.config.idle_options import warn_of_idle_options
from fairbandit.config.schema import StudySpec

_HELD = 50  # Blocks of a policy, after which they are folded into one, to bound the memory.


def aggregate(
    study: StudySpec, findings: Findings, blocks: Iterable[tuple[str, Scores]]
) -> list[PolicyResults]:
    """`blocks` has each policy's name and scores, in the order of the trials."""
    warn_of_idle_options(study.policies, findings.binary)
    for policy in study.policies:
        if policy.user_class:
            from fairbandit.bandit.custom import warn_if_unread  # It brings in numba.

            warn_if_unread(policy)
    held: dict[str, list[Scores]] = {policy.name: [] for policy in study.policies}
    for name, scores in blocks:
        held[name].append(scores)
        if len(held[name]) == _HELD:
            held[name] = [merged(held[name])]
    thresholds, groups = study.thresholds or findings.thresholds, findings.space.groups
    return [
        PolicyResults(name, merged(parts), thresholds, groups, study.rounds)
        for name, parts in held.items()
    ]
