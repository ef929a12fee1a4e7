"""Where a source comes from: its path, the mirror, its url, or the bundled counts."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal
from urllib.parse import unquote, urlsplit

from fairbandit.data.download import Unreachable, download, sha256_of
from fairbandit.errors import FairbanditError
from fairbandit.paths import slug
from fairbandit.study.config import Source

log = logging.getLogger("fairbandit")


@dataclass(frozen=True)
class Fetched:
    origin: Literal["path", "mirror", "url", "bundled counts"]
    path: str | None
    url: str | None
    sha256: str | None  # For bundled counts, that of the file they were made from.


def offline() -> bool:
    return os.environ.get("FAIRBANDIT_OFFLINE", "0").lower() not in ("", "0", "false", "no")


def local_file(source: Source) -> Path | None:
    """The source's `path`, or else its file in the mirror, if there is one."""
    if source.path:
        return source.path
    mirror = os.environ.get("FAIRBANDIT_MIRROR")
    if mirror and source.url and (file := Path(mirror, _file_name(source.url))).is_file():
        return file
    return None


def fetch(name: str, source: Source, downloads: Path, *, counts_can_serve: bool) -> Fetched:
    if source.path:
        if not source.path.is_file():
            raise FairbanditError(f"sources.{name}.path: there is no file {source.path}.")
        return Fetched("path", str(source.path), None, sha256_of(source.path))
    assert source.url is not None
    if file := local_file(source):
        found = sha256_of(file)
        if source.sha256 not in (None, found):
            raise FairbanditError(
                f"{file} fails its checksum: its SHA-256 is {found}, not {source.sha256}.\n"
                f"Replace it, or set sources.{name}.path to use it as it is."
            )
        return Fetched("mirror", str(file), source.url, found)
    file = downloads / slug(_file_name(source.url))
    if source.sha256 and file.is_file() and sha256_of(file) == source.sha256:
        return Fetched("url", str(file), source.url, source.sha256)
    try:
        if offline():
            raise Unreachable("FAIRBANDIT_OFFLINE is set.")
        return Fetched("url", str(file), source.url, download(source.url, file, source.sha256))
    except Unreachable as error:
        reason = " ".join(str(error).split()).rstrip(".")
        if not counts_can_serve:
            raise FairbanditError(
                f"the source {name!r} was not fetched ({reason}), and no bundled counts were made "
                f"from its url with this binning. Set sources.{name}.path to a copy of the file."
            ) from None
        log.warning(
            f"Using the bundled counts of {name!r}, which give the same results as the file "
            f"({reason})."
        )
        return Fetched("bundled counts", None, source.url, source.sha256)


def _file_name(url: str) -> str:
    return PurePosixPath(unquote(urlsplit(url).path)).name
