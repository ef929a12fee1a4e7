"""The memory and time that jobs declare, for a cluster's scheduler. Generous rather than exact."""

from collections.abc import Iterable
from typing import Any

from fairbandit.bandit.batches import Work

_SLOWEST_ROUNDS_PER_MINUTE = 2_000_000


def memory(wildcards: Any, input: Any) -> int:
    """In MB, from the size of a job's input files. Snakemake asks again once they exist."""
    return 1000 + int(8 * input.size_mb)


def minutes(batch: Iterable[Work]) -> int:
    return 10 + sum(work.rounds for work in batch) // _SLOWEST_ROUNDS_PER_MINUTE
