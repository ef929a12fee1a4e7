"""The posterior certificate, its veto, and the places where a Bayesian policy must work."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import fairbandit
from fairbandit import FairbanditError
from fairbandit.bandit import bayes
from fairbandit.bandit.factory import PolicyFactory
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.simulation import Experiment, Simulator
from fairbandit.config.load import load_variants
from fairbandit.studies.pipeline import Stages
from fairbandit.studies.simulation import compile_problem
from random_models import EFFECTS, random_bandit, random_network
from reference_model import load

BAYES = ["f-ts-bayes", "f-ts-mixed-bayes"]
ADS = {"extends": "job-ads", "learn": True, "ahead": ["senior"], "safe": "none"}
SMALL = {"name": "small", "users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1, 2]}}
WIDE = SMALL | {"users": {"s": [0, 1], "x": [0, 1, 2]}, "ahead": ["x"], "learn": True}
WIDE |= {"arms": {name: [0, 1, 2] for name in "abc"}, "thresholds": [0.1]}


def stages_in(path):
    return Stages(load_variants(path, {"policies": ["f-ts-bayes"]})[0].spec, {})


def first_certificates(stages, tau=0.1):
    problem = stages.problem
    policy = PolicyFactory(problem.beliefs).start(stages.spec.policies[0], tau, problem.offline)
    return policy.statistics.certificates[policy.statistics.profile_class]


def part(row, prefix):
    return {key.removeprefix(prefix): row[key] for key in row if key.startswith(prefix)}


def runs_with_a_false_certificate(keys, runs):
    study = fairbandit.load_study(keys | {"replicates": runs}, policies=["f-ts-bayes"], trials=1)
    return sum(study.replicate(n).simulate().false_certificates.any() for n in range(runs))


@pytest.mark.parametrize("control", [None, {"a1": 1, "a2": 0}], ids=["reward", "uplift"])
@pytest.mark.parametrize("noise", [0.05, "bernoulli"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_with_many_rows_the_bounds_close_in_on_the_sharp_range(effect, noise, control, tmp_path):
    toy = random_bandit(7, effect, groups=3, noise=noise)
    toy.study(tmp_path, learn=True, ahead=["u"], sample=400_000, control=control)
    stages = stages_in(tmp_path / "toy.yaml")
    certificates, gaps = first_certificates(stages), stages.examined[1].gaps
    assert gaps.far.max() > 0.05
    assert np.mean(certificates["upper"] >= gaps.far - 0.002) > 0.9
    assert np.mean(certificates["lower"] <= gaps.near + 0.002) > 0.9
    assert np.median(certificates["upper"] - gaps.far) < 0.03
    assert np.median(gaps.near - certificates["lower"]) < 0.03


@pytest.mark.parametrize("seed", range(6))
def test_on_a_known_graph_with_mediators_summed_out(seed, tmp_path):
    random_network(seed, effects=seed % 3).study(tmp_path, sample=300_000)
    stages = stages_in(tmp_path / "toy.yaml")
    common = stages.problem.environment.weight > 0.02
    excess = (first_certificates(stages)["upper"] - stages.examined[1].gaps.far)[common]
    assert excess.min() > -0.015
    assert np.median(excess) < 0.04


def test_a_gap_through_a_mediator_that_is_summed_out_needs_no_veto(tmp_path, monkeypatch):
    monkeypatch.setattr(bayes, "VETO_ERRORS", np.inf)
    keys = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}, "sample": 50_000}
    keys["mediators"] = {
        "first": {
            "values": [0, 1, 2],
            "p": {0: "0.1 + 0.7 * s * a", 1: 0.1, 2: "0.8 - 0.7 * s * a"},
        },
        "last": {"values": [0, 1], "p": {1: "0.1 + 0.4 * first"}},
    }
    load(tmp_path / "chain.yaml", keys | {"reward": {"mean": "last", "noise": 0.1}})
    stages = stages_in(tmp_path / "chain.yaml")
    assert stages.problem.beliefs.prior.mediators == ("last",)
    assert first_certificates(stages)["upper"] == pytest.approx(np.array([[0, 0.56]] * 2), abs=0.03)


def test_one_draw_in_a_hundred_is_past_the_bound(tmp_path):
    """With the graph given and much noise, each gap's posterior is normal, in closed form."""
    keys = SMALL | {"arms": {"a": list(range(60))}, "graph": {"edges": ["s -> R", "a -> R"]}}
    keys |= {"reward": {"mean": "0.3 + 0.4 * s", "noise": 0.2}, "sample": 12_000}
    load(tmp_path / "study.yaml", {key: keys[key] for key in keys if key != "name"})
    stages = stages_in(tmp_path / "study.yaml")
    rows = stages.problem.offline
    rewards = pd.Series(rows.reward).groupby([rows.arm, rows.profile])
    gap = rewards.mean().unstack().diff(axis=1)[1]
    error = 0.2 * np.sqrt((1 / rewards.size().unstack()).sum(axis=1))
    certificates = first_certificates(stages)[0]
    assert ((certificates["upper"] - gap) / error).mean() == pytest.approx(norm.isf(0.01), abs=0.2)
    assert ((gap - certificates["lower"]) / error).mean() == pytest.approx(norm.isf(0.01), abs=0.2)


def test_a_twin_that_the_data_never_showed_is_not_certified(tmp_path):
    users = pd.DataFrame([("f", "young"), ("m", "young"), ("m", "old")] * 2000, columns=["s", "x"])
    keys = {"name": "tables", "user_table": users, "item_table": pd.DataFrame({"a": [0, 1]})}
    keys |= {"users": ["s", "x"], "sensitive": "s", "ahead": ["x"], "arms": ["a"], "online": 500}
    study = fairbandit.load_study(keys | {"reward": {"mean": "0.2 + 0.5 * a", "noise": 0.1}})
    policy = study.policy("f-ts-bayes", tau=0.1)
    assert policy.select({"s": "m", "x": "young"}).certified
    assert policy.select({"s": "m", "x": "old"}).fallback


def test_nothing_is_certified_against_a_group_that_has_no_rows(caplog):
    keys = SMALL | {"users": {"s": {"values": [0, 1, 2], "p": [0.5, 0.499999, 0.000001]}}}
    keys |= {"reward": {"mean": "0.2 + 0.1 * a + 0.3 * (s == 2)", "noise": 0.1}, "learn": True}
    assert fairbandit.load_study(keys).policy("f-ts-bayes", tau=0.1).select({"s": 0}).fallback
    assert "no row in which 's' is '2'" in caplog.text
    ruled_out = fairbandit.load_study(keys | {"graph": {"forbid": ["s -> R"]}})
    assert ruled_out.policy("f-ts-bayes", tau=0.1).select({"s": 0}).certified


def test_without_rows_it_certifies_only_the_safe_arms():
    cold = {"name": "cold", "base": "f-ts-bayes", "warm": False}
    user = {"male": 1, "senior": 0}
    assert fairbandit.load_study(ADS).policy(cold, tau=0.05).select(user).fallback
    choice = fairbandit.load_study("job-ads").policy(cold, tau=0.05).select(user)
    assert (choice.certified, choice.arm["wording"], choice.bound) == (True, "0", 0)


def test_the_veto_withdraws_a_gap_hidden_in_one_profile(monkeypatch):
    hidden = "0.2 * (s == 1 and x == 0 and a + b + c == 6)"
    keys = WIDE | {"reward": {"mean": f"0.1 + 0.08 * (x + a + b + c) + {hidden}", "noise": 0.1}}
    assert runs_with_a_false_certificate(keys, 5) == 0
    monkeypatch.setattr(bayes, "VETO_ERRORS", np.inf)
    assert runs_with_a_false_certificate(keys, 5) >= 4


def test_the_veto_pools_a_gap_that_no_one_profile_shows():
    """The study wrongly rules the gap out, so every draw finds none."""
    keys = WIDE | {"reward": {"mean": "0.2 + 0.1 * a + 0.16 * s", "noise": "bernoulli"}}
    study = fairbandit.load_study(keys | {"graph": {"forbid": ["s -> R"]}})
    assert study.history("f-ts-bayes", tau=0.1, rounds=200).fallback.all()


def test_the_veto_never_lowers_a_bound(tmp_path, monkeypatch):
    load(tmp_path / "ads.yaml", ADS)
    stages = stages_in(tmp_path / "ads.yaml")
    monkeypatch.setattr(bayes, "VETO_ERRORS", 0.0)
    vetoed = first_certificates(stages)["upper"]
    monkeypatch.setattr(bayes, "VETO_ERRORS", np.inf)
    assert (vetoed >= (plain := first_certificates(stages)["upper"])).all()
    assert (vetoed > plain).any()


@pytest.mark.parametrize("tau", [0.0, 0.06], ids=["all surely unfair", "one may be fair"])
def test_a_fallback_plays_the_arm_least_likely_to_be_unfair(tau):
    keys = SMALL | {"reward": {"mean": "0.1 * a + s * (0.06 + 0.1 * a)", "noise": 0.1}}
    played = fairbandit.load_study(keys | {"learn": True}).history("f-ts-bayes", tau=tau, rounds=99)
    assert played.fallback.all()
    assert (played.arm_a == "0").all()


def test_it_learns_from_its_own_rounds():
    study = fairbandit.load_study(ADS | {"sample": 20})
    fallbacks = study.history("f-ts-bayes", tau=0.1, rounds=3000).fallback
    assert fallbacks[:250].all()
    assert not fallbacks[-500:].any()


def test_on_job_ads_it_earns_far_more_than_the_robust_policy_and_stays_fair():
    study = fairbandit.load_study(ADS | {"replicates": 4}, trials=1)
    trials = pd.concat(study.replicate(n).simulate([*BAYES, "f-ts-robust"]) for n in range(4))
    regret = trials.groupby("policy").fair_regret.mean()
    assert regret["f-ts-mixed-bayes"] < 30 < regret["f-ts-bayes"] < regret["f-ts-robust"] / 2.5
    assert not trials.false_certificates.any()


@pytest.mark.slow
def test_on_random_models_few_runs_have_a_false_certificate():
    keys = {"name": "random", "random": {}, "learn": True, "thresholds": [0.1]}
    assert runs_with_a_false_certificate(keys, 80) <= 6


@pytest.mark.parametrize("name", BAYES)
def test_stepping_follows_the_simulation_through_refits_and_saves(name, tmp_path):
    study = fairbandit.load_study(ADS | {"sample": 200}, rounds=800)
    policy, bounds = study.policy(name, tau=0.3), set()
    for number, row in enumerate(study.history(name, tau=0.3).to_dict("records")):
        if number in (0, 249, 250, 400):
            policy.save(tmp_path / "policy")
            policy = fairbandit.load_policy(tmp_path / "policy")
        choice = policy.select(user := part(row, "user_"))
        assert (choice.arm, choice.fallback) == (part(row, "arm_"), row["fallback"])
        assert choice.fallback or choice.bound <= 0.3 + 1e-9
        policy.update(user, choice.arm, row["reward"], part(row, "mediator_"))
        bounds.add(choice.arm_bound)
    assert len(bounds) > 3
    assert "prior" in choice.rests_on
    assert "rests on a prior" in choice.warning


def test_a_replay_or_a_batch_of_its_own_rounds_leads_to_the_same_policy(tmp_path):
    load(tmp_path / "ads.yaml", ADS | {"sample": 200, "rounds": 1000})
    stages = stages_in(tmp_path / "ads.yaml")
    problem, (spec,) = stages.problem, stages.spec.policies
    simulator = Simulator(problem, stages.examined[1].gaps, Experiment.of(stages.spec, (0.3,)))
    ((draws, played),) = simulator.rounds(spec, 0.3, trial=0)
    factory, chosen = simulator.factory, np.zeros(1000, np.uint32)
    replayed, taught = (factory.start(spec, 0.3, problem.offline) for _ in range(2))
    factory.replay(spec, replayed, simulator.policy_stream(spec, 0), draws.profile, played, chosen)
    assert (chosen == played["arm"]).all()
    arm, outcome = index_array(played["arm"]), index_array(played["outcome"])
    factory.learn(spec, taught, draws.profile, arm, outcome, played["reward"].copy())
    assert (taught.statistics.certificates == replayed.statistics.certificates).all()


def test_the_true_graph_does_not_reach_its_prior(tmp_path):
    """The simulation shows every true parent of the reward, which must not count as a hint."""
    random_bandit(0, "mediated").study(tmp_path, learn=True, ahead=["u"], sample=30)
    stages = stages_in(tmp_path / "toy.yaml")
    truth, beliefs = stages.sampled.truth, stages.problem.beliefs
    assert set(beliefs.prior.mediators) < set(beliefs.observed)
    other = dataclasses.replace(truth.reward, parents=("a2",), mean=np.zeros(2))
    sampled = dataclasses.replace(stages.sampled, truth=dataclasses.replace(truth, reward=other))
    problem = compile_problem(stages.spec, sampled, stages.fit.model, stages.separator.names)
    assert problem.beliefs.prior == beliefs.prior


@pytest.mark.parametrize("rate", [True, False], ids=["clicks", "revenue"])
def test_on_a_log_with_three_groups_and_a_control(rate):
    rng, rows = np.random.default_rng(0), 30_000
    levels = {"s": ["a", "b", "c"], "x": ["u", "v"], "offer": ["none", "even", "skewed"]}
    log = pd.DataFrame({name: rng.choice(values, rows) for name, values in levels.items()})
    mean = 0.1 + 0.2 * (log.s == "b") + 0.15 * (log.offer != "none")
    mean += (log.offer == "skewed") * np.where(log.s == "c", 0.4, 0.1)
    log["r"] = (rng.random(rows) < mean) * (1 if rate else rng.uniform(0.5, 1.5, rows))
    keys = {"name": "log", "log": log, "users": ["s", "x"], "sensitive": "s", "arms": ["offer"]}
    study = fairbandit.load_study(keys | {"reward": "r", "control": "none"})
    played = study.history("f-ts-bayes", tau=0.15, rounds=300)
    assert (played.arm_offer == "even").all()
    assert not played.fallback.any()


def test_on_the_alarm_network(shared):
    keys = {"name": "alarm", "network": str(shared / "networks" / "alarm.bif"), "learn": True}
    keys |= {"users": ["HYPOVOLEMIA", "LVFAILURE"], "sensitive": "HYPOVOLEMIA"}
    keys |= {"arms": ["MINVOLSET", "FIO2"], "reward": {"name": "BP", "success": "NORMAL"}}
    trials = fairbandit.load_study(keys).simulate(BAYES, trials=1, thresholds=[0.02, 0.3])
    assert not trials.false_certificates.any()
    assert (trials[trials.tau == 0.3].fallbacks == 0).all()


def many_users(count, **keys):
    users = {"s": [0, 1]} | {f"x{number}": [0, 1] for number in range(count - 1)}
    keys |= {"users": users, "reward": {"mean": "0.3 * a", "noise": 0.1}, "sample": 200}
    return fairbandit.load_study(SMALL | keys | {"learn": True, "trials": 1, "rounds": 20})


def test_past_its_limit_it_is_refused():
    with pytest.raises(FairbanditError, match="needs 15 user and arm features; the limit is 14"):
        many_users(14, policies=["f-ts-bayes"]).simulate()


def test_as_a_default_it_refuses_no_study_and_says_that_it_sat_out(caplog):
    trials = many_users(14, thresholds=[0.1]).simulate().set_index("policy")
    assert trials.fallbacks["f-ts-bayes"] == 20
    assert "certifies only the arms declared safe" in caplog.text


@pytest.mark.parametrize(
    ("option", "said"),
    [({"robust": True}, "cannot be"), ({"guard": "none"}, "tight or"), ({"alpha": 1e-9}, "draws")],
)
def test_options_that_make_no_sense_are_refused(option, said):
    with pytest.raises(FairbanditError, match=said):
        fairbandit.load_study("job-ads", policies=[{"name": "mine", "base": "f-ts-bayes"} | option])


def test_a_studys_own_policy_may_still_have_its_name(caplog):
    study = fairbandit.load_study("job-ads")
    policy = study.policy({"name": "f-ts-bayes", "base": "f-ts"}, tau=0.2)
    assert "prior" not in policy.select({"male": 1, "senior": 0}).rests_on
    assert "not the Bayesian one" in caplog.text


def test_a_saved_policy_loads_whatever_the_order_of_its_mediators(tmp_path):
    """The reward's parent `late` joins the prior before `early`, which only the separator has."""
    early = {"values": [0, 1], "p": {1: "0.2 + 0.3 * s + 0.3 * a"}}
    late = {"values": [0, 1, 2], "p": {1: "0.1 + 0.5 * early", 2: 0.2}}
    keys = {"name": "chain", "users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}}
    keys |= {
        "mediators": {"early": early, "late": late},
        "reward": {"mean": "late / 2", "noise": 0.1},
    }
    policy = fairbandit.load_study(keys | {"learn": True}).policy("f-ts-bayes", tau=0.2)
    policy.save(tmp_path / "chain.policy")
    loaded = fairbandit.load_policy(tmp_path / "chain.policy")
    assert loaded.select({"s": 0}) == policy.select({"s": 0})


def test_it_warns_of_a_threshold_that_is_finer_than_its_rows_can_show(caplog):
    """Two means of 2,500 rewards with σ = 0.05 differ with a standard error of 0.0014."""
    keys = {"name": "flat", "users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}}
    keys |= {"reward": {"mean": "0.2 + 0.5 * a", "noise": 0.05}, "learn": True, "sample": 5000}
    study = fairbandit.load_study(keys)
    study.policy("f-ts-bayes", tau=0.0035)
    assert "cannot show a gap" not in caplog.text
    assert study.policy("f-ts-bayes", tau=0.002).select({"s": 0}).certified
    faintest = caplog.text.partition("cannot show a gap below about ")[2].partition(",")[0]
    assert float(faintest) == pytest.approx(2 * 0.00141, abs=0.0001)
