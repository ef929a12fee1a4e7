"""A log's answer, fit to be forwarded: as text, and as plain data for a pipeline."""

import math
import textwrap
from functools import cached_property
from typing import Any

from fairbandit.config.schema import StudySpec
from fairbandit.fairness.result import AuditResult
from fairbandit.io.results import Columns
from fairbandit.report.log.lead import lead_of
from fairbandit.report.log.questions import assumptions, questions
from fairbandit.report.log.result_rows import disparity_rows, verdict_rows
from fairbandit.report.log.tables import criteria_table
from fairbandit.report.log.warnings import all_warnings
from fairbandit.report.log.wording import Wording
from fairbandit.report.table import Table
from fairbandit.report.text import one_line

FORMAT = 1  # Of `Answer.to_dict`.


class Answer:
    """What a log shows: who is behind, by how much, why, and the verdict.

    Get one from `Study.answer`. `str` gives its text, and `to_dict` the same as plain data.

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
        self._name, self._title = study.name, study.title or study.name
        self._words, self._result = Wording.of(study, result), result
        lead = lead_of(self._words)
        self.heading, self.lead = lead.heading, " ".join(lead.sentences)
        self.warnings = tuple(all_warnings(result))
        self._overflow = " ".join(lead.overflow)

    def to_dict(self) -> dict[str, Any]:
        """The answer as plain data that `json.dumps` takes, with None for what is not known.

        It has the keys `format`, `study`, `criterion`, `heading`, `lead`, `text`, `warnings`,
        `verdicts` and `disparities`. The last two hold the rows of those result files. If
        `has_thresholds` is false, the verdicts are at default thresholds, which nobody chose.
        """
        return {
            "format": FORMAT,
            "study": self._name,
            "criterion": self._result.criterion.name,
            "heading": self.heading,
            "lead": self.lead,
            "text": str(self),
            "warnings": list(self.warnings),
            "has_thresholds": self._result.has_own_thresholds,
            "verdicts": list(map(_plain, verdict_rows(self._result))),
            "disparities": list(map(_plain, disparity_rows(self._result))),
        }

    def __str__(self) -> str:
        return self._text(with_warnings=True)

    def __repr__(self) -> str:
        return f"<Answer of {self._name!r}: {self.heading}>"

    @cached_property
    def _table(self) -> Table:
        return criteria_table(self._words)

    @cached_property
    def _questions(self) -> list[tuple[str, str]]:
        also = [("What else should I know?", self._overflow)] * bool(self._overflow)
        return [*also, *questions(self._words)]

    @property
    def _assumptions(self) -> str:
        return assumptions(self._words)

    def _text(self, *, with_warnings: bool, width: int = 0) -> str:
        """With a `width`, paragraphs are wrapped. Otherwise each is one line."""

        def wrapped(text: str) -> str:
            text = one_line(text)
            return textwrap.fill(text, width, break_on_hyphens=False) if width else text

        before = [f"{self._title}: {self.heading}", self.lead]
        after = [f"{question} {text}" for question, text in self._questions]
        after += [f"Warning: {text}" for text in self.warnings if with_warnings]
        after.append(f"What does this assume? {self._assumptions}")
        table = f"{_aligned(self._table, width)}\n{wrapped(self._table.caption)}"
        return "\n\n".join([*map(wrapped, before), table, *map(wrapped, after)])


def _aligned(table: Table, width: int) -> str:
    """A table in columns or, if that would be wider than `width`, with a line for each cell."""
    rows = [list(map(one_line, row)) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if not width or sum(widths) + 2 * len(widths) <= width:
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    names, most, lines = rows[0][1:], max(map(len, rows[0][1:])), []
    for title, *cells in rows[1:]:
        if any(cells[1:]):
            lines += [
                title,
                *(f"  {n.ljust(most)}  {c}" for n, c in zip(names, cells, strict=True)),
            ]
        else:
            lines.append(f"{title}: {cells[0]}")
    return "\n".join(lines)


def _plain(row: Columns) -> dict[str, Any]:
    """JSON has neither NaN nor infinity."""
    return {
        name: (float(value) if math.isfinite(value) else None)
        if isinstance(value, float)
        else value
        for name, value in row.items()
    }
