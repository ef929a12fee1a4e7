"""Learning the graph, with PC or with causal-learn's GES, and making a DAG of what they return.

PC and GES return a pattern, which may have undirected edges, a cycle, or no DAG extension at all.
So we keep their skeleton and settle every direction here, in this order: the study's required
edges, the knowledge, the data's arrows where they close no cycle, and last a rule.
"""

import warnings
from collections.abc import Mapping
from typing import Literal

import networkx as nx
import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints, distinct
from fairbandit.causal.graph import Edge, Graph, Knowledge
from fairbandit.causal.pc import pc

Method = Literal["pc", "ges"]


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
