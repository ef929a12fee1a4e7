"""The minimum d-separation set, by trying every set in order."""

import math
from itertools import combinations


def d_connected(parents, start, given):
    """Every node that an active trail reaches from `start` (Shachter's Bayes ball)."""
    seen, pending = set(), [(start, "from a child")]
    while pending:
        if (visit := pending.pop()) in seen:
            continue
        seen.add(visit)
        node, side = visit
        if node not in given:
            pending += [(child, "from a parent") for child in parents if node in parents[child]]
        if (node in given) == (side == "from a parent"):
            pending += [(cause, "from a child") for cause in parents[node]]
    return {node for node, _ in seen} - set(given)


def smallest_separator(parents, sizes, users, arms):
    """By the domain of W, then of Z, then by name. A constant is left out unless it is needed."""
    parents = parents | dict.fromkeys(arms, ())
    features, names = {*users, *arms}, sorted(set(parents) - {"r"})

    def rank(chosen):
        mediators = math.prod(sizes[name] for name in chosen if name not in features)
        domains = [sizes[name] for name in chosen]
        return math.prod(domains), mediators, domains.count(1), chosen

    subsets = (chosen for n in range(len(names) + 1) for chosen in combinations(names, n))
    return next(w for w in sorted(subsets, key=rank) if not d_connected(parents, "r", w) & features)
