"""Logs whose rows say less than they seem to."""

import numpy as np
import pandas as pd

import fairbandit


def verdict_of(rows, **keys):
    study = {"log": rows, "users": ["g"], "sensitive": "g", "reward": "y"}
    return fairbandit.load_study(study | keys).verdict().iloc[0]


def three_arms(seed, gain, size=5000):
    """A tenth of the users hardly ever get arm 2, which gives those of one group `gain`."""
    rng = np.random.default_rng(seed)
    group, hidden = rng.integers(2, size=size), rng.random(size) < 0.1
    chance = np.where(hidden, 0.005 if gain else 0.2, 1 / 3)
    arm = np.where(rng.random(size) < chance, 2, rng.integers(2, size=size))
    reward = rng.random(size) < 0.02 + gain * hidden * group * (arm == 2)
    logged = np.where(arm == 2, chance, (1 - chance) / 2)
    rows = pd.DataFrame({"g": group, "arm": arm, "p": logged, "y": 1 * reward})
    return verdict_of(rows, arms=["arm"], propensity="p", thresholds=[0.08]).pooled_verdict


def test_a_gap_among_users_who_hardly_got_an_arm_is_not_fair_and_a_fair_log_still_is():
    assert sum(three_arms(seed, 0.81) == "fair" for seed in range(40)) <= 4
    assert sum(three_arms(seed, 0) == "fair" for seed in range(20)) >= 16


def test_a_feature_cut_by_the_study_proves_no_gap_within_its_bins():
    rng = np.random.default_rng(0)
    group, talent, noise = rng.integers(2, size=30_000), *rng.normal(size=(2, 30_000))
    rows = pd.DataFrame({"g": group, "w": talent + group, "y": talent + 0.2 * noise})
    users = {"g": {}, "w": {"cuts": [0, 1]}}
    assert verdict_of(rows, users=users, thresholds=[0.05]).verdict != "unfair"


def test_a_log_that_is_there_twice_gets_a_warning(caplog):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": rng.integers(2, size=200), "y": rng.normal(size=200)})
    verdict_of(rows)
    assert "multiple" not in caplog.text
    verdict_of(pd.concat([rows, rows]))
    assert "Every row occurs a multiple of 2 times" in caplog.text


def test_a_reward_that_outweighs_the_others_is_named(caplog):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"g": rng.integers(2, size=1000), "y": rng.exponential(size=1000)})
    verdict_of(rows)
    verdict_of(rows.assign(y=1 * (rows.index < 2)))  # The intervals of a rate are exact.
    assert "variance" not in caplog.text
    rows.loc[6, "y"] = -99
    verdict_of(rows)
    share = (rows.y[6] - rows.y.mean()) ** 2 / (999 * rows.y.var())
    assert f"-99 on row 6 of the DataFrame, makes {share:.0%} of its variance" in caplog.text


def test_a_trial_with_many_stores_and_a_rare_reward_is_not_called_steered(caplog):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        group, arm = rng.integers(2, size=(2, 6000))
        stores = [f"s{store}" for store in rng.integers(300, size=6000)]
        rows = pd.DataFrame({"g": group, "store": stores, "arm": arm})
        rows["y"] = 1 * (rng.random(6000) < 0.01 * (1 + arm))
        verdict_of(rows, users=["g", "store"], arms=["arm"], thresholds=[0.1])
    assert "not assigned alike" not in caplog.text
