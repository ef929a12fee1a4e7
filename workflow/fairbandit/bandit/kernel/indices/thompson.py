"""Thompson sampling: a draw of each cell's mean, averaged over the cells that an arm leads to.

The draw is from Beta(1 + wins, 1 + losses) for a 0/1 reward, and from N(μ̂_w, σ² / N_w) otherwise.
"""

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState
from fairbandit.bandit.kernel.options import average_over_cells


@inner
def fill_indices(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float
) -> None:
    """Draw once for each cell within reach, so that options which share a cell share its draw."""
    distributions, settings, scratch = policy.distributions, policy.settings, policy.scratch
    context_class = distributions.context_class[profile]
    first = distributions.reach_start[context_class]
    for i in range(distributions.reach_start[context_class + 1] - first):
        cell = policy.cells[distributions.reach[first + i]]
        if settings.binary:
            draw = rng.beta(1 + cell.total, 1 + cell.count - cell.total)
        elif cell.count == 0:
            draw = settings.highest
        else:
            draw = cell.mean + settings.alpha_r * cell.spread * rng.standard_normal()
        scratch.cell_index[i] = draw
    average_over_cells(distributions, context_class, scratch.cell_index, scratch.option_index)
