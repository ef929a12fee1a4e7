"""The jobs that learn rules from a log, and compare them with other policies."""

from fairbandit.deployment.rules import Rules, save_fair_rules
from fairbandit.io.archive import load, save
from fairbandit.io.results import read_parquet, write_csv
from fairbandit.policy_learning.learner import PolicyLearner
from fairbandit.report.log.rule_rows import fair_rows, recommendation_rows
from fairbandit.runner.job import Job
from fairbandit.studies.recommend import recommend


def run_recommend(job: Job) -> None:
    """Find a log's rules, the best ones and the fair ones."""
    learner = PolicyLearner(job.study, load(job.input["scores"]))
    learned = recommend(learner, load(job.input["result"]).thresholds)
    Rules(learned.document).save(job.output["recommended"])
    found = [Rules(fair.document) for fair in learned.fair if fair.found]
    save_fair_rules(job.output["fair"], found)
    write_csv(job.output["table"], list(fair_rows(learned)))
    save(job.output["learned"], learned)


def run_compare(job: Job) -> None:
    """Compare policies on a log, and spell the rules out for each profile."""
    from fairbandit.studies.compare import compare, with_trials  # It brings in numba.

    learned = load(job.input["learned"])
    sampled, problem, findings = map(
        load, (job.input["sample"], job.input["problem"], job.input["findings"])
    )
    comparison = compare(job.study, sampled, problem, findings, load(job.input["scores"]), learned)
    trials = (
        read_parquet(path).to_pylist() for path in (job.input["summary"], job.input["groups"])
    )
    comparison = with_trials(comparison, job.study, *trials)
    write_csv(job.output["table"], [vars(row) for row in comparison.rows])
    rows = recommendation_rows(learned, comparison, load(job.input["result"]), sampled.modelled)
    write_csv(job.output["recommendation"], list(rows))
    save(job.output["comparison"], comparison)
