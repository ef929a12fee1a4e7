"""The paper's guard: allow an arm if its estimated gap (Eq. 10) plus a bonus is within τ.

The bonus (Eq. 12) covers the cells of the user and not those of the twin, so this is no guarantee.
"""

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import FORBIDDEN, TOLERANCE, UNBOUNDED, PolicyState
from fairbandit.bandit.kernel.options import (
    average_over_cells,
    option_count,
)


@inner
def allow_printed(policy: PolicyState, profile: int, factor: float) -> float:
    """Eq. 12. Allows the certified options, and returns the best index among them."""
    scratch, context_class = policy.scratch, policy.distributions.context_class[profile]
    limit, best = policy.settings.tau + TOLERANCE, FORBIDDEN
    printed_bonuses(policy, context_class, factor)
    for option in range(option_count(policy.distributions, context_class)):
        upper = scratch.option_bonus[option]
        if upper <= limit:
            upper += printed_gap(policy, profile, option)
        upper = min(
            upper,
            policy.contrasts.declared[policy.distributions.option_start[context_class] + option],
        )
        scratch.bounds[option].upper, scratch.bounds[option].lower = upper, 0.0
        scratch.priority[option] = scratch.option_index[option] if upper <= limit else FORBIDDEN
        best = max(best, scratch.priority[option])
    return best


@inner
def printed_gap(policy: PolicyState, profile: int, option: int) -> float:
    """Eq. 10, at its largest over Theorem 2's range."""
    contrasts, gap = policy.contrasts, 0.0
    for other in range(contrasts.views.shape[1]):
        view = contrasts.views[profile, other]
        for twin in range(contrasts.twin_start[view], contrasts.twin_start[view + 1]):
            contrast, estimate = contrasts.twin_contrast[twin] + option, 0.0
            for term in range(contrasts.term_start[contrast], contrasts.term_start[contrast + 1]):
                if contrasts.term_cell[term] >= len(policy.cells) - 2:
                    return np.inf  # An unseen twin has no estimate.
                cell = policy.cells[contrasts.term_cell[term]]
                estimate += contrasts.term_weight[term] * cell.mean
            gap = max(gap, abs(estimate))
    return gap


@inner
def printed_bonuses(policy: PolicyState, context_class: int, factor: float) -> None:
    """Eq. 12's sqrt(8 ln(1/δ) / N_w), a whole interval's length, for each cell within reach,
    and its average under each option."""
    distributions, settings, first = (
        policy.distributions,
        policy.settings,
        policy.distributions.reach_start[context_class],
    )
    for i in range(distributions.reach_start[context_class + 1] - first):
        cell = policy.cells[distributions.reach[first + i]]
        if cell.count == 0 and (settings.calibrated or factor == 0):  # At t = 1 the width is 0.
            policy.scratch.cell_bonus[i] = UNBOUNDED
        else:
            policy.scratch.cell_bonus[i] = settings.alpha_c * factor * (cell.below + cell.above)
    average_over_cells(
        distributions, context_class, policy.scratch.cell_bonus, policy.scratch.option_bonus
    )
