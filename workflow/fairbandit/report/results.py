"""A finished study, loaded for the tables, the figures and the page."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fairbandit.bandit.findings import Findings
from fairbandit.causal.graph import Graph
from fairbandit.steps.job import Job
from fairbandit.study.schema import StudySpec

if TYPE_CHECKING:
    from fairbandit.log_audit.comparison import Comparison
    from fairbandit.log_audit.verdict import Evidence

Row = dict[str, Any]


@dataclass(frozen=True)
class Results:
    job: Job
    folder: str

    @property
    def spec(self) -> StudySpec:
        return self.job.plan.variants[self.folder].spec

    @property
    def title(self) -> str:
        return self.spec.title or self.spec.name

    @cached_property
    def findings(self) -> Findings:
        return self._load("audit")  # type: ignore[no-any-return]

    @cached_property
    def graph(self) -> Graph:
        return self._load("graph")  # type: ignore[no-any-return]

    @cached_property
    def separator(self) -> tuple[str, ...]:
        return tuple(self._load("separator"))

    @cached_property
    def evidence(self) -> "Evidence":
        return self._load("verdict")  # type: ignore[no-any-return]

    @cached_property
    def comparison(self) -> "Comparison":
        return self._load("compare")  # type: ignore[no-any-return]

    @cached_property
    def summary(self) -> dict[tuple[str, float], Row]:
        """By policy and threshold."""
        return {(row["policy"], row["tau"]): row for row in self._rows("summary")}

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
        return self.job.load(name, self.folder)

    def _rows(self, name: str) -> list[Row]:
        with pa.OSFile(str(self.job.input(f"{name}.parquet", self.folder))) as file:
            return list(pq.ParquetFile(file).read().to_pylist())
