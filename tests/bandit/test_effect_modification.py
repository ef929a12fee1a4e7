"""A modifier's posterior against plain normal algebra, and the false certificates that it stops."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

import fairbandit
from fairbandit.bandit.effect_modification import Modifier

PRECISION = np.array([[40.0, 10.0, 90.0], [25.0, 60.0, 5.0]])
RESIDUAL = np.array([[0.1, -0.4, 0.0], [0.3, -0.1, 0.2]])
VARIANCE, FLAT = 0.05, 1e4  # Of a shift and of a group's level, a priori.
MODIFIER = Modifier(PRECISION, RESIDUAL, VARIANCE)


def test_its_probability_follows_from_the_bayes_factor():
    def log_likelihood(variance):
        return sum(
            multivariate_normal(cov=FLAT + np.diag(variance + 1 / precision)).logpdf(residual)
            for precision, residual in zip(PRECISION, RESIDUAL, strict=True)
        )

    expected = expit(log_likelihood(VARIANCE) - log_likelihood(0))
    assert MODIFIER.probability == pytest.approx(expected, rel=1e-4)


def test_its_shifts_have_the_normal_posterior():
    drawn = MODIFIER.draw(100_000, np.random.default_rng(0))
    for shifts, precision, residual in zip(drawn, PRECISION, RESIDUAL, strict=True):
        covariance = np.linalg.inv(np.linalg.inv(FLAT + VARIANCE * np.eye(3)) + np.diag(precision))
        centring = np.eye(3) - precision / precision.sum()
        mean = centring @ covariance @ (precision * residual)
        assert shifts.mean(axis=1) == pytest.approx(mean, abs=0.003)
        assert np.cov(shifts) == pytest.approx(centring @ covariance @ centring.T, abs=0.001)


def test_a_gap_that_grows_with_the_arm_is_not_taken_for_its_average(monkeypatch):
    appeal = {"values": [0, 1], "p": {1: "0.25 + 0.07 * wording"}}
    reward = {"mean": "0.1 + 0.6 * appeal + 0.04 * male * wording", "noise": "bernoulli"}
    keys = {"extends": "job-ads", "learn": True, "confounders": ["senior"], "safe": "none"}
    keys |= {"mediators": {"appeal": appeal}, "reward": reward, "replicates": 12, "seed": 7}

    def false_runs():
        study = fairbandit.load_study(keys, policies=["f-ts-bayes"], thresholds=[0.1], trials=1)
        return sum(study.replicate(n).simulate().false_certificates.any() for n in range(12))

    assert false_runs() <= 1
    monkeypatch.setattr(Modifier, "probability", 0.0)
    assert false_runs() >= 4
