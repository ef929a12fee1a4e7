"""Spreadsheets: xlsx, and whatever else calamine reads.

calamine gives an empty cell for two things that are not empty to someone who opens the file: all
but the first of some merged cells, and a formula whose value was never calculated. Both are put
right here, and the sheet is then read as delimited text is.
"""

import re
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from fairbandit.errors import FairbanditError, listing
from fairbandit.io.formats.cells import STORED, UNCALCULATED
from fairbandit.io.formats.collector import TOP, Collector, best_header
from fairbandit.io.formats.delimited import read_records
from fairbandit.io.formats.unpack import OpenFile, damaged, named_by

Rows = list[list[object]]
Cell = tuple[int, int]  # Its row and its column, from 0.

_FORMULA = re.compile(
    rb"<(?:\w+:)?c (?P<attributes>[^>]*)>\s*<(?:\w+:)?f\b[^>]*?(?:/>|>[^<]*<[^>]*>)\s*"
    rb"(?:<(?:\w+:)?v\b[^>/]*>(?P<value>[^<]*))?"
)
_ODS_MERGE = re.compile(rb'number-rows-spanned="(?!1")')


def read_workbook(file: OpenFile, into: Collector) -> str:
    """Collect the rows of the sheet that has the most wanted columns, and say which one that is."""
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
    # Such as another month, in which one column has another name.
    if near := [one.name for one, n in zip(sheets, found, strict=True) if n == max(found) - 1 > 1]:
        into.cautions.add(
            f"Only the sheet {sheet.name!r} of {file.name} is read. {listing(near)} is left out, "
            f"though it lacks just one of the columns. If that is right, set `member` to "
            f"{sheet.name!r}. If not, put all of the rows on one sheet."
        )
    rows = _rows_as_shown(file, sheet, into)
    text = "\n" * (sheet.start or [0])[0] + "".join(",".join(map(_field, r)) + "\n" for r in rows)
    into.continental = True  # Numbers that a spreadsheet kept as text are often another country's.
    header = read_records(iter([text]), ",", f"{file.name} (sheet {sheet.name!r})", "row", into)
    return f"workbook, sheet {sheet.name!r}, {header}"


def _rows_as_shown(file: OpenFile, sheet: CalamineSheet, into: Collector) -> Rows:
    """The sheet's rows from its first filled cell on, as a spreadsheet program would show them."""
    most = into.most_rows + TOP
    rows: Rows = [list(row) for row in sheet.to_python(nrows=int(min(most, sheet.height)))]
    top, left = sheet.start or (0, 0)
    if zipfile.is_zipfile(file.stream):
        parts = zipfile.ZipFile(file.stream)
        for row, column in _uncalculated(parts, sheet.name):
            if 0 <= row - top < most and 0 <= column - left < sheet.width:
                rows += ([""] * sheet.width for _ in range(row - top + 1 - len(rows)))
                rows[row - top][column - left] = UNCALCULATED
        if "content.xml" in parts.namelist() and _ODS_MERGE.search(parts.read("content.xml")):
            into.cautions.add(
                f"{file.name} has merged cells. In this format, all but the first of them are read "
                "as empty. Save it as xlsx, where they are filled in."
            )
    header = best_header([list(map(str, row)) for row in rows[:TOP]], into.wanted)[0]
    for (row, column), (last_row, last_column) in sheet.merged_cell_ranges or ():
        if row >= top and column >= left:
            _fill(rows, (row - top, column - left), (last_row - top, last_column - left), header)
    return rows


def _fill(rows: Rows, first: Cell, last: Cell, header: int) -> None:
    """Give merged cells the value of the first one, unless they hold a title or a note."""
    covered, columns = rows[first[0] : last[0] + 1], range(first[1], last[1] + 1)
    if not covered or first[1] >= len(covered[0]):
        return
    if not any(cell != "" for row in covered for at, cell in enumerate(row) if at not in columns):
        return
    if first[0] <= header:  # A name that spans two columns is not the name of both.
        columns = columns[:1]
    for row in covered:
        for at in columns[: len(row) - first[1]]:
            if row[at] == "":
                row[at] = covered[0][first[1]]


def _uncalculated(parts: zipfile.ZipFile, sheet: str) -> list[Cell]:
    """The cells of an xlsx sheet that hold a formula, but not its value."""
    if "xl/workbook.xml" not in parts.namelist():
        return []
    book = parts.read("xl/workbook.xml")
    content = parts.read(_part_of(parts, book, sheet))
    if not re.search(rb"[<:]f[ >/]", content):  # Far quicker than looking at each cell.
        return []
    values = dict(_formulas(content))
    # XlsxWriter stores 0 for every formula, and asks for all of them to be calculated on opening.
    is_pending = re.search(rb'fullCalcOnLoad="(1|true)"', book) and {*values.values()} == {b"0"}
    lacking = {cell for cell, value in values.items() if value is None or is_pending}
    # A lone formula in the last row is the total of its column, and no cell of the data.
    last = max(map(int, re.findall(rb'<(?:\w+:)?row r="(\d+)"', content)), default=0) - 1
    return [(row, at) for row, at in lacking if row != last or (row - 1, at) in values]


def _part_of(parts: zipfile.ZipFile, book: bytes, sheet: str) -> str:
    """The member of an xlsx file that holds `sheet`."""
    entry = next(x for x in ElementTree.fromstring(book).iter() if _is_sheet(x, sheet))
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
    target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
    path = str(PurePosixPath("/xl", target.removeprefix("xl/"))).lstrip("/")
    return next(name for name in parts.namelist() if name.lower() == path.lower())


def _is_sheet(element: ElementTree.Element, name: str) -> bool:
    return element.tag.endswith("}sheet") and element.get("name") == name


def _formulas(content: bytes) -> Iterator[tuple[Cell, bytes | None]]:
    """Each cell that holds a formula, with its stored value. An empty text is a value too."""
    for found in _FORMULA.finditer(content):
        if place := re.search(rb'\br="([A-Z]+)(\d+)"', found["attributes"]):
            column = sum((x - ord("A") + 1) * 26**i for i, x in enumerate(reversed(place[1])))
            is_text = b't="str"' in found["attributes"]
            yield (int(place[2]) - 1, column - 1), found["value"] or (b"" if is_text else None)


def _field(value: object) -> str:
    if isinstance(value, float):
        return str(value).removesuffix(".0") + STORED
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return '"' + text.replace('"', '""').replace("\r\n", "\r").replace("\n", "\r") + '"'
