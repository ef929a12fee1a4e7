"""Tables as companies keep them: many files, JSON Lines, typed columns, DataFrames."""

import gzip
import io
import json
import uuid
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from fairbandit.errors import FairbanditError
from fairbandit.io.formats import unpack
from fairbandit.io.read import read_table, read_whole
from fairbandit.io.table import Layout, Numbers, Wanted

IDS = [1234567890123456781, 1234567890123456782]
FRAME = pd.DataFrame(
    {
        "day": [1, 1, 2, 2, 2, 3],
        "shop": IDS * 3,
        "town": ["Köln", None, "a, b", 'a "b"', "Köln", "Bern"],
        "spend": [0.1, 1.234, None, 1e-7, 1200.0, -2.5],
    }
)
WANTED = {name: Wanted((name,), "either") for name in FRAME}
EXPECTED = FRAME.assign(shop=FRAME.shop.astype(str)).astype(object).where(FRAME.notna(), None)


def cells(column):
    if isinstance(column, Numbers):
        return [None if np.isnan(value) else value for value in column.values.tolist()]
    return [None if code < 0 else column.labels[code] for code in column.codes]


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def partitioned(folder):
    FRAME.to_parquet(folder / "log", partition_cols=["day"])
    for clutter in ("_SUCCESS", ".part.crc", "day=1/_committed_1"):
        (folder / "log" / clutter).write_text("x")
    return folder / "log"


def by_day(folder):
    """Each day in another format, with its columns in another order."""
    days = [rows for _, rows in FRAME.groupby("day")]
    days[0].to_csv(folder / "day-1.csv.gz", index=False, sep=";", decimal=",")
    days[1].iloc[:, ::-1].to_parquet(folder / "day-2.parquet")
    days[2].to_json(folder / "day-3.jsonl", orient="records", lines=True)
    FRAME.head(0).to_csv(folder / "day-4.csv", index=False)
    return sorted(folder.glob("day-*"))


def json_lines(folder, pack=bytes):
    records = [{k: v for k, v in row.items() if pd.notna(v)} for row in FRAME.to_dict("records")]
    text = "\r\n\r\n".join(map(json.dumps, records))
    (folder / "log").write_bytes(pack(text.encode("utf-8-sig")))
    return folder / "log"


SOURCES = {
    "partitions": partitioned,
    "glob of partitions": lambda folder: partitioned(folder) / "day=*",
    "deep glob": lambda folder: partitioned(folder) / "**" / "*.parquet",
    "list": by_day,
    "list with a file twice": lambda folder: by_day(folder) * 2,
    "glob": lambda folder: by_day(folder) and folder / "day-*",
    "folder": lambda folder: by_day(folder) and folder,
    "JSON Lines": json_lines,
    "JSON Lines in gzip": lambda folder: json_lines(folder, gzip.compress),
    "DataFrame": lambda folder: FRAME,
    "DataFrame of objects": lambda folder: FRAME.astype(object),
    "DataFrame of categories": lambda folder: FRAME.astype("category"),
    "DataFrame with nullable types": lambda folder: FRAME.convert_dtypes(),
    "DataFrame with an index": lambda folder: FRAME.set_index(["day", "shop"]),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_same_table(name, tmp_path):
    (folder := tmp_path / "logs [2026]").mkdir()
    table = read_table(SOURCES[name](folder), WANTED)
    assert {key: cells(column) for key, column in table.columns.items()} == EXPECTED.to_dict("list")
    assert (table.dropped, table.cautions) == ({}, [])


def test_a_row_is_found_in_its_own_file(tmp_path):
    places = read_table(by_day(tmp_path), WANTED).places
    found = [places.of(row).replace(f"{tmp_path}/", "") for row in (1, 2, 5)]
    assert found == ["line 3 of day-1.csv.gz", "row 1 of day-2.parquet", "line 1 of day-3.jsonl"]


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("notes.txt", "About\nthis folder\n", r"notes\.txt has no column 'day'"),
        ("_delta_log", "", "is a Delta table"),
        ("day-5.jsonl", '{"day": 1}\n{"day": ', r"day-5\.jsonl, line 2: .* not one whole JSON"),
        ("day-5.csv", "day,shop,town,spend\n1,2,a,inf\n", r"day-5\.csv, column 'spend', line 2"),
    ],
)
def test_one_bad_file_is_named(file, content, complaint, tmp_path):
    by_day(tmp_path)
    (tmp_path / file).write_text(content)
    with pytest.raises(FairbanditError, match=complaint):
        read_table(tmp_path, WANTED)


def test_an_empty_file_among_others_and_a_glob_without_files(tmp_path):
    by_day(tmp_path)
    (tmp_path / "day-5.csv").touch()
    assert "day-5.csv has nothing in it" in read_table(tmp_path, WANTED).cautions[0]
    with pytest.raises(FairbanditError, match="no file matches"):
        read_table(tmp_path / "week-*", WANTED)


def test_a_pattern_with_a_misplaced_double_star_is_refused(tmp_path):
    with pytest.raises(FairbanditError, match="must stand alone"):
        read_table(tmp_path / "**.csv", WANTED)


@pytest.mark.parametrize(
    ("other", "content", "is_copy"),
    [
        ("a (1).csv", "x\n1\n2\n", True),
        ("b.csv", "x\n1\n3\n", False),
        ("day=2/a.csv", "x\n1\n2\n", False),
    ],
)
def test_a_second_copy_of_a_file_is_named(other, content, is_copy, tmp_path):
    (tmp_path / "day=2").mkdir()
    (tmp_path / "a.csv").write_text("x\n1\n2\n")
    (tmp_path / other).write_text(content)
    cautions = read_table(tmp_path, {"x": Wanted(("x",), "either")}).cautions
    assert any("have the same content" in caution for caution in cautions) == is_copy


def test_nested_keys_of_json_lines(tmp_path):
    (path := tmp_path / "a").write_text('{"user": {"age": 3, "new": true}, "tags": [1]}\n{}\n')
    wanted = {name: Wanted((f"user.{name}",), "either") for name in ("age", "new")}
    assert list(map(cells, read_table(path, wanted).columns.values())) == [
        [3, None],
        ["true", None],
    ]
    with pytest.raises(FairbanditError, match="'tags': its cells are lists"):
        read_table(path, {"x": Wanted(("tags",), "labels")})


@pytest.mark.parametrize("member", ["main.zip/full.csv", "MAIN.zip/*/f*", "main*/full.csv"])
def test_an_archive_in_an_archive(member, tmp_path):
    inner = zipped({"d/full.csv": FRAME.to_csv(), "d/small.csv": FRAME.head(2).to_csv()})
    (path := tmp_path / "a.zip").write_bytes(zipped({"main.zip": inner, "extra.zip": b"x"}))
    assert read_table(path, WANTED, Layout(member=member)).rows == 6
    with pytest.raises(FairbanditError, match=r"one of 'main\.zip/d/full\.csv', 'main"):
        read_table(path, WANTED, Layout(member="main.zip"))


KEY = uuid.UUID(int=2**100 + 7)
TYPES = {
    "UUID": (pa.array([KEY.bytes, None], pa.uuid()), str(KEY)),
    "JSON": (pa.array(['"a"', "null"], pa.json_()), "a"),
    "JSON record": (pa.array(['{"a": 1}', None], pa.json_()), '{"a": 1}'),
    "period": (pa.array(pd.PeriodIndex(["2026-03", None], freq="M").array), "2026-03"),
    "interval": (pa.array(pd.cut(pd.Series([1, None]), [0, 30])), "(0, 30]"),
    "decimal": (pa.array([Decimal("1.250"), None], pa.decimal32(5, 3)), 1.25),
    "tiny decimal": (pa.array([Decimal("1e-9"), None], pa.decimal128(38, 18)), 1e-9),
    "long decimal": (pa.array([10**25 + 1, None], pa.decimal128(38, 2)), str(10**25 + 1)),
    "unsigned": (pa.array([2**64 - 1, None], pa.uint64()), str(2**64 - 1)),
    "single": (pa.array([0.1, None], pa.float32()), 0.1),
    "half": (pa.array(np.array([0.5, np.nan], np.float16)), 0.5),
    "bytes": (pa.array([b"\xffa", None]), "\\xffa"),
    "midnight": (pa.array(pd.to_datetime(["2026-03-01", None])), "2026-03-01"),
    "view": (pa.array(["a", None], pa.string_view()), "a"),
}


@pytest.mark.parametrize("name", TYPES)
def test_column_types(name, tmp_path):
    array, expected = TYPES[name]
    if name == "interval":
        array = array.dictionary_decode()
    pyarrow.parquet.write_table(table := pa.table({"x": array}), tmp_path / "a")
    for stored in (tmp_path / "a", table.to_pandas(types_mapper=pd.ArrowDtype)):
        column = read_table(stored, {"x": Wanted(("x",), "either")}).columns["x"]
        assert cells(column) == [expected, None]


@pytest.mark.parametrize("ids", [[1.2345678901234568e18, 1], ["1.23457E+18", "1"]])
def test_ids_that_were_rounded_before_are_reported(ids):
    (caution,) = read_table(pd.DataFrame({"x": ids}), {"x": Wanted(("x",), "labels")}).cautions
    assert "was rounded when it was saved" in caution


@pytest.mark.parametrize("last", ["NA", "-999", " 2.5 ", "1,234.5"])
def test_measurements_in_many_blocks(last, tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "BLOCK", 20_000)
    values = np.random.default_rng(0).normal(size=3_000).tolist()
    pd.DataFrame({"x": [*values, last]}).to_csv(tmp_path / "a")
    table = read_table(tmp_path / "a", {"x": Wanted(("x",), "either")}, Layout(missing=("-999",)))
    assert cells(table.columns["x"]) == [*values, {" 2.5 ": 2.5, "1,234.5": 1234.5}.get(last)]


@pytest.mark.parametrize("name", ["list", "partitions", "JSON Lines", "DataFrame"])
@pytest.mark.parametrize("asked", [["shop", "absent"], []])
def test_the_whole_table_comes_along_as_text(name, asked, tmp_path):
    wanted = {key: Wanted((key,), "labels", optional=True) for key in asked}
    table, whole = read_whole(SOURCES[name](tmp_path), wanted)
    assert (list(table.columns), table.rows) == (asked[:1], 6)
    assert set(whole.column_names) == set(FRAME)
    assert whole["shop"].to_pylist() == list(map(str, IDS * 3))
    assert whole["spend"].to_pylist()[-1] in ("-2.5", "-2,5")
    assert whole["town"].to_pylist() == FRAME.town.fillna("").tolist()


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("inside", ["", "*", "**/*.parquet", "day=1", "day=*/*"])
def test_no_way_into_a_versioned_table_reads_its_deleted_rows(marker, inside, tmp_path):
    table = partitioned(tmp_path)
    assert read_table(table / inside, WANTED).rows
    (table / marker).parent.mkdir()
    (table / marker).write_text("{}")
    with pytest.raises(FairbanditError, match=r"log is an? (Delta|Hudi|Iceberg) table"):
        read_table(table / inside, WANTED)


@pytest.mark.parametrize(
    ("zone", "end"), [(None, ""), ("UTC", "Z"), ("Europe/Paris", "+0100")], ids=str
)
def test_an_instant_has_one_label_and_a_duration_one_number_in_any_unit(zone, end, tmp_path):
    texts = ["2024-01-02 10:00:00", "2024-01-02 10:00:00.25", "2024-01-02 10:00:10"]
    times = pd.to_datetime(pd.Series(texts), format="ISO8601").dt.tz_localize(zone)
    for unit in "ms", "ns", "us":
        at = times.dt.as_unit(unit)
        pd.DataFrame({"at": at, "since": at - at[0]}).to_parquet(tmp_path / f"{unit}.parquet")
    found = read_table(tmp_path, {name: Wanted((name,), "either") for name in ("at", "since")})
    assert cells(found.columns["at"]) == [text + end for text in texts] * 3
    assert cells(found.columns["since"]) == [0, 250, 10_000] * 3


@pytest.mark.parametrize("count", [11, 20_000])
def test_many_codes_with_leading_zeros_are_never_numbers_in_silence(count):
    frame = pd.DataFrame({"zip": [f"{code:05d}" for code in range(9_995, 9_995 + count)]})

    def read(kind):
        return read_table(frame, {"zip": Wanted(("zip",), kind)})

    (caution,) = read("either").cautions
    assert "'09995' has a leading zero" in caution and "as_labels: true" in caution
    assert cells(read("labels").columns["zip"]) == list(frame.zip)
    assert not read("numbers").cautions and not read("operand").cautions
