"""All that a policy is given: profiles, arms, P(z | x, a), twins, a noise scale. No mean reward."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.bandit.cells import Cells, pooled_cells
from fairbandit.causal.counterfactual import Twins, find_twins
from fairbandit.causal.inference import Law, mediator_law
from fairbandit.causal.model import Model, Reward, Sample, Space
from fairbandit.support.arrays import Floats, Ints, ravel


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

    def outcomes(self, sample: Sample) -> Ints:
        """(rows,) the outcome m of each row."""
        return ravel(sample.codes(self.space, self.observed), self.space.sizes(self.observed))


def build_beliefs(
    model: Model,
    separator: Sequence[str],
    observed: tuple[str, ...],
    declared: Reward,
    safety: Safety,
) -> Beliefs:
    """Beliefs from the policies' `model`. Of the `declared` reward, only σ and the range."""
    space, roles = model.space, model.space.roles
    pools = {
        "arm": roles.arms,
        "context": roles.users + roles.arms,
        "parents": model.reward.parents,
        "separator": tuple(separator),
    }
    poolings = {}
    for key, names in pools.items():
        cells = pooled_cells(space, names, observed)
        if key in ("parents", "separator"):
            limits.CELLS.check(cells.count, f"pooling by {', '.join(names)}")
        law = mediator_law(model, [name for name in observed if name in names])
        poolings[key] = Pooling(names, cells, law, noise_scale(declared, names))
    twins = find_twins(space, model.population)
    binary = declared.noise.kind == "bernoulli"
    return Beliefs(space, observed, poolings, twins, declared.range, binary, safety)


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
