"""The results of a log."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from fairbandit.fairness.result import AuditResult
from fairbandit.policy_learning.comparison import Comparison
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.report.log.brief import Brief
from fairbandit.report.log.rules import at_default_thresholds, rule_questions, rule_tables
from fairbandit.report.log.tables import log_tables
from fairbandit.report.log.wording import Wording
from fairbandit.report.results import Conclusion, Results, Row
from fairbandit.report.table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_ALL_GUARDED = "Every policy of the study has a guard, so that too takes `thresholds`."


def as_shown(learned: LearnedRules, result: AuditResult) -> LearnedRules:
    """The rules for a page or a chart, which call nothing fair at thresholds that nobody chose."""
    return learned if result.has_own_thresholds else replace(learned, fair=())


class LogResults(Results):
    """A log's audit and rules, as the workflow's jobs left them."""

    @cached_property
    def result(self) -> AuditResult:
        return self._load("verdict")  # type: ignore[no-any-return]

    @cached_property
    def learned(self) -> LearnedRules:
        return as_shown(self._load("recommend"), self.result)

    @cached_property
    def comparison(self) -> Comparison:
        """Without the policies that depend on a threshold, if the study chose none."""
        whole: Comparison = self._load("compare")
        if self.result.has_own_thresholds:
            return whole
        shown = replace(whole, rows=tuple(row for row in whole.rows if row.tau is None))
        return shown if shown.replayed() else replace(shown, withheld=_ALL_GUARDED)

    @cached_property
    def wording(self) -> Wording:
        return self.brief.words

    @cached_property
    def brief(self) -> Brief:
        return Brief.of(self.spec, self.result)

    def answer(self) -> Conclusion:
        return Conclusion(self.brief.heading, self.brief.lead, tuple(self.brief.questions))

    def rule_points(self) -> list[tuple[str, str]]:
        points = rule_questions(self)
        if self.learned.arms > 1 and not self.result.has_own_thresholds:
            # After the gap that the recommended rules leave.
            points.insert(-1, at_default_thresholds(self._load("recommend"), self.wording))
        return points

    def rule_tables(self) -> list[Table]:
        return rule_tables(self)

    def audit_tables(self) -> list[Table]:
        return log_tables(self.wording)

    def audit_figure(self) -> "Figure":
        from fairbandit.report.log.charts import groups_and_arms

        return groups_and_arms(self.wording)

    def verdict_columns(self, tau: float) -> Row:
        return {"verdict": self.result.at(tau).verdict}
