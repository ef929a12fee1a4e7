"""What separates the fields of a text file."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from fairbandit.data.formats.header import TOP, Fields, best_header, is_blank, usual_width
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError

SPACES = " "  # As a delimiter, any run of spaces and tabs.
LONGEST = 2**26  # Characters in one line, or in one quoted field.

_DELIMITERS = ("\t", ";", "|", ",")  # Least likely to be part of a value first.
_NONE = "\x1f"  # For a file of one column: a delimiter that text does not contain.
_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_WORDS |= dict.fromkeys(("space", "spaces", "whitespace"), SPACES)
_DECLARED = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


class Top(NamedTuple):
    """The leading rows of a file, as one delimiter splits them."""

    delimiter: str
    rows: list[Fields]
    lines: list[int]  # How many lines lie above each row, and above the row after the last.


def detect(head: str, wanted: Mapping[str, Wanted], layout: Layout, file: str) -> Top:
    """Split `head` at the delimiter that the study or the file names, or else that fits best."""
    declared = _DECLARED.match(head)
    if declared:
        head = head[declared.end() - 1 :]
    if layout.delimiter:
        return _top(head, _given(layout.delimiter, file))
    if declared:
        return _top(head, declared[1])
    tops = [_top(head, delimiter) for delimiter in _DELIMITERS if delimiter in head]
    if _is_spaced(spaced := _top(head, SPACES), wanted):
        tops.append(spaced)
    tops.append(_top(head, _NONE))
    return max(tops, key=lambda top: _merit(top, wanted, len(layout.columns)))


def split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    """The fields of each row. Takes no more of `lines` than the rows that are asked for."""
    csv.field_size_limit(max(LONGEST, csv.field_size_limit()))
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def describe(delimiter: str) -> str:
    if delimiter == _NONE:
        return "one column"
    name = {"\t": "tabs", SPACES: "spaces"}.get(delimiter, repr(delimiter))
    return f"{name} between fields"


def _given(delimiter: str, file: str) -> str:
    character = _WORDS.get(delimiter.lower(), delimiter.strip(" ") or SPACES)
    if len(character) > 1 or not character.isascii() or character in '"\r\n\0':
        raise FairbanditError(
            f"{file}: {delimiter!r} cannot separate fields. "
            "Set `delimiter` to one ASCII character, `tab` or `space`."
        )
    return character


def _top(head: str, delimiter: str) -> Top:
    top, taken = Top(delimiter, [], [0]), 0

    def counted() -> Iterator[str]:
        nonlocal taken
        for line in io.StringIO(head):
            taken += 1
            yield line

    for row in islice(split(counted(), delimiter), TOP):
        top.rows.append(row)
        top.lines.append(taken)
    return top


def _merit(top: Top, wanted: Mapping[str, Wanted], columns: int) -> tuple[float, ...]:
    """First the names found in a header, then how much the rows look like a table."""
    at, found = best_header(top.rows, wanted)
    rows = [row for row in top.rows[at if found else 0 :] if not is_blank(row)]
    if not rows:
        return (math.inf,)  # Nothing but this delimiter: the file is empty.
    width = len(rows[0]) if found else usual_width(rows)
    even = sum(len(row) == width for row in rows) / len(rows)
    if found:
        return found, width > 1 and even >= 0.5, even, width
    roomy = sum(len(row) >= max(columns, 2) for row in rows) / len(rows)
    # Spaces are in many values, so they count only when nothing else splits the rows.
    return 0, roomy >= 0.5, width > 1, top.delimiter != SPACES, round(even * 4)


def _is_spaced(top: Top, wanted: Mapping[str, Wanted]) -> bool:
    """Whether runs of spaces separate fields, and not merely the words of titles and labels."""
    at, found = best_header(top.rows, wanted)
    rows = [row for row in top.rows[at if found else 0 :] if not is_blank(row)]
    width = usual_width(rows)
    if width < 2 or any(cell.endswith(_DELIMITERS) for cell in rows[-1]):
        return False
    if found:
        plain = not any(delimiter in cell for cell in rows[0] for delimiter in _DELIMITERS)
        return plain and len(rows[0]) in (width, width - 1)
    return 2 * sum(len(row) == width for row in rows) > len(rows)
