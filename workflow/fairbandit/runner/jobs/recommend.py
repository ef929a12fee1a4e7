"""Find a log's rules, the best ones and the fair ones."""

from fairbandit.io.archive import load, save
from fairbandit.io.tabular import write_csv
from fairbandit.policy_learning.rules import Rules, save_fair_rules
from fairbandit.policy_learning.summary import NONE_FOUND
from fairbandit.policy_learning.tables import fair_rows
from fairbandit.runner.job import Job
from fairbandit.studies.recommend import adviser_of, recommend


def run(job: Job) -> None:
    adviser = adviser_of(job.study, load(job.input.scores))
    advice = recommend(job.study, adviser, load(job.input.evidence).thresholds)
    Rules(advice.document).save(job.output.recommended)
    found = [Rules(fair.document) for fair in advice.fair if fair.status != NONE_FOUND]
    save_fair_rules(job.output.fair, found)
    write_csv(job.output.table, list(fair_rows(advice)))
    save(job.output.advice, advice)
