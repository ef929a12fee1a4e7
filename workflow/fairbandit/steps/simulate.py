"""Simulate one batch: the blocks of trials in it that are not stored yet."""

import logging
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from fairbandit.bandit.batches import Batch
from fairbandit.bandit.blocks import block_path, holds, write_block
from fairbandit.runner.plan import policy_digest
from fairbandit.steps.job import Job
from fairbandit.study.policy import PolicySpec
from fairbandit.support import archive, fingerprint

if TYPE_CHECKING:
    from fairbandit.bandit.simulation import Simulator

log = logging.getLogger("fairbandit")
progress = logging.getLogger("fairbandit.progress")
_QUIET_FOR = 10  # Seconds between progress lines.


class BlockStore:
    """A study's blocks. Loads the model, and numba, only once a block has to be simulated."""

    def __init__(self, job: Job) -> None:
        self.job, study = job, job.study
        inputs = [
            archive.read_header(job.input(f"work/{name}.npz"))["digest"]
            for name in ("problem", "audit")
        ]
        code = fingerprint.code("fairbandit.bandit.simulation", "fairbandit.bandit.blocks")
        self._common = code, inputs, study.name, study.replicate, study.seed, study.rounds
        self._last_said = time.monotonic()

    def path(self, policy: PolicySpec, trials: range) -> Path:
        return block_path(self.job.results / self.job.target, policy.name, trials)

    def fill(self, batch: Batch) -> int:
        """Simulate what is missing or out of date, and return how many blocks that was."""
        simulated = 0
        for trials, policies in batch.items():
            keys = {
                p.name: fingerprint.digest(self._common, policy_digest(p), str(trials))
                for p in policies
            }
            if missing := [p for p in policies if not holds(self.path(p, trials), keys[p.name])]:
                for policy, scores in zip(
                    missing, self._simulator.run(missing, trials, self._say), strict=True
                ):
                    write_block(
                        self.path(policy, trials),
                        keys[policy.name],
                        self._simulator.experiment.thresholds,
                        scores,
                    )
                simulated += len(missing)
        return simulated

    def _say(self, trial: int, rounds: int) -> None:
        if time.monotonic() - self._last_said > _QUIET_FOR:
            self._last_said = time.monotonic()
            progress.info(
                f"{self.job.target}: trial {trial + 1:,}, round {rounds:,} of "
                f"{self.job.study.rounds:,}"
            )

    @cached_property
    def _simulator(self) -> "Simulator":
        from fairbandit.bandit.simulation import Experiment, Simulator

        findings = self.job.load("audit")
        return Simulator(
            self.job.load("problem"),
            findings.gaps,
            Experiment.of(self.job.study, findings.thresholds),
        )


def run(job: Job) -> None:
    batch = job.plan.batches(job.target)[job.batch]
    simulated = BlockStore(job).fill(batch)
    log.info(
        f"Simulated {simulated} blocks, and found {sum(map(len, batch.values())) - simulated} "
        "already stored."
    )
    job.save(f"batch-{job.batch}", None)
