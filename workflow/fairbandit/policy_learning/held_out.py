"""The half of a log that the fitted model and the simulated policies never saw."""

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.model import Sample
from fairbandit.log_audit.averages import mean_of
from fairbandit.log_audit.intervals import Moments
from fairbandit.log_audit.scores import LogScores
from fairbandit.policy_learning.document import Bounded
from fairbandit.policy_learning.payoffs import Payoffs


class HeldOut:
    def __init__(self, scores: LogScores, rows: Sample) -> None:
        ledger = scores.ledger
        self.scores, (self.space, self.profile) = scores, scores.profiled()
        # Where each of `rows` is in the ledger.
        self.at = np.flatnonzero((ledger.unit % 2 == 1) & ~np.isnan(ledger.log.reward))
        assert np.array_equal(ledger.log.arm[self.at], rows.arm)
        self.rows, self.weight = rows, scores.weight[self.at]

    def doubly_robust(self, arm: Ints) -> Bounded:
        """The mean reward of giving each profile its `arm`."""
        payoffs = Payoffs(self.scores, 1.0, np.zeros(self.scores.arms))
        half = np.flatnonzero(self.scores.ledger.unit % 2 == 1)
        return payoffs.possible(payoffs.mean(payoffs.reward([(1.0, arm[self.profile])]), half))

    def weighted_mean(self, taken: Ints, weight: Floats, untried: float = 0.0) -> Bounded:
        """Of the rewards of some rows. A share `untried` of users may have had any reward."""
        scores, reward = self.scores, self.rows.reward[taken]
        found = Moments.of(np.zeros(len(taken), np.int64), 1, reward, weight).interval(scores.span)
        value, low, high = float(found.value[0]), float(found.low[0]), float(found.high[0])
        if scores.ledger.clustered and len(taken):
            terms = np.full(len(self.profile), value)
            terms[self.at[taken]] += weight / weight.mean() * (reward - value)
            by_cluster = mean_of(scores, terms, self.at[taken])
            low, high = min(low, float(by_cluster.low)), max(high, float(by_cluster.high))
        low, high = np.clip([low, high], *scores.span).tolist()
        return Bounded(
            value if len(taken) else np.nan,
            low + untried * (scores.span[0] - low),
            high + untried * (scores.span[1] - high),
        )

    def untried(self, taken: Ints, chosen: Ints) -> Floats:
        """(taken,) 1 where such a user never got the `chosen` arm."""
        arm = self.scores.ledger.log.arm.copy()
        arm[self.at[taken]] = chosen
        return np.asarray(1.0 * (self.scores.chance(arm)[self.at[taken]] == 0))
