"""Fair, unfair or cannot tell, where the right answer is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairbandit.causal.graph import Graph, knowledge_of
from fairbandit.causal.repair import add_missed_causes, reward_classes
from fairbandit.errors import FairbanditError
from fairbandit.log_audit.tables import gap_rows, group_arm_rows, verdict_rows
from known_logs import UNEVEN, A, G, World, X, covers, stages_of

BASE = 0.2 + 0.1 * X + 0.05 * A
DIRECT = BASE + 0.15 * (G == 0) * (A == 2)


def shuffled(rows, seed):
    group = np.random.default_rng(seed).permutation(rows.profile // 2)
    return replace(rows, profile=2 * group + rows.profile % 2)


def false_alarms(world, shuffles):
    """At τ = 0, where any interval that misses the truth is one."""
    rows = world.draw(6000, 0)
    studies = (stages_of(shuffled(rows, seed), seed=seed) for seed in range(shuffles))
    return np.mean([study.evidence.verdict(0.0) == "unfair" for study in studies])


def test_a_shuffled_group_is_seldom_called_unfair():
    assert false_alarms(World(DIRECT), 100) <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    "world",
    [
        World(DIRECT),
        World(DIRECT / 40),
        World(DIRECT / 15, spend=True),
        World(BASE, logging=UNEVEN),
    ],
    ids=["0/1", "rare", "mostly zero", "uneven"],
)
def test_a_shuffled_group_is_seldom_called_unfair_over_many_shuffles(world):
    assert false_alarms(world, 300) <= 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_direct_gap_is_found_at_its_arm_only(seed):
    evidence = World(DIRECT).study(60_000, seed).evidence
    assert [evidence.verdict(tau) for tau in (0.08, 0.15, 0.3)] == ["unfair", "cannot tell", "fair"]
    gaps = pd.DataFrame(gap_rows(evidence, [0.08])).set_index(["group", "other", "arm_arm"])
    unfair = {("a", "b", "2"), ("a", "c", "2"), ("b", "a", "2"), ("c", "a", "2")}
    assert set(gaps.index[gaps.verdict == "unfair"]) == unfair
    assert gaps.gap["c", "a", "2"] == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_a_gap_through_a_proxy_is_found_unless_the_proxy_is_put_ahead(seed):
    world = World(0.1 + 0.4 * X + 0.05 * A, x_share=(0.2, 0.5, 0.8))
    study = world.study(60_000, seed)
    assert study.fit.model.population.effects == ("x",)
    assert study.evidence.verdict(0.15) == "unfair"
    assert covers(study.evidence.pooled.gap, 0.4 * 0.6)[0, 2].all()
    assert world.study(60_000, seed, ahead=["x"]).evidence.verdict(0.15) == "fair"


def test_gaps_that_cancel_on_average_are_found_by_profile():
    world = World(0.4 + 0.2 * (G == 0) * (2 * X - 1), x_share=(0.5, 0.5, 0.5))
    (row,) = verdict_rows(world.study(60_000).evidence, [0.08])
    assert (row["pooled_verdict"], row["verdict"]) == ("fair", "unfair")


def test_a_feature_that_the_graph_lacks_hides_no_gap(caplog):
    world = World(0.4 + 0.2 * (G == 0) * (2 * X - 1), x_share=(0.5, 0.5, 0.5))
    study = world.study(60_000, graph={"edges": ["g -> r", "arm -> r"]})
    assert "x" not in study.separator.names
    assert "the reward still depends on 'x'" in caplog.text
    assert study.evidence.verdict(0.08) == "unfair"


def test_a_cause_with_no_effect_on_average_gets_its_edge():
    world = World(0.4 + 0.1 * (2 * X - 1) * (A - 1))
    assert World(BASE).study(20_000).graph.edges["x", "r"] != "test"
    assert world.study(20_000).graph.edges["x", "r"] == "test"


def test_a_proxy_that_the_graph_lacks_gets_its_edge():
    study = World(BASE, x_share=(0.3, 0.4, 0.5)).study(10_000)
    space, graph = study.sampled.space, Graph.of({"g": (), "x": (), "arm": (), "r": ("x",)}, "data")

    def repaired(ahead):
        knowledge = knowledge_of(space.roles, ahead, (), ())
        return add_missed_causes(graph, space, study.sampled.offline, knowledge, 0.01).edges

    assert ("g", "x") in repaired(ahead=[])
    assert ("g", "x") not in repaired(ahead=["x"])


def test_the_group_and_the_arm_keep_their_edges_unless_the_study_removes_them():
    world = World(0.2 + 0.1 * X)
    assert set(world.study(3000).separator.names) == {"g", "x", "arm"}
    study = world.study(3000, graph={"forbid": ["g -> r"]})
    assert set(study.separator.names) == {"x", "arm"}
    assert study.evidence.verdict(0.01) == "cannot tell"


def test_a_reward_that_is_mostly_zero_is_cut_as_zero_and_quartiles_of_the_rest():
    classes = reward_classes(np.concatenate([np.zeros(960), np.arange(1.0, 41)]))
    assert np.bincount(classes).tolist() == [960, 10, 10, 10, 10]


def test_with_a_control_a_gap_that_was_there_already_is_not_the_campaigns():
    world = World(BASE + 0.15 * (G == 0))
    assert world.study(200_000).evidence.verdict(0.1) == "unfair"
    evidence = world.study(200_000, control=0).evidence
    assert evidence.verdict(0.1) == "fair"
    assert covers(evidence.pooled.gap, 0.15)[2, 0, 0]


def test_with_a_control_an_arm_that_levels_the_groups_lifts_them_unequally():
    world = World(np.where(A == 0, 0.1 + 0.2 * (G == 0), 0.3))
    gaps = pd.DataFrame(gap_rows(world.study(60_000, control=0).evidence, [0.1]))
    row = gaps.set_index(["group", "other", "arm_arm"]).loc["a", "c", "1"]
    assert (row.gap, row.uplift_gap) == pytest.approx((0, 0.2), abs=0.03)
    assert row.verdict == "unfair"


def test_the_table_by_group_and_arm_is_the_logs_own_averages():
    rows = World(DIRECT, spend=True).draw(5000, 0)
    frame = pd.DataFrame({"g": rows.profile // 2, "arm": rows.arm, "r": rows.reward})
    expected = frame.groupby(["g", "arm"]).r.agg(["size", "mean"])
    found = pd.DataFrame(group_arm_rows(stages_of(rows, control=0).evidence))
    assert found.rows.tolist() == expected["size"].tolist()
    np.testing.assert_allclose(found["mean"], expected["mean"])
    np.testing.assert_allclose(found.uplift, expected["mean"] - expected["mean"][:, 0], atol=1e-9)
    np.testing.assert_allclose(
        found.share, found.rows / found.groupby("group").rows.transform("sum")
    )


@pytest.mark.parametrize("propensities", [False, True])
def test_giving_the_groups_different_arms_is_reported_but_is_no_gap(propensities, caplog):
    logging = np.where(G == 0, np.array([0.85, 0.1, 0.05])[A], 1 / 3)
    evidence = World(BASE, logging=logging, propensities=propensities).study(40_000).evidence
    assert evidence.verdict(0.0) == "cannot tell"
    assert "depended on 'g'" in caplog.text
    assert "The group 'a' seldom got arm = 2" in caplog.text
    assert "propensities" not in caplog.text


@pytest.mark.parametrize("propensities", [False, True])
def test_an_arm_kept_from_some_users_is_never_certified(propensities):
    """Those who got it show no gap, and those who did not have a large one."""
    rate = BASE + 0.5 * (G == 0) * (X == 0) * (A == 2)
    logging = np.where(X == 0, np.array([0.5, 0.5, 0])[A], 1 / 3)
    world = World(rate, logging=logging, propensities=propensities)
    evidence = world.study(60_000).evidence
    assert covers(evidence.pooled.gap, world.pooled[None] - world.pooled[:, None]).all()
    (row,) = verdict_rows(evidence, [0.2])
    assert (row["pooled_verdict"], row["profile_verdict"]) == ("cannot tell", "cannot tell")
    assert np.isnan(row["rows_needed"])


def test_a_group_that_never_got_an_arm_has_bounds_but_no_estimate(caplog):
    logging = np.where(G == 0, np.array([0.5, 0.5, 0])[A], 1 / 3)
    gaps = pd.DataFrame(gap_rows(World(BASE, logging=logging).study(9000).evidence, [0.1]))
    blind = (gaps.arm_arm == "2") & ((gaps.group == "a") | (gaps.other == "a"))
    assert gaps.gap.isna().tolist() == blind.tolist()
    assert ((gaps.gap_high - gaps.gap_low)[blind] >= 1).all()
    assert "The group 'a' never got arm = 2" in caplog.text


def test_a_randomised_log_draws_no_warning(caplog):
    assert World(DIRECT, propensities=True).study(20_000).evidence.assignment.features == ()
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_propensities_that_cannot_be_right_are_pointed_out(caplog):
    rows = World(BASE).draw(5000, 0)
    assert stages_of(replace(rows, propensity=np.full(5000, 0.1))).evidence.logged_propensities
    assert "where they should stand for all of it" in caplog.text


def test_the_default_thresholds_are_shares_of_the_mean_reward():
    study = World(BASE / 10, spend=True).study(5000)
    expected = study.data.rows.reward.mean() * np.array([0.1, 0.25, 0.5])
    assert study.examined[1].thresholds == pytest.approx(expected, rel=1e-3)


def test_the_smallest_threshold_is_where_the_verdict_turns_fair():
    evidence = World(DIRECT).study(20_000).evidence
    (row,) = verdict_rows(evidence, [0.1])
    pooled, every = row["smallest_tau_pooled"], row["smallest_tau_profiles"]
    rows = verdict_rows(evidence, [0.99 * pooled, pooled, 0.99 * every, every])
    assert [row["pooled_verdict"] for row in rows] == ["cannot tell", "fair", "fair", "fair"]
    assert [row["verdict"] for row in rows] == ["cannot tell"] * 3 + ["fair"]


@pytest.mark.parametrize("control", [None, 0])
def test_the_rows_said_to_be_needed_are_enough_and_a_third_of_them_are_not(control):
    world, tau = World(BASE), 0.08

    def certified(rows):
        logs = (world.study(int(rows), seed, control=control).evidence for seed in range(1, 21))
        return np.mean([verdict_rows(log, [tau])[0]["pooled_verdict"] == "fair" for log in logs])

    needed = verdict_rows(world.study(2000, control=control).evidence, [tau])[0]["rows_needed"]
    assert certified(needed) >= 0.6
    assert certified(needed / 3) <= 0.1


def test_a_threshold_left_open_never_needs_fewer_rows_than_there_are():
    evidence = World(DIRECT).study(10_000).evidence
    rows = pd.DataFrame(verdict_rows(evidence, np.linspace(0, 0.4, 81))).dropna()
    assert len(rows) > 3
    assert (rows.rows_needed > 10_000).all()


def test_a_reward_too_rare_to_reach_both_halves_is_refused():
    rows = World(BASE).draw(100, 0)
    study = stages_of(rows)
    drawn = study.sampled
    study.sampled = replace(drawn, offline=replace(drawn.offline, reward=np.zeros(50)))
    with pytest.raises(FairbanditError, match="0 throughout the learning half"):
        _ = study.fit


def test_removing_the_groups_edge_is_no_certificate():
    """The gaps of the two kinds of user cancel on average."""
    study = World(0.3 + 0.3 * ((G == 0) == (X == 0))).study(20_000, graph={"forbid": ["g -> r"]})
    assert study.evidence.verdict(0.1) == "unfair"
