"""Where the data begins among the top rows of a table, and where the wanted columns are."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from fairbandit.data.formats.texts import NOT_NUMBERS, PADDING, fold
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError, suggest

Fields = Sequence[str]

TOP = 200  # Rows that are looked at to tell the form of a table.
_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥₹]?\s?[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s?[$€£%)]?\s*")
_COMMENT = re.compile(r"\s*(#|//|\||%)")


def locate(names: Fields, wanted: Mapping[str, Wanted], file: str) -> dict[str, int]:
    """Where each wanted column is among `names`: spelled exactly, in any case, or loosely."""
    positions = {}
    for key, column in wanted.items():
        spellings = ((form, form(n)) for n in column.names for form in (str.strip, fold, _loose))
        fits = ([at for at, n in enumerate(names) if form(n) == name] for form, name in spellings)
        if len(found := next(filter(None, fits), [])) > 1:
            raise FairbanditError(
                f"{file} has the column {names[found[0]]!r} more than once "
                f"(columns {found[0] + 1} and {found[1] + 1}). Rename all but one."
            )
        if found:
            positions[key] = found[0]
        elif not column.optional:
            asked, cure = " or ".join(map(repr, column.names)), filter(None, names)
            raise FairbanditError(f"{file} has no column {asked}. {suggest(column.names[0], cure)}")
    return positions


def best_header(rows: Sequence[Fields], wanted: Mapping[str, Wanted]) -> tuple[int, int]:
    """The row that names the most wanted columns, and how many it names."""
    spellings = [set(map(_loose, column.names)) for column in wanted.values()]
    width, is_wide = usual_width(rows), usual_width(map(filled, rows)) > 2

    def merit(row: Fields) -> tuple[int, bool, bool]:
        cells, is_comment = set(map(_loose, row)), _is_comment(row)
        is_title = (is_comment and len(row) != width) or (is_wide and len(filled(row)) == 1)
        found = 0 if is_title else sum(not names.isdisjoint(cells) for names in spellings)
        return found, len(row) == width, not is_comment

    at = max(range(len(rows)), key=lambda at: merit(rows[at]))
    return at, merit(rows[at])[0]


def find_start(
    rows: Sequence[Fields], wanted: Mapping[str, Wanted], layout: Layout
) -> tuple[int, bool]:
    """The first row that is no title, and whether it is a header."""
    at, found = best_header(rows, wanted)
    if found and (not layout.columns or {*map(_loose, rows[at])} <= {*map(_loose, layout.columns)}):
        return at, True
    # Titles are short or mostly empty. A header has words where the rows below it have numbers.
    width, usual = usual_width(rows), usual_width(map(filled, rows))
    absent = {"", "?", *NOT_NUMBERS, *map(fold, layout.missing)}
    kinds = [[0 if fold(c) in absent else 1 if _is_number(c) else -1 for c in row] for row in rows]
    lower = [row for row in kinds if len(row) == width]
    numeric = [sum(column) > 0 for column in zip(*lower[len(lower) // 2 :], strict=True)]
    for start, row in enumerate(rows):
        held = [kind for kind, is_numeric in zip(kinds[start], numeric, strict=False) if is_numeric]
        is_short = len(row) < min(len(layout.columns) or width, width)
        if start == at and (found > 1 or (found and not is_short and 1 not in kinds[at])):
            return at, True
        is_remark = _is_comment(row) and (len(row) != width or row[0].startswith("# "))
        # pandas writes 0, 1, 2... above columns without names.
        if is_remark or (2 < width > len(held) and list(row) == list(map(str, range(width)))):
            continue
        if 1 in held and not (is_short and -1 in held):
            return start, False
        if not is_short and len(filled(row)) >= max(1, min(usual, max(2, usual / 2))):
            if found > 1 and at > start:
                return at, True
            return start, -1 in held or not (layout.columns or 1 in kinds[start])
    return 0, False


def usual_width(rows: Iterable[Fields]) -> int:
    """The most common number of fields; the larger one in a tie, as titles are short."""
    widths = Counter(len(row) for row in rows if filled(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def filled(row: Fields) -> list[str]:
    return [text for cell in row if (text := cell.strip(PADDING))]


def _loose(name: str) -> str:
    return " ".join(fold(name).lstrip("#").replace("_", " ").replace("-", " ").split())


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def _is_comment(row: Fields) -> bool:
    return bool(row) and _COMMENT.match(row[0]) is not None
