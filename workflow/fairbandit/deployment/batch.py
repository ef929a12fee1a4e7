"""A file of new users, with each one's arm added."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fairbandit.causal.model import describe
from fairbandit.deployment.rules import Applied, load_rules
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.atomic import replacing
from fairbandit.io.read import read_whole

log = logging.getLogger("fairbandit")
_ARMS_SHOWN = 8
# What a spreadsheet would run as a formula, unless it is a plain number.
_RUNS, _NUMBER = r"^([\t\r]|\s*[=+@-])", r"^\s*[+-]?([\d.,]*)([eE][+-]?\d+)?\s*$"


def score_file(
    rules_file: Path,
    users: Path,
    output: Path,
    *,
    tau: float | None,
    seed: int | None,
    id: str | None,
) -> list[str]:
    """Writes `output`, and returns the lines that say what was done."""
    if output.suffix.lower() not in (".csv", ".parquet"):
        raise FairbanditError(f"{output}: name a .csv or a .parquet file to write.")
    if output.exists() and users.exists() and output.samefile(users):
        raise FairbanditError(f"{output} is the file of users. Name another to write.")
    rules = load_rules(rules_file, tau)
    table, whole = read_whole(users, rules.wanted(id), rules.layout())
    applied = rules.assign(table, seed)
    if taken := [name for name in applied.arms if name in whole.column_names]:
        raise FairbanditError(
            f"{users} already has the column {listing(taken)}. Rename or drop it."
        )
    for name, arm in applied.arms.items():
        whole = whole.append_column(name, pa.array(arm.labels, pa.string()).take(arm.codes))
    with replacing(output) as scratch:
        if output.suffix.lower() == ".csv":
            _write_csv(whole, scratch)
        else:
            parquet.write_table(whole, scratch)
    for cause, count in table.dropped.items():
        log.warning(f"{count:,} rows of {users.name} got no arm, and are left out: {cause}.")
    for warning in applied.warnings:
        log.warning(warning)
    lines = [f"Wrote {output}: {table.rows:,} users.", *_shares(applied, table.rows)]
    return lines + ["None is outside the log's experience."] * (not applied.outside)


def _write_csv(table: pa.Table, path: Path) -> None:
    """Like every CSV file that a run writes, it is safe to open in a spreadsheet."""
    names = _as_text(pa.chunked_array([table.column_names])).to_pylist()
    table = pa.table([_as_text(column) for column in table.columns], names)
    is_ascii = "".join(names).isascii() and all(
        data.isascii() for column in table.columns for data in _stored(column)
    )
    with path.open("wb") as file:
        file.write(b"" if is_ascii else "\ufeff".encode())
        csv.write_csv(table, file)


def _as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if not any(data.translate(None, b"0123456789.-") for data in _stored(cells)):
        return cells
    runs = pc.match_substring_regex(cells, _RUNS)
    if not pc.any(runs).as_py():
        return cells
    runs = pc.and_not(runs, pc.match_substring_regex(cells, _NUMBER))
    return pc.if_else(runs, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)


def _stored(cells: pa.ChunkedArray) -> Iterator[bytes]:
    """All the cells' text run together, which is far quicker to search than cell by cell."""
    return (chunk.buffers()[2].to_pybytes() for chunk in cells.chunks)


def _shares(applied: Applied, rows: int) -> list[str]:
    counts: dict[str, int] = {}
    for arms in list(applied.arms.values())[:1]:
        for rule, count in enumerate(np.bincount(arms.codes)):
            labels = {n.removeprefix("arm_"): a.labels[rule] for n, a in applied.arms.items()}
            counts[describe(labels)] = counts.get(describe(labels), 0) + int(count)
    commonest = sorted(counts.items(), key=lambda item: -item[1])[:_ARMS_SHOWN]
    return [f"  {name}: {count:,} ({count / rows:.1%})" for name, count in commonest if count]
