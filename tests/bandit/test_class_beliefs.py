"""A user's class on `beliefs`, with mixtures, and as an object."""

import dataclasses
import re

import numpy as np
import pytest
from scipy import stats

import fairbandit
from fairbandit import Choice, FairbanditError
from fairbandit.paths import WORKFLOW
from own_files import NETWORK, TABLES, people, write_files, write_study
from random_models import random_bandit

JOB_ADS = {"extends": "job-ads"}


class Thompson:
    """D-TS, from the docs' description of it."""

    def __init__(self, arms, beliefs, rng):
        self.arms, self.beliefs, self.rng = arms, beliefs, rng
        self.count, self.total = np.zeros((2, beliefs.cells))

    def select(self, user):
        b, n = self.beliefs, np.maximum(self.count, 1)
        if b.binary:
            draw = self.rng.beta(1 + self.total, 1 + self.count - self.total)
        else:
            draw = self.total / n + b.noise / np.sqrt(n) * self.rng.standard_normal(b.cells)
            draw[self.count == 0] = b.range[1]
        index = b.chances(user) @ draw
        return self.arms[(index + 1e-12 * self.rng.random(len(index))).argmax()]

    def update(self, user, arm, reward, mediators):
        cell = self.beliefs.cell(user, arm, mediators)
        self.count[cell] += 1
        self.total[cell] += reward


class Stubborn:
    def __init__(self, choose, rng):
        self.choose, self.rng = choose, rng

    def select(self, user):
        return self.choose(self.rng)

    def update(self, user, arm, reward, mediators):
        pass


def stubborn(choose):
    return {"class": Stubborn, "options": {"choose": choose}}


def ad(wording):
    """Its gap is 0.12 × wording."""
    return {"wording": wording, "channel": 0}


def mixing(chances):
    mixture = [(ad(wording), chance) for wording, chance in enumerate(chances)]
    return stubborn(lambda rng: Choice(ad(rng.choice(len(chances), p=chances)), mixture=mixture))


def handed(study, **options):
    """The arms and the beliefs that a class gets."""
    got = []

    class Spy(Thompson):
        def __init__(self, arms, beliefs, rng):
            super().__init__(arms, beliefs, rng)
            got.extend([arms, beliefs])

    study.simulate([{"class": Spy, **options}], trials=1, rounds=1)
    return got


@pytest.fixture
def load(tmp_path):
    write_files(tmp_path)
    return lambda keys: fairbandit.load_study(write_study(tmp_path, keys))


@pytest.fixture(scope="module")
def job_ads():
    return fairbandit.load_study("job-ads", rounds=400, trials=1)


@pytest.fixture(scope="module")
def documented():
    page, names = (WORKFLOW / "docs" / "bench.md").read_text(encoding="utf-8"), {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    return names["Fair"]


@pytest.mark.parametrize(
    "keys", [JOB_ADS, NETWORK, JOB_ADS | {"learn": True}], ids=["written", "network", "learned"]
)
def test_thompson_sampling_on_beliefs_matches_the_built_in_one(keys, load):
    rivals = ["d-ts", "uniform"]
    trials = load(keys).simulate([Thompson, *rivals], trials=30, rounds=200, thresholds=[0.1])
    regret = trials.pivot(index="trial", columns="policy", values="regret")
    assert stats.ttest_rel(regret["Thompson"], regret["d-ts"]).pvalue > 0.01
    assert stats.ttest_rel(regret["Thompson"], regret["uniform"]).pvalue < 1e-6


def test_beliefs_are_the_studys_formulas(job_ads):
    arms, beliefs = handed(job_ads)
    assert (beliefs.cells, beliefs.noise, beliefs.range) == (12, 0.1, (0, 1))
    user = {"male": 1, "senior": 0}
    for arm, chances in zip(arms, beliefs.chances(user), strict=True):
        appealing = chances[beliefs.cell(user, arm, {"appeal": 1})]
        assert appealing == pytest.approx(0.25 + 0.15 * int(arm["wording"]))
        assert chances[beliefs.cell(user, arm, {"appeal": 0})] == pytest.approx(1 - appealing)
    (twin,) = beliefs.twins(user)
    assert (dict(twin), twin.group, twin.most) == ({"male": "0", "senior": "0"}, "0", 1)
    with pytest.raises(FairbanditError, match="no value for 'appeal'"):
        beliefs.cell(user, arms[0], {})


def test_a_class_chooses_its_cells_and_noise_like_any_policy(job_ads):
    beliefs = handed(job_ads, cells="context", noise=0.3)[1]
    assert (beliefs.cells, beliefs.noise) == (4 * 15, 0.3)


def test_a_twins_chance_is_limited_by_both_groups_shares(load):
    senior = {"values": [0, 1], "p": {1: "0.2 + 0.4 * male"}}
    beliefs = handed(load(JOB_ADS | {"users": {"male": [0, 1], "senior": senior}}))[1]
    most = {twin["senior"]: twin.most for twin in beliefs.twins({"male": 1, "senior": 1})}
    assert most == pytest.approx({"0": 1, "1": 0.2 / 0.6})


def test_beliefs_cannot_be_changed(job_ads):
    beliefs = handed(job_ads)[1]
    with pytest.raises(AttributeError):
        beliefs.noise = 0
    for array in beliefs.chances({"male": 0, "senior": 0}), beliefs.safe:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_misled_studys_class_is_misled_too(load):
    edges = ["wording -> appeal", "appeal -> R", "channel -> R", "senior -> R"]
    beliefs = handed(load(JOB_ADS | {"graph": {"edges": edges}}))[1]
    men, women = (beliefs.chances({"male": male, "senior": 0}) for male in (1, 0))
    assert np.array_equal(men, women)


def test_a_class_plays_the_same_arms_whatever_the_means(tmp_path):
    toy, played = random_bandit(0, "unidentified"), []
    means = np.round(toy.tables["r"] * 256) / 256
    for mirrored in means, 1 - means:
        study = dataclasses.replace(toy, tables=toy.tables | {"r": mirrored}).study(tmp_path)
        policy = Thompson(*handed(study), np.random.default_rng(0))
        user, arms = {"u": 0, "s": 1, "b": 2}, []
        for round in range(40):
            arms.append(policy.select(user))
            policy.update(user, arms[-1], round % 5 / 5, {"m1": round % 3, "m2": round % 2})
        played.append(arms)
    assert played[0] == played[1]


@pytest.mark.parametrize(
    "keys",
    [
        JOB_ADS,
        JOB_ADS | {"control": ad(1)},
        NETWORK,
        TABLES,
        {"random": {"effects": "unidentified"}},
    ],
    ids=["written", "control", "network", "tables", "random"],
)
def test_the_docs_policy_is_fair_on_any_study(keys, documented, load):
    policies = [{"class": documented, "warm": True}, "uniform"]
    trials = load(keys | {"sample": 300}).simulate(
        policies, trials=1, rounds=300, thresholds=[0.15]
    )
    fair, uniform = trials.itertuples()
    assert fair.false_certificates == 0
    assert fair.unfair < uniform.unfair


def test_the_docs_policy_certifies_nothing_for_a_user_without_twins(documented, load, tmp_path):
    rows = people(4000)
    rows[(rows.sex == "Male") | (rows.age < 40)].to_csv(tmp_path / "people.csv", index=False)
    users = TABLES["users"] | {"age": {"above": 39}}
    study = load(TABLES | {"users": users, "ahead": ["age"]})
    played = study.history({"class": documented, "warm": True}, tau=0.6, rounds=100)
    assert played.fallback.equals(played.user_age == ">39")


def test_a_mixture_of_any_size_is_scored_by_its_chances(job_ads):
    """Its mean gap is 0.12 × 1.4 = 0.168."""
    scores = job_ads.simulate([mixing([0.4, 0.1, 0.3, 0.1, 0.1])], thresholds=[0.16, 0.17])
    assert list(scores.unfair) == list(scores.unfair_certain) == [400, 0]
    assert list(scores.unfair_arm) == pytest.approx([200, 200], abs=35)


@pytest.mark.parametrize(
    ("mixture", "said"),
    [
        ([(ad(0), 0.9), (ad(4), 0.1)], "does not draw from the mixtures .* 400 times"),
        ([(ad(0), 1), (ad(4), 0)], "has no chance in its mixture"),
        ([(ad(0), 0.5), (ad(4), 0.6)], "sum to 1.1"),
        ([(ad(0), -0.5), (ad(4), 1.5)], "the chance -0.5"),
        ([(ad(4), float("nan"))], "the chance nan"),
        ([ad(4)], r"a list of \(arm, chance\)"),
    ],
)
def test_a_mixture_that_is_not_what_was_played_is_refused(mixture, said, job_ads):
    with pytest.raises(FairbanditError, match=said):
        job_ads.simulate([stubborn(lambda rng: Choice(ad(4), mixture=mixture))])


def test_an_instance_in_place_of_its_class_is_refused(job_ads):
    with pytest.raises(FairbanditError, match="not an instance"):
        job_ads.simulate([Stubborn(None, None)])


def test_a_built_in_mixture_is_scored_the_same_when_wrapped_as_a_class(job_ads):
    class Wrapped:
        def __init__(self, tau):
            policy = job_ads.policy("f-ucb-mixed", tau=tau)
            self.select, self.update = policy.select, policy.update

        select = update = print

    trials = job_ads.simulate([Wrapped, "f-ucb-mixed"], thresholds=[0.2]).drop(columns="policy")
    assert list(trials.iloc[0]) == pytest.approx(list(trials.iloc[1]))
    assert trials.unfair[0] == 0 < trials.unfair_arm[0]
