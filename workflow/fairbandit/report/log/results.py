"""The results of a log."""

from functools import cached_property
from typing import TYPE_CHECKING

from fairbandit.log_audit.verdict import Evidence
from fairbandit.policy_learning.comparison import Comparison
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.report.log.answer import assumptions, log_answer
from fairbandit.report.log.rules import advice_questions, advice_tables
from fairbandit.report.log.tables import log_tables
from fairbandit.report.log.wording import Wording
from fairbandit.report.results import Answer, Results, Row
from fairbandit.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LogResults(Results):
    @cached_property
    def evidence(self) -> Evidence:
        return self._load("verdict")  # type: ignore[no-any-return]

    @cached_property
    def advice(self) -> LearnedRules:
        return self._load("recommend")  # type: ignore[no-any-return]

    @cached_property
    def comparison(self) -> Comparison:
        return self._load("compare")  # type: ignore[no-any-return]

    @cached_property
    def wording(self) -> Wording:
        return Wording.of(self.spec, self.evidence)

    def answer(self) -> Answer:
        return log_answer(self.wording)

    def advice_points(self) -> list[tuple[str, str]]:
        return advice_questions(self)

    def advice_tables(self) -> list[Table]:
        return advice_tables(self)

    def audit_tables(self) -> list[Table]:
        return log_tables(self.wording)

    def audit_figure(self) -> "Figure":
        from fairbandit.report.log.charts import log_audit

        return log_audit(self.wording)

    def assumptions(self) -> str:
        return assumptions(self.wording)

    def verdict_columns(self, tau: float) -> Row:
        return {"verdict": self.evidence.verdict(tau)}
