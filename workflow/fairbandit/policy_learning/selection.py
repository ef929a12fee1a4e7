"""The best rules within the budget, chosen and valued by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.estimation.aipw import Actions
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA
from fairbandit.fairness.result import PointEstimate
from fairbandit.policy_learning.constraints import PolicyClass, within_budget
from fairbandit.policy_learning.off_policy import OffPolicy, point_estimate
from fairbandit.policy_learning.policy_tree import TreeLearner
from fairbandit.policy_learning.rewards import RewardMatrix
from fairbandit.policy_learning.tree import Mixture, arms_of, features_read, personalises

# The folds' trees share rows, so their gain varies more than its standard error says. Measured: in
# logs with no real difference between users, this level keeps false personalising under 5%.
_TO_PERSONALISE = 0.02
# An arm that is this many standard errors behind the best one had under 1 chance in 10,000 to lead.
_CLOSE = 4


@dataclass(frozen=True)
class CrossValidated:
    """A procedure's choice from all of its rows, and its choices without each fold."""

    mixture: Mixture
    actions: Actions
    unseen: Actions  # For each row, the procedure's choice without the row's fold.
    rivals: int = 1  # The choices that were too close to call, itself included.

    def estimate(
        self, figure: Callable[[Actions], Estimate], alpha: float = ALPHA
    ) -> PointEstimate:
        """A `figure` of the policy, such as its value, on unseen rows.

        Where the choice is close, a fold that favours one tree leaves the others favouring its
        rival, and that estimate is too low. The rows that chose err the other way, so the interval
        takes in theirs too. For a clear choice the two are the same.
        """
        unseen = point_estimate(figure(self.unseen), alpha)
        seen = point_estimate(figure(self.actions), alpha / self.rivals)
        return PointEstimate(unseen.value, min(unseen.low, seen.low), max(unseen.high, seen.high))


@dataclass(frozen=True)
class BestRules:
    """The rules that were chosen, and what they were chosen over."""

    chosen: CrossValidated
    single: CrossValidated  # The best arm for everyone; under a budget, perhaps a lottery of two.
    personal_gain: (
        PointEstimate | None
    )  # Of the best tree over `single`; None if no tree was found.
    blind: CrossValidated | None  # If `chosen` reads a sensitive attribute: the choice without.


def select(
    rewards: RewardMatrix, evaluator: OffPolicy, policy_class: PolicyClass, rows: Ints
) -> BestRules:
    """The best rules by `rows` alone. A tree must be shown to beat the best single arm."""
    fold = rewards.data.split("selection")
    whole, evaluator = TreeLearner(rewards, rows, fold=fold), evaluator.on(rows)
    classes = [policy_class.impersonal, policy_class]
    mixtures = [within_budget(whole, each) for each in classes]
    # Without a split, the search may still have found an arm for which many users lack overlap.
    if all(tree in whole.singles for _, tree in mixtures[1]):
        del classes[1], mixtures[1]
    elif features_read(mixtures[1]) & rewards.sensitive:
        classes.append(replace(policy_class, hidden=rewards.sensitive))
        mixtures.append(within_budget(whole, classes[2]))
    single, *trees = (
        CrossValidated(mixture, rewards.action_probabilities(mixture), unseen)
        for mixture, unseen in zip(mixtures, _cross_fitted(whole, fold, classes), strict=True)
    )
    values = np.array([whole.value(arm) for arm in whole.arms.tolist()])
    is_close = values >= values.max() - _CLOSE * whole.complexity_penalty
    single = replace(single, rivals=int(is_close.sum()))
    # The single arm gets the benefit of having seen every row.
    over_single = partial(evaluator.value, over=single.actions)
    gains = [tree.estimate(over_single, _TO_PERSONALISE) for tree in trees]
    passed = [tree if gain.low > 0 else single for tree, gain in zip(trees, gains, strict=True)]
    if not trees or passed[0] is single:
        return BestRules(single, single, gains[0] if gains else None, None)
    if not personalises(passed[0].mixture):
        return BestRules(passed[0], passed[0], None, None)
    return BestRules(passed[0], single, gains[0], passed[1] if len(passed) > 1 else None)


def _cross_fitted(whole: TreeLearner, fold: Ints, classes: list[PolicyClass]) -> list[Actions]:
    """For each class, what each row gets from the rules that were learned without its fold."""
    rewards = whole.rewards
    shape = len(classes), 2, len(fold)
    share, arm = np.zeros(shape), np.zeros(shape, np.int32)
    share[:, 0] = 1
    for number in whole.folds:
        rows, learner = np.flatnonzero(fold == number), whole.without(number)
        for at, policy_class in enumerate(classes):
            for place, (chance, tree) in enumerate(within_budget(learner, policy_class)):
                share[at, place, rows] = chance
                arm[at, place, rows] = arms_of(tree, rewards.features, rows)
    return [
        [(shares, arms) for shares, arms in zip(*both, strict=True) if shares.any()]
        for both in zip(share, arm, strict=True)
    ]
