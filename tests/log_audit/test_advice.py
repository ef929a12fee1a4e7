"""The recommendation and the comparison of policies, where the best policy is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairbandit.causal.estimation import shrunk_means
from fairbandit.causal.model import Sample
from fairbandit.log_audit.recommend import recommend
from fairbandit.log_audit.tables import recommendation_rows
from fairbandit.report import log_advice
from known_logs import UNEVEN, A, G, World, X, advice_of, comparison_of, held_out_of, stages_of

ONE_BEST = 0.2 + 0.1 * X + 0.05 * A
CROSSED = 0.2 + 0.15 * (A == X + 1)
UNFAIR = 0.2 + 0.03 * (A == 1) + 0.25 * (G == 0) * (A == 2)


@pytest.mark.parametrize("rate", [ONE_BEST, 0.2 + 0.1 * X], ids=["one best arm", "arms alike"])
def test_personalising_is_seldom_recommended_when_it_gains_nothing(rate):
    advice = [advice_of(World(rate).study(4000, seed)) for seed in range(60)]
    assert sum(found.personalise for found in advice) <= 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "world",
    [World(CROSSED), World(CROSSED, logging=UNEVEN, moody=True, propensities=True)],
    ids=["uniform", "uneven"],
)
def test_personalising_is_recommended_when_it_pays(world, seed):
    advice = advice_of(world.study(60_000, seed))
    assert advice.personalise
    assert advice.arm.tolist() == [1, 2] * 3
    assert advice.gain.value == pytest.approx(0.35 - world.value(advice.single), abs=0.03)
    assert advice.value.value == pytest.approx(0.35, abs=0.03)


@pytest.mark.parametrize("propensities", [False, True])
def test_an_arm_does_not_win_by_having_gone_to_the_keenest_users(propensities):
    world = World(0.1 + 0.4 * X + 0.06 * (A == 0), logging=UNEVEN, propensities=propensities)
    study = world.study(40_000)
    rows = study.data.rows
    assert np.argmax(np.bincount(rows.arm, rows.reward) / np.bincount(rows.arm)) == 1
    assert advice_of(study).arm.tolist() == [0] * 6


def test_of_arms_that_look_alike_the_one_logged_most_is_chosen():
    study = World(ONE_BEST, logging=np.array([0.2, 0.6, 0.2])[A]).study(2000)
    findings, alike = study.examined[1], replace(held_out_of(study), fitted=np.full((6, 3), 0.3))
    assert recommend(alike, findings.weight, findings.gaps.far, ()).arm.tolist() == [1] * 6


def test_nothing_is_learned_from_the_held_out_rewards():
    study, other = (World(CROSSED).study(10_000, thresholds=[0.05]) for _ in range(2))
    held_out = other.sampled.held_out
    other.sampled = replace(other.sampled, held_out=replace(held_out, reward=1 - held_out.reward))
    assert study.graph == other.graph
    np.testing.assert_array_equal(study.fit.model.reward.mean, other.fit.model.reward.mean)
    assert advice_of(study).personal.tolist() == advice_of(other).personal.tolist()
    assert (advice_of(study).personalise, advice_of(other).personalise) == (True, False)


def test_propensities_that_change_nothing_add_no_noise_to_the_fit():
    rng = np.random.default_rng(0)
    cell, reward = rng.integers(30, size=20_000), 1.0 * (rng.random(20_000) < 0.01)
    plain = shrunk_means(cell, np.arange(30), reward, np.ones(20_000))
    weighted = shrunk_means(cell, np.arange(30), reward, rng.lognormal(0, 2, 20_000))
    np.testing.assert_array_equal(weighted, plain)


def test_a_rare_cause_of_a_rare_reward_is_not_shrunk_away():
    rng = np.random.default_rng(0)
    bought, arm = 1 * (rng.random(30_000) < 0.01), rng.integers(3, size=30_000)
    spend = bought * rng.exponential(100, 30_000)
    cells = np.arange(6)
    found = shrunk_means(2 * arm + bought, cells // 2, spend, np.ones(30_000), [cells % 2])
    np.testing.assert_allclose(found, [0, 100] * 3, rtol=0.25, atol=0.5)


def test_thin_cells_lean_on_their_features_not_only_on_their_arm():
    rate = 0.1 + 0.2 * X + 0.1 * G + 0.05 * A
    fitted, raw = [], []
    for seed in range(20):
        study = World(rate).study(4000, seed)
        rows = study.sampled.offline
        cell = 3 * rows.profile + rows.arm
        raw.append(np.bincount(cell, rows.reward) / np.bincount(cell) - rate.ravel())
        fitted.append(study.problem.environment.mean.ravel() - rate.ravel())
    assert np.mean(np.square(fitted)) < 0.6 * np.mean(np.square(raw))


@pytest.mark.parametrize(
    "world",
    [World(CROSSED), World(CROSSED, logging=UNEVEN), World(CROSSED, moody=True, propensities=True)],
    ids=["uniform", "uneven", "steered by what the log hides"],
)
def test_each_method_agrees_with_the_true_values(world):
    study = world.study(100_000, policies=["uniform", "d-ts-warm"], thresholds=[0.1])
    comparison = comparison_of(study)
    truths = {
        "logged policy": world.draw(400_000, 1).reward.mean(),
        "best single arm": world.value(comparison.advice.single),
        "best arm per profile": 0.35,
        "best fair arm per profile": 0.35,
        "uniform": 0.25,
        "d-ts-warm": 0.35,
    }
    rows = [row for row in comparison.rows if row.group is None]
    assert {row.policy for row in rows} == set(truths)
    assert {row.method for row in rows} == {"fitted model", "replay", "doubly robust"}
    for row in rows:
        assert row.value == pytest.approx(truths[row.policy], abs=0.02), row


def test_a_policy_class_of_the_users_is_replayed_on_the_rows_that_match(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Last:\n"
        "    def select(self, user): return {'arm': '2'}\n"
        "    def update(self, user, arm, reward, mediators): assert arm == {'arm': '2'}\n"
    )
    policy = {"name": "last", "class": f"{tmp_path / 'mine.py'}:Last"}
    study = World(ONE_BEST).study(2000, policies=[policy])
    (row,), rows = comparison_of(study).replayed(), study.sampled.held_out
    assert row.rows == np.sum(rows.arm == 2)
    assert row.value == pytest.approx(rows.reward[rows.arm == 2].mean())


def test_the_exported_table_has_each_profiles_arm_reward_gap_and_verdict():
    study = World(UNFAIR).study(100_000, thresholds=[0.12])
    table = pd.DataFrame(recommendation_rows(comparison_of(study), study.evidence))
    assert table.user_g.tolist() == list("aabbcc")
    assert table.arm_arm.tolist() == list("221111")
    assert table.fair_arm_arm.tolist() == list("111111")
    assert table.verdict.tolist() == ["unfair"] * 2 + ["fair"] * 4
    np.testing.assert_allclose(table.expected_reward, [0.45] * 2 + [0.23] * 4, atol=0.02)
    gap = np.array([-0.25] * 2 + [0] * 4)
    assert ((table.gap_low <= gap) & (gap <= table.gap_high)).all()
    assert (table.policy_value_low < 0.2 * 0.45 + 0.8 * 0.23).all()
    assert (table.policy_value_high > 0.2 * 0.45 + 0.8 * 0.23).all()


def test_a_fair_policy_that_lowers_a_groups_reward_is_warned_of(caplog):
    study = World(UNFAIR).study(60_000, thresholds=[0.1, 0.4])
    comparison = comparison_of(study)
    (warning,) = caplog.messages
    assert "at τ = 0.1 lowers" in warning
    assert "'a' falls from 0.4" in warning
    assert "'b'" not in warning
    assert "unfair at τ = 0.1." in log_advice.recommendation(comparison, study.evidence)


def test_a_guard_that_sends_nothing_is_warned_of(caplog):
    world, policies = World(0.1 + 0.2 * (A > 0)), ["d-ts-warm", "f-ts-warm"]
    comparison_of(world.study(10_000, control=0, policies=policies, thresholds=[0.9]))
    assert "guard" not in caplog.text
    comparison_of(world.study(10_000, control=0, policies=policies, thresholds=[0.01]))
    assert "the guard of 'f-ts-warm' lowers a group's mean reward" in caplog.text


def test_the_advice_says_whether_it_is_shown_to_beat_the_log():
    def said(rate, seed):
        study = World(rate).study(10_000, seed)
        return log_advice.recommendation(comparison_of(study), study.evidence)

    assert said(ONE_BEST, 0).startswith("Send arm = 2 to everyone.")
    alike = [said(0.2 + 0.1 * X, seed) for seed in range(20)]
    assert sum(text.startswith("The data show nothing to beat") for text in alike) >= 18


def test_a_few_users_who_never_got_the_best_arm_do_not_rule_it_out():
    """Group c has two rows, both with arm 0."""
    rng = np.random.default_rng(0)
    profile = np.append(rng.integers(4, size=20_000), [4, 5])
    arm = 1 * (rng.random(len(profile)) < np.take([0.3, 0.7, 0], profile // 2))
    reward = 1.0 * (rng.random(len(profile)) < 0.1 + 0.2 * arm)
    advice = advice_of(stages_of(Sample(profile, arm, {}, reward)))
    assert set(advice.single) == {1}
    assert not advice.personalise
