import json
import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit.catalogue import BUILT_IN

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
        assert choice.bound == pytest.approx(row.get("bound", choice.bound))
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


@pytest.mark.parametrize("name", ["f-ts-robust", "f-ucb-mixed-robust"])
def test_a_robust_policy_goes_on_exactly_across_a_save(name, tmp_path):
    study = fairbandit.load_study({"extends": "job-ads", "learn": True}, rounds=200)
    rows, policy = study.history(name, tau=0.3).to_dict("records"), study.policy(name, tau=0.3)
    follow(policy, rows[:100])
    policy.save(tmp_path / "policy")
    loaded = fairbandit.load_policy(tmp_path / "policy")
    for each in (policy, loaded):
        follow(each, rows[100:])
    assert (choice := loaded.select(USER)) == policy.select(USER)
    assert ("order of causes" in choice.rests_on, choice.warning) == (True, None)
    assert "taken for true" in study.policy("f-ts-warm", tau=0.3).select(USER).warning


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
    for choice in (choice for choice in choices if choice.arm_bound > 0.1):
        (drawn, chance), (_, other_chance) = choice.mixture
        assert (drawn, chance + other_chance) == (choice.arm, pytest.approx(1))
        assert chance * choice.arm_bound <= 0.1 + 1e-9


def test_no_guard_and_a_fallback_carry_no_certificate(study):
    plain, email = study.policy("d-ts").select(USER), fairbandit.load_study("email-campaign")
    stuck = email.policy("f-ucb", tau=0.1).select({"X1": 1, "X2": 1, "X3": 1})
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


def test_a_policy_can_be_sent_to_another_process(study):
    policy = study.policy("f-ts-warm", tau=0.3)
    assert pickle.loads(pickle.dumps(policy)).select(USER) == policy.select(USER)


def test_a_guard_needs_a_threshold(study):
    with pytest.raises(fairbandit.FairbanditError, match="tau="):
        study.policy("f-ts")


@pytest.mark.parametrize(
    "name",
    [
        "f-ts-joint-format-1",
        "fair-linucb-format-1",
        "f-ts-robust-format-2",
        "f-ucb-mixed-robust-format-2",
        "f-ts-bayes-format-3",
    ],
)
def test_a_policy_saved_by_an_earlier_version_goes_on_as_it_did(name):
    """Never make these files again: users hold others like them."""
    rows = json.loads((SAVED / f"{name}.json").read_text())
    assert len({tuple(part(row, "arm_").values()) for row in rows}) > 1
    follow(fairbandit.load_policy(SAVED / f"{name}.policy"), rows)


def test_a_format_1_policy_with_bins_takes_raw_numbers_too():
    """The arms are those that the version which saved it went on to choose."""
    user = {"sex": "male", "race": "white", "income": ">50K"}
    for age in (">37", 52):
        policy = fairbandit.load_policy(SAVED / "binned-format-1.policy")
        lengths = [policy.select(user | {"age": age}).arm["length"] for _ in range(2)]
        assert lengths == [">203", "<=203"]


@pytest.mark.parametrize("name", ["uniform", "d-ts-warm", "linucb", "f-ucb", "f-ucb-mixed-warm"])
def test_only_arms_on_offer_are_chosen(name, study):
    policy, offer = study.policy(name, tau=0.2), [ARM, {"wording": "1", "channel": "2"}]
    chosen = {tuple(policy.select(USER, available=offer).arm.values()) for _ in range(50)}
    assert chosen <= {("4", "0"), ("1", "2")}


def test_an_unfair_arm_is_not_certified_for_being_the_only_one_on_offer(study):
    choice = study.policy("f-ts-warm", tau=0.2).select(USER, available=[ARM])
    assert (choice.arm["wording"], choice.certified, choice.fallback) == ("4", False, True)


@pytest.mark.parametrize(
    ("offer", "said"),
    [([], "is empty"), (ARM, "list of arms"), ([ARM | {"wording": 9}], "no value '9'")],
)
def test_a_bad_offer_is_refused(offer, said, study):
    with pytest.raises(fairbandit.FairbanditError, match=said):
        study.policy("d-ts").select(USER, available=offer)


def shoppers(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "gender": rng.choice(["F", "M", "female"], count),
            "spent": rng.exponential(50, count),
            **{f"x{at}": rng.integers(3, size=count) for at in range(10)},
        }
    )


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Mail pays for big spenders. Nobody in the log is a man who spends over 150."""
    log, rng = (
        shoppers(6000, 0).query("not (gender == 'M' and spent > 150)"),
        np.random.default_rng(1),
    )
    mailed = rng.random(len(log)) < 0.5
    log = log.assign(offer=np.where(mailed, "mail", "none"))
    log["bought"] = 1 * (
        rng.random(len(log)) < np.where(mailed == (log.spent > 40.123456789), 0.8, 0.2)
    )
    users = {
        "sex": {"column": "gender", "groups": {"woman": ["F", "female"], "man": ["M"]}},
        "spent": {"cuts": [40.123456789, 150]},
    } | {f"x{at}": {} for at in range(10)}
    keys = {"users": users, "sensitive": "sex", "arms": "offer", "reward": "bought"}
    return fairbandit.load_study({"log": log, "control": "none", "ahead": list(users)[1:]} | keys)


def test_raw_rows_get_the_arm_of_their_kind_across_a_save(wide, tmp_path):
    wide.policy("d-ts-warm").save(tmp_path / "policy")
    policy, new = fairbandit.load_policy(tmp_path / "policy"), shoppers(300, 2).query("spent < 150")
    new.loc[new.index[:2], "spent"] = 40.123456789, 40.12345679
    arms = [policy.select(row).arm["offer"] for _, row in new.iterrows()]
    assert arms == list(np.where(new.spent > 40.123456789, "mail", "none"))
    labelled = new.iloc[0].to_dict() | {"sex": "man", "spent": "(40.12346, 150]"}
    assert policy.select(labelled).arm == {"offer": "mail"}
    assert policy.select(labelled, available=["none"]).arm == {"offer": "none"}


def test_only_a_user_who_is_new_in_what_matters_is_uncertified(wide, tmp_path):
    policy, user = wide.policy("f-ts-warm", tau=0.5), shoppers(1, 3).iloc[0].to_dict()
    user |= {"gender": "F", "spent": 10}
    assert policy.select(user).certified
    assert policy.select(user | {"x0": 7, "x1": None}).certified
    for new in ({"gender": "M", "spent": 200}, {"gender": "X"}, {"spent": None}):
        choice = policy.select(user | new)
        assert (choice.certified, choice.fallback, choice.bound) == (False, True, math.inf)
        assert "has no user with" in choice.warning
        policy.save(tmp_path / "before")
        policy.update(user | new, choice.arm, 1)
        policy.save(tmp_path / "after")
        assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()
    with pytest.raises(fairbandit.FairbanditError, match="'sex' has no value 'womn'"):
        policy.update(user | {"gender": "womn"}, choice.arm, 1)


def test_a_new_combination_teaches_the_cell_that_it_shares(wide):
    policy, user = wide.policy("d-ts"), shoppers(1, 4).iloc[0].to_dict() | {"spent": 10}
    for _ in range(50):
        policy.update(user, {"offer": "mail"}, 1)
        policy.update(user, {"offer": "none"}, 0)
    assert all(policy.select(user | {"x0": at % 3}).arm["offer"] == "mail" for at in range(20))
