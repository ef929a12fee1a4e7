"""The environment's side of a trial: who arrives, and the chance in what follows."""

from collections.abc import Iterator

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.environment import Environment
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.kernel.rounds import Draws, World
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


def arrivals(environment: Environment, rng: np.random.Generator, rounds: int) -> Iterator[Draws]:
    """Users set aside come in a new order, and then with replacement; others by their weights."""
    online = environment.online
    queue = np.zeros(0, np.int64) if online is None else rng.permutation(online)
    for first in range(0, rounds, CHUNK):
        count = min(CHUNK, rounds - first)
        if online is None:
            cumulative = np.cumsum(environment.weight)
            profile = np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
        else:
            queued = queue[first : first + count]
            profile = np.concatenate([queued, rng.choice(online, count - len(queued))])
        yield _with_chance(environment, rng, profile)


def twin_draws(environment: Environment, rng: np.random.Generator, draws: Draws) -> Draws:
    """Independent rounds for a random other group, with the effects of S drawn afresh under it."""
    twins, space, count = environment.twins, environment.space, len(draws.profile)
    other = (space.group[draws.profile] + rng.integers(1, len(space.groups), count)) % len(
        space.groups
    )
    family = twins.family[draws.profile, other]
    entry = np.searchsorted(np.cumsum(twins.chance), family + rng.random(count), side="right")
    twin = twins.member[np.clip(entry, twins.start[family], twins.start[family + 1] - 1)]
    return _with_chance(environment, rng, np.where(twin == UNSEEN, draws.profile, twin))


def _with_chance(environment: Environment, rng: np.random.Generator, profile: Ints) -> Draws:
    count = len(profile)
    return Draws(index_array(profile), rng.random(count), environment.noise.ingredients(rng, count))


def _cumulative(chance: Floats, start: Ints) -> Floats:
    running = np.cumsum(chance)
    return np.asarray(running - np.repeat((running - chance)[start[:-1]], np.diff(start)))
