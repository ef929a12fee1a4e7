"""Find a log's rules, the best ones and the fair ones."""

from fairbandit.advice.rules import Rules, save_fair_rules
from fairbandit.advice.summary import NONE_FOUND
from fairbandit.advice.tables import fair_rows
from fairbandit.runner.job import Job
from fairbandit.stages.recommend import adviser_of, recommend
from fairbandit.support.archive import load, save
from fairbandit.support.tabular import write_csv


def run(job: Job) -> None:
    adviser = adviser_of(job.study, load(job.input.scores))
    advice = recommend(job.study, adviser, load(job.input.evidence).thresholds)
    Rules(advice.document).save(job.output.recommended)
    found = [Rules(fair.document) for fair in advice.fair if fair.status != NONE_FOUND]
    save_fair_rules(job.output.fair, found)
    write_csv(job.output.table, list(fair_rows(advice)))
    save(job.output.advice, advice)
