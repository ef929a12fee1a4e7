"""A user's own decisions, in whatever form, as action probabilities on a log's rows."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd

from fairbandit.arrays import Ints, distinct
from fairbandit.config.schema import StudySpec
from fairbandit.data.logged import LoggedData
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.estimation.aipw import Actions
from fairbandit.io.formats.collector import locate
from fairbandit.io.locations import InMemory, Location
from fairbandit.io.read import read_table, read_whole
from fairbandit.io.table import Column, Labels, Layout, Numbers, Places, Wanted


@runtime_checkable
class GivesProbabilities(Protocol):
    """Rules, a bandit policy, or a user's own object."""

    def action_probabilities(self, frame: pd.DataFrame) -> pd.DataFrame:
        """A row for each user and a column for each arm, named by the arm's labels."""


Decisions = str | GivesProbabilities | Callable[[pd.DataFrame], object]


class DecisionReader:
    """Reads decisions for the rows that a study kept, which it finds again in the log's source."""

    def __init__(
        self, study: StudySpec, data: LoggedData, source: Location, layout: Layout
    ) -> None:
        self.study, self.data, self._source, self._layout = study, data, source, layout
        self._names = data.roles.arms
        # The sensitive attribute shows the reader which line is the header.
        self._anchor = {
            data.roles.sensitive: Wanted(data.wanted[data.roles.sensitive].names, "ids")
        }

    def action_probabilities(self, decisions: Decisions) -> Actions:
        """What the decisions would do in each row of the log."""
        if not self._names:
            raise FairbanditError("the study has no `arms`, so there are no decisions to evaluate.")
        if isinstance(decisions, str):
            return [(1.0, self._of_column(decisions))]
        if not (isinstance(decisions, GivesProbabilities) or callable(decisions)):
            raise FairbanditError(
                "evaluate takes a column's name, Rules, or a function from a DataFrame of rows to "
                f"their arms, not {decisions!r:.60}."
            )
        frame, row = self._frame(parsed=not isinstance(decisions, GivesProbabilities))
        if isinstance(decisions, GivesProbabilities):
            try:
                found = decisions.action_probabilities(frame)
            except FairbanditError as error:  # The caller gave a log, and knows of no DataFrame.
                raise FairbanditError(str(error).replace("the DataFrame", "the log")) from None
            return self._of_probabilities(found, frame, row)
        chosen = self._as_frame(decisions(frame.copy()), frame)
        return [(1.0, self._arms_in(chosen, "the function's result")[row])]

    def _of_column(self, name: str) -> Ints:
        """With several arm features, each has a column that starts with the name."""
        several = len(self._names) > 1
        wanted = {
            arm: Wanted((f"{name}_{arm}", f"{name}{arm}") if several else (name,), "labels")
            for arm in self._names
        }
        table = read_table(self._source, self._anchor | wanted, self._layout)
        rows = self._rows_in(table.places)
        return self._arms(
            {arm: table.columns[arm].take(rows) for arm in wanted}, f"column {name!r}"
        )

    def _frame(self, *, parsed: bool) -> tuple[pd.DataFrame, Ints]:
        """The kept rows in the source's order, and where each of the log's rows is among them.

        They lack the reward and the mediators, which no decision could have known. With `parsed`,
        a text file's columns hold numbers where they can, and the study's features are as read.
        """
        data, is_text = self.data, False
        if isinstance(self._source, InMemory):
            whole, rows = self._source.frame, self._lines()
        else:
            table, columns = read_whole(self._source, self._anchor, self._layout, keep_types=True)
            whole, rows = columns.to_pandas(), self._rows_in(table.places)
            is_text = "Parquet" not in table.form
        kept, first, row = np.unique(rows, return_index=True, return_inverse=True)
        frame, names = whole.iloc[kept], list(map(str, whole.columns))
        later = {
            n: Wanted(self.study.features[n].column or (n,), "labels", True)
            for n in data.roles.mediators
        }
        later[data.roles.reward] = Wanted((data.roles.reward,), "labels", True)
        hidden = locate(names, later, "the log").values()
        if parsed and is_text:
            read = {at: name for name, at in locate(names, data.wanted, "the log").items()}
            found = (
                _values(data.raw[read[at]].take(first))
                if at in read
                else self._typed(frame.iloc[:, at])
                for at in range(len(names))
            )
            frame = pd.DataFrame(dict(enumerate(found)), frame.index).set_axis(names, axis=1)
        return frame.iloc[:, [at for at in range(len(names)) if at not in hidden]], row

    def _typed(self, cells: "pd.Series[str]") -> object:
        cells = cells.mask(cells.str.strip().isin(["", "?", *self._layout.missing]))
        with suppress(ValueError):
            return pd.to_numeric(cells)
        return cells

    def _lines(self) -> Ints:
        return np.asarray(self.data.places.lines[self.data.source_row], np.int64)

    def _rows_in(self, places: Places) -> Ints:
        """Where each of the log's rows is in another reading of its source."""

        def keys(of: Places) -> Ints:
            file = np.searchsorted(of.starts, np.arange(len(of.lines)), side="right")
            return file * 2**40 + of.lines

        theirs, ours = keys(places), keys(self.data.places)[self.data.source_row]
        rows = np.minimum(np.searchsorted(theirs, ours), len(theirs) - 1)
        if not np.array_equal(theirs[rows], ours):
            raise FairbanditError("the log has changed since it was read. Load the study again.")
        return rows

    def _as_frame(self, result: object, rows: pd.DataFrame) -> pd.DataFrame:
        """A function's result, with a column for each arm feature."""
        if result is None or np.isscalar(result) or isinstance(result, Mapping):
            frame = pd.DataFrame(result if isinstance(result, Mapping) else {0: result}, rows.index)
        else:
            frame = pd.DataFrame(result)  # type: ignore[call-overload]
        if len(frame) != len(rows):
            raise FairbanditError(
                f"the function gave {len(frame):,} arms for {len(rows):,} rows. It gets all rows "
                "as one DataFrame, and must return an arm for each."
            )
        is_labelled = isinstance(result, pd.Series | pd.DataFrame) and rows.index.is_unique
        if is_labelled and rows.index.isin(frame.index).all():  # It may have sorted them.
            frame = frame.loc[rows.index]
        return frame

    def _arms_in(self, frame: pd.DataFrame, where: str) -> Ints:
        """The arm of each row of a frame with the columns `arm_<name>` or `<name>`, or just one."""
        if frame.shape[1] == len(self._names) and (
            frame.shape[1] == 1 or str(frame.columns[0]) in ("0", "None")
        ):
            frame = frame.set_axis(list(self._names), axis=1)
        wanted = {name: Wanted((f"arm_{name}", name), "labels") for name in self._names}
        return self._arms(read_table(InMemory(frame.reset_index(drop=True)), wanted).columns, where)

    def _of_probabilities(self, found: pd.DataFrame, frame: pd.DataFrame, row: Ints) -> Actions:
        shares = found.to_numpy(float)
        if (
            len(found) != len(frame)
            or not (shares >= 0).all()
            or not np.allclose(shares.sum(axis=1), 1)
        ):
            raise FairbanditError(
                "action_probabilities must give each user a row of probabilities that add up to 1."
            )
        used = np.flatnonzero(shares.any(axis=0))
        arms = self._arms_in(found.columns[used].to_frame(index=False), "the rules")
        shares = shares[:, used]
        # Each row's likeliest arms come first, so a tree is one entry however many arms it has.
        order = np.argsort(-shares, axis=1, kind="stable")[
            :, : np.count_nonzero(shares, axis=1).max()
        ]
        ranked = np.take_along_axis(shares, order, axis=1)
        return [(ranked[row, at], arms[order[row, at]]) for at in range(order.shape[1])]

    def _arms(self, columns: Mapping[str, Column], where: str) -> Ints:
        """Each row's arm. A label may be one of the log's, or the name of its level."""
        codes = []
        for name in self._names:
            column, binning = columns[name], self.data.binnings[name]
            assert isinstance(column, Labels)
            codes.append(np.array([*map(binning.code, (*column.labels, ""))])[column.codes])
            if (is_unknown := codes[-1] < 0).any():
                if column.missing[is_unknown].any():
                    raise FairbanditError(
                        f"{where} has no {name} in {column.missing.sum():,} rows. Every row needs "
                        "a decision; the log's `keep` can leave rows out."
                    )
                labels = [column.labels[code] for code in np.unique(column.codes[is_unknown])]
                raise FairbanditError(
                    f"the log never sent the {name} {listing(labels, 4)} of {where}, so it cannot "
                    f"say what that would earn. {suggest(labels[0], binning.variable.levels)}"
                )
        found, which = distinct(np.array(codes).T)
        logged = {tuple(arm): at for at, arm in enumerate(self.data.arms.tolist())}
        for arm in map(tuple, found.tolist()):
            if arm not in logged:
                pairs = zip(self._names, arm, strict=True)
                labels = [f"{n} = {self.data.variables[n].levels[code]}" for n, code in pairs]
                raise FairbanditError(
                    f"the log never sent {' with '.join(labels)} of {where}, so it cannot say what "
                    "that would earn."
                )
        return np.array([logged[tuple(arm)] for arm in found.tolist()], np.int32)[which]


def _values(column: Column) -> object:
    if isinstance(column, Numbers):
        return column.values
    return np.array([*column.labels, None], object)[column.codes]
