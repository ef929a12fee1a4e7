"""Where a study's data file is, and how it is read."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from fairbandit.study.spec import Several, Spec


class TableSpec(Spec):
    """A data file: the config's `source` of that name, unless `path` is set."""

    source: str | None = None
    path: Path | None = None
    columns: tuple[str, ...] = ()
    member: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Several[str] = ()
    id: str | None = None  # Of rows with the same id, only the first counts.
    keep: str | None = None  # A formula over columns; rows where it is false are dropped.

    @model_validator(mode="after")
    def _located(self) -> Self:
        if self.source is None and self.path is None:
            raise ValueError("needs a `path`, or the name of a `source` in the config.")
        return self
