"""Thompson sampling over whole causal models: each round takes one of `bandit.bayes`'s draws."""

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState


@inner
def fill_indices(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float
) -> None:
    """Take every arm's mean from the same draw. Each arm is an option of its own."""
    means, row = policy.posterior.means, policy.statistics.profile_class[profile]
    draw = int(rng.random() * means.shape[1])
    for arm in range(means.shape[2]):
        policy.scratch.option_index[arm] = means[row, draw, arm]
