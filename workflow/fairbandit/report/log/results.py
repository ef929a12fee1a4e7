"""The results of a log."""

from functools import cached_property
from typing import TYPE_CHECKING

from fairbandit.fairness.result import AuditResult
from fairbandit.policy_learning.comparison import Comparison
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.report.log.answer import Answer
from fairbandit.report.log.rules import advice_questions, advice_tables
from fairbandit.report.log.tables import log_tables
from fairbandit.report.log.wording import Wording
from fairbandit.report.results import Conclusion, Results, Row
from fairbandit.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LogResults(Results):
    @cached_property
    def result(self) -> AuditResult:
        return self._load("verdict")  # type: ignore[no-any-return]

    @cached_property
    def advice(self) -> LearnedRules:
        return self._load("recommend")  # type: ignore[no-any-return]

    @cached_property
    def comparison(self) -> Comparison:
        return self._load("compare")  # type: ignore[no-any-return]

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.spec, self.result)

    def answer(self) -> Conclusion:
        found = self._answer
        return Conclusion(found.heading, found.lead, tuple(found._questions))

    @cached_property
    def _answer(self) -> Answer:
        return Answer(self.spec, self.result)

    def advice_points(self) -> list[tuple[str, str]]:
        return advice_questions(self)

    def advice_tables(self) -> list[Table]:
        return advice_tables(self)

    def audit_tables(self) -> list[Table]:
        return [self._answer._table, *log_tables(self.wording)]

    def audit_figure(self) -> "Figure":
        from fairbandit.report.log.charts import groups_and_arms

        return groups_and_arms(self.wording)

    def assumptions(self) -> str:
        return self._answer._assumptions

    def verdict_columns(self, tau: float) -> Row:
        return {"verdict": self.result.at(tau).verdict}
