"""Delimited text, read in blocks of lines.

Arrow parses a block if each of its lines is one row. Rows of an unusual width, and blocks
with line breaks inside quotes, go through the `csv` module, which is slower but tells more.
"""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fairbandit.data.formats import dialect
from fairbandit.data.formats.cells import Piece, Sheet
from fairbandit.data.formats.encoding import decoding
from fairbandit.data.formats.header import plan
from fairbandit.data.formats.rows import TOTAL_WORD, RowCollector
from fairbandit.data.formats.source import OpenFile
from fairbandit.data.formats.texts import to_numpy
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError

BLOCK = 2**22  # Characters read at a time.
_HEAD = 2**18
_TAIL = 2**12  # How near to the end of a block a row of totals is looked for.
_DECIMAL_COMMA = re.compile(r"\s*-?([\d.]*\d,(\d{1,2}|\d{4,})|0,\d+)\s*")


def read_delimited(
    source: OpenFile, wanted: Mapping[str, Wanted], layout: Layout, most_rows: int | None
) -> Sheet:
    def read(text: TextIO, encoding: str) -> Sheet:
        head = _next_block(text, _HEAD, source.name)
        top = dialect.detect(head or "\n", wanted, layout, source.name)
        rows = RowCollector(plan(top.rows, wanted, layout, source.name), source.name, "line")
        above = top.lines[rows.plan.start]
        text.seek(0)
        for _ in range(above):
            text.readline()
        _read_body(text, above + 1, top.delimiter, rows, most_rows)
        header = "no header" if rows.plan.header is None else f"header on line {above}"
        form = f"{encoding} text, {dialect.describe(top.delimiter)}, {header}"
        commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in top.rows for cell in row)
        continental = commas or top.delimiter == ";"
        return Sheet(rows.columns(), rows.count, dict(rows.dropped), form, continental)

    return decoding(source, layout.encoding, read)


def _read_body(
    text: TextIO, line: int, delimiter: str, rows: RowCollector, most_rows: int | None
) -> None:
    while most_rows is None or rows.count < max(most_rows, 1):
        # Guessing at short lines overshoots `most_rows` little, at the price of a few more blocks.
        size = BLOCK if most_rows is None else min(BLOCK, 8 * most_rows + 1)
        if not (block := _next_block(text, size, rows.file)):
            return
        taken = _parse_with_arrow(block, line, delimiter, rows)
        line += taken or _parse_with_csv(block, text, line, delimiter, rows)
        rows.compact()


def _next_block(text: TextIO, size: int, file: str) -> str:
    """About `size` characters of whole lines, each with its line break."""
    block, rest = text.read(size), text.readline(dialect.LONGEST // 2)
    if len(rest) == dialect.LONGEST // 2:
        raise FairbanditError(
            f"{file} has a line of over {len(rest):,} characters. Save it with one row a line."
        )
    # Files that were joined end to end have byte-order marks in the middle.
    block = (block + rest).replace("\ufeff", "")
    return block if not block or block.endswith("\n") else block + "\n"


def _parse_with_arrow(block: str, line: int, delimiter: str, rows: RowCollector) -> int:
    """Add the rows of `block` and return its number of lines, or 0 if Arrow cannot read it."""
    # Arrow takes a quote after a space as part of the value.
    padded_quotes = '"' in block and ' "' in block and _has_padded_quote(block, delimiter)
    if padded_quotes or rows.plan.width <= rows.positions[-1]:
        return 0
    if delimiter == dialect.SPACES:
        block = _single_spaced(block)
    # A quote that is still open swallows the added blank line, so the count below shows it.
    data = (block + "\n").encode()
    count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
    pieces, unusual = _arrow_columns(data, delimiter, rows)
    doubtful = rows.doubtful(pieces)
    if len(doubtful) + len(unusual) != count:
        return 0
    offsets = np.delete(np.arange(count), list(unusual))
    if TOTAL_WORD.search(block[-_TAIL:]):
        doubtful[np.flatnonzero(~doubtful)[-1:]] = True
    if doubtful[:-1].any():
        lines = block.split("\n")
        unusual |= {offset: lines[offset] for offset in offsets[doubtful].tolist()}
    for offset, row in zip(unusual, dialect.split(unusual.values(), delimiter), strict=True):
        rows.add(line + offset, row)
    sure = ~doubtful
    kept = {position: (texts, codes[sure]) for position, (texts, codes) in pieces.items()}
    rows.extend(line + offsets[sure], kept)
    return count - 1


def _has_padded_quote(block: str, delimiter: str) -> bool:
    if delimiter == dialect.SPACES:
        return True
    return any(re.search(f'{re.escape(start)} +"', "\n" + block) for start in (delimiter, "\n"))


def _single_spaced(block: str) -> str:
    block = block.replace("\t", " ")
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n").lstrip(" ")


def _arrow_columns(
    data: bytes, delimiter: str, rows: RowCollector
) -> tuple[dict[int, Piece], dict[int, str]]:
    """The wanted columns of the rows of usual width, and the other rows' text by their offset."""
    unusual: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        unusual[row.number - 1] = row.text
        return "skip"

    names = [str(position) for position in rows.positions]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=[str(position) for position in range(rows.plan.width)],
            block_size=len(data) + 1,
            use_threads=False,  # With threads, rows have no numbers.
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            include_columns=names,
            column_types=dict.fromkeys(names, pa.dictionary(pa.int32(), pa.large_string())),
        ),
    )
    columns = {int(name): table[name].combine_chunks() for name in names}
    return {at: (c.dictionary, to_numpy(c.indices)) for at, c in columns.items()}, unusual


def _parse_with_csv(block: str, rest: TextIO, line: int, delimiter: str, rows: RowCollector) -> int:
    """Add the rows that begin in `block`, and return the number of lines that they take."""
    taken, count = 0, block.count("\n")
    current: list[str] = []

    def lines() -> Iterator[str]:
        # The last blank line makes a quote that is open at the end of the file span two lines.
        for text in chain(io.StringIO(block), iter(rest.readline, ""), ["\n"]):
            current.append(text)
            yield text

    reader = dialect.split(lines(), delimiter)
    try:
        while taken < count:
            row = next(reader)
            if len(current) > 1:  # Only sound quoting may join lines: a stray quote hides rows.
                next(dialect.split(current, delimiter, strict=True))
            rows.add(line + taken, row)
            taken += len(current)
            current.clear()
    except csv.Error:
        raise FairbanditError(
            f"{rows.file}, line {line + taken}: a quote opens and is not properly closed. "
            'Close it or remove it; inside quotes, write a quote as "".'
        ) from None
    return taken
