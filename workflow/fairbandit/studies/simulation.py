"""The steps around a study's simulated trials.

Before the trials, the truth becomes an environment and the policies' model becomes their beliefs.
After them, the blocks of trials are gathered by policy, and weak certificates get a warning.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.assumptions import (
    MOST_CONTEXTS,
    GuardAssumptions,
    assumptions_of,
    caveat_of,
    possible_edges,
)
from fairbandit.bandit.audit import Findings, Gaps
from fairbandit.bandit.beliefs import build_beliefs, safety_of
from fairbandit.bandit.environment import Problem, build_environment
from fairbandit.bandit.metrics import PolicyResults, Scores, merged
from fairbandit.bandit.prior import prior_of
from fairbandit.causal.model import Model
from fairbandit.config.policy import warn_of_idle_options
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.studies.learning import draw
from fairbandit.studies.study_type import Sampled, study_type

log = logging.getLogger("fairbandit")
_HELD = 50  # Blocks of a policy, after which they are folded into one, to bound the memory.
# A robust policy has certified little if it falls back in this share of the rounds that have a
# fair arm, or is this share of the reward's range behind the best fair arm.
_FALLBACKS, _BEHIND = 0.25, 0.05
_SMALLEST = {
    "name": "kernels",
    "users": {"s": [0, 1]},
    "sensitive": "s",
    "arms": {"a": [0, 1]},
    "reward": {"mean": "a", "noise": 1},
    "policies": ["d-ucb-warm", "f-ts-bayes"],
    "sample": 10,
}


def compile_problem(
    study: StudySpec, sampled: Sampled, believed: Model, separator: tuple[str, ...]
) -> Problem:
    """All that a trial needs: the environment, the policies' beliefs and the offline sample."""
    truth, space = study_type(study).truth(sampled, believed), sampled.space
    assumptions = assumptions_of(study, truth, sampled.offline)
    prior = prior_of(study, believed, possible_edges(study, truth), separator)
    seen = {*separator, *believed.reward.parents, *truth.reward.parents, *prior.mediators}
    if assumptions.is_countable:
        seen |= set(assumptions.structure.separator)
    observed = tuple(name for name in space.roles.mediators if name in seen)
    environment = build_environment(truth, observed, sampled.online)
    beliefs = build_beliefs(believed, separator, observed, safety_of(study, space), assumptions)
    beliefs = replace(beliefs, prior=prior)
    log.info(
        f"{len(space.profiles):,} profiles and {len(space.arms):,} arms; "
        f"the reward's noise within a cell is σ = {beliefs.poolings['separator'].noise:.4g}."
    )
    mediators = {name: sampled.offline.mediators[name] for name in observed}
    return Problem(
        environment, beliefs, replace(sampled.offline, mediators=mediators, propensity=None)
    )


def aggregate(
    study: StudySpec, findings: Findings, blocks: Iterable[tuple[str, Scores]]
) -> list[PolicyResults]:
    """Each policy's results, from `blocks` of its name and scores in the order of the trials."""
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


def warn_of_certificates(
    study: StudySpec, findings: Findings, results: Sequence[PolicyResults]
) -> None:
    """Warn of policies that certified unfair rounds, or that could certify little."""
    if broken := _where(results, lambda mean: mean["false_certificates"] > 0):
        log.warning(f"These policies certified some rounds as fair that were not: {broken}.")
    if stuck := _where(results, lambda mean: mean["fallbacks"] > study.rounds / 2):
        log.warning(
            "These policies could certify no arm in most rounds, and fell back on a choice that "
            f"has no guarantee: {stuck}."
        )
    for policy in (policy for policy in study.policies if policy.is_bayesian):
        own = [result for result in results if result.policy == policy.name]
        causes = ["it is optional, and sits out a large model"] * policy.optional
        if findings.space.roles.allowed_mediators:
            causes.append("some graphs that fit the data leave the gap open (a recanting witness)")
        if causes and _where(own, lambda mean: mean["fallbacks"] == study.rounds):
            log.warning(
                f"{policy.name!r} never certified an arm at some τ. Unless no arm is fair there, "
                f"that may be because {', or because '.join(causes)}. If so, its own warning says "
                "what to do. A run keeps that in results/logs/simulate."
            )
    guarded = [p for p in study.policies if p.guard != "none" and not p.user_class]
    for warning in dict.fromkeys(caveat_of(p, findings.assumptions).warning for p in guarded):
        if warning:
            log.warning(warning)

    def certifies_little(mean: dict[str, Floats]) -> Bools:
        hopeless = [row.no_arm_surely_fair for row in findings.at]
        behind = mean["fair_regret"] / study.rounds / (findings.range[1] - findings.range[0])
        return (mean["fallbacks"] / study.rounds - hopeless > _FALLBACKS) | (behind > _BEHIND)

    robust = {policy.name for policy in guarded if policy.robust}
    wanting = _where([result for result in results if result.policy in robust], certifies_little)
    if wanting and findings.assumptions:
        cures = _what_would_help(findings.assumptions, findings.space.roles.sensitive)
        log.warning(f"These policies could certify too few of the fair arms: {wanting}. {cures}")


def _where(results: Iterable[PolicyResults], test: Callable[[dict[str, Floats]], Bools]) -> str:
    """The policies and thresholds whose mean scores meet the `test`."""
    by_thresholds: dict[str, list[str]] = {}
    for result in results:
        met = test({name: values.mean(axis=0) for name, values in result.by_trial().items()})
        taus = [f"{tau:g}" for tau, hit in zip(result.thresholds, met, strict=True) if hit]
        if taus:
            by_thresholds.setdefault(", ".join(taus), []).append(result.policy)
    return "; ".join(f"{', '.join(names)} at τ = {taus}" for taus, names in by_thresholds.items())


def compile_kernels() -> None:
    """Compile the round loop ahead of the first run, as `make setup` does.

    All policies share one compiled loop, so one round of the smallest study will do.
    """
    from fairbandit.bandit.simulation import Experiment, Simulator  # It brings in numba.

    study = StudySpec.parse(_SMALLEST, "kernels")
    sampled = draw(study, None)
    assert sampled.truth is not None
    gaps = Gaps(np.zeros((2, 2)), np.zeros((2, 2)))
    problem = compile_problem(study, sampled, sampled.truth, ("a",))
    Simulator(problem, gaps, Experiment(study.name, 0, 0, 1, (0.0,))).run(study.policies, range(1))


def _what_would_help(assumptions: GuardAssumptions, sensitive: str) -> str:
    """For a robust policy that certifies little."""
    rows, effects = int(assumptions.profile_rows.sum()), assumptions.structure.effects
    cures = ["more rows"] * assumptions.is_countable
    if assumptions.graph == "learned":
        if effects:
            cures.append(
                f"listing {listing(effects, 4)} under `confounders`, if not caused by {sensitive!r}"
            )
        cures.append("ruling out edges with `graph.forbid` or `graph.edges`")
    cures += ["fewer features or levels"] * (not assumptions.is_countable)
    size = (
        f"A robust guard needs data on each of {assumptions.contexts:,} combinations of user, arm "
        f"and mediators. It has {rows:,} offline rows"
    )
    if not assumptions.is_countable:
        size += (
            f", and past {MOST_CONTEXTS:,} combinations it certifies only the arms declared safe"
        )
    return f"{size}. What would help: {'; '.join(cures)}."
