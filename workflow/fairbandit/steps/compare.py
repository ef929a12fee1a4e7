"""Compare policies on a log, on the fitted model and by replay, and recommend one."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from fairbandit.bandit.findings import Findings
from fairbandit.bandit.policies import PolicyFactory
from fairbandit.bandit.problem import Problem
from fairbandit.bandit.simulation import is_guarded
from fairbandit.columnar import Columns, write_csv
from fairbandit.offline.comparison import (
    Comparison,
    Row,
    fixed_policy_rows,
    replay_rows,
    warn_of_lowered_groups,
)
from fairbandit.offline.recommend import recommend
from fairbandit.offline.replay import replayed_arms
from fairbandit.offline.value import HeldOut
from fairbandit.offline.verdict import Evidence, verdicts
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.streams import stream
from fairbandit.study.schema import StudySpec

log = logging.getLogger("fairbandit")


def compare(
    study: StudySpec, drawn: Drawn, problem: Problem, findings: Findings, evidence: Evidence
) -> Comparison:
    assert drawn.held_out is not None
    held_out = HeldOut(drawn.held_out, evidence.assignment, evidence.span, problem.environment.mean)
    advice = recommend(held_out, findings.weight, findings.gaps.far, findings.thresholds)
    rows = fixed_policy_rows(drawn.space, held_out, advice)
    warn_of_lowered_groups(drawn.space, held_out, advice)
    factory = PolicyFactory(problem.beliefs)
    for spec in study.policies:
        for tau in findings.thresholds if is_guarded(spec) else (None,):
            rng = stream(study.seed, study.name, study.replicate, "replay", spec.name)
            chosen = replayed_arms(
                factory,
                spec,
                findings.thresholds[0] if tau is None else tau,
                problem.offline,
                drawn.held_out,
                rng,
            )
            rows += replay_rows(spec.name, tau, drawn.space, held_out, chosen)
    return Comparison(advice, problem.environment.mean, tuple(rows))


def recommendation_rows(comparison: Comparison, evidence: Evidence) -> Iterator[Columns]:
    """A row per profile and threshold."""
    space, advice, gaps = evidence.space, comparison.advice, evidence.profiles
    others = np.arange(len(space.groups)) != space.group[:, None]
    at = np.arange(len(space.profiles)), advice.arm
    low, high = (
        np.where(others, gaps.low[at], np.inf).min(axis=1),
        np.where(others, gaps.high[at], -np.inf).max(axis=1),
    )
    for tau, fair in advice.fair.items():
        verdict = verdicts(gaps.near[at], gaps.far[at], tau)
        for profile, arm in enumerate(advice.arm):
            yield {
                **{f"user_{name}": label for name, label in space.profile_labels(profile).items()},
                **{f"arm_{name}": label for name, label in space.arm_labels(arm).items()},
                "expected_reward": comparison.fitted[profile, arm],
                "gap_low": low[profile],
                "gap_high": high[profile],
                "tau": tau,
                "verdict": verdict[profile],
                **{
                    f"fair_arm_{name}": label
                    for name, label in space.arm_labels(fair[profile]).items()
                },
                "policy_value": advice.value.value,
                "policy_value_low": advice.value.low,
                "policy_value_high": advice.value.high,
            }


def _simulated_rows(job: Job) -> Iterator[Row]:
    """The learning policies' mean rewards on the fitted model, from the trials."""
    guarded = {spec.name: is_guarded(spec) for spec in job.study.policies}
    for name in ("summary", "groups"):
        rows = pq.ParquetFile(job.input(f"{name}.parquet")).read().to_pylist()
        for row in rows:
            if guarded[row["policy"]] or row["tau"] == rows[0]["tau"]:
                tau = row["tau"] if guarded[row["policy"]] else None
                value, low, high = (row[f"mean_reward{end}"] for end in ("", "_low", "_high"))
                yield Row(
                    row["policy"], tau, "fitted model", row.get("group"), value, low, high, None
                )


def run(job: Job) -> None:
    evidence = job.load("verdict")
    comparison = compare(
        job.study, job.load("sample"), job.load("problem"), job.load("audit"), evidence
    )
    comparison = Comparison(
        comparison.advice, comparison.fitted, (*comparison.rows, *_simulated_rows(job))
    )
    write_csv(job.output("comparison.csv"), [vars(row) for row in comparison.rows])
    write_csv(job.output("recommendation.csv"), list(recommendation_rows(comparison, evidence)))
    log.info(
        "Recommended: "
        f"{'an arm for each profile' if comparison.advice.personalise else 'the best single arm'}."
    )
    job.save("compare", comparison)
