"""Estimate the policies' model."""

from fairbandit.data.bif import format_bif
from fairbandit.io.archive import load, save
from fairbandit.io.atomic import write_text
from fairbandit.io.parquet import write_parquet
from fairbandit.runner.job import Job
from fairbandit.studies.learning import as_network, cpt_rows, estimate


def run(job: Job) -> None:
    result = estimate(job.study, load(job.input.sample), load(job.input.graph))
    write_parquet(job.output.table, cpt_rows(result))
    write_text(job.output.bif, format_bif(as_network(result.model), "fairbandit"))
    save(job.output.model, result.model)
