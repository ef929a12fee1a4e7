"""Finds a log's rules, the best and the fair ones, and writes down what is known of them."""

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairbandit.arrays import Ints, distinct, total
from fairbandit.policy_learning import writing
from fairbandit.policy_learning.best import Best, Latitude, find_best
from fairbandit.policy_learning.document import FORMAT, KIND, Bounded, Document
from fairbandit.policy_learning.fair import FairSearch
from fairbandit.policy_learning.payoffs import Payoffs, Plays
from fairbandit.policy_learning.summary import (
    CERTIFIED,
    NONE_FOUND,
    NOT_CERTIFIED,
    Advice,
    FairAdvice,
    GroupEffect,
    Standing,
)
from fairbandit.policy_learning.trees import Blend, features_read, personalises

_NOTHING = Bounded(0.0, 0.0, 0.0)


class Adviser:
    def __init__(self, payoffs: Payoffs, latitude: Latitude, **origin: Any) -> None:
        """`origin` goes into each file of rules: the study's name, its seed, and how it reads."""
        self.payoffs, self.latitude, self._origin = payoffs, latitude, origin

    @cached_property
    def best(self) -> Best:
        return find_best(self.payoffs, self.latitude)

    @cached_property
    def document(self) -> Document:
        """The recommended rules."""
        payoffs, chosen = self.payoffs, self.best.chosen
        value = chosen.estimate(payoffs, payoffs.net)
        document = self._document(chosen.blend, payoffs.everyone, value)
        (tree, *others), over = document.trees, self._reference[0]
        if others or len(tree.rules) > 1 or not tree.rules[0].gain:
            return document
        # One arm for everyone is the whole procedure, so its gain can come from unseen rows.
        gain = chosen.estimate(payoffs, partial(payoffs.gain, over=over))
        rules = (tree.rules[0].model_copy(update={"gain": gain}),)
        return document.model_copy(update={"trees": (tree.model_copy(update={"rules": rules}),)})

    def fair(self, tau: float) -> FairAdvice:
        payoffs, search, best = self.payoffs, self._fair_search, self.best.chosen
        found, rows = search.find(tau, personalising_pays=personalises(best.blend)), search.testing
        plays = payoffs.plays(found.blend)
        gap = search.widest(benefit := payoffs.benefit(plays), rows, found.gaps)
        is_recommended = _alike(plays, best.plays)
        recommended = plays if is_recommended else best.unseen
        value = self.document.value if is_recommended else payoffs.mean(payoffs.net(plays), rows)
        assert value is not None
        groupings = payoffs.ledger.groupings
        uncovered = [groupings[at].groups[group] for at, group in sorted(search.uncovered)]
        fairness = {"tau": tau, "certified": found.certified, "gap": gap, "uncovered": uncovered}
        document = self._document(found.blend, rows, value, fairness=fairness)
        change = payoffs.reward(plays, over=recommended)
        groups = tuple(
            GroupEffect(
                f"{grouping.name} = {name}" if len(groupings) > 1 else name,
                (at, number),
                payoffs.mean(benefit, own),
                _NOTHING if is_recommended else payoffs.mean(change, own),
            )
            for number, grouping in enumerate(groupings)
            for at, name in enumerate(grouping.groups)
            if len(own := rows[grouping.group[rows] == at]) and (number, at) not in search.uncovered
        )
        return FairAdvice(
            tau=tau,
            status=CERTIFIED if found.certified else NOT_CERTIFIED if found.within else NONE_FOUND,
            stored=document.model_dump(),
            standing=Standing(value, gap, float(payoffs.spent(plays).mean())),
            price=payoffs.mean(payoffs.net(recommended, over=plays), rows),
            groups=groups,
            is_recommended=is_recommended,
            sensitive_read=self._sensitive_read(found.blend),
            helps_nobody=found.blend == ((1.0, payoffs.scores.control),),
        )

    def advice(self, thresholds: tuple[float, ...], *, has_cost: bool) -> Advice:
        payoffs, best, search = self.payoffs, self.best, self._fair_search
        scores, unseen, plays = payoffs.scores, best.chosen.unseen, best.chosen.plays
        blind = best.blind
        fair = tuple(self.fair(tau) for tau in thresholds)
        logged_benefit = payoffs.logged_reward
        if scores.control is not None:
            logged_benefit += payoffs.reward(payoffs.always(scores.control)) * -1
        assert self.document.value is not None
        return Advice(
            stored=self.document.model_dump(),
            standing=Standing(
                self.document.value,
                search.widest(payoffs.benefit(unseen)),
                float(payoffs.spent(plays).mean()),
            ),
            reward=payoffs.possible(best.chosen.estimate(payoffs, payoffs.reward)),
            logged=Standing(
                payoffs.mean(payoffs.logged_net),
                search.widest(logged_benefit),
                float(payoffs.cost[payoffs.log.arm].mean()),
            ),
            improvement=best.chosen.estimate(payoffs, payoffs.gain),
            single=self._in_words(best.single.blend),
            personal_gain=best.personal_gain,
            personalises=personalises(best.chosen.blend),
            untried=float(
                sum(
                    np.mean(chance * scores.chances.untried[scores.chances.kind, arm])
                    for chance, arm in plays
                )
            ),
            sensitive_read=self._sensitive_read(best.chosen.blend),
            blind_price=blind.estimate(payoffs, partial(payoffs.net, unseen)) if blind else None,
            worth=payoffs.worth,
            has_cost=has_cost,
            budget=self.latitude.budget if math.isfinite(self.latitude.budget) else None,
            arms=len(payoffs.cost),
            has_control=scores.control is not None,
            trusted=scores.trusted,
            arm_by_profile=_commonest_arm(plays, scores.profiled()[1]),
            fair=fair,
        )

    @cached_property
    def _fair_search(self) -> FairSearch:
        return FairSearch(self.payoffs, self.latitude)

    @cached_property
    def _reference(self) -> tuple[Plays | None, str]:
        """What a rule's gain is over: the control, else the best single arm, else the log."""
        payoffs, control = self.payoffs, self.payoffs.scores.control
        if control is not None:
            return payoffs.always(control), payoffs.log.arm_name(control)
        if personalises(self.best.chosen.blend):
            arm = max(self.best.single.blend, key=lambda part: part[0])[1]
            assert isinstance(arm, int)
            return payoffs.always(arm), payoffs.log.arm_name(arm)
        return None, "what the log sent"

    def _document(self, blend: Blend, rows: Ints, value: Bounded, **more: Any) -> Document:
        payoffs, (over, name) = self.payoffs, self._reference
        read = features_read(blend, payoffs.features)
        return Document.model_validate(
            {
                "kind": KIND,
                "format": FORMAT,
                "trees": writing.rule_lists(payoffs, blend, over, rows),
                "gain_over": name,
                "value": value,
                "cost": float(payoffs.spent(payoffs.plays(blend)).mean()),
                "features": self._experience,
                **writing.combinations(
                    payoffs.log, [f for f in payoffs.features if f.name in read]
                ),
                **self._origin,
                **more,
            }
        )

    @cached_property
    def _experience(self) -> dict[str, Any]:
        return writing.experience(self.payoffs.log, self.payoffs.features)

    def _sensitive_read(self, blend: Blend) -> tuple[str, ...]:
        return tuple(sorted(self.payoffs.sensitive & features_read(blend, self.payoffs.features)))

    def _in_words(self, single: Blend) -> str:
        names = [self.payoffs.log.arm_name(arm) for _, arm in single if isinstance(arm, int)]
        return names[0] if len(names) == 1 else f"a lottery between {' and '.join(names)}"


def _alike(one: Plays, other: Plays) -> bool:
    return len(one) == len(other) and all(
        a[0] == b[0] and np.array_equal(a[1], b[1]) for a, b in zip(one, other, strict=True)
    )


def _commonest_arm(plays: Plays, profile: Ints) -> Ints:
    arm = np.concatenate([arm for _, arm in plays])
    weight = np.concatenate([np.broadcast_to(chance, len(profile)) for chance, _ in plays])
    pairs, which = distinct(np.array([np.tile(profile, len(plays)), arm]).T)
    ranked = pairs[np.argsort(total(which, weight, len(pairs)), kind="stable")]
    found = np.zeros(int(profile.max()) + 1, np.int64)
    found[ranked[:, 0]] = ranked[:, 1]  # The last, and so the commonest, stays.
    return found
