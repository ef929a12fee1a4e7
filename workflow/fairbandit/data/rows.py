"""A file's usable rows, with a count of those dropped for each cause."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairbandit.causal.network import Variable
from fairbandit.data.binning import binned, wanted
from fairbandit.data.counts import Counts
from fairbandit.data.read import read_table
from fairbandit.data.table import Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.errors import FairbanditError
from fairbandit.study.formula import Coded, Formula
from fairbandit.study.parts import Feature
from fairbandit.study.schema import StudySpec
from fairbandit.study.spec import explained
from fairbandit.study.table import TableSpec
from fairbandit.study.written import written_variable
from fairbandit.support.arrays import Bools, Floats, Ints, distinct

log = logging.getLogger("fairbandit")
# Keys that no feature can have, since the same column may also be wanted as one.
PROPENSITY, _ID, _KEEP = "\0propensity", "\0id", "\0keep "
_TOP = 10_000  # Rows.
_MANY_DROPPED = 0.05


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
    if study.propensity:
        columns[PROPENSITY] = Wanted((study.propensity,), "numbers")
    return columns


def check_top(path: Path, study: StudySpec, key: str) -> None:
    """Read the top of a large file, to refuse at once what would otherwise fail late."""
    spec, columns = study.tables[key], wanted_columns(study, key)
    table = read_table(path, {**columns, **_filters(spec)}, _layout(spec), most_rows=_TOP)
    whole = ~np.any([_missing(column) for column in table.columns.values()], axis=0)
    if whole.any() and not spec.keep:  # `keep` may drop the very labels that no rule expects.
        features = {name: study.features[name] for name in columns if name in study.features}
        _bin(path, features, {name: _taken(table.columns[name], whole) for name in features})


def count_table(path: Path, spec: TableSpec, features: Mapping[str, Feature]) -> Counts:
    table = usable_rows(path, spec, {name: wanted(name, f) for name, f in features.items()})
    variables, columns = zip(*_bin(path, features, table.columns), strict=True)
    codes, which = distinct(np.array(columns).T)
    return Counts(variables, codes, np.bincount(which), table.dropped)


def usable_rows(path: Path, spec: TableSpec, columns: Mapping[str, Wanted]) -> RawTable:
    """The rows that have every column, pass the study's `keep`, and repeat no `id`."""
    keep = Formula(spec.keep) if spec.keep else None
    asked = {**columns, **_filters(spec)}
    table = read_table(path, asked, _layout(spec))
    log.info(f"{path.name}: {table.form}.")
    dropped, usable = dict(table.dropped), np.ones(table.rows, bool)

    def drop(rows: Bools, cause: str) -> None:
        if count := int(np.count_nonzero(usable & rows)):
            dropped[cause] = dropped.get(cause, 0) + count
            usable[rows] = False

    for key, want in asked.items():
        drop(_missing(table.columns[key]), f"no value for {want.names[0]}")
    if keep and usable.any():
        operands = {name: _operand(name, table.columns[_KEEP + name]) for name in keep.names}
        drop(np.broadcast_to(keep.evaluate(operands) == 0, usable.shape), f"not {spec.keep}")
    if isinstance(identity := table.columns.get(_ID), Labels):
        rows, repeated = np.flatnonzero(usable), usable.copy()
        repeated[rows[np.unique(identity.codes[rows], return_index=True)[1]]] = False
        drop(repeated, f"a repeated {spec.id}")
    if not usable.any():
        raise FairbanditError(f"{path}: no row is left. {describe_rows(0, dropped)}")
    kept = {key: _taken(table.columns[key], usable) for key in columns}
    return RawTable(kept, int(usable.sum()), dropped, table.form)


def describe_rows(kept: int, dropped: Mapping[str, int]) -> str:
    causes = "; ".join(f"{count:,}: {cause}" for cause, count in dropped.items())
    why = f" ({causes})" if causes else ""
    return f"Kept {kept:,} rows, dropped {sum(dropped.values()):,}{why}."


def report_rows(name: str, kept: int, dropped: Mapping[str, int]) -> None:
    many = sum(dropped.values()) > _MANY_DROPPED * kept
    log.log(logging.WARNING if many else logging.INFO, f"{name}: {describe_rows(kept, dropped)}")


def _filters(spec: TableSpec) -> dict[str, Wanted]:
    """The columns that `keep` and `id` read."""
    names = Formula(spec.keep).names if spec.keep else []
    columns = {_KEEP + name: Wanted((name,), "either") for name in names}
    return columns | ({_ID: Wanted((spec.id,), "ids")} if spec.id else {})


def _bin(
    path: Path, features: Mapping[str, Feature], columns: Mapping[str, Numbers | Labels]
) -> list[tuple[Variable, Ints]]:
    return explained(
        lambda: [binned(name, feature, columns[name]) for name, feature in features.items()],
        str(path),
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
