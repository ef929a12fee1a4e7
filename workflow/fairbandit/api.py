"""The library's front door. `docs/library.md` lists what is public."""

import copy
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairbandit.arrays import grid
from fairbandit.bandit.batches import blocks
from fairbandit.bandit.simulation import Experiment, Simulator, is_guarded
from fairbandit.bandit.stepping import Policy
from fairbandit.bandit.users import intake_of
from fairbandit.causal.columns import label_columns, pair_columns
from fairbandit.causal.separator import Separator
from fairbandit.config.config import resolve_config
from fairbandit.config.load import Variant, locate, read_mapping, read_study, variants_of
from fairbandit.config.policy import PolicySpec, warn_of_idle_options
from fairbandit.config.random_model import exported
from fairbandit.config.schema import StudySpec
from fairbandit.deployment.rules import Rules, rules_of
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.io.results import Columns
from fairbandit.log_audit import tables
from fairbandit.log_audit.verdict import Evidence
from fairbandit.studies.audit import audit_rows
from fairbandit.studies.pipeline import Stages
from fairbandit.studies.simulation import aggregate
from fairbandit.studies.study_type import study_type

NamedPolicy = str | Mapping[str, Any] | type


class Study:
    """A study, worked out in memory when first asked. Its numbers are those of the workflow."""

    def __init__(self, path: Path | Mapping[str, Any], config: Mapping[str, Any]) -> None:
        self._replicate = 0
        self._path, self._written = (
            (path, read_study(path)) if isinstance(path, Path) else read_mapping(path)
        )
        self._config = copy.deepcopy(dict(config))
        spec = self._spec()
        self._stages = Stages(spec, resolve_config(config).sources_of(spec))

    @property
    def name(self) -> str:
        return self._stages.spec.name

    @property
    def thresholds(self) -> tuple[float, ...]:
        return study_type(self._stages.spec).thresholds(self._stages.sampled)

    def replicate(self, number: int) -> "Study":
        """The study with its sample redrawn, and for a `random` one, another model."""
        other = copy.copy(self)
        other._replicate = operator.index(number)
        other._stages = Stages(other._spec(), self._stages.sources)
        return other

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a `random` study's model as a study of its own."""
        write_text(Path(path), exported(self._variant()))

    def edges(self) -> list[tuple[str, str]]:
        """The DAG that the policies use, as (source, target) pairs."""
        return sorted(self._stages.graph.edges)

    def separator(self) -> Separator:
        """The minimum d-separation set: its `names` (W), `mediators` (Z) and `size`."""
        return self._stages.separator

    def audit(self) -> pd.DataFrame:
        """The rows of `audit.parquet`."""
        return _frame(audit_rows(self._stages.examined[0]))

    def verdict(self) -> pd.DataFrame:
        """For a log, the rows of `verdict.csv`."""
        return pd.DataFrame(tables.verdict_rows(self._evidence))

    def gaps(self) -> pd.DataFrame:
        """For a log, the rows of `gaps.csv`."""
        return pd.DataFrame(tables.gap_rows(self._evidence))

    def logged_gaps(self) -> pd.DataFrame:
        """For a log, the rows of `logged_gaps.csv`."""
        return pd.DataFrame(tables.logged_rows(self._evidence))

    def subgroups(self) -> pd.DataFrame:
        """For a log, the rows of `subgroups.csv`."""
        header = tables.subgroup_header(self._evidence)
        return pd.DataFrame(tables.subgroup_rows(self._evidence), columns=header)

    def recommend(self, tau: float | None = None) -> Rules:
        """For a log, the best rules; or with `tau`, the best whose gap in benefit is within it."""
        return rules_of(self._of_a_log.learner, tau)

    def simulate(
        self,
        policies: Sequence[NamedPolicy] | None = None,
        *,
        trials: int | None = None,
        rounds: int | None = None,
        thresholds: Sequence[float] | None = None,
    ) -> pd.DataFrame:
        """The rows of `trials.parquet`. Arguments left out are the study's."""
        spec = self._spec(policies=policies, trials=trials, rounds=rounds, thresholds=thresholds)
        spec = study_type(spec).as_simulated(self._stages.sampled.space)
        simulator = self._simulator(spec)
        scores = (
            (policy.name, found)
            for block in blocks(spec.trials)
            for policy, found in zip(
                spec.policies, simulator.run(spec.policies, block), strict=True
            )
        )
        return _frame(
            result.trials() for result in aggregate(spec, self._stages.examined[1], scores)
        )

    def history(
        self,
        policy: NamedPolicy,
        *,
        tau: float | None = None,
        trial: int = 0,
        rounds: int | None = None,
    ) -> pd.DataFrame:
        """One trial, a row per round: `user_*`, `arm_*`, `mediator_*`, `reward`, `fallback`."""
        spec, chosen, tau = self._one_policy(policy, tau, rounds)
        space, observed = self._stages.sampled.space, self._stages.problem.beliefs.observed
        parts = []
        for draws, played in self._simulator(spec).rounds(chosen, tau, trial):
            labels = pair_columns(space, draws.profile, played["arm"])
            labels |= label_columns(
                space, "mediator", observed, grid(space.sizes(observed))[played["outcome"]]
            )
            parts.append(
                labels | {"reward": played["reward"].copy(), "fallback": played["fallback"] > 0}
            )
        return _frame(parts)

    def policy(self, policy: NamedPolicy, *, tau: float | None = None, trial: int = 0) -> Policy:
        """A built-in policy to drive by hand. Given a trial's rounds, it picks the same arms."""
        spec, chosen, tau = self._one_policy(policy, tau, None)
        if chosen.user_class:
            raise FairbanditError(
                f"{chosen.name!r} is a class of your own; make an instance of it yourself."
            )
        simulator = self._simulator(spec)
        state = simulator.factory.start(chosen, tau, simulator.problem.offline)
        beliefs, data = simulator.problem.beliefs, self._stages.data
        intake = intake_of(
            spec, chosen, self._stages.fit.model, beliefs, data.users.binnings if data else ()
        )
        return Policy(chosen, beliefs, state, simulator.policy_stream(chosen, trial), intake)

    @property
    def _evidence(self) -> Evidence:
        return self._of_a_log.evidence

    @property
    def _of_a_log(self) -> Stages:
        if study_type(self._stages.spec).knows_truth:
            raise FairbanditError(
                f"{self.name} is not a log. Its model is known, so `audit()` is exact."
            )
        return self._stages

    def _spec(self, **changes: object) -> StudySpec:
        return self._variant(**changes).spec

    def _variant(self, **changes: object) -> Variant:
        given = {
            key: list(value) if isinstance(value, np.ndarray) else value
            for key, value in changes.items()
            if value is not None
        }
        overrides = resolve_config(self._config | given).overrides
        return variants_of(self._written, self._path, overrides)[0].redrawn(self._replicate)

    def _one_policy(
        self, policy: NamedPolicy, tau: float | None, rounds: int | None
    ) -> tuple[StudySpec, PolicySpec, float]:
        spec = self._spec(policies=[policy], thresholds=[tau or 0.0], rounds=rounds)
        spec = study_type(spec).as_simulated(self._stages.sampled.space)
        if tau is None and is_guarded(spec.policies[0]):
            raise FairbanditError(
                f"{spec.policies[0].name!r} has a guard, so it needs a threshold: pass tau=..."
            )
        warn_of_idle_options(spec.policies, self._stages.problem.beliefs.binary)
        return spec, spec.policies[0], tau or 0.0

    def _simulator(self, spec: StudySpec) -> Simulator:
        findings = self._stages.examined[1]
        return Simulator(
            self._stages.problem,
            findings.gaps,
            Experiment.of(spec, spec.thresholds or findings.thresholds),
        )


def load_study(study: str | os.PathLike[str] | Mapping[str, Any], **config: Any) -> Study:
    """A study file, a bundled study by name, or a mapping with a study's keys and its `name`.

    Keywords are config keys, such as `seed`.
    """
    return Study(study if isinstance(study, Mapping) else locate(Path(study)).absolute(), config)


def _frame(parts: Iterable[Columns]) -> pd.DataFrame:
    frame: pd.DataFrame = pa.concat_tables([pa.table(dict(part)) for part in parts]).to_pandas()
    return frame
