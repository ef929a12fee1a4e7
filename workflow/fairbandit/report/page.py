"""The report: one HTML file that needs no network, and the few lines that end a run."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fairbandit.report.log.brief import Brief
from fairbandit.report.log.results import LogResults
from fairbandit.report.model.policies import (
    comparison_table,
    describe_policy,
    nothing_to_draw,
    policy_table,
)
from fairbandit.report.results import Conclusion, Results
from fairbandit.report.table import Table
from fairbandit.report.templates import FOLDER, rendered
from fairbandit.report.text import counted, one_line

# What these steps warn of bears on the answer itself, and not only on the simulated policies.
_ON_THE_DATA = ("binarize", "scores", "verdict", "recommend")


class Note(NamedTuple):
    """Something that a step of the workflow said."""

    step: str
    is_warning: bool
    text: str


@dataclass(frozen=True)
class Section:
    """Everything that the page says of one study."""

    name: str
    title: str
    description: str | None
    cautions: Sequence[str]  # The warnings on the data, which come before the answer.
    answer: Conclusion
    rule_points: Sequence[tuple[str, str]]
    rule_tables: Sequence[Table]
    brief: Brief | None  # A log's. Its graph and policies rest on a fit, and not on a known model.
    separator: str
    audit_tables: Sequence[Table]
    comparison: Table  # The few policies to compare first.
    policies: Table
    policy_notes: Sequence[tuple[str, str]]  # Each policy, and what it does.
    all_thresholds: Table
    variant_tables: Sequence[Table]
    paper_tables: Sequence[Table]
    figures: Mapping[str, tuple[str, str]]  # By name: a data address and a caption.
    blank_figures: Mapping[str, str]  # By name: the sentence that stands in for each.
    labels: Sequence[str]  # The user's own words, which no sentence may reformat.
    warnings: Sequence[str]
    notes: Sequence[str]
    model_tables: Sequence[Table] = ()  # Over all the models of a `random` study.


def section_of(
    results: Results,
    figures: Mapping[str, Path],
    variant_tables: Sequence[Table],
    paper_tables: Sequence[Table],
    notes: Sequence[Note],
) -> Section:
    """Gather what the page says of one study. `figures` are its SVG files, by name."""
    spec, space = results.spec, results.findings.space
    cells = math.prod(space.sizes(results.separator))
    warnings = [note for note in notes if note.is_warning]
    cautions = dict.fromkeys(note.text for note in warnings if note.step in _ON_THE_DATA)
    brief = results.brief if isinstance(results, LogResults) else None
    return Section(
        name=spec.name,
        title=results.title,
        description=spec.description,
        cautions=list(cautions),
        answer=results.answer(),
        rule_points=results.rule_points(),
        rule_tables=results.rule_tables(),
        brief=brief,
        separator=f"Here the separator is {{{', '.join(results.separator)}}}. Each combination of "
        f"its values is called a cell, and there {'is' if cells == 1 else 'are'} {cells:,}.",
        audit_tables=results.audit_tables(),
        comparison=comparison_table(results),
        policies=policy_table(results, [results.focus]),
        policy_notes=[(policy.name, describe_policy(policy)) for policy in spec.policies],
        all_thresholds=policy_table(results, results.findings.thresholds),
        variant_tables=variant_tables,
        paper_tables=paper_tables,
        figures={
            name: (_embedded(path), _caption(name, results)) for name, path in figures.items()
        },
        blank_figures=nothing_to_draw(results),
        labels=[spec.name, *results.texts, *(brief.labels if brief else ())],
        warnings=list(dict.fromkeys(note.text for note in warnings if note.text not in cautions)),
        notes=list(dict.fromkeys(note.text for note in notes if not note.is_warning)),
    )


def over_models(section: Section, answer: Conclusion, *tables: Table) -> Section:
    """A `random` study answers for all its models. The rest of its section shows only the first."""
    warnings = [f"In the first model: {text}" for text in section.warnings]
    return replace(section, answer=answer, model_tables=tables, warnings=warnings)


def render(sections: Sequence[Section], provenance: Mapping[str, Any]) -> str:
    """The whole of `report.html`."""
    labels = [label for section in sections for label in section.labels]
    return rendered("page.html", labels, sections=sections, provenance=provenance)


def closing_summary(sections: Sequence[Section], about_sources: Sequence[str]) -> str:
    """The lines that end a run: one for each study, with its answer.

    A warning on the data comes before the answer that it bears on, and one `about_sources` is said
    once, however many studies read them. All other warnings are counted, and left to the report.
    """
    lines = [f"warning: {text}" for text in about_sources]
    for section in sections:
        name, answer, count = section.name, section.answer, len(section.warnings)
        lines += [f"warning: {name}: {t}" for t in section.cautions if t not in about_sources]
        said = [answer.headline, *answer.best]
        if count:
            about = " on its simulated policies" * bool(section.brief)
            said.append(f"The report has {counted(count, 'warning')}{about}.")
        lines.append(f"{name}: {' '.join(said)}")
        points = (*answer.points, *section.rule_points)
        lines += [f"  {text}" for question, text in points if question.startswith("What should")]
    return "\n".join(map(one_line, lines)) + "\n"


def _embedded(path: Path) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _caption(figure: str, results: Results) -> str:
    """A caption with two paragraphs has one for a model, and then one for a log."""
    paragraphs = (FOLDER / f"{figure}.rst").read_text(encoding="utf-8").split("\n\n")
    return " ".join(paragraphs[0 if results.knows_truth else -1].split())
