"""Fair rules and their certificate: the best rules whose gaps, by the criterion, are within τ.

One half of the log lines up candidates, from the most cautious to the most valuable. The other half
tests them in that order and stops at the first that fails, so an unfair candidate is certified only
if the first unfair one passes its own test (a fixed sequence; Angelopoulos et al. 2021). That needs
no margin for failing the test, as one candidate would (Metevier et al. 2019).

A candidate passes if every gap's 95% interval lies within ±τ. An unfair one does so at most 2.5% of
the time, however many gaps there are, since its widest gap alone must slip through. There are two
sequences, one of plain rules that read no feature and one of trees, which makes 5% in all. Any
candidate that passed may be offered, so the choice among them is free to use all the rows.

A gap's interval allows any reward for users who lack overlap for their arm. Candidates also keep an
arm from such users, since a certificate should not vouch for what was never tried.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress, takewhile
from typing import TypeVar

import numpy as np

from fairbandit.arrays import Floats, ratio, total
from fairbandit.data.binning import MISSING
from fairbandit.data.logged import TINY
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA, Interval, normal_quantile
from fairbandit.fairness.result import PointEstimate
from fairbandit.policy_learning.constraints import (
    ColumnGeneration,
    PolicyClass,
    TreeScore,
    value_and_cost,
)
from fairbandit.policy_learning.off_policy import (
    Group,
    OffPolicy,
    always,
    by_pair,
    pairs_of,
    point_estimate,
    widest,
)
from fairbandit.policy_learning.policy_tree import Multipliers, TreeLearner
from fairbandit.policy_learning.rewards import RewardMatrix
from fairbandit.policy_learning.selection import CrossValidated, select
from fairbandit.policy_learning.tree import Mixture, Tree, arms_of, personalises

T = TypeVar("T")
# The candidates' gaps on the first half, as multiples of τ. Any list would be valid. Steps of
# τ / 30 give up about 2% of the room, and past 2τ the other half would all but never pass.
_LEVELS = np.linspace(0, 2, 61)
_POWER = 0.8  # The usual convention for a sample size.


@dataclass(frozen=True)
class FairMixture:
    """The rules that were found for one τ."""

    mixture: Mixture
    within: bool  # By either half's estimates, and not refuted. If not, these rules come closest.
    certified: bool
    is_held_back: bool = True  # Whether τ kept a more valuable candidate from being offered.


def fixed_sequence(candidates: Iterable[T], passes: Callable[[T], bool]) -> list[T]:
    """The candidates before the first that fails. Going on would give unfair ones more tries.

    >>> fixed_sequence([0.01, 0.04, 0.07, 0.03], lambda gap: gap <= 0.05)
    [0.01, 0.04]
    """
    return list(takewhile(passes, candidates))


class FairSearch:
    """Finds fair rules. The result for one τ does not depend on which others were asked for."""

    def __init__(
        self,
        rewards: RewardMatrix,
        evaluator: OffPolicy,
        policy_class: PolicyClass,
        recommended: CrossValidated,
        *,
        no_harm: bool,
    ) -> None:
        self.rewards, self.policy_class, self._recommended = rewards, policy_class, recommended
        half = rewards.data.split("holdout")
        choosing, self.rows = np.flatnonzero(half == 0), np.flatnonzero(half == 1)
        self.alpha = ALPHA
        if len(rewards.cost) == 1:  # Nothing is chosen, so this is the verdict's own test.
            choosing = self.rows = rewards.everyone
            self.alpha = 2 * ALPHA
        self._everyone, self._no_harm = evaluator, no_harm
        self._choosing, self.testing = evaluator.on(choosing), evaluator.on(self.rows)
        self._learner = TreeLearner(rewards, choosing, parts=rewards.parts, strict=True)
        self._chosen_gaps = cache(partial(self._gaps, self._choosing))
        self._tested_gaps = cache(partial(self._gaps, self.testing))
        self.gap = cache(self._widest_gap)
        self._is_worse_than_nothing = cache(self._loses_to_the_control)
        self._other_loads = cache(self._value_and_other_loads)
        self._unlimited = cache(lambda of: of.search(self._learner)(self._learner.unconstrained))
        # A tiny combination of groups, or a few users whose group is blank, would hold up every
        # certificate. They are left out, unless the log shows that they fare differently under
        # some rules that would be tried.
        self.uncovered: set[Group] = {
            (at, group)
            for at, grouping in enumerate(rewards.data.groupings)
            for group, labels in enumerate(grouping.labels)
            if grouping.tiny[group]
            or (MISSING in labels and grouping.counts[group] < TINY and not grouping.main[group])
        }
        if self.uncovered:
            trees = {*self._learner.singles, self._unlimited(policy_class)}
            self.uncovered.difference_update(*(self._apart(((1.0, t),), 0.0) for t in trees))
        self.pairs = pairs_of(rewards.data, self.uncovered)

    def find(self, tau: float) -> FairMixture:
        """The rules to offer at this τ, or the closest if none can be offered."""
        recommended = self._recommended.mixture
        if self._everyone.criterion.name == "allocation" and not personalises(recommended):
            return FairMixture(
                recommended, True, self._is_trusted, False
            )  # It has no gap, whatever the log.
        found = self._best(tau)
        control = self.rewards.control
        if found.within and control is not None and self._is_worse_than_nothing(found.mixture):
            found = replace(found, mixture=((1.0, control),), certified=self._is_trusted)
        if self._harms(found.mixture) or (
            self.uncovered and self._apart(found.mixture, tau) & self.uncovered
        ):
            return replace(found, within=False, certified=False)
        return found

    def _widest_gap(self, mixture: Mixture) -> PointEstimate:
        """The size of the widest gap on the testing rows, with the upper end that was tested."""
        actions = self.rewards.action_probabilities(mixture)
        found, tested = widest(self.testing.gaps(actions), self.pairs), self._tested(mixture)
        value = float(abs(tested.value).max(initial=0))
        return PointEstimate(
            value, min(found.low, value), float(tested.greatest_size.max(initial=0)) + 0.0
        )

    def rows_to_certify(self, tau: float) -> int | None:
        """About how long a log would certify the recommended rules, four times in five.

        It takes their gaps to be no wider than the log shows them to be, which is mostly 0. There
        is no answer if they are shown to be unfair, or if rewards never seen leave no room.
        """
        found = self.recommended_gaps
        interval, bounds = (by_pair(found, self.pairs, alpha) for alpha in (self.alpha, None))
        room = tau - widest(found, self.pairs).low - (bounds.greatest_size - abs(bounds.value))
        if not (self._is_trusted and room.min(initial=1) > 0):
            return None
        margin = interval.greatest_size - bounds.greatest_size
        margin *= 1 + normal_quantile(2 * (1 - _POWER)) / normal_quantile(self.alpha)
        rows = len(self.rewards.data)
        # A margin falls with the root of the rows, of which only some test the rules.
        times = float((margin / room).max(initial=0)) ** 2 * rows / len(self.rows)
        return int(float(f"{max(times, 1.5) * rows:.2g}"))

    @cached_property
    def recommended_gaps(self) -> list[Estimate]:
        """The recommended rules' own gaps, on all rows.

        They were chosen for their value. The folds' rules may earn the same with quite other gaps.
        """
        return self._everyone.gaps(self._recommended.actions)

    @property
    def _is_trusted(self) -> bool:
        return self.rewards.estimator.is_trusted

    def _best(self, tau: float) -> FairMixture:
        """A tree must be shown to beat the plain rule, unless it is the recommended one."""
        classes = dict.fromkeys([self.policy_class.impersonal, self.policy_class])
        found = [self._certified(tau, policy_class) for policy_class in classes]
        if not any(found):
            found = [self._estimated(tau, policy_class) for policy_class in classes]
        plain, personal = found[0], found[-1]
        if plain is None or personal is None or not personalises(personal.mixture):
            chosen = plain or personal
            assert chosen is not None
            return chosen
        if plain.within != personal.within:
            return plain if plain.within else personal
        actions = [self.rewards.action_probabilities(each.mixture) for each in (personal, plain)]
        is_better = point_estimate(self.testing.value(*actions)).low > 0
        if not plain.within:  # Neither can be offered, so what counts is which comes closest.
            is_better = self.gap(personal.mixture).value < self.gap(plain.mixture).value
        if is_better or personal.mixture == self._recommended.mixture:
            return personal
        if personalises(self._recommended.mixture):
            return replace(plain, is_held_back=personal.is_held_back)
        return plain

    def _certified(self, tau: float, policy_class: PolicyClass) -> FairMixture | None:
        """The last candidate that passes its test, and does no harm that is forbidden."""
        pool = self._pool(tau, policy_class, margin=True)
        levels = dict.fromkeys([*(tau * _LEVELS).tolist(), math.inf])
        candidates = filter(None, (pool.best(self._limits(level)) for level in levels))
        passed = fixed_sequence(
            candidates, lambda mixture: self._tested(mixture).greatest_size.max(initial=0) <= tau
        )
        for mixture in dict.fromkeys(reversed(passed)):
            if not self._harms(mixture):
                is_held_back = mixture != pool.best(self._limits(math.inf))
                return FairMixture(mixture, True, self._is_trusted, is_held_back)
        return None

    def _estimated(self, tau: float, policy_class: PolicyClass) -> FairMixture | None:
        """The best rules that look fair on both halves, or on one; or else the closest."""
        pool = self._pool(tau, policy_class, margin=False)
        for level in tau * _LEVELS[_LEVELS <= 1][::-1]:
            mixture = pool.best(self._limits(level))
            if mixture and abs(self._tested(mixture).value).max(initial=0) <= tau:
                return FairMixture(mixture, not self._harms(mixture), False)
        if not (mixture := pool.best(self._limits(math.inf))):  # Each plain rule would do harm.
            if policy_class != self.policy_class:
                return None
            mixture = self._protected[0]
        loosest = max(abs(self._chosen_gaps(tree).value).max(initial=0) for _, tree in mixture)
        for level in np.linspace(tau, max(tau, loosest), len(_LEVELS) // 2):
            if closest := pool.best(self._limits(level)):
                mixture = closest
                break
        gap = self.gap(mixture)
        is_within = gap.low <= tau and min(level, gap.value) <= tau
        return FairMixture(mixture, is_within and not self._harms(mixture), False)

    def _gaps(self, evaluator: OffPolicy, tree: Tree) -> Interval:
        actions = self.rewards.action_probabilities(((1.0, tree),))
        return by_pair(evaluator.gaps(actions), self.pairs, self.alpha)

    def _tested(self, mixture: Mixture) -> Interval:
        """A mixture's error is at most the same mixture of its trees' errors."""
        ends = (vars(self._tested_gaps(tree)).values() for _, tree in mixture)
        return Interval(*np.tensordot([share for share, _ in mixture], list(map(list, ends)), 1))

    def _apart(self, mixture: Mixture, tau: float) -> set[Group]:
        """The groups whose gap to some other is shown, on all rows, to be past `tau`."""
        found = self._everyone.gaps(self.rewards.action_probabilities(mixture))
        pairs = pairs_of(self.rewards.data)
        together = by_pair(found, pairs, 2 * ALPHA / len(pairs) / found[0].shape[-1])
        shown = compress(pairs, together.least_size.max(axis=1) > tau)
        return {(at, group) for at, *both in shown for group in both}

    def _loses_to_the_control(self, mixture: Mixture) -> bool:
        """Under `uplift` the control for everyone has no gap, so rules must be worth no less."""
        control, actions = self.rewards.control, self.rewards.action_probabilities(mixture)
        if self._everyone.criterion.name != "uplift" or control is None:
            return False
        gains = (each.value(actions, always(control)) for each in (self.testing, self._everyone))
        is_affordable = self.rewards.cost[control] <= self.policy_class.budget
        return bool(is_affordable and any(gain.value.item() < 0 for gain in gains))

    def _harms(self, mixture: Mixture) -> bool:
        """With `no_harm`, whether a group that is worst off gets less than it is recommended.

        Two sets of rules that differ only by noise should pass, so a loss must exceed its error.
        """
        if not self._no_harm or mixture == self._recommended.mixture:
            return False
        actions = self.rewards.action_probabilities(mixture)
        best = self._recommended  # A tree flatters itself on the rows that grew it.
        changes = self._everyone.outcomes(
            actions, best.unseen if personalises(best.mixture) else best.actions
        )
        losses = (changes[at][0, group, 0] * -self.rewards.worth for at, group in self._worst_off)
        return any(loss.value > np.sqrt(loss.variance) for loss in losses)

    @cached_property
    def _worst_off(self) -> list[Group]:
        return list(worst_off(self._everyone, self._recommended))

    @cached_property
    def _protected(self) -> tuple[Mixture, list[Group]]:
        """For `no_harm`, the recommended rules and the groups that are worst off under them.

        They come from the choosing half, since no candidate may depend on the rows that test it.
        """
        if not self._no_harm:
            return (), []
        best = select(self.rewards, self._everyone, self.policy_class, self._learner.rows).chosen
        return best.mixture, list(worst_off(self._choosing, best))

    def _value_and_other_loads(self, tree: Tree) -> TreeScore:
        """The loads are the tree's cost, and for each protected group, minus what it gets."""
        found, rewards, rows = value_and_cost(self._learner, tree), self.rewards, self._learner.rows
        if not (groups := self._protected[1]):
            return found
        scores = rewards.estimator.scores(arms_of(tree, rewards.features, rewards.everyone))[rows]
        members = (rewards.data.groupings[at].group[rows] == group for at, group in groups)
        outcomes = [-rewards.worth * scores[own].mean() for own in members]
        return TreeScore(found.value, np.append(found.loads, outcomes))

    def _pool(self, tau: float, policy_class: PolicyClass, *, margin: bool) -> ColumnGeneration:
        """Trees to mix at this τ. With `margin`, a gap counts as the far end of its interval."""

        def score(tree: Tree) -> TreeScore:
            gaps, found = self._chosen_gaps(tree), self._other_loads(tree)
            ends = (gaps.high, -gaps.low) if margin else (gaps.value, -gaps.value)
            return TreeScore(found.value, np.append(found.loads, ends))

        pool = ColumnGeneration(self._learner, score, self._weighted, free_leaves=1)
        pool.add(self._unlimited(policy_class))
        for _, tree in self._protected[0]:
            if policy_class.depth or isinstance(tree, int):
                pool.add(tree)
        pool.widen(self._limits(tau), policy_class.search(self._learner))
        return pool

    def _limits(self, gap: float) -> Floats:
        """On the cost, on each protected group's outcome, and on each gap in both directions."""
        loads = (share * self._other_loads(tree).loads[1:] for share, tree in self._protected[0])
        gaps = 2 * self._chosen_gaps(self._learner.singles[0]).value.size
        floors = sum(loads, np.zeros(len(self._protected[1])))
        return np.concatenate([[self.policy_class.budget], floors, np.full(gaps, gap)])

    def _weighted(self, multipliers: Floats) -> Multipliers:
        """A multiplier on a gap makes one group count for less, and the other for more."""
        learner, protected = self._learner, self._protected[1]
        reward, bonus = learner.unconstrained.reward, np.zeros((learner.parts, len(learner.arms)))
        for group, multiplier in zip(protected, multipliers[1:], strict=False):
            reward += multiplier * self.rewards.worth * self._weights[group]
        upward, downward = multipliers[1 + len(protected) :].reshape(2, len(self.pairs), -1)
        is_allocation = self._everyone.criterion.name == "allocation"
        for (at, own, other), by_column in zip(self.pairs, upward - downward, strict=True):
            apart = self._weights[at, other] - self._weights[at, own]
            if is_allocation:
                bonus -= np.outer(apart, by_column[learner.arms])
            else:
                reward -= apart * by_column[0]
        return Multipliers(reward, 1 + multipliers[0], bonus if is_allocation else None)

    @cached_property
    def _weights(self) -> dict[Group, Floats]:
        """(parts,) the weights that turn a mean over all rows into the mean of one group."""
        parts, found = self.rewards.parts, {}
        for at, grouping in enumerate(self.rewards.data.groupings):
            for group, count in enumerate(grouping.counts):
                members = total(parts, grouping.group == group, self._learner.parts)
                found[at, group] = ratio(members, np.bincount(parts)) * len(parts) / count
        return found


def worst_off(evaluator: OffPolicy, rules: CrossValidated) -> Iterator[Group]:
    """For each sensitive attribute, the main group that gets least from the rules."""
    data = evaluator.data
    for at, outcomes in enumerate(evaluator.outcomes(rules.unseen)[: len(data.sensitive)]):
        worth = outcomes.value.ravel() * evaluator.worth
        if (known := data.groupings[at].main & ~np.isnan(worth)).any():
            yield at, int(np.where(known, worth, np.inf).argmin())
