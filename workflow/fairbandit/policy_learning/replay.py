"""Replaying a learning policy on held-out rows.

A policy sees the rows whose logged arm is the one it picks. Those are like rounds played live only
if every arm was equally likely to be logged (Li et al. 2011). So a row is first kept with chance
p_min / p, which evens the logging out (Dudík et al. 2012).
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.bandit.custom import CustomPlayer
from fairbandit.bandit.factory import PolicyFactory, copy_of
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.kernel.rounds import ROUND
from fairbandit.causal.model import Sample
from fairbandit.config.policy import PolicySpec
from fairbandit.policy_learning.off_policy import HeldOut

MOST_ROWS = 500_000  # Replay cannot be done in parallel, and its interval is narrow long before.
_ENOUGH_ROUNDS = 1000
_ERRORS, _OFF = 4, 0.02  # A replay is short of rounds if it is by so many errors, and this share.


class RejectionSample:
    """Held-out rows, thinned until each arm was as likely to be logged as any other."""

    def __init__(self, held_out: HeldOut, rng: np.random.Generator) -> None:
        rows, chance = held_out.rows, held_out.scores.propensity
        self._held_out, self.least = held_out, float(chance[chance > 0].min(initial=1))
        kept = rng.random(len(rows)) < self.least * held_out.weight
        self.taken = np.flatnonzero(kept)[:MOST_ROWS]
        self.rows, self._arms = rows.take(self.taken), held_out.scores.arms
        self._read = len(rows) if len(self.taken) < MOST_ROWS else int(self.taken[-1]) + 1

    @property
    def rounds(self) -> float:
        """How many rows any policy can expect to match."""
        return self._read * self.least

    @property
    def too_few(self) -> bool:
        """Whether evening out leaves only the first steps of learning, where more were logged."""
        return self.rounds < min(_ENOUGH_ROUNDS, self._read / self._arms / 2)

    def falls_short(self, chosen: Ints) -> bool:
        """Whether the policy picked arms that had no chance in the log, and so skipped users."""
        if self._held_out.untried(self.taken, chosen).mean() > _OFF:
            return True
        # Logged propensities can be 0 for reasons that no feature shows, and then only this tells.
        matched = chosen == self.rows.arm
        unit = self._held_out.scores.ledger.unit[self._held_out.at[self.taken]]
        error = max(
            math.sqrt(self.rounds),
            float(np.linalg.norm(np.bincount(unit, matched - matched.mean()))),
        )
        return self.rounds - int(matched.sum()) > max(_ERRORS * error, _OFF * self.rounds)


def replayer(
    factory: PolicyFactory, spec: PolicySpec, learning: Sample, rows: Sample
) -> Callable[[float, np.random.Generator], Ints]:
    """For a τ, the arm that the policy picks at each of `rows`."""
    profile, logged = index_array(rows.profile), np.zeros(len(rows), ROUND)
    logged["arm"] = rows.arm
    logged["outcome"] = factory.beliefs.outcomes(rows)
    logged["reward"] = rows.reward
    start = cache(lambda tau: factory.start(spec, tau, learning))

    def arms(tau: float, rng: np.random.Generator) -> Ints:
        chosen = np.zeros(len(rows), np.uint32)
        if spec.user_class:
            CustomPlayer(spec, factory.beliefs, learning, tau, rng).replay(profile, logged, chosen)
        else:
            policy = copy_of(start(tau * spec.is_bayesian), tau)
            factory.replay(spec, policy, rng, profile, logged, chosen)
        return chosen.astype(np.int64)

    return arms
