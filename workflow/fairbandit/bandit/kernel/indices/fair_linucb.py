"""Fair-LinUCB (Huang, Labille, Wu, Lee and Heffernan 2020, arXiv 2010.12102).

It adds γ w (1 − D) / 2 to LinUCB's index. Here w is the narrowest of the arms' widths, and D is the
lead, on that arm, of the group that is furthest ahead overall over the one furthest behind.
"""

import numpy as np

from fairbandit.bandit.kernel.indices import linucb
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState, Ridge


@inner
def fill_indices(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float
) -> None:
    """Add the bonus for fairness to LinUCB's indices."""
    linucb.fill_indices(policy, rng, profile, factor)
    ridge, narrowest = policy.ridge, np.inf
    for arm in range(len(ridge.version)):
        narrowest = min(narrowest, ridge.known[profile, arm, linucb.WIDTH])
    ahead, behind = _furthest_groups(ridge)
    for arm in range(len(ridge.version)):
        fairness = -_group_gap(ridge, arm, ahead, behind)
        policy.scratch.option_index[arm] += policy.settings.gamma * narrowest * (fairness + 1) / 2


@inner
def _furthest_groups(ridge: Ridge) -> tuple[int, int]:
    """The groups with the highest and the lowest mean reward so far."""
    ahead, behind, most, least = 0, 0, -np.inf, np.inf
    for group in range(ridge.pulls.shape[1]):
        if ridge.pulls[-1, group] > 0:
            mean = ridge.rewards[-1, group] / ridge.pulls[-1, group]
            if mean > most:
                ahead, most = group, mean
            if mean < least:
                behind, least = group, mean
    return ahead, behind


@inner
def _group_gap(ridge: Ridge, arm: int, one: int, other: int) -> float:
    """sign(D) D_a, which is 0 until both groups were seen on the arm."""
    if ridge.pulls[arm, one] == 0 or ridge.pulls[arm, other] == 0:
        return 0.0
    return float(
        ridge.rewards[arm, one] / ridge.pulls[arm, one]
        - ridge.rewards[arm, other] / ridge.pulls[arm, other]
    )
