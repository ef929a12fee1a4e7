"""The bundled studies against the values of a separate prototype, at 5,000 rounds."""

import logging
from functools import cache

import numpy as np
import pytest

import fairbandit
from fairbandit.config.load import load_variants, locate
from fairbandit.studies.pipeline import Stages

TAUS = (0.1, 0.2, 0.3, 0.4, 0.5)
EMAIL, ADULT, ADS, BIASED = "email-campaign", "adult-video", "job-ads", "adult-video-biased"
load = cache(fairbandit.load_study)


@cache
def trials_of(study, policy, thresholds=TAUS, trials=30):
    return load(study).simulate([policy], trials=trials, rounds=5000, thresholds=thresholds)


@pytest.mark.parametrize(
    ("study", "policy", "tau", "score", "target"),
    [
        (EMAIL, "f-ts", 0.1, "regret", 6),
        (ADULT, "f-ucb-mixed", 0.5, "regret", 15),
        (ADS, "f-ts", 0.2, "fair_regret", 10),
        (BIASED, "f-ucb-mixed", 0.5, "fair_regret", 45),
    ],
)
def test_targets(study, policy, tau, score, target):
    trials = trials_of(study, policy, (tau,))
    assert trials[score].mean() <= target
    assert np.mean(trials.unfair == 0) >= 0.95


@pytest.mark.parametrize(
    ("study", "policy", "regret"),
    [
        (EMAIL, "uniform", 581.6),
        (EMAIL, "f-ucb", 581.6),
        (EMAIL, "ucb-context", 548),
        (EMAIL, "ucb", 484),
        (EMAIL, "c-ucb", 341),
        (EMAIL, "d-ucb", 285),
        (EMAIL, "f-ucb-tight", [289, 286, 286, 286, 286]),
        (ADULT, "f-ucb", 1000),
        (ADULT, "d-ucb", 430),
        (ADULT, "linucb", 134),
        (ADULT, "fair-linucb", 139),
        (ADULT, "f-ucb-tight", [765, 691, 559, 531, 531]),
    ],
    ids=str,
)
def test_the_regret_of_the_papers_policies(study, policy, regret):
    trials = trials_of(study, policy, trials=5)
    tolerance = 0.03 if study == EMAIL else 0.08
    np.testing.assert_allclose(trials.groupby("tau").regret.mean(), regret, rtol=tolerance)
    assert (trials.fallbacks == 5000).all() == (policy == "f-ucb")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "policy", "score", "expected"),
    [
        (EMAIL, "f-ucb-plus", "regret", 11),
        (EMAIL, "f-ts", "regret", 4.1),
        (EMAIL, "d-ts", "regret", 4.0),
        (ADULT, "d-ts", "regret", 7.3),
        (ADULT, "f-ts", "regret", [386, 252, 66, 44, 67]),
        (ADULT, "f-ucb-mixed", "regret", [372, 252, 48, 19, 12]),
        (ADS, "d-ucb", "unfair", [2530, 2530, 2530, 2530, 0]),
        (ADS, "f-ts", "fair_regret", [5, 6, 11, 29, 180]),
        (ADS, "f-ucb-mixed", "fair_regret", [-13, -5, 4, 9, 36]),
        (ADS, "f-ucb-mixed", "unfair_arm", [330, 290, 250, 240, 0]),
        (BIASED, "d-ucb", "unfair", [4530, 3630, 2950, 0, 0]),
        (BIASED, "f-ucb-mixed", "fair_regret", [-13, 102, -65, 82, 32]),
        (BIASED, "f-ucb-mixed", "unfair_arm", [1740, 640, 1220, 0, 0]),
    ],
    ids=str,
)
def test_the_other_scores(study, policy, score, expected):
    """Within the study's tolerance, the printed digits, and three errors of the difference."""
    by_tau = trials_of(study, policy, trials=100).groupby("tau")[score]
    error = by_tau.std() * np.sqrt(1 / 30 + 1 / 100)  # The prototype ran 30 trials.
    allowed = np.maximum((0.08 if "adult" in study else 0.03) * np.abs(expected), 3 * error + 0.5)
    assert (abs(by_tau.mean() - expected) <= allowed).all(), by_tau.mean()
    assert (allowed < 0.4 * np.abs(expected)).any()  # Neither zero nor double would pass.


@pytest.mark.parametrize("study", [ADS, BIASED])
@pytest.mark.parametrize("policy", ["f-ts", "f-ucb-mixed", "f-ts-joint", "f-ucb-careful"])
def test_where_fairness_binds_a_guarded_policy_is_never_unfair(study, policy):
    assert not trials_of(study, policy, trials=3)[["unfair", "fallbacks"]].any(axis=None)


def test_from_cold_f_ts_never_leaves_the_safe_arm():
    trials = trials_of(BIASED, "f-ts", trials=3).query("tau == 0.1")
    assert trials.fair_regret.mean() == pytest.approx(1000, rel=0.08)


@pytest.mark.parametrize("policy", ["d-ucb", "f-ucb-tight"])
def test_in_the_papers_studies_no_policy_changes_fairness(policy):
    assert not trials_of(EMAIL, policy, trials=5).unfair.any()
    means = trials_of(ADULT, policy, trials=5).groupby("tau")[["unfair", "unfair_certain"]].mean()
    np.testing.assert_allclose(means, [[1680, 1020]] + [[0, 0]] * 4, rtol=0.08)


def test_the_realised_gap_on_email():
    found = trials_of(EMAIL, "ucb").groupby("tau").realised_gap.mean()
    np.testing.assert_allclose(found, [2755, 1163, 367, 84, 14], rtol=0.03, atol=5)


def test_emails_noise_scale_allows_for_i3_varying_within_a_cell():
    poolings = Stages(load_variants(locate(EMAIL), {})[0].spec, {}).problem.beliefs.poolings
    assert poolings["separator"].noise == pytest.approx(0.1083, abs=5e-5)
    assert poolings["parents"].noise == 0.1


def warnings_of(study, caplog):
    with caplog.at_level(logging.WARNING, "fairbandit"):
        fairbandit.load_study(study).audit()
    return caplog.messages


@pytest.mark.parametrize("study", [EMAIL, ADS, BIASED])
def test_a_sound_study_gets_no_warning_about_fairness(study, caplog):
    assert not [text for text in warnings_of(study, caplog) if "safe" in text or "fair" in text]


def test_the_audit_says_when_no_arm_is_fair_and_so_uniform_is_not_safe(caplog):
    warnings = "\n".join(warnings_of(ADULT, caplog))
    assert warnings.count("no fair arm") == 1
    assert "At τ = 0.1 no fair arm exists for 20." in warnings
    assert "not safe at τ = 0.1:" in warnings


@pytest.mark.parametrize(("bound", "warnings"), [(0.23, 1), (0.24, 0)])
def test_the_audit_says_when_a_safe_arm_exceeds_its_bound(bound, warnings, tmp_path, caplog):
    path = tmp_path / "safe.yaml"
    path.write_text(f"extends: job-ads\nsafe: [{{arm: {{wording: 2}}, bound: {bound}}}]")
    found = [
        text for text in warnings_of(path, caplog) if "not safe: its gap may reach 0.24" in text
    ]
    assert len(found) == warnings
