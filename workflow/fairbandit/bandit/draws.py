"""The environment's side of a trial: who arrives, and the chance in what follows."""

from collections.abc import Iterator

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.environment import Environment
from fairbandit.bandit.kernel.layout import LANES, Index, index_array
from fairbandit.bandit.kernel.rounds import Draws, World, draw_from_rows
from fairbandit.causal.counterfactual import UNSEEN

CHUNK = 8192  # Rounds drawn at a time, so that memory does not grow with their number.


def world_of(environment: Environment) -> World:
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


class Dealer:
    """Deals the rounds of a trial."""

    def __init__(self, environment: Environment) -> None:
        self._environment, twins = environment, environment.twins
        self._possible = index_array(np.flatnonzero(environment.weight))
        self._users = _Distributions(
            environment.weight[self._possible], np.array([0, len(self._possible)])
        )
        self._twins = _Distributions(twins.chance, twins.start)
        groups = twins.family.shape[1]
        others = (environment.space.group[:, None] + np.arange(groups)) % groups
        self._family = index_array(np.take_along_axis(twins.family, others, axis=1))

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
