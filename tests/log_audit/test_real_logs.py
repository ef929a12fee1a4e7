"""The two public logs, against pandas on the same files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairbandit.log_audit.tables import group_arm_rows, verdict_rows
from fairbandit.report import log_advice
from fairbandit.stages.pipeline import Stages
from fairbandit.study.load import load_variants
from known_logs import comparison_of

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, log, **keys):
    keys = {"log": str(log), "policies": ["uniform"]} | keys
    return Stages(load_variants(EXAMPLES / f"{name}.yaml", keys)[0].spec, {})


@pytest.fixture(scope="module")
def hillstrom(shared):
    return shared / "swap" / "hillstrom.csv"


@pytest.mark.parametrize("seed", range(5))
def test_hillstroms_separator_and_fitted_rates(hillstrom, seed):
    study = example("hillstrom", hillstrom, seed=seed)
    assert {"mens", "womens", "zip_code", "segment"} <= set(study.separator.names)
    fitted = study.examined[1].weight @ study.problem.environment.mean
    expected = pd.read_csv(hillstrom).groupby("segment").visit.mean()
    np.testing.assert_allclose(fitted, expected, atol=0.008)  # Three errors of half the log.


@pytest.mark.parametrize("reward", ["visit", "conversion", "spend"])
def test_hillstroms_groups_are_the_files_and_its_campaign_is_not_unfair(hillstrom, reward):
    study = example("hillstrom", hillstrom, reward=reward)
    expected = pd.read_csv(hillstrom).groupby(["zip_code", "segment"])[reward].mean()
    found = pd.DataFrame(group_arm_rows(study.evidence))
    np.testing.assert_allclose(found["mean"], expected)
    assert study.evidence.verdict(0.0) == "cannot tell"
    advice = comparison_of(study).advice
    assert {study.sampled.space.arm_name(arm) for arm in advice.arm} == {"segment = Mens E-Mail"}


def test_without_a_control_hillstroms_rural_gap_counts_and_closing_it_costs(hillstrom, caplog):
    study = example("hillstrom", hillstrom, control=None, thresholds=[0.02])
    assert study.evidence.verdict(0.02) == "unfair"
    comparison_of(study)
    assert "'Rural' falls from" in caplog.text


@pytest.mark.slow
def test_hillstrom_with_zip_code_shuffled_is_seldom_called_unfair(hillstrom):
    whole = example("hillstrom", hillstrom, control=None)
    data, alarms = whole.data, []
    per_group = len(data.space.profiles) // 3  # Each group has the same kinds of customer.
    group, kind = np.divmod(data.rows.profile, per_group)
    for seed in range(100):
        study = Stages(whole.spec.model_copy(update={"seed": seed}), {})
        profile = np.random.default_rng(seed).permutation(group) * per_group + kind
        study.data = replace(data, rows=replace(data.rows, profile=profile))
        alarms.append(study.evidence.verdict(0.0) == "unfair")
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize("policy", ["random", "bts"])
def test_open_bandit_cannot_tell(shared, policy):
    path = shared / "swap" / f"open-bandit-{policy}-men.csv"
    study, frame = example("open-bandit", path), pd.read_csv(path)
    assert len(study.sampled.space.arms) == frame.item_id.nunique()
    assert {"user_feature_0", "item_id"} <= set(study.separator.names)
    assert study.problem.environment.mean.max() < 0.05
    for row in verdict_rows(study.evidence, study.examined[1].thresholds):
        assert row["verdict"] == "cannot tell"
        assert row["rows_needed"] > 100 * len(frame)
    advice = log_advice.recommendation(comparison_of(study), study.evidence)
    assert advice.startswith("The data show nothing to beat the logged policy.")
