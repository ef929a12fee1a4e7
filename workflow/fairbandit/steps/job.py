"""What a step is given: its part of the study, and the files that its rule declares."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairbandit.support import archive

if TYPE_CHECKING:
    from fairbandit.runner.plan import Plan
    from fairbandit.study.schema import StudySpec

Note = tuple[str, str]  # A level, "INFO" or "WARNING", and a sentence.


@dataclass(frozen=True)
class Job:
    plan: "Plan"
    step: str
    target: str  # A study's folder, a source, or nothing.
    batch: int
    results: Path
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...]
    notes: list[Note] = field(default_factory=list)  # All that the step has logged so far.

    @property
    def study(self) -> "StudySpec":
        return self.plan.view(self.step, self.target)

    def input(self, name: str, folder: str | None = None) -> Path:
        """A file below `results/<folder>`, which is the job's own by default."""
        return self._declared(name, folder, self.inputs)

    def output(self, name: str, folder: str | None = None) -> Path:
        return self._declared(name, folder, self.outputs)

    def load(self, name: str, folder: str | None = None) -> Any:
        return archive.load(self.input(f"work/{name}.npz", folder))

    def save(self, name: str, value: object, folder: str | None = None, **header: object) -> None:
        """Hand `value` on to later steps. The job's notes go with it, for the report."""
        archive.save(self.output(f"work/{name}.npz", folder), value, notes=self.notes, **header)

    def _declared(self, name: str, folder: str | None, declared: tuple[Path, ...]) -> Path:
        path = self.results / (self.target if folder is None else folder) / name
        if path not in declared:
            raise AssertionError(f"the rule for {self.step} does not declare {path}")
        return path
