"""Bytes into text."""

import codecs
import io
import re
from collections.abc import Iterator

from fairbandit.data.formats.source import OpenFile, blocks_of
from fairbandit.data.table import Cautions
from fairbandit.errors import FairbanditError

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
        cautions.add(f"{file} is read as {found}, a guess. If labels look wrong, set `encoding`.")
    return found
