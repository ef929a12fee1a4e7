"""The jobs that lead from the sample to the graph, its probabilities and its separator."""

import json

from fairbandit.causal.graph import Graph
from fairbandit.io.archive import load_as, save
from fairbandit.io.atomic import write_text
from fairbandit.io.bif import format_bif
from fairbandit.io.results import write_csv, write_parquet
from fairbandit.runner.job import Job
from fairbandit.studies.learning import as_network, cpt_rows, estimate, separate, settle_graph
from fairbandit.studies.study_type import Sampled


def run_graph(job: Job) -> None:
    """Settle the policies' graph."""
    graph = settle_graph(job.study, load_as(job.input["sample"], Sampled))
    header = ("source", "target", "oriented_by")
    rows = [
        dict(zip(header, (*edge, why), strict=True)) for edge, why in sorted(graph.edges.items())
    ]
    write_csv(job.output["edges"], rows, header)
    save(job.output["graph"], graph)


def run_cpts(job: Job) -> None:
    """Estimate the policies' model."""
    result = estimate(
        job.study, load_as(job.input["sample"], Sampled), load_as(job.input["graph"], Graph)
    )
    write_parquet(job.output["table"], cpt_rows(result))
    write_text(job.output["bif"], format_bif(as_network(result.model), "fairbandit"))
    save(job.output["model"], result.model)


def run_separator(job: Job) -> None:
    """Find the minimum d-separation set."""
    separator = separate(
        job.study, load_as(job.input["sample"], Sampled), load_as(job.input["graph"], Graph)
    )
    content = {"W": separator.names, "Z": separator.mediators, "size": separator.size}
    write_text(job.output["separator"], json.dumps(content) + "\n")
