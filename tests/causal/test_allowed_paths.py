"""The path-specific gap, against brute force over structural equations."""

import itertools
import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import fairbandit
from commands import fairbandit as run
from fairbandit import FairbanditError
from fairbandit.io.bif import format_bif
from fairbandit.studies.learning import as_network

SIDES = 4  # Each variable has a fair die of its own, and is a function of that and its causes.
USERS, MEDIATORS = ["c", "s", "b", "d"], ["l", "m", "n"]


class Equations:
    """A random structural causal model, and the study that has only its probabilities."""

    def __init__(self, seed, users=USERS):
        rng, self.users = np.random.default_rng(seed), users
        self.size = dict.fromkeys([*users, "a", *MEDIATORS], 2) | {"s": 2 + seed % 2}
        order = [*users, "a", *MEDIATORS, "R"]
        self.causes = {
            name: [x for x in order[:at] if name != "a" and rng.random() < 0.45 + 0.2 * (x == "s")]
            for at, name in enumerate(order)
        }
        self.equation = {}  # By the causes' values, and then by the die.
        for name in (*users, *MEDIATORS):
            shape, size = [self.size[x] for x in self.causes[name]], self.size[name]
            faces = rng.integers(size, size=(*shape, SIDES))
            faces[..., :size] = range(size)  # So that every profile occurs.
            self.equation[name] = rng.permuted(faces, axis=-1)
        self.mean = rng.random([self.size[x] for x in self.causes["R"]]).round(3)
        options = [name for name in (*users, *MEDIATORS) if name not in "cs"]
        self.allowed = [str(x) for x in rng.choice(options, rng.integers(1, 3), replace=False)]

    def study(self, **keys):
        def feature(name):
            values, faces = range(self.size[name]), self.equation[name]
            rows = [
                [*given, *(float(np.mean(faces[given] == value)) for value in values)]
                for given in np.ndindex(faces.shape[:-1])
            ]
            law = {"given": self.causes[name], "table": rows}
            return {"values": [*values]} | (law if self.causes[name] else {"p": rows[0]})

        terms = [
            " * ".join([str(self.mean[at]), *map("({} == {})".format, self.causes["R"], at)])
            for at in np.ndindex(self.mean.shape)
        ]
        study = {"name": "drawn", "sensitive": "s", "arms": {"a": [0, 1]}, "allowed": self.allowed}
        study |= {"users": {name: feature(name) for name in self.users}}
        study |= {"mediators": {name: feature(name) for name in MEDIATORS}}
        return fairbandit.load_study(
            study | {"reward": {"mean": " + ".join(terms), "noise": 0}} | keys
        )

    def solve(self, set_to):
        """Every variable, and the mean reward, for every throw of the dice."""
        dice, values = np.indices([SIDES] * len(self.equation)).reshape(len(self.equation), -1), {}
        values["a"] = set_to["a"]
        for die, (name, faces) in zip(dice, self.equation.items(), strict=True):
            natural = faces[(*(values[x] for x in self.causes[name]), die)]
            values[name] = np.broadcast_to(set_to.get(name, natural), die.shape)
        return values | {"R": self.mean[tuple(values[x] for x in self.causes["R"])] + 0 * dice[0]}

    def gaps(self):
        """By profile, arm and other group. The allowed variables keep their real values."""
        found = {}
        for arm, other in itertools.product(range(2), range(self.size["s"])):
            real = self.solve({"a": arm})
            twin = self.solve({"a": arm, "s": other} | {name: real[name] for name in self.allowed})
            by_profile = pd.Series(twin["R"] - real["R"]).groupby([real[x] for x in self.users])
            found |= {(*profile, arm, other): gap for profile, gap in by_profile.mean().items()}
        return found

    def witnesses(self):
        """By the definition, from every path."""
        graph = nx.DiGraph((x, name) for name, causes in self.causes.items() for x in causes)
        graph.add_nodes_from(self.causes)

        def within(target):
            paths = (path[1:-1] for path in nx.all_simple_paths(graph, "s", target))
            return {name for path in paths if set(path).isdisjoint(self.allowed) for name in path}

        return within("R") & {x for name in self.allowed if name in MEDIATORS for x in within(name)}


def audited(equations):
    rows = equations.study().audit()
    keys = [*(f"user_{name}" for name in equations.users), "arm_a", "other"]
    truth = equations.gaps()
    return rows.assign(truth=[truth[tuple(key)] for key in rows[keys].astype(int).values])


def test_the_audit_holds_the_gap_of_the_structural_equations_or_names_a_recanting_witness():
    exact = ranged = refused = 0
    for seed in range(45):
        equations = Equations(seed)
        if witnesses := equations.witnesses():
            with pytest.raises(FairbanditError, match="recanting witness") as refusal:
                equations.study().audit()
            assert re.search(r"'(\w)' is an effect of 's'", str(refusal.value))[1] in witnesses
            refused += 1
            continue
        rows = audited(equations)
        assert (rows.delta_low <= rows.truth + 1e-9).all(), seed
        assert (rows.delta_high >= rows.truth - 1e-9).all(), seed
        is_exact = np.allclose(rows.delta_low, rows.delta_high)
        exact += is_exact and rows.truth.abs().max() > 0.01
        ranged += not is_exact
    assert min(exact, ranged, refused) >= 5


def identified(count):
    """Models in which S has no effect among the user features, so that each gap is one number."""
    drawn = (Equations(seed, ["c", "s"]) for seed in itertools.count())
    return itertools.islice((model for model in drawn if not model.witnesses()), count)


def test_with_only_mediators_allowed_the_audit_is_exact():
    for equations in identified(15):
        rows = audited(equations)
        np.testing.assert_allclose(rows.delta_low, rows.truth, atol=1e-9)
        np.testing.assert_allclose(rows.delta_high, rows.truth, atol=1e-9)


@pytest.mark.parametrize("cells", ["separator", "parents"])
def test_a_guard_with_rewards_free_of_noise_bounds_that_same_gap(cells):
    """Its bound can only be above the gap, and closes in on it as the data grows."""
    spec = {"name": "mine", "base": "f-ts-warm", "cells": cells}
    for equations in identified(10):
        policy = equations.study(sample=100_000).policy(spec, tau=1)
        truth, groups = equations.gaps(), range(equations.size["s"])
        for c, s, arm in itertools.product(range(2), groups, range(2)):
            bound = policy.select({"c": c, "s": s}, available=[{"a": arm}]).bound
            gap = max(abs(truth[c, s, arm, other]) for other in groups)
            assert gap - 1e-9 <= bound <= gap + 0.05


def bayesian_bounds(study):
    """Each profile and arm's bound, and the most that the audit says its gap can be."""
    rows, policy = study.audit(), study.policy("f-ts-bayes", tau=1)
    users = list(rows.filter(like="user_"))
    rows["far"] = rows[["delta_low", "delta_high"]].abs().max(axis=1)
    for (*user, arm), far in rows.groupby([*users, "arm_a"], observed=True).far.max().items():
        user = {name.removeprefix("user_"): value for name, value in zip(users, user, strict=True)}
        yield policy.select(user, available=[{"a": arm}]).bound, far


@pytest.mark.parametrize("users", [["c", "s"], USERS], ids=["exact", "ranged"])
def test_a_bayesian_guard_closes_in_on_the_audits_gap(users):
    drawn = (Equations(seed, users) for seed in itertools.count())
    wanted = (e for e in drawn if set(e.allowed) & set(MEDIATORS) and not e.witnesses())
    for equations in itertools.islice(wanted, 12):
        for bound, far in bayesian_bounds(equations.study(sample=200_000)):
            assert far - 0.005 <= bound <= far + 0.08


ADS = {"name": "ads", "extends": "job-ads", "thresholds": [0.1], "trials": 2, "rounds": 2000}
# Men get 0.04 more for each step of wording directly, and 0.12 more through its appeal.
BOTH = ADS | {"allowed": ["appeal"], "safe": []}
BOTH["reward"] = {"mean": "0.75 * appeal + 0.04 * male * wording", "noise": 0.1}


def test_in_job_ads_every_gap_runs_through_the_appeal():
    study = fairbandit.load_study(ADS | {"allowed": ["appeal"]})
    assert not study.audit()[["delta_low", "delta_high"]].abs().gt(1e-12).any(axis=None)
    scores = study.simulate(["uniform", "d-ts", "f-ts"]).groupby("policy").mean()
    assert not scores[["unfair", "fallbacks"]].any(axis=None)
    assert scores.regret["f-ts"] < 40  # With no path allowed, it would give up about 350.
    assert scores.policy_gap["uniform"] < 0.02  # The whole gap is 0.24.


class Strongest:
    def __init__(self, arms):
        self.arm = arms[-1]

    def select(self, user):
        return self.arm

    def update(self, user, arm, reward, mediators):
        pass


def test_the_scores_count_only_the_direct_path():
    still = BOTH | {"reward": BOTH["reward"] | {"noise": 0}, "thresholds": [0.1, 0.2]}
    scores = (
        fairbandit.load_study(still).simulate([Strongest]).groupby("tau").mean(numeric_only=True)
    )
    assert list(scores.unfair) == [2000, 0]
    assert list(scores.policy_gap) == pytest.approx([0.16, 0.16])
    # Two draws of the appeal differ with the chance 2 p (1 − p), at the user's own p: 0.21 or 0.85.
    assert scores.realised_gap[0.2] / 2000 == pytest.approx(0.21 * 0.79 + 0.85 * 0.15, abs=0.03)


def test_the_policy_gap_averages_over_each_groups_real_users():
    """In each group 9% of users have both a job and a lead. A mix of the two groups has 81%."""
    keys = {"name": "pay", "sensitive": "s", "arms": {"a": [0, 1]}, "allowed": ["job", "lead"]}
    keys["users"] = {"s": [0, 1], "job": {"values": [0, 1], "p": {1: "0.1 + 0.8 * s"}}}
    keys["mediators"] = {"lead": {"values": [0, 1], "p": {1: "0.9 - 0.8 * s"}}}
    keys["reward"] = {"mean": "s * job * lead", "noise": 0}
    scores = fairbandit.load_study(keys).simulate(["uniform"], trials=1, thresholds=[0.1])
    assert scores.policy_gap[0] == pytest.approx(0.09, abs=0.02)


def test_a_class_of_ones_own_gets_the_twins_chances_by_the_allowed_paths():
    gaps = []

    class Reader(Strongest):
        def __init__(self, arms, beliefs):
            super().__init__(arms)
            (twin,) = beliefs.twins(user := {"male": 0, "senior": 0})
            means = np.zeros(beliefs.cells)
            for male, appeal in itertools.product(range(2), repeat=2):
                cell = beliefs.cell(user | {"male": male}, self.arm, {"appeal": appeal})
                means[cell] = 0.75 * appeal + 0.16 * male
            gaps.append((beliefs.chances(twin) - beliefs.chances(user))[-1] @ means)

    fairbandit.load_study(BOTH).simulate([Reader], trials=1, rounds=1)
    assert gaps == pytest.approx([0.16])


@pytest.mark.parametrize("name", ["f-ts-warm", "f-ts-bayes"])
def test_a_saved_policy_keeps_the_allowed_paths(name, tmp_path):
    policy = fairbandit.load_study(BOTH).policy(name, tau=0.15)
    policy.save(tmp_path / "ads.policy")
    loaded, man = fairbandit.load_policy(tmp_path / "ads.policy"), {"male": 1, "senior": 0}
    choice = loaded.select(man)
    assert choice == policy.select(man)
    assert choice.certified
    assert choice.arm["wording"] in ("2", "3")  # By the whole gap, only wording 0 is fair.
    assert "a gap through 'appeal' is allowed" in choice.rests_on


@pytest.mark.parametrize("name", ["linucb", "d-ts", "f-ts-warm", "f-ts-bayes", "f-ts-mixed-bayes"])
def test_batches_keep_the_allowed_paths(name):
    policy = fairbandit.load_study(BOTH).policy(name, tau=0.15)
    users = pd.DataFrame({"male": [0, 1] * 50, "senior": 0})
    rows = users.join(policy.assign(users))
    if name.startswith("f-"):
        men = rows[rows.certified & (rows.male == 1)]
        assert men.arm_wording.mode()[0] in ("2", "3")  # A mixture may also draw a milder one.
    np.testing.assert_allclose(policy.action_probabilities(users).sum(axis=1), 1)
    policy.learn(rows.assign(appeal=1, reward=0.8))


@pytest.mark.parametrize("policy", ["f-ts-warm", "f-ts-robust", "f-ts-bayes"])
def test_every_guard_on_a_learned_model_holds_an_allowed_user_feature_fixed(policy):
    keys = {"name": "pay", "sensitive": "s", "arms": {"a": [0, 1]}, "learn": True, "sample": 20_000}
    keys["users"] = {"s": [0, 1], "job": {"values": [0, 1], "p": {1: "0.2 + 0.6 * s"}}}
    keys["reward"] = {"mean": "0.5 * job + a * (0.1 + 0.3 * s)", "noise": 0.1}

    def scores(**more):
        study = fairbandit.load_study(keys | more, trials=1, rounds=500, thresholds=[0.1])
        return study.simulate([policy]).iloc[0]

    assert scores().fallbacks > 200
    assert list(scores(allowed=["job"])[["fallbacks", "unfair"]]) == [0, 0]


def test_a_robust_guard_does_not_read_a_twins_chances_off_users_who_share_a_later_feature():
    """Among those with a job, both groups nearly all have a degree. Yet had such a woman been a
    man, with her job kept, she might well have had none."""
    keys = {
        "name": "pay",
        "sensitive": "s",
        "arms": {"a": [0, 1]},
        "learn": True,
        "sample": 200_000,
    }
    keys["users"] = {
        "s": [0, 1],
        "degree": {"values": [0, 1], "p": {1: "0.9 - 0.5 * s"}},
        "job": {"values": [0, 1], "p": {1: "0.01 + 0.9 * degree"}},
    }
    keys |= {"reward": {"mean": "0.6 * degree + 0.1 * a", "noise": 0.1}, "allowed": ["job"]}
    study = fairbandit.load_study(keys)
    hers = study.audit().query("user_s == '0' and user_degree == '1' and user_job == '1'")
    assert list(hers.delta_high) == pytest.approx([-0.6 * 5 / 9] * 2)
    for name in ("f-ts-robust", "f-ts-warm"):
        assert not study.policy(name, tau=0.2).select({"s": 0, "degree": 1, "job": 1}).certified


def test_in_adult_video_every_gap_runs_through_income():
    rows = fairbandit.load_study(
        {"name": "a", "extends": "adult-video", "allowed": "income"}
    ).audit()
    assert not rows[["delta_low", "delta_high"]].abs().gt(1e-12).any(axis=None)


def test_a_logs_fitted_model_leaves_the_allowed_feature_as_it_is():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"s": rng.integers(2, size=8000), "a": rng.integers(2, size=8000)})
    log["job"] = 1 * (rng.random(8000) < 0.2 + 0.6 * log.s)
    log["pay"] = 0.5 * log.job + 0.1 * log.s + rng.normal(0, 0.1, 8000)
    keys = {"log": log, "users": ["s", "job"], "sensitive": "s", "arms": ["a"], "reward": "pay"}
    rows = fairbandit.load_study(keys | {"name": "pay", "allowed": ["job"]}).audit()
    np.testing.assert_allclose(rows[["delta_low", "delta_high"]].abs(), 0.1, atol=0.02)


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        ("f-ts-robust", "does not trust the graph"),
        ({"name": "mine", "base": "f-ts", "cells": "context"}, "does not learn what the mediator"),
    ],
)
def test_a_guard_that_cannot_allow_a_mediator_says_why(policy, reason):
    with pytest.raises(FairbanditError, match=f"mediator 'appeal', since .*{reason}"):
        fairbandit.load_study(BOTH, policies=[policy])


@pytest.mark.parametrize(
    ("more", "robust"),
    [
        ({"allowed": "m1"}, False),
        ({"allowed": "x1"}, True),
        ({"vary": {"allowed": [[], ["m1"]]}}, False),
    ],
)
def test_only_the_robust_guards_stop_being_defaults_if_a_study_allows_a_mediator(more, robust):
    keys = {"name": "drawn", "random": {"users": 2, "mediators": 1}, "learn": True}
    policies = {p.name for p in fairbandit.load_study(keys | more)._spec().policies}
    assert ("f-ts-robust" in policies) == robust
    assert "f-ts-bayes" in policies


def test_a_network_allows_any_of_its_mediators_and_refuses_another_name(tmp_path):
    (path := tmp_path / "ads.bif").write_text(
        format_bif(as_network(fairbandit.load_study(BOTH)._stages.fit.model), "ads")
    )
    keys = {"name": "ads", "network": str(path), "users": ["male"], "sensitive": "male"}
    keys |= {"arms": ["wording"], "reward": {"name": "R", "success": "1"}}
    rows = fairbandit.load_study(keys | {"allowed": ["appeal"]}).audit()
    assert rows.delta_high.max() == pytest.approx(0.16)
    with pytest.raises(FairbanditError, match=r"'apeal' is neither .* 'appeal'"):
        fairbandit.load_study(keys | {"allowed": ["apeal"]}).audit()


@pytest.mark.parametrize(("first", "second"), [("b", "d"), ("d", "b")])
def test_a_table_of_users_follows_the_studys_edges_whichever_feature_comes_first(first, second):
    """The table holds the exact shares of a written model, whose audit must then be the same."""
    users = {"s": [0, 1], first: {"values": [0, 1], "p": {1: "0.25 + 0.5 * s"}}}
    users[second] = {"values": [0, 1], "p": {1: f"0.125 + 0.5 * {first} + 0.25 * s"}}
    keys = {"name": "t", "sensitive": "s", "allowed": ["d"]}
    keys["reward"] = {"mean": "0.4 * b + 0.3 * d + 0.1 * a", "noise": 0.1}
    written = fairbandit.load_study(keys | {"users": users, "arms": {"a": [0, 1]}}).audit()
    rows = written[written.arm_a == "0"].rename(columns=lambda name: name.removeprefix("user_"))
    table = rows.loc[rows.index.repeat((rows.share * 6400).round()), [*users]].astype(int)
    edges = ["s -> b", "s -> d", f"{first} -> {second}", "b -> R", "d -> R", "a -> R"]
    keys |= {"user_table": table, "item_table": pd.DataFrame({"a": [0, 1]}), "arms": ["a"]}
    counted = fairbandit.load_study(keys | {"users": [*users], "graph": {"edges": edges}}).audit()
    ends = ["delta_low", "delta_high"]
    np.testing.assert_allclose(counted[ends], written[ends], atol=1e-9)


@pytest.mark.slow
def test_a_run_says_what_its_verdict_leaves_out_and_follows_a_change_of_allowed(tmp_path):
    keys = {"extends": "job-ads", "policies": ["uniform"], "trials": 2}
    (tmp_path / "ads.yaml").write_text(json.dumps(keys))
    assert "Some arms are unfair" in run(tmp_path, "run", "ads.yaml")
    (tmp_path / "ads.yaml").write_text(json.dumps(keys | {"allowed": ["appeal"]}))
    said = run(tmp_path, "run", "ads.yaml")
    assert "The largest gap is 0," in said
    assert "This leaves out any gap that arises through appeal, which the study allows." in said
