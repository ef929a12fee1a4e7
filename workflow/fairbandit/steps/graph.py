"""Settle the graph that the policies use: the true one, the study's own, or a learned one."""

import logging
from collections import Counter

from fairbandit.causal.graph import Graph, given_graph, knowledge_of
from fairbandit.columnar import write_csv
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec

log = logging.getLogger("fairbandit")
MOST_ROWS = {"pc": 100_000, "ges": 20_000}  # For the search; the reward's tests use every row.


def settle_graph(study: StudySpec, drawn: Drawn) -> Graph:
    space, roles, spec = drawn.space, drawn.space.roles, study.graph
    if drawn.truth and not study.learns:
        log.info("The policies are given the true graph.")
        return Graph.of(drawn.truth.parents, "model")
    if spec.edges is not None:
        log.info("The policies are given the study's own graph.")
        return given_graph(roles, spec.edges)

    from fairbandit.causal.discovery import discover
    from fairbandit.causal.repair import add_missed_causes, keep_paths, reward_classes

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
    settled = ", ".join(
        f"{count} by {reason}" for reason, count in sorted(Counter(graph.edges.values()).items())
    )
    log.info(
        f"{spec.method.upper()} on {len(rows):,} rows gave {len(graph.edges)} edges. Directions: "
        f"{settled or 'none'}."
    )
    return graph


def run(job: Job) -> None:
    graph = settle_graph(job.study, job.load("sample"))
    rows = [
        {"source": source, "target": target, "oriented_by": why}
        for (source, target), why in sorted(graph.edges.items())
    ]
    write_csv(job.output("edges.csv"), rows, ["source", "target", "oriented_by"])
    job.save("graph", graph)
