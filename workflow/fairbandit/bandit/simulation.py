"""Trials: every policy meets the same users and the same noise, and is scored by the truth."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fairbandit.bandit.audit import Gaps
from fairbandit.bandit.custom import CustomPlayer, takes_threshold
from fairbandit.bandit.draws import CHUNK, Dealer, world_of
from fairbandit.bandit.kernel.layout import PolicyState, Records
from fairbandit.bandit.kernel.rounds import NO_CLAIMS, ROUND, Claims, Draws, World, play
from fairbandit.bandit.kernel.scoring import score
from fairbandit.bandit.policies import PolicyFactory, copy_of
from fairbandit.bandit.problem import Problem
from fairbandit.bandit.scorer import ScoredRun, Scorer, block_scores, true_families
from fairbandit.bandit.scores import Scores
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.randomness import stream

Player = Callable[[World, Draws, Records], Claims | None]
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
        return cls(*study.drawn_as, study.seed, study.rounds, thresholds)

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
        self._dealer = Dealer(problem.environment)
        self._log = np.zeros(min(CHUNK, experiment.rounds), ROUND)
        self._families = true_families(problem.environment, problem.beliefs.safety.control)
        self._starts: dict[str, PolicyState] = {}
        self._generators: dict[tuple[str, float], np.random.Generator] = {}
        self._scorers: dict[tuple[float, ...], Scorer] = {}

    def run(
        self, specs: Sequence[PolicySpec], trials: range, progress: Progress | None = None
    ) -> list[Scores]:
        """Each policy's scores in these trials."""
        by_trial = [self._trial(specs, trial, progress) for trial in trials]
        return [block_scores([runs[i] for runs in by_trial]) for i in range(len(specs))]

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
    ) -> list[list[ScoredRun]]:
        runs = []
        for position, spec in enumerate(specs):
            for taus in self._alike(spec):
                player, scorer = self._player(spec, taus[0], trial), self._scorer(taus)
                runs.append((position, player, scorer, scorer.new_tally(is_guarded(spec))))
        twin_rng, done = self.experiment.stream(trial, "twins"), 0
        for draws in self._arrivals(trial):
            twins = self._dealer.twins(twin_rng, draws)
            for _, player, scorer, tally in runs:
                claims = player(self.world, draws, self._log) or NO_CLAIMS
                score(scorer.truth, self.world, draws, twins, self._log, claims, tally)
            done += len(draws.profile)
            if progress:
                progress(trial, done)
        by_policy: list[list[ScoredRun]] = [[] for _ in specs]
        for position, _, scorer, tally in runs:
            by_policy[position].append(scorer.finished(tally, self._families))
        return by_policy

    def _alike(self, spec: PolicySpec) -> list[tuple[float, ...]]:
        """The thresholds, with those together at which the policy plays the same rounds."""
        thresholds = self.experiment.thresholds
        idle_from = self.factory.idle_from(spec) if is_guarded(spec) else -math.inf
        idle = tuple(tau for tau in thresholds if tau >= idle_from)
        return [(tau,) for tau in thresholds if tau < idle_from] + [idle] * bool(idle)

    def _arrivals(self, trial: int) -> Iterator[Draws]:
        rng = self.experiment.stream(trial, "environment")
        return self._dealer.arrivals(rng, self.experiment.rounds)

    def _player(self, spec: PolicySpec, tau: float, trial: int) -> Player:
        rng = self.policy_stream(spec, trial)
        if spec.user_class:
            return CustomPlayer(spec, self.problem.beliefs, self.problem.offline, tau, rng).play
        if spec.name not in self._starts:
            self._starts[spec.name] = self.factory.start(spec, tau, self.problem.offline)
        # numba takes as long to accept a new generator as to play 500 rounds, so one is reused.
        reused = self._generators.setdefault((spec.name, tau), rng)
        reused.bit_generator.state = rng.bit_generator.state
        return partial(play, copy_of(self._starts[spec.name], tau), reused)

    def _scorer(self, thresholds: tuple[float, ...]) -> Scorer:
        if thresholds not in self._scorers:
            environment, rounds = self.problem.environment, self.experiment.rounds
            self._scorers[thresholds] = Scorer(environment, self.gaps, thresholds, rounds)
        return self._scorers[thresholds]
