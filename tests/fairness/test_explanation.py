"""The parts of a gap, the three criteria and the robustness value, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import fairbandit
from fairbandit.fairness import decomposition
from known_logs import coin, trial

# Linear, so that each part is a coefficient times a shift. The arm adds 1, and the mediator 2.
PARTS = {"confounders": 0.4, "allowed": 0.5, "features": -0.3, "allocation": 0.3}
PARTS |= {"mediators": 0.4, "direct": 0.25, "total": 1.55}


def linear(rows, seed):
    rng = np.random.default_rng(seed)
    g, (c, a, f, idle, noise) = rng.integers(2, size=rows), rng.normal(size=(5, rows))
    c, a, f = c + 0.4 * g, a + 0.25 * g, f + 0.3 * g
    arm, m = coin(rng, 0.3 + 0.3 * g), coin(rng, 0.4 + 0.2 * g)
    r = c + 2 * a - f + arm + 2 * m + 0.25 * g + noise
    log = pd.DataFrame({"g": g, "c": c, "a": a, "f": f, "idle": idle, "arm": arm, "m": m, "r": r})
    keys = {"users": ["g", "c", "a", "f", "idle"], "arms": "arm", "mediators": "m"}
    return study_of(log, **keys, confounders="c", allowed="a", thresholds=0.1)


def study_of(log, **keys):
    return fairbandit.load_study({"log": log, "users": "g", "sensitive": "g", "reward": "r"} | keys)


def whole_parts(study, group="0"):
    rows = study.explain()
    return rows[(rows.group == group) & rows.feature.isna()].set_index("part")


@pytest.mark.parametrize("values", [10**6, 50_000], ids=["all rows", "a sample"])
def test_the_parts_are_the_models_and_sum_to_the_gap(values, monkeypatch):
    monkeypatch.setattr(decomposition, "_BLOCK_VALUES", values)
    study = linear(16_000, 0)
    parts = whole_parts(study)
    for name, truth in PARTS.items():
        assert parts.gap[name] == pytest.approx(
            truth, abs=0.8 * (parts.gap_high - parts.gap_low)[name]
        )
    assert (parts.gap_high - parts.gap_low).max() < 0.35
    assert parts.gap.drop("total").sum() == pytest.approx(parts.gap.total, abs=1e-9)
    judged = parts.gap.total - parts.gap.confounders - parts.gap.allowed
    assert study.logged_gaps().gap[0] == pytest.approx(judged, abs=1e-9)
    features = study.explain().query("group == '0'").dropna(subset="feature").set_index("feature")
    assert features.gap.to_dict() == pytest.approx(
        {"c": 0.4, "a": 0.5, "f": -0.3, "idle": 0, "m": 0.4}, abs=0.09
    )


@pytest.mark.slow
def test_the_parts_intervals_hold():
    truth = pd.Series(PARTS)
    found = (whole_parts(linear(2000, seed)).loc[truth.index] for seed in range(25))
    hits = np.array([(parts.gap_low <= truth) & (truth <= parts.gap_high) for parts in found])
    assert hits.sum() >= binom.ppf(0.001, hits.size, 0.95)
    assert hits.sum(axis=0).min() >= binom.ppf(0.001, len(hits), 0.95)


def test_an_adjusted_gap_is_averaged_over_the_named_groups_own_users():
    """Group 1 is 20 points ahead where x = 1, and 20 behind where x = 0."""
    rng = np.random.default_rng(0)
    g = rng.integers(2, size=30_000)
    x = coin(rng, 0.2 + 0.6 * g)
    log = pd.DataFrame({"g": g, "x": x, "r": coin(rng, 0.5 + 0.2 * g * (2 * x - 1))})
    study = study_of(log, users=["g", "x"], allowed="x")
    assert study.logged_gaps().gap[:2].tolist() == pytest.approx([-0.12, -0.12], abs=0.02)
    lead = study.answer().lead
    assert "averaged over users with g = 0" in lead
    assert "averaged over users with g = 1" in lead


@pytest.mark.slow
def test_adults_gap_in_income(shared):
    keys = {"confounders": ["age", "race"], "allowed": ["educational-num", "hours-per-week"]}
    users = ["gender", "occupation", *keys["confounders"], *keys["allowed"]]
    study = study_of(
        str(shared / "swap" / "adult-kaggle.csv"),
        users=users,
        sensitive="gender",
        reward={"name": "income", "success": ">50K"},
        **keys,
    )
    expected = {"total": 0.1945, "confounders": 0.052, "allowed": 0.035, "features": -0.002}
    found = whole_parts(study, "Female").gap
    assert found[[*expected, "direct"]].tolist() == pytest.approx(
        [*expected.values(), 0.11], abs=0.005
    )


def test_the_three_criteria_are_the_plain_differences_and_ratios():
    log = trial(30_000, 0, gap=0.1)
    log = log[(log.g == "a") | (log.arm == 1) | (log.index % 2 == 0)]
    rows = study_of(log, arms="arm", control=0).disparities().query("group == 'a'")
    outcome, share = log.groupby("g").r.mean(), log.groupby("g").arm.mean()
    uplift = outcome - log[log.arm == 0].groupby("g").r.mean()
    assert rows.criterion.tolist() == ["outcome", "uplift", "allocation", "allocation"]
    for (_, row), own in zip(rows.iterrows(), (outcome, uplift, 1 - share, share), strict=True):
        assert (row.gap, row.ratio) == pytest.approx((own.b - own.a, own.b / own.a))
        assert row.ratio_low < row.ratio < row.ratio_high


def rates(low, rows):
    wins = np.r_[np.arange(rows) < low * rows, np.arange(rows) < rows / 2]
    return pd.DataFrame({"g": np.repeat(["a", "b"], rows), "r": 1 * wins})


def test_a_ratios_interval_is_fiellers():
    row = study_of(rates(0.25, 8000), thresholds=0).disparities().iloc[0]
    z, variances = 2.054, np.array([0.25 * 0.75, 0.25]) / 8000
    roots = np.roots([0.25**2 - z**2 * variances[0], -2 * 0.25 * 0.5, 0.5**2 - z**2 * variances[1]])
    assert [row.ratio_low, row.ratio_high] == pytest.approx(sorted(roots), abs=0.003)


@pytest.mark.parametrize(
    ("low", "rows", "verdict"),
    [
        (0.35, 4000, "unfair"),
        (0.41, 4000, "cannot tell"),
        (0.45, 4000, "fair"),
        (0.0, 200, "unfair"),
    ],
)
def test_the_four_fifths_rule(low, rows, verdict):
    assert set(study_of(rates(low, rows), min_ratio=0.8).verdict().ratio_verdict) == {verdict}


def test_a_ratio_of_rewards_that_are_not_above_0_is_never_fair():
    log = rates(0.5, 2000).assign(r=lambda frame: frame.r - 2)
    assert set(study_of(log, min_ratio=0.8).verdict().ratio_verdict) == {"cannot tell"}


def test_the_criterion_picks_what_is_judged():
    log = trial(40_000, 0)
    log = log.assign(r=log.r | ((log.g == "a") & (log.index % 4 == 0)))
    found = {
        name: study_of(log, arms="arm", control=0, criterion=name, thresholds=0.06)
        .verdict()
        .verdict[0]
        for name in ("outcome", "uplift", "allocation")
    }
    assert found == {"outcome": "unfair", "uplift": "fair", "allocation": "fair"}


def test_the_robustness_value_solves_its_equation():
    log = rates(0.3, 5000)
    value = study_of(log, thresholds=0.05).verdict().robustness_value[0]
    assert np.sqrt((0.21 + 0.25) / 2) * 2 * value / np.sqrt(1 - value) == pytest.approx(0.15)


def test_the_robustness_value_of_a_ratio_solves_its_equation():
    """The rates are 0.3 and 0.5, so the smaller is 0.1 short of four fifths of the larger."""
    (found,) = study_of(rates(0.3, 5000), min_ratio=0.8)._stages.auditor.explained.sensitivity
    value, scale = found.robustness_value, np.sqrt((0.21 + 0.25) / 2 * 2 * (1 + 0.8**2))
    assert scale * value / np.sqrt(1 - value) == pytest.approx(0.1)


def test_the_resumes_robustness_value(shared):
    keys = {"users": "race", "sensitive": "race", "reward": "received_callback", "thresholds": 0}
    study = study_of(str(shared / "experiments" / "resumes.csv"), **keys)
    assert study.verdict().robustness_value[0] == pytest.approx(0.057, abs=0.001)


def test_summed_rows_give_the_full_logs_answer():
    log = trial(6000, 0, gap=0.1).assign(age=np.arange(6000) % 37)
    keys = {"users": ["g", "age"], "arms": "arm", "control": 0}
    summed = pd.concat([log.value_counts().reset_index(), log[:1].assign(g="none", count=0)])
    full, short = study_of(log, **keys), study_of(summed, **keys, count="count")
    assert short.answer().to_dict() == full.answer().to_dict()


def test_a_percentile_caps_the_rewards_above_0():
    log = trial(4000, 0).assign(r=lambda frame: frame.r * frame.index)
    capped = log.assign(r=log.r.clip(upper=log.r[log.r > 0].quantile(0.9)))
    found = study_of(log, reward={"name": "r", "cap": "90%"}).gaps()
    pd.testing.assert_frame_equal(found, study_of(capped).gaps())


@pytest.mark.parametrize(
    ("keys", "count", "said"),
    [
        ({"allowed": "agee"}, 1, "Did you mean 'age'"),
        ({"allowed": "age", "confounders": "age"}, 1, "also among `confounders`"),
        ({"confounders": "age", "ahead": "g"}, 1, "two names of one key"),
        ({"criterion": "uplift"}, 1, "needs a `control`"),
        ({"criterion": "allocation"}, 1, "needs `arms`"),
        ({"min_ratio": 80}, 1, "min_ratio"),
        ({"reward": {"name": "r", "cap": "120%"}}, 1, "a percentile such as 99%"),
        ({"count": "n"}, -1, "holds -1 on row 0"),
        ({"count": "n"}, 2.5, "a whole number"),
        ({"count": "n"}, 10**9, "the limit is"),
    ],
)
def test_bad_input_is_refused(keys, count, said):
    with pytest.raises(fairbandit.FairbanditError, match=said):
        study_of(trial(100, 0).assign(age=1, n=count), users=["g", "age"], **keys).verdict()
