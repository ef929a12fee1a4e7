"""The users of a model: from its network, or from counts."""

from collections.abc import Collection

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, ratio, total
from fairbandit.causal.model import Population, Space
from fairbandit.causal.network import Network, descendants


def from_network(space: Space, network: Network) -> Population:
    roles = space.roles
    affected = descendants(network.parents, roles.sensitive)
    weight, chance = np.ones(len(space.profiles)), np.ones(len(space.profiles))
    for name in roles.users:
        factor = network.tables[name][tuple(space.user_codes([*network.parents[name], name]).T)]
        weight *= factor
        if name in affected:
            chance *= factor
    effects = tuple(name for name in roles.users if name in affected)
    return Population(weight / weight.sum(), effects, chance)


def from_counts(space: Space, counts: Ints | Floats, effects: Collection[str]) -> Population:
    """Users as often as they were counted; each effect of S may depend on every other feature."""
    users = space.roles.users
    causes, cause = distinct(space.user_codes([name for name in users if name not in effects]))
    chance = ratio(counts, total(cause, counts, len(causes))[cause])
    return Population(counts / counts.sum(), tuple(n for n in users if n in effects), chance)
