"""Settle the graph that the policies use: the true one, the study's own, or a learned one."""

import logging
from collections import Counter

from fairbandit.causal.graph import Graph, given_graph, knowledge_of
from fairbandit.causal.model import Model
from fairbandit.errors import listing
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.support.tabular import write_csv

log = logging.getLogger("fairbandit")
MOST_ROWS = {"pc": 100_000, "ges": 20_000}  # For the search; the reward's tests use every row.


def settle_graph(study: StudySpec, drawn: Drawn) -> Graph:
    if drawn.truth and not study.learns:
        log.info("The policies are given the true graph.")
        return Graph.of(drawn.truth.parents, "model")
    if study.graph.edges is None:
        graph = _learn(study, drawn)
    else:
        log.info("The policies are given the study's own graph.")
        graph = given_graph(drawn.space.roles, study.graph.edges)
    if drawn.truth:
        _warn_if_wrong(graph, drawn.truth)
    return graph


def _learn(study: StudySpec, drawn: Drawn) -> Graph:
    from fairbandit.causal.discovery import discover
    from fairbandit.causal.repair import add_missed_causes, keep_paths, reward_classes

    space, roles, spec = drawn.space, drawn.space.roles, study.graph
    knowledge = knowledge_of(roles, study.ahead, spec.require, spec.forbid)
    rows = drawn.offline.take(slice(MOST_ROWS[spec.method]))
    columns = dict(zip(roles.features, rows.codes(space, roles.features).T, strict=True))
    graph = discover(
        columns | {roles.reward: reward_classes(rows.reward)}, knowledge, spec.method, spec.alpha
    )
    if study.log:
        graph = add_missed_causes(
            keep_paths(graph, space, knowledge), space, drawn.offline, knowledge, spec.alpha
        )
    reasons = sorted(Counter(graph.edges.values()).items())
    settled = ", ".join(f"{count} by {reason}" for reason, count in reasons) or "none"
    log.info(
        f"{spec.method.upper()} on {len(rows):,} rows gave {len(graph.edges)} edges. "
        f"Directions: {settled}."
    )
    return graph


def _warn_if_wrong(graph: Graph, truth: Model) -> None:
    """Where the truth is known, no test is needed to see that a graph misleads the policies."""
    roles = truth.space.roles
    if missed := sorted(set(truth.reward.parents) - set(graph.parents[roles.reward])):
        log.warning(
            f"The policies' graph misses true causes of the reward: {listing(missed)}. Their "
            "certificates may then be wrong. The audit and the scores use the truth."
        )


def run(job: Job) -> None:
    graph = settle_graph(job.study, job.load("sample"))
    rows = [
        {"source": source, "target": target, "oriented_by": why}
        for (source, target), why in sorted(graph.edges.items())
    ]
    write_csv(job.output("edges.csv"), rows, ["source", "target", "oriented_by"])
    job.save("graph", graph)
