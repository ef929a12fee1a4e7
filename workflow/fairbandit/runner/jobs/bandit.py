"""The jobs around the trials: compiling the problem, auditing it, and gathering the scores."""

import json
import logging
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path

from fairbandit.bandit.audit import Findings
from fairbandit.bandit.environment import Problem
from fairbandit.bandit.metrics import PAIRED, Scores, paired_rows, stored_blocks
from fairbandit.causal.model import Model
from fairbandit.io.archive import content_digest, load_as, save
from fairbandit.io.results import read_parquet, write_csv, write_parquet
from fairbandit.runner.job import Job
from fairbandit.studies.audit import audit_rows, examine
from fairbandit.studies.simulation import aggregate, compile_problem, warn_of_certificates
from fairbandit.studies.study_type import Sampled, study_type


def run_compile(job: Job) -> None:
    """Compile the environment and the policies' beliefs."""
    separator = tuple(json.loads(job.input["separator"].read_bytes())["W"])
    problem = compile_problem(
        job.study,
        load_as(job.input["sample"], Sampled),
        load_as(job.input["model"], Model),
        separator,
    )
    save(job.output["problem"], problem, digest=content_digest(problem))


def run_audit(job: Job) -> None:
    """Audit the model."""
    sampled, believed = load_as(job.input["sample"], Sampled), load_as(job.input["model"], Model)
    problem = load_as(job.input["problem"], Problem)
    audit, findings = examine(job.study, sampled, believed, problem.beliefs)
    write_parquet(job.output["table"], audit_rows(audit))
    write_csv(job.output["fairness"], [asdict(row) for row in findings.at])
    save(
        job.output["findings"],
        findings,
        digest=content_digest((findings.gaps, findings.thresholds)),
    )


log = logging.getLogger("fairbandit")


def run_aggregate(job: Job) -> None:
    """Gather a study's batches into its result tables."""
    findings = load_as(job.input["findings"], Findings)
    study = study_type(job.study).as_simulated(findings.space)
    if study.rounds < job.study.rounds:
        log.warning(
            f"With {len(findings.space.arms):,} arms, a trial has {study.rounds:,} rounds, to save "
            "time. Set `rounds` for more."
        )
    blocks = (
        (policy, scores)
        for batch in job.inputs["batches"]
        for variant, policy, scores in _blocks_in(batch)
        if variant == job.variant.folder
    )
    results = aggregate(study, findings, blocks)
    write_parquet(job.output["trials"], (result.trials() for result in results))
    write_parquet(job.output["curves"], (result.curves() for result in results))
    write_parquet(job.output["summary"], (result.summary() for result in results))
    write_parquet(job.output["groups"], (result.by_group() for result in results))
    by_trial = {result.policy: result.by_trial() for result in results}
    write_csv(job.output["paired"], list(paired_rows(by_trial, results[0].thresholds)), PAIRED)
    warn_of_certificates(study, findings, results)
    log.info(
        f"{study.trials:,} trials of {study.rounds:,} rounds for each of {len(results)} policies."
    )


@lru_cache(1)  # Variants that share this job mostly share a batch too.
def _blocks_in(batch: Path) -> list[tuple[str, str, Scores]]:
    return list(stored_blocks(read_parquet(batch)))
