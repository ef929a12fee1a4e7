"""A log's rows: features, group, arm, mediators, reward, propensity and cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats, Ints, combined, distinct, is_rate
from fairbandit.causal.model import Roles, describe
from fairbandit.causal.network import Variable
from fairbandit.data.binning import MISSING, Binning
from fairbandit.data.counts import Counts, count_combinations
from fairbandit.data.features import Covariate
from fairbandit.data.rows import DroppedRows
from fairbandit.io.table import Column, Numbers, Places, UnlistedSample, Wanted, narrow

# A verdict of fair need not cover a combination of groups with fewer rows than this. A convention:
# at 100 rows, a rate is known to no better than ±10 points.
TINY = 100
Purpose = Literal["holdout", "cross-fitting", "subgroups", "selection"]
# The numbers are coprime, so the folds of one purpose are independent of those of another.
FOLDS: dict[Purpose, int] = {"holdout": 2, "cross-fitting": 3, "subgroups": 5, "selection": 7}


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
        """(groups,) the combinations that a verdict of fair need not cover."""
        return (self.counts < TINY) & (len(self.attributes) > 1)

    @property
    def main(self) -> Bools:
        """(groups,) those that an answer speaks of first: not blank, and not a handful of rows."""
        is_named = np.array([MISSING not in labels for labels in self.labels])
        is_large = self.counts >= min(TINY, np.sort(self.counts)[-2])
        for main in is_named & is_large, is_named:
            if main.sum() > 1:
                return np.asarray(main)
        return np.ones(len(self.counts), bool)


@dataclass(frozen=True)
class LoggedData:
    """The rows of a log, one for each user, as they were read and as they are binned.

    Statistics work on the `shuffled` rows, of which any leading ones are a random sample.
    """

    roles: Roles
    sensitive: tuple[str, ...]  # The first is that of `roles`.
    raw: dict[str, Column]  # The user features, before any rule.
    wanted: dict[str, Wanted]  # How to read the user features of other rows alike.
    binnings: dict[str, Binning]  # Of users, arms and mediators.
    codes: dict[str, Ints]  # (rows,) each; an empty cell has a level too
    arms: Ints  # (arms, arm features) the arms that occur; one, if there are no such features
    arm: Ints  # (rows,) position in `arms`
    reward: Floats  # (rows,) NaN where it is blank and the study does not say what that means
    success: str | None  # The label that counts as 1.
    filled: int  # Blank rewards that `reward.blank` gave a number.
    propensity: Floats | None  # (rows,) above 0 and at most 1
    cluster: Ints | None  # (rows,) from 0
    places: Places
    dropped: dict[str, int]  # Rows, by cause.
    losses: tuple[DroppedRows, ...]
    cautions: tuple[str, ...]  # What a reader of the verdict must know about the rows.
    cap: float | None = None  # Larger rewards were lowered to this,
    capped: int = 0  # in so many rows.
    outcomes: tuple[str, ...] = ()  # All the labels of a reward that has a `success`.
    is_counted: bool = False  # Whether the source's rows were repeated by a column of counts.
    source_row: Ints | None = None  # (rows,) where each row was before it was shuffled
    copies: int = 1  # How often the whole log is repeated, as far as shuffling it showed.
    unlisted: UnlistedSample | None = None  # Its rows are numbered as before any shuffling.

    def __len__(self) -> int:
        return len(self.reward)

    def shuffled(self, rng: np.random.Generator) -> "LoggedData":
        """The rows sorted by what they hold and then shuffled, so their order changes nothing."""
        order = np.argsort(prints := self._fingerprints())
        starts = np.flatnonzero(np.diff(prints[order])) + 1
        # Twenty distinct rows all come in even numbers by chance once in a million logs.
        copies = int(np.gcd.reduce(starts, initial=len(self))) if len(starts) >= 20 else 1
        rows = narrow(order[rng.permutation(len(self))], len(self))
        cluster = self.cluster
        if cluster is not None:
            cluster = rng.permutation(int(cluster.max()) + 1).astype(np.int32)[cluster[rows]]
        return replace(self.take(rows), cluster=cluster, copies=copies)

    def sample(self, group: Ints, most: int) -> "LoggedData":
        """A random sample of about `most` shuffled rows, in which the small groups are whole.

        Its rows keep their clusters, so its estimates add to those of the whole log.
        """
        if len(self) <= most:
            return self
        counts = np.bincount(group)
        each = np.maximum(counts * most // len(self), most // (10 * len(counts)))
        chosen = [np.flatnonzero(group == at)[:count] for at, count in enumerate(each)]
        rows = np.unique(np.concatenate([*chosen, [self.cluster_of.argmax()]]))
        return replace(self.take(rows), cluster=self.cluster_of[rows])

    def split(self, purpose: Purpose) -> Ints:
        """(rows,) each shuffled row's fold, of `FOLDS[purpose]`. A cluster stays in one fold."""
        return (self.cluster_of % FOLDS[purpose]).astype(np.int8)

    @property
    def is_clustered(self) -> bool:
        return self.cluster is not None

    @cached_property
    def cluster_of(self) -> Ints:
        """(rows,) the number of each row's cluster. Without clusters, each row is one."""
        return np.arange(len(self), dtype=np.int32) if self.cluster is None else self.cluster

    @cached_property
    def clusters(self) -> int:
        return int(self.cluster_of.max()) + 1

    @cached_property
    def groupings(self) -> tuple[Grouping, ...]:
        """Each sensitive attribute alone, and then every combination of them."""
        sizes = range(1, len(self.sensitive) + 1)
        return tuple(
            self._grouping(each) for n in sizes for each in combinations(self.sensitive, n)
        )

    @cached_property
    def covariates(self) -> dict[str, Covariate]:
        """The user features, the arm's features and the mediators, as models and tests see them."""
        return {name: Covariate(codes, self._amounts(name)) for name, codes in self.codes.items()}

    @cached_property
    def is_rate(self) -> bool:
        """Whether every reward is 0 or 1."""
        return is_rate(self.reward)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and greatest reward. A blank may stand for 0, even if no row says 0."""
        low, high = float(np.nanmin(self.reward)), float(np.nanmax(self.reward))
        return (min(low, 0.0), max(high, 0.0)) if np.isnan(self.reward).any() else (low, high)

    def strata(self, names: Sequence[str]) -> Ints:
        """(rows,) which combination of the study's own levels of `names` each row has."""
        return combined([self.codes[name] for name in names], len(self))

    def place(self, row: int) -> str:
        """Where a row stands in the source, such as `line 9 of log.csv`."""
        return self.places.of(row if self.source_row is None else int(self.source_row[row]))

    @property
    def variables(self) -> dict[str, Variable]:
        return {name: binning.variable for name, binning in self.binnings.items()}

    def arm_labels(self, arm: int) -> dict[str, str]:
        pairs = zip(self.roles.arms, self.arms[arm], strict=True)
        return {name: self.binnings[name].variable.levels[code] for name, code in pairs}

    def arm_name(self, arm: int) -> str:
        return describe(self.arm_labels(arm))

    @property
    def users(self) -> Counts:
        names = self.roles.users
        return count_combinations(
            [self.binnings[name] for name in names],
            [self.codes[name] for name in names],
            self.dropped,
        )

    @property
    def items(self) -> Counts:
        binnings = tuple(self.binnings[name] for name in self.roles.arms)
        return Counts(binnings, self.arms, np.bincount(self.arm), self.dropped)

    def take(self, rows: Ints) -> "LoggedData":
        """Only these `rows`. The caller gives them their `cluster`, whose numbers may change."""
        return replace(
            self,
            raw={name: column.take(rows) for name, column in self.raw.items()},
            codes={name: codes[rows] for name, codes in self.codes.items()},
            arm=self.arm[rows],
            reward=self.reward[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            source_row=rows if self.source_row is None else self.source_row[rows],
        )

    def _amounts(self, name: str) -> Floats | None:
        column = self.raw.get(name)
        is_cut = self.binnings[name].cuts and name not in self.sensitive
        return column.values if is_cut and isinstance(column, Numbers) else None

    def _grouping(self, names: tuple[str, ...]) -> Grouping:
        found, group = distinct(np.array([self.codes[name] for name in names]).T)
        levels = [self.binnings[name].variable.levels for name in names]
        labels = tuple(
            tuple(each[code] for each, code in zip(levels, row, strict=True)) for row in found
        )
        return Grouping(names, labels, np.bincount(group), narrow(group, len(found)))

    def _fingerprints(self) -> NDArray[np.uint64]:
        """(rows,) equal for equal rows. The reward counts by its rank, the same in any unit."""
        raw = [c.values if isinstance(c, Numbers) else c.codes for c in self.raw.values()]
        rank = np.searchsorted(np.unique(self.reward), self.reward)
        state = np.zeros(len(self), np.uint64)
        for column in (*raw, *self.codes.values(), rank, self.propensity, self.cluster):
            if column is not None:
                # Adding zero turns -0 into 0, and a NaN may have any bits.
                values = np.nan_to_num(column + np.float64(0), copy=False, nan=np.inf)
                state ^= values.view(np.uint64)
                for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # As in SplitMix64.
                    state ^= state >> np.uint64(31)
                    state *= np.uint64(multiplier)
        return state
