"""The best rules within the budget, and what they earn on rows that did not choose them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairbandit.log_audit.intervals import ALPHA
from fairbandit.policy_learning.constraints import PolicyClass, within_budget
from fairbandit.policy_learning.policy_tree import TreeLearner
from fairbandit.policy_learning.rewards import ActionProbabilities, RewardMatrix, Terms
from fairbandit.policy_learning.rules import Bounded
from fairbandit.policy_learning.tree import Mixture, arms_of, features_read, personalises

_MANY_ROWS = 200_000  # From here on, leaving out a fifth of them changes little.
# The folds' trees share rows, so their gain varies more than its standard error says. In logs with
# no real difference between users, this level keeps false personalising under 5%.
_TO_PERSONALISE = 0.02
_CLOSE = 4  # Standard errors.


@dataclass(frozen=True)
class CrossValidated:
    mixture: Mixture  # Learned from all rows.
    actions: ActionProbabilities
    unseen: ActionProbabilities  # For each row, the procedure's choice without the row's fold.
    rivals: int = 1  # The choices that were too close to call, itself included.

    def estimate(
        self,
        rewards: RewardMatrix,
        terms: Callable[[ActionProbabilities], Terms],
        alpha: float = ALPHA,
    ) -> Bounded:
        """The mean of `terms` on unseen rows.

        Where the choice is close, a fold that favours one tree leaves the others favouring its
        rival, and that estimate is too low. The rows that chose err the other way, so the interval
        takes in theirs too. For a clear choice the two are the same.
        """
        unseen = rewards.mean(terms(self.unseen), alpha=alpha)
        seen = rewards.mean(terms(self.actions), alpha=alpha / self.rivals)
        return Bounded(unseen.value, min(unseen.low, seen.low), max(unseen.high, seen.high))


@dataclass(frozen=True)
class BestRules:
    chosen: CrossValidated
    single: CrossValidated  # The best arm for everyone; under a budget, perhaps a lottery of two.
    personal_gain: Bounded | None  # Of the best tree over `single`; None if no tree was found.
    blind: (
        CrossValidated | None
    )  # If `chosen` reads a sensitive attribute: the choice without them.


def select(rewards: RewardMatrix, policy_class: PolicyClass) -> BestRules:
    """A tree is chosen only if it is shown to beat the best single arm."""
    whole = TreeLearner(rewards, rewards.everyone)
    mixtures = [within_budget(whole, policy_class.impersonal), within_budget(whole, policy_class)]
    classes = [policy_class.impersonal, policy_class][: 1 + personalises(mixtures[1])]
    sensitive = rewards.sensitive
    if features_read(mixtures[1]) & sensitive:
        classes.append(PolicyClass(policy_class.depth, policy_class.budget, sensitive))
        mixtures.append(within_budget(whole, classes[2]))
    single, *trees = map(
        CrossValidated, mixtures, map(rewards.actions, mixtures), _cross_fitted(whole, classes)
    )
    values = np.array([whole.value(arm) for arm in whole.arms.tolist()])
    single = replace(
        single, rivals=int(np.sum(values >= values.max() - _CLOSE * whole.complexity_penalty))
    )
    # The single arm gets the benefit of having seen every row.
    gains = [
        tree.estimate(rewards, partial(rewards.net, over=single.actions), _TO_PERSONALISE)
        for tree in trees
    ]
    passed = [
        tree if gain.low > 0 and personalises(tree.mixture) else single
        for tree, gain in zip(trees, gains, strict=True)
    ]
    if not trees or passed[0] is single:
        return BestRules(single, single, gains[0] if gains else None, None)
    return BestRules(passed[0], single, gains[0], passed[1] if len(passed) > 1 else None)


def _cross_fitted(whole: TreeLearner, classes: list[PolicyClass]) -> list[ActionProbabilities]:
    rewards = whole.rewards
    fold = rewards.ledger.unit % (10 if rewards.ledger.units < _MANY_ROWS else 5)
    shape = len(classes), 2, len(whole.rows)
    chance, arm = np.zeros(shape), np.zeros(shape, np.int32)
    for number in np.unique(fold):
        rows = np.flatnonzero(fold == number)
        learner = TreeLearner(rewards, np.flatnonzero(fold != number), within=whole)
        for at, policy_class in enumerate(classes):
            for place, (share, tree) in enumerate(within_budget(learner, policy_class)):
                chance[at, place, rows] = share
                arm[at, place, rows] = arms_of(tree, rewards.features, rows)
    return [
        [(shares, arms) for shares, arms in zip(*both, strict=True) if shares.any()]
        for both in zip(chance, arm, strict=True)
    ]
