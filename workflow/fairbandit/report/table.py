"""A table for readers, written as Markdown and LaTeX. The page renders the same object as HTML."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairbandit.io.atomic import write_text
from fairbandit.io.results import Columns, write_csv
from fairbandit.report.text import latex, markdown

# \begin{document} makes \@nodocument a no-op, which tells a file that it is an \input.
_LATEX = r"""% Compiles alone, and works with \input{{...}} and the packages graphicx and longtable.
\expandafter\ifx\csname @nodocument\endcsname\relax
\def\fairbanditalone#1{{}}\else\def\fairbanditalone#1{{#1}}\fi
\fairbanditalone{{\documentclass{{article}}
\usepackage[margin=2cm]{{geometry}}
\usepackage{{graphicx,longtable,iftex}}
\ifPDFTeX\usepackage[T1]{{fontenc}}\IfFileExists{{lmodern.sty}}{{\usepackage{{lmodern}}}}{{}}\fi
{undeclared}\begin{{document}}}}
{body}
\fairbanditalone{{\end{{document}}}}
"""
_ROWS_ON_A_PAGE = 40


@dataclass(frozen=True)
class Table:
    """Plain text throughout. A row with a single cell is a heading for the rows below it."""

    caption: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1  # How many leading columns hold text; the others hold numbers.


def write_table(paths: Iterable[Path], table: Table, data: Sequence[Columns]) -> None:
    """Write the table for readers, and its `data` as CSV. `paths` end in .csv, .md and .tex."""
    path_of = {path.suffix: path for path in paths}
    write_csv(path_of[".csv"], data, () if data else table.header)
    write_text(path_of[".md"], as_markdown(table))
    write_text(path_of[".tex"], as_latex(table, _label(path_of[".tex"])))


def _label(path: Path) -> str:
    """Such as `tab:table1` for one of the paper's tables, and `tab:job-ads-summary`."""
    name = path.stem if path.parent.name == "paper" else f"{path.parent.name}-{path.stem}"
    return "tab:" + re.sub("[^A-Za-z0-9]+", "-", name)


def as_latex(table: Table, label: str = "tab:table") -> str:
    """A LaTeX file that compiles alone, and can also be included in a document."""
    body = _latex(table, label)
    # pdfLaTeX stops at a character outside Latin scripts; this shows its code point instead.
    foreign = sorted({ord(character) for character in body if ord(character) > 0x17F})
    declared = "".join(
        rf"\DeclareUnicodeCharacter{{{code:04X}}}{{[U+{code:04X}]}}" for code in foreign
    )
    return _LATEX.format(body=body, undeclared=f"\\ifPDFTeX{declared}\\fi\n" if foreign else "")


def as_markdown(table: Table) -> str:
    """The caption, and then the table in GitHub's Markdown."""

    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join([*cells, *[''] * (len(table.header) - len(cells))])} |"

    rule = [":--" if i < table.labels else "--:" for i in range(len(table.header))]
    rows = [
        [f"**{markdown(row[0])}**"] if len(row) == 1 else list(map(markdown, row))
        for row in table.rows
    ]
    return "\n".join(
        [
            markdown(table.caption),
            "",
            *map(line, [list(map(markdown, table.header)), rule, *rows]),
            "",
        ]
    )


def _latex(table: Table, label: str) -> str:
    width = len(table.header)
    lines = [r"\hline", " & ".join(map(latex, table.header)) + r" \\", r"\hline"]
    head = len(lines)
    for row in table.rows:
        if len(row) == 1:
            lines.append(
                rf"\multicolumn{{{width}}}{{l}}{{\rule{{0pt}}{{3ex}}\emph{{{latex(row[0])}}}}} \\"
            )
        else:
            lines.append(" & ".join(map(latex, row)) + r" \\")
    columns = "l" * table.labels + "r" * (width - table.labels)
    caption = rf"\caption{{{latex(table.caption)}}}\label{{{label}}}"
    if len(table.rows) > _ROWS_ON_A_PAGE:
        lines.insert(head, r"\endhead")
        opening = (
            r"{\scriptsize\setlength{\tabcolsep}{4pt}"
            rf"\begin{{longtable}}{{{columns}}}{caption} \\"
        )
        return "\n".join([opening, *lines, r"\hline", r"\end{longtable}}"])
    return "\n".join(
        [
            rf"\begin{{table}}[htbp]\centering{caption}\medskip",
            rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{\begin{{tabular}}{{{columns}}}",
            *lines,
            r"\hline",
            r"\end{tabular}}\end{table}",
        ]
    )
