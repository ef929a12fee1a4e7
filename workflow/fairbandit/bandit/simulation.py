"""Trials: every policy meets the same users and the same noise, and is scored by the truth."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairbandit.bandit.audit import Gaps, best_fair
from fairbandit.bandit.custom import CustomPlayer, takes_threshold
from fairbandit.bandit.draws import CHUNK, arrivals, twin_draws, world_of
from fairbandit.bandit.kernel.layout import Policy, Records, index_array
from fairbandit.bandit.kernel.rounds import ROUND, Draws, World, play
from fairbandit.bandit.kernel.scoring import Tally, Truth, score
from fairbandit.bandit.policies import PolicyFactory, copy_of
from fairbandit.bandit.problem import Problem
from fairbandit.bandit.scores import SCORES, Scores, curve_points
from fairbandit.streams import stream
from fairbandit.study.policy import PolicySpec
from fairbandit.study.schema import StudySpec

Player = Callable[[World, Draws, Records], None]
Progress = Callable[[int, int], None]  # Told the trial, and how many of its rounds are done.


@dataclass(frozen=True)
class Experiment:
    """Everything but the problem and the policy that a trial's numbers depend on."""

    study: str
    replicate: int
    seed: int
    rounds: int
    thresholds: tuple[float, ...]

    @classmethod
    def of(cls, study: StudySpec, thresholds: tuple[float, ...]) -> "Experiment":
        return cls(study.name, study.replicate, study.seed, study.rounds, thresholds)

    def stream(self, trial: int, *names: str) -> np.random.Generator:
        return stream(self.seed, self.study, self.replicate, "trial", trial, *names)


def is_guarded(spec: PolicySpec) -> bool:
    """Whether the policy depends on τ, and so runs once for each."""
    return takes_threshold(spec) if spec.user_class else spec.guard != "none"


class Simulator:
    def __init__(self, problem: Problem, gaps: Gaps, experiment: Experiment) -> None:
        self.problem, self.gaps, self.experiment = problem, gaps, experiment
        self.world = world_of(problem.environment)
        self.factory = PolicyFactory(problem.beliefs)
        self._points = index_array(curve_points(experiment.rounds))
        self._log = np.zeros(min(CHUNK, experiment.rounds), ROUND)
        self._starts: dict[tuple[str, float], Policy] = {}
        self._truths: dict[tuple[float, ...], Truth] = {}

    def run(
        self, specs: Sequence[PolicySpec], trials: range, progress: Progress | None = None
    ) -> list[Scores]:
        """Each policy's scores in these trials."""
        by_trial = [self._trial(specs, trial, progress) for trial in trials]
        return [_summary([tallies[i] for tallies in by_trial]) for i in range(len(specs))]

    def rounds(self, spec: PolicySpec, tau: float, trial: int) -> Iterator[tuple[Draws, Records]]:
        """The rounds that a policy plays in one trial, a chunk at a time."""
        player = self._player(spec, tau, trial)
        for draws in self._arrivals(trial):
            player(self.world, draws, self._log)
            yield draws, self._log[: len(draws.profile)]

    def policy_stream(self, spec: PolicySpec, trial: int) -> np.random.Generator:
        return self.experiment.stream(trial, "policy", spec.name)

    def _trial(
        self, specs: Sequence[PolicySpec], trial: int, progress: Progress | None
    ) -> list[list[Tally]]:
        thresholds, runs, tallies = self.experiment.thresholds, [], []
        for spec in specs:
            scored_at = [(tau,) for tau in thresholds] if is_guarded(spec) else [thresholds]
            tallies.append([self._tally(len(taus)) for taus in scored_at])
            for taus, tally in zip(scored_at, tallies[-1], strict=True):
                runs.append((self._player(spec, taus[0], trial), self._truth(taus), tally))
        twin_rng = self.experiment.stream(trial, "twins")
        for draws in self._arrivals(trial):
            twins = twin_draws(self.problem.environment, twin_rng, draws)
            for player, truth, tally in runs:
                player(self.world, draws, self._log)
                score(truth, self.world, draws, twins, self._log, tally)
            if progress:
                progress(trial, int(tallies[0][0].clock[0]))
        return tallies

    def _arrivals(self, trial: int) -> Iterator[Draws]:
        rng = self.experiment.stream(trial, "environment")
        return arrivals(self.problem.environment, rng, self.experiment.rounds)

    def _player(self, spec: PolicySpec, tau: float, trial: int) -> Player:
        rng = self.policy_stream(spec, trial)
        if spec.user_class:
            return CustomPlayer(spec, self.problem.beliefs, self.problem.offline, tau, rng).play
        if (spec.name, tau) not in self._starts:
            self._starts[spec.name, tau] = self.factory.start(spec, tau, self.problem.offline)
        return partial(play, copy_of(self._starts[spec.name, tau]), rng)

    def _truth(self, thresholds: tuple[float, ...]) -> Truth:
        if thresholds not in self._truths:
            environment, gaps = self.problem.environment, self.gaps
            fair = np.column_stack(
                [best_fair(environment.mean, gaps.far, tau) for tau in thresholds]
            )
            tables = (
                environment.mean,
                gaps.far,
                gaps.near,
                environment.mean.max(axis=1),
                np.array(thresholds, float),
                fair,
            )
            self._truths[thresholds] = Truth(
                index_array(environment.space.group), *map(np.ascontiguousarray, tables)
            )
        return self._truths[thresholds]

    def _tally(self, thresholds: int) -> Tally:
        shape, groups = (thresholds, len(SCORES)), len(self.problem.environment.space.groups)
        return Tally(
            np.zeros(2, np.uint32),
            self._points,
            np.zeros(shape),
            np.zeros((len(self._points), *shape)),
            np.zeros((groups, 2)),
        )


def _summary(by_trial: list[list[Tally]]) -> Scores:
    curves = np.array(
        [np.concatenate([tally.curve for tally in tallies], axis=1) for tallies in by_trial]
    )
    groups = np.array(
        [[tally.groups for tally in tallies for _ in tally.sums] for tallies in by_trial]
    )
    mean = curves.mean(axis=0)
    return Scores(curves[:, -1], groups, mean, ((curves - mean) ** 2).sum(axis=0))
