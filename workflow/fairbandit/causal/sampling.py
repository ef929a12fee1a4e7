"""Drawing an offline sample from a model."""

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints
from fairbandit.causal.model import Model, Sample
from fairbandit.causal.network import topological_order


def draw_sample(model: Model, profile: Ints, arm: Ints, rng: np.random.Generator) -> Sample:
    """What happens when these profiles get these arms."""
    space, network = model.space, model.network
    limits.SAMPLE.check(len(profile) * len(space.variables), "the offline sample")
    codes = dict(zip(space.roles.users, space.profiles[profile].T, strict=True))
    codes |= dict(zip(space.roles.arms, space.arms[arm].T, strict=True))
    for name in topological_order(network.parents):
        if name not in codes:
            below = np.cumsum(network.tables[name], axis=-1)[..., :-1]
            rows = below[tuple(codes[cause] for cause in network.parents[name])]
            codes[name] = (rng.random(len(profile))[:, None] >= rows).sum(axis=1)
    mean = model.reward.mean[tuple(codes[cause] for cause in model.reward.parents)]
    reward = model.reward.noise.draw(rng, np.broadcast_to(mean, profile.shape))
    return Sample(profile, arm, {name: codes[name] for name in space.roles.mediators}, reward)
