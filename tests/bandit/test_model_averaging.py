"""The parts of a Bayesian policy's refit, each against an independent answer."""

import math
from collections import Counter
from itertools import permutations, product

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import multivariate_normal

from fairbandit.bandit.kernel.averaging import log_marginal_likelihoods
from fairbandit.bandit.model_averaging import ModelPosterior, RewardScale, Rounds
from fairbandit.bandit.prior import GraphPrior
from fairbandit.causal.model import Roles, Space
from fairbandit.causal.network import Variable, descendants


def cells_of(columns, rows):
    return np.unique(np.column_stack([np.zeros(rows), *columns]), axis=0, return_inverse=True)[1]


def dirichlet_likelihood(cell, value, prior):
    counts = np.zeros((cell.max() + 1, len(prior)))
    np.add.at(counts, (cell, value), 1)
    by_value = gammaln(counts + prior) - gammaln(prior)
    return by_value.sum() - (gammaln(counts.sum(axis=1) + prior.sum()) - gammaln(prior.sum())).sum()


def subsets(columns):
    for number in range(2 ** len(columns)):
        yield [column for bit, column in enumerate(columns) if number >> bit & 1]


def test_every_set_of_parents_gets_its_dirichlet_likelihood():
    rng, sizes, rows = np.random.default_rng(0), np.array([2, 4, 3]), 2000
    first, value = rng.integers(2, size=rows), rng.integers(3, size=rows)
    codes, prior = rng.integers(sizes[:, None], size=(3, rows)), np.array([0.5, 1.0, 7.0])
    scores = log_marginal_likelihoods(first, codes, sizes, np.eye(3)[value], prior, False)
    cells = (cells_of([first, *parents], rows) for parents in subsets(codes))
    assert scores == pytest.approx([dirichlet_likelihood(cell, value, prior) for cell in cells])


@pytest.mark.parametrize("declared", [0.01, 4.0], ids=["learned", "declared"])
def test_every_set_of_parents_gets_its_normal_likelihood(declared):
    rng, sizes, rows = np.random.default_rng(0), np.array([2, 3]), 40
    codes = rng.integers(sizes[:, None], size=(2, rows))
    reward, expected = codes[0] + rng.standard_normal(rows), []
    for parents in subsets(codes):
        cell = cells_of(parents, rows)
        residual = reward - (np.bincount(cell, reward) / np.bincount(cell))[cell]
        variance = max(declared, residual @ residual / (rows - cell.max() - 1))
        covariance = variance * np.eye(rows) + 0.3 * (cell[:, None] == cell)
        expected.append(multivariate_normal(cov=covariance).logpdf(reward))
    statistics = np.column_stack([np.ones(rows), reward, reward**2])
    prior, first = np.array([0.3, declared]), np.zeros(rows, np.int64)
    scores = log_marginal_likelihoods(first, codes, sizes, statistics, prior, True)
    assert scores - rows / 2 * math.log(2 * math.pi) == pytest.approx(expected)


@pytest.mark.parametrize("required", [{}, {"y": ("z",)}], ids=["free", "required"])
def test_the_effects_of_s_are_drawn_as_often_as_all_orders_and_graphs_say(required):
    rng, names, rows = np.random.default_rng(1), ("s", "x", "y", "z"), 60
    s, x, y, z = rng.integers(2, size=(4, rows))
    x = np.where(rng.random(rows) < 0.3, s, x)
    y = np.where(rng.random(rows) < 0.4, x, y)
    column = {"s": s, "x": x, "y": y, "z": z}
    weights = Counter()
    for order in permutations("xyz"):
        choices = [list(subsets(["s", *order[:place]])) for place in range(3)]
        for graph in (dict(zip(order, sets, strict=True)) for sets in product(*choices)):
            if all(set(causes) <= set(graph[name]) for name, causes in required.items()):
                cells = {n: cells_of([column[c] for c in graph[n]], rows) for n in graph}
                score = sum(
                    dirichlet_likelihood(cells[n], column[n], np.full(2, 0.5)) for n in graph
                )
                weights[tuple(sorted(descendants(graph, "s")))] += math.exp(score)

    variables = {name: Variable(name, ("0", "1")) for name in names}
    profiles = np.array(list(product((0, 1), repeat=4)))
    space = Space(Roles(names, "s", (), (), "r"), variables, profiles, np.zeros((1, 0), int))
    possible = {name: tuple(n for n in names if n != name) for name in "xyz"} | {"r": ()}
    prior = GraphPrior(names, (), possible, dict.fromkeys(possible, ()) | required, 0)
    rounds = Rounds(np.array([s, x, y, z]), np.ones(rows), np.zeros(rows), np.zeros(rows))
    posterior = ModelPosterior(prior, space, RewardScale(True, 0.5, (0, 1)), rounds)
    parts = posterior.draw_effects(np.zeros((20_000, 1), int), rng)
    drawn = {effects: len(alike) / 20_000 for effects, alike, _ in parts}
    assert sum(weight > 0.03 * weights.total() for weight in weights.values()) >= 3
    for effects, weight in weights.items():
        assert drawn.get(effects, 0) == pytest.approx(weight / weights.total(), abs=0.012)
