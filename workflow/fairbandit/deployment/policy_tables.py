"""Tables of users and of outcomes, as the codes that a bandit policy works on.

Each column is read as the study read it, by `deployment.reading`, and then binned as the study
binned it. A cell that cannot be understood is refused with its place, before anything is learned.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, Ints, combined, ravel
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.labels import NEW, Preprocessor, UserReader
from fairbandit.bandit.online import LARGEST_REWARD
from fairbandit.config.schema import StudySpec
from fairbandit.config.spec import Spec
from fairbandit.data.binning import MISSING, bare
from fairbandit.data.logged import LoggedData
from fairbandit.deployment.reading import ReadingOptions, as_logged, check_scale, wanted
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.io.read import TableSource, read_table
from fairbandit.io.table import Column, Labels, Layout, Numbers, RawTable, Wanted
from fairbandit.policy_learning.rules import Support
from fairbandit.report.model import loop_text

ID, _REWARD, _COUNT = "\0id", "\0reward", "\0count"  # No feature can have these names.
_TOP = 200  # The rows that show whether a binned feature comes as the names of its bins.
_CELLS_OF_A_ROUND = 5  # Its row, profile, arm, outcome and reward.
_SIGMAS = 6  # A normal reward strays this far from its mean twice in a billion rounds.
# Conventions: a reward this many spans outside the study's is refused as a slip, and it is worth a
# warning if this share of a feature's numbers lie outside the log's.
_ABSURD, _MANY_OUTSIDE = 10, 0.2


class Conventions(Spec):
    """How the study's data was written. A policy saved in format 1 or 2 has only the defaults."""

    numbers: dict[str, Support] = Field(default_factory=dict)  # A log's numeric user features.
    decimal: Literal[".", ","] | None = None
    success: str | None = None  # The reward's label that counts as 1,
    outcomes: tuple[str, ...] = ()  # and all of its labels, if they are known.
    blank: float | None = None  # What an empty reward counts as.
    cap: float | None = None
    count: str | None = None  # The column that says how many users a row stands for.
    span: tuple[float, float] | None = None  # The least and the greatest reward to expect.
    unguarded: tuple[str, ...] = ()  # The sensitive attributes after the first.


def conventions_of(study: StudySpec, data: object, beliefs: Beliefs) -> Conventions:
    """What a policy needs to read later tables as the study read its `data`."""
    if not isinstance(data, LoggedData):
        return Conventions(success=study.reward.success, span=_span(beliefs))
    numbers = {
        name: Support(
            columns=(name,),
            kind="numbers",
            range=(np.nanmin(column.values), np.nanmax(column.values)),
            **vars(column.notation),
        )
        for name, column in data.raw.items()
        if isinstance(column, Numbers) and not column.missing.all()
    }
    return Conventions(
        numbers=numbers,
        decimal=study.tables["log"].decimal,
        success=data.success,
        outcomes=data.outcomes,
        blank=study.reward.blank if isinstance(study.reward.blank, float) else None,
        cap=data.cap,
        count=study.count,
        span=data.span,
        unguarded=data.sensitive[1:],
    )


def _span(beliefs: Beliefs) -> tuple[float, float]:
    reach = _SIGMAS * beliefs.poolings["context"].noise
    return beliefs.range[0] - reach, beliefs.range[1] + reach


@dataclass(frozen=True)
class Profiles:
    """The profile that stands for each row of a table."""

    profile: Ints
    alike: Bools  # Whether it agrees with the user on all that matters, or is only the nearest.
    example: str  # A user who is not alike, for a message.


@dataclass(frozen=True)
class OutcomeRows:
    """The rounds in a table of outcomes. Where a row is not `complete`, its codes mean nothing."""

    users: Profiles
    arm: Ints
    outcome: Ints
    reward: Floats  # NaN where it has yet to come.
    was_blank: Bools  # Whether it is the study's `reward.blank`, in place of an empty cell.
    count: Ints  # The decisions that the row stands for.
    ids: Ints | None

    @property
    def complete(self) -> Bools:
        """The rows that can be learned from."""
        return self.users.alike & ~np.isnan(self.reward)


class TableCoder:
    """Says which columns a policy reads, and turns them into its codes."""

    def __init__(
        self,
        beliefs: Beliefs,
        preprocessor: Preprocessor,
        users: UserReader,
        needs: tuple[str, ...],
        conventions: Conventions,
    ) -> None:
        self._beliefs, self._space, self._preprocessor = beliefs, beliefs.space, preprocessor
        self._users, self._needs, self._conventions = users, needs, conventions
        roles = self._space.roles
        self.features = tuple(name for name in roles.users if not users.is_ignored(name))
        self._known = {name: self._support(name, "user") for name in self.features}
        self._known |= {name: self._support(name, "mediator") for name in needs}
        for name in roles.arms:
            levels = self._space.variables[name].levels
            self._known[name] = Support(columns=(f"arm_{name}",), kind="labels", seen=levels)

    def layout(self) -> Layout:
        """The study's table keys."""
        return Layout(missing=self._preprocessor.missing, decimal=self._conventions.decimal)

    def wanted(
        self, source: TableSource, layout: Layout, id: str | None, *, outcomes: bool = False
    ) -> dict[str, Wanted]:
        """The columns to read from a table of users, or of `outcomes`."""
        names = self._known if outcomes else self.features
        columns = {name: wanted(self._known[name], optional=False) for name in names}
        if outcomes:
            kind: Literal["numbers", "outcomes"]
            kind = "numbers" if self._conventions.success is None else "outcomes"
            spellings = dict.fromkeys(("reward", self._space.roles.reward))
            columns[_REWARD] = Wanted(tuple(spellings), kind)
            if self._conventions.count:
                columns[_COUNT] = Wanted((self._conventions.count,), "numbers", optional=True)
        binned = {name: columns[name] for name in names if self._cuts(name)}
        for name in self._given_as_bins(source, layout, binned):
            columns[name] = replace(columns[name], kind="labels")
        return columns | ({ID: Wanted((id,), "hashed ids")} if id else {})

    def profiles(
        self, table: RawTable, options: ReadingOptions, used: Bools | None = None
    ) -> Profiles:
        """Each row's profile. Only the rows that are `used` must make sense."""
        check_scale(self._known, options)
        used = np.ones(table.rows, bool) if used is None else used
        codes = {name: self._codes(table, name, options, used) for name in self.features}
        which = combined([column - NEW for column in codes.values()], table.rows)
        example = np.zeros(int(which.max()) + 1, np.int64)
        example[which] = np.arange(table.rows)
        blank = np.zeros(len(example), np.int64)
        kinds = [codes[n][example] if n in codes else blank for n in self._space.roles.users]
        found = np.array(
            [self._users.nearest(row) for row in map(tuple, np.array(kinds).T.tolist())]
        )
        alike = found[:, 1].astype(bool)[which]
        shown = ""
        if (strange := used & ~alike).any():
            row, matters = int(strange.argmax()), self._preprocessor.matters
            names = [name for name in self.features if name in matters]
            names = [name for name in names if codes[name][row] == NEW] or names
            values = ", ".join(f"{name} = {_cell(table.columns[name], row)}" for name in names)
            shown = f"{values} on {table.places.of(row)}"
        return Profiles(found[:, 0][which], alike, shown)

    def outcomes(self, table: RawTable, options: ReadingOptions) -> OutcomeRows:
        """The rounds in a table. A row whose reward is empty is still waiting for it."""
        if table.first_broken:
            raise FairbanditError(f"{table.first_broken} cannot be read. Correct it.")
        reward = self._rewards(table)
        used = ~np.isnan(reward)
        users = self.profiles(table, options, used)
        observed, space = self._beliefs.observed, self._space
        codes = np.zeros((table.rows, len(observed)), np.int64)
        for name in self._needs:
            codes[:, observed.index(name)] = self._codes(table, name, options, used)
        ids = None
        if isinstance(column := table.columns.get(ID), Labels):
            _refuse(table, used & column.missing, lambda _: "the id is empty. Fill it in.")
            ids = column.codes
        outcome = ravel(codes, space.sizes(observed))
        arm, was_blank = self._arms(table, options, used), used & table.columns[_REWARD].missing
        return OutcomeRows(users, arm, outcome, reward, was_blank, self._counts(table, used), ids)

    def _counts(self, table: RawTable, used: Bools) -> Ints:
        if not isinstance(column := table.columns.get(_COUNT), Numbers):
            return np.ones(table.rows, np.int64)
        counts = np.where(used, column.values, 1)
        _refuse(
            table,
            ~((counts >= 0) & (counts == np.floor(counts))),
            lambda row: (
                f"{self._conventions.count} is {_cell(column, row)}, but it is the number of users "
                "that the row stands for. Make it a whole number, at least 0."
            ),
        )
        users = int(min(counts.sum(), 2**62))
        limits.COUNTED.check(users * _CELLS_OF_A_ROUND, f"a count of {users:,} users")
        return counts.astype(np.int64)

    def _support(self, name: str, role: str) -> Support:
        others = self._preprocessor.columns.get(name, ())
        columns = tuple(dict.fromkeys((name, *others, f"{role}_{name}")))
        if name in self._conventions.numbers:
            return self._conventions.numbers[name].model_copy(update={"columns": columns})
        if cuts := self._cuts(name):
            return Support(columns=columns, kind="numbers", range=(cuts[0], cuts[-1]))
        binning = self._preprocessor.binnings.get(name)
        seen = (
            binning.members if binning and binning.members else self._space.variables[name].levels
        )
        return Support(columns=columns, kind="labels", seen=tuple(x for x in seen if x != MISSING))

    def _cuts(self, name: str) -> tuple[float, ...]:
        binning = self._preprocessor.binnings.get(name)
        return binning.cuts if binning and name not in self._space.roles.arms else ()

    def _given_as_bins(
        self, source: TableSource, layout: Layout, columns: Mapping[str, Wanted]
    ) -> list[str]:
        """The binned features that come by the names of their bins, such as `<=30`."""
        if not columns:
            return []
        top = source.iloc[:_TOP] if hasattr(source, "iloc") else source
        with suppress(FairbanditError):  # The whole table's reading will name the fault.
            is_text = {
                name: replace(column, kind="operand")
                for name, column in columns.items()
                if not _is_stored_as_numbers(source, name)
            }
            found = read_table(top, is_text, layout, _TOP).columns if is_text else {}
            return [
                name
                for name, column in found.items()
                if isinstance(column, Labels)
                and set(column.labels) & set(self._space.variables[name].levels)
            ]
        return []

    def _codes(self, table: RawTable, name: str, options: ReadingOptions, used: Bools) -> Ints:
        """(rows,) each cell's level. Only a user feature that was read from data may be NEW."""
        column, known, warnings = table.columns[name], self._known[name], list[str]()
        variable, cuts = self._space.variables[name], self._cuts(name)
        is_arm = name in self._space.roles.arms
        binning = None if is_arm else self._preprocessor.binnings.get(name)
        if not (cuts and isinstance(column, Labels) and set(column.labels) & set(variable.levels)):
            column = as_logged(name, known, column, cuts, options, warnings)
        if isinstance(column, Numbers):
            assert binning is not None
            codes = binning.codes(column)
            if known.range and known.unit is not None:
                outside = (column.values < known.range[0]) | (column.values > known.range[1])
                if cuts and outside.mean() > _MANY_OUTSIDE:
                    warnings.append(loop_text.out_of_range(name, int(outside.sum()), known.range))
        else:
            read = variable.code if binning is None else lambda x: self._users.code(name, x)
            by_label = np.full(len(column.labels) + 1, NEW)
            for at, label in enumerate((*column.labels, MISSING)):
                with suppress(FairbanditError):
                    by_label[at] = read(label)
            codes = by_label[column.codes]
        if binning is None or name in self._needs:

            def complaint(row: int) -> str:
                if column.missing[row]:
                    return f"{known.columns[0]} is empty. Fill it in."
                cell = _cell(column, row)
                return f"{known.columns[0]} has no value {cell!r}. {suggest(cell, variable.levels)}"

            _refuse(table, used & (codes == NEW), complaint)
        table.cautions.add(*warnings)
        return codes.astype(np.int64)

    def _arms(self, table: RawTable, options: ReadingOptions, used: Bools) -> Ints:
        space, names = self._space, self._space.roles.arms
        codes = [self._codes(table, name, options, used).clip(0) for name in names]
        both = [np.append(known, given) for known, given in zip(space.arms.T, codes, strict=True)]
        which = combined(both, len(space.arms) + table.rows)
        place = np.full(int(which.max()) + 1, -1)
        place[which[: len(space.arms)]] = np.arange(len(space.arms))
        arm = place[which[len(space.arms) :]]

        def complaint(row: int) -> str:
            values = ", ".join(f"{name} = {_cell(table.columns[name], row)}" for name in names)
            return f"the study has no arm with {values}. Correct it."

        _refuse(table, used & (arm < 0), complaint)
        return arm

    def _rewards(self, table: RawTable) -> Floats:
        column, conventions = table.columns[_REWARD], self._conventions
        reward = column.values if isinstance(column, Numbers) else self._successes(table, column)
        if conventions.blank is not None:
            has_arm = np.any([~table.columns[n].missing for n in self._space.roles.arms], axis=0)
            reward = np.where(np.isnan(reward) & has_arm, conventions.blank, reward)
        if conventions.cap is not None:
            reward = np.minimum(reward, conventions.cap)
        if self._beliefs.binary:
            _refuse(
                table,
                (reward != 0) & (reward != 1) & ~np.isnan(reward),
                lambda row: f"this study's rewards are 0 or 1, not {reward[row]:g}. Correct it.",
            )
            return reward
        low, high = conventions.span or _span(self._beliefs)
        beyond, width = np.maximum(low - reward, reward - high), (high - low) or 1.0
        _refuse(
            table,
            beyond > (_ABSURD * width if conventions.span else LARGEST_REWARD),
            lambda row: (
                f"the reward is {reward[row]:g}, but the study's lie from about {low:.3g} to "
                f"{high:.3g}. Correct it, or give the rewards in the study's unit."
            ),
        )
        if (far := beyond > width).any():
            place = table.places.of(int(far.argmax()))
            table.cautions.add(loop_text.far_rewards(int(far.sum()), place, (low, high)))
        return reward

    def _successes(self, table: RawTable, column: Labels) -> Floats:
        """A reward of labels as 0 and 1. It may also come as those numbers."""
        success, outcomes = self._conventions.success or "", self._conventions.outcomes
        known = Support(columns=("reward",), kind="labels", seen=outcomes or (success,))
        spelled = as_logged("the reward", known, column, (), ReadingOptions(), [])
        assert isinstance(spelled, Labels)
        worth = {} if {"0", "1"} & set(outcomes) else {"0": 0.0, "1": 1.0}
        worth |= {bare(label): 0.0 for label in outcomes} | {bare(success): 1.0}
        values = [worth.get(bare(label), -1.0 if outcomes else 0.0) for label in spelled.labels]
        reward = np.array([*values, np.nan])[column.codes]
        _refuse(
            table,
            reward < 0,
            lambda row: (
                f"the reward is {_cell(column, row)!r}, but the study's are {listing(outcomes)}. "
                "Correct it. If it means that the outcome is not yet known, list it as `missing`."
            ),
        )
        return reward


def _is_stored_as_numbers(source: TableSource, name: str) -> bool:
    """Whether a DataFrame has a numeric column of this name, which spares a look at its cells."""
    return getattr(getattr(source, "dtypes", {}).get(name), "kind", "O") in "iuf"


def _cell(column: Column, row: int) -> str:
    if column.missing[row]:
        return "(empty)"
    if isinstance(column, Numbers):
        return f"{column.values[row]:.12g}"
    return column.labels[int(column.codes[row])]


def _refuse(table: RawTable, bad: Bools, complaint: Callable[[int], str]) -> None:
    """Raise `FairbanditError` for the first of the `bad` rows, if there is one."""
    if count := int(np.count_nonzero(bad)):
        row = int(bad.argmax())
        others = f" (the first of {count:,} such rows)" * (count > 1)
        raise FairbanditError(f"{table.places.of(row)}{others}: {complaint(row)}")
