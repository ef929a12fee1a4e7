"""Replaying a learning policy on held-out rows (Li et al. 2011)."""

import numpy as np

from fairbandit.bandit.custom import CustomPlayer
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.kernel.rounds import ROUND, replay
from fairbandit.bandit.policies import PolicyFactory
from fairbandit.causal.model import Sample
from fairbandit.study.policy import PolicySpec
from fairbandit.support.arrays import Ints

MOST_ROWS = 500_000  # Replay cannot be done in parallel, and its interval is narrow long before.


def replayed_arms(
    factory: PolicyFactory,
    spec: PolicySpec,
    tau: float,
    learning: Sample,
    held_out: Sample,
    rng: np.random.Generator,
) -> Ints:
    """The arm that the policy picks at each of the leading held-out rows."""
    rows = held_out.take(slice(MOST_ROWS))
    logged, chosen = np.zeros(len(rows), ROUND), np.zeros(len(rows), np.uint32)
    logged["arm"] = rows.arm
    logged["outcome"] = factory.beliefs.outcomes(rows)
    logged["reward"] = rows.reward
    if spec.user_class:
        CustomPlayer(spec, factory.beliefs, learning, tau, rng).replay(
            index_array(rows.profile), logged, chosen
        )
    else:
        replay(factory.start(spec, tau, learning), rng, index_array(rows.profile), logged, chosen)
    return chosen.astype(np.int64)
