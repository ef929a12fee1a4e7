"""Compare policies on a log, on the fitted model and by replay, and recommend one."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairbandit.bandit.findings import Findings
from fairbandit.bandit.policies import PolicyFactory
from fairbandit.bandit.problem import Problem
from fairbandit.bandit.simulation import is_guarded
from fairbandit.log_audit import cautions
from fairbandit.log_audit.comparison import (
    FITTED,
    Comparison,
    Valuation,
    fixed_policy_rows,
    replay_rows,
)
from fairbandit.log_audit.recommend import recommend
from fairbandit.log_audit.replay import replayed_arms
from fairbandit.log_audit.value import HeldOut
from fairbandit.log_audit.verdict import Evidence
from fairbandit.stages.kinds.base import Sampled
from fairbandit.study.schema import StudySpec
from fairbandit.support.streams import stream

log = logging.getLogger("fairbandit")


def compare(
    study: StudySpec, sampled: Sampled, problem: Problem, findings: Findings, evidence: Evidence
) -> Comparison:
    assert sampled.held_out is not None
    held_out = HeldOut(
        sampled.held_out, evidence.assignment, evidence.span, problem.environment.mean
    )
    advice = recommend(held_out, findings.weight, findings.gaps.far, findings.thresholds)
    rows = fixed_policy_rows(sampled.space, held_out, advice)
    rows += _replayed_rows(study, problem, held_out, findings.thresholds)
    comparison = Comparison(advice, held_out.fitted, tuple(rows))
    for caution in (cautions.of_fair_arms, cautions.of_guards):
        for sentence in caution(comparison, evidence):
            log.warning(sentence)
    return comparison


def _replayed_rows(
    study: StudySpec, problem: Problem, held_out: HeldOut, thresholds: tuple[float, ...]
) -> Iterator[Valuation]:
    factory, space = PolicyFactory(problem.beliefs), problem.beliefs.space
    for spec in study.policies:
        guarded = is_guarded(spec)
        for tau in thresholds if guarded else thresholds[:1]:
            rng = stream(study.seed, study.name, study.replicate, "replay", spec.name)
            chosen = replayed_arms(factory, spec, tau, problem.offline, held_out.rows, rng)
            yield from replay_rows(spec.name, tau if guarded else None, space, held_out, chosen)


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
                    Valuation(row["policy"], tau, FITTED, row.get("group"), value, low, high, None)
                )
    return replace(comparison, rows=(*comparison.rows, *found))
