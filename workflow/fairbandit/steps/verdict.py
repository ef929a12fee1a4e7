"""Audit a log with uncertainty."""

import logging

import numpy as np

from fairbandit.bandit.problem import control_of
from fairbandit.causal.model import Model
from fairbandit.columnar import write_csv, write_parquet
from fairbandit.errors import listing
from fairbandit.offline.tables import gap_rows, group_arm_rows, profile_columns, verdict_rows
from fairbandit.offline.verdict import Evidence, weigh_evidence
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.study.truth import not_effects

log = logging.getLogger("fairbandit")
_SELDOM = 0.5  # A group that gets an arm less than half as often as another does is pointed out.


def weigh(study: StudySpec, drawn: Drawn, fitted: Model) -> Evidence:
    assert drawn.held_out is not None
    space = drawn.space
    evidence = weigh_evidence(
        fitted,
        drawn.offline,
        drawn.held_out,
        not_effects(study, space.roles),
        control_of(study, space),
    )
    if features := evidence.assignment.features:
        log.warning(
            f"Arms were not assigned alike to everyone: the choice depended on {listing(features)}."
        )
    share = evidence.arm_shares
    group, arm = np.unravel_index(
        np.argmax(np.where(share < _SELDOM * share.max(axis=0), share.max(axis=0) - share, 0)),
        share.shape,
    )
    if features and share[group, arm] < _SELDOM * share[:, arm].max():
        log.warning(
            f"The group {space.groups[group]!r} seldom got {space.arm_name(int(arm))}: "
            f"in {share[group, arm]:.1%} of its rows, against "
            f"{share[:, arm].max():.1%} for {space.groups[share[:, arm].argmax()]!r}. "
            "The verdict compares groups under the same arm, so it does not count this."
        )
    return evidence


def run(job: Job) -> None:
    evidence = weigh(job.study, job.load("sample"), job.load("cpts"))
    thresholds = job.load("audit").thresholds
    write_csv(job.output("verdict.csv"), verdict_rows(evidence, thresholds))
    write_csv(job.output("by_group_and_arm.csv"), group_arm_rows(evidence))
    write_csv(job.output("gaps.csv"), gap_rows(evidence, thresholds))
    write_parquet(job.output("profile_gaps.parquet"), [profile_columns(evidence)])
    log.info(f"Pooled gaps use all {evidence.rows:,} rows; per-profile gaps use the held-out half.")
    job.save("verdict", evidence)
