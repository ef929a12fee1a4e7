"""Where a study's data file is, and how it is read."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import PlainSerializer, PlainValidator, model_serializer, model_validator

from fairbandit.config.spec import Several, Spec
from fairbandit.io.locations import InMemory, Location, files_at


def _location(value: Any) -> Location:
    if isinstance(value, InMemory):
        return value
    paths = value if isinstance(value, list | tuple) else [value]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise ValueError(
            f"should be the path of a file or a folder, or a list of them, not {value!r:.60}."
        )
    return tuple(map(Path, paths)) if paths is value else Path(value)


def _as_text(location: Location) -> str | list[str]:
    return list(map(str, location)) if isinstance(location, tuple) else str(location)


class NetworkSpec(Spec):
    """A BIF file."""

    path: Path
    encoding: str | None = None

    @model_serializer
    def _shortest(self) -> Any:
        return {"path": str(self.path), "encoding": self.encoding} if self.encoding else str(self)

    def __str__(self) -> str:
        return str(self.path)


class TableSpec(Spec):
    """A table of data: the config's `source` of that name, unless `path` is set."""

    source: str | None = None
    path: Annotated[Location, PlainValidator(_location), PlainSerializer(_as_text)] | None = None
    columns: tuple[str, ...] = ()
    member: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Several[str] = ()
    id: str | None = None  # Of rows with the same id, only the first counts.
    keep: str | None = None  # A formula over columns; rows where it is false are dropped.

    @property
    def files(self) -> list[Path]:
        """The files that `path` stands for."""
        return files_at(self.path) if self.path else []

    @model_validator(mode="after")
    def _located(self) -> Self:
        if self.source is None and self.path is None:
            raise ValueError("needs a `path`, or the name of a `source` in the config.")
        return self
