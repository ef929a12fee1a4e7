"""A log's rows in an order of their own, so that the file's order and name change nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, distinct
from fairbandit.data.logged import LoggedData
from fairbandit.io.table import Numbers, narrow

TINY = 100  # Rows. A combination of groups with fewer cannot hold up the others' verdict.
_MOST_LEVELS = 64  # In tests and fits, the rarest labels beyond this count as one.
_MOST_LABELS, _MOST_NUMBERS = 30_000, 512  # The values of a feature that are told apart in full.
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_ENOUGH = 200_000  # Leading rows, from which quantiles are taken.


@dataclass(frozen=True)
class Grouping:
    """The groups of one sensitive attribute, or of a combination of them."""

    attributes: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]  # Of each group, by attribute.
    counts: Ints  # (groups,) rows
    group: Ints  # (rows,)

    @property
    def name(self) -> str:
        return " & ".join(self.attributes)

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(map(" & ".join, self.labels))

    @property
    def tiny(self) -> Bools:
        return (self.counts < TINY) & (len(self.attributes) > 1)


@dataclass(frozen=True)
class LogLedger:
    """Any leading rows are a fair sample of all."""

    log: LoggedData
    unit: Ints  # (rows,) the cluster, or else the row; numbered at random, from 0
    file_row: Ints  # (rows,) where each row was before
    groupings: tuple[Grouping, ...]
    copies: int = 1  # How often the whole log is repeated.

    def __len__(self) -> int:
        return len(self.log)

    @property
    def clustered(self) -> bool:
        return self.log.cluster is not None

    @cached_property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    def place(self, row: int) -> str:
        return self.log.places.of(int(self.file_row[row]))

    def amounts(self, name: str) -> Floats | None:
        """A feature's raw numbers, if its levels are only bins of them."""
        column = self.log.raw[name]
        is_cut = self.log.binnings[name].cuts and name not in self.log.sensitive
        return column.values if is_cut and isinstance(column, Numbers) else None

    @cached_property
    def levels(self) -> dict[str, Ints]:
        """Each user feature in few enough levels to test. The tails of a number have their own."""
        return {
            name: _common(self.log.codes[name]) if amounts is None else in_bins(amounts)
            for name in self.log.roles.users
            for amounts in [self.amounts(name)]
        }

    @cached_property
    def details(self) -> dict[str, Ints]:
        """Every value of the features that have more than `levels` keeps: a store, or a day."""
        found = {}
        for name in self.log.roles.users:
            if (amounts := self.amounts(name)) is None:
                if self.levels[name] is not self.log.codes[name]:
                    found[name] = _common(self.log.codes[name], _MOST_LABELS)
                continue
            values = np.unique(amounts[:_ENOUGH])
            is_whole = not np.any(np.nan_to_num(values) % 1)
            if len(values) <= (_MOST_LABELS if is_whole else _MOST_NUMBERS):
                found[name] = np.searchsorted(values, amounts).astype(np.int16)
        return found

    def strata(self, names: Sequence[str]) -> Ints:
        """(rows,) which combination of the study's own levels of `names` each row has."""
        return combined([self.log.codes[name] for name in names], len(self))


def ledger_of(log: LoggedData, rng: np.random.Generator) -> LogLedger:
    """Rows are sorted by what they hold, and then shuffled."""
    order = np.argsort(prints := _fingerprints(log))
    starts = np.flatnonzero(np.diff(prints[order])) + 1
    # Twenty kinds of row do not all come in multiples by chance.
    copies = int(np.gcd.reduce(starts, initial=len(log))) if len(starts) >= 20 else 1
    rows = narrow(order[rng.permutation(len(log))], len(log))
    log = replace(
        log,
        raw={name: column.take(rows) for name, column in log.raw.items()},
        codes={name: codes[rows] for name, codes in log.codes.items()},
        arm=log.arm[rows],
        reward=log.reward[rows],
        propensity=None if log.propensity is None else log.propensity[rows],
        cluster=None if log.cluster is None else log.cluster[rows],
    )
    if log.cluster is None:
        unit = np.arange(len(log), dtype=np.int32)
    else:
        unit = rng.permutation(int(log.cluster.max()) + 1).astype(np.int32)[log.cluster]
    sets = (
        names
        for size in range(1, len(log.sensitive) + 1)
        for names in combinations(log.sensitive, size)
    )
    return LogLedger(log, unit, rows, tuple(_grouping(log, names) for names in sets), copies)


def combined(columns: Sequence[Ints], rows: int) -> Ints:
    """(rows,) the number of each row's combination of codes."""
    which: Ints = np.zeros(rows, np.int64)
    for column in columns:  # One at a time, since a wide log's table of codes is large.
        which = distinct(np.array([which, column]).T)[1]
    return which


def in_bins(values: Floats) -> Ints:
    """A value equal to a cut falls below it. Missing values come last."""
    known = values[:_ENOUGH][~np.isnan(values[:_ENOUGH])]
    cuts = np.unique(np.quantile(known, _QUANTILES, method="lower")) if len(known) else known
    return np.where(np.isnan(values), len(cuts) + 1, np.searchsorted(cuts, values)).astype(np.int8)


def _common(codes: Ints, most: int = _MOST_LEVELS) -> Ints:
    if codes.max() < most:
        return codes
    rank = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return narrow(np.minimum(rank, most - 1), most)[codes]


def _grouping(log: LoggedData, names: tuple[str, ...]) -> Grouping:
    found, group = distinct(np.array([log.codes[name] for name in names]).T)
    labels = tuple(
        tuple(log.variables[name].levels[code] for name, code in zip(names, row, strict=True))
        for row in found
    )
    return Grouping(names, labels, np.bincount(group), narrow(group, len(found)))


def _fingerprints(log: LoggedData) -> np.ndarray:
    """(rows,) equal for equal rows. The reward counts by its rank, the same in any unit."""
    raw = [
        column.values if isinstance(column, Numbers) else column.codes
        for column in log.raw.values()
    ]
    rank = np.searchsorted(np.unique(log.reward), log.reward)
    state = np.zeros(len(log), np.uint64)
    for column in (*raw, *log.codes.values(), rank, log.propensity, log.cluster):
        if column is not None:
            # Adding zero turns -0 into 0, and a NaN may have any bits.
            state ^= np.nan_to_num(column + np.float64(0), copy=False, nan=np.inf).view(np.uint64)
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # As in SplitMix64.
                state ^= state >> np.uint64(31)
                state *= np.uint64(multiplier)
    return state
