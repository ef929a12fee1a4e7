"""Judge a log: its gaps, its subgroups, and the verdict at each threshold."""

from fairbandit.io.archive import load, save
from fairbandit.io.parquet import write_parquet
from fairbandit.io.tabular import write_csv
from fairbandit.log_audit import tables
from fairbandit.runner.job import Job
from fairbandit.studies.log import weigh


def run(job: Job) -> None:
    evidence, files = weigh(job.study, load(job.input.scores)), job.output
    # With its decimal point, so that shares of 0 or 1 are not read back as whole numbers.
    rows = tables.verdict_rows(evidence)
    write_csv(files.verdict, [{**r, "share_certified": repr(r["share_certified"])} for r in rows])
    write_csv(files.by_group_and_arm, tables.group_arm_rows(evidence))
    write_csv(files.gaps, tables.gap_rows(evidence))
    write_csv(files.logged_gaps, tables.logged_rows(evidence))
    write_csv(files.subgroups, tables.subgroup_rows(evidence), tables.subgroup_header(evidence))
    write_parquet(files.profile_gaps, [tables.profile_columns(evidence)])
    save(files.evidence, evidence)
