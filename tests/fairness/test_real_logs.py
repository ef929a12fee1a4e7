"""Public experiments, against pandas and against estimates made with statsmodels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbandit import load_study
from fairbandit.config.load import load_variants
from fairbandit.report.log.result_rows import group_arm_rows, verdict_rows
from known_logs import Audited

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, log, **keys):
    keys = {"log": str(log), "policies": ["uniform"]} | keys
    return Audited(load_variants(EXAMPLES / f"{name}.yaml", keys)[0].spec, {})


def experiment(shared, name, sensitive, others, **keys):
    path = shared / "experiments" / f"{name}.csv"
    users = [sensitive, *others]
    return load_study(
        {"log": str(path), "users": users, "sensitive": sensitive, "thresholds": 0} | keys
    )


def assert_near(gaps, column, group, other, estimate, error):
    """Within a standard error, and with an interval that is not much wider than it need be."""
    gaps = gaps[(gaps.group == group) & (gaps.other == other)].iloc[-1]
    assert gaps[column] == pytest.approx(estimate, abs=error)
    assert 1.6 < (gaps[f"{column}_high"] - gaps[f"{column}_low"]) / 2 / error < 2.7


@pytest.mark.parametrize("others", [[], ["gender", "job_city", "job_industry", "years_experience"]])
def test_the_resumes_are_unfair(shared, others):
    keys = {"reward": "received_callback", "cluster": "job_ad_id"}
    study = experiment(shared, "resumes", "race", others, **keys)
    assert_near(study.logged_gaps(), "gap", "black", "white", 0.0320, 0.0062)
    assert study.verdict().verdict.tolist() == ["unfair"]


@pytest.mark.parametrize("others", [[], ["south", "leg_democrat", "totalpop", "blackpercent"]])
def test_the_legislators_are_unfair(shared, others):
    keys = {"arms": "treat_out", "control": 0, "reward": "responded"}
    study = experiment(shared, "legislators", "leg_black", others, **keys)
    assert_near(study.gaps(), "uplift_gap", "0", "1", 0.128, 0.052)
    assert study.verdict().verdict.tolist() == ["unfair"]


@pytest.mark.parametrize("others", [[], ["failed.at.least.one.school.year", "is.unemployed"]])
def test_the_schools_gap_in_uplift(shared, others):
    keys = {"arms": "treatment", "control": 0, "reward": "outcome.test.score", "cluster": "school"}
    study = experiment(shared, "schools", "is.female", others, **keys)
    assert_near(study.gaps(), "uplift_gap", "0", "1", -1.17, 0.53)


@pytest.fixture(scope="module")
def hillstrom(shared):
    return shared / "swap" / "hillstrom.csv"


def test_hillstroms_separator_and_fitted_rates(hillstrom):
    study = example("hillstrom", hillstrom)
    assert {"mens", "womens", "zip_code", "segment"} <= set(study.separator.names)
    fitted = study.examined[1].weight @ study.problem.environment.mean
    expected = pd.read_csv(hillstrom).groupby("segment").visit.mean()
    np.testing.assert_allclose(fitted, expected, atol=0.008)  # Three errors of half the log.
    assert study.result.verdicts[0].smallest_tau_pooled == pytest.approx(0.037, abs=0.003)


@pytest.mark.parametrize("reward", ["visit", "conversion", "spend"])
def test_hillstroms_groups_are_the_files_and_its_campaign_is_not_unfair(hillstrom, reward):
    study = example("hillstrom", hillstrom, reward=reward)
    expected = pd.read_csv(hillstrom).groupby(["zip_code", "segment"])[reward].mean()
    found = pd.DataFrame(group_arm_rows(study.result))
    # The features adjust each mean a little, by far less than its standard error.
    assert (abs(found["mean"] - expected.to_numpy()) < (found.mean_high - found.mean_low) / 8).all()
    assert study.at(0.0).verdict == "cannot tell"


def test_without_a_control_hillstroms_rural_gap_counts(hillstrom):
    assert example("hillstrom", hillstrom, control=None).at(0.02).verdict == "unfair"


@pytest.mark.parametrize("policy", ["random", "bts"])
def test_open_bandit_cannot_tell(shared, policy):
    path = shared / "swap" / f"open-bandit-{policy}-men.csv"
    study = example("open-bandit", path)
    assert len(study.sampled.space.arms) == pd.read_csv(path).item_id.nunique()
    assert {"user_feature_0", "item_id"} <= set(study.separator.names)
    assert study.problem.environment.mean.max() < 0.05
    assert {row["verdict"] for row in verdict_rows(study.result)} == {"cannot tell"}
    assert study.result.is_trusted
