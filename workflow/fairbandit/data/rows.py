"""Filtering a table's rows and binning those that are left.

Dropped rows are counted by cause and by group, since a verdict on the rest may not hold for
everyone. A feature that looks like an id or a timestamp gets a warning.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, scrambled
from fairbandit.config.formula import Coded, Formula
from fairbandit.config.parts import Feature, TableSpec
from fairbandit.config.spec import explained
from fairbandit.data.binning import MISSING, Binning, binned, labelled_variable, wanted
from fairbandit.data.counts import Counts, count_combinations
from fairbandit.errors import FairbanditError, listing
from fairbandit.io.formats.unlisted import MOST_ROWS
from fairbandit.io.locations import Location, name_of
from fairbandit.io.read import read_table
from fairbandit.io.table import (
    FEW,
    FOOTER,
    MOST_CODES,
    BrokenCell,
    Column,
    Labels,
    Layout,
    Numbers,
    RawTable,
    UnlistedSample,
    Wanted,
    are_dates,
    are_epochs,
)

log = logging.getLogger("fairbandit")
# Keys that no feature can have, since the same column may also be wanted as one.
_ID, _KEEP = "\0id", "\0keep "
_TOP = 10_000  # Rows.
_MANY_DROPPED = 0.05


@dataclass(frozen=True)
class DroppedRows:
    """The rows that one group lost to one cause."""

    attribute: str
    group: str | None  # None if it cannot be read.
    cause: str
    rows: int
    kept: int  # The group's rows that are left.
    chosen: bool  # The study asked for it.


@dataclass(frozen=True)
class DroppedByCause:
    """The rows that were dropped for one cause."""

    cause: str
    chosen: bool
    attributes: dict[str, Column]  # Their sensitive columns.


@dataclass(frozen=True)
class Binned:
    """The rows that are left of a table, and their features' levels."""

    table: RawTable
    binnings: dict[str, Binning]
    codes: dict[str, Ints]
    losses: tuple[DroppedRows, ...]


class RowFilter:
    """Reads the wanted columns of a source, and drops rows from them one cause at a time.

    Call `require`, `drop` and `apply_study` to drop rows, and then `binned` for those that are
    left. What each group of a `sensitive` attribute loses is counted on the way. With
    `samples`, the table also gets a sample of the columns that were not asked for.
    """

    def __init__(
        self,
        source: Location,
        spec: TableSpec,
        columns: Mapping[str, Wanted],
        sensitive: Collection[str] = (),
        *,
        samples: bool = False,
    ) -> None:
        self._source, self._spec, self._sensitive = source, spec, sensitive
        self._keys, self._asked = list(columns), {**columns, **_filters(spec)}
        listed = [*columns, _ID] if samples else None
        self.table = read_table(
            source, self._asked, layout_of(spec), tallied=sensitive, listed=listed
        )
        log.info(f"{name_of(source, short=True)}: {self.table.form}.")
        self.usable = np.ones(self.table.rows, bool)
        self._counts, self._dropped = dict(self.table.dropped), list[DroppedByCause]()

    def drop(self, rows: Bools, cause: str, *, chosen: bool = False) -> None:
        """Drop `rows`, and count them under `cause`, which is `chosen` if the study asks for it."""
        rows = rows & self.usable
        if count := int(np.count_nonzero(rows)):
            self._counts[cause] = self._counts.get(cause, 0) + count
            self.usable[rows] = False
            if cause != FOOTER:  # Which is nobody's row.
                groups = {name: self.table.columns[name].take(rows) for name in self._sensitive}
                self._dropped.append(DroppedByCause(cause, chosen, groups))

    def require(self, *keys: str) -> None:
        """Drop the rows that have no value in one of these columns."""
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

    def binned(
        self, features: Mapping[str, Feature], arms: Collection[str], repeats: Ints | None = None
    ) -> Binned:
        """Bin the rows that are left, and say what was lost. Uses up the table.

        With `repeats`, one for each row that is left, the row is taken so many times.
        """
        where, table = name_of(self._source), self._remainder(repeats)
        binnings, codes, losses = {}, {}, list[DroppedRows]()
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

    def _remainder(self, repeats: Ints | None) -> RawTable:
        table, usable = self.table, self.usable
        if not usable.any():
            raise FairbanditError(
                f"{name_of(self._source)}: no row is left. {describe_rows(0, self._counts)}"
            )
        rows: Ints | slice = slice(None)
        if repeats is not None or not usable.all():
            rows = np.repeat(np.flatnonzero(usable), 1 if repeats is None else repeats)
        columns = {key: table.columns.pop(key).take(rows) for key in self._keys}
        places = table.places if isinstance(rows, slice) else table.places.take(rows)
        unlisted = table.unlisted
        if unlisted and not isinstance(rows, slice):
            # A sample of counts is no sample of users, since each brings many that are alike.
            is_fair = repeats is None or unlisted.share == 1
            unlisted = _sample_of(unlisted, rows) if is_fair else None
        return replace(
            table, columns=columns, places=places, dropped=self._counts, unlisted=unlisted
        )


def _sample_of(sample: UnlistedSample, kept: Ints) -> UnlistedSample:
    """The sample for the rows that are `kept`, which are in order and may repeat."""
    rows = np.flatnonzero(np.isin(kept, sample.rows))
    share = min(1.0, 2 * MOST_ROWS / max(1, len(rows)))
    rows = rows[scrambled(rows) < share]
    at = np.searchsorted(sample.rows, kept[rows])
    columns = tuple(replace(column, values=column.values[at]) for column in sample.columns)
    return replace(sample, rows=rows, columns=columns, share=sample.share * share)


def count_table(
    source: Location, spec: TableSpec, features: Mapping[str, Feature], sensitive: str | None = None
) -> Counts:
    """A table of users, who have a `sensitive` attribute, or of items. No cell may be empty."""
    columns = {name: wanted(name, feature) for name, feature in features.items()}
    row_filter = RowFilter(source, spec, columns, [sensitive] if sensitive else [])
    row_filter.require(*columns)
    row_filter.apply_study()
    rows = row_filter.binned(features, arms=() if sensitive else features)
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
    """What a study's table keys say about the form of its file."""
    return Layout(
        spec.columns, spec.member, spec.delimiter, spec.encoding, spec.decimal, spec.missing
    )


def describe_rows(kept: int, dropped: Mapping[str, int]) -> str:
    """A sentence on how many rows were kept, and how many were dropped for each cause."""
    causes = "; ".join(f"{count:,}: {cause}" for cause, count in dropped.items())
    why = f" ({causes})" if causes else ""
    return f"Kept {kept:,} rows, dropped {sum(dropped.values()):,}{why}."


def report_rows(name: str, kept: int, dropped: Mapping[str, int]) -> None:
    """Log how many rows of a file were kept. It is a warning if many were dropped."""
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
    columns = {_KEEP + name: Wanted((name,), "operand") for name in names}
    return columns | ({_ID: Wanted((spec.id,), "ids")} if spec.id else {})


def _operand(name: str, column: Column) -> Floats | Coded:
    if isinstance(column, Numbers):
        return column.values
    return Coded(labelled_variable(name, column.labels), column.codes)


_UNEVEN = 3  # Standard errors between one group's share of dropped rows and the others'.
_NOTABLE = 0.01  # Of a group's rows.
_SHOWN = 6  # Groups in a sentence.


def count_losses(
    binning: Binning,
    kept: Mapping[str, int],
    dropped: Sequence[DroppedByCause],
    broken: Mapping[BrokenCell, int],
) -> list[DroppedRows]:
    """The dropped rows by group and cause, also for groups of which no row is `kept`."""
    name, levels = binning.variable.name, binning.variable.levels
    counts: Counter[tuple[str | None, str, bool]] = Counter()
    for part in dropped:
        named = binning.levelled(part.attributes[name])
        for code, rows in zip(*np.unique(named.codes, return_counts=True), strict=True):
            counts[named.labels[code] if code >= 0 else MISSING, part.cause, part.chosen] += rows
    for cell, rows in broken.items():
        fitting = {binning.code(text) for text in cell.texts if text} - {-1}
        counts[levels[fitting.pop()] if len(fitting) == 1 else None, cell.cause, False] += rows
    return [
        DroppedRows(name, group, cause, int(rows), kept.get(group or "", 0), chosen)
        for (group, cause, chosen), rows in counts.items()
    ]


def group_sizes(binning: Binning, codes: Ints) -> dict[str, int]:
    """The number of rows at each level of a feature, by its label."""
    return dict(zip(binning.variable.levels, np.bincount(codes).tolist(), strict=True))


def judge_losses(
    losses: Sequence[DroppedRows], kept: Mapping[str, int], example: str
) -> Iterator[str]:
    """Cautions about the `losses` of one attribute. `example` is where a broken row is."""
    if not losses:
        return
    name, lost = losses[0].attribute, Counter[str]()
    for loss in losses:
        if loss.group is not None:
            lost[loss.group] += loss.rows
    share = {group: lost[group] / (lost[group] + kept.get(group, 0)) for group in {**kept, **lost}}
    order = sorted(share, key=lambda group: (-share[group], group))
    if len(order) > _SHOWN:
        order = [*order[: _SHOWN - 1], order[-1]]
    by_group = "; ".join(
        f"{group!r} lost {lost[group]:,} of {lost[group] + kept.get(group, 0):,} "
        f"({share[group]:.1%})"
        for group in order
    )
    placed = [loss for loss in losses if loss.group is not None]
    if gone := [loss for loss in placed if not loss.kept]:
        groups = listing(sorted({str(loss.group) for loss in gone}), _SHOWN)
        yield (
            f"Every row with {name} = {groups} was dropped "
            f"({_causes(gone)}), so the results say nothing about those users."
        )
    left = [loss for loss in placed if loss.kept]
    if _is_uneven(lost, kept):
        yield (
            f"Rows were dropped unevenly by {name} ({_causes(left)}): {by_group}. "
            "The results hold only for the rows that are left."
        )
    elif any(not loss.chosen and loss.rows >= _NOTABLE * loss.kept for loss in left):
        yield (
            f"Rows were dropped ({_causes(left)}). By {name}, {by_group}. "
            "The results hold only for the rows that are left."
        )
    elif placed:
        log.info(f"Dropped rows by {name}: {by_group}.")
    unread = [loss for loss in losses if loss.group is None]
    if sum(loss.rows for loss in unread) >= min(10, _NOTABLE * min(kept.values())):
        yield (
            f"Rows were dropped whose {name} cannot be read ({_causes(unread)}). If they are all "
            f"of one group, its results may be wrong. The first broken row is {example}."
        )


def _is_uneven(lost: Counter[str], kept: Mapping[str, int]) -> bool:
    """Whether some group that is left lost a share of its rows that chance does not explain."""
    dropped = np.array([lost[group] for group in kept], float)
    rows = dropped + list(kept.values())
    share = dropped.sum() / rows.sum()
    error = np.sqrt(rows * share * (1 - share) * (1 - rows / rows.sum()))
    # The half row is the continuity correction, without which a single row would be uneven.
    return bool((abs(dropped - rows * share) - 0.5 > _UNEVEN * error).any())


def _causes(losses: Sequence[DroppedRows]) -> str:
    counts = Counter[str]()
    for loss in losses:
        counts[loss.cause] += loss.rows
    return "; ".join(f"{rows:,}: {cause}" for cause, rows in counts.items())


_SAMPLE = 50_000  # Rows that are enough to tell.
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid))$|[a-z](Id|ID)$")
_TIME_NAME = re.compile(
    r"((send|sent|campaign|event|log|test|calendar) )?"
    r"(day|week|month|quarter|year|hour|weekday|dow|dt|ds|ts|time|period|wave|phase)"
    r"( (of (the )?(week|month|year|day)|number|no|index|id))?|(.* )?(date|datetime|timestamp)"
)
_ROWS_A_TIME = 20  # With fewer rows for each, times are too many to compare the arms within them.


def words_of(name: str) -> str:
    """A column's name as words in lower case, such as `send date` for `sendDate` or `SEND_DATE`."""
    return re.sub(r"[\W_]+", " ", re.sub("(?<=[a-z])(?=[A-Z])", " ", name)).lower().strip()


def is_named_as_id(name: str) -> bool:
    """Whether a column's name is like `user_id` or `userId`."""
    return bool(_ID_NAME.search(name))


def is_named_as_time(name: str) -> bool:
    """Whether a column's name says when a row was logged, as `day` does and `days_active` not."""
    return bool(_TIME_NAME.fullmatch(words_of(name)))


def holds_times(column: Column) -> bool:
    """Whether a column's cells look like dates or times."""
    if isinstance(column, Labels):
        return are_dates(column.labels[:FEW])
    return not column.missing.all() and are_epochs(column.values[~column.missing])


def identifier_caution(name: str, column: Column, *, is_arm: bool) -> str | None:
    """A sentence if `column` tells rows apart and describes nobody. Items do have ids.

    A date is no such column: where the arms' shares changed over time, it must be listed.
    """
    if isinstance(column, Labels):
        count, rows = len(column.labels), int(np.count_nonzero(~column.missing))
        is_id = count > max(FEW, rows / 2)
        is_too_fine = count > max(FEW, rows / _ROWS_A_TIME)
        could_be_id = count > MOST_CODES
    else:
        values = column.values[:: len(column.values) // _SAMPLE + 1]
        values = values[~np.isnan(values)]
        seen = np.unique(values)
        if len(seen) <= FEW:
            return None
        is_whole, is_too_fine = bool((seen == seen.round()).all()), len(seen) > len(values) / 2
        # Serial numbers leave few gaps, and other ids are longer than any amount.
        is_serial = seen[-1] - seen[0] < 2 * len(column.values)
        is_id = is_whole and len(seen) > 0.9 * len(values) and (is_serial or seen[0] >= 1e7)
        could_be_id = is_whole and len(seen) > MOST_CODES
    if holds_times(column):
        if not (is_id if is_arm else is_too_fine):
            return None
        return (
            f"{name!r} looks like a date or a time, and few rows share a value of it. To allow for "
            "changes over time, add a column with its day, week or hour, and list that instead."
        )
    if is_id or (could_be_id and not is_arm and is_named_as_id(name)):
        return (
            f"{name!r} looks like an id, which describes no user and no arm. Leave it out of the "
            "features. If a log's rows with the same id belong together, name it as `cluster`."
        )
    return None
