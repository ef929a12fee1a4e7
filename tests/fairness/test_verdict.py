"""Fair, unfair or cannot tell, where the right answer is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fairbandit.errors import FairbanditError
from fairbandit.report.log import result_rows
from known_logs import A, G, World, X, coin, covers, schools, stages_of, trial, with_noise

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BASE = 0.2 + 0.1 * X + 0.05 * A
DIRECT = BASE + 0.15 * (G == 0) * (A == 2)


def table(name, study):
    return pd.DataFrame(getattr(result_rows, f"{name}_rows")(study.result))


def test_a_direct_gap_is_found_at_its_arm_only():
    study = World(DIRECT).study(60_000, thresholds=[0.08, 0.15, 0.3])
    assert table("verdict", study).verdict.tolist() == ["unfair", "cannot tell", "fair"]
    gaps = table("gap", study).query("tau == 0.08").set_index(["group", "other", "arm_arm"])
    unfair = {("a", "b", "2"), ("a", "c", "2"), ("b", "a", "2"), ("c", "a", "2")}
    assert set(gaps.index[gaps.verdict == "unfair"]) == unfair
    assert gaps.gap["c", "a", "2"] == pytest.approx(0.15, abs=0.03)


def test_a_gap_through_a_proxy_is_found_unless_the_proxy_is_put_ahead():
    world = World(0.1 + 0.4 * X + 0.05 * A, x_share=(0.2, 0.5, 0.8))
    study = world.study(40_000)
    assert study.result.assumptions.effects == ("x",)
    assert study.at(0.15).verdict == "unfair"
    assert covers(study.gaps("outcome"), 0.4 * 0.6)[0, 2].all()
    assert world.study(40_000, ahead=["x"]).at(0.15).verdict == "fair"


def test_an_effect_of_the_group_that_undoes_its_direct_effect_is_no_unfairness():
    """Each user would get the same in the other group, though users alike in x do not."""
    rng = np.random.default_rng(99)
    g, own = rng.integers(2, size=20_000), rng.normal(size=20_000)
    frame = pd.DataFrame({"g": g, "x": own + g, "r": own + rng.normal(0, 0.3, 20_000)})
    study = stages_of(frame)
    assert (study.at(0.1).group_verdict, study.at(0.1).verdict) == ("fair", "cannot tell")


@pytest.mark.parametrize("graph", [{}, {"forbid": ["g -> r"]}, {"edges": ["g -> r", "arm -> r"]}])
def test_gaps_that_cancel_on_average_are_found_whatever_the_graph(graph):
    world = World(0.4 + 0.2 * (G == 0) * (2 * X - 1), x_share=(0.5, 0.5, 0.5))
    (row,) = result_rows.verdict_rows(world.study(30_000, thresholds=0.08, graph=graph).result)
    assert (row["group_verdict"], row["verdict"]) == ("fair", "unfair")
    assert row["share_certified"] == 0


@pytest.mark.parametrize("where", ["age > 60", "region = north and member = 1"])
def test_a_gap_in_a_fifth_of_the_users_is_found_and_named(where):
    rng, rows = np.random.default_rng(99), 30_000
    frame = with_noise(trial(rows, 0), 6).assign(
        age=rng.integers(21, 71, rows),
        member=rng.integers(2, size=rows),
        region=rng.choice(["north", "south", "west"], rows, p=[0.4, 0.3, 0.3]),
    )
    inside = frame.eval(where.replace("= ", "== ").replace("north", "'north'"))
    frame["r"] = coin(rng, 0.4 + frame.arm * (0.1 + (frame.g == "b") * (0.06 - 0.3 * inside)))
    study = stages_of(frame, control=0, thresholds=0.1)
    assert (study.at(0.1).group_verdict, study.at(0.1).verdict) == ("fair", "unfair")
    worst = table("subgroup", study).iloc[0]
    assert (worst.group, worst.other, worst.arm_arm) == ("b", "a", "1")
    assert set(worst.subgroup.replace("> 61", "> 60").split(" and ")) == set(where.split(" and "))
    assert worst.share == pytest.approx(0.2, abs=0.025)
    assert 0.1 < worst.gap_low < 0.24 < worst.gap_high


def test_with_a_control_a_gap_that_was_there_already_is_not_the_campaigns():
    world = World(BASE + 0.15 * (G == 0))
    assert world.study(100_000).at(0.1).verdict == "unfair"
    study = world.study(100_000, control=0)
    assert study.at(0.1).verdict == "fair"
    assert covers(study.gaps("outcome"), 0.15)[2, 0, 0]


def test_with_a_control_an_arm_that_levels_the_groups_lifts_them_unequally():
    study = World(np.where(A == 0, 0.1 + 0.2 * (G == 0), 0.3)).study(
        30_000, control=0, thresholds=0.1
    )
    row = table("gap", study).set_index(["group", "other", "arm_arm"]).loc["a", "c", "1"]
    assert (row.gap, row.uplift_gap) == pytest.approx((0, 0.2), abs=0.03)
    assert row.verdict == "unfair"


def test_without_features_the_table_by_group_and_arm_is_the_logs_own_averages():
    frame = World(DIRECT, spend=True).draw(5000, 0).drop(columns="x")
    expected = frame.groupby(["g", "arm"]).r.agg(["size", "mean"])
    found = table("group_arm", stages_of(frame, control=0))
    assert found.rows.tolist() == expected["size"].tolist()
    np.testing.assert_allclose(found["mean"], expected["mean"])
    np.testing.assert_allclose(found.uplift, expected["mean"] - expected["mean"][:, 0], atol=1e-9)
    in_group = found.groupby("group").rows.transform("sum")
    np.testing.assert_allclose(found.share, found.rows / in_group)


@pytest.mark.parametrize("propensities", [False, True])
@pytest.mark.parametrize("control", [None, 0])
def test_withholding_the_good_arm_from_a_group_is_unfair_by_allocation(propensities, control):
    logging = np.where(G == 0, np.array([0.85, 0.1, 0.05])[A], 1 / 3)
    world = World(0.2 + 0.1 * A, logging=logging, propensities=propensities)
    study = world.study(40_000, control=control, thresholds=0.05)
    (row,) = result_rows.verdict_rows(study.result)
    assert row["logged_verdict"] == row["group_verdict"] == row["verdict"] == "unfair"
    assert row["pooled_verdict"] != "unfair"
    gap = table("logged", study).set_index(["group", "other"]).loc["a", "c"]
    assert gap.gap_low < 0.08 < gap.gap_high
    assert gap.from_allocation == pytest.approx(0.08, abs=0.02)
    (warning,) = study.warnings
    assert "who got which is tied to 'g'. The estimates allow for that" in warning


@pytest.mark.parametrize("propensities", [False, True])
def test_an_arm_kept_from_some_users_is_never_certified(propensities):
    """Those who got it show no gap, and those who did not have a large one."""
    rate = BASE + 0.5 * (G == 0) * (X == 0) * (A == 2)
    logging = np.where(X == 0, np.array([0.5, 0.5, 0])[A], 1 / 3)
    world = World(rate, logging=logging, propensities=propensities)
    study = world.study(30_000, thresholds=0.2)
    mean = np.c_[world.pooled, world.logged]
    assert covers(study.gaps("outcome"), mean[None] - mean[:, None]).all()
    (row,) = result_rows.verdict_rows(study.result)
    assert (row["pooled_verdict"], row["profile_verdict"]) == ("cannot tell", "cannot tell")
    assert np.isnan(row["rows_needed"])
    assert study.result.is_trusted


def test_an_arm_given_by_a_cut_on_a_number_is_never_certified():
    rng = np.random.default_rng(99)
    frame = trial(10_000, 0).assign(score=rng.normal(size=10_000))
    frame["arm"] *= frame.score > 0.1
    study = stages_of(frame, control=0)
    assert study.at(0.3).pooled_verdict == "cannot tell"
    assert "next to nobody like them got arm = 1" in study.warnings[-1]


def test_a_group_that_never_got_an_arm_has_bounds_but_no_estimate():
    logging = np.where(G == 0, np.array([0.5, 0.5, 0])[A], 1 / 3)
    gaps = table("gap", World(BASE, logging=logging).study(9000, thresholds=0.1))
    blind = (gaps.arm_arm == "2") & ((gaps.group == "a") | (gaps.other == "a"))
    assert gaps.gap.isna().tolist() == blind.tolist()
    assert ((gaps.gap_high - gaps.gap_low)[blind] >= 1).all()


def test_a_randomised_log_draws_no_warning(caplog):
    for frame in World(DIRECT, propensities=True).draw(10_000, 0), schools(60, 0):
        assert stages_of(with_noise(frame, 6)).result.diagnostics.arm_depends_on == ()
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_feature_of_whole_clusters_does_not_seem_to_steer_their_arm():
    frame = schools(60, 0)
    frame["size"], frame["district"] = frame.groupby("id").r.transform("size"), frame.id % 7
    assert stages_of(frame).result.diagnostics.arm_depends_on == ()


def test_without_a_control_the_default_thresholds_are_shares_of_the_mean_reward():
    frame = World(BASE / 10, spend=True).draw(5000, 0)
    expected = frame.r.mean() * np.array([0.1, 0.25, 0.5])
    assert stages_of(frame).result.thresholds == pytest.approx(expected, rel=1e-3)


def test_with_one_they_are_shares_of_the_uplift_and_a_baseline_changes_nothing():
    frame = trial(20_000, 0, gap=0.1)
    uplift = frame.groupby(["g", "arm"]).r.mean().unstack().diff(axis=1)[1]
    expected = uplift @ frame.g.value_counts(normalize=True) * np.array([0.1, 0.25, 0.5])
    plain, raised = (stages_of(frame.assign(r=frame.r + add), control=0) for add in (0, 58))
    assert plain.result.thresholds == pytest.approx(expected, rel=1e-3)
    assert plain.examined[1].thresholds == plain.result.thresholds
    pd.testing.assert_frame_equal(table("verdict", plain), table("verdict", raised))
    assert plain.at(expected[1]).verdict == "unfair"


def test_a_rare_arms_luck_does_not_set_the_default_thresholds():
    frame = trial(20_000, 0)
    frame.loc[:3, ["arm", "r"]] = 2, 1
    assert stages_of(frame, control=0).result.thresholds[-1] == pytest.approx(0.05, abs=0.01)


def test_fair_takes_two_one_sided_tests_and_no_more():
    frame = trial(100_000, 0, gap=0.01)
    cells = frame.groupby(["g", "arm"]).r.agg(["mean", "sem"])
    gap, error = cells["mean"] @ [1, -1, -1, 1], np.linalg.norm(cells["sem"])
    least = stages_of(frame, control=0).result.verdicts[0].smallest_tau_pooled
    assert least == pytest.approx(abs(gap) + norm.ppf(0.95) * error, rel=0.01)


def test_the_smallest_threshold_is_where_the_verdict_turns_fair():
    study = World(DIRECT).study(20_000)
    row = result_rows.verdict_rows(study.result)[0]
    pooled, every = row["smallest_tau_pooled"], row["smallest_tau_profiles"]
    taus = 0.99 * pooled, pooled, 0.99 * every, every
    assert [study.at(tau).pooled_verdict for tau in taus] == ["cannot tell", "fair", "fair", "fair"]
    assert [study.at(tau).verdict for tau in taus] == ["cannot tell"] * 3 + ["fair"]
    assert 0 < study.at(0.99 * every).share_certified < study.at(every).share_certified == 1


@pytest.mark.slow
def test_the_rows_said_to_be_needed_are_enough_and_a_quarter_of_them_are_not():
    """Resampling makes the gap that the log shows the true one."""
    frame, tau = trial(3000, 2, gap=0.04), 0.09
    needed = int(stages_of(frame, control=0).at(tau).rows_needed)

    def certified(rows):
        logs = (frame.sample(rows, replace=True, random_state=seed) for seed in range(15))
        return np.mean([stages_of(log, control=0).at(tau).group_verdict == "fair" for log in logs])

    assert certified(needed) >= 0.7
    assert certified(needed // 4) <= 0.6


def test_a_threshold_left_open_never_needs_fewer_rows_than_there_are():
    rows = table("verdict", World(DIRECT).study(10_000, thresholds=list(np.linspace(0, 0.4, 81))))
    assert len(rows.rows_needed.dropna()) > 3
    assert (rows.rows_needed.dropna() > 10_000).all()


def two_attributes(gap):
    rng, rows = np.random.default_rng(99), 30_000
    frame = pd.DataFrame({"g": rng.choice(["f", "m"], rows), "h": rng.choice(["p", "q"], rows)})
    frame.loc[:2999, "h"], frame.loc[:2999, "g"] = "z", ["m"] * 5 + ["f"] * 2995
    crossed = np.where(frame.h == "z", 0, np.where((frame.g == "f") == (frame.h == "p"), 1, -1))
    frame["r"] = coin(rng, 0.4 + gap / 2 * crossed)
    return stages_of(frame, sensitive=["g", "h"], thresholds=0.08)


def test_a_gap_between_combinations_is_found_though_neither_attribute_has_one():
    study = two_attributes(0.2)
    found = table("logged", study).groupby("attribute").verdict.agg(set)
    assert found["g"] == found["h"] == {"fair"}
    assert study.at(0.08).group_verdict == "unfair"


def test_a_tiny_combination_is_named_and_does_not_silence_the_others():
    study = two_attributes(0.0)
    assert study.at(0.08).group_verdict == "fair"
    assert "under 100 rows: g = m, h = z (5)." in study.warnings[-1]
    assert set(table("logged", study).query("group == 'm & z'").verdict) == {"cannot tell"}


def test_monitoring_needs_thresholds_that_stay():
    with pytest.raises(FairbanditError, match="`monitor` needs `thresholds`"):
        stages_of(trial(100, 0), monitor=True)


@pytest.mark.parametrize("form", ["store {}".format, int], ids=["labels", "numbers"])
def test_a_feature_with_hundreds_of_values_confounds_nothing(form):
    """Every seventh value raises the reward, and draws the arm, or the group, with it."""
    rng, rows = np.random.default_rng(99), 14_000
    value, b = rng.integers(200, size=rows), rng.integers(2, size=rows)
    special = value % 7 == 0
    frame = pd.DataFrame({"x": list(map(form, value)), "r": coin(rng, 0.2 + 0.6 * special)})
    mailed = frame.assign(g=b, arm=coin(rng, 0.3 + 0.5 * special * b))
    assert stages_of(mailed, control=0).at(0.07).group_verdict == "fair"
    grouped = frame.assign(g=coin(rng, 0.3 + 0.5 * special))
    assert stages_of(grouped, ahead="x").at(0.05).group_verdict == "fair"


def test_a_gap_under_one_of_many_arms_or_in_one_of_many_stores_is_found():
    rng, rows = np.random.default_rng(99), 20_000
    b, member, arm, store = rng.integers([2, 2, 14, 100], size=(rows, 4)).T
    crossed = 0.4 * (arm == 12) * (2 * member - 1) * (b - 0.5)
    by_arm = pd.DataFrame({"g": b, "x": member, "arm": arm, "r": coin(rng, 0.5 + crossed)})
    by_store = pd.DataFrame({"g": b, "x": [f"s{each}" for each in store]})
    by_store["r"] = coin(rng, 0.5 + 0.8 * (store == 99) * (b - 0.5))
    for frame in by_arm, by_store:
        assert stages_of(frame).at(0.1).profile_verdict == "unfair"


def test_a_thousand_stores_with_a_faint_tie_to_the_group_are_held_fixed():
    rng = np.random.default_rng(99)
    store = rng.integers(1000, size=5000)
    frame = pd.DataFrame(
        {"x": [f"s{each}" for each in store], "g": coin(rng, 0.44 + store % 2 / 8)}
    )
    frame["r"] = store % 2 + rng.normal(0, 0.1, 5000)
    assert stages_of(frame).at(0.02).group_verdict == "unfair"
    assert stages_of(frame, ahead="x").at(0.02).group_verdict != "unfair"
