"""Delimited text as records, one on each line, and the delimiter between their fields."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping

from fairbandit.data.formats.encoding import LONGEST
from fairbandit.data.formats.header import best_header, filled, usual_width
from fairbandit.data.formats.texts import from_strings, matching
from fairbandit.data.table import Cautions, Layout, Wanted
from fairbandit.errors import FairbanditError

SPACES = " "  # As a delimiter, any run of spaces and tabs.
ONE_COLUMN = "\x1f"  # A delimiter that text does not contain.
_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_WORDS |= dict.fromkeys(("space", "spaces", "whitespace"), SPACES)


def split(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    """The fields of a few lines, to see what they are. The body of a table goes through Arrow."""
    csv.field_size_limit(max(2 * LONGEST, csv.field_size_limit()))
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def find_delimiter(head: str, wanted: Mapping[str, Wanted], layout: Layout, file: str) -> str:
    """The one that the study or the file names, or else the one that shows the wanted names."""
    declared = re.match(r'(?i)"?sep=(.)"?[,;\t]*\n', head)
    if given := layout.delimiter or (declared and declared[1]):
        character = _WORDS.get(given.lower(), given.strip(" ") or SPACES)
        if len(character) > 1 or not character.isascii() or character in '"\r\n\0':
            raise FairbanditError(
                f"{file}: {given!r} cannot separate fields. "
                "Set `delimiter` to one ASCII character, `tab` or `space`."
            )
        return character

    def merit(delimiter: str) -> tuple[float, ...]:
        lines = (_single_spaced(head) if delimiter == SPACES else head).split("\n")
        if not (rows := list(filter(filled, split(lines, delimiter)))):
            return (len(wanted) + 1,)  # Nothing but this delimiter: the file is empty.
        at, found = best_header(rows, wanted)
        rows = rows[at if found else 0 :]
        width = len(rows[0]) if found else usual_width(rows)
        even = sum(len(row) == width for row in rows) / len(rows)
        # Spaces are also between the words of labels, and after other delimiters.
        if delimiter == SPACES and (even <= 0.5 or rows[-1][0].endswith(tuple(",;|"))):
            return (-1,)
        roomy = sum(len(row) >= max(len(layout.columns), 2) for row in rows) / len(rows)
        is_table = width > 1 and (even if found else roomy) >= 0.5
        return found, is_table, bool(found) or width > 1, delimiter != SPACES, even

    # Of equals the first wins, which is the least likely to be part of a value.
    return max((*(mark for mark in "\t;|, " if mark in head), ONE_COLUMN), key=merit)


def records(texts: Iterable[str], delimiter: str, file: str, cautions: Cautions) -> Iterator[str]:
    """Blocks of whole records. In quotes, a line break becomes `\\r`; padding before them goes."""
    mark = f"\\x{ord(delimiter):02x}"
    field = rf'(?:"(?:[^"\n]|"")*"| *(?:[^ "\n{mark}][^\n{mark}]*)?)'
    simple = rf"^(?:{field}[{mark}\n])*$"
    quoted = re.compile(rf'(?<![^{mark}\n]) *+"((?:[^"]++|"")*+)("?)([^{mark}\n]*)')
    stray = 'a quote opens and is not properly closed. Close it, or write it as "" inside quotes.'
    rest, line = "", 1

    def tidy(found: re.Match[str]) -> str:
        inside, closing, after = found.groups()
        if closing and "\n" in inside:  # Only sound quoting may join lines: stray quotes hide rows.
            start = block.rfind("\n", 0, found.start()) + 1
            if after.strip():
                at = line + block.count("\n", 0, start)
                raise FairbanditError(f"{file}, line {at}: {stray}")
            marks = [text.count(delimiter) for text in block[start : found.end()].split("\n")]
            if len(marks) > 2 and marks[1] and set(marks) == {marks[1]}:
                cautions.add(f"{file} has quotes around lines that look like rows. Are they stray?")
        return '"' + inside.replace("\n", "\r") + closing + after

    for text in texts:
        block, rest = _single_spaced(rest + text) if delimiter == SPACES else rest + text, ""
        if '"' in block and not matching(from_strings([block]), simple)[0]:
            # A quote that is still open takes the last line break, and waits for the next block.
            block, end, rest = quoted.sub(tidy, block).rpartition("\n")
            block, rest = block + end, rest.replace("\r", "\n")
        line += block.count("\n") + ("\r" in block and block.count("\r"))
        yield from filter(None, [block])
        if len(rest) > LONGEST:
            break
    if rest:
        raise FairbanditError(f"{file}, line {line}: {stray}")


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")
