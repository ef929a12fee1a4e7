"""Spreadsheets: xlsx, and whatever else calamine reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError

from fairbandit.data.formats.cells import Column, Sheet
from fairbandit.data.formats.header import TOP, Fields, HeaderMatch, best_header, plan
from fairbandit.data.formats.rows import RowCollector
from fairbandit.data.formats.source import OpenFile, damaged, named_by
from fairbandit.data.formats.texts import among
from fairbandit.data.table import Layout, Wanted
from fairbandit.errors import FairbanditError, listing


def read_workbook(
    source: OpenFile, wanted: Mapping[str, Wanted], layout: Layout, most_rows: int | None
) -> Sheet:
    sheet = _choose(_filled_sheets(source), wanted, source.name)
    file = f"{source.name} (sheet {sheet.name!r})"
    found = plan(_top(sheet), wanted, layout, file)
    above = found.start + (sheet.start[0] if sheet.start else 0)
    end = None if most_rows is None else found.start + max(most_rows, TOP)
    body = sheet.to_python(nrows=end)[found.start :]
    rows = RowCollector(found, file, "row")
    for number, values in enumerate(body, above + 1):
        rows.add(number, [_text(value) for value in values])
    columns = {key: _typed(column, body, found, key) for key, column in rows.columns().items()}
    header = "no header" if found.header is None else f"header in row {above}"
    form = f"workbook, sheet {sheet.name!r}, {header}"
    # Numbers that a spreadsheet kept as text are often those of another country.
    return Sheet(columns, rows.count, dict(rows.dropped), form, continental=True)


def _filled_sheets(source: OpenFile) -> list[CalamineSheet]:
    try:
        book = CalamineWorkbook.from_filelike(source.rewound())
        names = named_by(source.member, book.sheet_names, source.name)
        sheets = [book.get_sheet_by_name(name) for name in names]
    except PasswordError:
        raise FairbanditError(f"{source.name} is encrypted. Save it without a password.") from None
    except CalamineError as error:
        raise FairbanditError(
            f"{damaged(source.name, error)} If it has a password, save it without one."
        ) from None
    return [sheet for sheet in sheets if sheet.start is not None]


def _choose(sheets: list[CalamineSheet], wanted: Mapping[str, Wanted], file: str) -> CalamineSheet:
    """The only sheet, or the only one with the most wanted columns."""
    if not sheets:
        raise FairbanditError(f"{file} is empty. Save it again, or check `member`.")
    found = [best_header(_top(sheet), wanted)[1] for sheet in sheets]
    best = [sheet for sheet, count in zip(sheets, found, strict=True) if count == max(found)]
    if len(best) > 1:
        names = listing(sheet.name for sheet in best)
        raise FairbanditError(f"{file} holds several sheets. Set `member` to one of {names}.")
    return best[0]


def _top(sheet: CalamineSheet) -> list[Fields]:
    return [[_text(value) for value in values] for values in sheet.to_python(nrows=TOP)]


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _typed(column: Column, body: Sequence[Sequence[Any]], found: HeaderMatch, key: str) -> Column:
    """`column`, knowing which of its cells are numbers and not text that looks like one."""
    values = {values[found.positions[key]] for values in body}
    numbers = [_text(value) for value in values if isinstance(value, float)]
    return replace(column, cells=replace(column.cells, typed=among(column.cells.texts, numbers)))
