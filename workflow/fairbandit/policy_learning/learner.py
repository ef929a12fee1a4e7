"""Learning a log's rules, the best ones and the fair ones, with all that is known of them.

A *value* is worth × reward − cost, for each user. Every estimate is from rows that did not choose
the rules.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from fairbandit.arrays import Ints, distinct, total
from fairbandit.log_audit.intervals import ALPHA
from fairbandit.policy_learning.certificate import FairSearch
from fairbandit.policy_learning.constraints import PolicyClass
from fairbandit.policy_learning.rewards import ActionProbabilities, RewardMatrix
from fairbandit.policy_learning.rules import (
    FORMAT,
    KIND,
    MOST_LISTED,
    Bounded,
    Rule,
    RuleList,
    RulesFile,
    combinations,
    entries_of,
    rule_of,
    support_of,
)
from fairbandit.policy_learning.selection import BestRules, select
from fairbandit.policy_learning.tree import Mixture, features_read, personalises, size

CERTIFIED, NOT_CERTIFIED, NONE_FOUND = "certified", "not certified", "none found"
_NOTHING = Bounded(0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Performance:
    """What some rules earn, and how far apart they leave the groups."""

    value: Bounded
    gap: Bounded  # The size of the widest gap in benefit.
    cost: float


@dataclass(frozen=True)
class GroupEffect:
    group: str
    at: tuple[int, int]  # The group's place in its grouping, and the grouping's.
    benefit: Bounded  # Uplift over the control, or without one the reward.
    change: Bounded  # Against the recommended rules.


@dataclass(frozen=True)
class FairRules:
    tau: float
    status: str  # CERTIFIED, NOT_CERTIFIED or NONE_FOUND, in which case these rules come closest.
    stored: dict[str, Any]
    performance: Performance
    price: Bounded  # The value that is given up, against the recommended rules.
    groups: tuple[GroupEffect, ...]
    is_recommended: bool  # Whether they do just what the recommended rules do.
    sensitive_read: tuple[str, ...]
    helps_nobody: bool  # Whether everyone gets the control.

    @property
    def found(self) -> bool:
        return self.status != NONE_FOUND

    @property
    def document(self) -> RulesFile:
        return RulesFile.model_validate(self.stored)


@dataclass(frozen=True)
class LearnedRules:
    stored: dict[str, Any]
    performance: Performance
    reward: Bounded
    logged: Performance
    improvement: Bounded  # In value, over the logged policy.
    single: str  # The best arm for everyone, in words.
    personal_gain: Bounded | None  # Of the best tree over that. None if no tree was found.
    personalises: bool
    untried: float  # The share of users whose kind never got the arm that the rules give them.
    sensitive_read: tuple[str, ...]
    blind_price: Bounded | None  # The value that would be given up by not reading those.
    worth: float
    has_cost: bool
    budget: float | None
    arms: int
    has_control: bool
    trusted: bool
    arm_by_profile: Ints  # (profiles,) the arm that most of each profile's users get
    fair: tuple[FairRules, ...]

    @property
    def value_is_reward(self) -> bool:
        return self.worth == 1 and not self.has_cost

    @property
    def document(self) -> RulesFile:
        return RulesFile.model_validate(self.stored)


class PolicyLearner:
    def __init__(self, rewards: RewardMatrix, policy_class: PolicyClass, **origin: Any) -> None:
        """`origin` goes into each file of rules: the study's name, its seed, and how it reads."""
        self.rewards, self.policy_class, self._origin = rewards, policy_class, origin
        self._support = cache(
            lambda name, tested: support_of(rewards.log, rewards.features[name], is_tested=tested)
        )

    @cached_property
    def best(self) -> BestRules:
        return select(self.rewards, self.policy_class)

    @cached_property
    def document(self) -> RulesFile:
        """The recommended rules."""
        rewards, chosen = self.rewards, self.best.chosen
        value = chosen.estimate(rewards, rewards.net)
        document = self._document(chosen.mixture, rewards.everyone, value)
        (tree, *others), over = document.trees, self._reference[0]
        if others or len(tree.rules) > 1 or not tree.rules[0].gain:
            return document
        # One arm for everyone is the whole procedure, so its gain can come from unseen rows.
        gain = chosen.estimate(rewards, partial(rewards.gain, over=over))
        rules = (tree.rules[0].model_copy(update={"gain": gain}),)
        trees = (tree.model_copy(update={"rules": rules}),)
        return document.model_copy(update={"trees": trees}).sealed()

    def fair(self, tau: float) -> FairRules:
        rewards, search, best = self.rewards, self._fair_search, self.best.chosen
        found, rows = (
            search.find(tau, personalising_pays=personalises(best.mixture)),
            search.testing,
        )
        actions = rewards.actions(found.mixture)
        gap = search.widest(benefit := rewards.benefit(actions), rows, found.gaps)
        is_recommended = _alike(actions, best.actions)
        recommended = actions if is_recommended else best.unseen
        value = self.document.value if is_recommended else rewards.mean(rewards.net(actions), rows)
        assert value is not None
        groupings = rewards.ledger.groupings
        uncovered = [groupings[at].groups[group] for at, group in sorted(search.uncovered)]
        fairness = {"tau": tau, "certified": found.certified, "gap": gap, "uncovered": uncovered}
        document = self._document(found.mixture, rows, value, fairness=fairness)
        change = rewards.reward(actions, over=recommended)
        groups = tuple(
            GroupEffect(
                f"{grouping.name} = {name}" if len(groupings) > 1 else name,
                (at, number),
                rewards.mean(benefit, own),
                _NOTHING if is_recommended else rewards.mean(change, own),
            )
            for number, grouping in enumerate(groupings)
            for at, name in enumerate(grouping.groups)
            if len(own := rows[grouping.group[rows] == at]) and (number, at) not in search.uncovered
        )
        return FairRules(
            tau=tau,
            status=CERTIFIED if found.certified else NOT_CERTIFIED if found.within else NONE_FOUND,
            stored=document.model_dump(),
            performance=Performance(value, gap, float(rewards.spent(actions).mean())),
            price=rewards.mean(rewards.net(recommended, over=actions), rows),
            groups=groups,
            is_recommended=is_recommended,
            sensitive_read=self._sensitive_read(found.mixture),
            helps_nobody=found.mixture == ((1.0, rewards.scores.control),),
        )

    def advice(self, thresholds: tuple[float, ...], *, has_cost: bool) -> LearnedRules:
        rewards, best, search = self.rewards, self.best, self._fair_search
        scores, unseen, actions = rewards.scores, best.chosen.unseen, best.chosen.actions
        blind = best.blind
        fair = tuple(self.fair(tau) for tau in thresholds)
        logged_benefit = rewards.logged_reward
        if scores.control is not None:
            logged_benefit += rewards.reward(rewards.always(scores.control)) * -1
        assert self.document.value is not None
        return LearnedRules(
            stored=self.document.model_dump(),
            performance=Performance(
                self.document.value,
                search.widest(rewards.benefit(unseen)),
                float(rewards.spent(actions).mean()),
            ),
            reward=rewards.possible(best.chosen.estimate(rewards, rewards.reward)),
            logged=Performance(
                rewards.mean(rewards.logged_net),
                search.widest(logged_benefit),
                float(rewards.cost[rewards.log.arm].mean()),
            ),
            improvement=best.chosen.estimate(rewards, rewards.gain),
            single=self._in_words(best.single.mixture),
            personal_gain=best.personal_gain,
            personalises=personalises(best.chosen.mixture),
            untried=float(
                sum(
                    np.mean(chance * scores.chances.untried[scores.chances.kind, arm])
                    for chance, arm in actions
                )
            ),
            sensitive_read=self._sensitive_read(best.chosen.mixture),
            blind_price=blind.estimate(rewards, partial(rewards.net, unseen)) if blind else None,
            worth=rewards.worth,
            has_cost=has_cost,
            budget=self.policy_class.budget if math.isfinite(self.policy_class.budget) else None,
            arms=len(rewards.cost),
            has_control=scores.control is not None,
            trusted=scores.trusted,
            arm_by_profile=_commonest_arm(actions, scores.profiled()[1]),
            fair=fair,
        )

    @cached_property
    def _fair_search(self) -> FairSearch:
        return FairSearch(self.rewards, self.policy_class)

    @cached_property
    def _reference(self) -> tuple[ActionProbabilities | None, str]:
        """What a rule's gain is over: the control, else the best single arm, else the log."""
        rewards, control = self.rewards, self.rewards.scores.control
        if control is not None:
            return rewards.always(control), rewards.log.arm_name(control)
        if personalises(self.best.chosen.mixture):
            arm = max(self.best.single.mixture, key=lambda part: part[0])[1]
            assert isinstance(arm, int)
            return rewards.always(arm), rewards.log.arm_name(arm)
        return None, "what the log sent"

    def _document(self, mixture: Mixture, rows: Ints, value: Bounded, **more: Any) -> RulesFile:
        rewards, (over, name) = self.rewards, self._reference
        read, budget = features_read(mixture), self.policy_class.budget
        listed = list(range(len(rewards.cost) * (len(rewards.cost) <= MOST_LISTED)))
        return RulesFile.model_validate(
            {
                "kind": KIND,
                "format": FORMAT,
                "trees": rule_lists(rewards, mixture, over, rows),
                "gain_over": name,
                "value": value,
                "cost": float(rewards.spent(rewards.actions(mixture)).mean()),
                "features": {name: self._support(name, name in read) for name in rewards.features},
                "arms": [rewards.log.arm_labels(arm) for arm in listed],
                "costs": rewards.cost[listed].tolist() if rewards.cost.any() else (),
                "budget": budget if math.isfinite(budget) else None,
                "sample_size": rewards.ledger.units,
                **combinations(
                    rewards.log, [f for f in rewards.features.values() if f.name in read]
                ),
                **self._origin,
                **more,
            }
        ).sealed()

    def _sensitive_read(self, mixture: Mixture) -> tuple[str, ...]:
        return tuple(sorted(self.rewards.sensitive & features_read(mixture)))

    def _in_words(self, single: Mixture) -> str:
        names = [self.rewards.log.arm_name(arm) for _, arm in single if isinstance(arm, int)]
        return names[0] if len(names) == 1 else f"a lottery between {' and '.join(names)}"


def rule_lists(
    rewards: RewardMatrix, mixture: Mixture, over: ActionProbabilities | None, rows: Ints
) -> list[RuleList]:
    """With each rule's share of the log, and its gain on `rows` over `over`, or over the log.

    If `rows` chose the rules, their intervals are widened as if each were the luckiest of all.
    """
    lists, chose = [], len(rows) == len(rewards.everyone)
    for chance, tree in mixture:
        entries = list(entries_of(tree, rewards.features))
        rules = [Rule(when=when, arm=rewards.log.arm_labels(arm)) for when, arm in entries]
        which = rule_of(RuleList(rules=tuple(rules)), rewards.log.raw, len(rewards.everyone))
        choices = max(1, len(rewards.cost) - 1)
        choices *= (
            sum(feature.bins for feature in rewards.features.values()) if size(tree) > 1 else 1
        )
        alpha = ALPHA / choices if chose else ALPHA
        for at, (_, arm) in enumerate(entries):
            actions, own, gain = rewards.always(arm), rows[which[rows] == at], None
            terms = rewards.gain(actions, over)
            if len(rewards.cost) > 1 and terms.value[own].any():
                gain = rewards.mean(terms, own, alpha)
                gain = gain if math.isfinite(gain.high - gain.low) else None
            facts = {"share": round(float(np.mean(which == at)), 6), "gain": gain}
            rules[at] = rules[at].model_copy(update=facts)
        lists.append(RuleList(chance=chance, rules=tuple(rules)))
    return lists


def _alike(one: ActionProbabilities, other: ActionProbabilities) -> bool:
    return len(one) == len(other) and all(
        a[0] == b[0] and np.array_equal(a[1], b[1]) for a, b in zip(one, other, strict=True)
    )


def _commonest_arm(actions: ActionProbabilities, profile: Ints) -> Ints:
    arm = np.concatenate([arm for _, arm in actions])
    weight = np.concatenate([np.broadcast_to(chance, len(profile)) for chance, _ in actions])
    pairs, which = distinct(np.array([np.tile(profile, len(actions)), arm]).T)
    ranked = pairs[np.argsort(total(which, weight, len(pairs)), kind="stable")]
    found = np.zeros(int(profile.max()) + 1, np.int64)
    found[ranked[:, 0]] = ranked[:, 1]  # The last, and so the commonest, stays.
    return found
