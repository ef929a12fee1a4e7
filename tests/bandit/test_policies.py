"""Each compiled policy, followed round by round by the plain equations."""

from collections import Counter

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.stats import binomtest, chisquare

import fairbandit
from fairbandit.catalogue import BUILT_IN
from fairbandit.config.load import load_variants
from fairbandit.randomness import stream
from fairbandit.studies.pipeline import Stages
from random_models import EFFECTS, random_bandit, random_network
from reference_model import codes, load
from reference_policy import POLICIES, Reference, robbins_interval

ROUNDS = 120
GUARDED = [name for name, choices in POLICIES.items() if "guard" in choices]
TIGHT = [name for name in GUARDED if name != "f-ucb"]


def labels(names, values):
    return dict(zip(names, values, strict=True))


def warm_up(reference, folder):
    toy = reference.toy
    drawn = Stages(load_variants(folder / "toy.yaml", {})[0].spec, {}).sampled
    rows = drawn.offline.codes(drawn.space, toy.users + toy.arms + toy.mediators).tolist()
    for row, reward in zip(rows, drawn.offline.reward, strict=True):
        reference.update(toy.world(tuple(row)), reward)


def follow(
    folder, toy, base, tau=0.15, *, safe=None, control=None, warm=False, span=(0, 1), **options
):
    """Check a trial, simulated and stepped by hand. Returns the reference's decisions."""
    keys = {"sample": 1500, "safe": safe, "control": control and labels(toy.arms, control)}
    if isinstance(safe, dict):
        keys["safe"] = [{"arm": labels(toy.arms, a), "bound": bound} for a, bound in safe.items()]
    study, entry = (
        toy.study(folder, span, **keys),
        {"name": "mine", "base": base, "warm": warm} | options,
    )
    history, policy = study.history(entry, tau=tau, rounds=ROUNDS), study.policy(entry, tau=tau)
    reference = Reference(toy, base, tau, safe, control, span, **options)
    if warm:
        warm_up(reference, folder)
    rng, decisions = stream(0, "toy", 0, "trial", 0, "policy", "mine"), []
    observed = [name for name in toy.mediators if f"mediator_{name}" in history]
    outcomes = [labels(observed, values) for values in codes(history, "mediator", observed)]
    for (user, arm, row), outcome in zip(toy.rows(history), outcomes, strict=True):
        decisions.append(expected := reference.decide(user, rng))
        choice = policy.select(labels(toy.users, user))
        assert arm in expected.arms, f"round {row.Index}"
        assert choice.arm == labels(toy.arms, map(str, arm))
        assert row.fallback == choice.fallback == expected.fallback
        assert choice.certified == (bool(reference.guard) and not expected.fallback)
        if reference.guard:
            assert choice.arm_bound == pytest.approx(expected.bounds[arm], abs=1e-8)
        if expected.mixture:
            assert choice.bound == pytest.approx(tau)
        elif reference.guard == "mixing" and choice.certified:
            assert choice.bound <= tau + 1e-9
        else:
            assert choice.bound == choice.arm_bound
        policy.update(labels(toy.users, user), choice.arm, row.reward, outcome)
        reference.update(toy.world(user, arm) | outcome, row.reward)
    return decisions


def test_every_built_in_policy_has_a_reference():
    """But for `f-ucb-careful`, whose choice of what to explore is a heuristic."""
    assert set(BUILT_IN) == {*POLICIES, "f-ucb-careful", "f-ts-bayes", "f-ts-mixed-bayes"}


@pytest.mark.parametrize(("groups", "noise"), [(2, 0.05), (3, "bernoulli")])
@pytest.mark.parametrize("base", POLICIES)
def test_a_policy_follows_its_equations(base, groups, noise, tmp_path):
    follow(tmp_path, random_bandit(1, "mediated", groups, noise), base)


@pytest.mark.parametrize(
    "base", [name for name in POLICIES if name not in ("uniform", "f-ts-joint")]
)
def test_with_the_other_kind_of_interval(base, tmp_path):
    other = "paper" if "intervals" in POLICIES[base] else "calibrated"
    follow(tmp_path, random_bandit(2, "direct"), base, intervals=other)


@pytest.mark.parametrize(
    ("base", "options"),
    [
        ("d-ucb", {"delta": 0.3}),
        ("c-ucb", {"alpha_r": 0.1}),
        ("linucb", {"alpha_r": 0.3}),
        ("fair-linucb", {"warm": True}),
        ("ucb-context", {"warm": True}),
        ("d-ts", {"alpha_r": 3}),
        ("f-ucb-tight", {"delta": 0.01, "alpha_r": 2, "alpha_c": 0.1}),
        ("f-ucb-plus", {"alpha": 0.4, "noise": 0.2}),
        ("f-ucb-plus", {"cells": "parents"}),
        ("f-ucb-plus", {"cells": "context", "warm": True}),
        ("f-ucb-mixed", {"alpha_r": 5, "alpha_c": 2}),
        ("f-ucb-mixed", {"joint": True}),
        ("f-ts-joint", {"alpha_c": 0.3, "alpha": 0.2}),
    ],
    ids=str,
)
def test_with_options(base, options, tmp_path):
    follow(tmp_path, random_bandit(3, "mediated", groups=3), base, **options)


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("base", GUARDED)
def test_a_warm_guard_that_binds(base, effect, tmp_path):
    scale = 1 if "intervals" in POLICIES[base] else 0.05  # The paper's are too wide to certify.
    toy = random_bandit(4, effect, groups=3)
    decisions = follow(tmp_path, toy, base, 0.12, warm=True, alpha_c=scale)
    bounds = [decision.bounds.values() for decision in decisions]
    assert any(min(round_) < 0.12 < max(round_) for round_ in bounds)


@pytest.mark.parametrize("base", GUARDED)
def test_with_a_uniform_safe_policy(base, tmp_path):
    decisions = follow(tmp_path, random_bandit(5, "direct"), base, safe="uniform")
    assert decisions[0].fallback


@pytest.mark.parametrize("base", GUARDED)
def test_with_safe_arms(base, tmp_path):
    safe = {(0, 0): 0.1, (2, 1): 0.02, (1, 1): 0.4}
    decisions = follow(tmp_path, random_bandit(6, "direct"), base, safe=safe)
    assert not any(decision.fallback for decision in decisions)
    assert any(decision.mixture for decision in decisions) == (base == "f-ucb-mixed")


@pytest.mark.parametrize("effect", ["direct", "unidentified"])
@pytest.mark.parametrize("base", TIGHT)
def test_with_a_control_arm(base, effect, tmp_path):
    decisions = follow(tmp_path, random_bandit(7, effect), base, 0.08, control=(1, 0))
    assert {decision.bounds[1, 0] for decision in decisions} == {0}


@pytest.mark.parametrize(("tau", "arm"), [(0.1, "1"), (0.45, "1"), (0.6, "2")])
def test_a_fallback_passes_over_an_arm_proven_unfair(tau, arm, tmp_path):
    """Arm 2 is the best, with a gap of 0.5. Arm 1 comes next, and nothing is known of its gap."""
    content = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1, 2]}}
    content["reward"] = {"mean": "0.1 * a * s", "noise": 0.01}
    policy = load(tmp_path / "proof.yaml", content).policy("f-ucb-plus", tau=tau)
    for s, a, reward in [(1, 0, 0.7), (1, 1, 0.8), (1, 2, 0.9), (0, 2, 0.4)] * 20:
        policy.update({"s": s}, {"a": a}, reward)
    choice = policy.select({"s": 1})
    assert (choice.arm["a"], choice.fallback) == (arm, tau < 0.5)


@pytest.mark.parametrize("base", ["f-ucb-plus", "f-ts-joint", "f-ucb-mixed"])
def test_when_every_arm_is_proven_unfair_the_least_unfair_is_played(base, tmp_path):
    decisions = follow(tmp_path, random_bandit(8, "direct"), base, 0.0, warm=True, alpha_c=0.01)
    assert all(d.fallback and d.arms == {min(d.bounds, key=d.bounds.get)} for d in decisions)


@pytest.mark.parametrize("base", ["f-ucb-tight", "f-ts-joint", "f-ucb-mixed"])
def test_with_a_declared_range(base, tmp_path):
    toy = random_bandit(9, "direct")
    toy.tables["r"] = 4 * toy.tables["r"] - 2
    follow(tmp_path, toy, base, 1.0, span=(-2, 3))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(45))
def test_on_any_graph_with_impossible_values(seed, tmp_path):
    toy, base = random_network(seed, [None, 1, 2][seed // 15], zeros=0.3), list(POLICIES)[seed % 15]
    follow(tmp_path, toy, base, 0.2, alpha_c=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 160))
def test_random_combinations(seed, tmp_path):
    rng = np.random.default_rng(seed)

    def any_of(*options):
        return options[rng.integers(len(options))]

    follow(
        tmp_path,
        random_bandit(seed, any_of(*EFFECTS), any_of(2, 3), any_of(0, 0.05, "bernoulli")),
        any_of(*GUARDED),
        any_of(0.0, 0.03, 0.1, 0.3),
        safe=any_of(None, "uniform", {(1, 1): 0.03}),
        control=any_of(None, None, (0, 1)),
        warm=any_of(False, True),
        alpha_c=any_of(1, 0.1),
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_mixture_is_that_of_a_linear_programme(seed, tmp_path):
    toy, entry = random_bandit(seed, "mediated", groups=3), "f-ucb-mixed-warm"
    study, reference = toy.study(tmp_path, sample=60), Reference(toy, "f-ucb-mixed")
    warm_up(reference, tmp_path)
    mixtures = 0
    for user in reference.users:
        index = np.array(list(reference.indices(user).values()))
        far, near = np.array([reference.certificate(user, arm) for arm in reference.arms]).T
        tau = (far.min() + far[index.argmax()]) / 2
        shares = [(0, float(end <= tau)) for end in near]
        best = linprog(-index, [far], [tau], [np.ones(len(far))], [1], shares).x
        policy = study.policy(entry, tau=tau)
        drawn = Counter(
            tuple(map(int, policy.select(labels(toy.users, user)).arm.values())) for _ in range(150)
        )
        for arm, share in zip(reference.arms, best.clip(0, 1), strict=True):
            assert binomtest(drawn[arm], 150, share).pvalue > 1e-4
        mixtures += len(drawn) == 2
    assert mixtures


@pytest.mark.parametrize(
    ("name", "tau", "tied"),
    [
        ("uniform", None, 15),
        ("ucb", None, 15),
        ("d-ts", None, 15),
        ("f-ucb", 0.1, 3),
        ("f-ucb-plus", 0.1, 3),
        ("f-ts", 0.35, 9),
        ("f-ucb-mixed", 0.35, 9),
    ],
)
def test_ties_are_broken_uniformly(name, tau, tied):
    """Before any data a job ad's gap is at most 0.16 for each step of wording."""
    policy = fairbandit.load_study("job-ads").policy(name, tau=tau)
    drawn = Counter(str(policy.select({"male": 0, "senior": 1}).arm) for _ in range(60 * tied))
    assert len(drawn) == tied
    assert chisquare(list(drawn.values())).pvalue > 0.001


def test_ties_are_uniform_over_arms_even_if_some_arms_are_alike(tmp_path):
    content = {
        "users": {"s": [0, 1]},
        "sensitive": "s",
        "arms": {"a": [0, 1, 2, 3]},
        "mediators": {"m": {"values": [0, 1], "p": {1: "0.2 + 0.5 * (a == 2)"}}},
        "reward": {"mean": "m", "noise": 0.1},
    }
    policy = load(tmp_path / "alike.yaml", content).policy("d-ucb")
    drawn = Counter(policy.select({"s": 0}).arm["a"] for _ in range(400))
    assert chisquare([drawn[arm] for arm in "0123"]).pvalue > 0.001


@pytest.mark.parametrize(
    ("wins", "count"), [(0, 1), (1, 1), (1, 2), (0, 500), (3, 2000), (250, 500), (499, 500), (9, 9)]
)
@pytest.mark.parametrize("alpha", [1e-6, 0.05, 0.9])
def test_the_interval_of_a_rate_is_that_of_a_root_finder(wins, count, alpha, tmp_path):
    """A twin's cell is unseen, so the bound is the distance from one end to the range's other."""
    content = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0]}}
    content["reward"] = {"mean": "0.5 * s", "noise": "bernoulli"}
    entry = {"name": "mine", "base": "f-ucb-plus", "alpha": alpha}
    policy = load(tmp_path / "rate.yaml", content).policy(entry, tau=0.1)
    for round_ in range(count):
        policy.update({"s": 0}, {"a": 0}, round_ < wins)
    low, high = robbins_interval(wins, count, 2 / alpha)
    assert policy.select({"s": 0}).bound == pytest.approx(max(high, 1 - low), abs=1e-8)
    for _ in range(50):  # With the twin's rate near 0, what counts is mostly the upper end.
        policy.update({"s": 1}, {"a": 0}, 0)
    expected = max(high, robbins_interval(0, 50, 2 / alpha)[1] - low)
    assert policy.select({"s": 0}).bound == pytest.approx(expected, abs=1e-8)
