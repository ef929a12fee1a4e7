"""Where a source comes from: its path, the mirror, its url, or the bundled counts."""

import logging
from pathlib import Path

from fairbandit.config.config import Source
from fairbandit.data.sources import Origin, downloads_are_off, local_file
from fairbandit.errors import FairbanditError, Unreachable
from fairbandit.io.fingerprint import sha256_of

log = logging.getLogger("fairbandit")


def fetch(name: str, source: Source, file: Path, *, counts_can_serve: bool) -> Origin:
    """Find the source `name`, downloading it if need be, and say where it came from.

    A download is saved as `file`, unless that already has the right checksum. If it fails and
    `counts_can_serve`, the bundled counts stand in, with a warning.
    """
    if source.path:
        if not source.path.is_file():
            raise FairbanditError(f"sources.{name}.path: there is no file {source.path}.")
        return Origin("path", str(source.path), None, sha256_of(source.path))
    assert source.url is not None
    if copy := local_file(source):
        found = sha256_of(copy)
        if source.sha256 not in (None, found):
            raise FairbanditError(
                f"{copy} fails its checksum: its SHA-256 is {found}, not {source.sha256}.\n"
                f"Replace it, or set sources.{name}.path to use it as it is."
            )
        return Origin("mirror", str(copy), source.url, found)
    if source.sha256 and file.is_file() and sha256_of(file) == source.sha256:
        return Origin("url", str(file), source.url, source.sha256)
    try:
        if downloads_are_off():
            raise Unreachable("FAIRBANDIT_OFFLINE is set.")
        from fairbandit.io.download import download  # Its libraries are slow to import.

        return Origin("url", str(file), source.url, download(source.url, file, source.sha256))
    except Unreachable as error:
        reason = " ".join(str(error).split()).rstrip(".")
        if not counts_can_serve:
            raise FairbanditError(
                f"the source {name!r} was not fetched ({reason}), and no bundled counts were made "
                f"from its url with this study's features. Download the file, and name your copy "
                f"with --config sources.{name}.path=FILE."
            ) from None
        log.warning(
            f"Using the bundled counts of {name!r}, which give the same results as the file "
            f"({reason})."
        )
        return Origin("bundled counts", None, source.url, source.sha256)
