"""The job that simulates trials, in blocks that are cached from one run to the next.

A cached block carries a digest of all that its numbers depend on. It is reused only while that
digest holds, whichever job made it.
"""

import logging
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from fairbandit.bandit.metrics import block_rows
from fairbandit.config.load import Variant
from fairbandit.io.archive import load_as, read_header
from fairbandit.io.fingerprint import digest
from fairbandit.io.results import read_parquet, write_parquet
from fairbandit.paths import slug
from fairbandit.runner.job import Job, progress
from fairbandit.studies.study_type import study_type

log = logging.getLogger("fairbandit")
_QUIET_FOR = 20  # Seconds between progress lines.

if TYPE_CHECKING:
    from fairbandit.bandit.simulation import Simulator


def preload_simulate() -> None:
    """Load or compile the kernels once, for all of the run's batches."""
    from fairbandit.studies.simulation import compile_kernels

    compile_kernels()


def run_simulate(job: Job) -> None:
    """Simulate one batch of trials, but for the blocks that are cached."""

    def blocks() -> Iterator[Any]:
        files = zip(
            job.variants.values(), job.inputs["problems"], job.inputs["findings"], strict=True
        )
        for variant, problem, findings in files:
            trials = _Trials(job, variant, problem, findings)
            for block in job.params["blocks"][variant.folder]:
                yield from trials.block(range(*block["trials"]), block["policies"])

    write_parquet(
        job.output["batch"], (dict(zip(t.column_names, t.columns, strict=True)) for t in blocks())
    )


class _Trials:
    """A variant's blocks. Loads the model, and numba, only once a block has to be simulated."""

    def __init__(self, job: Job, variant: Variant, problem: Path, findings: Path) -> None:
        self.variant, self.problem, self.findings = variant, problem, findings
        self.cache: Path = job.input["cache"]
        study, inputs = variant.spec, [read_header(file)["digest"] for file in (problem, findings)]
        rounds = study.slice(["rounds"])["rounds"]
        self._common = job.params["kernel"], inputs, variant.folder, study.seed, rounds
        self._last_said = time.monotonic()

    def block(self, trials: range, policies: dict[str, str]) -> list[Any]:
        """A table for each of `policies`, which maps their names to their digests."""
        keys = {name: digest(self._common, key, str(trials)) for name, key in policies.items()}
        tables = {name: _cached(self._path(name, trials), key) for name, key in keys.items()}
        missing = [p for p in self.variant.spec.policies if tables.get(p.name, ...) is None]
        found = self._simulator.run(missing, trials, self._say) if missing else []
        for policy, scores in zip(missing, found, strict=True):
            thresholds = self._simulator.experiment.thresholds
            rows = block_rows(self.variant.folder, policy.name, thresholds, trials, scores)
            write_parquet(self._path(policy.name, trials), [rows], key=keys[policy.name])
            tables[policy.name] = pa.table(rows)
        log.info(f"{self.variant.folder}, {trials}: {len(missing)} of {len(keys)} were not cached.")
        return list(tables.values())

    def _path(self, policy: str, trials: range) -> Path:
        variant = self.variant.folder.partition("/variants/")[2]
        return self.cache / slug(policy) / variant / f"{trials.start:06d}.parquet"

    def _say(self, trial: int, rounds: int) -> None:
        if time.monotonic() - self._last_said > _QUIET_FOR:
            self._last_said, total = time.monotonic(), self._simulator.experiment.rounds
            progress.info(
                f"{self.variant.folder}: trial {trial + 1:,}, round {rounds:,} of {total:,}"
            )

    @cached_property
    def _simulator(self) -> "Simulator":
        from fairbandit.bandit.audit import Findings
        from fairbandit.bandit.environment import Problem
        from fairbandit.bandit.simulation import Experiment, Simulator

        findings = load_as(self.findings, Findings)
        study = study_type(self.variant.spec).as_simulated(findings.space)
        experiment = Experiment.of(study, findings.thresholds)
        return Simulator(load_as(self.problem, Problem), findings.gaps, experiment)


def _cached(path: Path, key: str) -> Any:
    try:
        table = read_parquet(path)
        return table if table.schema.metadata[b"key"] == key.encode() else None
    except (OSError, pa.ArrowException, KeyError, TypeError):
        return None
