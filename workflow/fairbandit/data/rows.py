"""A source's usable rows, binned, with a count of those dropped for each cause and group."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import Feature
from fairbandit.config.spec import explained
from fairbandit.config.table import TableSpec
from fairbandit.data.binning import Binning, binned, labelled_variable, wanted
from fairbandit.data.counts import Counts, count_combinations
from fairbandit.data.identifiers import identifier_caution
from fairbandit.data.losses import Dropped, Loss, count_losses, group_sizes, judge_losses
from fairbandit.data.read import read_table
from fairbandit.data.table import FOOTER, Column, Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.errors import FairbanditError
from fairbandit.io.locations import Location, name_of

log = logging.getLogger("fairbandit")
# Keys that no feature can have, since the same column may also be wanted as one.
_ID, _KEEP = "\0id", "\0keep "
_TOP = 10_000  # Rows.
_MANY_DROPPED = 0.05


@dataclass(frozen=True)
class Binned:
    """The rows that are left of a table, and their features' levels."""

    table: RawTable
    binnings: dict[str, Binning]
    codes: dict[str, Ints]
    losses: tuple[Loss, ...]


class Sieve:
    """The wanted columns of a source, from which rows are dropped one cause at a time."""

    def __init__(
        self,
        source: Location,
        spec: TableSpec,
        columns: Mapping[str, Wanted],
        sensitive: Collection[str] = (),
    ) -> None:
        self._source, self._spec, self._sensitive = source, spec, sensitive
        self._keys, self._asked = list(columns), {**columns, **_filters(spec)}
        self.table = read_table(source, self._asked, layout_of(spec), tallied=sensitive)
        log.info(f"{name_of(source, short=True)}: {self.table.form}.")
        self.usable = np.ones(self.table.rows, bool)
        self._counts, self._dropped = dict(self.table.dropped), list[Dropped]()

    def drop(self, rows: Bools, cause: str, *, chosen: bool = False) -> None:
        """A cause is `chosen` if the study asks for it."""
        rows = rows & self.usable
        if count := int(np.count_nonzero(rows)):
            self._counts[cause] = self._counts.get(cause, 0) + count
            self.usable[rows] = False
            if cause != FOOTER:  # Which is nobody's row.
                groups = {name: self.table.columns[name].take(rows) for name in self._sensitive}
                self._dropped.append(Dropped(cause, chosen, groups))

    def require(self, *keys: str) -> None:
        for key in keys:
            self.drop(self.table.columns[key].missing, f"no value for {self._asked[key].names[0]}")

    def apply_study(self) -> None:
        """Drop the rows that fail the study's `keep`, or repeat an `id`."""
        spec, columns = self._spec, self.table.columns
        self.require(*_filters(spec))
        if spec.keep and self.usable.any():
            keep = Formula(spec.keep)
            operands = {name: _operand(name, columns[_KEEP + name]) for name in keep.names}
            failed = np.broadcast_to(keep.evaluate(operands) == 0, self.usable.shape)
            self.drop(failed, f"not {spec.keep}", chosen=True)
        if isinstance(identity := columns.get(_ID), Labels):
            rows, repeated = np.flatnonzero(self.usable), self.usable.copy()
            repeated[rows[np.unique(identity.codes[rows], return_index=True)[1]]] = False
            self.drop(repeated, f"a repeated {spec.id}", chosen=True)

    def binned(self, features: Mapping[str, Feature], arms: Collection[str]) -> Binned:
        """Bin the rows that are left, and say what was lost. Uses up the table."""
        where, table = name_of(self._source), self._remainder()
        binnings, codes, losses = {}, {}, list[Loss]()
        for name, feature in features.items():
            binnings[name], codes[name] = _bin(where, name, feature, table, self._asked[name])
            if not binnings[name].ruled and (
                sentence := identifier_caution(name, table.columns[name], is_arm=name in arms)
            ):
                table.cautions.add(sentence)
        for name in self._sensitive:
            kept = group_sizes(binnings[name], codes[name])
            found = count_losses(binnings[name], kept, self._dropped, table.broken[name])
            table.cautions.add(*judge_losses(found, kept, table.first_broken))
            if binnings[name].by_default:
                table.cautions.add(_default_bins(binnings[name]))
            losses += found
        return Binned(table, binnings, codes, tuple(losses))

    def _remainder(self) -> RawTable:
        table, usable = self.table, self.usable
        if not usable.any():
            raise FairbanditError(
                f"{name_of(self._source)}: no row is left. {describe_rows(0, self._counts)}"
            )
        rows = slice(None) if usable.all() else usable
        columns = {key: table.columns.pop(key).take(rows) for key in self._keys}
        places = table.places if usable.all() else table.places.take(usable)
        return replace(table, columns=columns, places=places, dropped=self._counts)


def count_table(
    source: Location, spec: TableSpec, features: Mapping[str, Feature], sensitive: str | None = None
) -> Counts:
    """A table of users, who have a `sensitive` attribute, or of items. No cell may be empty."""
    columns = {name: wanted(name, feature) for name, feature in features.items()}
    sieve = Sieve(source, spec, columns, [sensitive] if sensitive else [])
    sieve.require(*columns)
    sieve.apply_study()
    rows = sieve.binned(features, arms=() if sensitive else features)
    return count_combinations(
        list(rows.binnings.values()), list(rows.codes.values()), rows.table.dropped
    )


def check_columns(
    source: Location,
    spec: TableSpec,
    columns: Mapping[str, Wanted],
    features: Mapping[str, Feature],
) -> None:
    """Read the top of a large source, to refuse at once what would otherwise fail late."""
    table = read_table(source, {**columns, **_filters(spec)}, layout_of(spec), most_rows=_TOP)
    whole = ~np.any([column.missing for column in table.columns.values()], axis=0)
    if whole.any() and not spec.keep:  # `keep` may drop the very labels that no rule expects.
        table = replace(table, columns={name: table.columns[name].take(whole) for name in features})
        for name, feature in features.items():
            _bin(name_of(source), name, feature, table, columns[name])


def layout_of(spec: TableSpec) -> Layout:
    return Layout(
        spec.columns, spec.member, spec.delimiter, spec.encoding, spec.decimal, spec.missing
    )


def describe_rows(kept: int, dropped: Mapping[str, int]) -> str:
    causes = "; ".join(f"{count:,}: {cause}" for cause, count in dropped.items())
    why = f" ({causes})" if causes else ""
    return f"Kept {kept:,} rows, dropped {sum(dropped.values()):,}{why}."


def report_rows(name: str, kept: int, dropped: Mapping[str, int]) -> None:
    many = sum(dropped.values()) > _MANY_DROPPED * kept
    log.log(logging.WARNING if many else logging.INFO, f"{name}: {describe_rows(kept, dropped)}")


def _bin(
    where: str, name: str, feature: Feature, table: RawTable, asked: Wanted
) -> tuple[Binning, Ints]:
    column, of_groups = table.columns[name], asked.kind == "groups"
    return explained(
        lambda: binned(name, feature, column, table.cautions, of_groups=of_groups), where
    )


def _default_bins(binning: Binning) -> str:
    levels: Sequence[str] = binning.variable.levels
    return (
        f"The sensitive attribute {binning.variable.name!r} has many values and no rule, so its "
        f"groups are its quartiles: {', '.join(levels)}. A gap inside one of them cannot show. "
        "Choose the groups with `cuts`, or make each value one with `as_labels: true`."
    )


def _filters(spec: TableSpec) -> dict[str, Wanted]:
    """The columns that `keep` and `id` read."""
    names = Formula(spec.keep).names if spec.keep else []
    columns = {_KEEP + name: Wanted((name,), "either") for name in names}
    return columns | ({_ID: Wanted((spec.id,), "ids")} if spec.id else {})


def _operand(name: str, column: Column) -> Floats | Coded:
    if isinstance(column, Numbers):
        return column.values
    return Coded(labelled_variable(name, column.labels), column.codes)
