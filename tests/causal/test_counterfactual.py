from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import fairbandit
from random_models import random_bandit, random_network
from reference_model import least, load, most

NOISE_VALUES = 4


def make_structural(toy, rng):
    """Give each user feature a function of its parents and a noise, and the CPT that follows.

    Returns P(counterfactual profile | profile) for each group, by abduction over all the noise.
    """
    order = sorted(toy.users, key=lambda name: ("usb".index(name[0]), name))
    noise = {name: rng.dirichlet(np.ones(NOISE_VALUES)) for name in order}
    function = {}
    for name in order:
        shape = (*toy.tables[name].shape[:-1], NOISE_VALUES)
        function[name] = rng.integers(toy.sizes[name], size=shape)
        toy.tables[name] = noise[name] @ np.eye(toy.sizes[name])[function[name]]

    def profile(draw, **forced):
        world = {}
        for name, u in zip(order, draw, strict=True):
            value = function[name][(*(world[cause] for cause in toy.parents[name]), u)]
            world[name] = forced.get(name, int(value))
        return tuple(world[name] for name in toy.users)

    joint = defaultdict(lambda: defaultdict(float))
    for draw in product(range(NOISE_VALUES), repeat=len(order)):
        chance = np.prod([noise[name][u] for name, u in zip(order, draw, strict=True)])
        for group in range(toy.sizes["s"]):
            joint[profile(draw), group][profile(draw, s=group)] += chance
    return {
        key: {twin: chance / sum(law.values()) for twin, chance in law.items()}
        for key, law in joint.items()
    }


@pytest.mark.parametrize("effects", [0, 1, 2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_the_true_counterfactual_lies_in_the_sharp_range_and_that_in_theorem_2s(
    seed, effects, tmp_path
):
    toy = random_network(seed, effects)
    counterfactual, mean = make_structural(toy, np.random.default_rng(seed)), cache(toy.mean)
    audit = toy.study(tmp_path, control={"a1": 1, "a2": 0}).audit()

    def gap(user, arm, other):
        twins = counterfactual[user, int(other)].items()
        return sum(chance * mean(twin, arm) for twin, chance in twins) - mean(user, arm)

    for user, arm, row in toy.rows(audit):
        truth = gap(user, arm, row.other)
        ends = [row.theorem2_low, row.delta_low, truth, row.delta_high, row.theorem2_high]
        assert np.diff(ends).min() > -1e-9
        uplift = truth - gap(user, (1, 0), row.other)
        assert row.uplift_delta_low - 1e-9 < uplift < row.uplift_delta_high + 1e-9
    assert not audit.unseen.any()
    if not effects:
        np.testing.assert_allclose(audit.theorem2_low, audit.theorem2_high, atol=1e-12)


def range_over_couplings(toy, user, other, value):
    """The range of E[value(b') | b] over every joint law of (b, b') that has the right margins."""
    own, theirs = toy.twins(user, toy.group(user)), toy.twins(user, other)
    ones, each = np.ones(len(own)), np.eye(len(own))
    margins = np.vstack([np.kron(each, ones), np.kron(ones, each)])
    cost = np.kron([twin == user for twin in own], [value(twin) for twin in theirs]) / own[user]
    totals = [*own.values(), *theirs.values()]
    return [sign * linprog(sign * cost, A_eq=margins, b_eq=totals).fun for sign in (1, -1)]


@pytest.mark.parametrize("seed", range(8))
def test_with_one_effect_the_audit_is_the_linear_programme_over_couplings(seed, tmp_path):
    toy = random_network(seed, effects=1, zeros=0.2)
    for user, arm, row in toy.rows(toy.network_study(tmp_path).audit().sample(15, random_state=0)):
        ends = range_over_couplings(toy, user, int(row.other), lambda x, a=arm: toy.mean(x, a))
        assert [row.mean + row.delta_low, row.mean + row.delta_high] == pytest.approx(ends)


@pytest.mark.parametrize("seed", range(3))
def test_with_several_effects_the_ends_are_the_greedy_fill_and_the_extreme_twins(seed, tmp_path):
    toy = random_network(seed, effects=2)
    mean = cache(toy.mean)
    for user, arm, row in toy.rows(toy.study(tmp_path).audit()):
        caps = toy.caps(user, int(row.other))
        gaps = {twin: mean(twin, arm) - mean(user, arm) for twin in caps}
        expected = least(gaps, caps), most(gaps, caps), min(gaps.values()), max(gaps.values())
        found = row.delta_low, row.delta_high, row.theorem2_low, row.theorem2_high
        assert found == pytest.approx(expected)


def test_the_uplift_range_is_sharp_too(tmp_path):
    toy, control = random_bandit(0, "unidentified", groups=3), (0, 1)
    audit = toy.study(tmp_path, control={"a1": 0, "a2": 1}).audit()
    for user, arm, row in toy.rows(audit.sample(30, random_state=0)):

        def uplift(profile, arm=arm):
            return toy.mean(profile, arm) - toy.mean(profile, control)

        ends = np.array(range_over_couplings(toy, user, int(row.other), uplift)) - uplift(user)
        assert [row.uplift_delta_low, row.uplift_delta_high] == pytest.approx(ends, abs=1e-9)


@pytest.mark.parametrize(("role", "widest"), [("mediators", 0.3), ("users", 0.6)])
def test_an_effect_through_z_alone_is_not_zero(role, widest, tmp_path):
    """The paper's Theorem 2 weights by the factual P(z | x, a), and so finds 0 for S → Z → R."""
    content = {"users": {"s": [0, 1]}, "sensitive": "s", "arms": {"a": [0, 1]}, "mediators": {}}
    content[role]["z"] = {"values": [0, 1], "p": {1: "0.2 + 0.5 * s"}}
    audit = load(tmp_path / "z.yaml", content | {"reward": {"mean": "0.6 * z", "noise": 0}}).audit()
    assert [audit.theorem2_low.min(), audit.theorem2_high.max()] == pytest.approx([-widest, widest])
    first = audit[audit.user_s == "0"]
    assert np.average(first.delta_low, weights=first.share) <= 0.3 + 1e-9
    assert np.average(first.delta_high, weights=first.share) >= 0.3 - 1e-9


@pytest.fixture
def no_old_women(tmp_path):
    people = ["0,0", "1,0", "1,1"] * 100
    (tmp_path / "people.csv").write_text("\n".join(["male,old", *people]))
    (tmp_path / "items.csv").write_text("long\n0\n1\n")
    content = {
        "user_table": "people.csv",
        "item_table": "items.csv",
        "users": ["male", "old"],
        "sensitive": "male",
        "ahead": ["old"],
        "arms": ["long"],
        "reward": {"mean": "0.3 + 0.1 * male + 0.2 * old", "noise": 0.1, "range": [-1, 2]},
        "sample": 200,
        "online": 100,
    }
    return load(tmp_path / "gaps.yaml", content)


def test_a_twin_never_seen_gets_the_full_range_and_a_flag(no_old_women):
    audit = no_old_women.audit().query("arm_long == '0'")
    assert audit[["user_male", "user_old", "unseen"]].to_numpy().tolist() == [
        ["0", "0", False],
        ["1", "0", False],
        ["1", "1", True],
    ]
    ends = [[0.1, 0.1], [-0.1, -0.1], [-1 - 0.6, 2 - 0.6]]
    np.testing.assert_allclose(audit[["delta_low", "delta_high"]], ends)


@pytest.mark.parametrize("policy", ["f-ucb-warm", "f-ts-warm", "f-ts-joint-warm"])
def test_no_guard_certifies_against_a_twin_never_seen(policy, no_old_women):
    choice = no_old_women.policy(policy, tau=1.2).select({"male": 1, "old": 1})
    assert choice.fallback
    assert choice.bound >= 1.6


def test_emails_gaps_and_best_arm():
    audit = fairbandit.load_study("email-campaign").audit()
    np.testing.assert_allclose(audit.delta_low, audit.delta_high)
    gaps = audit.delta_high.abs().groupby([audit.user_X2, audit.user_X3])
    for end in (gaps.min(), gaps.max()):
        assert list(end) == pytest.approx([0.004375, 0.002917, 0.007292, 0.005833], abs=5e-7)
    best = audit.loc[audit.groupby(["user_X1", "user_X2", "user_X3"])["mean"].idxmax()]
    assert set(map(tuple, best.filter(like="arm_").to_numpy())) == {("1", "1", "3")}
    assert [best["mean"].min(), best["mean"].max()] == pytest.approx([0.6409, 0.6482], abs=5e-5)


def test_the_gap_of_a_job_ad_grows_with_its_wording_and_favours_men():
    audit = fairbandit.load_study("job-ads").audit()
    expected = 0.12 * audit.arm_wording.astype(int) * np.where(audit.other == "1", 1, -1)
    assert len(audit) == 4 * 15
    np.testing.assert_allclose(audit.delta_low, expected, atol=1e-12)
    np.testing.assert_allclose(audit.delta_high, expected, atol=1e-12)


def test_in_a_log_a_cell_never_seen_gets_the_full_range_and_a_flag(tmp_path):
    """No man was shown ad 1."""
    rows = [f"{cell},{reward}" for cell in ("0,0", "0,1", "1,0") for reward in (0, 1)] * 200
    (tmp_path / "log.csv").write_text("\n".join(["male,ad,click", *rows]))
    roles = {"users": ["male"], "sensitive": "male", "arms": ["ad"], "reward": "click"}
    audit = load(tmp_path / "log.yaml", {"log": "log.csv", **roles}).audit()
    assert list(audit.unseen) == list(audit.arm_ad == "1")
    np.testing.assert_allclose(audit.delta_high - audit.delta_low, audit.unseen, atol=1e-12)
