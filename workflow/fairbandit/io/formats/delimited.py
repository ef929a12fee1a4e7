"""Delimited text such as CSV: finding its delimiter, and parsing it with Arrow in blocks."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from fairbandit.arrays import Ints
from fairbandit.errors import FairbanditError
from fairbandit.io.formats.cells import PADDING, among, fold, from_strings, matching, select, trim
from fairbandit.io.formats.collector import (
    TOP,
    Collector,
    Fields,
    best_header,
    filled,
    find_start,
    usual_width,
)
from fairbandit.io.formats.unpack import LONGEST
from fairbandit.io.table import FOOTER, Cautions, Layout, Wanted

SPACES = " "  # As a delimiter, any run of spaces and tabs.
ONE_COLUMN = "\x1f"  # A delimiter that text does not contain.
_WORDS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_WORDS |= dict.fromkeys(("space", "spaces", "whitespace"), SPACES)
_DECIMAL_COMMA = re.compile(r"\s*-?([\d.]*\d,(\d{1,2}|\d{4,})|0,\d+)\s*")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt):?")
_EVERY_LINE = {"newlines_in_values": True, "ignore_empty_lines": False}
_SHOWN = {"\t": "tabs between fields", SPACES: "spaces between fields", ONE_COLUMN: "one column"}


def read_delimited(texts: Iterator[str], file: str, into: Collector) -> str:
    """Collect the rows of the text, and say what its form is."""
    first = next(texts, "")
    head = "\n".join(first.split("\n", TOP)[:TOP])
    delimiter = _find_delimiter(head, into.wanted, into.layout, file)
    into.continental |= delimiter == ";"
    blocks = records(chain([first], texts), delimiter, file, into.cautions)
    header = read_records(blocks, delimiter, file, "line", into)
    return f"text, {_SHOWN.get(delimiter, f'{delimiter!r} between fields')}, {header}"


def read_records(
    blocks: Iterator[str], delimiter: str, file: str, unit: str, into: Collector
) -> str:
    """Collect the rows below the titles and the header, and say where the header is."""
    lines = next(blocks, "").split("\n", TOP)
    if not any(map(filled, top := split(lines[:TOP], delimiter))):
        return "empty"
    into.continental |= any(_DECIMAL_COMMA.fullmatch(cell) for row in top for cell in row)
    start, is_header = find_start(top, into.wanted, into.layout)
    header = [name.strip(PADDING) for name in top[start]] if is_header else []
    if not (names := header or into.layout.columns):
        raise FairbanditError(f"{file} has no header. Add one, or name its columns in `columns`.")
    into.begin(file, unit, names, file if header else f"{file} has no header, and `columns`")
    start += is_header
    width = usual_width(top[start:]) or len(names)
    # Some programs end each row of data with a delimiter but not the header, or the reverse.
    spare = [header[width:], *(row[len(header) :] for row in top[start:] if len(row) == width)]
    if header and any(map(filled, spare)):
        width = len(header)
    width = max(width, into.positions[-1] + 1) if not header else width
    body = _Body(into, delimiter, width, list(map(fold, filled(header))))
    body.line += start + "".join(lines[:start]).count("\r") * (unit == "line")
    form, earlier = f"header on {unit} {body.line - 1}" if header else "no header", ""
    for block, following in pairwise(chain(["\n".join(lines[start:])], blocks, [""])):
        body.add(block if following else body.without_footer(block, earlier))
        earlier = block
        if into.rows >= into.most_rows:
            break
    return form


@dataclass
class _Body:
    """The records below the header, of which some are blank, broken, or the header again."""

    into: Collector
    delimiter: str
    width: int
    header: list[str]
    line: int = 1  # Where the next block begins.

    def add(self, block: str) -> None:
        if not block:
            return
        columns, odd, doubtful = self._parse(block)
        lines = self.line + np.arange(len(doubtful) + len(odd) + 1)  # And that of the next block.
        keep, texts = np.ones(len(lines) - 1, bool), list[str]()
        if odd or doubtful.any() or "\r" in block:
            texts = block.split("\n")
            if self.into.unit == "line":
                lines[1:] += np.cumsum([text.count("\r") for text in texts[:-1]])
            for at in sorted([*odd, *np.delete(np.arange(len(keep)), odd)[doubtful].tolist()]):
                (row,) = split([texts[at]], self.delimiter)
                keep[at] = self._is_data(row, lines[at])
                if keep[at] and len(row) != self.width:  # Without a header, rows may be ragged.
                    cells = (cell.replace('"', '""') for cell in (row + [""] * self.width))
                    texts[at] = self.delimiter.join([f'"{cell}"' for cell in cells][: self.width])
            if keep[odd].any():
                columns, odd, _ = self._parse("\n".join(texts))
        kept = {at: select(column, np.delete(keep, odd)) for at, column in columns.items()}

        def sampled(rows: Ints, positions: Sequence[int]) -> dict[int, Any]:
            every = texts or block.split("\n")
            chosen = "".join(f"{every[at]}\n" for at in np.flatnonzero(keep)[rows].tolist())
            return self._parse(chosen, positions)[0]

        self.into.sampler.offer(self.into.rows, int(keep.sum()), sampled)
        self.into.add(lines[:-1][keep], kept)
        self.line = int(lines[-1])

    def without_footer(self, block: str, earlier: str) -> str:
        """The last block, without a row of totals and the notes below it."""
        if (
            self.into.whole
            and (end := block.find("\n", len(block.rstrip(f" \n{self.delimiter}")))) >= 0
        ):
            block = block[: end + 1]  # Blank rows at the very end are an editor's, and no users.
        lines = block.rsplit("\n", 20)
        for at, row in reversed(list(enumerate(split(lines[1:], self.delimiter), 1))):
            if not (cells := filled(row)) or len(row) == 1 < self.width:
                continue
            first, is_alone = row[0].strip(PADDING), len(cells) == 1 and self.width > 2
            if not (_TOTAL.fullmatch(first) or (is_alone and re.search(r"\w[:.]? \w", first))):
                break
            rest = "\n".join([earlier, *lines[:at]])
            if re.search(rf'(?i)\n[ "]*{re.escape(first)}[ "]*{re.escape(self.delimiter)}', rest):
                break  # Other rows begin with it too, so it is a label.
            self.into.dropped[FOOTER] += 1
            lines[at] = ""
        return "\n".join(lines)

    def _parse(
        self, block: str, asked: Sequence[int] = ()
    ) -> tuple[dict[int, Any], list[int], Any]:
        """Columns of the usual rows; the offsets of the others; and which usual ones are unsure."""
        odd, names = list[int](), list(map(str, range(self.width)))

        def set_aside(row: Any) -> str:
            odd.append(row.number - 1)
            return "skip"

        positions = [at for at in asked or self.into.positions if at < self.width]
        types = dict.fromkeys(map(str, positions), pa.large_string())
        table = read_csv(
            pa.BufferReader(data := block.encode()),
            # With threads, rows have no numbers.
            ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            ParseOptions(delimiter=self.delimiter, invalid_row_handler=set_aside, **_EVERY_LINE),
            ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
        columns = {at: table[str(at)].combine_chunks() for at in positions}
        doubtful = np.ones(len(table), bool)  # Blank or a header, going by the cells at hand.
        for column in sorted(columns.values(), key=lambda column: column.nbytes):
            doubtful[doubtful] = among(trim(select(column, doubtful)), ["", *self.header])
        return columns, odd, doubtful

    def _is_data(self, row: Fields, line: int) -> bool:
        names = list(map(fold, filled(row)))
        if not names and self.into.whole and max(1, len(row)) == self.width:
            return True  # A user of whom nothing is known. Leaving them out would shift the rest.
        if not names or names == self.header:  # Files that were joined end to end repeat it.
            return False
        if sorted(names) == sorted(self.header):
            raise FairbanditError(
                f"{self.into.file}, {self.into.unit} {line}: a second header has the columns in "
                "another order. Give all parts of the file the same order."
            )
        needed = self.width if self.header else max(self.into.interpreted, default=0) + 1
        if is_broken := len(row) != needed if self.header else len(row) < needed:
            self.into.add_broken(row, line, needed)
        return not is_broken


def split(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    """The fields of a few lines, to see what they are. The body of a table goes through Arrow."""
    csv.field_size_limit(max(2 * LONGEST, csv.field_size_limit()))
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _find_delimiter(head: str, wanted: Mapping[str, Wanted], layout: Layout, file: str) -> str:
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
                cautions.add(
                    f"{file} has quotes around lines that look like rows, so those lines are read "
                    "as one cell. If the quotes are stray, remove them."
                )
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
