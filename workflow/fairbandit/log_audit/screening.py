"""Which user features the arm, the group or the reward is seen to depend on.

Features are added one at a time, the clearest first, while any still shows given those before it.
Two that show only together are found too. These tests decide how much modelling a log needs.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from fairbandit.arrays import Floats, Ints, distinct, ratio, total
from fairbandit.causal.independence import pearson_moments
from fairbandit.log_audit.ledger import LogLedger, combined

LEVEL = 0.005  # Of each round of tests together.
_MOST_VALUES = 2 * 10**7  # Rows × features that one round reads.
_PAIR_VALUES = 2 * 10**7  # Rows × pairs of features.
_MOST_PAIRED = 40
_LARGEST_TABLE = 2**22

# A test takes some leading rows' codes and their `clumping`, and gives a p-value.
Test = Callable[[Ints, float], float]


@dataclass(frozen=True)
class Selection:
    names: tuple[str, ...]
    complete: bool  # Whether nothing else showed. If not, there was no room for more.
    suspects: tuple[str, ...]  # Those that show on their own, if only faintly.


def clumping(ledger: LogLedger, codes: Ints) -> float:
    """How alike the rows of a cluster are in `codes`: their intraclass correlation."""
    if not ledger.clustered:
        return 0.0
    codes, unit = codes[:500_000], ledger.unit[: len(codes)][:500_000]
    cells, cell = distinct(np.array([unit, codes]).T)
    in_unit, in_level = np.bincount(unit), np.bincount(codes)
    share = np.bincount(cell) ** 2 / (in_unit[cells[:, 0]] * in_level[cells[:, 1]])
    units, levels = np.count_nonzero(in_unit), np.count_nonzero(in_level)
    between = len(codes) * (share.sum() - 1) / max(1, levels - 1)
    return float(np.clip(ratio(between - units + 1, len(codes) - units), 0, 1))


def design_effect(ledger: LogLedger, rows: int, clumped: float) -> float:
    """By how much clusters inflate a test on the leading `rows` (Moulton 1986)."""
    if not clumped:
        return 1.0
    size = np.bincount(ledger.unit[:rows]).astype(np.float64)
    return float(1 + (size @ size / rows - 1) * clumped)


def label_test(ledger: LogLedger, target: Ints, strata: Ints) -> Test:
    """Of a feature against the arm or the group, within `strata`."""
    own, labels = clumping(ledger, target), int(target.max()) + 1
    cell = strata.astype(np.int64) * labels + target

    def test(codes: Ints, clumped: float) -> float:
        levels = int(codes.max()) + 1
        keys, counts = _tally(cell[: len(codes)] * levels + codes)
        stratum, label = np.divmod(keys // levels, labels)
        statistic, mean, variance = pearson_moments(keys % levels, label, stratum, counts)
        if variance <= 1e-9:
            return 1.0
        statistic /= design_effect(ledger, len(codes), own * clumped)
        return float(chdtrc(2 * mean**2 / variance, statistic * 2 * mean / variance))

    return test


def reward_test(
    ledger: LogLedger, reward: Floats, cell: Ints, strata: Ints, group: Ints | None = None
) -> Test:
    """Of a feature against the mean reward: alike for all, or by `group`, `cell` or stratum."""
    finest = combined([cell, strata], len(cell))
    residual = centred(reward, finest)
    residual /= residual.std() or 1.0
    own = _reward_clumping(ledger, residual)

    def test(codes: Ints, clumped: float) -> float:
        rows, levels = len(codes), int(codes.max()) + 1
        keys = finest[:rows] * levels + codes
        if keys.max() > _LARGEST_TABLE:
            keys, home = cell[:rows] * levels + codes, np.arange(cell.max() + 1)
        else:
            home = homes
        sums = [np.bincount(keys, weights) for weights in (None, residual[:rows], squares[:rows])]
        part, level = np.divmod(np.arange(len(sums[0])), levels)
        effect, p_values = design_effect(ledger, rows, own * clumped), []
        for within in (np.zeros_like(part), group_of[home[part]], home[part], part):
            count, first, second = (np.bincount(within * levels + level, each) for each in sums)
            freedom = np.count_nonzero(count) - np.count_nonzero(np.bincount(within, sums[0]))
            # Its own squares are too few if a level has none of a rare reward, its count if some.
            statistic = ratio(first**2, np.maximum(second, count)).sum() / effect
            p_values.append(chdtrc(freedom, statistic) if freedom else 1.0)
        return float(len(p_values) * min(p_values))

    homes, squares = np.zeros(finest.max() + 1, np.int64), residual**2
    homes[finest] = cell
    group_of = np.zeros(cell.max() + 1, np.int64)
    group_of[cell] = 0 if group is None else group
    return test


def centred(values: Floats, cell: Ints) -> Floats:
    """Less the mean of their cell. A blank is 0."""
    known, cells = ~np.isnan(values), int(cell.max()) + 1
    values = np.where(known, values, 0.0)
    mean = ratio(total(cell, values, cells), total(cell, known, cells))
    return np.asarray(known * (values - mean[cell]))


def select(
    ledger: LogLedger,
    names: Sequence[str],
    test_given: Callable[[Sequence[str], int], Test],
    has_room: Callable[[Sequence[str]], bool],
    details: Mapping[str, Ints] | None = None,
) -> Selection:
    """`test_given` makes the test for some chosen features and a number of leading rows.

    A feature that has `details` is tested by those codes too.
    """
    rows = min(len(ledger), _MOST_VALUES // max(1, len(names)))
    levels = {name: ledger.levels[name][:rows] for name in names}
    clumped = {name: clumping(ledger, codes) for name, codes in levels.items()}
    chosen: list[str] = []
    suspects: list[str] = []
    while others := [name for name in names if name not in chosen]:
        test = test_given(chosen, rows)
        p_values = {name: test(levels[name], clumped[name]) for name in others}
        for name, codes in (details or {}).items():
            if name in others:
                in_detail = test(codes[:rows], clumping(ledger, codes[:rows]))
                p_values[name] = 2 * min(p_values[name], in_detail)
        ranked = sorted(others, key=p_values.__getitem__)
        suspects += [name for name in others if p_values[name] < 0.05 and not chosen]
        found = ranked[:1] if p_values[ranked[0]] < LEVEL / len(others) else []
        if not (found := found or _together(ranked, levels, clumped, test_given, chosen)):
            break
        if not has_room(chosen + found):
            return Selection(tuple(chosen), False, tuple(dict.fromkeys(found + suspects)))
        chosen += found
    return Selection(tuple(chosen), True, tuple(suspects))


def _together(
    ranked: list[str],
    levels: Mapping[str, Ints],
    clumped: Mapping[str, float],
    test_given: Callable[[Sequence[str], int], Test],
    chosen: Sequence[str],
) -> list[str]:
    """The pair of features that shows most clearly, or a handful that shows only as a whole."""
    sets = [*combinations(ranked[:_MOST_PAIRED], 2), *[tuple(ranked)] * (2 < len(ranked) <= 5)]
    if not sets:
        return []
    rows = min(len(levels[ranked[0]]), _PAIR_VALUES // len(sets))
    test, p_values = test_given(chosen, rows), []
    for names in sets:
        codes = np.zeros(rows, np.int64)
        for name in names:
            codes = codes * (int(levels[name][:rows].max()) + 1) + levels[name][:rows]
        fits = codes.max() < 4096
        p_values.append(test(codes, max(clumped[name] for name in names)) if fits else 1.0)
    return list(sets[int(np.argmin(p_values))]) if min(p_values) < LEVEL / len(sets) else []


def _tally(keys: Ints) -> tuple[Ints, Ints]:
    if keys.max() > _LARGEST_TABLE:
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), counts[counts > 0]


def _reward_clumping(ledger: LogLedger, residual: Floats) -> float:
    if not ledger.clustered:
        return 0.0
    unit = ledger.unit[: len(residual)]
    sums, size = np.bincount(unit, residual), np.bincount(unit).astype(np.float64)
    return float(np.clip(ratio(sums @ sums - residual @ residual, size @ (size - 1)), 0, 1))
