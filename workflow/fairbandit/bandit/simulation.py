"""Trials: every policy meets the same users and the same noise, and is scored by the truth."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats, Ints, starts
from fairbandit.bandit.audit import Gaps, best_fair
from fairbandit.bandit.custom import CustomPlayer, takes_threshold
from fairbandit.bandit.environment import Environment, Problem
from fairbandit.bandit.factory import PolicyFactory, copy_of
from fairbandit.bandit.kernel.layout import (
    LANES,
    TOLERANCE,
    Index,
    PolicyState,
    Records,
    aligned_zeros,
    index_array,
)
from fairbandit.bandit.kernel.rounds import (
    NO_CLAIMS,
    ROUND,
    Claims,
    Draws,
    World,
    draw_from_rows,
)
from fairbandit.bandit.kernel.scoring import Tally, TrueFamilies, Truth, policy_gap, score
from fairbandit.bandit.metrics import SCORES, Scores, curve_points
from fairbandit.causal.counterfactual import UNSEEN
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.randomness import stream

Player = Callable[[World, Draws, Records], Claims | None]
Progress = Callable[[int, int], None]  # Told the trial, and how many of its rounds are done.
CHUNK = 8192  # Rounds drawn at a time, so that memory does not grow with their number.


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


class ScoredRun(NamedTuple):
    """One pass through a trial, scored at some thresholds."""

    curve: Floats  # (points, thresholds, scores)
    groups: Floats  # (groups, 2)
    policy_gap: float


class Scorer:
    """What rounds are scored against, at some thresholds."""

    def __init__(
        self, environment: Environment, gaps: Gaps, thresholds: Sequence[float], rounds: int
    ) -> None:
        self.thresholds, self._groups = len(thresholds), len(environment.space.groups)
        self._points = index_array(curve_points(rounds))
        mean, best = np.ascontiguousarray(environment.twin_mean), environment.twin_mean.max(axis=1)
        limits = np.zeros(-(-len(thresholds) // LANES) * LANES)
        price = np.zeros((len(gaps.far), len(limits)))
        for k, tau in enumerate(thresholds):
            limits[k] = tau + TOLERANCE
            price[:, k] = best[: len(price)] - best_fair(environment.mean, gaps.far, tau)
        far, near = np.ascontiguousarray(gaps.far), np.ascontiguousarray(gaps.near)
        group = index_array(environment.space.group)
        self.truth = Truth(group, mean, far, near, best, limits, price.ravel())

    def new_tally(self, guarded: bool) -> Tally:
        size = len(SCORES) * len(self.truth.limits)
        curve, groups = np.zeros((len(self._points), size)), np.zeros((self._groups, 2))
        clock, profiles = np.zeros(2, np.uint32), np.zeros((len(self.truth.best), 2))
        return Tally(guarded, clock, self._points, aligned_zeros(size), curve, groups, profiles)

    def finished(self, tally: Tally, families: TrueFamilies) -> ScoredRun:
        by_score = tally.curve.reshape(len(self._points), len(SCORES), -1)
        curve = by_score[..., : self.thresholds].transpose(0, 2, 1)
        return ScoredRun(curve, tally.groups, policy_gap(families, tally.profiles))


class Simulator:
    """Runs policies through the trials of an experiment, and scores them against `gaps`."""

    def __init__(self, problem: Problem, gaps: Gaps, experiment: Experiment) -> None:
        self.problem, self.gaps, self.experiment = problem, gaps, experiment
        self.world = world_of(problem.environment)
        self.factory = PolicyFactory(problem.beliefs)
        self._sampler = Sampler(problem.environment)
        self._log = np.zeros(min(CHUNK, experiment.rounds), ROUND)
        self._families = true_families(problem.environment, problem.beliefs.safety.control)
        self._starts: dict[tuple[str, float], PolicyState] = {}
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
        """Return the generator of a policy's own draws in one trial."""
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
            twins = self._sampler.twins(twin_rng, draws)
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
        return self._sampler.arrivals(rng, self.experiment.rounds)

    def _player(self, spec: PolicySpec, tau: float, trial: int) -> Player:
        rng = self.policy_stream(spec, trial)
        if spec.user_class:
            return CustomPlayer(spec, self.problem.beliefs, self.problem.offline, tau, rng).play
        if (key := (spec.name, tau * spec.is_bayesian)) not in self._starts:
            self._starts[key] = self.factory.start(spec, tau, self.problem.offline)
        # numba takes as long to accept a new generator as to play 500 rounds, so one is reused.
        reused = self._generators.setdefault((spec.name, tau), rng)
        reused.bit_generator.state = rng.bit_generator.state
        return partial(self.factory.play, spec, copy_of(self._starts[key], tau), reused)

    def _scorer(self, thresholds: tuple[float, ...]) -> Scorer:
        if thresholds not in self._scorers:
            environment, rounds = self.problem.environment, self.experiment.rounds
            self._scorers[thresholds] = Scorer(environment, self.gaps, thresholds, rounds)
        return self._scorers[thresholds]


def world_of(environment: Environment) -> World:
    """Lay out the environment for the compiled loop."""
    law, cells = environment.law, environment.cells
    return World(
        user_row=index_array(law.user_row),
        arm_row=index_array(law.arm_row),
        start=index_array(law.start),
        outcome=index_array(law.value),
        cumulative=_cumulative(law.chance, law.start),
        user_cell=index_array(cells.user),
        arm_cell=index_array(cells.arm),
        outcome_cell=index_array(cells.outcome),
        recipe=environment.noise.recipe(environment.cell_mean),
    )


class Sampler:
    """Draws who arrives in a trial, and all the chance in what follows."""

    def __init__(self, environment: Environment) -> None:
        self._environment, twins = environment, environment.twins
        self._possible = index_array(np.flatnonzero(environment.weight))
        self._users = _Distributions(
            environment.weight[self._possible], np.array([0, len(self._possible)])
        )
        self._twins = _Distributions(twins.chance, twins.start)
        groups = twins.family.shape[1]
        others = (environment.space.group[:, None] + np.arange(groups)) % groups
        self._family = index_array(np.take_along_axis(twins.family[: len(others)], others, axis=1))

    def arrivals(self, rng: np.random.Generator, rounds: int) -> Iterator[Draws]:
        """Users set aside come in a new order, then with replacement; others by their weights."""
        online = self._environment.online
        queue = np.zeros(0, np.int64) if online is None else rng.permutation(online)
        for first in range(0, rounds, CHUNK):
            count = min(CHUNK, rounds - first)
            if online is None:
                profile = self._possible.take(self._users.draw(rng, np.zeros(count, np.uint32)))
            else:
                queued = queue[first : first + count]
                profile = np.concatenate([queued, rng.choice(online, count - len(queued))])
            yield self._with_chance(rng, profile)

    def twins(self, rng: np.random.Generator, draws: Draws) -> Draws:
        """Independent rounds for a random other group, with the effects of S drawn afresh."""
        groups = self._family.shape[1]
        other = rng.integers(1, groups, len(draws.profile))
        entry = self._twins.draw(rng, self._family.take(draws.profile * groups + other))
        twin = self._environment.twins.member.take(entry)
        return self._with_chance(rng, np.where(twin == UNSEEN, draws.profile, twin))

    def _with_chance(self, rng: np.random.Generator, profile: Ints) -> Draws:
        count, noise = len(profile), self._environment.noise
        return Draws(index_array(profile), rng.random(count), noise.ingredients(rng, count))


class _Distributions:
    """Distributions laid end to end: row i has the entries `start[i]:start[i + 1]`."""

    def __init__(self, chance: Floats, start: Ints) -> None:
        self._cumulative, self._start = _cumulative(chance, start), index_array(start)

    def draw(self, rng: np.random.Generator, row: Index) -> Index:
        entry = np.empty(len(row), np.uint32)
        draw_from_rows(self._cumulative, self._start, row, rng.random(len(row)), entry)
        return entry


def _cumulative(chance: Floats, start: Ints) -> Floats:
    """Within each row, and with the padding that `first_above` reads."""
    running = np.cumsum(chance)
    within = running - np.repeat((running - chance)[start[:-1]], np.diff(start))
    return np.concatenate([within, np.ones(LANES)])


def true_families(environment: Environment, control: int | None) -> TrueFamilies:
    """Lay out the true twins for `policy_gap`."""
    mean, twins, real = environment.twin_mean, environment.twins, len(environment.weight)
    group = np.resize(environment.space.group, len(mean))
    count, home = len(twins.start) - 1, twins.family[np.arange(len(mean)), group]
    member = np.argsort(home, kind="stable")
    return TrueFamilies(
        start=index_array(starts(home, count)),
        member=index_array(member),
        chance=environment.weight[member % real],
        is_real=np.isin(np.arange(count), home[:real]),
        best=mean.max(axis=1) - (0.0 if control is None else mean[:, control]),
        by_group=np.zeros((twins.family.shape[1], 2)),
        by_family=np.zeros((count, 2)),
    )


def block_scores(by_trial: Sequence[Sequence[ScoredRun]]) -> Scores:
    """One policy's scores, from each trial's runs in the order of their thresholds."""
    curves = np.array([np.concatenate([run.curve for run in runs], axis=1) for runs in by_trial])
    by_tau = [[run for run in runs for _ in range(run.curve.shape[1])] for runs in by_trial]
    groups = np.array([[run.groups for run in runs] for runs in by_tau])
    gaps = np.array([[run.policy_gap for run in runs] for runs in by_tau])
    mean = curves.mean(axis=0)
    return Scores(curves[:, -1], groups, gaps, mean, ((curves - mean) ** 2).sum(axis=0))
