"""Opening a file: out of its compression or archive, and from bytes into text.

A file's format is told by its first bytes, never by its name.
"""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from fairbandit import limits
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.locations import is_clutter
from fairbandit.io.table import Cautions

BLOCK = 2**22  # Bytes read at a time.
WEB_PAGE = (  # Or a storage service's error in XML.
    rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?"
    rb"<(!doctype\s+html|html|head|body|title|script|meta|h1|error)[\s>]"
)
_KINDS = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\x00",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "parquet": rb"PAR1\x15",
    "workbook": rb"\xd0\xcf\x11\xe0",  # An xls file, or an xlsx file with a password.
    "text": rb"",
}
_COMPRESSIONS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_CONVERT = "Save the table as CSV, JSON Lines, Parquet or xlsx."
_REFUSED = {
    WEB_PAGE: "a web page (HTML), not data; a failed download often leaves one. Fetch it again.",
    rb"version https://git-lfs": "a Git LFS pointer, not data. Run `git lfs pull`.",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive. Unpack it.",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd": "packed with 7z, RAR or Zstandard. Unpack it.",
    rb"%PDF-": f"a PDF document. {_CONVERT}",
    rb"SQLite format 3\x00": f"an SQLite database. {_CONVERT}",
    rb"ARROW1": f"an Arrow file. {_CONVERT}",
    rb'\s*(\[\s*\{|\{\s*\n)\s*"': f"JSON, but not a record on each line. {_CONVERT}",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}
_DEEPEST = 4  # An archive can be made to contain itself.
_DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, gzip.BadGzipFile)


class OpenFile(NamedTuple):
    """A file that is out of all its packing, and ready to be read."""

    name: str  # For messages: the path, and the member if there is one.
    kind: str  # "text", "parquet" or "workbook"
    stream: Any
    packing: str  # From the inside out: ", in gzip, in zip member 'a.csv.gz'".
    member: str | None  # What archives have left of the study's `member`.


@contextmanager
def unpacked(path: Path, member: str | None, cautions: Cautions) -> Iterator[OpenFile]:
    """Open `path`. Damage that shows while it is read becomes a message too."""
    try:
        with ExitStack() as stack:
            file = OpenFile(str(path), "", stack.enter_context(path.open("rb")), "", member)
            for _ in range(_DEEPEST):
                if (file := _unpack(file, stack, cautions)).kind:
                    yield file
                    return
            raise FairbanditError(f"{path} is packed {_DEEPEST} or more times over. Unpack it.")
    except FileNotFoundError:
        raise FairbanditError(f"{path} does not exist. Check the path.") from None
    except (*_DAMAGE, NotImplementedError, UnicodeDecodeError) as error:  # Or a garbled zip.
        raise damaged(str(path), error) from None
    except OSError as error:
        raise FairbanditError(f"{path} cannot be read ({error.strerror or error}).") from None


def is_cut_short(path: Path) -> bool:
    """Whether a file ends before its format says that it should. Plain text never shows this."""
    with path.open("rb") as file:
        kind = _kind_of(file.read(16))
        file.seek(0)
        if kind == "zip":
            return not zipfile.is_zipfile(file)
        if kind == "parquet":
            file.seek(-4, io.SEEK_END)
            return file.read() != b"PAR1"
        if kind in _COMPRESSIONS:
            with _COMPRESSIONS[kind](file) as inner:
                try:
                    while inner.read(BLOCK):
                        limits.UNPACKED.check(inner.tell(), "the download")
                except (*_DAMAGE, OSError):
                    return True
    return False


def _kind_of(head: bytes) -> str:
    return next(kind for kind, magic in _KINDS.items() if re.match(magic, head))


def damaged(name: str, error: Exception) -> FairbanditError:
    """The error for a file that a library could not read, with that library's reason."""
    reason = str(error).partition("\n")[0].rstrip(".")
    return FairbanditError(f"{name} is cut short or damaged ({reason}). Fetch or save it again.")


def named_by(file: OpenFile, names: Sequence[str], cautions: Cautions) -> dict[str, str | None]:
    """The parts among `names` that `member` stands for, each with what is left of `member`."""
    if (member := file.member) is None:
        return dict.fromkeys(names)
    steps = member.split("/")
    for taken in range(len(steps), 0, -1):  # `a.zip/b.csv` is `b.csv` in the part `a.zip`.
        start, rest = "/".join(steps[:taken]), "/".join(steps[taken:]) or None
        if found := [start] if start in names else [n for n in names if _fits(n, start, rest)]:
            return dict.fromkeys(found, rest)
    if len(names) > 1:
        raise FairbanditError(
            f"{file.name} holds nothing named {member!r}. Set `member` to one of {listing(names)}."
        )
    if names[0].lower().endswith(".zip"):
        return {names[0]: member}
    # A study that swaps only the path still has the `member` of the file it replaces.
    cautions.add(
        f"{file.name} holds nothing named {member!r}; reading its only part, {names[0]!r}."
    )
    return dict.fromkeys(names)


def _fits(name: str, pattern: str, rest: str | None) -> bool:
    name, pattern = name.casefold(), pattern.casefold()
    base = PurePosixPath(name.replace("\\", "/")).name
    # The leading slash lets `*/1.txt` find a `1.txt` that is in no folder.
    fits = any(form == pattern or fnmatchcase(form, pattern) for form in (name, base, f"/{base}"))
    return fits and (not rest or name.endswith((".zip", ".xlsx", ".xls", ".ods")))


def _unpack(file: OpenFile, stack: ExitStack, cautions: Cautions) -> OpenFile:
    """`file` with its kind, or else what is inside its outermost packing."""
    name, _, stream, packing, _ = file
    head = stream.read(2048)
    stream.seek(0)
    for magic, what in _REFUSED.items():
        if re.match(magic, head):
            raise FairbanditError(f"{name} is {what}")
    kind = _kind_of(head)
    if kind in _COMPRESSIONS:
        inner = stack.enter_context(_COMPRESSIONS[kind](stream))
        return file._replace(stream=inner, packing=f", in {kind}{packing}")
    if kind != "text" and packing:  # These jump about, and each jump back would unpack anew.
        stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        stream.writelines(blocks_of(file))
    if kind == "zip":
        archive = stack.enter_context(zipfile.ZipFile(stream))
        if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return _member(file, archive, cautions)
        limits.UNPACKED.check(sum(part.file_size for part in archive.infolist()), name)
    stream.seek(0)
    return file._replace(kind="workbook" if kind == "zip" else kind, stream=stream)


def _member(file: OpenFile, archive: zipfile.ZipFile, cautions: Cautions) -> OpenFile:
    names = [n for n in archive.namelist() if n[-1:] != "/" and not is_clutter(PurePosixPath(n))]
    if not names:
        raise FairbanditError(f"{file.name} is an archive without files. Fetch or save it again.")
    if len(found := named_by(file, names, cautions)) > 1:
        outer = "".join(f"{n}/" for n in re.findall(r"member '(.*?)'", file.packing)[::-1])
        choices = listing(outer + name for name in found)
        raise FairbanditError(f"{file.name} holds several files. Set `member` to one of {choices}.")
    ((chosen, rest),) = found.items()
    name, part = f"{file.name} ({chosen})", archive.getinfo(chosen)
    limits.UNPACKED.check(part.file_size, name)  # zipfile never yields more than this.
    if part.flag_bits & 1:
        raise FairbanditError(f"{name} is encrypted. Unpack it with its password first.")
    return OpenFile(name, "", archive.open(part), f", in zip member {chosen!r}{file.packing}", rest)


def blocks_of(file: OpenFile) -> Iterator[bytes]:
    """Blocks that mostly end with a line. The size of a packed file shows only as it is read."""
    while block := file.stream.read(BLOCK) + file.stream.readline(2**20):
        limits.UNPACKED.check(file.stream.tell() if file.packing else 0, file.name)
        yield block


LONGEST = 2**25  # Characters in one line.
# What programs save tables in. Among rarer encodings, the detector often mistakes Western text.
_LIKELY = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "mac-roman", "big5"]
_LIKELY += ["gb18030", *(f"cp{page}" for page in (*range(1250, 1257), 874, 932, 949))]
_ODDS: dict[str | None, float] = {"Windows-1252": 1.5}  # The commonest wins a near tie, as over £5.


def text_of(
    file: OpenFile, given: str | None, cautions: Cautions, taken: list[str]
) -> Iterator[str]:
    """Blocks of whole lines, with `\\n` for every line break. Adds its encoding to `taken`."""
    breaks, decoder, rest = io.IncrementalNewlineDecoder(None, translate=True), None, ""
    for block in blocks_of(file):
        # A file may be ASCII until its last line, and until then there is nothing to detect.
        if decoder is None and (given or not _is_ascii(block)):
            taken.append(encoding := _encoding(block, given, file.name, cautions))
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(block) if decoder else block.decode()
        except UnicodeError as error:
            near = block[max(0, getattr(error, "start", 0) - 20) :][:40]
            cure = "Set `encoding`, or save the whole file as UTF-8."
            raise FairbanditError(f"{file.name}: {near!r} is not {encoding}. {cure}") from None
        # Files that were joined end to end have byte-order marks in the middle.
        text = rest + breaks.decode(text + "\n" * (not file.stream.peek(1))).replace("\ufeff", "")
        whole, end, rest = text.rpartition("\n")
        if len(rest) > LONGEST:
            raise FairbanditError(f"{file.name} has too long a line. Save it with one row a line.")
        yield whole + end


def _is_ascii(data: bytes) -> bool:
    return data.isascii() and b"\0" not in data


def _encoding(block: bytes, given: str | None, file: str, cautions: Cautions) -> str:
    import chardet

    sample = b"".join(line for line in block.splitlines(True) if not _is_ascii(line))
    # It tells UTF-16's byte order by its letters, of which a table of numbers has too few.
    sample = re.sub(rb"[!-@]\0", b"a\0", sample[: 2**18])
    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_LIKELY)
    best = max(guesses, key=lambda one: one["confidence"] * _ODDS.get(one["encoding"], 1))
    found = (best["encoding"] or "").lower()
    if given and found not in ("utf-8-sig", "utf-16", "utf-32"):  # These have a byte-order mark.
        try:
            "".encode(given)
        except LookupError:
            raise FairbanditError(f"{file}: {given!r} is not an encoding, as cp1252 is.") from None
        return given
    if not found:
        raise FairbanditError(f"{file} is not text, Parquet or a workbook. Save it as one of them.")
    if not found.startswith("utf"):
        cautions.add(
            f"{file} is not UTF-8, and is read as {found}, which is a guess. If its labels look "
            "wrong, set `encoding` among the table's keys."
        )
    return found
