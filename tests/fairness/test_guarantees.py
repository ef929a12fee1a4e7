"""Each line that the error rates of a verdict rest on, against a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, studentized_range, ttest_ind
from sklearn.neighbors import KNeighborsRegressor

import fairbandit


def study_of(log, **keys):
    users = [name for name in log if name not in ("r", "id")]
    return fairbandit.load_study(
        {"log": log, "users": users, "sensitive": "g", "reward": "r"} | keys
    )


def exactly(wins, rows, **labels):
    return pd.DataFrame({**labels, "r": 1 * (np.arange(rows) < wins)})


def half_width(row):
    return (row.gap_high - row.gap_low) / 2


def test_the_groups_get_four_fifths_of_the_error_rate():
    log = pd.concat([exactly(4000, 8000, g="a"), exactly(4000, 8000, g="b")])
    row = study_of(log, thresholds=0).logged_gaps().iloc[0]
    assert half_width(row) / np.sqrt(0.5 / 8000) == pytest.approx(norm.isf(0.02), abs=0.025)


@pytest.mark.parametrize(("errors", "verdict"), [(2.7, "cannot tell"), (3.3, "unfair")])
def test_the_strata_get_a_tenth_of_it(errors, verdict):
    """Two strata share 0.005, which takes 3.02 standard errors. The whole of it would take 2.24."""
    more = round(errors * np.sqrt(2 * 0.21 * 2000))
    cells = [(600, "a", 0), (600 + more, "b", 0), (1400 + more, "a", 1), (1400, "b", 1)]
    log = pd.concat([exactly(wins, 2000, g=g, x=x) for wins, g, x in cells])
    study = study_of(log, thresholds=0)
    assert (study.subgroups().gap_low <= 0).all() or verdict == "unfair"
    assert study.verdict().profile_verdict[0] == verdict


def noise(seed, rows=2000, features=12):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    return log.assign(g=rng.integers(2, size=rows), r=rng.integers(2, size=rows))


def test_the_subgroups_get_a_tenth_of_it():
    found = study_of(noise(0, rows=40_000, features=1), thresholds=0).subgroups()
    error = 1 / np.sqrt(0.6 * 40_000 * found.share)  # They are tested on 60% of the rows.
    expected = norm.isf(0.005 / len(found) / 2)
    assert (half_width(found) / error).tolist() == pytest.approx([expected] * len(found), rel=0.06)


def test_subgroups_are_not_tested_on_the_rows_that_found_them():
    """The largest of thousands of chance gaps is near 3 errors there, and near 0 on other rows."""
    found = pd.concat([study_of(noise(seed), thresholds=0).subgroups() for seed in range(8)])
    errors = found.gap * np.sqrt(0.6 * 2000 * found.share)
    assert errors.mean() < 3 / np.sqrt(len(errors))


@pytest.mark.parametrize("clusters", [3, 6])
def test_with_equal_clusters_the_interval_is_welchs_on_their_means(clusters):
    """That takes both Student's t and the correction for each cluster's leverage."""
    rng, school = np.random.default_rng(0), np.repeat(np.arange(2 * clusters), 2000)
    level = np.tile(np.linspace(-0.3, 0.3, clusters), 2)[school]
    log = pd.DataFrame({"g": school // clusters, "id": school, "r": rng.normal(level)})
    means = log.groupby(["g", "id"]).r.mean()
    welch = ttest_ind(means[1], means[0], equal_var=False).confidence_interval(0.96)
    row = study_of(log, cluster="id", thresholds=0).logged_gaps().iloc[0]
    assert half_width(row) >= 0.999 * (welch.high - welch.low) / 2


def test_the_gaps_of_many_groups_hold_together():
    """For equal groups, the largest of all pairs' errors has Tukey's studentised range."""
    log = pd.concat([exactly(2000, 4000, g=group) for group in "abcde"])
    row = study_of(log, thresholds=0).logged_gaps().iloc[0]
    expected = studentized_range.isf(0.04, 5, 10_000) / np.sqrt(2)
    assert half_width(row) / np.sqrt(0.5 / 4000) == pytest.approx(expected, abs=0.07)


@pytest.mark.parametrize("events", [0, 2])
def test_copies_of_a_user_do_not_narrow_a_rare_rewards_interval(events):
    """Nor do they where a group has no event, and so shows nothing of its clusters."""
    users = pd.concat([exactly(events, 200, g="a"), exactly(3, 200, g="b")], ignore_index=True)
    copies = users.loc[users.index.repeat(20)].reset_index(names="id")
    one = study_of(users, thresholds=0).logged_gaps().iloc[0]
    many = study_of(copies, cluster="id", thresholds=0).logged_gaps().iloc[0]
    assert (many.gap_low, many.gap_high) == pytest.approx((one.gap_low, one.gap_high), rel=0.05)


def test_no_rows_prediction_comes_from_a_model_that_saw_it():
    """One that remembers its rows would leave no residual, and so a far narrower interval."""
    rng = np.random.default_rng(0)
    log = noise(0, features=2).assign(arm=rng.integers(2, size=2000))
    keys = {"log": log, "users": ["g", "x0", "x1"], "sensitive": "g", "arms": "arm", "reward": "r"}
    study = fairbandit.load_study(keys, outcome_model=KNeighborsRegressor(1), thresholds=0)
    assert half_width(study.gaps().iloc[0]) > 2 * np.sqrt(0.5 / 500)


def test_users_without_a_counterpart_in_the_other_group_could_get_anything():
    shared = [exactly(500, 5000, g=group, x="shared") for group in "ab"]
    log = pd.concat([*shared, exactly(125, 1250, g="a", x="alone")])
    row = study_of(log, confounders="x", thresholds=0.1).logged_gaps().iloc[0]
    assert (row.group, row.verdict) == ("a", "cannot tell")
    assert row.gap_high > 0.2 * (1 - 0.1)


def test_no_user_is_certified_if_more_features_matter_than_the_strata_can_hold(monkeypatch):
    cells = [(group, x) for group in "ab" for x in (0, 1)]
    log = pd.concat([exactly(500 + 1000 * x, 2000, g=group, x=x) for group, x in cells])
    assert study_of(log, thresholds=0.1).verdict().profile_verdict[0] == "fair"
    monkeypatch.setattr("fairbandit.fairness.strata._MOST_CELLS", 2)
    assert study_of(log, thresholds=0.1).verdict().profile_verdict[0] == "cannot tell"


def test_a_group_with_no_event_counts_only_its_clusters():
    """The other group's events fall at random, which says nothing of how this group's would."""
    rows = pd.concat([exactly(0, 2000, g="a"), exactly(100, 2000, g="b")], ignore_index=True)
    log = rows.assign(id=rows.g + (rows.index % 50).astype(str))
    row = study_of(log, cluster="id", thresholds=0).logged_gaps().iloc[0]
    assert row.gap_low < 0.05 - (1 - 0.02 ** (1 / 50)) + 1e-9


def test_a_subgroup_that_the_group_moves_users_out_of_proves_no_gap():
    """Each user would get the same in the other group, though users alike in x do not."""
    rng = np.random.default_rng(0)
    g, own = rng.integers(2, size=4000), rng.normal(size=4000)
    log = pd.DataFrame({"g": g, "x": own + g, "r": own + rng.normal(0, 0.3, 4000)})
    found = study_of(log, thresholds=0).subgroups()
    assert found.gap.max() > 0.3
    assert (found.gap_low <= 0).all()
