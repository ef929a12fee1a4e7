"""The memory and time that jobs declare, for a cluster's scheduler. Generous rather than exact."""

from typing import Any

from fairbandit.bandit.batches import rounds_in
from fairbandit.data.fetch import local_file
from fairbandit.runner.plan import Plan

_SLOWEST_ROUNDS_PER_MINUTE = 2_000_000


def data_memory(plan: Plan, folder: str) -> int:
    """In MB, from the size of the study's files."""
    spec = plan.variants[folder].spec
    files = [table.path for table in spec.tables.values()] + list(
        map(local_file, plan.config.sources_of(spec).values())
    )
    return 1000 + 6 * sum(file.stat().st_size for file in files if file and file.is_file()) // 2**20


def model_memory(inputs: Any) -> int:
    """In MB, from the size of a job's input files. Snakemake asks again once they exist."""
    return 1000 + int(8 * inputs.size_mb)


def batch_minutes(plan: Plan, folder: str, batch: int) -> int:
    return (
        10
        + rounds_in(plan.batches(folder)[batch], plan.variants[folder].spec)
        // _SLOWEST_ROUNDS_PER_MINUTE
    )
