"""A missing edge is not a certificate: checks of a learned graph against the data."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct
from fairbandit.causal.graph import Graph, Knowledge
from fairbandit.causal.independence import independence_p
from fairbandit.causal.model import Sample, Space
from fairbandit.causal.network import descendants
from fairbandit.causal.separator import find_separator

log = logging.getLogger("fairbandit")
RETEST_LEVEL = 0.001  # Of the tests of a finished graph.
_MOST_ROWS = 500_000  # For the tests among features, which are many; the reward's use every row.


def reward_classes(reward: Floats) -> Ints:
    """The reward as a discrete variable: its quartiles, or zero and the quartiles of the rest."""
    if len(values := np.unique(reward)) <= 4:
        return np.searchsorted(values, reward)
    quartiles = [0.25, 0.5, 0.75]
    if np.mean(reward == 0) <= 0.5:
        return np.searchsorted(np.quantile(reward, quartiles), reward)
    return np.where(
        reward == 0, 0, 1 + np.searchsorted(np.quantile(reward[reward != 0], quartiles), reward)
    )


def keep_paths(graph: Graph, space: Space, knowledge: Knowledge) -> Graph:
    """Add S → R, and an edge from each arm feature that has no path to R, unless forbidden."""
    roles = space.roles
    reaching = roles.reaching_reward(graph.parents)
    for name in (roles.sensitive, *(arm for arm in roles.arms if arm not in reaching)):
        if knowledge.allows(name, roles.reward):
            graph = graph.plus((name, roles.reward), "kept")
    return graph


def add_missed_causes(
    graph: Graph,
    space: Space,
    sample: Sample,
    knowledge: Knowledge,
    alpha: float,
    *,
    only_reward: bool = False,
) -> Graph:
    """Give each variable the parents that it is found to need, one at a time, the clearest first.

    PC drops an edge once any set makes its ends look independent, even the empty one: a channel
    that helps the young as much as it harms the old makes age look irrelevant.
    """
    roles = space.roles
    features = () if only_reward else roles.users + roles.mediators
    feature_tests = _FeatureTests(space, sample.take(slice(_MOST_ROWS)))
    failures: dict[str, Callable[[Graph, float], list[str]]] = {
        name: partial(feature_tests.failures, name) for name in features
    }
    failures[roles.reward] = RewardTests(space, sample).failures
    for target, failed in failures.items():
        while missed := [
            name
            for name in failed(graph, alpha)
            if knowledge.allows(name, target) and _has_room(graph, space, name, target)
        ]:
            log.info(f"{target!r} is found to depend on {missed[0]!r}, so that edge is added.")
            graph = graph.plus((missed[0], target), "test")
    return graph


def _has_room(graph: Graph, space: Space, source: str, target: str) -> bool:
    """Whether the target's table stays within the limit. The reward's has no axis of its own."""
    axes = [name for name in (*graph.parents[target], source, target) if name in space.variables]
    return math.prod(space.sizes(axes)) <= limits.CELLS.most


def _failed(p_values: dict[str, float], alpha: float) -> list[str]:
    """The clearest first; `alpha` is the level of all the tests together."""
    failed = [name for name, p in p_values.items() if p < alpha / len(p_values)]
    return sorted(failed, key=lambda name: (p_values[name], name))


class _FeatureTests:
    """Tests that a feature, given its parents, is independent of what it does not cause."""

    def __init__(self, space: Space, sample: Sample) -> None:
        self.space, self.rows = space, sample

    def failures(self, target: str, graph: Graph, alpha: float) -> list[str]:
        """Of a user feature it only matters whether S is a cause, so only S is tested."""
        roles, parents = self.space.roles, graph.parents[target]
        known = {target, *parents, *descendants(graph.parents, target)}
        suspects = roles.features if target in roles.mediators else [roles.sensitive]
        own, strata = self._codes([target]), self._codes(parents)
        p_values = {
            name: independence_p(self._codes([name]), own, strata)
            for name in suspects
            if name not in known
        }
        return _failed(p_values, alpha / len(roles.features))

    def _codes(self, names: Sequence[str]) -> Ints:
        return distinct(self.rows.codes(self.space, names))[1]


class RewardTests:
    """Tests of the reward against each variable that a graph leaves out."""

    def __init__(self, space: Space, sample: Sample) -> None:
        self.space = space
        columns = [
            sample.profile,
            sample.arm,
            *sample.mediators.values(),
            reward_classes(sample.reward),
        ]
        rows, row = distinct(np.array(columns).T)
        mediators = dict(zip(sample.mediators, rows.T[2:-1], strict=True))
        self.rows = Sample(rows[:, 0], rows[:, 1], mediators, rows[:, -1].astype(float))
        self.counts = np.bincount(row)

    def failures(self, graph: Graph, alpha: float) -> list[str]:
        """The variables that fail, the clearest first; `alpha` is the level of all tests together.

        User and arm features are tested given W. A mediator outside W may well move the reward,
        so it is tested given the reward's parents.
        """
        roles, parents = self.space.roles, graph.parents
        separator = find_separator(parents, self.space.domain_sizes, roles).names
        p_values = {}
        for name in roles.features:
            given = parents[roles.reward] if name in roles.mediators else separator
            if name not in given and name not in parents[roles.reward]:
                strata = distinct(self.rows.codes(self.space, given))[1]
                codes = self.rows.codes(self.space, [name])[:, 0]
                p_values[name] = independence_p(
                    codes, self.rows.reward.astype(int), strata, self.counts
                )
        return _failed(p_values, alpha)
