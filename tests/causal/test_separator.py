import math

import numpy as np
import pytest

import fairbandit
from fairbandit.causal.model import Roles
from fairbandit.causal.separator import Separator, find_separator, separates
from random_models import random_network, random_parents
from reference_separator import d_connected, smallest_separator


def random_problem(rng, domains):
    """Roles fall anywhere in the graph, so arms have causes, and names say nothing of order."""
    names = [str(name) for name in rng.permutation(list("abcdefgh"))]
    users, arms, mediators = tuple(names[:2]), tuple(names[2:4]), tuple(names[4:])
    order = [*users, *map(str, rng.permutation(names[2:]))]
    parents = random_parents(rng, order, rng.uniform(0.2, 0.6))
    parents["r"] = tuple(name for name in names if rng.random() < 0.15 + 0.4 * (name in mediators))
    sizes = {name: int(rng.choice(domains)) for name in names}
    return parents, sizes, Roles(users, users[0], arms, mediators, "r")


@pytest.mark.parametrize("domains", [(1, 2, 3, 4, 5, 6), (2,), (2, 3, 6), (1, 2, 4)], ids=str)
def test_equals_brute_force_on_random_graphs(domains):
    rng = np.random.default_rng(domains)
    for _ in range(100):
        parents, sizes, roles = random_problem(rng, domains)
        names = smallest_separator(parents, sizes, roles.users, roles.arms)
        mediators = tuple(name for name in names if name in roles.mediators)
        expected = Separator(names, mediators, math.prod(sizes[name] for name in names))
        assert find_separator(parents, sizes, roles) == expected, (parents, sizes, roles)


def test_the_check_of_a_separator_agrees_with_bayes_ball():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(300):
        parents, sizes, roles = random_problem(rng, (2,))
        given = [name for name in sizes if rng.random() < 0.6]
        reached = d_connected(parents | dict.fromkeys(roles.arms, ()), "r", given)
        verdicts.add(expected := reached.isdisjoint(roles.users + roles.arms))
        assert separates(parents, roles, given) == expected
    assert verdicts == {True, False}


@pytest.mark.parametrize(("size", "expected"), [(5, ("m",)), (6, ("a", "s")), (7, ("a", "s"))])
def test_two_times_three_ties_with_six_and_the_smaller_z_wins(size, expected):
    parents = {"s": (), "a": (), "m": ("a", "s"), "r": ("m",)}
    roles = Roles(("s",), "s", ("a",), ("m",), "r")
    assert find_separator(parents, {"s": 2, "a": 3, "m": size}, roles).names == expected


@pytest.mark.parametrize("seed", range(15))
def test_equals_brute_force_on_random_networks(seed, tmp_path):
    toy = random_network(seed)
    expected = smallest_separator(toy.parents, toy.sizes, toy.users, toy.arms)
    assert toy.network_study(tmp_path).separator().names == expected


@pytest.mark.parametrize(
    ("study", "names", "size"),
    [
        ("email-campaign", {"I1", "I2", "A3"}, 12),
        ("job-ads", {"appeal", "senior", "channel"}, 12),
        ("adult-video", {"age", "income", "ratings", "views"}, 16),
        ("adult-video-biased", {"sex", "length", "ratings", "views"}, 16),
    ],
)
def test_bundled_studies(study, names, size):
    separator = fairbandit.load_study(study).separator()
    assert (set(separator.names), separator.size) == (names, size)
