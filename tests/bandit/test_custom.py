import json
import random

import numpy as np
import pytest

import fairbandit
from fairbandit.config.load import load_variants

CLASSES = """
from fairbandit import Choice

class Fixed:
    def __init__(self, arms, which):
        self.arm = arms[which]
    def select(self, user):
        return self.arm
    def update(self, user, arm, reward, mediators):
        pass

class Cautious(Fixed):
    def __init__(self, tau):
        self.arm = Choice({"wording": int(tau / 0.12), "channel": 0}, fallback=tau < 0.12)

class Counting(Fixed):
    def __init__(self, arms):
        self.arms, self.seen = arms, 0
    def select(self, user):
        return self.arms[self.seen >= 5000]
    def update(self, user, arm, reward, mediators):
        self.seen += 1

class Broken(Fixed):
    def select(self, user):
        return user["age"]

class Lost(Fixed):
    def select(self, user):
        return {"wording": 9, "channel": 0}

class Mute:
    def select(self, user):
        pass
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(CLASSES)
    return lambda name, **more: {"name": "mine", "class": f"{tmp_path}/mine.py:{name}", **more}


@pytest.fixture(scope="module")
def study():
    return fairbandit.load_study("job-ads", rounds=300, trials=2)


def test_it_meets_the_same_users_and_noise_as_a_built_in_policy(own, study):
    mine, uniform = study.history(own("Fixed", options={"which": 7})), study.history("uniform")
    assert mine.filter(like="user_").equals(uniform.filter(like="user_"))
    same_arm = (mine.filter(like="arm_") == uniform.filter(like="arm_")).all(axis=1)
    assert same_arm.sum() > 5
    assert mine[same_arm].equals(uniform[same_arm])


def test_it_is_scored_by_the_truth(own, study):
    """Its arm has wording 2, and so a gap of 0.24."""
    scores = study.simulate([own("Fixed", options={"which": 7})], thresholds=[0.2, 0.3])
    assert list(scores.unfair) == [300, 300, 0, 0]


def test_a_class_that_takes_tau_runs_at_each_threshold(own, study):
    scores = study.simulate([own("Cautious")], trials=1, thresholds=[0.1, 0.3, 0.5])
    assert (list(scores.unfair), list(scores.fallbacks)) == ([0, 0, 0], [300, 0, 0])
    assert scores.regret.nunique() == 3


def test_a_warm_class_first_sees_the_offline_sample(own, study):
    assert set(study.history(own("Counting")).arm_channel) == {"0"}
    assert set(study.history(own("Counting", warm=True)).arm_channel) == {"1"}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Broken", r"'mine' raised KeyError: 'age' \(.*mine.py, line 26\)"),
        ("Lost", "'wording' has no value '9'"),
        ("Mute", "no method 'update'"),
        ("Fixd", "Did you mean 'Fixed'"),
    ],
)
def test_a_fault_in_it_is_one_line(name, said, own, study):
    with pytest.raises(fairbandit.FairbanditError, match=said):
        study.simulate([own(name, options={"which": 0})])


def test_its_options_can_be_varied(own, tmp_path):
    study = {"extends": "job-ads", "policies": [own("Fixed", options={"which": 0, "other": 1})]}
    study["vary"] = {"policies.mine.options.which": [3, 4]}
    (path := tmp_path / "varied.yaml").write_text(json.dumps(study))
    options = [variant.spec.policies[0].options for variant in load_variants(path, {})]
    assert options == [{"which": which, "other": 1} for which in (0, 3, 4)]


def test_the_global_generators_follow_each_trials_seed_and_are_left_as_they_were():

    drawn = []

    class Careless:
        def __init__(self, arms):
            self.arms, self.draws = arms, []
            drawn.append(self.draws)

        def select(self, user):
            self.draws.append((np.random.rand(), random.random()))  # noqa: NPY002
            return self.arms[0]

        def update(self, *_):
            pass

    study, outer = fairbandit.load_study("job-ads"), random.getstate()
    for _ in range(2):
        np.random.seed(1)  # noqa: NPY002, as after a fork.
        study.simulate([Careless], trials=3, rounds=4)
        assert np.random.rand() == np.random.RandomState(1).rand()  # noqa: NPY002
    assert drawn[:3] == drawn[3:] and len(set(np.ravel(drawn))) == 3 * 4 * 2
    assert random.getstate() == outer
