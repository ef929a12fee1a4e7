"""Learning the graph, with PC or with causal-learn's GES, and making a DAG of what they return.

PC and GES return a pattern, which may have undirected edges, a cycle, or no DAG extension at all.
So we keep their skeleton and settle every direction here, in this order: the study's required
edges, the knowledge, the data's arrows where they close no cycle, and last a rule.

A missing edge reads as a gap of 0, so `add_missed_causes` then tests the finished graph against the
data, and adds the edges that the search dropped.
"""

import logging
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

import networkx as nx
import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct
from fairbandit.causal.graph import Edge, Graph, Knowledge
from fairbandit.causal.independence import independence_p
from fairbandit.causal.model import Sample, Space
from fairbandit.causal.network import descendants
from fairbandit.causal.pc import pc
from fairbandit.causal.separator import find_separator

Method = Literal["pc", "ges"]
log = logging.getLogger("fairbandit")
RETEST_LEVEL = 0.001  # Of the tests of a finished graph.
_MOST_ROWS = 500_000  # For the tests among features, which are many; the reward's use every row.


def discover(
    columns: Mapping[str, Ints], knowledge: Knowledge, method: Method = "pc", alpha: float = 0.01
) -> Graph:
    """A DAG over `columns` that obeys `knowledge`, whatever the order of the columns."""
    limits.SEARCH[method].check(len(columns), "learning the graph")
    names = sorted(columns, key=lambda name: (knowledge.tier[name], name))
    codes = {name: distinct(columns[name][:, None])[1] for name in names}
    varying = [name for name in names if codes[name].any()]
    copies = _copies(varying, codes)
    searched = [name for name in varying if name not in copies]
    arrows = {
        edge for name, original in copies.items() for edge in ((original, name), (name, original))
    }
    if len(searched) > 1:
        data = np.column_stack([codes[name] for name in searched])
        # GES finds nothing in two columns, where PC is a single test.
        if method == "ges" and len(searched) > 2:
            pattern = _ges(data)
        else:
            pattern = pc(data, [knowledge.tier[name] for name in searched], alpha)
        arrows |= {(searched[i], searched[j]) for i, j in pattern}
    return Graph(tuple(columns), orient(names, arrows, knowledge))


def orient(names: list[str], arrows: set[Edge], knowledge: Knowledge) -> dict[Edge, str]:
    """Directions for a pattern, in which an undirected edge is an arrow each way."""
    dag = nx.DiGraph()
    dag.add_nodes_from(names)
    edges: dict[Edge, str] = {}

    def place(source: str, target: str, reason: str) -> None:
        if (
            (source, target) not in edges
            and knowledge.allows(source, target)
            and not nx.has_path(dag, target, source)
        ):
            dag.add_edge(source, target)
            edges[source, target] = reason

    either_way = sorted(arrows | {edge[::-1] for edge in arrows})
    for source, target in knowledge.required:
        place(source, target, "study")
    for source, target in either_way:
        if not knowledge.allows(target, source):
            by_tiers = knowledge.tier[source] < knowledge.tier[target]
            place(source, target, "tiers" if by_tiers else "study")
    for source, target in sorted(arrows):
        if (target, source) not in arrows:
            place(source, target, "data")
    # The rule: an edge still open runs in alphabetical order, unless that would close a cycle, or
    # make a collider that the data did not show and the other direction would not.
    adjacent = set(either_way)

    def new_collider(source: str, target: str) -> bool:
        return any((cause, source) not in adjacent for cause in dag.predecessors(target))

    while still_open := [edge for edge in either_way if {edge, edge[::-1]}.isdisjoint(edges)]:
        # First an edge that has only one such direction (Meek's first rule).
        edge = min(
            still_open, key=lambda edge: (new_collider(*edge), not new_collider(*edge[::-1]))
        )
        place(*edge, "rule")
        place(*edge[::-1], "rule")
        either_way = [other for other in either_way if other not in (edge, edge[::-1])]
    return edges


def _copies(names: list[str], codes: Mapping[str, Ints]) -> dict[str, str]:
    """Columns that only relabel an earlier one. Left in, each would erase the other's edges."""
    first_with: dict[bytes, str] = {}
    copies = {}
    for name in names:
        first_row = np.unique(codes[name], return_index=True)[1]
        if (original := first_with.setdefault(first_row[codes[name]].tobytes(), name)) != name:
            copies[name] = original
    return copies


def _ges(data: Ints) -> set[tuple[int, int]]:
    from causallearn.search.ScoreBased.GES import ges

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # causal-learn's own use of numpy.matrix and pandas.
        marks = ges(data, score_func="local_score_BDeu")["G"].graph
    # marks[i, j] is -1 where an edge between i and j has a tail at i, and 1 for a head.
    return {(i, j) for i, j in np.argwhere((marks == -1) | ((marks == 1) & (marks.T == 1)))}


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
