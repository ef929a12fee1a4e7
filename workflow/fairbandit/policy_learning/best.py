"""The best rules within the budget, and what they earn on rows that did not choose them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fairbandit.log_audit.intervals import ALPHA, normal_quantile
from fairbandit.policy_learning.document import Bounded
from fairbandit.policy_learning.learner import Learner, Prices
from fairbandit.policy_learning.mixing import Account, Pool
from fairbandit.policy_learning.payoffs import Payoffs, Plays, Terms
from fairbandit.policy_learning.trees import Blend, Tree, arms_of, features_read, personalises

_MANY_ROWS = 200_000  # From here on, leaving out a fifth of them changes little.
# The folds' trees share rows, so their gain varies more than its standard error says. In logs with
# no real difference between users, this level keeps false personalising under 5%.
_TO_PERSONALISE = 0.02
_TO_SPEND = 0.01
_CLOSE = 4  # Standard errors.


@dataclass(frozen=True)
class Latitude:
    """What the rules may be."""

    depth: int
    budget: float  # The most mean cost for a user, or infinity.
    hidden: frozenset[str] = frozenset()  # Features that they may not read.

    def search(self, learner: Learner) -> Callable[[Prices], Tree]:
        return lambda prices: learner.best(prices, self.depth, self.hidden)

    @property
    def impersonal(self) -> "Latitude":
        return Latitude(0, self.budget)


@dataclass(frozen=True)
class Judged:
    blend: Blend  # Learned from all rows.
    plays: Plays
    unseen: Plays  # For each row, what the same procedure does when it has not seen the row's fold.
    rivals: int = 1  # The choices that were too close to call, itself included.

    def estimate(
        self, payoffs: Payoffs, terms: Callable[[Plays], Terms], alpha: float = ALPHA
    ) -> Bounded:
        """The mean of `terms` on unseen rows.

        Where the choice is close, a fold that favours one tree leaves the others favouring its
        rival, and that estimate is too low. The rows that chose err the other way, so the interval
        takes in theirs too. For a clear choice the two are the same.
        """
        unseen = payoffs.mean(terms(self.unseen), alpha=alpha)
        seen = payoffs.mean(terms(self.plays), alpha=alpha / self.rivals)
        return Bounded(unseen.value, min(unseen.low, seen.low), max(unseen.high, seen.high))


@dataclass(frozen=True)
class Best:
    chosen: Judged
    single: Judged  # The best arm for everyone; under a budget, perhaps a lottery of two.
    personal_gain: Bounded | None  # Of the best tree over `single`; None if no tree was found.
    blind: Judged | None  # If `chosen` reads a sensitive attribute: the choice without them.


def find_best(payoffs: Payoffs, latitude: Latitude) -> Best:
    """A tree is chosen only if it is shown to beat the best single arm."""
    whole = Learner(payoffs, payoffs.everyone)
    blends = [within_budget(whole, latitude.impersonal), within_budget(whole, latitude)]
    latitudes = [latitude.impersonal, latitude][: 1 + personalises(blends[1])]
    sensitive = payoffs.sensitive
    if features_read(blends[1], payoffs.features) & sensitive:
        latitudes.append(Latitude(latitude.depth, latitude.budget, sensitive))
        blends.append(within_budget(whole, latitudes[2]))
    single, *trees = map(
        Judged, blends, map(payoffs.plays, blends), _cross_fitted(whole, latitudes)
    )
    values = np.array([whole.value(arm) for arm in whole.arms.tolist()])
    single = replace(single, rivals=int(np.sum(values >= values.max() - _CLOSE * whole.leaf_price)))
    # The single arm gets the benefit of having seen every row.
    gains = [
        tree.estimate(payoffs, partial(payoffs.net, over=single.plays), _TO_PERSONALISE)
        for tree in trees
    ]
    passed = [
        tree if gain.low > 0 and personalises(tree.blend) else single
        for tree, gain in zip(trees, gains, strict=True)
    ]
    if not trees or passed[0] is single:
        return Best(single, single, gains[0] if gains else None, None)
    return Best(passed[0], single, gains[0], passed[1] if len(passed) > 1 else None)


def within_budget(learner: Learner, latitude: Latitude) -> Blend:
    search, plain = latitude.search(learner), learner.plain_prices
    tree = search(plain)
    if learner.payoffs.cost.max() <= latitude.budget:
        return ((1.0, tree),)
    pool = Pool(
        learner,
        lambda tree: value_and_cost(learner, tree),
        lambda prices: Prices(plain.reward, 1 + prices[0]),
    )
    pool.add(tree)
    pool.widen(limits := np.array([latitude.budget]), search)
    blend = pool.best(limits)
    assert blend is not None  # The cheapest arm is within any budget that a study may have.
    return blend


def value_and_cost(learner: Learner, tree: Tree) -> Account:
    """The cost is the upper end of its interval, since new users differ by chance."""
    payoffs, rows = learner.payoffs, learner.rows
    cost = payoffs.cost[arms_of(tree, payoffs.features, rows)]
    bound = cost.mean() + normal_quantile(_TO_SPEND) * payoffs.error(rows, cost)
    return Account(learner.value(tree), np.array([min(bound, cost.max())]))


def _cross_fitted(whole: Learner, latitudes: list[Latitude]) -> list[Plays]:
    payoffs = whole.payoffs
    fold = payoffs.ledger.unit % (10 if payoffs.ledger.units < _MANY_ROWS else 5)
    shape = len(latitudes), 2, len(whole.rows)
    chance, arm = np.zeros(shape), np.zeros(shape, np.int32)
    for number in np.unique(fold):
        rows = np.flatnonzero(fold == number)
        learner = Learner(payoffs, np.flatnonzero(fold != number), within=whole)
        for at, latitude in enumerate(latitudes):
            for place, (share, tree) in enumerate(within_budget(learner, latitude)):
                chance[at, place, rows] = share
                arm[at, place, rows] = arms_of(tree, payoffs.features, rows)
    return [
        [(shares, arms) for shares, arms in zip(*both, strict=True) if shares.any()]
        for both in zip(chance, arm, strict=True)
    ]
