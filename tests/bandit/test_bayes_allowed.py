"""The Bayesian guard with an allowed mediator, in models whose gaps have a closed form."""

import itertools
import math

import numpy as np
import pytest

import fairbandit
from fairbandit import FairbanditError
from fairbandit.bandit import bayes
from fairbandit.bandit.metrics import SCORES, PolicyResults, Scores
from fairbandit.studies.simulation import warn_of_certificates

ADS = {"name": "ads", "extends": "job-ads", "allowed": ["appeal"], "learn": True, "safe": []}
ADS |= {"confounders": ["senior"], "thresholds": [0.1], "trials": 2, "rounds": 1000}
DIRECT = {"mean": "0.75 * appeal + 0.04 * male * wording", "noise": 0.1}


def bounds(**keys):
    """By male, senior, wording and channel."""
    policy = fairbandit.load_study(ADS | keys).policy("f-ts-bayes", tau=0.1)
    found = np.zeros((2, 2, 5, 3))
    for at in np.ndindex(found.shape):
        user, arm = {"male": at[0], "senior": at[1]}, {"wording": at[2], "channel": at[3]}
        found[at] = policy.select(user, available=[arm]).bound
    return found


def test_in_job_ads_it_certifies_every_arm_though_the_whole_gap_reaches_a_half():
    assert bounds().max() <= 0.1
    scores = fairbandit.load_study(ADS).simulate(["f-ts-bayes", "f-ts-mixed-bayes"])
    assert not scores[["unfair", "fallbacks"]].any(axis=None)
    assert scores.regret.max() < 20  # With no path allowed, it would give up about 200.


@pytest.mark.parametrize("control", [None, {"wording": 1, "channel": 0}])
def test_a_direct_effect_is_not_certified(control):
    gap = 0.04 * abs(np.arange(5) - bool(control))[:, None]
    excess = bounds(reward=DIRECT, control=control, sample=20_000) - gap
    assert -0.005 < excess.min() <= excess.max() < 0.06


def test_a_direct_effect_that_cancels_the_allowed_one_is_not_certified():
    """The whole gap, which is what raw rewards show, is 0 under every arm."""
    reward = {"mean": "0.5 + 0.5 * appeal - 0.08 * male * wording", "noise": 0.1}
    assert bounds(reward=reward)[:, :, 2:].min() > 0.15


@pytest.mark.parametrize(("noise", "rows"), [(0.3, 3000), ("bernoulli", 8000)])
def test_the_veto_finds_a_direct_gap_that_the_prior_misses(noise, rows, monkeypatch):
    hidden = "0.25 * (male == 1) * (senior == 1) * (wording == 4) * (channel == 2)"
    keys = {"reward": {"mean": f"0.1 + 0.6 * appeal + {hidden}", "noise": noise}, "sample": rows}
    assert bounds(**keys)[:, 1, 4, 2].min() > 0.1
    monkeypatch.setattr(bayes, "VETO_ERRORS", math.inf)
    assert bounds(**keys)[:, 1, 4, 2].max() < 0.1


def binary(chance):
    return {"values": [0, 1], "p": {1: chance}}


CHAIN = {"name": "chain", "users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}}
CHAIN |= {"allowed": ["appeal"], "learn": True, "sample": 20_000}


def choices(keys):
    policy = fairbandit.load_study(CHAIN | keys).policy("f-ts-bayes", tau=0.2)
    pairs = itertools.product(range(2), repeat=2)
    return [policy.select({"s": s}, available=[{"a": a}]) for s, a in pairs]


def test_a_draw_with_a_recanting_witness_grants_nothing(caplog):
    """No data says whether appeal causes skill or skill causes appeal, which makes it a witness."""
    keys = {"reward": {"mean": "0.3 * appeal + 0.2 * skill + 0.1 * a", "noise": 0.1}}
    keys["mediators"] = {
        "appeal": binary("0.2 + 0.6 * s"),
        "skill": binary("0.1 + 0.3 * s + 0.4 * appeal"),
    }
    assert {(c.certified, c.bound) for c in choices(keys)} == {(False, math.inf)}
    assert "'skill' is an effect of 's' that feeds 'appeal'" in caplog.text
    told = choices(keys | {"graph": {"forbid": ["skill -> appeal"]}})
    assert [c.bound for c in told] == pytest.approx([0.2 * 0.3] * 4, abs=0.02)
    assert [c.certified for c in choices(keys | {"control": 0})] == [True, False] * 2


@pytest.mark.parametrize(("fallbacks", "is_said"), [(1000, True), (999, False)])
def test_a_run_that_certifies_nothing_names_the_likely_cause(fallbacks, is_said, caplog):
    stages = fairbandit.load_study(ADS, policies=["f-ts-bayes"])._stages
    final = np.zeros((2, 1, len(SCORES)))
    final[..., SCORES.index("fallbacks")] = fallbacks
    scores = Scores(final, np.ones((2, 1, 2, 2)), np.zeros((2, 1)), final, final)
    results = PolicyResults("f-ts-bayes", scores, (0.1,), ("0", "1"), 1000)
    warn_of_certificates(stages.spec, stages.examined[1], [results])
    assert ("(a recanting witness)" in caplog.text) == is_said


def test_an_allowed_mediator_far_from_the_reward_is_not_summed_out():
    keys = {"reward": {"mean": "0.8 * click + 0.1 * a", "noise": 0.1}}
    keys["mediators"] = {
        "mood": binary("0.3 + 0.4 * a"),
        "appeal": binary("0.1 + 0.6 * s + 0.2 * mood"),
        "click": binary("0.1 + 0.8 * appeal"),
    }
    assert max(choice.bound for choice in choices(keys)) < 0.05  # The whole gap is 0.38.


def test_too_many_possible_causes_of_an_allowed_mediator_are_refused_unless_optional():
    keys = {"reward": {"mean": "0.5 * appeal + 0.1 * a", "noise": 0.1}, "sample": 500}
    keys["mediators"] = {f"m{i}": binary(0.5) for i in range(12)}
    keys["mediators"]["appeal"] = binary("0.2 + 0.6 * s")
    with pytest.raises(FairbanditError, match=r"must model 'appeal' .* 14 variables"):
        choices(keys)
    optional = {"name": "f-ts-bayes", "optional": True}
    assert (
        not fairbandit.load_study(CHAIN | keys).policy(optional, tau=1).select({"s": 0}).certified
    )
    forbid = [f"m{i} -> appeal" for i in range(12)]
    assert all(choice.certified for choice in choices(keys | {"graph": {"forbid": forbid}}))
