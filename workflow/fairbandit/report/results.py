"""A finished study, read from its result files for the tables, the figures and the page."""

import csv
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairbandit.bandit.audit import Findings
from fairbandit.causal.graph import Graph
from fairbandit.config.schema import StudySpec
from fairbandit.io import archive
from fairbandit.io.results import read_parquet
from fairbandit.report.table import Table
from fairbandit.studies.study_type import study_type

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]


@dataclass(frozen=True)
class Conclusion:
    """What the report says first of a study."""

    verdict: str  # "fair", "unfair", "may be unfair" or "cannot tell"
    headline: str
    points: tuple[tuple[str, str], ...]  # Questions, each with its answer.
    best: tuple[str, ...] = ()  # For the end of a run: the best policy, and what speaks against it.
    tone: str = ""  # The verdict whose colour it takes, if its own is none of those four.


@dataclass(frozen=True)
class Results(ABC):
    """A model's results and a log's are shown differently; `report.reading` picks the class."""

    spec: StudySpec
    files: Mapping[str, Path]  # By their names, such as `summary.parquet`.

    @abstractmethod
    def answer(self) -> Conclusion: ...

    @abstractmethod
    def audit_tables(self) -> list[Table]: ...

    @abstractmethod
    def audit_figure(self) -> "Figure": ...

    def rule_points(self) -> list[tuple[str, str]]:
        """Questions on what to do, each with its answer, if there is more to say than `answer`."""
        return []

    def rule_tables(self) -> list[Table]:
        return []

    def verdict_columns(self, tau: float) -> Row:
        """What replicates.csv says besides the audit."""
        return {}

    @property
    def title(self) -> str:
        return self.spec.title or self.spec.name

    @property
    def knows_truth(self) -> bool:
        return study_type(self.spec).knows_truth

    @cached_property
    def findings(self) -> Findings:
        return self._load("audit")  # type: ignore[no-any-return]

    @cached_property
    def graph(self) -> Graph:
        return self._load("graph")  # type: ignore[no-any-return]

    @cached_property
    def separator(self) -> tuple[str, ...]:
        return tuple(json.loads(self.files["separator.json"].read_bytes())["W"])

    @cached_property
    def summary(self) -> dict[tuple[str, float], Row]:
        """By policy and threshold."""
        return {(row["policy"], row["tau"]): row for row in self._rows("summary")}

    @cached_property
    def paired(self) -> list[Row]:
        return read_paired(self.files["paired.csv"], self.policies)

    @cached_property
    def groups(self) -> list[Row]:
        return self._rows("groups")

    def curve(self, policy: str, tau: float) -> list[Row]:
        return self._curves[policy, tau]

    @property
    def policies(self) -> list[str]:
        return [policy.name for policy in self.spec.policies]

    @property
    def focus(self) -> float:
        return self.findings.focus.tau

    @property
    def texts(self) -> list[str]:
        """The user's words that a figure may show."""
        variables = self.findings.space.variables
        names = [*variables, self.spec.reward.name]
        levels = [level for variable in variables.values() for level in variable.levels]
        return [
            self.title,
            *names,
            *levels,
            *self.policies,
            *(self.label(name) or "" for name in names),
        ]

    def label(self, name: str) -> str | None:
        """What the study calls a variable, if not by its name."""
        return (
            self.spec.reward.label
            if name == self.spec.reward.name
            else getattr(self.spec.features.get(name), "label", None)
        )

    @cached_property
    def _curves(self) -> dict[tuple[str, float], list[Row]]:
        curves: dict[tuple[str, float], list[Row]] = {}
        for row in self._rows("curves"):
            curves.setdefault((row["policy"], row["tau"]), []).append(row)
        return curves

    def _load(self, name: str) -> Any:
        return archive.load(self.files[f"{name}.npz"])

    def _rows(self, name: str) -> list[Row]:
        return list(read_parquet(self.files[f"{name}.parquet"]).to_pylist())


def read_paired(path: Path, policies: Sequence[str]) -> list[Row]:
    """The differences in paired.csv, without the apostrophes that guard names in a spreadsheet."""
    names = {f"'{name}": name for name in policies} | {name: name for name in policies}
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {key: names[row[key]] for key in ("policy", "other")}
            | {key: float(row[key] or "nan") for key in ("tau", "difference_high")}
            | {"score": row["score"]}
            for row in csv.DictReader(file)
            if row["score"] in ("regret", "unfair")
        ]
