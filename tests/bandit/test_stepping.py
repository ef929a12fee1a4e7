import json
import math
import pickle
import zipfile
from pathlib import Path

import pytest

import fairbandit
from fairbandit.study.policy import BUILT_IN

SAVED = Path(__file__).parents[1] / "saved"
USER, ARM = {"male": 1, "senior": 0}, {"wording": 4, "channel": 0}


@pytest.fixture(scope="module")
def study():
    return fairbandit.load_study("job-ads", rounds=200)


def part(row, prefix):
    return {key.removeprefix(prefix): row[key] for key in row if key.startswith(prefix)}


def follow(policy, rows):
    for row in rows:
        choice = policy.select(user := part(row, "user_"))
        assert (choice.arm, choice.fallback) == (part(row, "arm_"), row["fallback"])
        policy.update(user, choice.arm, row["reward"], part(row, "mediator_"))


@pytest.mark.parametrize("name", [*BUILT_IN, "f-ts-warm", "linucb-calibrated-warm"])
def test_stepping_gives_the_simulations_arms_across_a_save(name, study, tmp_path):
    rows = study.history(name, tau=0.3, trial=2).to_dict("records")
    policy = study.policy(name, tau=0.3, trial=2)
    follow(policy, rows[:100])
    policy.save(tmp_path / "policy")
    follow(loaded := fairbandit.load_policy(tmp_path / "policy"), rows[100:])
    follow(policy, rows[100:])
    assert loaded.name == name


def test_a_certificate_covers_the_true_gap_and_is_within_the_threshold(study):
    policy = study.policy("f-ts-warm", tau=0.3)
    choice = policy.select(USER)
    assert choice.certified
    assert 0 < 0.12 * int(choice.arm["wording"]) <= choice.bound == choice.arm_bound <= 0.3


def test_a_mixtures_certificate_is_not_that_of_the_arm_drawn(study):
    policy = study.policy("f-ucb-mixed", tau=0.1)
    for arm in (0, 1):
        policy.update(USER, ARM, 0.1 + 0.7 * arm, {"appeal": arm})
    choices = [policy.select(USER) for _ in range(200)]
    assert all(choice.certified and choice.bound <= 0.1 + 1e-9 for choice in choices)
    assert any(choice.arm_bound > 0.1 for choice in choices)


def test_no_guard_and_a_fallback_carry_no_certificate(study):
    plain, stuck = study.policy("d-ts").select(USER), study.policy("f-ucb", tau=0.1).select(USER)
    assert (plain.certified, plain.fallback, plain.bound) == (False, False, None)
    assert (stuck.certified, stuck.fallback, stuck.bound) == (False, True, math.inf)


@pytest.mark.parametrize(
    ("update", "said"),
    [
        ((USER, ARM, math.nan, {"appeal": 1}), "finite number"),
        ((USER, ARM, "1", {"appeal": 1}), "finite number"),
        ((USER, ARM, 1e308, {"appeal": 1}), "finite number"),
        ((USER | {"male": 2}, ARM, 0.5, {"appeal": 1}), "'male' has no value '2'"),
        ((USER, {"wordng": 1, "channel": 0}, 0.5, {"appeal": 1}), "Did you mean 'wording'"),
        ((USER, ARM, 0.5, {"appeal": 7}), "'appeal' has no value '7'"),
        ((USER, ARM, 0.5), "no value for 'appeal'"),
        ((USER, 3, 0.5, {"appeal": 1}), "expected a mapping"),
    ],
)
def test_a_bad_update_is_refused_and_changes_nothing(update, said, study, tmp_path):
    policy = study.policy("f-ts-warm", tau=0.2)
    policy.save(tmp_path / "before")
    with pytest.raises(fairbandit.FairbanditError, match=said):
        policy.update(*update)
    policy.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_a_guard_needs_a_threshold(study):
    with pytest.raises(fairbandit.FairbanditError, match="tau="):
        study.policy("f-ts")


def test_files_that_are_no_saved_policy_are_refused(study, tmp_path):
    study.policy("d-ucb").save(path := tmp_path / "policy")
    with zipfile.ZipFile(path) as file:
        header = json.loads(file.read("header.json"))
    for content in (path.read_bytes()[:-40], b"", pickle.dumps({})):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(fairbandit.FairbanditError, match="not a saved policy"):
            fairbandit.load_policy(tmp_path / "bad")
    with zipfile.ZipFile(tmp_path / "newer", "w") as file:
        file.writestr("header.json", json.dumps(header | {"format": 2}))
    with pytest.raises(fairbandit.FairbanditError, match="Upgrade"):
        fairbandit.load_policy(tmp_path / "newer")


@pytest.mark.parametrize("name", ["f-ts-joint", "fair-linucb"])
def test_a_policy_saved_in_format_1_goes_on_as_it_did(name):
    """Never make these files again: users hold others like them."""
    rows = json.loads((SAVED / f"{name}-format-1.json").read_text())
    assert len({tuple(part(row, "arm_").values()) for row in rows}) > 1
    follow(fairbandit.load_policy(SAVED / f"{name}-format-1.policy"), rows)
