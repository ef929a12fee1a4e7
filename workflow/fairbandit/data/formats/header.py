"""Where the data begins among the top rows of a table, and where the wanted columns are."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fairbandit.data.formats.numerals import NOT_NUMBERS
from fairbandit.data.formats.texts import PADDING, fold
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError, suggest

Fields = Sequence[str]

TOP = 200  # Rows that are looked at to tell the form of a table.
_NUMBER = re.compile(r"[-+−(]?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[$€£%)]?")
_COMMENT = re.compile(r"\s*(#|//|\||%)")


@dataclass(frozen=True)
class HeaderMatch:
    """How to take the wanted columns from the rows of a table."""

    start: int  # Rows above the data: titles, and the header if there is one.
    header: Fields | None
    names: Fields  # The header, or else the study's `columns`.
    positions: dict[str, int]  # For each key of what is wanted.
    width: int  # Fields in a usual row.


def plan(
    rows: Sequence[Fields], wanted: Mapping[str, Wanted], layout: Layout, file: str
) -> HeaderMatch:
    """The plan for a table that begins with `rows`. `columns` counts only without a header."""
    if all(map(is_blank, rows)):
        raise FairbanditError(f"{file} is empty. Fetch or save it again.")
    columns, missing = layout.columns, set(map(fold, layout.missing)) - {""}
    at, found = best_header(rows, wanted)
    plain = [["?" if fold(cell) in missing else cell for cell in row] for row in rows]
    start, is_header = _first_row(plain, len(columns))
    if found and (not columns or _is_header(rows, at, start, wanted)):
        return _with_header(rows, at, wanted, file)
    if is_header or not (columns or any(map(_is_number, rows[start]))):
        return _with_header(rows, start, wanted, file)
    if not columns:
        name = next(iter(wanted.values())).names[0]
        raise FairbanditError(
            f"{file} has no header with the column {name!r}. "
            "Add one, or name the file's columns in order with `columns`."
        )
    positions = locate(columns, wanted, f"{file} has no header, and `columns`")
    return HeaderMatch(start, None, columns, positions, usual_width(rows[start:]))


def locate(names: Fields, wanted: Mapping[str, Wanted], file: str) -> dict[str, int]:
    """The position among `names` of each wanted column."""
    positions = {}
    for key, column in wanted.items():
        found = _candidates(names, column)
        if not found:
            asked = " or ".join(map(repr, column.names))
            known = [name.strip(PADDING) for name in names if name.strip(PADDING)]
            raise FairbanditError(
                f"{file} has no column {asked}. {suggest(column.names[0], known)}"
            )
        if len(found) > 1:
            raise FairbanditError(
                f"{file} has the column {names[found[0]].strip(PADDING)!r} more than once "
                f"(columns {found[0] + 1} and {found[1] + 1}). Rename all but one."
            )
        positions[key] = found[0]
    return positions


def best_header(rows: Sequence[Fields], wanted: Mapping[str, Wanted]) -> tuple[int, int]:
    """The row that names the most wanted columns, and how many it names."""
    spellings = [set(map(_loose, column.names)) for column in wanted.values()]
    width = usual_width(rows)
    filled = usual_width([_filled(row) for row in rows])

    def merit(at: int) -> tuple[int, bool, bool]:
        row = rows[at]
        cells = set(map(_loose, row))
        found = sum(not names.isdisjoint(cells) for names in spellings)
        remark = len(row) != width and _is_comment(row)
        title = len(_filled(row)) == 1 and filled > 2
        return 0 if remark or title else found, len(row) == width, not _is_comment(row)

    at = max(range(len(rows)), key=merit)
    return at, merit(at)[0]


def usual_width(rows: Iterable[Fields]) -> int:
    """The most common number of fields; the larger one in a tie, as titles are short."""
    widths = Counter(len(row) for row in rows if not is_blank(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def is_blank(row: Fields) -> bool:
    return not any(cell.strip(PADDING) for cell in row)


def _is_header(rows: Sequence[Fields], at: int, start: int, wanted: Mapping[str, Wanted]) -> bool:
    """Whether a row with wanted names is a header, and not a title or data with such words."""
    names = {_loose(name) for column in wanted.values() for name in column.names}
    found = len(names & set(map(_loose, rows[at])))
    if len(rows[at]) < usual_width(rows) - 1:
        return found > 1 and all(_candidates(rows[at], column) for column in wanted.values())
    return found > 1 or (at <= start and not any(map(_is_number, rows[at])))


def _with_header(
    rows: Sequence[Fields], at: int, wanted: Mapping[str, Wanted], file: str
) -> HeaderMatch:
    header, body = rows[at], rows[at + 1 :]
    # Some programs end each row of data with a delimiter but not the header, or the reverse.
    width = usual_width(body)
    spare = (row[len(header) :] for row in body if len(row) == width)
    if not (width and is_blank(header[width:]) and all(map(is_blank, spare))):
        width = len(header)
    return HeaderMatch(at + 1, header, header, locate(header, wanted, file), width)


def _candidates(names: Fields, column: Wanted) -> list[int]:
    """The positions that fit the column best: spelled exactly, in any case, or loosely."""
    for name in column.names:
        for form in (_unpadded, fold, _loose):
            if found := [at for at, cell in enumerate(names) if form(cell) == form(name)]:
                return found
    return []


def _unpadded(name: str) -> str:
    return name.strip(PADDING)


def _loose(name: str) -> str:
    return " ".join(fold(name).lstrip("#").replace("_", " ").replace("-", " ").split())


def _first_row(rows: Sequence[Fields], columns: int) -> tuple[int, bool]:
    """The first row that is no title, and whether it is a header, judging by shape alone."""
    width = usual_width(rows)
    filled = usual_width([_filled(row) for row in rows])
    numeric = _numeric_positions([row for row in rows if len(row) == width])
    for at, row in enumerate(rows):
        held = [row[position] for position in numeric if position < len(row)]
        numbers = sum(map(_is_number, held))
        words = len(_present(held)) - numbers
        short = len(row) < min(columns or width, width)
        sparse = len(_filled(row)) < min(filled, max(2, filled / 2))
        if is_blank(row) or (_is_comment(row) and (len(row) != width or row[0][:2] == "# ")):
            continue
        if len(numeric) < width > 2 and list(row) == list(map(str, range(width))):
            continue  # What pandas writes above columns without names.
        if numbers and not (short and words):
            return at, False
        if not (short or sparse):
            return at, words > 0
    return next(at for at, row in enumerate(rows) if not is_blank(row)), False


def _numeric_positions(rows: Sequence[Fields]) -> list[int]:
    """The columns that hold numbers, going by the lower rows, which are least likely titles."""
    columns = map(_present, zip(*rows[len(rows) // 2 :][:30], strict=True))
    return [at for at, cells in enumerate(columns) if 2 * sum(map(_is_number, cells)) > len(cells)]


def _filled(row: Fields) -> list[str]:
    return [cell for cell in row if cell.strip(PADDING)]


def _present(row: Fields) -> list[str]:
    return [cell for cell in _filled(row) if fold(cell) not in ("?", *NOT_NUMBERS)]


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip(PADDING)) is not None


def _is_comment(row: Fields) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None
