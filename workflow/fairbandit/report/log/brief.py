"""All that a log's answer says and shows, for a terminal, a notebook or a page."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from fairbandit.config.schema import StudySpec
from fairbandit.fairness.deciding import overall_verdict
from fairbandit.fairness.result import AuditResult
from fairbandit.fairness.verdict import FAIR, UNFAIR
from fairbandit.report.log.answer_charts import Chart, charts_of
from fairbandit.report.log.comparisons import stands_out, worst_off
from fairbandit.report.log.lead import Lead, lead_of
from fairbandit.report.log.questions import assumptions, questions
from fairbandit.report.log.tables import criteria_table
from fairbandit.report.log.warnings import all_warnings
from fairbandit.report.log.wording import Wording
from fairbandit.report.table import Table
from fairbandit.report.text import one_line


@dataclass(frozen=True)
class Brief:
    """The parts of an answer. Each is worked out when it is first read."""

    study: StudySpec
    words: Wording
    chart_rows: int = 8  # The most groups, or gaps, that one chart shows.

    @classmethod
    def of(cls, study: StudySpec, result: AuditResult) -> Self:
        """The brief of a result that has been explained."""
        return cls(study, Wording.of(study, result))

    @property
    def title(self) -> str:
        return self.study.title or self.study.name

    @property
    def heading(self) -> str:
        return self._lead.heading

    @property
    def verdict(self) -> str | None:
        """The worst verdict at the study's own thresholds and ratio, if it has either."""
        return overall_verdict(self.words.result)

    @property
    def tone(self) -> str:
        """The verdict that colours the heading. A fair one with a "but" gets no colour."""
        is_qualified = self.verdict == FAIR and bool(re.search("[,;] but ", self.heading))
        return "" if is_qualified else self.verdict or ""

    @property
    def lead(self) -> str:
        return " ".join(self._lead.sentences)

    @property
    def overflow(self) -> str:
        """The sentences for which the lead had no room."""
        return " ".join(self._lead.overflow)

    @cached_property
    def warnings(self) -> list[str]:
        return all_warnings(self.words.result)

    @property
    def arm_defined(self) -> str:
        """The warnings speak of arms, as the study does. A page's reader may not know the word."""
        names = self.words.result.space.roles.arms
        if not names or not any(re.search(r"\b[Aa]rms?\b", text) for text in self.warnings):
            return ""
        return f"An arm is what a user was given: here, their {self.words.features(names)}."

    @property
    def on_subgroups(self) -> str:
        """What a verdict on whole groups leaves unsaid."""
        result = self.words.result
        found = {row.profile_verdict for row in result.verdicts if result.has_own_thresholds}
        if UNFAIR in found:
            return f"It is unfair to a subgroup: {worst_off(self.words)}."
        if stands_out(result):
            return f"The gap is larger in a subgroup: {worst_off(self.words)}."
        return "A subgroup may still be treated unfairly."

    @cached_property
    def table(self) -> Table:
        return criteria_table(self.words)

    @cached_property
    def charts(self) -> list[Chart]:
        return charts_of(self.words, self.chart_rows)

    @cached_property
    def questions(self) -> list[tuple[str, str]]:
        return questions(self.words)

    @cached_property
    def assumptions(self) -> str:
        return assumptions(self.words)

    @cached_property
    def labels(self) -> list[str]:
        """The user's own words, which no page may reformat, also as they open a sentence."""
        words = self.words
        own = [self.study.name, words.people, words.verb or "", words.outcome]
        own += [*words.groups.values(), *words.names, *words.names.values()]
        own += [level for each in words.result.space.variables.values() for level in each.levels]
        own += [label for group in words.result.groups for label in group.labels]
        own += [subgroup.condition for subgroup in words.result.subgroups]
        return [*own, *(label[:1].upper() + label[1:] for label in own)]

    def text(self, *, with_warnings: bool, width: int = 0) -> str:
        """With a `width`, paragraphs are wrapped. Otherwise each is one line."""

        def wrapped(text: str) -> str:
            text = one_line(text)
            return textwrap.fill(text, width, break_on_hyphens=False) if width else text

        before = [f"{self.title}: {self.heading}", self.lead]
        after = [f"What else should I know? {self.overflow}"] * bool(self.overflow)
        after += [f"{question} {text}" for question, text in self.questions]
        after += [f"Warning: {text}" for text in self.warnings if with_warnings]
        after.append(f"What does this assume? {self.assumptions}")
        table = f"{_aligned(self.table, width)}\n{wrapped(self.table.caption)}"
        return "\n\n".join([*map(wrapped, before), table, *map(wrapped, after)])

    @cached_property
    def _lead(self) -> Lead:
        return lead_of(self.words)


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
