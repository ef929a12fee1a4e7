"""Audit the model."""

from dataclasses import asdict

from fairbandit.io.archive import content_digest, load, save
from fairbandit.io.parquet import write_parquet
from fairbandit.io.tabular import write_csv
from fairbandit.runner.job import Job
from fairbandit.studies.audit import audit_rows, examine


def run(job: Job) -> None:
    sampled, believed, problem = map(load, (job.input.sample, job.input.model, job.input.problem))
    audit, findings = examine(job.study, sampled, believed, problem.beliefs)
    write_parquet(job.output.table, audit_rows(audit))
    write_csv(job.output.fairness, [asdict(row) for row in findings.at])
    save(job.output.findings, findings, digest=content_digest((findings.gaps, findings.thresholds)))
