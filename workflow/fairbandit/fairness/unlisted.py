"""What a sample of a log's unlisted columns shows: counts, repeated users, or a confounder.

Each check asks for a pattern in the rows, beyond chance, and large enough to matter. A name alone
never raises an alarm. The sizes below are conventions. `python -m benchmarks.false_alarms` measures
how often they raise a false alarm, and no estimate rests on them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from fairbandit.arrays import Bools, Floats, Ints, centred, combined, ratio
from fairbandit.data.rows import is_named_as_id, is_named_as_time, words_of
from fairbandit.estimation.aipw import AIPW
from fairbandit.estimation.independence import LEVEL
from fairbandit.estimation.nuisances import SMALLEST
from fairbandit.fairness.suspects import gives_away, levels_of
from fairbandit.io.table import Numbers, UnlistedColumn

_FEWEST_ROWS, _MOST_ARMS, _MOST_NAMED = 20, 8, 3
_FEWEST_CLUSTERS, _MOST_STEPS = 20, 200  # Values of an id; and of a scale, such as age.
_ALIKE = 0.9  # Cohen's κ between two rows of one id, in their group or their arm.
_WIDER, _WIDER_FOR_AN_ID = 1.3, 1.1  # Design effects: intervals too narrow by 12%, and by 5%.
_SURE = 4  # Standard errors.
# Shares of the variance in who got an arm. With a fair coin, the first is 3.5 points either way.
# An arm that moves a later measurement by 0.35 or 0.5 standard deviations gives the next two.
_NOTABLE, _MARKED, _STRONG, _COPY = 0.005, 0.03, 0.06, 0.7
_BETTER_FORECAST = 0.02  # In log-likelihood for each row: chances that are off by 10 points.
_COUNT_NAME = re.compile(
    r"(row |user )?counts?|cnt|n|freq|weight|((n|num|number of) )?(rows|users|people|customers|obs)"
)
_OUTCOME_NAME = re.compile(
    r"\b(click|open|visit|view|session|spen[dt]|revenue|sales|profit|conver|purchas|bought|order"
    r"|respon|repl|churn|unsub|redeem|deliver|dwell|duration|outcome|result|after|post\b|next)"
)
_EARLIER_NAME = re.compile(r"\b(prior|prev|past|before|pre\b|baseline|histor|age\b|tenure)")


@dataclass(frozen=True)
class Omission:
    """An unlisted `column` that seems to belong under the study's `key`."""

    column: str
    key: Literal["count", "cluster", "users", "propensity"]
    # For `count` the mean count, and for `cluster` the design effect.
    size: float = 0.0
    shares: tuple[float, float] = (0.0, 0.0)  # The least and most of `arm`, by the column's value.
    arm: dict[str, str] | None = None
    can_bias: bool = True  # If not, it is not seen to be tied to the reward.
    is_time: bool = False
    is_too_fine: bool = False  # Whether it is a time that has too many values to be listed.


def find_omissions(estimator: AIPW) -> tuple[Omission, ...]:
    """The unlisted columns that a study of this log seems to need, the most pressing first."""
    data, sample = estimator.data, estimator.data.unlisted
    if sample is None or len(sample.rows) < _FEWEST_ROWS:
        return ()
    rows = _SampledRows(estimator)
    if not data.is_counted:
        if found := rows.counts():
            return (found,)  # The other checks take each row for one user.
        if not data.is_clustered and (found := rows.cluster()):
            return (found,)  # They also take the rows for independent.
    if estimator.arms == 1 or (data.propensity is not None and estimator.is_trusted):
        return ()
    ranked = sorted(rows.confounders(), key=lambda each: (not each[1].can_bias, -each[0]))
    return tuple(found for _, found in ranked[:_MOST_NAMED])


class _SampledRows:
    """The sampled rows, with what the listed columns leave unexplained of their arm and reward."""

    def __init__(self, estimator: AIPW) -> None:
        data, sample = estimator.data, estimator.data.unlisted
        assert sample is not None and data.source_row is not None
        shuffled_to = np.empty(len(data), np.int64)
        shuffled_to[data.source_row] = np.arange(len(data))
        self._estimator, self._data, self._sample = estimator, data, sample
        self._rows = rows = shuffled_to[sample.rows]
        self._columns = [each for each in sample.columns if len(np.unique(each.values)) > 1]
        self._group, self._arm = data.groupings[0].group[rows], data.arm[rows]
        self._reward = data.reward[rows]
        self._cell = combined([self._group, self._arm], len(rows))
        expected = estimator.nuisances.outcome.predict(self._arm, rows)
        self._residual = centred(self._reward - expected, self._cell)

    def counts(self) -> Omission | None:
        """A table of counts never repeats a row, where a table of users would by chance."""
        whole = [each for each in self._columns if _could_count(each)]
        named = [each for each in whole if _COUNT_NAME.fullmatch(words_of(each.name))]
        if not whole:
            return None
        data, rows = self._data, self._rows
        raw = (c.values if isinstance(c, Numbers) else c.codes for c in data.raw.values())
        listed = [_codes(values[rows]) for values in raw]
        listed += [self._arm, *(data.codes[name][rows] for name in data.roles.mediators)]
        known, reward = combined(listed, len(rows)), _codes(self._reward)
        agreement = _pairs(reward) / _pairs(np.zeros_like(reward))
        for column in (named or whole)[::-1][:_MOST_NAMED]:
            # The table may also be broken down by columns that the study leaves out.
            others = [each for each in self._columns if each is not column and _is_key(each)]
            labels = [each for each in others if each.kind != "numbers"]
            for extra in [], labels, others:
                key = combined([known, *(_codes(each.values) for each in extra)], len(rows))
                if _pairs(combined([key, reward], len(rows))):
                    continue
                expected = _pairs(key) * agreement
                if named and not extra and not _pairs(key):  # Each row may hold a mean reward.
                    expected = _pairs(np.zeros_like(key))
                    for codes in listed:
                        expected *= _pairs(codes) / _pairs(np.zeros_like(key))
                # By chance, no row is repeated with a probability of about e^-expected.
                if expected > (3 if named else 10):
                    return Omission(column.name, "count", float(column.values.mean()))
        return None

    def cluster(self) -> Omission | None:
        """Rows with one id share their group or their arm, and their rewards go together."""
        found = [each for column in self._columns if (each := self._as_cluster(column))]
        return max(found, key=lambda each: (is_named_as_id(each.column), each.size), default=None)

    def confounders(self) -> Iterator[tuple[float, Omission]]:
        """The columns that foretell the arm better than the listed ones, each with its strength."""
        arms = np.argsort(-np.bincount(self._arm), kind="stable")[:_MOST_ARMS]
        arms = arms[-1:] if self._estimator.arms == 2 else arms
        propensity = self._estimator.nuisances.propensity
        surprises = {a: (self._arm == a) - propensity.predict(a)[self._rows] for a in arms.tolist()}
        own = propensity.predict(self._data.arm)[self._rows]
        for column in self._columns:
            if self._is_propensity(column, arms):
                gain = np.log(column.values / np.maximum(own, SMALLEST))
                # True chances beat estimated ones by about half a unit for each fitted parameter.
                slack = 10 * len(self._data.raw) * self._estimator.arms / len(self._data)
                error = gain.std() / np.sqrt(len(gain))
                if gain.mean() > _BETTER_FORECAST + slack + _SURE * error:
                    yield np.inf, Omission(column.name, "propensity")
            elif found := self._as_confounder(column, surprises):
                yield found

    def _as_cluster(self, column: UnlistedColumn) -> Omission | None:
        known = ~np.isnan(column.values)
        if known.mean() < 0.8 or (column.kind == "numbers" and not _is_whole(column)):
            return None
        ids, is_id = _codes(column.values[known]), is_named_as_id(column.name)
        # Neighbours in the shuffled log, since those in a sorted file are alike in any case.
        size, order = np.bincount(ids), np.lexsort((self._rows[known], ids))
        is_repeat = np.diff(ids[order]) == 0
        if min(len(size), is_repeat.sum()) < _FEWEST_CLUSTERS or size.max() > len(ids) / 4:
            return None

        def is_shared(label: Ints) -> bool:
            differs = np.diff(label[known][order]) != 0
            by_chance = 1 - np.sum((np.bincount(label) / len(label)) ** 2)
            # A group that is a range of ages is the same for each age, which is no id.
            is_range = len(size) <= _MOST_STEPS and differs.sum() <= 2 * label.max() and not is_id
            return bool(differs[is_repeat].mean() < (1 - _ALIKE) * by_chance and not is_range)

        if not (is_shared(self._group) or is_shared(self._arm)):
            return None
        sums, squares, fourths = (np.bincount(ids, self._residual[known] ** n) for n in (1, 2, 4))
        products = sums @ sums - squares.sum()
        if products <= _SURE * np.sqrt(2 * max(0, squares @ squares - fourths.sum())):
            return None
        # A sample holds a share of the rows, but only the square of that share of their pairs.
        effect = float(1 + ratio(products, squares.sum()) / self._sample.share)
        is_wider = effect > (_WIDER_FOR_AN_ID if is_id else _WIDER)
        return Omission(column.name, "cluster", effect) if is_wider else None

    def _is_propensity(self, column: UnlistedColumn, arms: Ints) -> bool:
        """Whether the rows of each arm, weighted by one over it, stand for all rows."""
        if (
            column.kind != "numbers"
            or not ((column.values >= SMALLEST) & (column.values <= 1)).all()
        ):
            return False
        weights = (self._arm == np.union1d(arms, self._arm[:1])[:, None]) / column.values
        error = weights.std(axis=1) / np.sqrt(len(self._arm))
        is_whole = abs(weights.mean(axis=1) - 1) <= np.minimum(_SURE * error, 0.5)
        return bool(
            is_whole.all() and abs(np.mean(1 / column.values) / self._estimator.arms - 1) < 0.25
        )

    def _as_confounder(
        self, column: UnlistedColumn, surprises: dict[int, Floats]
    ) -> tuple[float, Omission] | None:
        # Whether a cell is blank is so often a result of the arm that it is left out.
        known = ~np.isnan(column.values)
        if known.sum() < _FEWEST_ROWS:
            return None
        values, is_time = _codes(column.values[known]), _is_time(column)
        is_fine = values.max() > len(values) / 5
        if is_fine and not is_time and (column.kind == "labels" or _is_serial(column)):
            return None
        codings = [levels_of(column.values[known])]
        if not is_fine and values.max() > codings[0].max():
            codings.append(values)
        tests = len(self._columns) * len(surprises) * len(codings)
        found = [
            (explained / np.var(self._arm[known] == arm), arm, at)
            for arm, surprise in surprises.items()
            for at, levels in enumerate(codings)
            if (explained := self._explained(surprise, known, levels, LEVEL / tests))
            and np.ptp(1 * (self._arm[known] == arm))
        ]
        if not found:
            return None
        strength, arm, at = max(found)
        if strength < self._needed(column, known, codings[at], is_fine=is_fine):
            return None
        rows = np.bincount(codings[at])
        shares = ratio(np.bincount(codings[at], self._arm[known] == arm), rows)
        shares = shares[rows >= np.median(rows) / 2]
        return strength, Omission(
            column.name,
            "users",
            shares=(float(shares.min()), float(shares.max())),
            arm=self._data.arm_labels(arm),
            can_bias=any(
                self._explained(self._residual, known, each, 10 * LEVEL) for each in codings
            ),
            is_time=is_time,
            is_too_fine=bool(is_time and is_fine and column.kind != "numbers"),
        )

    def _needed(
        self, column: UnlistedColumn, known: Bools, levels: Ints, *, is_fine: bool
    ) -> float:
        """How strongly a column must be tied to the arm, given how much it looks like its result.

        No test can tell a cause of the arm from an effect, so this goes by the usual signs.
        """
        words, arm, values = words_of(column.name), self._arm[known], column.values[known]
        if gives_away(column.values, self._reward, is_ordered=column.kind != "labels"):
            return np.inf
        if _EARLIER_NAME.search(words):
            return _NOTABLE
        if _OUTCOME_NAME.search(words):
            return np.inf
        if _is_time(column):
            return _NOTABLE
        if _is_fixed_by_an_arm(_codes(values), arm) or (
            not is_fine and _determination(levels, arm) > _COPY
        ):
            return np.inf
        if column.kind == "labels":
            return _MARKED
        # Files tend to run in the order of events, and to record what users did from 0 upward.
        is_late = column.place > min(self._sample.listed[name] for name in self._data.roles.arms)
        is_tally = values.min() == 0 and np.mean(values == 0) > 0.05
        return (np.inf if is_tally else _STRONG) if is_late else _MARKED

    def _explained(self, residual: Floats, known: Bools, levels: Ints, alpha: float) -> float:
        """The variance of `residual` that `levels` explain, for all or by group; 0 if by chance."""
        group = self._group[known]
        residual, found = centred(residual[known], group), 0.0
        variance = ratio(np.bincount(group, residual**2), np.bincount(group))[group]
        for cell, fitted in (levels, 1), (combined([group, levels], len(group)), group.max() + 1):
            sums = np.bincount(cell, residual)
            spread = np.maximum(np.bincount(cell, variance), np.bincount(cell, residual**2))
            explained = ratio(sums**2 - spread, np.bincount(cell)).sum() / len(cell)
            if self._data.is_clustered:
                part = combined([cell, self._data.cluster_of[self._rows][known]], len(cell))
                of_part = np.bincount(part, residual)[part] * residual
                spread = np.maximum(spread, np.bincount(cell, of_part))
            freedom = max(1, np.count_nonzero(spread) - fitted)
            if chdtrc(freedom, ratio(sums**2, spread).sum()) < alpha / 2:
                found = max(found, float(explained))
        return found


def _codes(values: Floats | Ints) -> Ints:
    return np.unique(values, return_inverse=True)[1]


def _pairs(codes: Ints) -> float:
    """How many pairs of rows have the same code."""
    rows = np.bincount(codes).astype(np.float64)
    return float(rows @ (rows - 1) / 2)


def _is_whole(column: UnlistedColumn) -> bool:
    return not np.any(np.nan_to_num(column.values) % 1)


def _is_time(column: UnlistedColumn) -> bool:
    return column.kind == "times" or is_named_as_time(column.name)


def _is_serial(column: UnlistedColumn) -> bool:
    """Whether it numbers the rows, and so follows whatever the file is sorted by."""
    values = column.values
    return _is_whole(column) and (is_named_as_id(column.name) or not _pairs(_codes(values)))


def _is_key(column: UnlistedColumn) -> bool:
    """Whether a table of counts could be broken down by it."""
    return _is_whole(column) and _codes(column.values).max() < len(column.values) / 2


def _could_count(column: UnlistedColumn) -> bool:
    is_numbering = (len(column.values) > 100 and _is_serial(column)) or is_named_as_id(column.name)
    is_amount = column.kind == "numbers" and bool((column.values >= 0).all()) and _is_whole(column)
    return is_amount and column.values.max() > 1 and not (is_numbering or _is_time(column))


def _is_fixed_by_an_arm(values: Ints, arm: Ints) -> bool:
    """Whether one arm leaves a column no choice, as no mail leaves none to be opened."""
    for each in np.flatnonzero(np.bincount(arm) >= _FEWEST_ROWS)[: 4 * _MOST_ARMS]:
        is_usual = values == np.bincount(values[arm == each]).argmax()
        if is_usual[arm == each].mean() > 0.99:
            return True
    return False


def _determination(levels: Ints, arm: Ints) -> float:
    """The share of the variation in the arm that `levels` explain (Goodman and Kruskal's τ)."""
    both = combined([levels, arm], len(arm))
    given = np.mean(np.bincount(both)[both] / np.bincount(levels)[levels])
    anyway = np.sum((np.bincount(arm) / len(arm)) ** 2)
    return float(ratio(given - anyway, 1 - anyway))
