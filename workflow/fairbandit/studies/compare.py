"""Compare policies on a log: on the fitted model, by replay, and doubly robust."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.bandit.audit import Findings
from fairbandit.bandit.custom import CustomPlayer
from fairbandit.bandit.environment import Problem
from fairbandit.bandit.factory import PolicyFactory, copy_of
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.kernel.rounds import ROUND
from fairbandit.bandit.simulation import is_guarded
from fairbandit.causal.model import Sample
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.fairness.fitted import FittedLog
from fairbandit.policy_learning import comparison as comparing
from fairbandit.policy_learning.comparison import (
    BEST_FAIR,
    FITTED,
    LOGGED,
    MOST_REPLAYED,
    PERSONAL,
    RECOMMENDED,
    REPLAY,
    ROBUST,
    SINGLE,
    Comparison,
    HeldOut,
    PolicyValue,
    RejectionSample,
    profile_arms,
)
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.randomness import stream
from fairbandit.studies.study_type import Sampled

log = logging.getLogger("fairbandit")


def compare(
    study: StudySpec,
    sampled: Sampled,
    problem: Problem,
    findings: Findings,
    fitted_log: FittedLog,
    learned: LearnedRules,
) -> Comparison:
    """The rows of comparison.csv."""
    assert sampled.held_out is not None
    held_out, fitted = (
        HeldOut(fitted_log.estimator, *fitted_log.profiles(), sampled.held_out),
        problem.environment.mean,
    )
    arms = profile_arms(held_out, fitted, findings.gaps.far, findings.thresholds)
    rows = comparing.logged_rows(held_out, fitted)
    rows += comparing.fixed_rows(SINGLE, None, held_out, fitted, arms.single)
    rows += comparing.fixed_rows(PERSONAL, None, held_out, fitted, arms.personal)
    for tau, arm in arms.fair.items():
        rows += comparing.fixed_rows(BEST_FAIR, tau, held_out, fitted, arm)
    everyone = len(fitted_log.data)
    rows.append(PolicyValue(RECOMMENDED, None, ROBUST, None, **vars(learned.reward), rows=everyone))
    even = RejectionSample(held_out, stream(study.seed, "log", study.replicate, "evening out"))
    replayed = list(_replayed_rows(study, problem, held_out, even, findings.thresholds))
    comparison = Comparison(
        (*rows, *replayed),
        fitted[np.arange(len(fitted)), learned.arm_by_profile],
        arms.fair,
        _why_withheld(replayed, even),
    )
    for sentence in filter(None, [comparison.withheld, _harm(comparison, held_out.space.groups)]):
        log.warning(sentence)
    return comparison


def _replayed_rows(
    study: StudySpec,
    problem: Problem,
    held_out: HeldOut,
    even: RejectionSample,
    thresholds: tuple[float, ...],
) -> Iterator[PolicyValue]:
    factory = PolicyFactory(problem.beliefs)
    for spec in study.policies:
        # What learns nothing can be replayed on every row, with weights.
        learns = bool(spec.user_class) or spec.index != "uniform"
        taken = even.taken if learns else np.arange(min(len(held_out.rows), MOST_REPLAYED))
        replayed = _replayer(factory, spec, problem.offline, held_out.rows.take(taken))
        guarded = is_guarded(spec)
        for threshold in thresholds if guarded else thresholds[:1]:
            tau = threshold if guarded else None
            if not (learns and even.too_few):
                rng = stream(study.seed, "log", study.replicate, "replay", spec.name)
                chosen = replayed(threshold, rng)
                if not (learns and even.falls_short(chosen)):
                    yield from comparing.replay_rows(
                        spec.name, tau, held_out, taken, chosen, weighted=not learns
                    )
                    continue
            yield from comparing.withheld_rows(spec.name, tau, held_out)


def _replayer(
    factory: PolicyFactory, spec: PolicySpec, learning: Sample, rows: Sample
) -> Callable[[float, np.random.Generator], Ints]:
    """For a τ, the arm that the policy picks at each of `rows`."""
    profile, logged = index_array(rows.profile), np.zeros(len(rows), ROUND)
    logged["arm"] = rows.arm
    logged["outcome"] = factory.beliefs.outcomes(rows)
    logged["reward"] = rows.reward
    start = cache(lambda tau: factory.start(spec, tau, learning))

    def arms(tau: float, rng: np.random.Generator) -> Ints:
        chosen = np.zeros(len(rows), np.uint32)
        if spec.user_class:
            CustomPlayer(spec, factory.beliefs, learning, tau, rng).replay(profile, logged, chosen)
        else:
            policy = copy_of(start(tau * spec.is_bayesian), tau)
            factory.replay(spec, policy, rng, profile, logged, chosen)
        return chosen.astype(np.int64)

    return arms


def _why_withheld(rows: list[PolicyValue], even: RejectionSample) -> str | None:
    if not (names := dict.fromkeys(row.policy for row in rows if np.isnan(row.low))):
        return None
    cause = (
        f"the log gave some arms as little as a chance of {even.least:.2g}, so an unbiased replay "
        f"would end at about round {max(1, even.rounds):,.0f}"
        if even.too_few
        else "it would choose arms that the log never gave to such users"
    )
    return f"The replay of {listing(names)} is withheld: {cause}."


def _harm(comparison: Comparison, groups: Sequence[str]) -> str | None:
    """The guarded policies that replay shows to give some group less than it got in the log."""
    losses = [
        (row, logged)
        for group in groups
        for logged in [comparison.find(LOGGED, REPLAY, group=group)]
        for row in comparison.replayed(group)
        if row.tau is not None and row.high < logged.low
    ]
    if not losses:
        return None
    row, logged = max(losses, key=lambda loss: loss[1].low - loss[0].high)
    return (
        f"In replay, the guard of {listing(dict.fromkeys(r.policy for r, _ in losses))} lowers "
        f"a group's mean reward below the logged policy's: {row.group!r} gets {row.value:.3g} "
        f"from {row.policy!r} at τ = {row.tau:g}, against {logged.value:.3g}. A guard "
        "holds back an arm that it cannot certify, even a fair one."
    )


def with_trials(
    comparison: Comparison, study: StudySpec, *tables: Sequence[Mapping[str, Any]]
) -> Comparison:
    """Adds the policies' mean rewards on the fitted model, from summary and groups.parquet."""
    guarded, found = {spec.name: is_guarded(spec) for spec in study.policies}, []
    for rows in tables:
        for row in rows:
            if guarded[row["policy"]] or row["tau"] == rows[0]["tau"]:
                tau = row["tau"] if guarded[row["policy"]] else None
                value, low, high = (row[f"mean_reward{end}"] for end in ("", "_low", "_high"))
                found.append(
                    PolicyValue(
                        row["policy"], tau, FITTED, row.get("group"), value, low, high, None
                    )
                )
    return replace(comparison, rows=(*comparison.rows, *found))
