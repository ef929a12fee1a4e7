"""A log's answer as the library gives it: as text, in a notebook, and as data for a pipeline."""

import math
from typing import Any

from fairbandit.config.schema import StudySpec
from fairbandit.fairness.result import AuditResult
from fairbandit.io.results import Columns
from fairbandit.report.log.brief import Brief
from fairbandit.report.log.result_rows import disparity_rows, verdict_rows
from fairbandit.report.templates import rendered

FORMAT = 1  # Of `Answer.to_dict`.


class Answer:
    """What a log shows: who is behind, by how much, why, and the verdict.

    Get one from `Study.answer`. `str` gives its text, and `to_dict` the same as plain data. A
    notebook shows it with its charts.

    Attributes
    ----------
    heading
        The verdict in a few words. Without `thresholds` or `min_ratio`, whether a gap is shown.
    lead
        At most five sentences that a reader must not miss.
    warnings
        What is odd about the log, a few sentences for each.

    Examples
    --------
    >>> import fairbandit, pandas as pd
    >>> log = pd.DataFrame({"sex": ["f", "m"] * 2000, "hired": [0, 1, 1, 1] * 1000})
    >>> keys = {"name": "hiring", "users": ["sex"], "sensitive": "sex", "reward": "hired"}
    >>> answer = fairbandit.load_study(keys | {"log": log}, thresholds=[0.1]).answer()
    >>> answer.heading, answer.to_dict()["verdicts"][0]["group_verdict"]
    ('unfair', 'unfair')
    """

    def __init__(self, study: StudySpec, result: AuditResult) -> None:
        self._brief = brief = Brief.of(study, result)
        self.heading, self.lead, self.warnings = brief.heading, brief.lead, tuple(brief.warnings)

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain data that `json.dumps` takes, with None for what is not known.

        It has the keys `format`, `study`, `criterion`, `heading`, `lead`, `text`, `warnings`,
        `verdicts` and `disparities`. The last two hold the rows of those result files. If
        `has_thresholds` is false, the verdicts are at default thresholds, which nobody chose.
        """
        result = self._brief.words.result
        return {
            "format": FORMAT,
            "study": self._brief.study.name,
            "criterion": result.criterion.name,
            "heading": self.heading,
            "lead": self.lead,
            "text": str(self),
            "warnings": list(self.warnings),
            "has_thresholds": result.has_own_thresholds,
            "verdicts": list(map(_plain, verdict_rows(result))),
            "disparities": list(map(_plain, disparity_rows(result))),
        }

    def __str__(self) -> str:
        return self._brief.text(with_warnings=True)

    def __repr__(self) -> str:
        return f"<Answer of {self._brief.study.name!r}: {self.heading}>"

    def _repr_html_(self) -> str:
        return rendered("notebook-answer.html", self._brief.labels, b=self._brief)


def _plain(row: Columns) -> dict[str, Any]:
    """JSON has neither NaN nor infinity."""
    return {
        name: (float(value) if math.isfinite(value) else None)
        if isinstance(value, float)
        else value
        for name, value in row.items()
    }
