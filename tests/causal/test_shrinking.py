"""Cells' means, shrunk toward each other."""

import numpy as np

from fairbandit.causal.estimation import shrunk_means


def test_propensities_that_change_nothing_add_no_noise_to_the_fit():
    rng = np.random.default_rng(0)
    cell, reward = rng.integers(30, size=20_000), 1.0 * (rng.random(20_000) < 0.01)
    plain = shrunk_means(cell, np.arange(30), reward, np.ones(20_000))
    weighted = shrunk_means(cell, np.arange(30), reward, rng.lognormal(0, 2, 20_000))
    np.testing.assert_array_equal(weighted, plain)


def test_a_rare_cause_of_a_rare_reward_is_not_shrunk_away():
    rng = np.random.default_rng(0)
    bought, arm = 1 * (rng.random(30_000) < 0.01), rng.integers(3, size=30_000)
    spend = bought * rng.exponential(100, 30_000)
    cells = np.arange(6)
    found = shrunk_means(2 * arm + bought, cells // 2, spend, np.ones(30_000), [cells % 2])
    np.testing.assert_allclose(found, [0, 100] * 3, rtol=0.25, atol=0.5)
