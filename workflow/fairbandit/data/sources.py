"""A named source, and what can be known of it without a download."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

from fairbandit.config.config import Source
from fairbandit.config.parts import TableSpec
from fairbandit.io.locations import Location


@dataclass(frozen=True)
class Origin:
    """Where a source came from."""

    origin: Literal["path", "mirror", "url", "bundled counts"]
    path: str | None
    url: str | None
    sha256: str | None  # For bundled counts, that of the file they were made from.


def downloads_are_off() -> bool:
    """Whether the variable FAIRBANDIT_OFFLINE forbids downloads."""
    return os.environ.get("FAIRBANDIT_OFFLINE", "0").lower() not in ("", "0", "false", "no")


def local_file(source: Source) -> Path | None:
    """The source's `path`, or else its file in the mirror, if there is one."""
    if source.path:
        return source.path
    mirror = os.environ.get("FAIRBANDIT_MIRROR")
    if mirror and source.url and (file := Path(mirror, file_name(source.url))).is_file():
        return file
    return None


def file_of(table: TableSpec, origins: Mapping[str, Origin]) -> Location | None:
    """Where a study's table is to be read from, or None if the bundled counts stand in for it."""
    if table.path:
        return table.path
    path = origins[table.source or ""].path
    return Path(path) if path else None


def file_name(url: str) -> str:
    """The last part of an address, under which the mirror holds its file."""
    return PurePosixPath(unquote(urlsplit(url).path)).name
