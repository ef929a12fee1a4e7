from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare

from fairbandit.causal.inference import expectation, mediator_law
from fairbandit.causal.model import draw_sample
from fairbandit.config.load import load_variants
from fairbandit.data.truth import written_model
from random_models import random_bandit, random_network


def model_of(toy, folder):
    toy.study(folder)
    return written_model(load_variants(folder / "toy.yaml", {})[0].spec)


def pairs(space):
    for x, user in enumerate(space.profiles.tolist()):
        for a, arm in enumerate(space.arms.tolist()):
            yield x, a, tuple(user), tuple(arm)


@pytest.mark.parametrize("seed", range(8))
def test_the_law_of_the_mediators_equals_enumeration(seed, tmp_path):
    toy = random_network(seed, zeros=0.3)
    model = model_of(toy, tmp_path)
    names = [(), ("m2",), ("m3", "m1"), ("m1", "m3", "m2")][seed % 4]
    law, values = mediator_law(model, names), toy.values(names)
    for x, a, user, arm in pairs(model.space):
        row = law.user_row[x] + law.arm_row[a]
        found = {values[law.value[i]]: law.chance[i] for i in range(*law.start[row : row + 2])}
        assert found == pytest.approx(toy.law(names, user, arm))


@pytest.mark.parametrize("seed", range(8))
def test_an_expectation_equals_enumeration(seed, tmp_path):
    toy = random_network(seed, zeros=0.3)
    model = model_of(toy, tmp_path)
    means = expectation(model, toy.tables["r"])
    for x, a, user, arm in pairs(model.space):
        assert means[x, a] == pytest.approx(toy.mean(user, arm))


@pytest.mark.parametrize("seed", range(8, 14))
def test_a_networks_audit_has_the_means_and_shares_of_its_possible_users(seed, tmp_path):
    toy = random_network(seed, zeros=0.3)
    audit = toy.network_study(tmp_path).audit()
    shares = {user: toy.chance(toy.users, toy.world(user)) for user in toy.values(toy.users)}
    found = {}
    for user, arm, row in toy.rows(audit):
        assert row.mean == pytest.approx(toy.mean(user, arm))
        found[user] = row.share
    assert found == pytest.approx({user: share for user, share in shares.items() if share})


def test_a_sample_follows_the_model(tmp_path):
    toy, rows = random_bandit(0, noise="bernoulli"), 20_000
    model = model_of(toy, tmp_path)
    x, a, user, arm = list(pairs(model.space))[-2]
    sample = draw_sample(model, np.full(rows, x), np.full(rows, a), np.random.default_rng(0))
    counts = Counter(zip(sample.mediators["m1"], sample.mediators["m2"], strict=True))
    law = toy.law(toy.mediators, user, arm)
    assert chisquare([counts[z] for z in law], [rows * p for p in law.values()]).pvalue > 0.001
    assert sample.reward.mean() == pytest.approx(toy.mean(user, arm), abs=0.012)
