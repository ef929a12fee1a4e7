"""Settle the policies' graph."""

from fairbandit.io.archive import load, save
from fairbandit.io.tabular import write_csv
from fairbandit.runner.job import Job
from fairbandit.studies.learning import settle_graph


def run(job: Job) -> None:
    graph = settle_graph(job.study, load(job.input.sample))
    header = ("source", "target", "oriented_by")
    rows = [
        dict(zip(header, (*edge, why), strict=True)) for edge, why in sorted(graph.edges.items())
    ]
    write_csv(job.output.edges, rows, header)
    save(job.output.graph, graph)
