"""The jobs that judge a log from its rows alone."""

from fairbandit.data.logged import LoggedData
from fairbandit.fairness.fitted import FittedLog
from fairbandit.io.archive import load_as, save
from fairbandit.io.results import write_csv, write_parquet
from fairbandit.report.log import result_rows
from fairbandit.report.log.warnings import warn, warnings_on_rows, warnings_on_verdict
from fairbandit.runner.job import Job
from fairbandit.studies.log import auditor_of, fit_study_log


def run_scores(job: Job) -> None:
    """Put a log's rows in order, and fit the nuisances that give each its AIPW scores."""
    fitted = fit_study_log(job.study, load_as(job.input["data"], LoggedData))
    warn(warnings_on_rows(fitted.diagnostics))
    save(job.output["scores"], fitted)


def run_verdict(job: Job) -> None:
    """Judge a log: its gaps, why they arise, its subgroups, and the verdict at each threshold."""
    result = auditor_of(job.study, load_as(job.input["scores"], FittedLog)).explained
    warn(warnings_on_verdict(result))
    files, rows = job.output, result_rows.verdict_rows(result)
    # With its decimal point, so that shares of 0 or 1 are not read back as whole numbers.
    write_csv(
        files["verdict"], [{**r, "share_certified": repr(r["share_certified"])} for r in rows]
    )
    write_csv(files["by_group_and_arm"], result_rows.group_arm_rows(result))
    write_csv(files["gaps"], result_rows.gap_rows(result))
    write_csv(files["logged_gaps"], result_rows.logged_rows(result))
    write_csv(files["disparities"], result_rows.disparity_rows(result))
    write_csv(files["explanation"], result_rows.explanation_rows(result))
    header = result_rows.subgroup_header(result)
    write_csv(files["subgroups"], result_rows.subgroup_rows(result), header)
    write_parquet(files["profile_gaps"], result_rows.profile_columns(result))
    save(files["result"], result)
