"""No policy can read the true means."""

import dataclasses
import pickle

import numpy as np
import pytest

from fairbandit.catalogue import BUILT_IN
from fairbandit.config.load import load_variants
from fairbandit.studies.pipeline import Stages
from random_models import random_bandit


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    """Two studies with the same graph, probabilities and σ, but with opposite means."""
    toy = random_bandit(0, "unidentified")
    means = np.round(toy.tables["r"] * 256) / 256  # So that 1 − mean is exact.
    toys = [dataclasses.replace(toy, tables=toy.tables | {"r": r}) for r in (means, 1 - means)]
    folders = [tmp_path_factory.mktemp("mirrored") for _ in toys]
    return {folder: toy.study(folder) for toy, folder in zip(toys, folders, strict=True)}


def problem_in(folder):
    return Stages(load_variants(folder / "toy.yaml", {})[0].spec, {}).problem


def test_beliefs_are_the_same_to_the_byte_whatever_the_means(mirrored):
    one, other = map(problem_in, mirrored)
    np.testing.assert_allclose(one.environment.mean, 1 - other.environment.mean)
    assert pickle.dumps(one.beliefs) == pickle.dumps(other.beliefs)


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_same_updates_lead_to_the_same_choices_whatever_the_means(name, mirrored):
    rng = np.random.default_rng(0)
    cold = {"name": "cold", "base": name, "warm": False}  # The two offline samples differ.
    one, other = (study.policy(cold, tau=0.2) for study in mirrored.values())
    for u, s, b, m1, m2 in rng.integers([2, 2, 3, 3, 2], size=(60, 5)):
        user = {"u": u, "s": s, "b": b}
        choice, reward = one.select(user), rng.random()
        assert other.select(user) == choice
        for policy in (one, other):
            policy.update(user, choice.arm, reward, {"m1": m1, "m2": m2})


def test_learned_beliefs_reach_the_policies_but_not_the_audit(tmp_path):
    toy, user = random_bandit(1, "mediated"), {"u": 0, "s": 0}
    told = toy.study(tmp_path)
    audit, choice = told.audit(), told.policy("f-ucb-plus", tau=0).select(user)
    misled = toy.study(tmp_path, graph={"edges": ["a1 -> m1", "m1 -> r", "a2 -> r"]})
    assert misled.audit().equals(audit)
    assert choice.fallback
    assert misled.policy("f-ucb-plus", tau=0).select(user).bound == 0
