"""Audit the model."""

from dataclasses import asdict

from fairbandit.runner.job import Job
from fairbandit.stages.audit import audit_rows, examine
from fairbandit.support.archive import content_digest, load, save
from fairbandit.support.parquet import write_parquet
from fairbandit.support.tabular import write_csv


def run(job: Job) -> None:
    sampled, believed, problem = map(load, (job.input.sample, job.input.model, job.input.problem))
    audit, findings = examine(job.study, sampled, believed, problem.beliefs)
    write_parquet(job.output.table, audit_rows(audit))
    write_csv(job.output.fairness, [asdict(row) for row in findings.at])
    save(job.output.findings, findings, digest=content_digest((findings.gaps, findings.thresholds)))
