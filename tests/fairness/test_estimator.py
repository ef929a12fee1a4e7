"""The one estimator: its overlap rule, a user's own models, and DoubleML as a second opinion."""

import numpy as np
import pandas as pd
import pytest
from benchmarks.overlap import RULES, withheld
from scipy.special import expit
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import fairbandit
from fairbandit.estimation.aipw import gaps
from known_logs import coin, stages_of, trial


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 3), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_an_arm_withheld_by_any_simple_rule_is_never_fair(rule, seeds):
    for seed in seeds:
        log, share = withheld(rule, seed)
        study = stages_of(log, control=0, thresholds=0.6 * share)
        assert study.result.verdicts[0].group_verdict == "cannot tell"
        assert 0.8 * share < 2 * study.fitted.estimator.nuisances.overlap.shares[1] < share + 0.04


@pytest.mark.parametrize("seed", range(3, 6))
def test_a_score_that_withholds_an_uncommon_arm_is_not_taken_for_a_thin_tail(seed):
    """So few were treated that a model blurs the edge, and the propensity hardly sees it."""
    log, share = withheld(RULES["a score"], seed, usual=1 / 8)
    lacking = 2 * stages_of(log, control=0).fitted.estimator.nuisances.overlap.shares[1]
    assert 0.5 * share < lacking < share + 0.05


def test_the_answer_does_not_offer_fair_for_leaving_out_the_feature_that_shows_the_rule():
    answer = stages_of(withheld("x > 0.88", 0)[0], control=0, thresholds=0.07).answer
    assert answer.heading == "cannot tell"
    assert "had next to no chance of arm = 1" in answer.lead


@pytest.mark.parametrize(
    ("rule", "who"),
    [
        ("town == 'q'", "Roughly, they are the users with g = b and town = q."),
        ("member != app", "Who they are depends on 'g', 'member' and 'app'."),
    ],
)
def test_the_warning_says_who_had_no_chance(rule, who):
    assert who in stages_of(withheld(rule, 0)[0], control=0).warnings[-1]


def confounded(rows, seed, pull=1.0):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(2, size=rows), rng.normal(size=(rows, 3))
    chance = expit(pull * x[:, 0] * (2 * g - 1))
    arm = coin(rng, chance)
    r = x[:, 0] + 0.5 * x[:, 1] + arm * (0.2 + 0.3 * g) + rng.normal(size=rows)
    log = pd.DataFrame(x).add_prefix("x").assign(g=g, arm=arm, r=r)
    return log.assign(p=np.where(arm, chance, 1 - chance))


def uplift_gap(study):
    return study.gaps().query("group == '0' and arm_arm == '1'").iloc[0]


def study_of(log, **models):
    keys = {"users": ["g", "x0", "x1", "x2"], "sensitive": "g", "arms": "arm", "reward": "r"}
    return fairbandit.load_study({"log": log, "control": 0, "thresholds": 0.1} | keys, **models)


def test_a_small_propensity_is_only_a_large_weight():
    for seed in range(4):
        log = confounded(5000, seed)
        for each in log, log.drop(columns="p"):
            assert not stages_of(each).fitted.estimator.nuisances.overlap.lacking.any()


def test_a_small_hole_takes_in_no_users_whose_propensity_is_merely_low():
    log = confounded(20_000, 0).drop(columns="p")
    log.loc[log.x1 > 2, "arm"] = 0
    shares = stages_of(log).fitted.estimator.nuisances.overlap.shares
    assert list(shares) == pytest.approx([0, (log.x1 > 2).mean()], abs=0.005)


@pytest.mark.parametrize("is_logged", [True, False])
def test_rules_that_explore_leave_nobody_without_overlap(is_logged):
    """A chance run among users with a 10% chance is no hole, though those beside them have 90%."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        log = trial(6000, seed + 10).assign(
            age=rng.integers(18, 80, 6000), tier=rng.choice(list("xyz"), 6000)
        )
        chance = np.select([log.tier == "x", log.age > 50, log.age > 35], [0.1, 0.9, 0.28], 0.1)
        log["arm"] = coin(rng, chance)
        if is_logged:
            log["p"] = np.where(log.arm, chance, 1 - chance)
        assert not stages_of(log).fitted.estimator.nuisances.overlap.lacking.any()


def test_a_logged_chance_of_one_in_twenty_is_no_hole_even_in_a_short_log():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        log = trial(1000, seed + 10).assign(age=rng.integers(18, 80, 1000))
        chance = np.where(log.age > 60, 0.95, 0.05)
        log["arm"] = coin(rng, chance)
        log["p"] = np.where(log.arm, chance, 1 - chance)
        assert not stages_of(log).fitted.estimator.nuisances.overlap.lacking.any()


def test_a_very_rare_arm_gets_an_answer_that_names_it():
    log = trial(30_000, 0).assign(x=np.arange(30_000), arm=lambda frame: 1 * (frame.x > 29_995))
    assert "arm = 1, which is too few" in str(stages_of(log, thresholds=0.05).answer)


def test_a_policy_of_one_arm_has_the_verdicts_gap():
    study = stages_of(confounded(3000, 0).drop(columns="p"), control=0, confounders="x1")
    means = study.fitted.criterion.of_policy(study.fitted.estimator.by_group(0), [(1.0, 1)])
    assert gaps(means).value[..., 0] == pytest.approx(study.gaps().value[..., 1])


def test_either_of_a_users_own_models_is_enough_and_neither_is_not():
    log, blind = (
        confounded(8000, 0),
        {"outcome_model": DummyRegressor(), "propensity_model": DummyClassifier()},
    )
    for models in (
        {"outcome_model": LinearRegression()},
        {"propensity_model": LogisticRegression()},
    ):
        assert uplift_gap(study_of(log, **blind | models)).uplift_gap == pytest.approx(0.3, abs=0.2)
    forest = RandomForestClassifier(5, min_samples_leaf=100, max_features=None)
    found = [
        uplift_gap(study_of(log, **blind | {"propensity_model": forest})).uplift_gap for _ in "ab"
    ]
    assert found[0] == found[1] == pytest.approx(0.3, abs=0.3)
    assert not hasattr(forest, "estimators_")
    assert uplift_gap(study_of(log, **blind)).uplift_gap > 1.5


@pytest.mark.parametrize(
    ("models", "said"),
    [
        ({"propensity_model": LinearRegression()}, "predict_proba"),
        ({"outcome_model": LinearRegression}, "an instance"),
        ({"outcome_model": LogisticRegression()}, "a regressor"),
    ],
)
def test_a_model_that_cannot_do_its_job_is_refused(models, said):
    with pytest.raises(fairbandit.FairbanditError, match=said):
        study_of(confounded(300, 0), **models).verdict()


def double_ml(log, treatment, features, **options):
    import doubleml

    data = doubleml.DoubleMLData(log, "r", treatment, features)
    model = doubleml.DoubleMLIRM(
        data, LinearRegression(), LogisticRegression(), draw_sample_splitting=False, **options
    )
    fold = np.arange(len(log)) % 3
    model.set_sample_splitting(
        [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    )
    return model.fit()


@pytest.mark.slow
def test_the_gap_in_uplift_is_double_mls():
    log = confounded(30_000, 0)
    a, b = (
        double_ml(part.reset_index(), "arm", ["x0", "x1", "x2"]) for _, part in log.groupby("g")
    )
    error, found = np.hypot(a.se[0], b.se[0]), uplift_gap(study_of(log))
    assert found.uplift_gap == pytest.approx(b.coef[0] - a.coef[0], abs=error / 2)
    assert 1.9 < (found.uplift_gap_high - found.uplift_gap_low) / 2 / error < 2.4


@pytest.mark.slow
def test_an_adjusted_gap_and_its_robustness_value_are_double_mls():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30_000)
    g = coin(rng, expit(0.8 * x))
    log = pd.DataFrame({"g": g, "x": x, "r": x - g * (0.3 + 0.1 * x) + rng.normal(size=30_000)})
    # The effect on the treated is the gap of group 1, turned round.
    model = double_ml(log, "g", ["x"], score="ATTE").sensitivity_analysis(null_hypothesis=-0.1)
    study = stages_of(log, confounders="x", thresholds=0.1)
    assert study.gaps().value[1, 0, -1] == pytest.approx(-model.coef[0], abs=model.se[0] / 2)
    assert study.at(0.1).robustness_value == pytest.approx(
        model.sensitivity_params["rv"][0], rel=0.05
    )
