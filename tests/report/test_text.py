import csv
import math

import pytest

from fairbandit.catalogue import BUILT_IN
from fairbandit.io.results import write_csv
from fairbandit.paths import slug
from fairbandit.report import text
from fairbandit.report.paper.tables import theorem_1, theorem_3
from fairbandit.report.style import look
from fairbandit.report.table import Table, as_markdown


def test_a_spreadsheet_gets_no_formula_and_keeps_its_numbers(tmp_path):
    cells = ["=1+1", "+x", "-x", "@x", " =x", "\tx", ">=7.5", "-1.5", -1.5, "$1,000", "東京"]
    write_csv(path := tmp_path / "table.csv", [{"=name": cell} for cell in cells])
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == [*(f"'{cell}" for cell in ["=name", *cells[:6]]), *map(str, cells[6:])]


def test_markdown_keeps_its_columns_and_gets_no_markup():
    table = Table("Caption", ("a|b", "<b>"), (("*x* [y](z)", "$1\n& `2`"),))
    assert as_markdown(table).splitlines()[2:] == [
        r"| a\|b | &lt;b&gt; |",
        "| :-- | --: |",
        r"| \*x\* \[y\](z) | \$1 &amp; \`2\` |",
    ]


def test_any_names_give_safe_and_different_file_names():
    names = ["a", "A", "../a", "a/", "..", "", "東京", "大阪", "a b", "a-b", "x" * 300, "-rf"]
    slugs = [slug(name) for name in names]
    assert len({name.casefold() for name in slugs}) == len(names)
    assert all(name.isascii() and name[0] not in ".-" and len(name) <= 60 for name in slugs)
    assert not set("".join(slugs)) & set("/\\ ")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (text.number(0.0072917), "0.00729"),
        (text.number(12345.6), "12,346"),
        (text.number(-1e-12), "0"),
        (text.number(math.nan), "–"),
        (text.plus_minus(283.84, 285.5), "283.8 ± 1.7"),
        (text.plus_minus(5000, 5000), "5,000"),
        (text.plus_minus(3.5, math.nan), "3.5"),
        (text.percent(0.0004), "under 0.1%"),
    ],
)
def test_numbers_for_readers(written, expected):
    assert written == expected


def test_no_two_built_in_policies_look_alike_even_without_colour():
    assert len({look(name)["marker"] for name in BUILT_IN}) == len(BUILT_IN)
    assert look("f-ts-warm")["color"] == look("f-ts")["color"]
    assert look("f-ts-warm") != look("f-ts")


def test_the_theorems_bounds_as_worked_out_by_hand():
    """ln 5000 = 8.5172, and ln(5000 / 48) = 4.6460."""
    assert theorem_1(12, 5000)[0] == pytest.approx(714.86 * 8.5172 + 5718.9, rel=1e-4)
    assert theorem_3(12, 5000, 0.2) == pytest.approx((11 * (1493.3 + 1408.7), 0.9904), rel=1e-4)


def test_backticks_become_code_but_in_a_users_own_label():
    sentence = "Set `a<b` for <i>`rm`</i>."
    assert text.html(sentence).count("<code>") == 2
    assert text.html(sentence, ["<i>`rm`</i>"]) == (
        "Set <code>a&lt;b</code> for &lt;i&gt;`rm`&lt;/i&gt;."
    )
