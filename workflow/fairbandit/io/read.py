"""Reading the wanted columns of a table, however it was saved. See docs/files.md."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from fairbandit.errors import FairbanditError, NoRows
from fairbandit.io.fingerprint import sha256_of
from fairbandit.io.formats.collector import Collector
from fairbandit.io.formats.delimited import read_delimited
from fairbandit.io.formats.typed import read_frame, read_json_lines
from fairbandit.io.formats.unpack import OpenFile, text_of, unpacked
from fairbandit.io.formats.values import interpret
from fairbandit.io.locations import InMemory, Location, files_at, name_of
from fairbandit.io.table import Layout, Places, RawTable, Wanted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = (
    "Location | str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | pd.DataFrame"
)
_DETECTED = Layout()
_JSON = re.compile(r'([#/`].*\n)*\s*\{\s*"[^"\n]*"\s*:')  # Remarks above it are refused by line.


def read_table(
    source: TableSource,
    wanted: Mapping[str, Wanted],
    layout: Layout = _DETECTED,
    most_rows: float = math.inf,
    *,
    tallied: Collection[str] = (),
    listed: Collection[str] | None = None,
) -> RawTable:
    """The `wanted` columns of a file, a folder, a glob, a list of these, or a DataFrame.

    With `most_rows`, reading stops soon after that many rows. The `tallied` columns are also
    looked up in broken rows. With the keys that are `listed`, all other columns are sampled. What
    cannot be read with confidence is a `FairbanditError`.
    """
    into = Collector(wanted, layout, most_rows, {key: Counter() for key in tallied}, listed=listed)
    return _read(_location(source), into)


def read_whole(
    source: TableSource,
    wanted: Mapping[str, Wanted],
    layout: Layout = _DETECTED,
    *,
    keep_types: bool = False,
) -> tuple[RawTable, Any]:
    """The same, and an Arrow table of the same rows with every column, to be written out again.

    Its columns are text, unless they come from Parquet and `keep_types` is set. A row that has
    nothing but empty cells counts too, so that the rows keep their positions.
    """
    into = Collector(wanted, layout, whole=True, keeps_types=keep_types)
    table = _read(_location(source), into)
    differ = any(part.schema != into.tables[0].schema for part in into.tables)
    try:
        return table, pa.concat_tables(
            into.tables, promote_options="permissive" if differ else "none"
        )
    except pa.ArrowException as error:
        raise FairbanditError(
            f"the files of {name_of(_location(source))} differ in a column's type ({error}). "
            "Take them one at a time, or write CSV."
        ) from None


def _location(source: TableSource) -> Location:
    if isinstance(source, str | os.PathLike):
        return Path(source)
    if isinstance(source, Sequence):
        return tuple(map(Path, source))
    return source if isinstance(source, InMemory) else InMemory(source)


def _read(source: Location, into: Collector) -> RawTable:
    name, forms, empty, held = name_of(source), [], [], list[Path]()
    if isinstance(source, InMemory):
        forms.append(read_frame(source.frame, name, into))
    for path in files_at(source):
        if into.rows >= into.most_rows:
            break
        into.partition, begun, before = _partition(path), len(into.files), into.rows
        with unpacked(path, into.layout.member, into.cautions) as file:
            forms.append(_read_file(file, into) + file.packing)
        empty += [path] * (len(into.files) == begun)
        held += [path] * (into.rows > before + 1)  # Two files of one row may agree by chance.
    if not into.rows:
        cause = "has a header but no rows" if into.files else "is empty"
        raise (NoRows if into.files and not into.first_broken else FairbanditError)(
            f"{name} has no whole row: see {into.first_broken}. Check `columns` and `delimiter`."
            if into.first_broken
            else f"{name} {cause}. Fetch or save it again."
        )
    if empty:
        into.cautions.add(f"Among the files, {name_of(tuple(empty))} has nothing in it.")
    into.cautions.add(*_copies(held))
    places = Places(np.concatenate(into.lines), *zip(*into.files, strict=True))
    done = {asked: interpret(asked, into, places) for asked in into.found_as}
    pa.default_memory_pool().release_unused()  # Arrow would keep as much again as the columns take.
    columns = {key: done[asked] for key, asked in into.wanted.items() if asked in done}
    form = f"{len(forms):,} files, the first: " * (len(forms) > 1) + forms[0]
    dropped = dict(into.dropped)
    notes = into.cautions, into.broken, into.first_broken
    return RawTable(columns, places, dropped, form, *notes, into.sampler.result())


def _copies(paths: Sequence[Path]) -> list[str]:
    """A warning of the first file that repeats another, as a second download of it does."""
    alike: defaultdict[object, list[Path]] = defaultdict(list)
    for path in paths:
        alike[path.stat().st_size, *_partition(path).items()].append(path)
    for same_size in (group for group in alike.values() if len(group) > 1):
        first: dict[str, Path] = {}
        for path in same_size:
            if (original := first.setdefault(sha256_of(path), path)) != path:
                return [
                    f"{original} and {path} have the same content, so those rows count twice. "
                    "If one is a copy, remove it."
                ]
    return []


def _partition(path: Path) -> dict[str, str]:
    """The columns in the names of a file's folders, as in `day=3/part-0.parquet`."""
    pairs = (unquote(part).split("=", 1) for part in path.parent.parts if "=" in part)
    return {name: value.replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}


def _read_file(file: OpenFile, into: Collector) -> str:
    # The libraries for the rarer formats are slow to import.
    if file.kind == "parquet":
        from fairbandit.io.formats.typed import read_parquet

        return read_parquet(file, into)
    if file.kind == "workbook":
        from fairbandit.io.formats.workbook import read_workbook

        return read_workbook(file, into)
    texts = text_of(file, into.layout.encoding, into.cautions, taken := ["utf-8"])
    first = next(texts, "")
    read = read_json_lines if _JSON.match(first) else read_delimited
    form = read(chain([first], texts), file.name, into)
    return f"{taken[-1].upper().removesuffix('-SIG')} {form}"
