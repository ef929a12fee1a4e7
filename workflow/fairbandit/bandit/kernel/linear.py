"""LinUCB with one ridge model per arm (Li et al. 2010), and Fair-LinUCB (Huang et al. 2020)."""

import math

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import FAIR_LINEAR, PolicyState, Ridge

ESTIMATE, WIDTH, VERSION = range(3)


@inner
def linear_indices(policy: PolicyState, profile: int) -> None:
    ridge, narrowest = policy.ridge, np.inf
    for arm in range(len(ridge.version)):
        if ridge.known[profile, arm, VERSION] != ridge.version[arm]:
            _predict(policy, profile, arm)
        width = ridge.known[profile, arm, WIDTH]
        policy.scratch.option_index[arm] = ridge.known[profile, arm, ESTIMATE] + width
        narrowest = min(narrowest, width)
    if policy.settings.index_code == FAIR_LINEAR:
        ahead, behind = _furthest_groups(ridge)
        for arm in range(len(ridge.version)):
            fairness = -_group_gap(ridge, arm, ahead, behind)
            policy.scratch.option_index[arm] += (
                policy.settings.gamma * narrowest * (fairness + 1) / 2
            )


@inner
def linear_update(ridge: Ridge, profile: int, arm: int, reward: float) -> None:
    """The Sherman-Morrison update of the arm's inverse."""
    norm, vectors = _project(ridge, profile, arm), ridge.vectors
    for i in range(vectors.shape[1]):
        ridge.target[arm, i] += reward * vectors[0, i]
        step = vectors[1, i] / (1 + norm)
        for j in range(vectors.shape[1]):
            ridge.inverse[arm, i, j] -= step * vectors[1, j]
    ridge.log_det[arm] += math.log1p(norm)
    ridge.version[arm] += 1
    for row in (arm, len(ridge.version)):
        ridge.pulls[row, ridge.group[profile]] += 1
        ridge.rewards[row, ridge.group[profile]] += reward


@inner
def _predict(policy: PolicyState, profile: int, arm: int) -> None:
    ridge, settings = policy.ridge, policy.settings
    norm, estimate = _project(ridge, profile, arm), 0.0
    for i in range(ridge.vectors.shape[1]):
        estimate += ridge.target[arm, i] * ridge.vectors[1, i]
    radius = settings.sigma
    if settings.calibrated:  # Abbasi-Yadkori et al. (2011), for weights no larger than the range.
        radius *= math.sqrt(ridge.log_det[arm] + 2 * settings.cell_level)
        radius += max(abs(settings.lowest), abs(settings.highest))
    ridge.known[profile, arm, ESTIMATE] = estimate
    ridge.known[profile, arm, WIDTH] = settings.alpha_r * radius * math.sqrt(max(0.0, norm))
    ridge.known[profile, arm, VERSION] = ridge.version[arm]


@inner
def _project(ridge: Ridge, profile: int, arm: int) -> float:
    """Puts the features x in `vectors[0]` and A⁻¹x in `vectors[1]`, and returns xᵀA⁻¹x."""
    vectors, users, norm = ridge.vectors, ridge.user_features.shape[1], 0.0
    for i in range(vectors.shape[1]):
        vectors[0, i] = (
            ridge.user_features[profile, i] if i < users else ridge.arm_features[arm, i - users]
        )
    for i in range(vectors.shape[1]):
        product = 0.0
        for j in range(vectors.shape[1]):
            product += ridge.inverse[arm, i, j] * vectors[0, j]
        vectors[1, i] = product
        norm += product * vectors[0, i]
    return norm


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
