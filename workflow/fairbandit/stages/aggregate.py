"""Gather a study's blocks of trials into each policy's results."""

import logging
from collections.abc import Iterable

from fairbandit.bandit.aggregation import PolicyResults, merged
from fairbandit.bandit.findings import Findings
from fairbandit.bandit.scores import Scores
from fairbandit.study.schema import StudySpec

log = logging.getLogger("fairbandit")
_HELD = 50  # Blocks of a policy, after which they are folded into one, to bound the memory.


def aggregate(
    study: StudySpec, findings: Findings, blocks: Iterable[tuple[str, Scores]]
) -> list[PolicyResults]:
    """`blocks` has each policy's name and scores, in the order of the trials."""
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


def warn_of_fallbacks(results: Iterable[PolicyResults]) -> None:
    if stuck := [
        f"{result.policy} at τ = {', '.join(f'{tau:g}' for tau in taus)}"
        for result in results
        if (taus := result.mostly_falls_back())
    ]:
        log.warning(
            f"Most rounds are fallbacks, which carry no certificate, for {'; '.join(stuck)}."
        )
