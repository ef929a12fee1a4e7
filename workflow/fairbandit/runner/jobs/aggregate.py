"""Gather a study's batches into its result tables."""

import logging
from functools import lru_cache
from pathlib import Path

from fairbandit.bandit.blocks import stored_blocks
from fairbandit.bandit.paired import PAIRED, paired_rows
from fairbandit.bandit.scores import Scores
from fairbandit.io.archive import load
from fairbandit.io.parquet import read_parquet, write_parquet
from fairbandit.io.tabular import write_csv
from fairbandit.runner.job import Job
from fairbandit.studies.simulation import aggregate, warn_of_certificates
from fairbandit.studies.study_type import study_type

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    findings, output = load(job.input.findings), job.output
    study = study_type(job.study).as_simulated(findings.space)
    if study.rounds < job.study.rounds:
        log.warning(
            f"With {len(findings.space.arms):,} arms, a trial has {study.rounds:,} rounds, to save "
            "time. Set `rounds` for more."
        )
    blocks = (
        (policy, scores)
        for batch in job.input.batches
        for variant, policy, scores in _blocks_in(batch)
        if variant == job.variant.folder
    )
    results = aggregate(study, findings, blocks)
    write_parquet(output.trials, (result.trials() for result in results))
    write_parquet(output.curves, (result.curves() for result in results))
    write_parquet(output.summary, (result.summary() for result in results))
    write_parquet(output.groups, (result.by_group() for result in results))
    by_trial = {result.policy: result.by_trial() for result in results}
    write_csv(output.paired, list(paired_rows(by_trial, results[0].thresholds)), PAIRED)
    warn_of_certificates(study, findings, results)
    log.info(
        f"{study.trials:,} trials of {study.rounds:,} rounds for each of {len(results)} policies."
    )


@lru_cache(1)  # Variants that share this job mostly share a batch too.
def _blocks_in(batch: Path) -> list[tuple[str, str, Scores]]:
    return list(stored_blocks(read_parquet(batch)))
