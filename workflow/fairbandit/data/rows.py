"""A file's usable rows, with a count of those dropped for each cause."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairbandit.arrays import Bools, Floats, distinct
from fairbandit.data.binning import binned, wanted
from fairbandit.data.counts import Counts
from fairbandit.data.read import read_table
from fairbandit.data.table import Labels, Layout, Numbers, Table, Wanted
from fairbandit.errors import FairbanditError
from fairbandit.study.formula import Coded, Formula
from fairbandit.study.parts import Feature, TableSpec
from fairbandit.study.schema import StudySpec
from fairbandit.study.spec import explained
from fairbandit.study.written import written_variable

log = logging.getLogger("fairbandit")
PROPENSITY = "\0propensity"  # A key that no feature can have.


def wanted_columns(study: StudySpec, key: str) -> dict[str, Wanted]:
    """What the study reads from its `log`, `user_table` or `item_table`."""
    if key != "log":
        features = study.users if key == "user_table" else study.arms
        return {name: wanted(name, feature) for name, feature in features.items()}
    columns = {
        n: wanted(n, f, numbers_are_labels=n in study.arms) for n, f in study.features.items()
    }
    reward = study.reward
    columns[reward.name] = Wanted((reward.name,), "numbers" if reward.success is None else "labels")
    return columns | (
        {PROPENSITY: Wanted((study.propensity,), "numbers")} if study.propensity else {}
    )


def check_columns(path: Path, study: StudySpec, key: str) -> None:
    """Read the top of a large file, to refuse at once what would otherwise fail late."""
    read_table(path, wanted_columns(study, key), _layout(study.tables[key]), most_rows=10_000)


def count_table(path: Path, spec: TableSpec, features: Mapping[str, Feature]) -> Counts:
    table = usable_rows(path, spec, {name: wanted(name, f) for name, f in features.items()})
    variables, columns = zip(
        *explained(
            lambda: [binned(name, f, table.columns[name]) for name, f in features.items()],
            str(path),
        ),
        strict=True,
    )
    codes, which = distinct(np.array(columns).T)
    return Counts(variables, codes, np.bincount(which), table.dropped)


def usable_rows(path: Path, spec: TableSpec, columns: Mapping[str, Wanted]) -> Table:
    """The rows that have every column, pass the study's `keep`, and repeat no `id`."""
    keep = Formula(spec.keep) if spec.keep else None
    # Keys that no feature can have, since the same column may also be wanted as one.
    extra = {f"\0keep {name}": Wanted((name,), "either") for name in (keep.names if keep else ())}
    ids = {"\0id": Wanted((spec.id,), "ids")} if spec.id else {}
    table = read_table(path, {**columns, **extra, **ids}, _layout(spec))
    log.info(f"{path.name}: {table.form}.")
    dropped, usable = dict(table.dropped), np.ones(table.rows, bool)

    def drop(rows: Bools, cause: str) -> None:
        if count := int(np.count_nonzero(usable & rows)):
            dropped[cause] = dropped.get(cause, 0) + count
            usable[rows] = False

    for key, want in {**columns, **extra, **ids}.items():
        drop(_missing(table.columns[key]), f"no value for {want.names[0]}")
    if keep and usable.any():
        operands = {name: _operand(name, table.columns[f"\0keep {name}"]) for name in keep.names}
        drop(np.broadcast_to(keep.evaluate(operands) == 0, usable.shape), f"not {spec.keep}")
    if isinstance(identity := table.columns.get("\0id"), Labels):
        rows, repeated = np.flatnonzero(usable), usable.copy()
        repeated[rows[np.unique(identity.codes[rows], return_index=True)[1]]] = False
        drop(repeated, f"a repeated {spec.id}")
    if not usable.any():
        raise FairbanditError(f"{path}: no row is left. {describe_rows(0, dropped)}")
    kept = {key: _taken(table.columns[key], usable) for key in columns}
    return Table(kept, int(usable.sum()), dropped, table.form)


def describe_rows(kept: int, dropped: Mapping[str, int]) -> str:
    causes = "; ".join(f"{count:,}: {cause}" for cause, count in dropped.items())
    return (
        f"Kept {kept:,} rows, dropped {sum(dropped.values()):,}{f' ({causes})' if causes else ''}."
    )


def _layout(spec: TableSpec) -> Layout:
    return Layout(
        spec.columns, spec.member, spec.delimiter, spec.encoding, spec.decimal, spec.missing
    )


def _missing(column: Numbers | Labels) -> Bools:
    return np.isnan(column.values) if isinstance(column, Numbers) else column.codes < 0


def _taken(column: Numbers | Labels, rows: Bools) -> Numbers | Labels:
    if isinstance(column, Numbers):
        return Numbers(column.values[rows])
    return Labels(column.codes[rows], column.labels)


def _operand(name: str, column: Numbers | Labels) -> Floats | Coded:
    if isinstance(column, Numbers):
        return column.values
    return Coded(written_variable(name, column.labels), column.codes)
