from itertools import permutations

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from fairbandit.causal.independence import independence_p, pearson_moments


def pearson(one, other):
    """The statistic of `one` against each row of `other`."""
    left, right = (codes[..., None] == np.unique(codes) for codes in (one, other))
    observed = np.einsum("ni,pnj->pij", 1.0 * left, 1.0 * right)
    expected = np.outer(left.sum(axis=0), right[0].sum(axis=0)) / len(one)
    return ((observed - expected) ** 2 / expected).sum(axis=(1, 2))


@pytest.mark.parametrize("seed", range(10))
def test_the_moments_are_those_over_all_permutations(seed):
    rng = np.random.default_rng(seed)
    strata = rng.permutation(np.repeat([0, 3, 4], [4, 6, 7]))
    one, other = rng.integers(3, size=17), rng.integers(2 + seed % 3, size=17)
    expected = np.zeros(3)
    for rows in (strata == stratum for stratum in set(strata)):
        statistics = pearson(one[rows], np.array(list(permutations(other[rows].tolist()))))
        expected += statistics[0], statistics.mean(), statistics.var()
    cells, observed = np.unique([one, other, strata], axis=1, return_counts=True)
    assert pearson_moments(*cells, observed) == pytest.approx(expected)


def test_counts_stand_for_repeated_rows():
    *codes, counts = np.random.default_rng(0).integers(4, size=(4, 80))
    repeated = [np.repeat(column, counts) for column in codes]
    assert independence_p(*codes, counts) == pytest.approx(independence_p(*repeated))


def test_with_full_cells_it_is_the_textbook_test():
    table = np.array([[5000, 5200, 4900], [5100, 5000, 5050]])
    one, other = np.indices(table.shape).reshape(2, -1)
    p = independence_p(one, other, 0 * one, table.ravel())
    assert p == pytest.approx(chi2_contingency(table).pvalue, rel=0.01)


def rejections(effect, trials):
    """At the 5% level, with a rare outcome and 60 strata that move both variables."""
    rng, count = np.random.default_rng(1), 0
    for _ in range(trials):
        strata = rng.integers(60, size=3000)
        one = rng.binomial(3, 0.2 + strata / 120)
        outcome = rng.random(3000) < (0.002 + strata / 4000) * (1 + effect * (one == 3))
        count += independence_p(one, outcome.astype(int), strata) < 0.05
    return count / trials


def test_it_keeps_its_level_on_a_rare_outcome_and_still_has_power():
    assert 0.025 < rejections(effect=0, trials=600) < 0.075
    assert rejections(effect=8, trials=40) > 0.8


def test_a_constant_depends_on_nothing():
    codes = np.arange(40)
    assert independence_p(codes % 3, 0 * codes, codes % 2) == 1
