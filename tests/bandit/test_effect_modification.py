"""A modifier's posterior against plain normal algebra, and the false certificates that it stops."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal

import fairbandit
from fairbandit.bandit.effect_modification import Modifier
from fairbandit.bandit.model_averaging import ModelPosterior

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
    assert np.diff(MODIFIER.mean) == pytest.approx(np.diff(drawn.mean(axis=2)), abs=0.004)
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


def test_a_small_effect_of_s_is_not_lost_among_many_causes(monkeypatch):
    """Every arm is unfair, but S would double a table that the rows can barely fill."""
    keys = {"name": "causes", "users": {"s": [0, 1], "x": [0, 1, 2]}, "sensitive": "s"}
    keys |= {"arms": {name: [0, 1, 2] for name in "abc"}, "confounders": ["x"], "learn": True}
    mean = "0.05 + 0.25 * ((x + a + b + c) % 4) + 0.11 * s"
    keys |= {"reward": {"mean": mean, "noise": "bernoulli"}, "sample": 2000, "replicates": 16}
    study = fairbandit.load_study(keys, thresholds=[0.1], trials=1, rounds=50)
    replicates = [study.replicate(number) for number in range(16)]

    def false_runs():
        return sum(one.simulate(["f-ts-bayes"]).false_certificates.any() for one in replicates)

    assert false_runs() <= 1
    monkeypatch.setattr(ModelPosterior, "_fit_shifts", lambda *_: ())
    assert false_runs() >= 4


def test_a_shift_makes_no_recanting_witness():
    """x is an effect of S that feeds the allowed mediator, and nothing says that it does more."""
    keys = {"name": "fed", "sensitive": "s", "arms": {"a": [0, 1, 2]}, "allowed": ["m"]}
    keys["users"] = {"s": [0, 1], "x": {"values": [0, 1], "p": {1: "0.3 + 0.4 * s"}}}
    keys["mediators"] = {"m": {"values": [0, 1], "p": {1: "0.1 + 0.4 * x + 0.2 * a"}}}
    keys |= {"reward": {"mean": "0.2 + 0.5 * m", "noise": "bernoulli"}, "learn": True}
    study = fairbandit.load_study(keys | {"replicates": 8}, thresholds=[0.1], trials=1, rounds=1)
    assert sum(study.replicate(n).simulate(["f-ts-bayes"]).fallbacks.sum() for n in range(8)) <= 4
