"""Gather a study's blocks into its result tables, one policy at a time."""

import logging
from collections.abc import Iterator

from fairbandit.bandit.aggregation import PolicyResults, merged
from fairbandit.bandit.batches import blocks
from fairbandit.bandit.blocks import read_block
from fairbandit.steps.job import Job
from fairbandit.steps.simulate import BlockStore
from fairbandit.support.tabular import Columns, write_parquet

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    study, findings, store = job.study, job.load("audit"), BlockStore(job)
    # Nothing is simulated here, unless someone deleted or damaged a block.
    store.fill({trials: list(study.policies) for trials in blocks(study.trials)})
    small: dict[str, list[Columns]] = {"curves": [], "summary": [], "groups": []}
    stuck = []

    def trial_rows() -> Iterator[Columns]:
        for policy in study.policies:
            scores = merged(
                read_block(store.path(policy, trials)) for trials in blocks(study.trials)
            )
            results = PolicyResults(
                policy.name, scores, findings.thresholds, findings.space.groups, study.rounds
            )
            small["curves"].append(results.curves())
            small["summary"].append(results.summary())
            small["groups"].append(results.by_group())
            if taus := results.mostly_falls_back():
                stuck.append(f"{policy.name} at τ = {', '.join(f'{tau:g}' for tau in taus)}")
            yield results.trials()

    write_parquet(job.output("trials.parquet"), trial_rows())
    for name, parts in small.items():
        write_parquet(job.output(f"{name}.parquet"), parts)
    if stuck:
        log.warning(
            f"Most rounds are fallbacks, which carry no certificate, for {'; '.join(stuck)}."
        )
    log.info(
        f"{study.trials:,} trials of {study.rounds:,} rounds for each of {len(study.policies)} "
        "policies."
    )
    job.save("aggregate", None)
