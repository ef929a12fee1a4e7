"""Find the minimum d-separation set, and test it where the graph is not known to be true."""

import logging

from fairbandit.causal.graph import Graph
from fairbandit.causal.separator import Separator, find_separator
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.studies.kinds.base import Sampled

log = logging.getLogger("fairbandit")


def separate(study: StudySpec, sampled: Sampled, graph: Graph) -> Separator:
    space = sampled.space
    separator = find_separator(graph.parents, space.domain_sizes, space.roles)
    log.info(f"W = {{{', '.join(separator.names)}}}, with {separator.size:,} cells.")
    if study.learns:
        from fairbandit.causal.repair import RETEST_LEVEL, RewardTests

        tests = RewardTests(space, sampled.held_out or sampled.offline)
        if failed := tests.failures(graph, RETEST_LEVEL):
            log.warning(
                "The separator fails its test: given W, the reward still depends on "
                f"{listing(failed)}. The policies' certificates assume that it does not. "
                f"`graph: {{require: [[{failed[0]}, {space.roles.reward}]]}}` adds an edge."
            )
    return separator
