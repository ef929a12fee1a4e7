"""Find the minimum d-separation set, and test it where the graph is not known to be true."""

import json
import logging

from fairbandit.causal.graph import Graph
from fairbandit.causal.separator import Separator, find_separator
from fairbandit.errors import listing
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.support.atomic import write_text

log = logging.getLogger("fairbandit")


def separate(study: StudySpec, drawn: Drawn, graph: Graph) -> Separator:
    space = drawn.space
    separator = find_separator(graph.parents, space.domain_sizes, space.roles)
    log.info(f"W = {{{', '.join(separator.names)}}}, with {separator.size:,} cells.")
    if study.learns:
        from fairbandit.causal.repair import RETEST_LEVEL, RewardTests

        tests = RewardTests(space, drawn.held_out or drawn.offline)
        if failed := tests.failures(graph, RETEST_LEVEL):
            log.warning(
                "The separator fails its test: given W, the reward still depends on "
                f"{listing(failed)}. The policies' certificates assume that it does not. "
                f"`graph: {{require: [[{failed[0]}, {space.roles.reward}]]}}` adds an edge."
            )
    return separator


def run(job: Job) -> None:
    separator = separate(job.study, job.load("sample"), job.load("graph"))
    content = {"W": separator.names, "Z": separator.mediators, "size": separator.size}
    write_text(job.output("separator.json"), json.dumps(content) + "\n")
    job.save("separator", separator.names)
