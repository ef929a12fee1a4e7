import numba
import numpy as np
import pytest

from fairbandit.bandit.kernel import options
from fairbandit.bandit.kernel.layout import LANES, index_array
from fairbandit.bandit.kernel.rounds import draw_from_rows


@numba.njit
def top(score, count):
    best = options.highest(score, count)
    return best, options.how_many_reach(score, count, best)


def test_the_best_option_is_numpys_whatever_lies_past_the_last():
    rng = np.random.default_rng(0)
    for count in range(1, 3 * LANES + 2):
        score = np.concatenate([rng.choice([-np.inf, -1.0, 0.5, 2.0], count), np.full(LANES, 9.0)])
        best, (many, one) = top(score, count)
        assert best == score[:count].max() == score[one]
        assert one < count
        assert many == np.sum(score[:count] == best)


@pytest.mark.parametrize("length", [1, 2, LANES - 1, LANES, LANES + 1, 100])
def test_drawing_from_a_row_is_a_sorted_search(length):
    rng = np.random.default_rng(length)
    row = np.cumsum(rng.dirichlet(np.ones(length)))
    coins = np.concatenate([rng.random(500), row[:-1], [0.0, 1.0]])
    cumulative = np.concatenate([[0.5, 1.0], row, np.zeros(LANES)])
    start, drawn = index_array([0, 2, 2 + length]), index_array(np.zeros(len(coins)))
    draw_from_rows(cumulative, start, index_array(np.ones(len(coins))), coins, drawn)
    assert list(drawn - 2) == list(np.searchsorted(row[:-1], coins, side="right"))
