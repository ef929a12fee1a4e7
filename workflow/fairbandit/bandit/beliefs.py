"""All that a policy is given: profiles, arms, P(z | x, a), twins, a noise scale. No mean reward."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, ravel
from fairbandit.bandit.auto_cells import promised_regret
from fairbandit.bandit.cells import Cells, pooled_cells
from fairbandit.bandit.grounds import Grounds
from fairbandit.causal.counterfactual import Twins, find_twins
from fairbandit.causal.inference import Law, mediator_law
from fairbandit.causal.model import Model, Reward, Sample, Space


@dataclass(frozen=True)
class Pooling:
    """One way to pool rewards: the variables whose values are the cells."""

    names: tuple[str, ...]
    cells: Cells
    law: Law  # Of the mediators among `names`.
    noise: float  # σ, a sub-Gaussian scale of the reward within any one cell


@dataclass(frozen=True)
class Safety:
    """What a study declares about fairness."""

    control: int | None  # The arm over which uplift is measured, if τ applies to the uplift.
    uniform: bool  # Whether the uniform policy is the safe one.
    bound: Floats  # (arms,) a known bound on |Δ|, or infinity


@dataclass(frozen=True)
class Beliefs:
    space: Space
    observed: tuple[str, ...]  # The mediators that are seen after each round.
    poolings: dict[str, Pooling]  # By `PolicySpec.cells`.
    twins: Twins
    range: tuple[float, float]  # Of the cell means.
    binary: bool  # Whether every reward is 0 or 1.
    safety: Safety
    grounds: Grounds | None = None  # A policy saved in format 1 has none.

    def outcomes(self, sample: Sample) -> Ints:
        """(rows,) the outcome m of each row."""
        return ravel(sample.codes(self.space, self.observed), self.space.sizes(self.observed))


def build_beliefs(
    model: Model,
    separator: Sequence[str],
    observed: tuple[str, ...],
    safety: Safety,
    grounds: Grounds,
) -> Beliefs:
    """Beliefs from the policies' `model`. Of its mean rewards, only their spread, for σ."""
    space, roles, reward = model.space, model.space.roles, model.reward
    pools = {
        "arm": roles.arms,
        "context": roles.users + roles.arms,
        "parents": reward.parents,
        "separator": tuple(separator),
    }
    poolings = {}
    for key, names in pools.items():
        cells = pooled_cells(space, names, observed)
        if key in ("parents", "separator"):
            limits.CELLS.check(cells.count, f"pooling by {', '.join(names)}")
        law = mediator_law(model, [name for name in observed if name in names])
        poolings[key] = Pooling(names, cells, law, noise_scale(reward, names))
    poolings["auto"] = _most_promising(poolings["separator"], poolings["parents"], reward.range)
    twins = find_twins(space, model.population)
    binary = reward.noise.kind == "bernoulli"
    return Beliefs(space, observed, poolings, twins, reward.range, binary, safety, grounds)


def _most_promising(separator: Pooling, parents: Pooling, span: tuple[float, float]) -> Pooling:
    if set(separator.names) == set(parents.names):
        return separator
    return min(separator, parents, key=lambda p: promised_regret(p.cells, p.law, p.noise, span))


def noise_scale(reward: Reward, names: Sequence[str]) -> float:
    """A sub-Gaussian scale of the reward given `names`.

    The parents left out move its mean within an interval, which by Hoeffding's lemma adds half
    of that interval's length, in quadrature, to the noise.
    """
    if reward.noise.kind == "bernoulli":
        return 0.5
    left_out = tuple(axis for axis, name in enumerate(reward.parents) if name not in names)
    spread = float(np.max(np.ptp(reward.mean, axis=left_out)))
    return math.hypot(reward.noise.scale, spread / 2)
