"""The jobs that judge a log from its rows alone."""

from fairbandit.io.archive import load, save
from fairbandit.io.results import write_csv, write_parquet
from fairbandit.log_audit import tables
from fairbandit.runner.job import Job
from fairbandit.studies.log import score_log, weigh


def run_scores(job: Job) -> None:
    """Put a log's rows in order, and give each its scores."""
    save(job.output["scores"], score_log(job.study, load(job.input["data"])))


def run_verdict(job: Job) -> None:
    """Judge a log: its gaps, its subgroups, and the verdict at each threshold."""
    evidence = weigh(job.study, load(job.input["scores"]))
    # With its decimal point, so that shares of 0 or 1 are not read back as whole numbers.
    rows = tables.verdict_rows(evidence)
    write_csv(
        job.output["verdict"], [{**r, "share_certified": repr(r["share_certified"])} for r in rows]
    )
    write_csv(job.output["by_group_and_arm"], tables.group_arm_rows(evidence))
    write_csv(job.output["gaps"], tables.gap_rows(evidence))
    write_csv(job.output["logged_gaps"], tables.logged_rows(evidence))
    write_csv(
        job.output["subgroups"], tables.subgroup_rows(evidence), tables.subgroup_header(evidence)
    )
    write_parquet(job.output["profile_gaps"], tables.profile_columns(evidence))
    save(job.output["evidence"], evidence)
