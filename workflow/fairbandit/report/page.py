"""The report: one HTML file that needs no network, and the few lines that end a run."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from fairbandit.paths import RESOURCES
from fairbandit.report.model.policies import describe_policy, policy_table
from fairbandit.report.results import Answer, Results
from fairbandit.report.table import Table
from fairbandit.report.text import one_line

_FOLDER = RESOURCES / "report"
# What these steps warn of bears on the answer itself, and not only on the simulated policies.
_ON_THE_DATA = ("fetch", "binarize", "scores", "verdict", "recommend")


class Note(NamedTuple):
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
    answer: Answer
    advice_points: Sequence[tuple[str, str]]
    advice_tables: Sequence[Table]
    is_fitted: bool  # Whether the graph and the policies rest on a fit, and not on a known model.
    separator: str
    assumptions: str | None
    audit_tables: Sequence[Table]
    policies: Table
    policy_notes: Sequence[tuple[str, str]]  # Each policy, and what it does.
    all_thresholds: Table
    variant_tables: Sequence[Table]
    paper_tables: Sequence[Table]
    figures: Mapping[str, tuple[str, str]]  # By name: a data address and a caption.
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
    spec, space = results.spec, results.findings.space
    cells = math.prod(space.sizes(results.separator))
    warnings = [note for note in notes if note.is_warning]
    cautions = dict.fromkeys(note.text for note in warnings if note.step in _ON_THE_DATA)
    return Section(
        name=spec.name,
        title=results.title,
        description=spec.description,
        cautions=list(cautions),
        answer=results.answer(),
        advice_points=results.advice_points(),
        advice_tables=results.advice_tables(),
        is_fitted=not results.knows_truth,
        separator=f"W = {{{', '.join(results.separator)}}}, with {cells:,} cells.",
        assumptions=results.assumptions(),
        audit_tables=results.audit_tables(),
        policies=policy_table(results, [results.focus]),
        policy_notes=[(policy.name, describe_policy(policy)) for policy in spec.policies],
        all_thresholds=policy_table(results, results.findings.thresholds),
        variant_tables=variant_tables,
        paper_tables=paper_tables,
        figures={name: (_embedded(path), _caption(name)) for name, path in figures.items()},
        warnings=list(dict.fromkeys(note.text for note in warnings if note.text not in cautions)),
        notes=list(dict.fromkeys(note.text for note in notes if not note.is_warning)),
    )


def over_models(section: Section, answer: Answer, *tables: Table) -> Section:
    """A `random` study answers for all its models. The rest of its section shows only the first."""
    warnings = [f"In the first model: {text}" for text in section.warnings]
    return replace(section, answer=answer, model_tables=tables, warnings=warnings)


def render(sections: Sequence[Section], provenance: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string((_FOLDER / "page.html").read_text(encoding="utf-8"))
    return template.render(sections=sections, provenance=provenance)


def closing_summary(sections: Sequence[Section], about_sources: Sequence[str]) -> str:
    """Warnings `about_sources` are said once, however many studies read them."""
    lines = [f"warning: {text}" for text in about_sources]
    for section in sections:
        name, answer = section.name, section.answer
        lines += [f"warning: {name}: {t}" for t in section.cautions if t not in about_sources]
        lines.append(f"{name}: {answer.headline}")
        advice = replace(answer, points=(*answer.points, *section.advice_points)).advice
        lines += [f"  {text}" for text in advice]
        if section.is_fitted and section.warnings:
            lines.append("  On the simulated policies, which the verdict does not rest on:")
        lines += [f"  warning: {text}" for text in section.warnings]
    return "\n".join(map(one_line, lines)) + "\n"


def _embedded(path: Path) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"


def _caption(figure: str) -> str:
    return " ".join((_FOLDER / f"{figure}.rst").read_text(encoding="utf-8").split())
