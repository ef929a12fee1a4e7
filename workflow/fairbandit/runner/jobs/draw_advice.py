"""Draw a log's rules, and what their fairness costs."""

from fairbandit.io.archive import load
from fairbandit.policy_learning.wording import sentences
from fairbandit.report.log.rule_charts import draw_fair_rules, draw_rules
from fairbandit.report.style import drawing, save
from fairbandit.runner.job import Job


def run(job: Job) -> None:
    advice, is_rate = load(job.input.advice), load(job.input.evidence).basis.is_rate
    with drawing(sentences(advice.document)):
        figures = {
            "rules": draw_rules(advice, is_rate),
            "fair_rules": draw_fair_rules(advice, is_rate),
        }
        for svg, png in zip(job.output.svg, job.output.png, strict=True):
            save(figures[svg.stem], [svg, png])
