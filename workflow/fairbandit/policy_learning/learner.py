"""Learning a log's rules, the best ones and the fair ones, with what is known of them."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np

from fairbandit.arrays import Ints, distinct, total
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError
from fairbandit.estimation.aipw import ALL, Actions, gaps
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.result import PointEstimate
from fairbandit.fairness.verdict import FAIR, Confidence
from fairbandit.policy_learning.caveats import (
    DoubtedAssumption,
    RatioVerdict,
    doubts_about,
    ratio_verdict,
    small_groups,
)
from fairbandit.policy_learning.certificate import FairMixture, FairSearch
from fairbandit.policy_learning.constraints import PolicyClass
from fairbandit.policy_learning.off_policy import (
    Evaluated,
    Group,
    OffPolicy,
    always,
    by_pair,
    group_name,
    point_estimate,
    widest,
)
from fairbandit.policy_learning.rewards import RewardMatrix, arm_costs
from fairbandit.policy_learning.rules import (
    FORMAT,
    KIND,
    MOST_LISTED,
    Fairness,
    Loss,
    Rule,
    RuleList,
    RulesFile,
    combinations,
    entries_of,
    rule_of,
    support_of,
)
from fairbandit.policy_learning.selection import BestRules, select
from fairbandit.policy_learning.summary import (
    CERTIFIED,
    NONE_FOUND,
    NOT_CERTIFIED,
    FairRules,
    GroupEffect,
    LearnedRules,
    Performance,
)
from fairbandit.policy_learning.tree import Mixture, Tree, features_read, personalises, size

_LOSSES_NAMED = 3


class PolicyLearner:
    """Learns a log's rules by the study's key `recommend`, each part when it is first asked for."""

    def __init__(self, study: StudySpec, fitted: FittedLog) -> None:
        self._fitted, estimator, criterion = fitted, fitted.estimator, fitted.criterion
        self.study, self.data, spec = study, estimator.data, study.recommend
        if self.data.clusters < 2:
            raise FairbanditError(
                "the log is a single cluster, so rules cannot be judged on rows that did not "
                "choose them. Check `cluster`."
            )
        cost = arm_costs(spec, self.data, criterion.control)
        self.rewards = rewards = RewardMatrix(estimator, criterion.control, spec.worth, cost)
        self.evaluator = OffPolicy(estimator, criterion, spec.worth, cost, ALL)
        self.policy_class = PolicyClass(
            spec.depth,
            math.inf if spec.budget is None else spec.budget,
            rewards.sensitive if spec.blind else frozenset(),
        )
        self._support = cache(
            lambda name, tested: support_of(self.data, rewards.features[name], is_tested=tested)
        )

    @cached_property
    def best(self) -> BestRules:
        return select(self.rewards, self.evaluator, self.policy_class, self.rewards.everyone)

    @cached_property
    def document(self) -> RulesFile:
        """The recommended rules."""
        chosen = self.best.chosen
        trees = self._rule_lists(chosen.mixture, self.rewards.everyone)
        if len(trees) == 1 and len(rules := trees[0].rules) == 1 and rules[0].gain:
            # One arm for everyone is the whole procedure, so its gain can come from unseen rows.
            gain = chosen.estimate(partial(self.evaluator.value, over=self._reference[0]))
            trees = [RuleList(rules=(rules[0].model_copy(update={"gain": gain}),))]
        return self._document(chosen.mixture, trees, self._value)

    def fair(self, tau: float) -> FairRules:
        """The fair rules for one τ, set against the recommended ones on the same rows."""
        search, best, control = self._search, self.best.chosen, self.rewards.control
        found, testing = search.find(tau), search.testing
        actions = self.rewards.action_probabilities(found.mixture)
        is_recommended = _alike(actions, best.actions)
        recommended = actions if is_recommended else best.unseen
        outcomes, moved = testing.outcomes(actions), testing.outcomes(actions, recommended)
        performance = self._performance(actions, search.gap(found.mixture), outcomes)
        benefits = self._by_group(
            outcomes if control is None else testing.outcomes(actions, always(control))
        )
        changes = self._by_group(moved)
        groups = tuple(
            GroupEffect(group_name(self.data, at), at, benefits[at], changes[at]) for at in benefits
        )
        ratio = self._ratio(testing, actions)
        fairness = Fairness(
            tau=tau,
            certified=found.certified and (ratio is None or ratio.verdict == FAIR),
            gap=performance.gap,
            uncovered=tuple(map(self._uncovered_name, sorted(search.uncovered))),
            criterion=testing.criterion.name,
            no_harm=self.study.recommend.no_harm,
            ratio=ratio,
            doubts=self._doubts if performance.gap.high > 0 else (),
        )
        if found.within and not is_recommended:
            fairness = self._with_side_effects(
                fairness, found, performance, groups, outcomes, moved
            )
        if not found.certified or (found.is_held_back and not is_recommended):
            fairness = self._with_want_of_rows(fairness)
        trees = self._rule_lists(found.mixture, search.rows)
        value = self._value if is_recommended else performance.value
        status = NOT_CERTIFIED if found.within else NONE_FOUND
        return FairRules(
            tau=tau,
            status=CERTIFIED if fairness.certified else status,
            stored=self._document(found.mixture, trees, value, fairness).model_dump(),
            performance=performance,
            price=point_estimate(testing.value(recommended, actions)),
            groups=groups,
            is_recommended=is_recommended,
            sensitive_read=self._sensitive_read(found.mixture),
            helps_nobody=found.mixture == ((1.0, control),),
        )

    def summary(self, thresholds: Sequence[float]) -> LearnedRules:
        """Everything for the result files."""
        evaluator, best, control = self.evaluator, self.best, self.rewards.control
        chosen, blind, lacks = best.chosen, best.blind, self.rewards.overlap.lacks
        return LearnedRules(
            stored=self.document.model_dump(),
            value=self._value,
            reward=chosen.estimate(evaluator.reward),
            gap=self._gap,
            ratio=self._ratio(evaluator, chosen.actions),
            logged_value=point_estimate(evaluator.value(None)),
            improvement=chosen.estimate(partial(evaluator.value, over=None)),
            logged=self._performance(None),
            nobody=None if control is None else self._performance(always(control)),
            recommended=self._recommended,
            tested_rows=len(self._search.rows),
            single=tuple(
                self.data.arm_name(arm) for _, arm in best.single.mixture if isinstance(arm, int)
            ),
            personal_gain=best.personal_gain,
            personalises=personalises(chosen.mixture),
            lacking_overlap=float(
                sum(np.mean(share * lacks(arm)) for share, arm in chosen.actions)
            ),
            sensitive_read=self._sensitive_read(chosen.mixture),
            blind_price=blind.estimate(partial(evaluator.value, chosen.unseen)) if blind else None,
            worth=evaluator.worth,
            has_cost=self.study.recommend.cost is not None,
            arms=len(evaluator.cost),
            criterion=evaluator.criterion.name,
            held_fixed=evaluator.estimator.held_fixed,
            trusted=evaluator.estimator.is_trusted,
            arm_by_profile=_commonest_arm(chosen.actions, self._fitted.profiles()[1]),
            fair=tuple(map(self.fair, thresholds)),
        )

    @cached_property
    def _search(self) -> FairSearch:
        given = self.rewards, self.evaluator, self.policy_class, self.best.chosen
        return FairSearch(*given, no_harm=self.study.recommend.no_harm)

    @cached_property
    def _value(self) -> PointEstimate:
        return self.best.chosen.estimate(self.evaluator.value)

    @cached_property
    def _gap(self) -> PointEstimate:
        search = self._search
        return widest(search.recommended_gaps, search.pairs, search.alpha)

    @cached_property
    def _recommended(self) -> Performance:
        chosen = self.best.chosen
        return self._performance(chosen.unseen, self._search.gap(chosen.mixture))

    @cached_property
    def _doubts(self) -> tuple[DoubtedAssumption, ...]:
        return doubts_about(self._fitted)

    def _uncovered_name(self, at: Group) -> str:
        """A combination's labels speak for themselves, but a blank needs its attribute."""
        grouping = self.data.groupings[at[0]]
        is_combination = len(grouping.attributes) > 1
        return grouping.groups[at[1]] if is_combination else group_name(self.data, at, in_full=True)

    def _ratio(self, evaluator: OffPolicy, actions: Actions) -> RatioVerdict | None:
        if (least := self.study.min_ratio) is None:
            return None
        once = Confidence(len(self.data), monitor=False)
        return ratio_verdict(evaluator, actions, least, self._search.pairs, once)

    def _with_want_of_rows(self, fairness: Fairness) -> Fairness:
        """What would certify the recommended rules, if they may be fair."""
        search, gap, found = self._search, self._gap, dict[str, object]()
        if rows := search.rows_to_certify(fairness.tau):
            found = {"recommended_gap": gap, "rows_needed": rows}
        small = small_groups(self.data, search.recommended_gaps, search.pairs, search.alpha)
        if small and max(small.main_gap.high, gap.low) <= fairness.tau < gap.high:
            found["small_groups"] = small
        return fairness.model_copy(update=found)

    def _performance(
        self,
        policy: Evaluated,
        gap: PointEstimate | None = None,
        outcomes: list[Estimate] | None = None,
    ) -> Performance:
        search, testing = self._search, self._search.testing
        outcomes = outcomes or testing.outcomes(policy)
        return Performance(
            point_estimate(testing.value(policy)),
            float(testing.spent(policy).mean()),
            self._by_group(outcomes),
            widest(list(map(gaps, outcomes)), search.pairs),
            gap or widest(testing.gaps(policy), search.pairs, search.alpha),
        )

    def _by_group(self, estimates: list[Estimate]) -> dict[Group, PointEstimate]:
        """For the groups that the certificate covers, and that the testing rows have."""
        search = self._search
        return {
            (at, group): point_estimate(found[0, group, 0])
            for at, found in enumerate(estimates)
            for group in np.unique(self.data.groupings[at].group[search.rows]).tolist()
            if (at, group) not in search.uncovered
        }

    def _with_side_effects(
        self,
        fairness: Fairness,
        found: FairMixture,
        performance: Performance,
        groups: Sequence[GroupEffect],
        outcomes: list[Estimate],
        moved: list[Estimate],
    ) -> Fairness:
        """Whether fair rules level down, or are shown to widen the gap in outcome."""
        search, sign = self._search, math.copysign(1, self.rewards.worth)
        changes = np.array([sorted(sign * end for end in vars(g.change).values()) for g in groups])
        low, change, high = changes.reshape(-1, 3).T
        losses: list[Loss] = []
        if found.is_held_back and not (low > 0).any() and ((high < 0).any() or (change <= 0).all()):
            losses = [
                Loss(group=group_name(self.data, groups[at].at, in_full=True), reward=-change[at])
                for at in np.argsort(change, kind="stable")[:_LOSSES_NAMED]
                if change[at] < 0
            ]
        before, after = self._recommended.outcome_gap.value, performance.outcome_gap.value
        widens = after > before
        if widens:
            apart, further = (
                by_pair(list(map(gaps, each)), search.pairs, ALPHA) for each in (outcomes, moved)
            )
            widens = bool(further.low.ravel()[apart.value.argmax()] > 0)
        widening = (before, after) if widens else None
        return fairness.model_copy(update={"losses": tuple(losses), "widening": widening})

    @cached_property
    def _reference(self) -> tuple[Evaluated, str]:
        """What a rule's gain is over: the control, else the best single arm, else the log."""
        arm: Tree | None = self.rewards.control
        if arm is None and personalises(self.best.chosen.mixture):
            arm = max(self.best.single.mixture, key=lambda part: part[0])[1]
        if isinstance(arm, int):
            return always(arm), self.data.arm_name(arm)
        return None, "what the log sent"

    def _rule_lists(self, mixture: Mixture, rows: Ints) -> list[RuleList]:
        """The trees written out, with each rule's share of the log and its gain on `rows`.

        If `rows` chose the rules, their intervals are widened as if each were the luckiest of all.
        """
        data, features, over = self.data, self.rewards.features, self._reference[0]
        lists, arms = [], len(self.rewards.cost)
        for chance, tree in mixture:
            entries = list(entries_of(tree, features))
            rules = [Rule(when=when, arm=data.arm_labels(arm)) for when, arm in entries]
            which = rule_of(RuleList(rules=tuple(rules)), data.raw, len(data))
            splits = sum(feature.bins for feature in features.values()) if size(tree) > 1 else 1
            alpha = ALPHA / (max(1, arms - 1) * splits) if len(rows) == len(data) else ALPHA
            for at, (_, arm) in enumerate(entries):
                own, gain = rows[which[rows] == at], None
                if arms > 1 and len(own) and always(arm) != over:
                    gain = point_estimate(self.evaluator.on(own).value(always(arm), over), alpha)
                facts = {"share": round(float(np.mean(which == at)), 6), "gain": gain}
                rules[at] = rules[at].model_copy(update=facts)
            lists.append(RuleList(chance=chance, rules=tuple(rules)))
        return lists

    def _document(
        self,
        mixture: Mixture,
        trees: list[RuleList],
        value: PointEstimate,
        fairness: Fairness | None = None,
    ) -> RulesFile:
        rewards, data, study, read = self.rewards, self.data, self.study, features_read(mixture)
        assert study.log is not None
        arms = list(range(len(data.arms))) if len(data.arms) <= MOST_LISTED else []
        content = {
            "kind": KIND,
            "format": FORMAT,
            "study": study.name,
            "trees": trees,
            "seed": study.seed,
            "gain_over": self._reference[1],
            "value": value,
            "cost": float(self.evaluator.spent(rewards.action_probabilities(mixture)).mean()),
            "fairness": fairness,
            "features": {name: self._support(name, name in read) for name in rewards.features},
            **combinations([f for name, f in rewards.features.items() if name in read]),
            "missing": study.log.missing,
            "decimal": study.log.decimal,
            "arms": [data.arm_labels(arm) for arm in arms],
            "costs": rewards.cost[arms].tolist() if rewards.cost.any() else (),
            "budget": study.recommend.budget,
            "sample_size": data.clusters,
        }
        # Validating turns numpy's numbers into Python's, as loading a file does.
        return RulesFile.model_validate(RulesFile.model_validate(content).model_dump()).sealed()

    def _sensitive_read(self, mixture: Mixture) -> tuple[str, ...]:
        return tuple(sorted(self.rewards.sensitive & features_read(mixture)))


def _alike(one: Actions, other: Actions) -> bool:
    return len(one) == len(other) and all(
        np.all(a[0] == b[0]) and np.all(a[1] == b[1]) for a, b in zip(one, other, strict=True)
    )


def _commonest_arm(actions: Actions, profile: Ints) -> Ints:
    weight, arm = (
        np.concatenate([np.broadcast_to(each, len(profile)) for each in part])
        for part in zip(*actions, strict=True)
    )
    pairs, which = distinct(np.array([np.tile(profile, len(actions)), arm]).T)
    ranked = pairs[np.argsort(total(which, weight, len(pairs)), kind="stable")]
    found = np.zeros(int(profile.max()) + 1, np.int64)
    found[ranked[:, 0]] = ranked[:, 1]  # The last, and so the commonest, stays.
    return found
