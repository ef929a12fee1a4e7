"""LinUCB, with one ridge regression for each arm (Li et al. 2010).

With x the features of the user and the arm, A = I + Σ x xᵀ and b = Σ r x over the arm's rounds,
the index is xᵀA⁻¹b + radius × sqrt(xᵀA⁻¹x).
"""

import math

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState, Ridge

ESTIMATE, WIDTH, VERSION = range(3)


@inner
def fill_indices(
    policy: PolicyState, rng: np.random.Generator, profile: int, factor: float
) -> None:
    """Predict afresh only for the arms whose regression has changed since this profile came."""
    ridge = policy.ridge
    for arm in range(len(ridge.version)):
        if ridge.known[profile, arm, VERSION] != ridge.version[arm]:
            _predict(policy, profile, arm)
        width = ridge.known[profile, arm, WIDTH]
        policy.scratch.option_index[arm] = ridge.known[profile, arm, ESTIMATE] + width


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
