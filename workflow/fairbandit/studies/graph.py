"""Settle the graph that the policies use: the true one, the study's own, or a learned one."""

import logging
from collections import Counter
from dataclasses import replace

from fairbandit.causal.graph import Graph, given_graph, knowledge_of
from fairbandit.config.schema import StudySpec
from fairbandit.studies.kinds import kind_of
from fairbandit.studies.kinds.base import Sampled

log = logging.getLogger("fairbandit")
MOST_ROWS = {"pc": 100_000, "ges": 20_000}  # For the search; the reward's tests use every row.


def settle_graph(study: StudySpec, sampled: Sampled) -> Graph:
    kind = kind_of(study)
    if not study.learns:
        log.info("The policies are given the true graph.")
        return Graph.of(kind.truth(sampled).parents, "model")
    if study.graph.edges is None:
        roles, searched = sampled.space.roles, kind.searched(sampled)
        graph = replace(_learn(study, searched), nodes=(*roles.features, roles.reward))
    else:
        log.info("The policies are given the study's own graph.")
        graph = given_graph(sampled.space.roles, study.graph.edges)
    kind.review(graph, sampled)
    return graph


def _learn(study: StudySpec, sampled: Sampled) -> Graph:
    from fairbandit.causal.discovery import discover
    from fairbandit.causal.repair import reward_classes

    space, roles, spec = sampled.space, sampled.space.roles, study.graph
    knowledge = knowledge_of(roles, study.ahead, spec.require, spec.forbid)
    rows = sampled.offline.take(slice(MOST_ROWS[spec.method]))
    columns = dict(zip(roles.features, rows.codes(space, roles.features).T, strict=True))
    graph = discover(
        columns | {roles.reward: reward_classes(rows.reward)}, knowledge, spec.method, spec.alpha
    )
    graph = kind_of(study).repair(graph, sampled, knowledge)
    reasons = sorted(Counter(graph.edges.values()).items())
    settled = ", ".join(f"{count} by {reason}" for reason, count in reasons) or "none"
    log.info(
        f"{spec.method.upper()} on {len(rows):,} rows gave {len(graph.edges)} edges. "
        f"Directions: {settled}."
    )
    return graph
