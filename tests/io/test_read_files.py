"""One small table, saved in many ways, reads the same or is refused with the cause."""

import bz2
import csv
import gzip
import io
import lzma
import random
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from fairbandit import limits
from fairbandit.errors import FairbanditError
from fairbandit.io.formats import unpack
from fairbandit.io.read import read_table
from fairbandit.io.table import Layout, Numbers, Wanted

NAMES = ("age", "home town", "score", "note")
ROWS = [
    [39, "Zürich", 0.5, "a"],
    [50, "New York", 1.125, "b"],
    [28, None, -2.25, "c"],
    [None, "Zürich", 1200.0, "d"],
]
WANTED = {
    "age": Wanted(("years", "age"), "numbers"),
    "town": Wanted(("home town",), "labels"),
    "score": Wanted(("score",), "either"),
}
EXPECTED = {key: [row[at] for row in ROWS] for at, key in enumerate(WANTED)}
HEADER = "age,home town,score,note\n"
BODY = "39,Zürich,0.5,a\n50,New York,1.125,b\n28,?,-2.25,c\n,Zürich,1200,d\n"
CSV = HEADER + BODY


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(columns):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def values(table):
    return {
        key: [None if np.isnan(value) else value for value in column.values.tolist()]
        if isinstance(column, Numbers)
        else [None if code < 0 else column.labels[code] for code in column.codes]
        for key, column in table.columns.items()
    }


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=WANTED, most_rows=np.inf, **layout):
        path = tmp_path / "data.bin"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, wanted, Layout(**layout), most_rows)

    return read


def quoted(text, delimiter):
    rows = (line.split(",") for line in text.splitlines())
    return "\n".join(delimiter.join(f'"{cell}"' for cell in row) for row in rows)


TEXT_FORMS = {
    "plain": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t").replace(".", ","),
    "pipes": lambda text: text.replace(",", " | "),
    "comma and space": lambda text: text.replace(",", ", "),
    "padded quotes": lambda text: quoted(text, ", "),
    "spaces": lambda text: quoted(text, "   "),
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF, no last": lambda text: text.replace("\n", "\r\n").rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\n,,,\n  \n,,,,,,\n"),
    "title": lambda text: "People by age and score\nAge, as of May\n\n" + text,
    "padded title": lambda text: "Age,,,\n,,,\n" + text,
    "comment": lambda text: "|1x3 Cross validator\n# age, score\n" + text,
    "sep": lambda text: "sep=:\n" + text.replace(",", ":"),
    "trailing delimiter": lambda text: text.replace("\n", ",\n"),
    "quoted line break": lambda text: text.replace(",b\n", ',"b\n1,2,3,""4"""\n'),
    "quote inside a field": lambda text: text.replace(",b\n", ',5" disk\n'),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16-LE": lambda text: text.encode("utf-16-le"),
    "UTF-16-BE": lambda text: text.encode("utf-16-be"),
    "cp1252": lambda text: text.encode("cp1252"),
    "gzip": lambda text: gzip.compress(text.encode("cp1252")),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zip": lambda text: zipped({"d/": "", "d/a.csv": text, "__MACOSX/d/._a.csv": "x"}),
}


@pytest.mark.parametrize("form", TEXT_FORMS)
@pytest.mark.parametrize(
    ("text", "columns"),
    [(CSV, ()), (CSV, NAMES[::-1]), (BODY, NAMES)],
    ids=["header", "both", "none"],
)
def test_text_forms(read, form, text, columns):
    table = read(TEXT_FORMS[form](text), columns=columns)
    assert (values(table), table.rows, table.dropped) == (EXPECTED, 4, {})


COLUMNS = {name: [row[at] for row in ROWS] for at, name in enumerate(NAMES)}
OTHER_FORMS = {
    "loose names": " AGE\u00a0,Home_Town,Score ,note\n" + BODY,
    "commented header": "# " + CSV,
    "repeated header": CSV.replace("28,", "\ufeff" + HEADER.upper() + "28,"),
    "delimiter after rows only": HEADER + BODY.replace("\n", ",\n"),
    "delimiter after header only": HEADER.replace("\n", ",\n") + BODY,
    "numbered columns": "0,1,2,3\n" + BODY,
    "Parquet": parquet(COLUMNS),
    "Parquet, categories": parquet(
        {k: pa.array(v).dictionary_encode() for k, v in COLUMNS.items()}
    ),
    "Parquet, numbered": parquet({str(at): column for at, column in enumerate(COLUMNS.values())}),
    "Parquet in gzip": gzip.compress(parquet(COLUMNS)),
    "xlsx": workbook(notes=[["About"]], data=[[], ["Title"], [], NAMES, *ROWS[:2], [], *ROWS[2:]]),
    "xlsx, no header": workbook(data=[[None, *row] for row in [["Title"], *ROWS]]),
    "xlsx in zip": zipped({"a.xlsx": workbook(data=[NAMES, *ROWS])}),
}


@pytest.mark.parametrize("form", OTHER_FORMS)
def test_other_forms(read, form):
    table = read(OTHER_FORMS[form], columns=NAMES)
    assert (values(table), table.rows, table.dropped) == (EXPECTED, 4, {})


def test_says_what_it_found(read):
    assert read(gzip.compress(("Title\n\n" + CSV.replace(",", ";")).encode())).form == (
        "UTF-8 text, ';' between fields, header on line 3, in gzip"
    )


def test_aligned_columns(read):
    table = read("  7  Bern\t0.5  \n 12  Oslo  10.5\n", columns=NAMES[:3])
    assert values(table) == {"age": [7, 12], "town": ["Bern", "Oslo"], "score": [0.5, 10.5]}


def test_one_column(read):
    assert values(read("score\n1,5\n2\n3,25\n", {"x": WANTED["score"]})) == {"x": [1.5, 2, 3.25]}
    table = read("home town\nNew York\nSan Jose\n", {"x": WANTED["town"]})
    assert values(table) == {"x": ["New York", "San Jose"]}


def test_one_column_under_two_keys(read):
    table = read(CSV, {"n": WANTED["age"], "l": Wanted(("age",), "labels")})
    assert values(table) == {"n": [39, 50, 28, None], "l": ["39", "50", "28", None]}


def test_an_exact_name_wins(read):
    assert values(read("Age,age\n1,2\n", {"age": WANTED["age"]})) == {"age": [2]}


def test_a_label_like_a_name_is_no_header(read):
    table = read("1,score,2\n3,age,4\n", columns=NAMES[:3])
    assert values(table) == {"age": [1, 3], "town": ["score", "age"], "score": [2, 4]}


def test_a_first_row_with_listed_missing_values_is_no_header(read):
    table = read("x,Bern,x\n3,Oslo,4\n5,Oslo,6\n", columns=NAMES[:3], missing=("x",))
    assert values(table)["age"] == [None, 3, 5]


@pytest.mark.parametrize("member", ["crawl/1.txt", "*/1.txt", "1.TXT", "1.*"])
def test_member(read, member):
    archive = zipped({"crawl/1.txt": CSV, "crawl/11.txt": "other"})
    assert values(read(archive, member=member)) == EXPECTED
    assert values(read(CSV, member=member)) == EXPECTED


def test_member_picks_a_sheet(read):
    assert read(workbook(a=[NAMES, *ROWS], b=[NAMES, ROWS[0]]), member="B").rows == 1


def test_the_only_file_of_a_zip_is_read_whatever_the_member(read, caplog):
    assert values(read(zipped({"mine.csv": CSV}), member="*/1.txt")) == EXPECTED
    assert "'mine.csv'" in caplog.text


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        ("cp1252", ["Besançon", "São Paulo", "Gießen"]),
        ("cp1250", ["Białystok", "Łódź", "Częstochowa", "Gdańsk", "Elbląg", "Wrocław"]),
        ("cp1251", ["Москва", "Новосибирск", "Екатеринбург", "Нижний Новгород"]),
        ("cp932", ["東京都", "さいたま市", "おおさか", "カタカナの町"]),
    ],
)
def test_code_pages_that_show_late(read, encoding, towns):
    text = HEADER + "1,Bern,2,x\n" * 40_000 + "".join(f"1,{town},2,x\n" for town in towns)
    table = read(text.encode(encoding))
    assert (table.rows, set(table.columns["town"].labels)) == (
        40_000 + len(towns),
        {"Bern", *towns},
    )


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_numbers_in_utf_16_without_a_mark(read, encoding):
    table = read(('"age"\t"id"\n' + '"25"\t"729"\n' * 30).encode(encoding), {"x": WANTED["age"]})
    assert (values(table), table.cautions) == ({"x": [25] * 30}, [])


def test_a_code_page_is_named_unless_the_study_gives_it(read):
    content = (HEADER + "1,Kadın,2,x\n2,Erkek,3,y\n" * 20).encode("cp1254")
    assert "is read as windows-1254" in read(content).cautions[0]
    assert read(content).columns["town"].labels == ("Erkek", "Kadın")
    assert read(content, encoding="cp1252").columns["town"].labels == ("Erkek", "Kadýn")
    assert not read(content, encoding="cp1254").cautions


def test_stray_quotes_that_pair_up_are_reported(read):
    (caution,) = read(CSV.replace(",a", ',"a').replace(",d", ',d"')).cautions
    assert "quotes around lines that look like rows" in caution


def test_given_encoding_and_delimiter(read):
    table = read(CSV.replace(",", "~").encode("cp850"), encoding="cp850", delimiter="~")
    assert values(table) == EXPECTED


def test_broken_rows_are_counted(read):
    table = read(CSV.replace("28,", "1,Paris, Texas,2,x\n7\n8,Rome,1\n28,"))
    assert values(table) == EXPECTED
    assert table.dropped == {"too many fields": 1, "too few fields": 2}


def test_ragged_rows_without_a_header(read):
    table = read(BODY.replace(",b\n", ",b,c,d\nlone\n").replace(",c\n", "\n"), columns=NAMES)
    assert (values(table), table.dropped) == (EXPECTED, {"too few fields": 1})


def test_a_row_whose_wanted_cells_are_empty_is_a_row(read):
    assert read(CSV + ",,,e\n,,,\n").rows == 5


def test_a_last_row_of_totals_is_dropped(read):
    for content in CSV + "Total,,1199.4,\n\n", workbook(a=[NAMES, *ROWS, ["Total", None, 1199.4]]):
        table = read(content)
        assert (values(table), table.dropped) == (EXPECTED, {"a last row of totals": 1})


@pytest.mark.parametrize("brands", [["Total", "Shell"], ["Total", "Shell", "Total"]])
def test_total_can_be_a_label(read, brands):
    text = "brand,x\n" + "".join(f"{brand},1\n" for brand in brands)
    assert values(read(text, {"brand": Wanted(("brand",), "labels")})) == {"brand": brands}


@pytest.mark.parametrize("block", [1, 50, 700, 10**6])
@pytest.mark.parametrize("header", [True, False])
def test_rows_and_their_order_do_not_depend_on_the_blocks(read, monkeypatch, block, header):
    monkeypatch.setattr(unpack, "BLOCK", block)
    chance, buffer = random.Random(block), io.StringIO()
    towns = ["Bern"] * 30 + ["a,b", 'a "b"', "a\nb", 'a,\n\n"', 'a, "b']
    full = [[n, chance.choice(towns), n / 4, "x", "y"] for n in range(400)]
    rows = full[:5] + [row[: chance.choice([0, 2, 3, 5] + [4] * 12)] for row in full[5:]]
    rows[:5] = [row[:4] for row in rows[:5]]
    csv.writer(buffer).writerows([NAMES] * header + rows)
    kept = [row for row in rows if len(row) in ((4,) if header else (3, 4, 5))]
    table = read(buffer.getvalue(), columns=NAMES)
    assert values(table) == {key: [row[at] for row in kept] for at, key in enumerate(WANTED)}
    assert sum(table.dropped.values()) == sum(map(bool, rows)) - len(kept)


def test_reading_can_stop_before_a_fault(read, monkeypatch):
    monkeypatch.setattr(unpack, "BLOCK", 1_000)
    many = [[n, "Bern", 1, "x"] for n in range(1_000)] + [["oops", "Bern", 1, "x"]]
    text = HEADER + "".join(",".join(map(str, row)) + "\n" for row in many)
    columns = {name: [str(row[at]) for row in many] for at, name in enumerate(NAMES)}
    for content in text, workbook(a=[NAMES, *many]), parquet(columns):
        table = read(content, most_rows=300)
        assert 300 <= table.rows < 600
        assert values(table)["age"] == list(range(table.rows))


def test_stored_numbers_are_not_subject_to_decimal(read):
    score = {"x": WANTED["score"]}
    book = workbook(a=[["score"], [1.125], ["2,5"], ["1.000"]])
    assert values(read(book, score, decimal=",")) == {"x": [1.125, 2.5, 1000]}
    assert values(read(parquet({"score": [1.125]}), score, decimal=",")) == {"x": [1.125]}


def test_stored_numbers_and_booleans(read):
    wanted = {"a": Wanted(("a",), "labels"), "b": Wanted(("b",), "numbers")}
    for content in (
        parquet({"a": [1.0, 2.5, 1e12, float("nan")], "b": [True, False, None, True]}),
        workbook(s=[["a", "b"], [1, True], [2.5, False], [1e12, None], [None, True]]),
    ):
        assert values(read(content, wanted)) == {
            "a": ["1", "2.5", "1000000000000", None],
            "b": [1, 0, None, 1],
        }


def encrypted(archive):
    flags = archive.index(b"PK\x01\x02") + 8
    return archive[:flags] + b"\x01" + archive[flags + 1 :]


REFUSALS = {
    "empty": (b"", {}, "is empty"),
    "blank": ("\ufeff\n ,,\n", {}, "is empty"),
    "empty in gzip": (gzip.compress(b""), {}, "is empty"),
    "empty workbook": (workbook(), {}, "is empty"),
    "empty zip": (zipped({}), {}, "without files"),
    "header only": (HEADER, {"columns": NAMES}, "header but no rows"),
    "empty Parquet": (parquet({name: [] for name in NAMES}), {}, "no rows"),
    "web page": ("\n<!DOCTYPE html>\n<html></html>", {}, "web page"),
    "JSON": ('[{"age": 1}]', {}, "is JSON"),
    "binary": (random.Random(0).randbytes(5_000), {}, "is not text"),
    "cut gzip": (gzip.compress(CSV.encode())[:-9], {}, "cut short"),
    "cut zip": (zipped({"a": CSV})[:-30], {}, "cut short"),
    "cut xlsx": (workbook(a=ROWS)[:-300], {}, "cut short"),
    "cut Parquet": (parquet(COLUMNS)[:-30], {}, "cut short"),
    "encrypted": (encrypted(zipped({"a": CSV})), {}, "encrypted"),
    "two files": (zipped({"a": CSV, "b": CSV}), {}, "`member` to one of 'a', 'b'"),
    "no such member": (zipped({"a": CSV, "b": CSV}), {"member": "c"}, "nothing named 'c'"),
    "two sheets": (workbook(a=[NAMES], b=[NAMES]), {}, "`member` to one of 'a', 'b'"),
    "misspelt": (CSV.replace("score", "scores"), {"columns": NAMES}, "Did you mean 'scores'?"),
    "other names": ("Alter,Ort,Wert,x\n" + BODY, {"columns": NAMES}, "no column 'years' or 'age'"),
    "twice": (CSV.replace("note", "score"), {}, "'score' more than once (columns 3 and 4)"),
    "no header": (BODY, {}, "`columns`"),
    "not in columns": (BODY, {"columns": NAMES[:2]}, "`columns` has no column 'score'"),
    "too narrow": ("1,2\n3,4\n", {"columns": NAMES}, "with 2 fields in place of 3"),
    "row names": (HEADER + "r1,1,a,2,b\nr2,1,a,2,b\n", {}, "with 5 fields in place of 4"),
    "reordered": (CSV + "score,home town,age,note\n" + BODY, {}, "line 6: a second header"),
    "open quote": (CSV.replace(",b", ',"b'), {}, "line 3: a quote"),
    "open last quote": (CSV.replace(",d", ',"d'), {}, "line 5: a quote"),
    "two stray quotes": (CSV.replace(",b", ',"b').replace(",d", ',"d'), {}, "line 3: a quote"),
    "wrong encoding": (CSV.encode("cp1252"), {"encoding": "utf-8"}, "is not utf-8. Set `encoding`"),
    "no such encoding": (CSV, {"encoding": "utf-9"}, "not an encoding"),
    "bad delimiter": (CSV, {"delimiter": "::"}, "Set `delimiter`"),
    "line of a bad cell": (
        "Title\n" + CSV.replace(",a", ',"a\n"\n').replace("28", "old"),
        {},
        "column 'age', line 7: 'old' is not a number",
    ),
    "row of a bad cell": (workbook(a=[[], NAMES, *ROWS, ["old"]]), {}, "row 7: 'old'"),
    "infinite": (parquet(COLUMNS | {"age": [1, np.inf, 2, 3]}), {}, "row 2: 'inf' is not finite"),
    "text in a workbook": (workbook(a=[NAMES, ["1.234"]]), {}, "Set `decimal`"),
    "commas elsewhere": ("age\thome town\tscore\n1.234\tBern\t0,125\n", {}, "Set `decimal`"),
    "nested": (parquet(COLUMNS | {"age": [[1]] * 4}), {}, "lists or records"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals(read, case):
    content, layout, complaint = REFUSALS[case]
    with pytest.raises(FairbanditError, match=r"^\S*data\.bin[^\n]*$") as caught:
        read(content, **layout)
    assert complaint in str(caught.value)


def test_no_file(tmp_path):
    with pytest.raises(FairbanditError, match="does not exist"):
        read_table(tmp_path / "absent.csv", WANTED)
    with pytest.raises(FairbanditError, match="is a folder without files"):
        read_table(tmp_path, WANTED)


@pytest.mark.parametrize("form", ["zip", "gzip"])
def test_the_limit_on_unpacked_size(read, monkeypatch, form):
    monkeypatch.setattr(limits, "UNPACKED", limits.UNPACKED._replace(most=20_000))
    assert read(TEXT_FORMS[form](CSV + BODY * 200)).rows == 804
    with pytest.raises(FairbanditError, match="bytes when unpacked; the limit is 20,000"):
        read(TEXT_FORMS[form](CSV + BODY * 400))


def test_text_needs_no_slow_imports(tmp_path):
    (tmp_path / "a.csv").write_text("a;b\n1,5;x\n")
    script = """
import pathlib, sys
from fairbandit.io.read import read_table
from fairbandit.io.table import Wanted
read_table(pathlib.Path(sys.argv[1]), {name: Wanted((name,), "either") for name in "ab"})
assert not {"pandas", "python_calamine", "chardet", "requests"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.csv"], check=True)
