"""Each line that the error rates of a verdict rest on, against a closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, ttest_ind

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
