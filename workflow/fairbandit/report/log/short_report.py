"""The short report: a log's answer as one page to forward, which prints on two sheets."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from unicodedata import east_asian_width

from fairbandit import __version__
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.report.log.brief import Brief
from fairbandit.report.templates import rendered

# In points, within the margins that short.html sets: the width of A4, and the height of Letter.
_WIDTH, _HEIGHT = 510, 707
_LINE = 1.35  # The height of a printed line, in units of the type size.
# Measured, in the same units: the room that a letter takes in a paragraph of DejaVu Sans, which is
# wider than the other systems' default fonts.
_LETTER = 0.57
_SIZES = [quarter / 4 for quarter in range(42, 19, -1)]  # From 10.5 points down to 5.
_SMALL, _FEW_ROWS = 8.5, 4  # Rather than go below that size, the charts are cut to so many rows.


def check_destination(path: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse a path that a page cannot be written to, or that is one of the files to be read."""
    try:
        if path.exists() and any(Path(file).exists() and path.samefile(file) for file in inputs):
            raise FairbanditError(
                f"{path} is one of the files to read. Name another for the report."
            )
        if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
            raise FairbanditError(
                f"the report is a web page, so name a file such as report.html, not {str(path)!r}"
                f"{', which is a folder' * path.is_dir()}. For a PDF, print the page."
            )
        folder = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise FairbanditError(f"{path} cannot be written: {error.strerror}.") from None


def write_report(path: Path, briefs: Sequence[Brief]) -> None:
    """Write one page for these logs. In print, each starts on a new sheet."""
    labels = [label for brief in briefs for label in brief.labels]
    write_text(
        path, rendered("short.html", labels, briefs=[*map(_fitted, briefs)], version=__version__)
    )


def _fitted(brief: Brief) -> tuple[Brief, float]:
    """The brief to print, and the largest type in which it fits two sheets. No sentence is cut."""
    if not _fits(brief, _SMALL):
        brief = replace(brief, chart_rows=_FEW_ROWS)
    return brief, next((size for size in _SIZES if _fits(brief, size)), _SIZES[-1])


def _fits(brief: Brief, size: float) -> bool:
    """Lay the page out roughly, in lines, with the proportions that brief.css gives its parts."""

    def lines(text: str, share: float = 1.0, scale: float = 1.0) -> float:
        letters = sum(1 + (east_asian_width(letter) in "WF") for letter in text)
        return scale * math.ceil(letters * _LETTER * size * scale / (_WIDTH * share))

    opening = lines(brief.title, scale=1.7) + lines(brief.study.description or "") + 2
    opening += lines(brief.heading, 0.8, 1.25) + lines(f"{brief.lead} {brief.overflow}", 0.95) + 3
    warnings = sum(lines(text, 0.94) + 0.2 for text in brief.warnings) + 2.5 * bool(brief.warnings)
    warnings += lines(brief.arm_defined)
    table = lines(brief.table.caption, scale=0.88) + 5
    longest = [max(map(len, column)) + 12 for column in zip(*brief.table.rows, strict=True)]
    shares = [0.85 * letters / sum(longest) for letters in longest]  # As a browser shares them out.
    table += sum(max(map(lines, row, shares)) + 0.4 for row in brief.table.rows)
    charts = [
        lines(chart.caption, scale=0.88)
        + 4
        + sum(
            max(lines(m.label, 0.31, 0.92) + lines(m.note, 0.31, 0.8), lines(m.text, 0.21, 0.92))
            + 0.3
            for m in chart.marks
        )
        for chart in brief.charts
    ]
    closing = lines(brief.assumptions) + 5
    sheet, used = _HEIGHT / (_LINE * size), opening + warnings
    for block in (table, *charts):  # These move whole to the next sheet.
        used = (sheet if used < sheet < used + block else used) + block
    return used + closing <= 2 * sheet
