"""The d-separation set W with the smallest domain (line 2 of Algorithm 1).

W d-separates R from the user and arm features outside W exactly when it cuts R off from them in
the moral graph of their ancestors (Lauritzen et al. 1990). The size of a domain is a product, so
with log(domain size) as a node's weight, the smallest W is a minimum vertex cut (Tian, Paz and
Pearl 1998). A policy sets the arm, so edges into arm features are removed first.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import networkx as nx

from fairbandit.causal.model import Roles
from fairbandit.causal.network import Parents, ancestors
from fairbandit.causal.paths import REAL_GROUP, split_group

_SOURCE = ("", "source")
_LOG_UNIT = 2**48


@dataclass(frozen=True)
class Separator:
    """The smallest set of variables W that d-separates the reward from the other features.

    Given W, no other user or arm feature says anything about the reward, so D-UCB and F-UCB need
    to learn only one mean for each value of W. Get one from `Study.separator`.

    Attributes
    ----------
    names
        The variables in W.
    mediators
        Those of them that are seen only after an arm is played, which the paper calls Z.
    size
        The number of values of W, which are the policy's cells.

    Examples
    --------
    >>> import fairbandit
    >>> separator = fairbandit.load_study("job-ads").separator()
    >>> separator.names, separator.mediators
    (('appeal', 'channel', 'senior'), ('appeal',))
    """

    names: tuple[str, ...]
    mediators: tuple[str, ...]
    size: int


def find_separator(parents: Parents, sizes: Mapping[str, int], roles: Roles) -> Separator:
    """Find the W with the fewest cells. Ties go to the fewest values of Z, and then by name.

    With an allowed mediator, a cell must have the same mean for a twin as for a real user. So W
    must also cut the reward off from the real group, and cannot do that by containing it.
    """
    if roles.allowed_mediators:
        parents, sizes = split_group(parents, roles), {**sizes, REAL_GROUP: 2**256}
        roles = replace(roles, users=(*roles.users, REAL_GROUP))
    cut = minimum_cut(parents, sizes, roles)
    if not separates(parents, roles, cut):
        raise AssertionError(f"the minimum cut {cut} is not a d-separation set")
    mediators = tuple(name for name in cut if name in roles.mediators)
    return Separator(cut, mediators, math.prod(sizes[name] for name in cut))


def minimum_cut(parents: Parents, sizes: Mapping[str, int], roles: Roles) -> tuple[str, ...]:
    """The names of W. Here `parents` may have cycles."""
    parents = roles.intervened(parents)
    features = {*roles.users, *roles.arms}
    nodes = sorted(ancestors(parents, [roles.reward, *features]) - {roles.reward})
    flow = nx.DiGraph()
    for name, weight in _weights(nodes, sizes, features).items():
        flow.add_edge((name, "in"), (name, "out"), capacity=weight)
    families = {tuple(sorted((*parents.get(child, ()), child))) for child in (*nodes, roles.reward)}
    for one, other in sorted({pair for family in families for pair in combinations(family, 2)}):
        flow.add_edges_from([((one, "out"), (other, "in")), ((other, "out"), (one, "in"))])
    flow.add_edges_from((_SOURCE, (name, "in")) for name in sorted(features))
    flow.add_node(sink := (roles.reward, "in"))
    _, (near, far) = nx.minimum_cut(flow, _SOURCE, sink)
    return tuple(name for name in nodes if (name, "in") in near and (name, "out") in far)


def separates(parents: Parents, roles: Roles, names: Collection[str]) -> bool:
    """Whether `names` d-separate the reward from the other user and arm features."""
    parents = roles.intervened(parents)
    graph = nx.DiGraph((cause, child) for child in parents for cause in parents[child])
    graph.add_nodes_from([*roles.features, roles.reward])
    outside = {*roles.users, *roles.arms} - set(names)
    return not outside or bool(nx.is_d_separator(graph, outside, {roles.reward}, set(names)))


def _weights(nodes: list[str], sizes: Mapping[str, int], features: set[str]) -> dict[str, int]:
    """Integers whose sums order sets by each criterion in turn; floats would break the ties."""
    digit = 2 ** (len(nodes) + 64)  # More than any sum over a later criterion.
    weights = {}
    for rank, name in enumerate(nodes):
        log_size = _exact_log(sizes[name])
        criteria = (log_size, 0 if name in features else log_size, int(sizes[name] == 1))
        lexicographic = sum(value * digit**power for power, value in enumerate(criteria[::-1], 1))
        weights[name] = lexicographic - 2 ** (len(nodes) - rank)
    return weights


def _exact_log(size: int) -> int:
    """A fixed-point logarithm built from primes, so that log 2 + log 3 is exactly log 6."""
    result, prime = 0, 2
    while size > 1:
        if size % prime:
            prime += 1
        else:
            size //= prime
            result += round(math.log(prime) * _LOG_UNIT)
    return result
