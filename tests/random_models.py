"""Seeded random graphs and models."""

import numpy as np

from reference_model import Toy

EFFECTS = ("direct", "mediated", "unidentified")


def random_parents(rng, order, density):
    return {
        name: tuple(cause for cause in order[:place] if rng.random() < density)
        for place, name in enumerate(order)
    }


def random_table(rng, sizes, parents, name, zeros=0.0):
    """A CPT in which about a share `zeros` of the entries are impossible."""
    table = rng.dirichlet(np.ones(sizes[name]), [sizes[cause] for cause in parents[name]])
    table *= (rng.random(table.shape) >= zeros) | (table == table.max(axis=-1, keepdims=True))
    return table / table.sum(axis=-1, keepdims=True)


def random_network(seed, effects=None, zeros=0.0):
    """Any graph that a study allows, with edges into the arms too.

    If `effects` is given, just that many user features descend from `s`, and all move the reward.
    """
    rng = np.random.default_rng(seed)
    later = ("b1", "b2", "b3")[: 2 if effects is None else effects]
    users, arms, mediators = ("u", "s", *later), ("a1", "a2"), ("m1", "m2", "m3")
    order = [*users, *map(str, rng.permutation(arms + mediators)), "r"]
    sizes = {name: int(rng.integers(2, 4)) for name in order[:-1]}
    parents = random_parents(rng, order, 0.45)
    if effects is not None:
        parents |= {name: tuple({*parents[name], "s"}) for name in later}
        parents["r"] = ("a1", "m3", *later[::2])
        parents["m3"] = tuple({*parents["m3"], *later[1:2], "s"})
    parents = {name: tuple(sorted(causes)) for name, causes in parents.items()}
    tables = {name: random_table(rng, sizes, parents, name, zeros) for name in sizes}
    tables["r"] = rng.random([sizes[name] for name in parents["r"]]).round(3)
    # The order of the roles in a study is not that of the causes.
    return Toy(users[::-1], arms, mediators[::-1], sizes, parents, tables)


def random_bandit(seed, effect="mediated", groups=2, noise=0.05):
    """Six arms whose gaps differ. As in Email, a parent of the reward lies outside the separator.

    `s` acts on the reward, on the mediator `m1`, or on the user feature `b` and through it on `m1`.
    """
    rng = np.random.default_rng(seed)
    sizes = {"u": 2, "s": groups, "b": 3, "a1": 3, "a2": 2, "m1": 3, "m2": 2}
    users = ("u", "s", "b") if effect == "unidentified" else ("u", "s")
    parents = {
        "u": (),
        "s": ("u",),
        "b": ("s", "u"),
        "m1": ("a1", "u", *{"direct": (), "mediated": ("s",), "unidentified": ("b",)}[effect]),
        "m2": ("m1",),
        "r": ("a2", "m1", "m2", "s") if effect == "direct" else ("a2", "m1", "m2"),
    }
    tables = {
        name: 0.8 * random_table(rng, sizes, parents, name) + 0.2 / sizes[name]
        for name in (*users, "m1", "m2")
    }
    mean = rng.uniform(0.05, 0.7, (2, 3, 1)) + rng.uniform(0, 0.05, (2, 3, 2))
    if effect == "direct":
        mean = mean[..., None] + rng.uniform(0, 0.25, (2, 3, 1, groups))
    else:
        strength = np.array([0.3, 0.6, 1.0])[:, None, None, None]
        tables["m1"] = strength * tables["m1"] + (1 - strength) * tables["m1"][:, :, :1]
    tables["r"] = mean.round(3)
    return Toy(users, ("a1", "a2"), ("m1", "m2"), sizes, parents, tables, noise)
