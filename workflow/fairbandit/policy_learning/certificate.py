"""The best rules whose gap between the groups' benefits is within τ.

One half of the log lines up candidates, from the most cautious to the most valuable. The other half
tests them in that order and stops at the first that fails, so an unfair candidate is certified only
if the first unfair one passes its own test (a fixed sequence; Angelopoulos et al. 2021). That needs
no margin for failing the test, as one candidate would (Metevier et al. 2019).
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress, permutations

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.log_audit.averages import gaps_of
from fairbandit.log_audit.intervals import ALPHA
from fairbandit.policy_learning.constraints import (
    ColumnGeneration,
    PolicyClass,
    TreeScore,
    value_and_cost,
)
from fairbandit.policy_learning.policy_tree import Multipliers, TreeLearner
from fairbandit.policy_learning.rewards import RewardMatrix, Terms
from fairbandit.policy_learning.rules import Bounded
from fairbandit.policy_learning.tree import Mixture, Tree, personalises

Group = tuple[int, int]  # A grouping, and one of its groups.
Pair = tuple[int, int, int]  # The same, and another group.
_LEVELS = np.linspace(0, 2, 61)  # The candidates' gaps on the first half, as multiples of τ.


@dataclass(frozen=True)
class FairMixture:
    mixture: Mixture
    gaps: Floats  # (value, low or high; pairs of groups) on the testing rows
    within: bool  # By either half's estimates, and not refuted. If not, these rules come closest.
    certified: bool


class FairSearch:
    """The result for one τ does not depend on which others were asked for."""

    def __init__(self, rewards: RewardMatrix, policy_class: PolicyClass) -> None:
        self.rewards, self.policy_class = rewards, policy_class
        choosing, self.testing = (np.flatnonzero(rewards.ledger.unit % 2 == h) for h in (0, 1))
        # Two sequences are tested, and each may err at half of the level.
        self._alpha = ALPHA
        if len(rewards.cost) == 1:  # Nothing is chosen, so this is the verdict's own test.
            choosing = self.testing = rewards.everyone
            self._alpha = 2 * ALPHA
        self._learner = TreeLearner(rewards, choosing, parts=rewards.parts)
        self._gaps = cache(self._gaps_of_tree)
        self._value_and_cost = cache(lambda tree: value_and_cost(self._learner, tree))
        self._unlimited = cache(lambda of: of.search(self._learner)(self._learner.unconstrained))
        groupings = rewards.ledger.groupings
        tiny = {
            (at, g) for at, of in enumerate(groupings) for g in np.flatnonzero(of.tiny).tolist()
        }
        self._all_pairs = [
            (at, own, other)
            for at, grouping in enumerate(groupings)
            for own, other in permutations(range(len(grouping.counts)), 2)
        ]
        # A tiny combination of groups would hold up every certificate. It is left out, unless the
        # log shows that it fares differently under some rules that would be tried.
        self.uncovered: set[Group] = tiny
        if tiny:
            trees = {*self._learner.singles, self._unlimited(policy_class)}
            self.uncovered = tiny.difference(*(self._apart(((1.0, t),), 0.0) for t in trees))
        self.pairs = [
            (at, own, other)
            for at, own, other in self._all_pairs
            if self.uncovered.isdisjoint({(at, own), (at, other)})
        ]

    def find(self, tau: float, *, personalising_pays: bool) -> FairMixture:
        """Unless personalising is known to pay, a tree must be shown to beat the single arms."""
        found = self._best(tau, personalising_pays)
        if self.uncovered and self._apart(found.mixture, tau) & self.uncovered:
            return replace(found, within=False, certified=False)
        return found

    def _best(self, tau: float, personalising_pays: bool) -> FairMixture:
        classes = dict.fromkeys([self.policy_class.impersonal, self.policy_class])
        found = [self._certified(tau, policy_class) for policy_class in classes]
        if not any(found):
            found = [self._estimated(tau, policy_class) for policy_class in classes]
        single, personal = found[0], found[-1]
        if single and personal and personalises(personal.mixture):
            if single.within != personal.within:
                return single if single.within else personal
            actions = [self.rewards.actions(each.mixture) for each in (personal, single)]
            gain = self.rewards.mean(self.rewards.net(*actions), self.testing)
            if (gain.value if personalising_pays else gain.low) > 0:
                return personal
        chosen = single or personal
        assert chosen is not None
        return chosen

    def widest(self, terms: Terms, rows: Ints | None = None, gaps: Floats | None = None) -> Bounded:
        """The size of the widest gap. Of many pairs one may stand out by chance, so its low end
        comes from intervals that hold together."""
        value, low, high = self._gaps_in(terms, rows, self._alpha) if gaps is None else gaps
        _, least, most = self._gaps_in(terms, rows, 2 * ALPHA / max(2, len(self.pairs)))
        ends = abs(value), np.maximum(least, -most), np.maximum(high, -low)
        return Bounded(*(float(end.max(initial=0)) for end in ends))

    def _apart(self, mixture: Mixture, tau: float) -> set[Group]:
        """The groups whose gap to some other is shown, on all rows, to be past `tau`."""
        terms, pairs = self.rewards.benefit(self.rewards.actions(mixture)), self._all_pairs
        _, low, high = self._gaps_in(terms, None, 2 * ALPHA / len(pairs), pairs)
        shown = compress(pairs, np.maximum(low, -high) > tau)
        return {(at, group) for at, *both in shown for group in both}

    def _gaps_in(
        self, terms: Terms, rows: Ints | None, alpha: float, pairs: list[Pair] | None = None
    ) -> Floats:
        """(value, low or high; pairs)"""
        (values, slack, unit), scores = terms.in_rewards(), self.rewards.scores
        found = [
            gaps_of(scores, values, rows, alpha=alpha, slack=slack, grouping=at)
            for at in range(len(self.rewards.ledger.groupings))
        ]
        ends = [(gap.value, gap.low, gap.high) for gap in found]
        by_pair = [[end[own, other] for end in ends[at]] for at, own, other in pairs or self.pairs]
        # A group with none of the rows has no estimate, and an interval that allows anything.
        gaps = np.nan_to_num(np.array(by_pair).reshape(-1, 3).T) * unit
        most = np.ptp(scores.span) * (1 if scores.control is None else 2)
        return np.asarray(np.clip(gaps, -most, most))

    def _tested_gaps(self, mixture: Mixture) -> Floats:
        """A mixture's error is at most the same mixture of its trees' errors."""
        return np.asarray(sum(chance * self._gaps(tree)[1] for chance, tree in mixture))

    def _certified(self, tau: float, policy_class: PolicyClass) -> FairMixture | None:
        pool = self._pool(policy_class, margin=True)
        pool.widen(self._limits(tau), policy_class.search(self._learner))
        passed = None
        for level in dict.fromkeys([*(tau * _LEVELS).tolist(), math.inf]):
            if mixture := pool.best(self._limits(level)):
                gaps = self._tested_gaps(mixture)
                if not abs(gaps).max(initial=0) <= tau:
                    break
                passed = FairMixture(mixture, gaps, True, self.rewards.scores.trusted)
        return passed

    def _estimated(self, tau: float, policy_class: PolicyClass) -> FairMixture:
        """The best rules that look fair on both halves, or on one; or else the closest."""
        pool = self._pool(policy_class, margin=False)
        pool.widen(self._limits(tau), policy_class.search(self._learner))
        for level in tau * _LEVELS[_LEVELS <= 1][::-1]:
            mixture = pool.best(self._limits(level))
            if mixture and abs((gaps := self._tested_gaps(mixture))[0]).max(initial=0) <= tau:
                return FairMixture(mixture, gaps, True, False)
        unlimited = mixture = pool.best(self._limits(math.inf))
        assert unlimited is not None and mixture is not None
        widest = max(abs(self._gaps(tree)[0][0]).max(initial=0) for _, tree in unlimited)
        for level in np.linspace(tau, max(tau, widest), 30):
            if closest := pool.best(self._limits(level)):
                mixture = closest
                break
        gaps = self._tested_gaps(mixture)
        estimate = abs(gaps[0]).max(initial=0)
        refuted = (
            self.widest(self.rewards.benefit(self.rewards.actions(mixture)), self.testing, gaps).low
            > tau
        )
        return FairMixture(mixture, gaps, not refuted and min(level, estimate) <= tau, False)

    def _pool(self, policy_class: PolicyClass, *, margin: bool) -> ColumnGeneration:
        def account(tree: Tree) -> TreeScore:
            value, low, high = self._gaps(tree)[0]
            found = self._value_and_cost(tree)
            gaps = (high, -low) if margin else (value, -value)
            return TreeScore(found.value, np.concatenate([found.loads, *gaps]))

        pool = ColumnGeneration(self._learner, account, self._weighted)
        pool.add(self._unlimited(policy_class))
        return pool

    def _limits(self, gap: float) -> Floats:
        return np.array([self.policy_class.budget, *[gap] * (2 * len(self.pairs))])

    def _weighted(self, multipliers: Floats) -> Multipliers:
        """A price on a gap makes one group's rewards count for less, and the other's for more."""
        rewards, reward = self.rewards, self._learner.unconstrained.reward
        upward, downward = multipliers[1:].reshape(2, -1)
        for (at, own, other), price in zip(self.pairs, upward - downward, strict=True):
            if price:
                group = rewards.ledger.groupings[at].group
                weight = (group == other) / np.mean(group == other)
                weight -= (group == own) / np.mean(group == own)
                sums = total(rewards.parts, weight, len(reward))
                reward -= price * ratio(sums, np.bincount(rewards.parts))
        return Multipliers(reward, 1 + multipliers[0])

    def _gaps_of_tree(self, tree: Tree) -> tuple[Floats, Floats]:
        """On the choosing rows, and on the testing rows."""
        terms = self.rewards.benefit(self.rewards.actions(((1.0, tree),)))
        choosing, testing = (
            self._gaps_in(terms, rows, self._alpha) for rows in (self._learner.rows, self.testing)
        )
        return choosing, testing
