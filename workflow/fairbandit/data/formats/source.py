"""The bytes of a table, out of whatever they are packed in. Formats are told by content."""

import bz2
import gzip
import io
import logging
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from fairbandit import limits
from fairbandit.data.formats.webpage import is_web_page
from fairbandit.errors import FairbanditError, listing

FileFormat = Literal["text", "parquet", "workbook"]

_DEEPEST = 4  # An archive can be made to contain itself.
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_FOREIGN = {
    "a tar archive": rb".{257}ustar[\x00 ]",
    "a 7z archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "compressed with Zstandard": rb"\x28\xb5\x2f\xfd",
    "a PDF document": rb"%PDF-",
    "an SQLite database": rb"SQLite format 3\x00",
    "an Arrow file": rb"ARROW1",
    "JSON": rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:',
}
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


@dataclass(frozen=True)
class OpenFile:
    """A stream that can be read from its start any number of times."""

    name: str  # For messages: the path, and the member if there is one.
    kind: FileFormat
    stream: IO[bytes]
    packing: tuple[str, ...]  # From the inside out: ("gzip", "zip member 'a.csv.gz'").
    member: str | None  # The study's `member`, unless an archive has used it up.

    def rewound(self) -> IO[bytes]:
        self.stream.seek(0)
        return self.stream


@contextmanager
def unpacked(path: Path, member: str | None = None) -> Iterator[OpenFile]:
    """Open `path`. Damage that shows while it is read becomes a message too."""
    if path.is_dir():
        raise FairbanditError(f"{path} is a folder. Give the path of a file in it.")
    try:
        with ExitStack() as stack:
            yield _unpack(stack.enter_context(path.open("rb")), str(path), member, stack)
    except FileNotFoundError:
        raise FairbanditError(f"{path} does not exist. Check the path.") from None
    except _DAMAGE as error:
        raise damaged(str(path), error) from None
    except OSError as error:
        raise FairbanditError(
            f"{path} cannot be read ({error.strerror or error}). Check it, or fetch it again."
        ) from None


def damaged(name: str, error: Exception) -> FairbanditError:
    reason = str(error).partition("\n")[0].rstrip(".")
    return FairbanditError(f"{name} is cut short or damaged ({reason}). Fetch or save it again.")


def named_by(member: str | None, names: Sequence[str], file: str) -> list[str]:
    """Those of an archive's or a workbook's `names` that `member` stands for."""
    if member is None:
        return list(names)
    if member in names:
        return [member]
    if found := [name for name in names if _fits(name.casefold(), member.casefold())]:
        return found
    if len(names) > 1:
        raise FairbanditError(
            f"{file} holds nothing named {member!r}. Set `member` to one of {listing(names)}."
        )
    # A study that swaps only the path still has the `member` of the file it replaces.
    logging.getLogger("fairbandit").warning(
        "%s holds nothing named %r; reading its only part, %r.", file, member, names[0]
    )
    return list(names)


def _fits(name: str, pattern: str) -> bool:
    base = PurePosixPath(name.replace("\\", "/")).name
    # The leading slash lets `*/1.txt` find a `1.txt` that is in no folder.
    forms = (name, base, f"/{base}")
    return pattern in forms or any(fnmatchcase(form, pattern) for form in forms)


def _unpack(stream: IO[bytes], name: str, member: str | None, stack: ExitStack) -> OpenFile:
    packing: tuple[str, ...] = ()
    for _ in range(_DEEPEST):
        head = stream.read(2048)
        stream.seek(0)
        if compression := _compression(head):
            inner = stack.enter_context(_COMPRESSIONS[compression][1](stream))
            stream, packing = io.BufferedReader(_Metered(inner, name)), (compression, *packing)
            continue
        kind = _kind(head, name)
        if kind != "text" and packing:
            stream = _on_disk(stream, stack)
        if kind != "zip":
            return OpenFile(name, kind, stream, packing, member)
        archive = stack.enter_context(_open_archive(stream, name))
        if _is_workbook(archive):
            limits.UNPACKED.check(sum(part.file_size for part in archive.infolist()), name)
            return OpenFile(name, "workbook", stream, packing, member)
        chosen = _choose(archive, member, name)
        name, member, packing = f"{name} ({chosen})", None, (f"zip member {chosen!r}", *packing)
        stream = stack.enter_context(_open_member(archive, chosen, name))
    raise FairbanditError(f"{name} is packed {_DEEPEST} or more times over. Unpack it yourself.")


def _compression(head: bytes) -> str | None:
    return next((name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, head)), None)


def _kind(head: bytes, name: str) -> FileFormat | Literal["zip"]:
    if not head:
        raise FairbanditError(f"{name} is empty. Fetch or save it again.")
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    if head.startswith(b"\xd0\xcf\x11\xe0"):  # An xls file, or an xlsx file with a password.
        return "workbook"
    if is_web_page(head):
        raise FairbanditError(
            f"{name} is a web page (HTML), not data; a failed download often leaves one. "
            "Fetch the file again."
        )
    if head.startswith(b"version https://git-lfs"):
        raise FairbanditError(f"{name} is a Git LFS pointer, not data. Run `git lfs pull`.")
    for what, magic in _FOREIGN.items():
        if re.match(magic, head, re.DOTALL):
            raise FairbanditError(f"{name} is {what}. Save the table as CSV, Parquet or xlsx.")
    return "text"


def _on_disk(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """A copy for formats that jump about, as each jump back would unpack from the start."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _open_archive(stream: IO[bytes], name: str) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(stream)
    except (NotImplementedError, UnicodeError) as error:  # A garbled version or file name.
        raise damaged(name, error) from None


def _is_workbook(archive: zipfile.ZipFile) -> bool:
    names = set(archive.namelist())
    return bool(names & {"xl/workbook.xml", "xl/workbook.bin"}) or (
        names >= {"mimetype", "content.xml"}
    )


def _choose(archive: zipfile.ZipFile, member: str | None, name: str) -> str:
    files = [part.filename for part in archive.infolist() if not _is_clutter(part)]
    if not files:
        raise FairbanditError(f"{name} is an archive without files. Fetch or save it again.")
    if len(found := named_by(member, files, name)) > 1:
        raise FairbanditError(
            f"{name} holds several files. Set `member` to one of {listing(found)}."
        )
    return found[0]


def _is_clutter(part: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(part.filename)
    hidden = path.name.startswith(".") or path.name in ("Thumbs.db", "desktop.ini")
    return part.is_dir() or hidden or "__MACOSX" in path.parts


def _open_member(archive: zipfile.ZipFile, member: str, name: str) -> IO[bytes]:
    part = archive.getinfo(member)
    limits.UNPACKED.check(part.file_size, name)  # zipfile never yields more than this.
    if part.flag_bits & 1:
        raise FairbanditError(f"{name} is encrypted. Unpack it with its password first.")
    try:
        return archive.open(part)
    except NotImplementedError:
        raise FairbanditError(f"{name} has an unusual compression. Unpack it yourself.") from None


class _Metered(io.RawIOBase):
    """A decompressed stream, whose size is only known by reading it, held to the limit."""

    def __init__(self, inner: io.BufferedIOBase, name: str) -> None:
        self._inner, self._name = inner, name

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._inner.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        size = self._inner.readinto(buffer)
        limits.UNPACKED.check(self._inner.tell(), self._name)
        return size
