"""The upper confidence bound (Eq. 5 and 6), averaged over the cells that an arm leads to."""

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState
from fairbandit.bandit.kernel.options import average_over_cells


@inner
def fill_indices(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float
) -> None:
    """Take each cell within reach at the upper end of its interval."""
    distributions, settings, scratch = policy.distributions, policy.settings, policy.scratch
    context_class = distributions.context_class[profile]
    first = distributions.reach_start[context_class]
    for i in range(distributions.reach_start[context_class + 1] - first):
        cell = policy.cells[distributions.reach[first + i]]
        scratch.cell_index[i] = cell.centre + settings.alpha_r * factor * cell.above
    average_over_cells(distributions, context_class, scratch.cell_index, scratch.option_index)
