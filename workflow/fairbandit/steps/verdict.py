"""Audit a log with uncertainty."""

import logging

from fairbandit.bandit.problem import control_of
from fairbandit.causal.model import Model
from fairbandit.data.truth import not_effects
from fairbandit.errors import FairbanditError
from fairbandit.log_audit import cautions
from fairbandit.log_audit.tables import gap_rows, group_arm_rows, profile_columns, verdict_rows
from fairbandit.log_audit.verdict import Evidence, weigh_evidence
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.support.tabular import write_csv, write_parquet

log = logging.getLogger("fairbandit")


def weigh(study: StudySpec, drawn: Drawn, fitted: Model) -> Evidence:
    assert drawn.held_out is not None
    space, control = drawn.space, control_of(study, drawn.space)
    if control is not None and len(space.arms) == 1:
        raise FairbanditError(
            f"control: {space.arm_name(control)} is the log's only arm, so there is no uplift to "
            "judge. Leave `control` out to compare the groups' rewards."
        )
    ahead = not_effects(study, space.roles)
    evidence = weigh_evidence(fitted, drawn.offline, drawn.held_out, ahead, control)
    for sentence in cautions.of_assignment(evidence):
        log.warning(sentence)
    for sentence in cautions.of_propensities(space, drawn.held_out):
        log.warning(sentence)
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
