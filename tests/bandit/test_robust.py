"""Robust certificates, on models that the policies have to learn."""

import dataclasses
import math
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest

import fairbandit
from fairbandit.bandit import assumptions
from fairbandit.bandit.factory import PolicyFactory
from fairbandit.bandit.kernel.guards.robust import renew_all
from fairbandit.bandit.kernel.policy import certified_bound
from fairbandit.bandit.kernel.rounds import replay
from fairbandit.bandit.robust import _betting_ends, blank_statistics
from fairbandit.bandit.simulation import Experiment, Simulator
from fairbandit.config.load import load_variants
from fairbandit.studies.pipeline import Stages
from fairbandit.studies.simulation import compile_problem
from random_models import EFFECTS, random_bandit
from reference_model import load

ROBUST = ["f-ts-robust", "f-ucb-mixed-robust"]
OTHERS = ["f-ucb-plus-robust", "f-ucb-careful-robust"]
TRUSTING = ["f-ts-warm", "f-ucb-mixed-warm"]
ADS = {"extends": "job-ads", "learn": True, "ahead": ["senior"], "safe": "none"}
ADS_EDGES = ["male -> appeal", "wording -> appeal", "appeal -> R", "senior -> R", "channel -> R"]


def learning(toy, graph):
    """The keys of a study that learns `toy`, with its graph given, narrowed down, or neither."""
    names = (*toy.users, *toy.mediators, "r")
    edges = [[cause, name] for name in names for cause in toy.parents[name]]
    features = (*toy.users, *toy.arms)
    absent = [[name, "r"] for name in features if name not in toy.parents["r"]]
    told = {"given": {"edges": edges}, "narrowed": {"forbid": absent}, "learned": {}}[graph]
    return {"learn": True, "ahead": ["u"], "graph": told}


def trap_trials(folder, cases, trials):
    """τ lies just below the gaps of arms that users like best, where a guard is most tempted."""
    found = []
    for seed, (effect, noise, graph, rows) in enumerate(cases):
        toy = random_bandit(seed, effect, 2 + seed % 3 // 2, noise)
        study = toy.study(folder, sample=rows, rounds=1000, seed=seed, **learning(toy, graph))
        audit = study.audit()
        audit["far"] = np.maximum(audit.delta_high, -audit.delta_low)
        users, arms = (list(audit.filter(like=role)) for role in ("user_", "arm_"))
        truth = audit.groupby(users + arms, as_index=False)[["mean", "far"]].max()
        liked = truth.far[truth.groupby(users)["mean"].idxmax()]
        taus = [0.97 * liked.median(), 0.97 * liked.max()]
        scores = study.simulate(ROBUST + OTHERS + TRUSTING, trials=trials, thresholds=taus)
        found.append(scores.assign(case=seed, rows=rows))
    return pd.concat(found)


def keeps_its_level(trials):
    """A trial fails if it has a false certificate at either threshold."""
    broken = trials.groupby(["case", "trial"]).false_certificates.max() > 0
    return broken.mean() <= 0.05


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    cases = product(EFFECTS, (0.05, "bernoulli"), ("learned", "given"), (200, 2000, 50_000))
    return trap_trials(tmp_path_factory.mktemp("traps"), cases, trials=1)


@pytest.mark.parametrize("policy", ROBUST + OTHERS)
def test_at_most_one_trial_in_twenty_has_a_false_certificate(policy, traps):
    trials = traps[traps.policy == policy]
    assert keeps_its_level(trials)
    # It does not get there by refusing, and it certifies more, not less, as the rows grow.
    certified = 1 - trials.groupby("rows").fallbacks.mean() / 1000
    assert certified.is_monotonic_increasing
    assert certified[50_000] > 0.3


@pytest.mark.parametrize("policy", TRUSTING)
def test_a_trusting_policy_fails_the_same_test(policy, traps):
    assert not keeps_its_level(traps[traps.policy == policy])


@pytest.mark.slow
def test_on_many_more_models(tmp_path):
    graphs, sizes = ("learned", "narrowed", "given"), (200, 1000, 5000, 50_000)
    trials = trap_trials(tmp_path, [*product(EFFECTS, (0.1, "bernoulli"), graphs, sizes)] * 2, 2)
    kept = {policy: keeps_its_level(rows) for policy, rows in trials.groupby("policy")}
    assert kept == dict.fromkeys(ROBUST + OTHERS, True) | dict.fromkeys(TRUSTING, False)


def stages_of(path):
    return Stages(load_variants(path, {})[0].spec, {})


def held_and_true(stages):
    """(profiles, arms) each: the bounds on |Δ| that the first policy starts with, and the truth."""
    problem = stages.problem
    statistics = (
        PolicyFactory(problem.beliefs).start(stages.spec.policies[0], 0, problem.offline).statistics
    )
    return statistics.certificates[
        np.ix_(statistics.profile_class, statistics.arm_class)
    ], stages.examined[1].gaps


@pytest.mark.slow
@pytest.mark.parametrize("graph", ["learned", "narrowed", "given"])
@pytest.mark.parametrize("control", [None, {"a1": 1, "a2": 0}], ids=["reward", "uplift"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_the_bounds_enclose_the_sharp_range_and_close_in_on_it(effect, control, graph, tmp_path):
    toy, slack = random_bandit(7, effect, groups=3), []
    for rows in 30, 3000, 100_000:
        keys = learning(toy, graph) | {"sample": rows, "control": control}
        toy.study(tmp_path, policies=["f-ts-robust"], **keys)
        held, gaps = held_and_true(stages_of(tmp_path / "toy.yaml"))
        assert (held["upper"] >= gaps.far - 1e-9).all()
        assert (held["lower"] <= gaps.near + 1e-9).all()
        slack.append(np.median(held["upper"] - gaps.far))
    assert slack[2] < slack[1] / 3 < slack[0] / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("noise", "told"), [(0.1, {}), ("bernoulli", {}), (0.1, {"edges": ADS_EDGES})], ids=str
)
def test_all_bounds_hold_together_at_their_level_but_not_when_shrunk(noise, told, tmp_path):
    """α is 0.5 here, since at 0.05 too few samples would fail to show anything."""
    policies = [{"name": "loose", "base": "f-ts-robust", "alpha": 0.5}]
    policies += [policies[0] | {"name": "shrunk", "alpha_c": 0.3}]
    keys = {"reward": {"noise": noise}, "graph": told, "sample": 20_000, "policies": policies}
    load(tmp_path / "ads.yaml", ADS | keys)
    stages, broken = stages_of(tmp_path / "ads.yaml"), np.zeros(2)
    for seed in range(20):
        sampled = Stages(stages.spec.model_copy(update={"seed": seed}), {}).sampled
        problem = compile_problem(stages.spec, sampled, stages.fit.model, stages.separator.names)
        for place, spec in enumerate(stages.spec.policies):
            statistics = PolicyFactory(problem.beliefs).start(spec, 0, problem.offline).statistics
            far = statistics.certificates["upper"][
                np.ix_(statistics.profile_class, statistics.arm_class)
            ]
            broken[place] += (far < stages.examined[1].gaps.far - 1e-9).any()
    assert broken[0] <= 10 < broken[1]


def test_the_bound_of_two_cells_in_closed_form(tmp_path):
    study = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0]}, "learn": True}
    study |= {"reward": {"mean": "0.4 + 0.2 * s", "noise": 0.1}, "sample": 1600}
    load(tmp_path / "two.yaml", study | {"policies": ["f-ts-robust"]})
    stages = stages_of(tmp_path / "two.yaml")
    problem, rho = stages.problem, 1600 / 2 / 8
    rewards = pd.Series(problem.offline.reward).groupby(problem.offline.profile)
    counts, (one, other) = rewards.size(), rewards.mean()
    level = -math.log(0.05 * 0.9 / 2)
    rates = np.sqrt(level * counts) / 0.1
    fixed_sample = (rates * 0.1**2 / 2 / counts).sum() + level / rates.min()
    variance, penalty = ((counts + rho) / counts**2).sum(), np.log1p(counts / rho).sum()
    ellipsoid = 0.1 * math.sqrt(variance * (penalty + 2 * level))
    policy = PolicyFactory(problem.beliefs).start(stages.spec.policies[0], 0, problem.offline)
    assert policy.statistics.certificates["lower"] == pytest.approx(other - one - fixed_sample)
    assert 0.2 < certified_bound(policy, 0, 0) <= other - one + fixed_sample + 1e-12
    renew_all(policy.statistics)
    assert policy.statistics.certificates["lower"] == pytest.approx(other - one - ellipsoid)


@pytest.mark.parametrize("chance", [0.02, 0.3, 0.9])
@pytest.mark.parametrize("bet", [0.2, 5.0])
def test_a_fixed_sample_end_keeps_its_promise_over_every_sample(chance, bet):
    """E exp(θ (μ − U)) ≤ 1, exactly: each sample of ten 0/1 rewards is a cell of its own."""
    samples = np.array(list(product((0.0, 1.0), repeat=10)))
    likelihood = np.where(samples, chance, 1 - chance).prod(axis=1)
    scales, cell = blank_statistics().scales._replace(binary=True), np.tile(np.arange(1024), 10)
    bets, low, high = _betting_ends(scales, cell, samples.T.ravel(), np.full(1024, bet))
    for excess in chance - high, low - chance:
        assert 0.3 < likelihood @ np.exp(10 * bets * excess) <= 1


def test_job_ads_with_its_graph_given(tmp_path):
    load(path := tmp_path / "ads.yaml", ADS | {"graph": {"edges": ADS_EDGES}})
    trials = pd.concat(
        fairbandit.load_study(path, seed=seed).simulate(ROBUST, trials=1) for seed in range(10)
    )
    regret = trials.groupby("policy").fair_regret.mean()
    assert regret["f-ts-robust"] <= 280
    assert regret["f-ucb-mixed-robust"] <= 120
    assert trials[trials.tau >= 0.2].fallbacks.mean() < 5
    assert not trials.false_certificates.any()


def test_it_goes_on_counting_the_mediators(tmp_path):
    """From ten rows, all that it comes to know of P(appeal | user, arm) is from its own rounds."""
    study = load(tmp_path / "ads.yaml", ADS | {"graph": {"edges": ADS_EDGES}, "sample": 10})
    fallbacks = study.history("f-ts-robust", tau=0.3, rounds=3000).fallback
    assert fallbacks[:50].all()
    assert not fallbacks[-1000:].any()


@pytest.mark.parametrize("name", ROBUST)
def test_replayed_on_its_own_rounds_it_chooses_them_again(name, tmp_path):
    load(tmp_path / "ads.yaml", ADS | {"sample": 200, "rounds": 1500, "policies": [name]})
    stages = stages_of(tmp_path / "ads.yaml")
    problem, (spec,) = stages.problem, stages.spec.policies
    simulator = Simulator(problem, stages.examined[1].gaps, Experiment.of(stages.spec, (0.4,)))
    ((draws, played),) = simulator.rounds(spec, 0.4, trial=0)
    policy, chosen = simulator.factory.start(spec, 0.4, problem.offline), np.zeros(1500, np.uint32)
    replay(policy, simulator.policy_stream(spec, 0), draws.profile, played, chosen)
    assert 0 < played["fallback"].sum() < 1500
    assert (chosen == played["arm"]).all()


def test_a_fallback_plays_the_arm_whose_gap_seems_least(tmp_path):
    study = load(tmp_path / "ads.yaml", ADS | {"graph": {"edges": ADS_EDGES}})
    played = study.history("f-ts-robust", tau=0.0, rounds=300)
    assert played.fallback.all()
    assert (played.arm_wording == "0").all()


def test_what_a_learning_policy_is_given_depends_on_the_truth_only_through_the_sample(tmp_path):
    toy = random_bandit(0, "unidentified")
    toy.study(tmp_path, **learning(toy, "learned"))
    stages = stages_of(tmp_path / "toy.yaml")
    truth = stages.sampled.truth
    flat = dataclasses.replace(truth.reward, mean=truth.reward.mean * 0 + 0.5)
    sampled = dataclasses.replace(stages.sampled, truth=dataclasses.replace(truth, reward=flat))
    other = compile_problem(stages.spec, sampled, stages.fit.model, stages.separator.names)
    assert pickle.dumps(other.beliefs) == pickle.dumps(stages.problem.beliefs)


def test_only_the_study_removes_an_edge(tmp_path):
    def structure(**keys):
        load(tmp_path / "ads.yaml", {"extends": "job-ads"} | keys)
        found = stages_of(tmp_path / "ads.yaml").problem.beliefs.assumptions.structure
        return set(found.separator), set(found.row_features), found.effects

    everything, small = {"male", "senior", "wording", "channel"}, {"appeal", "senior", "channel"}
    assert structure(learn=True) == (everything, set(), ("senior",))
    assert structure(learn=True, ahead=["senior"]) == (everything, set(), ())
    forbid = ["male -> R", "wording -> R", "male -> senior"]
    assert structure(learn=True, graph={"forbid": forbid}) == (small, everything, ())
    assert structure(graph={"edges": ADS_EDGES}) == structure() == (small, {"male", "wording"}, ())


def test_a_study_too_large_to_count_still_runs_and_certifies_only_its_safe_arms(monkeypatch):
    monkeypatch.setattr(assumptions, "MOST_CONTEXTS", 10)
    played = fairbandit.load_study("job-ads").history("f-ts-robust", tau=0.5, rounds=200)
    assert (played.arm_wording == "0").all()
    assert not played.fallback.any()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"extends": "job-ads"}, False),
        ({"extends": "job-ads", "learn": True}, True),
        ({"extends": "job-ads", "graph": {"edges": ADS_EDGES}}, True),
        ({"extends": "job-ads", "vary": {"learn": [False, True]}}, True),
        ({"extends": "job-ads", "learn": True, "policies": None}, True),
        ({"extends": "job-ads", "learn": True, "policies": ["f-ts"]}, False),
        ({"extends": "adult-video"}, True),
        ({"extends": "adult-video-biased"}, True),
    ],
    ids=str,
)
def test_a_study_that_learns_runs_them_unless_it_lists_its_own(keys, expected, tmp_path):
    load(tmp_path / "study.yaml", keys)
    for variant in load_variants(tmp_path / "study.yaml", {}):
        assert (
            {*ROBUST, "f-ts-bayes"} <= {policy.name for policy in variant.spec.policies}
        ) == expected
