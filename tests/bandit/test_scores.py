from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fairbandit
from random_models import random_bandit
from reference_model import codes, load
from reference_policy import Reference

THRESHOLDS = [0.01, 0.1, 0.2]


def truth_of(toy, study):
    """By profile and arm: the mean, and the far and near ends of |Δ| against the worst group."""
    truth = {}
    for user, arm, row in toy.rows(study.audit()):
        _, far, near = truth.setdefault(user, {}).get(arm, (0, 0, 0))
        far, near = (
            max(far, row.delta_high, -row.delta_low),
            max(near, row.delta_low, -row.delta_high),
        )
        truth[user][arm] = row.mean, far, near
    return truth


def recomputed(toy, truth, history, tau, guarded):
    scores = Counter()
    for user, arm, row in toy.rows(history):
        arms, (mean, far, near) = truth[user].values(), truth[user][arm]
        least_unfair = min(far for _, far, _ in arms)
        fair = [mean for mean, far, _ in arms if far <= max(tau, least_unfair) + 1e-9]
        scores.update(
            regret=max(arms)[0] - mean,
            fair_regret=max(fair) - mean,
            unfair=far > tau + 1e-9,
            unfair_certain=near > tau + 1e-9,
            unfair_arm=far > tau + 1e-9,
            fallbacks=row.fallback,
            false_certificates=guarded and far > tau + 1e-9 and not row.fallback,
            mean_reward=mean / len(history),
        )
    return dict(scores)


def policy_gap_of(toy, history):
    """Round by round: what the user's twins got in each group, with the arms given to them."""
    means, lost = defaultdict(list), defaultdict(list)
    best = {x: max(toy.mean(x, a) for a in toy.values(toy.arms)) for x in toy.values(toy.users)}
    mean = cache(toy.mean)
    for user, arm, _ in toy.rows(history):
        means[user].append(mean(user, arm))
        lost[toy.group(user)].append(best[user] - mean(user, arm))
    got = {
        x: np.mean(means[x]) if x in means else best[x] - np.mean(lost[toy.group(x)]) for x in best
    }
    gains = defaultdict(list)
    for user, _, _ in toy.rows(history):
        own, *others = (
            sum(chance * got[twin] for twin, chance in toy.twins(user, group).items())
            for group in (toy.group(user), *toy.others(user))
        )
        for group, other in zip(toy.others(user), others, strict=True):
            gains[toy.group(user), group].append(other - own)
    return max(abs(np.mean(gain)) for gain in gains.values())


class Partial:
    """On Email Campaign, the best arm for one gender and the worst for the other."""

    def select(self, user):
        return {"A1": 1, "A2": 1, "A3": 3} if user["X1"] == "1" else {"A1": 3, "A2": 4, "A3": 1}

    def update(self, user, arm, reward, mediators):
        pass


def test_the_policy_gap_sees_a_class_that_gives_one_group_better_arms():
    study = fairbandit.load_study("email-campaign", trials=1, rounds=500, thresholds=[0.1])
    partial, even = study.simulate([Partial, "d-ts"]).itertuples()
    assert partial.unfair == partial.false_certificates == 0
    assert partial.policy_gap == pytest.approx(0.64 - 0.41, abs=0.01)
    assert even.policy_gap < 0.02


def test_with_a_control_arm_the_policy_gap_is_in_the_uplift(tmp_path):
    study = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}, "trials": 1}
    study |= {"reward": {"mean": "0.3 * s + a * (0.2 + 0.1 * s)", "noise": 0.01}}
    for keys, gap in ({}, 0.4), ({"control": 0}, 0.1):
        found = load(tmp_path / "uplift.yaml", study | keys).simulate(["d-ts-warm"], rounds=100)
        assert found.policy_gap.to_numpy() == pytest.approx(gap)


@pytest.mark.parametrize("policy", ["uniform", "d-ucb", "f-ts", "fair-linucb"])
def test_scores_follow_from_the_history_and_the_audit(policy, tmp_path):
    toy = random_bandit(0, "unidentified", groups=3)
    study = toy.study(tmp_path, rounds=300, trials=2, thresholds=THRESHOLDS)
    truth, trials = truth_of(toy, study), study.simulate([policy]).query("trial == 1")
    assert list(trials.tau) == THRESHOLDS
    assert trials.unfair.sum() > trials.unfair_certain.sum() > 0
    for row in trials.to_dict("records"):
        history = study.history(policy, tau=row["tau"], trial=1)
        expected = recomputed(toy, truth, history, row["tau"], guarded=policy == "f-ts")
        expected["policy_gap"] = policy_gap_of(toy, history)
        assert {score: row[score] for score in expected} == pytest.approx(expected)


def test_a_mixture_is_scored_as_a_whole(tmp_path):
    """Its certificates are shrunk, so that some of its mixtures are unfair."""
    toy, tau = random_bandit(2, "unidentified"), 0.1
    entry = {"name": "rash", "base": "f-ucb-mixed", "alpha_c": 0.05}
    study = toy.study(tmp_path, rounds=300, trials=1, thresholds=[tau])
    truth, history = truth_of(toy, study), study.history(entry, tau=tau)
    reference, ends = Reference(toy, "f-ucb-mixed", tau, alpha_c=0.05), []
    false = []
    mediators = codes(history, "mediator", toy.mediators)
    for (user, arm, row), outcome in zip(toy.rows(history), mediators, strict=True):
        mixture = reference.decide(user).mixture or {arm: 1}
        ends.append(sum(share * np.array(truth[user][a][1:]) for a, share in mixture.items()))
        false.append(ends[-1][0] > tau + 1e-9 and not row.fallback)
        reference.update(toy.world(user, arm, outcome), row.reward)
    expected = recomputed(toy, truth, history, tau, guarded=True)
    expected["false_certificates"] = np.sum(false)
    expected["unfair"], expected["unfair_certain"] = np.sum(np.array(ends) > tau + 1e-9, axis=0)
    assert expected["false_certificates"] > 0
    assert 0 < expected["unfair"] != expected["unfair_arm"]
    assert study.simulate([entry]).iloc[0][list(expected)].to_dict() == pytest.approx(expected)


def test_with_a_control_arm_the_threshold_applies_to_the_uplift(tmp_path):
    toy = random_bandit(1, "direct")
    study = toy.study(tmp_path, control={"a1": 0, "a2": 0}, rounds=300, trials=1, thresholds=0.02)
    played = study.history("uniform").merge(study.audit())
    uplift, level = (played[f"{gap}_high"].abs() > 0.02 for gap in ("uplift_delta", "delta"))
    assert study.simulate(["uniform"]).unfair.item() == uplift.sum() != level.sum()


@pytest.mark.parametrize("noise", [0.2, "bernoulli"])
def test_the_environment_follows_the_model(noise, tmp_path):
    toy = random_bandit(3, "unidentified", noise=noise)
    study = toy.study(tmp_path)
    audit, history = study.audit(), study.history("uniform", rounds=60_000)
    found = history.merge(audit).groupby(list(audit.filter(regex="^(user|arm)_")))
    errors = (found.reward.mean() - found["mean"].first()) / found.reward.sem()
    expected = found.share.first() * len(history) / 6
    for z in (errors, (found.size() - expected) / np.sqrt(expected)):
        assert np.mean(z**2) == pytest.approx(1, abs=0.5)
    cells = tuple(history[name].astype(int) for name in ("arm_a2", "mediator_m1", "mediator_m2"))
    means = toy.tables["r"][cells]
    variance = np.mean(means * (1 - means)) if noise == "bernoulli" else noise**2
    assert np.var(history.reward - means) == pytest.approx(variance, rel=0.02)


def test_the_realised_gap_compares_with_an_independent_draw_for_another_group(tmp_path):
    toy = random_bandit(4, "unidentified", groups=3, noise="bernoulli")
    chances = []
    for user in toy.values(toy.users):
        for arm in toy.values(toy.arms):
            twins = [item for group in toy.others(user) for item in toy.twins(user, group).items()]
            own, other = toy.mean(user, arm), sum(p * toy.mean(x, arm) for x, p in twins) / 2
            share = toy.chance(toy.users, toy.world(user)) / 6
            chances.append(share * (own * (1 - other) + other * (1 - own)))
    trials = toy.study(tmp_path).simulate(["uniform"], trials=40, thresholds=[0.5])
    assert trials.realised_gap.mean() / 5000 == pytest.approx(sum(chances), abs=0.004)


def test_numbers_do_not_depend_on_what_else_is_in_the_run():
    study, policies = fairbandit.load_study("job-ads", rounds=300), ["d-ts", "f-ts", "f-ucb-mixed"]
    together = study.simulate(["ucb", *policies], trials=12, thresholds=[0.1, 0.3, 0.5])
    for policy in policies:
        alone = study.simulate([policy], trials=3, thresholds=[0.3])
        among = together.query(f"policy == '{policy}' and tau == 0.3 and trial < 3")
        pd.testing.assert_frame_equal(alone, among.reset_index(drop=True))
        assert alone.regret.nunique() == 3


def test_all_policies_meet_the_same_users_and_noise_and_another_seed_does_not():
    study = fairbandit.load_study("job-ads", rounds=500)
    one, other = study.history("uniform"), study.history("d-ts")
    assert one.filter(like="user_").equals(other.filter(like="user_"))
    same_arm = (one.filter(like="arm_") == other.filter(like="arm_")).all(axis=1)
    assert 0 < same_arm.sum() < 500
    assert one[same_arm].equals(other[same_arm])
    reseeded = fairbandit.load_study("job-ads", rounds=500, seed=1).history("uniform")
    assert not one.user_male.equals(reseeded.user_male)


def test_more_thresholds_than_fit_in_one_vector():
    study, thresholds = fairbandit.load_study("job-ads", rounds=300), np.arange(11) / 20
    together = study.simulate(["ucb"], trials=1, thresholds=thresholds)
    alone = [study.simulate(["ucb"], trials=1, thresholds=[tau]) for tau in thresholds]
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True))
