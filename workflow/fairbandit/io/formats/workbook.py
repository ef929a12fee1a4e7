"""Spreadsheets: xlsx, and whatever else calamine reads."""

from python_calamine import CalamineError, CalamineWorkbook

from fairbandit.errors import FairbanditError, listing
from fairbandit.io.formats.cells import STORED
from fairbandit.io.formats.collector import TOP, Collector, best_header
from fairbandit.io.formats.delimited import read_records
from fairbandit.io.formats.unpack import OpenFile, damaged, named_by


def read_workbook(file: OpenFile, into: Collector) -> str:
    """Of several sheets, the only one with the most wanted columns, read as delimited text is."""
    try:
        book = CalamineWorkbook.from_filelike(file.stream)
        named = map(book.get_sheet_by_name, named_by(file, book.sheet_names, into.cautions))
        sheets = [sheet for sheet in named if sheet.start is not None]
    except CalamineError as error:
        cure = "If it has a password, save it without one."
        raise FairbanditError(f"{damaged(file.name, error)} {cure}") from None
    if not sheets:
        return "empty"
    tops = ([list(map(str, row)) for row in sheet.to_python(nrows=TOP)] for sheet in sheets)
    found = [best_header(top, into.wanted)[1] for top in tops]
    sheet, *others = (one for one, count in zip(sheets, found, strict=True) if count == max(found))
    if others:
        names = listing(one.name for one in (sheet, *others))
        raise FairbanditError(f"{file.name} holds several sheets. Set `member` to one of {names}.")
    rows = sheet.to_python(nrows=int(min(into.most_rows + TOP, sheet.height)))
    text = "\n" * (sheet.start or [0])[0] + "".join(",".join(map(_field, r)) + "\n" for r in rows)
    into.continental = True  # Numbers that a spreadsheet kept as text are often another country's.
    header = read_records(iter([text]), ",", f"{file.name} (sheet {sheet.name!r})", "row", into)
    return f"workbook, sheet {sheet.name!r}, {header}"


def _field(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0") + STORED
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return '"' + text.replace('"', '""').replace("\r\n", "\r").replace("\n", "\r") + '"'
