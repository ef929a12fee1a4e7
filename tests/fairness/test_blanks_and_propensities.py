"""Blank rewards are bounded, and a propensity column is held against the log."""

import numpy as np
import pandas as pd
import pytest

from fairbandit.report.log import result_rows
from known_logs import UNEVEN, A, World, X, coin, stages_of, trial

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def said(study):
    return " ".join(study.warnings)


@pytest.mark.parametrize("control", [None, 0])
def test_the_interval_with_blanks_spans_those_of_their_worst_and_best_fillings(control):
    frame = trial(6000, 0)
    blank = np.random.default_rng(1).random(6000) < np.where(frame.g == "b", 0.2, 0.05)
    helps_b = (frame.g == "b") ^ ((frame.arm == 0) & (control == 0))
    found, worst, best = (
        stages_of(frame.assign(r=frame.r.mask(blank, filling)), control=control)
        for filling in (np.nan, 1 * ~helps_b, 1 * helps_b)
    )
    gaps, low, high = (each.gaps() for each in (found, worst, best))
    assert gaps.low[0, 1, 1:] == pytest.approx(low.low[0, 1, 1:], abs=0.003)
    assert gaps.high[0, 1, 1:] == pytest.approx(high.high[0, 1, 1:], abs=0.003)


def test_blanks_that_could_hide_a_gap_are_never_fair_and_are_named():
    frame = trial(20_000, 0, rate=0.4)
    frame["r"] = frame.r.mask((frame.g == "b") & (frame.index % 2 == 0))
    study = stages_of(frame)
    assert study.at(0.15).group_verdict == "cannot tell"
    assert "% of 'b', 0% of 'a'" in said(study)
    assert stages_of(frame, reward={"name": "r", "blank": "drop"}).at(0.15).verdict == "fair"


def test_a_blank_may_mean_nothing_bought_though_no_row_says_0():
    rng = np.random.default_rng(1)
    frame = trial(20_000, 0)
    buys = rng.random(20_000) < np.where(frame.g == "a", 0.2, 0.08)
    frame["r"] = np.where(buys, rng.uniform(29.5, 30.5, 20_000), np.nan)
    study = stages_of(frame)
    assert study.at(2).group_verdict == "cannot tell"
    assert "set `reward.blank: 0`" in said(study)
    assert stages_of(frame, reward={"name": "r", "blank": 0}).at(2).verdict == "unfair"


def test_a_few_blanks_do_not_silence_a_clear_gap():
    frame = trial(20_000, 0, gap=0.2)
    frame["r"] = frame.r.mask(frame.index % 100 == 0)
    assert stages_of(frame, control=0).at(0.1).verdict == "unfair"


def mailed(steer):
    """Mail does nothing. It goes to 80% of the users for whom `steer` holds, and 20% of others."""
    rng = np.random.default_rng(0)
    g, x, y = rng.integers(2, size=(3, 10_000))
    frame = pd.DataFrame({"g": g, "x": x, "y": y, "z": rng.normal(size=10_000)})
    chance = np.where(frame.eval(steer), 0.8, 0.2)
    frame = frame.assign(arm=coin(rng, chance), r=coin(rng, 0.1 + 0.6 * x))
    return frame.assign(p=np.where(frame.arm, chance, 1 - chance))


@pytest.mark.parametrize("steer", ["g != x", "x != y", "(z > 0) != (g > 0)"])
def test_propensities_whose_errors_cancel_over_the_file_give_no_verdict(steer):
    frame = mailed(steer)
    assert stages_of(frame, control=0).result.is_trusted
    study = stages_of(frame.assign(p=0.5), control=0, thresholds=[0, 0.15, 5], min_ratio=0.1)
    rows = pd.DataFrame(result_rows.verdict_rows(study.result))
    assert set(rows.filter(like="verdict").to_numpy().ravel()) == {"cannot tell"}
    assert (rows.share_certified == 0).all()
    for found in result_rows.gap_rows(study.result), result_rows.logged_rows(study.result):
        assert {row["verdict"] for row in found} == {"cannot tell"}
    assert "The propensity column contradicts the log" in said(study)


def test_the_chance_of_treatment_in_place_of_that_of_the_logged_arm_is_named():
    frame = mailed("x > 0")
    study = stages_of(frame.assign(p=np.where(frame.arm, frame.p, 1 - frame.p)))
    assert "It looks like the chance of treatment, arm = 1," in said(study)


@pytest.mark.parametrize("seed", range(5))
def test_true_propensities_are_not_doubted_even_if_some_are_small(seed):
    logging = np.where(A == X, 0.96, 0.02) if seed else UNEVEN
    world = World(0.2 + 0.1 * X, logging=logging, moody=True, propensities=True)
    assert world.study(3000, seed).result.is_trusted


@pytest.mark.parametrize("tiny", [1e-6, 1e-300])
def test_a_row_that_outweighs_the_rest_is_named(tiny, tmp_path):
    frame = trial(4000, 0).assign(p=0.5)
    frame.loc[7, "p"] = tiny
    frame.to_csv(tmp_path / "log.csv", index=False)
    study = stages_of(frame, log=str(tmp_path / "log.csv"), control=0)
    assert f"line 9 of {tmp_path / 'log.csv'} ({tiny:g})" in said(study)
    assert study.result.is_trusted
    gaps = pd.DataFrame(result_rows.gap_rows(study.result)).select_dtypes("number")
    assert np.isfinite(gaps).all(axis=None)
    assert np.isfinite(study.problem.environment.mean).all()


@pytest.mark.parametrize("chance", [0, 0.01])
def test_users_who_had_next_to_no_chance_of_an_arm_are_allowed_for(chance):
    """None of them got it, and no listed feature tells them apart. Their propensities do."""
    frame = trial(3000, 0, rate=0.02).assign(p=0.5)
    frame.loc[:239, ["arm", "p"]] = 0, 1 - chance
    assert stages_of(frame).at(0.07).pooled_verdict == "cannot tell"
    assert stages_of(frame[240:]).at(0.07).pooled_verdict == "fair"
