"""The results of a study whose model is known."""

from typing import TYPE_CHECKING

from fairbandit.report.answer import model_answer
from fairbandit.report.results import Answer, Results
from fairbandit.report.study_tables import fairness_table
from fairbandit.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class ModelResults(Results):
    def answer(self) -> Answer:
        return model_answer(self)

    def audit_tables(self) -> list[Table]:
        return [fairness_table(self)]

    def audit_figure(self) -> "Figure":
        from fairbandit.report.audit_charts import model_audit

        return model_audit(self.findings)
