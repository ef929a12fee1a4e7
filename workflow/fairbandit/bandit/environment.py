"""The truth: it draws users, mediators and rewards, and knows the true means. No policy gets it."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.beliefs import Beliefs, Cells, table_cells
from fairbandit.causal.counterfactual import Twins, find_twins, twin_model
from fairbandit.causal.inference import Law, expectation, mediator_law
from fairbandit.causal.model import Model, Noise, Sample, Space


@dataclass(frozen=True)
class Environment:
    """The true model, in the form that rounds are drawn from.

    `law`, `cells`, `twin_mean` and `twins` have the rows of the `twin_model`, the profiles first.
    """

    space: Space
    weight: Floats  # (profiles,) the share of users
    online: Ints | None  # The profiles of the users who arrive, where a study sets some aside.
    law: Law  # Of the observed mediators.
    cells: Cells  # Of the reward's parents.
    cell_mean: Floats  # (cells,)
    noise: Noise
    twin_mean: Floats  # (rows, arms)
    twins: Twins

    @property
    def mean(self) -> Floats:
        """(profiles, arms) m(a, x)"""
        return self.twin_mean[: len(self.weight)]


def build_environment(model: Model, observed: tuple[str, ...], online: Ints | None) -> Environment:
    """Compile the true `model`, of whose mediators a policy sees those `observed`."""
    reward, world = model.reward, twin_model(model)
    return Environment(
        space=model.space,
        weight=model.population.weight,
        online=online,
        cells=table_cells(world.space, reward.parents, observed),
        law=mediator_law(world, observed),
        cell_mean=np.ravel(reward.mean),
        noise=reward.noise,
        twin_mean=expectation(world, reward.mean),
        twins=find_twins(world.space, world.population),
    )


@dataclass(frozen=True)
class Problem:
    """A study compiled for simulation: the truth, and apart from it what policies are given."""

    environment: Environment
    beliefs: Beliefs
    offline: Sample  # What a warm policy sees first.
