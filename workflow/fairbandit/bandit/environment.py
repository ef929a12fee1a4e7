"""The truth: it draws users, mediators and rewards, and knows the true means. No policy gets it."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.beliefs import Beliefs, Cells, table_cells
from fairbandit.causal.counterfactual import Twins, find_twins
from fairbandit.causal.inference import Law, expectation, mediator_law
from fairbandit.causal.model import Model, Noise, Sample, Space


@dataclass(frozen=True)
class Environment:
    """The true model, in the form that rounds are drawn from."""

    space: Space
    weight: Floats  # (profiles,) the share of users
    online: Ints | None  # The profiles of the users who arrive, where a study sets some aside.
    law: Law  # Of the observed mediators.
    cells: Cells  # Of the reward's parents.
    cell_mean: Floats  # (cells,)
    noise: Noise
    mean: Floats  # (profiles, arms) m(a, x)
    twins: Twins


def build_environment(model: Model, observed: tuple[str, ...], online: Ints | None) -> Environment:
    """Compile the true `model`, of whose mediators a policy sees those `observed`."""
    reward = model.reward
    return Environment(
        space=model.space,
        weight=model.population.weight,
        online=online,
        cells=table_cells(model.space, reward.parents, observed),
        law=mediator_law(model, observed),
        cell_mean=np.ravel(reward.mean),
        noise=reward.noise,
        mean=expectation(model, reward.mean),
        twins=find_twins(model.space, model.population),
    )


@dataclass(frozen=True)
class Problem:
    """A study compiled for simulation: the truth, and apart from it what policies are given."""

    environment: Environment
    beliefs: Beliefs
    offline: Sample  # What a warm policy sees first.
