import numpy as np
import pytest

from fairbandit.bandit.metrics import Scores, merged


def block(curves):
    mean = curves.mean(axis=0)
    return Scores(
        curves[:, -1], curves[:, 0], curves[:, 0, 0], mean, ((curves - mean) ** 2).sum(axis=0)
    )


def test_merged_blocks_have_the_moments_of_all_their_trials():
    curves = np.random.default_rng(0).normal(100, 5, (23, 4, 2, 7))
    scores = merged(map(block, np.split(curves, [10, 20])))
    assert (scores.final == curves[:, -1]).all()
    assert scores.curve_mean == pytest.approx(curves.mean(axis=0))
    assert scores.curve_squares / 23 == pytest.approx(curves.var(axis=0))
