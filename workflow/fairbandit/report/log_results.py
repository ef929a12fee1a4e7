"""The results of a log."""

from functools import cached_property
from typing import TYPE_CHECKING

from fairbandit.log_audit.comparison import Comparison
from fairbandit.log_audit.verdict import Evidence
from fairbandit.report.log_answer import assumptions, log_answer
from fairbandit.report.log_tables import log_tables
from fairbandit.report.results import Answer, Results, Row
from fairbandit.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LogResults(Results):
    @cached_property
    def evidence(self) -> Evidence:
        return self._load("verdict")  # type: ignore[no-any-return]

    @cached_property
    def comparison(self) -> Comparison:
        return self._load("compare")  # type: ignore[no-any-return]

    def answer(self) -> Answer:
        return log_answer(self.evidence, self.comparison, self.findings)

    def audit_tables(self) -> list[Table]:
        return log_tables(self.evidence, self.comparison, self.findings)

    def audit_figure(self) -> "Figure":
        from fairbandit.report.audit_charts import log_audit

        return log_audit(self.evidence)

    def assumptions(self) -> str:
        return assumptions(self.evidence)

    def verdict_columns(self, tau: float) -> Row:
        return {"verdict": self.evidence.verdict(tau)}
