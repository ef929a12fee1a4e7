"""Tests of which features the arm, the group or the reward is seen to depend on.

They name features, for an answer and for the strata of users. No estimate waits on them: the
nuisance models get every feature.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from fairbandit.arrays import Floats, Ints, centred, combined, distinct, ratio
from fairbandit.causal.independence import pearson_p
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.intervals import ALPHA

LEVEL = ALPHA / 10  # Of each round of tests together, so that a clean log seldom names a feature.
# These bound the work.
_MOST_VALUES = 2 * 10**7  # Rows × features, or rows × pairs of them, that one round reads.
_MOST_PAIRED, _MOST_WHOLE = 40, 5  # Features that are tried in pairs, and all at once.
_MOST_LEVELS, _LARGEST_TABLE, _MOST_ROWS = 4096, 2**22, 500_000

# A test takes some leading rows' codes and their intraclass correlation, and gives a p-value.
Test = Callable[[Ints, float], float]


@dataclass(frozen=True)
class FeatureSelection:
    """The features that a forward search found."""

    names: tuple[str, ...]
    left_out: tuple[str, ...] = ()  # The next that showed, for which there was no room.


def intraclass_correlation(data: LoggedData, codes: Ints) -> float:
    """How alike the rows of a cluster are in `codes`, from 0 to 1."""
    if not data.is_clustered:
        return 0.0
    codes, cluster = codes[:_MOST_ROWS], data.cluster_of[: len(codes)][:_MOST_ROWS]
    cells, cell = distinct(np.array([cluster, codes]).T)
    in_cluster, in_level = np.bincount(cluster), np.bincount(codes)
    share = np.bincount(cell) ** 2 / (in_cluster[cells[:, 0]] * in_level[cells[:, 1]])
    clusters, levels = np.count_nonzero(in_cluster), np.count_nonzero(in_level)
    between = len(codes) * (share.sum() - 1) / max(1, levels - 1)
    return float(np.clip(ratio(between - clusters + 1, len(codes) - clusters), 0, 1))


def design_effect(data: LoggedData, rows: Ints | slice, correlation: float) -> float:
    """By how much clusters inflate the variance of a mean over `rows` (Moulton 1986)."""
    if not correlation:
        return 1.0
    size = np.bincount(data.cluster_of[rows]).astype(np.float64)
    return float(1 + (size @ size / size.sum() - 1) * correlation)


def label_test(data: LoggedData, target: Ints, strata: Ints) -> Test:
    """Pearson's test of a feature against a label, such as the arm, within `strata`."""
    own, labels = intraclass_correlation(data, target), int(target.max()) + 1
    cell = strata.astype(np.int64) * labels + target

    def test(codes: Ints, correlation: float) -> float:
        levels = int(codes.max()) + 1
        keys, counts = _tally(cell[: len(codes)] * levels + codes)
        stratum, label = np.divmod(keys // levels, labels)
        effect = design_effect(data, slice(len(codes)), own * correlation)
        return pearson_p(keys % levels, label, stratum, counts, effect)

    return test


def reward_test(data: LoggedData, reward: Floats, cell: Ints, strata: Ints, group: Ints) -> Test:
    """A score test of a feature against the mean reward: for all, by group, cell or stratum."""
    finest = combined([cell, strata], len(cell))
    residual = centred(reward, finest)
    residual /= residual.std() or 1.0
    own, squares = _correlation_of_numbers(data, residual), residual**2
    cell_of, group_of = np.zeros(finest.max() + 1, np.int64), np.zeros(cell.max() + 1, np.int64)
    cell_of[finest], group_of[cell] = cell, group

    def test(codes: Ints, correlation: float) -> float:
        rows, levels = len(codes), int(codes.max()) + 1
        keys, home = finest[:rows] * levels + codes, cell_of
        if keys.max() > _LARGEST_TABLE:
            keys, home = cell[:rows] * levels + codes, np.arange(cell.max() + 1)
        sums = [np.bincount(keys, weights) for weights in (None, residual[:rows], squares[:rows])]
        part, level = np.divmod(np.arange(len(sums[0])), levels)
        effect, p_values = design_effect(data, slice(rows), own * correlation), []
        for within in (np.zeros_like(part), group_of[home[part]], home[part], part):
            count, first, second = (np.bincount(within * levels + level, each) for each in sums)
            freedom = np.count_nonzero(count) - np.count_nonzero(np.bincount(within, sums[0]))
            # Its own squares are too few if a level has none of a rare reward, its count if some.
            statistic = ratio(first**2, np.maximum(second, count)).sum() / effect
            p_values.append(chdtrc(freedom, statistic) if freedom else 1.0)
        return float(len(p_values) * min(p_values))

    return test


def select(
    data: LoggedData,
    names: Sequence[str],
    test_given: Callable[[Sequence[str], int], Test],
    has_room: Callable[[Sequence[str]], bool],
    *,
    numbers_by_value: bool = False,
    most_values: int = _MOST_VALUES,
) -> FeatureSelection:
    """Add features one at a time, the clearest first, while any shows given those before it.

    Two that show only together are found too. `test_given` makes the test for some chosen features
    and a number of leading rows. A feature of many labels is also tested label by label.
    """
    rows = min(len(data), most_values // max(1, len(names)))
    covariates = {name: data.covariates[name] for name in names}
    levels = {name: each.levels[:rows] for name, each in covariates.items()}
    correlation = {name: intraclass_correlation(data, codes) for name, codes in levels.items()}
    values = {
        name: each.values[:rows]
        for name, each in covariates.items()
        if (numbers_by_value or each.amounts is None) and each.values is not None
    }
    chosen: list[str] = []
    while others := [name for name in names if name not in chosen]:
        test = test_given(chosen, rows)
        p_values = {name: test(levels[name], correlation[name]) for name in others}
        for name in set(others) & set(values):
            by_value = test(values[name], intraclass_correlation(data, values[name]))
            p_values[name] = 2 * min(p_values[name], by_value)
        ranked = sorted(others, key=p_values.__getitem__)
        found = ranked[:1] if p_values[ranked[0]] < LEVEL / len(others) else []
        if not (found := found or _together(ranked, levels, correlation, test_given, chosen)):
            break
        if not has_room(chosen + found):
            return FeatureSelection(tuple(chosen), tuple(found))
        chosen += found
    return FeatureSelection(tuple(chosen))


def predictors_of(
    data: LoggedData, label: Ints, block: Ints, names: Sequence[str]
) -> FeatureSelection:
    """The features on which a label, such as the arm, is seen to depend within each `block`."""
    if not label.max():
        return FeatureSelection(())

    def strata(chosen: Sequence[str], rows: int) -> Ints:
        levels = (data.covariates[name].levels[:rows] for name in chosen)
        return combined([block[:rows], *levels], rows)

    def has_room(chosen: Sequence[str]) -> bool:
        count = np.prod([data.covariates[name].levels.max() + 1.0 for name in chosen]) * (
            block.max() + 1.0
        )
        return bool(count * (int(label.max()) + 1) <= _LARGEST_TABLE and len(chosen) <= _MOST_WHOLE)

    def test_given(chosen: Sequence[str], rows: int) -> Test:
        return label_test(data, label[:rows], strata(chosen, rows))

    return select(
        data, names, test_given, has_room, numbers_by_value=True, most_values=_MOST_VALUES // 5
    )


def _together(
    ranked: list[str],
    levels: Mapping[str, Ints],
    correlation: Mapping[str, float],
    test_given: Callable[[Sequence[str], int], Test],
    chosen: Sequence[str],
) -> list[str]:
    """The pair of features that shows most clearly, or a handful that shows only as a whole."""
    sets = list[tuple[str, ...]](combinations(ranked[:_MOST_PAIRED], 2))
    if 2 < len(ranked) <= _MOST_WHOLE:
        sets.append(tuple(ranked))
    if not sets:
        return []
    rows = min(len(levels[ranked[0]]), _MOST_VALUES // len(sets))
    test, p_values = test_given(chosen, rows), []
    for names in sets:
        codes = np.zeros(rows, np.int64)
        for name in names:
            codes = codes * (int(levels[name][:rows].max()) + 1) + levels[name][:rows]
        fits = codes.max() < _MOST_LEVELS
        p_values.append(test(codes, max(correlation[name] for name in names)) if fits else 1.0)
    return list(sets[int(np.argmin(p_values))]) if min(p_values) < LEVEL / len(sets) else []


def _tally(keys: Ints) -> tuple[Ints, Ints]:
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), counts[counts > 0]


def _correlation_of_numbers(data: LoggedData, residual: Floats) -> float:
    """The intraclass correlation of a standardised residual."""
    if not data.is_clustered:
        return 0.0
    cluster = data.cluster_of[: len(residual)]
    sums, size = np.bincount(cluster, residual), np.bincount(cluster).astype(np.float64)
    return float(np.clip(ratio(sums @ sums - residual @ residual, size @ (size - 1)), 0, 1))
