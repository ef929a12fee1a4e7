"""The worst-off subgroups: found on some rows, and tested on the others.

A subgroup is one condition on the raw features, or two. The search takes the largest gap that it
could stand behind: the estimate, less as many standard errors as so wide a search will overstate.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio
from fairbandit.data.binning import quantile_cuts
from fairbandit.data.logged import LoggedData
from fairbandit.data.predicates import Predicate
from fairbandit.estimation.aipw import ALL, gaps
from fairbandit.estimation.nuisances import Rows
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import first_group, point
from fairbandit.fairness.result import Subgroup
from fairbandit.fairness.verdict import EACH_SIDE, FOR_SUBGROUPS, Confidence
from fairbandit.io.table import Column, Labels, Numbers

# These steer and bound the search. No error rate rests on them, since other rows do the testing.
_SEARCHED_FOLDS = 2  # Of five.
_MOST_VALUES, _CHUNK = 4 * 10**7, 2**22  # Rows × conditions: in all, and at once.
_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_ROUNDING, _LEADING = 0.008, 50_000  # How far a cut may move to be round, and its rows.
_MOST_LABELS, _MOST_FIRST = 20, 64  # Of one feature; and conditions that are tried with any other.
_MOST_ARMS, _MOST_FOUND = 6, 4
_FEWEST = 20  # Searched rows of each group that is compared.
_ERRORS = 2.5, 3.5  # About the largest of 100 normal errors, and of 2,500: one condition, and two.


@dataclass(frozen=True, eq=False)
class _Condition:
    predicate: Predicate
    column: Column  # The feature's raw numbers, or its levels.

    def holds(self, rows: Rows = ALL) -> Bools:
        return self.predicate.holds(self.column.take(rows))


@dataclass(frozen=True)
class _Candidate:
    promise: float
    conditions: tuple[_Condition, ...]
    group: int
    other: int
    arm: int


def worst_subgroups(
    fitted: FittedLog, grouping: int, effects: Collection[str], confidence: Confidence
) -> Iterator[tuple[Subgroup, Bools]]:
    """The subgroups of one sensitive attribute, each with the rows that are in it."""
    data, estimator = fitted.data, fitted.estimator
    (attribute,), first = data.groupings[grouping].attributes, first_group(estimator, grouping)
    # Those that matter come first, for only so many are tried in pairs.
    names = sorted(
        set(data.roles.users) - {attribute}, key=lambda n: (n not in fitted.strata.features, n)
    )
    conditions = [condition for name in names for condition in _conditions_on(data, name)]
    is_searched = data.split("subgroups") < _SEARCHED_FOLDS
    is_searched &= data.cluster_of < data.clusters * _MOST_VALUES / (
        1 + len(conditions) * is_searched.sum()
    )
    if not conditions or not is_searched.any():
        return
    found = _Search(fitted, grouping, np.flatnonzero(is_searched), conditions).best(effects)
    alpha = FOR_SUBGROUPS / len(data.sensitive) / max(1, len(found))
    for candidate in found:
        inside = np.all([condition.holds() for condition in candidate.conditions], axis=0)
        if not len(rows := np.flatnonzero(inside & ~is_searched)):
            continue
        means = fitted.criterion.of_arm(estimator.by_group(grouping, rows), candidate.arm)
        gap = gaps(means)[candidate.group, candidate.other, 0]
        moved = _share_moved(fitted, grouping, candidate, inside, effects)
        unknown = moved * gap.limits[1]
        value, low, high = point(gap.interval(confidence.level(alpha)))
        least_tau = float(gap.interval(confidence.level(EACH_SIDE)).greatest_size) + unknown
        subgroup = Subgroup(
            value,
            low - unknown,
            high + unknown,
            " and ".join(str(condition.predicate) for condition in candidate.conditions),
            float(inside.mean()),
            first + candidate.group,
            first + candidate.other,
            candidate.arm,
            least_tau,
            is_widened=moved > 0,
        )
        yield subgroup, inside


def _conditions_on(data: LoggedData, name: str) -> Iterator[_Condition]:
    """Cuts at round quantiles of a number, and each of the commonest labels."""
    raw, levels, codes = data.raw[name], data.variables[name].levels, data.codes[name]
    counts = np.bincount(codes[:_LEADING], minlength=len(levels))
    common = [code for code in np.argsort(-counts, kind="stable")[:_MOST_LABELS] if counts[code]]
    is_cut = data.covariates[name].amounts is not None
    if isinstance(raw, Numbers) and (is_cut or len(common) > 2):
        for cut in quantile_cuts(raw.values[:_LEADING], _QUANTILES, _ROUNDING).tolist():
            yield _Condition(Predicate(feature=name, at_most=cut), raw)
            yield _Condition(Predicate(feature=name, above=cut), raw)
    if is_cut:  # Its bins say no more than the cuts, but for the one that is empty.
        if raw.missing[:_LEADING].any():
            yield _Condition(Predicate.empty(name), raw)
        return
    place = np.full(len(levels), len(common), np.int8)
    place[common] = np.arange(len(common))
    column = Labels(place[codes], (*(levels[code] for code in common), "\0another"))
    for label in column.labels[:-1]:
        yield _Condition(Predicate(feature=name, one_of=(label,)), column)
        if len(common) > 2:
            yield _Condition(Predicate(feature=name, none_of=(label,)), column)


def _share_moved(
    fitted: FittedLog, grouping: int, candidate: _Candidate, inside: Bools, effects: Collection[str]
) -> float:
    """About what share of a subgroup would be other people, were they all in the other group."""
    if not (tied := [each for each in candidate.conditions if each.predicate.feature in effects]):
        return 0.0
    group, adjustments = fitted.data.groupings[grouping].group, fitted.estimator.adjustments
    weight = np.ones(len(group))
    if adjustments:
        weight = adjustments[grouping].density_ratio(group, candidate.group)

    def shares(rows: Bools) -> Floats:
        found = ratio(np.bincount(group, weight * rows), np.bincount(group, weight))
        return found[[candidate.group, candidate.other]]

    crossing = sum(np.ptp(shares(condition.holds())) for condition in tied)
    return min(1.0, float(ratio(crossing, shares(inside).max(), empty=1.0)))


class _Search:
    """Every condition and pair of conditions, scored at once by products of matrices."""

    def __init__(
        self, fitted: FittedLog, grouping: int, rows: Ints, conditions: Sequence[_Condition]
    ) -> None:
        data, criterion = fitted.data, fitted.criterion
        self.rows, self.conditions = rows, conditions
        self.group = data.groupings[grouping].group[rows]
        self.groups = len(data.groupings[grouping].counts)
        by_count = np.argsort(-np.bincount(data.arm), kind="stable").tolist()
        baseline = criterion.control if criterion.name == "uplift" else None
        self.arms = [arm for arm in by_count if arm != baseline][:_MOST_ARMS]
        if criterion.name == "allocation":
            values = 1.0 * np.equal.outer(self.arms, data.arm[rows])
        else:
            values = np.array([_scores(fitted, grouping, arm)[rows] for arm in self.arms])
            values -= 0 if baseline is None else _scores(fitted, grouping, baseline)[rows]
            values /= data.span[1] - data.span[0]
        self.values = (values - values.mean(axis=1, keepdims=True)).astype(np.float32)

    def best(self, effects: Collection[str]) -> list[_Candidate]:
        """The best for each arm, and the best of those that favour the other group instead."""
        alone = self._promise([])[0][:, 0].max(axis=0)
        clearest = np.argsort(-alone, kind="stable")[: _MOST_FIRST // 2]
        first = list(dict.fromkeys([*clearest, *range(len(self.conditions))]))[:_MOST_FIRST]
        promise, behind, ahead = self._promise(first)
        # Whom an effect of S picks out depends on the group, so those say less, and come last.
        tied = np.array([condition.predicate.feature in effects for condition in self.conditions])
        tied = tied | np.append(False, tied[first])[:, None]

        def top(allowed: Bools) -> list[_Candidate]:
            found = []
            for arm, table in enumerate(np.where(allowed, promise, -np.inf)):
                at = one, two = np.unravel_index(table.argmax(), table.shape)
                chosen = [*([first[one - 1]] if one else []), two]
                conditions = tuple(self.conditions[each] for each in sorted(set(chosen)))
                pair = int(behind[arm][at]), int(ahead[arm][at])
                found.append(_Candidate(table[at], conditions, *pair, self.arms[arm]))
            return sorted((c for c in found if c.promise > -np.inf), key=lambda c: -c.promise)

        found = top(~tied)[: _MOST_FOUND - 2]
        if found:
            found += top(~tied & (behind == found[0].other) & (ahead == found[0].group))[:1]
        return list(dict.fromkeys(found + top(tied)[:1]))

    def _promise(self, first: Sequence[int]) -> tuple[Floats, Ints, Ints]:
        """(arms, 1 + first, conditions) the gap less its errors, and between which groups."""
        sums = np.array([self._sums(first, group) for group in range(self.groups)])
        count, (total, squares) = sums[:, :1], np.split(sums[:, 1:], 2, axis=1)
        mean = ratio(total, count)
        # A subgroup that has none of a rare reward only seems to have no variance.
        usual = self.values.var(axis=1)[:, None, None]
        variance = ratio(np.maximum(ratio(squares, count) - mean**2, usual), count)
        errors = np.where(np.arange(1 + len(first)) > 0, _ERRORS[1], _ERRORS[0])[:, None]
        margin = np.where(count >= _FEWEST, errors * np.sqrt(variance / 2), np.inf)
        behind = (mean + margin).argmin(axis=0)[None]
        np.put_along_axis(lower := mean - margin, behind, -np.inf, axis=0)
        ahead = lower.argmax(axis=0)[None]

        def of(table: Floats, group: Ints) -> Floats:
            return np.asarray(np.take_along_axis(table, group, axis=0)[0])

        promise = of(mean, ahead) - of(mean, behind)
        promise -= errors * np.sqrt(of(variance, ahead) + of(variance, behind))
        # It must leave somebody out, and each of two conditions must add to the other.
        users = count.sum(axis=0)[0]
        whole = np.append(len(self.rows), users[0, first])[:, None]
        adds = (users < whole) & ((users < users[0]) | (np.arange(len(users)) == 0)[:, None])
        usable = adds & np.isfinite(of(lower, ahead)) & np.isfinite(of(margin, behind))
        return np.where(usable, promise, -np.inf), behind[0], ahead[0]

    def _sums(self, first: Sequence[int], group: int) -> Floats:
        """(1 + 2 × arms, 1 + first, conditions) of ones, the values, and their squares."""
        members = np.flatnonzero(self.group == group)
        step = _CHUNK // max(_MOST_FIRST, len(self.conditions))
        sums = np.zeros((1 + 2 * len(self.arms), 1 + len(first), len(self.conditions)))
        for start in range(0, len(members), step):
            at = members[start : start + step]
            rows = self.rows[at]
            holds = np.array([c.holds(rows) for c in self.conditions], np.float32)
            ones, values = np.ones((1, len(at)), np.float32), self.values[:, at]
            left = np.concatenate([ones, holds[first]])
            for table, factor in zip(sums, (ones, *values, *values**2), strict=True):
                table += (left * factor) @ holds.T
        return sums


def _scores(fitted: FittedLog, grouping: int, arm: int) -> Floats:
    """(rows,) the AIPW score, less what the features held fixed would give it in any group."""
    values, adjustments = fitted.estimator.scores(arm), fitted.estimator.adjustments
    if not adjustments:
        return values
    adjustment, counts = adjustments[grouping], fitted.data.groupings[grouping].counts
    model = adjustment.by_arm[arm] if adjustment.by_arm else adjustment.nuisances.outcome
    return np.asarray(values - sum(n * model.added(g) for g, n in enumerate(counts)) / len(values))
