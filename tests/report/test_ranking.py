"""Policies in pairs, their ranks, and how regret grows over random models."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from fairbandit.bandit.metrics import PAIRED, paired_rows
from fairbandit.io.results import write_csv
from fairbandit.report.model.policies import ranks, too_close
from fairbandit.report.model.random_models import against_cells, against_rounds
from fairbandit.report.results import read_paired

RNG = np.random.default_rng(0)
LUCK = RNG.normal(100, 30, 20)  # What a trial's users and noise do to every policy.


def compared(folder, **trials):
    """The names too close to the first, from each policy's (regret, unfair) in every trial."""
    scores = {
        name: {"regret": np.c_[regret], "unfair": np.c_[unfair + 0 * regret]}
        for name, (regret, unfair) in trials.items()
    }
    write_csv(path := folder / "paired.csv", list(paired_rows(scores, [1 / 3])), PAIRED)
    best, *others = (
        {"policy": name, "tau": 1 / 3} | {score: values.mean() for score, values in own.items()}
        for name, own in scores.items()
    )
    return [row["policy"] for row in too_close(best, others, read_paired(path, list(trials)))]


def test_a_difference_has_the_paired_t_interval():
    scores = {name: {s: RNG.normal(size=(7, 2)) for s in ("regret", "unfair")} for name in "abc"}
    rows = list(paired_rows(scores, [0.1, 0.2]))
    assert len(rows) == 3 * 2 * 2 * 2
    for policy, other, tau, score, *found in map(dict.values, rows):
        one, two = (scores[name][score][:, [0.1, 0.2].index(tau)] for name in (policy, other))
        expected = (one - two).mean(), *stats.ttest_rel(one, two).confidence_interval()
        assert found == pytest.approx(expected)


def test_a_small_steady_lead_is_told_apart_and_a_larger_unsteady_one_is_not(tmp_path):
    steady, unsteady = LUCK + RNG.normal(1, 0.3, 20), LUCK + np.tile([-20, 26], 10)
    rivals = {"steady": (steady, 0), "=unsteady": (unsteady, 0), "same": (LUCK, 0)}
    assert compared(tmp_path, best=(LUCK, 0), **rivals) == ["=unsteady", "same"]


def test_one_that_loses_less_is_beaten_only_if_it_is_clearly_less_fair(tmp_path):
    rivals = {"rash": (LUCK - 9, 140), "unlucky": (LUCK - 9, np.tile([60, 150], 10))}
    assert compared(tmp_path, best=(LUCK, 100), **rivals) == ["unlucky"]


def test_one_trial_tells_nothing_apart(tmp_path):
    assert compared(tmp_path, best=(LUCK[:1], 0), other=(LUCK[:1] + 50, 0)) == ["other"]


def test_the_fairest_rank_first_by_regret_and_equals_share_a_rank():
    scores = [(900, 1), (0, 30), (0.4, 20), (0, 30), (905, 0.5), (50, 2)]
    rows = [{"unfair": u, "regret": r, "false_certificates": 0} for u, r in scores]
    assert ranks(rows) == [6, 2, 1, 2, 5, 4]


def test_the_slope_against_cells_is_that_of_statsmodels():
    cells = RNG.integers(2, 100, 30).astype(float)
    regret = np.sqrt(cells) * np.exp(RNG.normal(size=30) * np.log(cells) / 9)
    fit = sm.OLS(np.log(regret), sm.add_constant(np.log(cells))).fit(cov_type="HC3", use_t=True)
    found = against_cells(np.append(cells, 7), np.append(regret, 0))
    assert found == pytest.approx((30, fit.params[1], *fit.conf_int()[1]))


def test_the_slope_against_rounds_is_the_mean_power():
    rounds = np.arange(1, 51) * 100.0
    curves = np.array([3 * rounds**0.4, rounds**0.6, 0 * rounds])
    assert against_rounds(rounds, curves)[:2] == pytest.approx((2, 0.5))
