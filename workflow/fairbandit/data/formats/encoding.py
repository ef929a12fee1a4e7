"""Which encoding a text file is in."""

import codecs
import io
import logging
import re
from collections.abc import Callable, Iterator
from typing import TextIO, TypeVar

from fairbandit.data.formats.source import OpenFile
from fairbandit.errors import FairbanditError

Result = TypeVar("Result")

_MARKS = {  # UTF-32 comes first because its mark begins with that of UTF-16.
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
_CODE_PAGES = [f"cp{number}" for number in (*range(1250, 1259), 874, 932, 949, 950)] + ["gb18030"]
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19]")
# Western text has its accents one or two at a time, and no symbols inside its words.
_NOT_WESTERN = re.compile(
    rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|[a-z][\xa3\xa5\xb3\xb9\xbc\xbe\xbf][a-z]"
)
_SAMPLE = 2_000  # Lines with bytes beyond ASCII that are enough to guess from.


def decoding(source: OpenFile, given: str | None, read: Callable[[TextIO, str], Result]) -> Result:
    """Call `read` with the text of `source` and the name of its encoding.

    A file may be ASCII until its last line. So it is taken for UTF-8, and only if that fails
    is it searched for evidence and read again.
    """
    evident = _evident(source, given)
    encoding = evident or "UTF-8"
    try:
        return _read_as(source, encoding, read)
    except UnicodeError:
        if evident:
            raise _undecodable(source, encoding) from None
    encoding = _code_page(source)
    try:
        return _read_as(source, encoding, read)
    except UnicodeError:
        raise _undecodable(source, f"UTF-8 or {encoding}") from None


def _read_as(source: OpenFile, encoding: str, read: Callable[[TextIO, str], Result]) -> Result:
    try:
        text = io.TextIOWrapper(source.rewound(), encoding)
    except LookupError:
        raise FairbanditError(
            f"{source.name}: {encoding!r} is not an encoding. "
            "Set `encoding` to one such as utf-8 or cp1252."
        ) from None
    try:
        return read(text, encoding)
    finally:
        text.detach()  # Or else the wrapper would close the stream.


def _undecodable(source: OpenFile, encoding: str) -> FairbanditError:
    return FairbanditError(
        f"{source.name} is not valid {encoding} text. Set `encoding`, or save it as UTF-8."
    )


def _evident(source: OpenFile, given: str | None) -> str | None:
    """The encoding that a byte-order mark, a pattern of zero bytes or the study gives away."""
    head = source.rewound().read(4096)
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) / 50, 4 * min(even, odd)):
        return "UTF-16-BE" if even > odd else "UTF-16-LE"
    if not given and len(_CONTROLS.findall(head)) > len(head) / 50 + 1:
        raise FairbanditError(
            f"{source.name} is not text, Parquet or a workbook. Save the table as one of these."
        )
    return given


def _code_page(source: OpenFile) -> str:
    sample = b"\n".join(_legacy_lines(source))
    if not _NOT_WESTERN.search(sample):
        return "cp1252"
    from charset_normalizer import from_bytes

    # Digits and delimiters say nothing about a language, and would drown the words that do.
    words = b" ".join(re.findall(rb"[A-Za-z]*[\x80-\xff][\x40-\xff]*", sample[:200_000]))
    if (best := from_bytes(words, cp_isolation=_CODE_PAGES).best()) is None:
        raise _undecodable(source, "UTF-8")
    logging.getLogger("fairbandit").warning(
        "%s is not UTF-8; reading it as %s. If labels look wrong, set `encoding`.",
        source.name,
        best.encoding,
    )
    return str(best.encoding)


def _legacy_lines(source: OpenFile) -> list[bytes]:
    """Some lines that are not UTF-8. Refuses a file in which many others are."""
    legacy: dict[int, bytes] = {}
    modern = 0
    for number, line in _lines_beyond_ascii(source):
        try:
            line.decode()
            modern += 1
        except UnicodeDecodeError:
            legacy[number] = line
        if legacy and len(legacy) + modern >= _SAMPLE:
            break
    # Text in a code page is valid UTF-8 only by rare chance.
    if legacy and modern > len(legacy) / 4:
        raise FairbanditError(
            f"{source.name}, line {min(legacy)}: this line is not UTF-8, though others are. "
            "Save the whole file in one encoding, or set `encoding`."
        )
    return list(legacy.values())


def _lines_beyond_ascii(source: OpenFile) -> Iterator[tuple[int, bytes]]:
    stream, start = source.rewound(), 1
    while block := stream.read(2**20) + stream.readline(2**20):
        if not block.isascii():
            numbered = enumerate(block.splitlines(), start)
            yield from ((number, line) for number, line in numbered if not line.isascii())
        start += block.count(b"\n")
