from collections import Counter

import numpy as np
import pytest

from fairbandit.arrays import grid
from fairbandit.causal.estimation import fit, shrunk_means
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Noise, Roles, Sample, Space
from fairbandit.causal.network import Variable

VARIABLES = {name: Variable(name, ("0", "1", "2")) for name in "sam"}
SPACE = Space(Roles(("s",), "s", ("a",), ("m",), "r"), VARIABLES, grid([3]), grid([3]))
GRAPH = Graph.of({"s": (), "a": (), "m": ("a", "s"), "r": ("m", "s")}, "study")


def fitted(s, a, m, reward, smoothing=1.0, propensity=None):
    sample = Sample(s, a, {"m": m}, reward, propensity)
    return fit(SPACE, GRAPH, sample, smoothing, Noise("normal", 0.1), (0, 1))


@pytest.mark.parametrize("smoothing", [1e-9, 1, 20])
def test_a_table_is_the_counts_plus_a_few_rows_at_the_overall_shares(smoothing):
    s, a, m = np.random.default_rng(0).binomial(2, 0.3, (3, 2000))
    result, counts = fitted(s, a, m, m / 2, smoothing), Counter(zip(a, s, m, strict=True))
    for cell in np.ndindex(3, 3, 3):
        rows = sum(counts[(*cell[:2], value)] for value in range(3))
        expected = (counts[cell] + smoothing * np.mean(m == cell[2])) / (rows + smoothing)
        assert result.counts["m"][cell] == counts[cell]
        assert result.model.network.tables["m"][cell] == pytest.approx(expected, abs=1e-3)


def test_rows_never_seen_are_flagged_and_still_are_distributions():
    s, a, m = np.random.default_rng(1).integers(2, size=(3, 500))
    result = fitted(s, a, m, m / 2)
    assert result.model.reward.unseen.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 1]]
    assert not result.counts["m"][2].any()
    np.testing.assert_allclose(result.model.network.tables["m"].sum(axis=-1), 1)
    assert result.model.network.tables["m"].min() > 0


def test_clear_differences_between_cells_survive_the_shrinkage():
    rng = np.random.default_rng(2)
    means, (s, a, m) = rng.random((3, 3)), rng.integers(3, size=(3, 5000))
    result = fitted(s, a, m, rng.normal(means[m, s], 0.1))
    np.testing.assert_allclose(result.model.reward.mean, means, atol=0.015)


def test_propensities_undo_a_logging_policys_preference():
    cell, reward = np.zeros(100, int), np.repeat([1.0, 0.0], [90, 10])
    weight = 1 / np.repeat([0.9, 0.1], [90, 10])
    assert shrunk_means(cell, np.zeros(1, int), reward, weight) == pytest.approx([0.5])


def test_shrinkage_invents_no_gaps_on_a_rare_reward():
    rng, raw, shrunk = np.random.default_rng(3), [], []
    for _ in range(50):
        cell, reward = rng.integers(72, size=20_000), 1.0 * (rng.random(20_000) < 0.005)
        raw.append(np.ptp(np.bincount(cell, reward) / np.bincount(cell)))
        shrunk.append(np.ptp(shrunk_means(cell, np.arange(72) % 3, reward, np.ones(20_000))))
    assert np.mean(raw) > 0.015
    assert np.mean(shrunk) < 0.0025


def test_shrinkage_keeps_a_real_gap_on_a_rare_reward():
    rng = np.random.default_rng(4)
    cell, rates = rng.integers(4, size=200_000), np.array([0.005, 0.005, 0.005, 0.015])
    reward = 1.0 * (rng.random(len(cell)) < rates[cell])
    found = shrunk_means(cell, np.arange(4) % 2, reward, np.ones(len(cell)))
    np.testing.assert_allclose(found, rates, atol=0.0015)
