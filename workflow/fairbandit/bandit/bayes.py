"""The posterior certificate of `f-ts-bayes` and `f-ts-mixed-bayes`, and its veto.

From time to time the policy *refits*: it draws some hundreds of causal models from their posterior
(`bandit.model_averaging`), and works out every gap in each of them.

- An arm's bound for a profile is the value that at most a share α of the draws put the far end of
  its gap past. The guard certifies the arm if that is within τ, or mixes by it, as for any policy.
- The *veto* protects against a prior that is wrong. Where the raw rewards of a profile and its twin
  show a gap that is two standard errors from the model's, the bound is at least that raw gap. So
  raw data can withdraw a certificate, and never grant one. The same test is made of raw gaps pooled
  over many profiles and arms, which shows a gap that is too small to see in any one of them.
- With an allowed mediator, each draw's gap is the path-specific one of its own graph. A draw with a
  recanting witness has no such gap, and counts as unfair. The veto then compares rewards from which
  the model's effect of the allowed mediators has been taken out.
- Where the graph is learned, nothing is certified until every group has been seen.
- A fallback plays the arm that the fewest draws found unfair.
- The index is Thompson's: each round takes the arms' means from one of the same draws.

This is a statement of belief under a prior, and no guarantee for the worst case.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from fairbandit.arrays import Floats, Ints, distinct, grid, ratio, ravel, total
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.averaging import GapTally, tally_gaps, tally_unidentified
from fairbandit.bandit.kernel.layout import (
    PolicyState,
    Posterior,
    SufficientStatistics,
    index_array,
)
from fairbandit.bandit.model_averaging import ModelPosterior, RewardScale, Rounds
from fairbandit.bandit.prior import check_size
from fairbandit.bandit.robust import blank_statistics
from fairbandit.causal.counterfactual import UNSEEN, Twins, find_twins, twin_space
from fairbandit.causal.model import Population
from fairbandit.causal.network import ancestors
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import listing
from fairbandit.randomness import stream

log = logging.getLogger("fairbandit")
NEVER = 2**62  # The time of the next refit, for a policy that has none.
_DRAWS_PAST_THE_BOUND = 4  # So α = 0.01 takes 400 draws.
VETO_ERRORS = 2.0
_TINY = 1e-24  # Keeps the precision of a reward without noise finite.
_POOLED_ROUNDS = 4  # A raw variance leans on the pooled one as on so many rounds.
# The k-th refit comes 250 k rounds after the one before, or once the rounds grow by a quarter.
_FIRST_WAIT, _GROWTH = 250, 4
_MEANS_AT_ONCE, _MEANS_KEPT, _FEWEST_KEPT = 2**22, 2**24, 16  # These bound the memory.


def blank_posterior(combinations: tuple[int, ...] = (0, 0, 0)) -> Posterior:
    """Return a posterior with no rounds, no draws and no refit ahead."""
    return Posterior(
        slot=np.zeros(combinations, np.uint32),
        filled=np.zeros(1, np.uint32),
        rounds=np.zeros((math.prod(combinations) + 1, 3)),
        means=np.zeros((0, 0, 0), np.float32),
        schedule=np.array([NEVER, 0, 0], np.int64),
    )


def counted_rounds(posterior: Posterior) -> tuple[Ints, Floats]:
    """Return the combinations seen, as flat positions, and their (3, seen) statistics."""
    seen = np.flatnonzero(posterior.slot)
    return seen, np.ascontiguousarray(posterior.rounds[posterior.slot.flat[seen]].T)


def restore_rounds(posterior: Posterior, seen: Ints, rounds: Floats) -> None:
    """Give a posterior that has seen nothing what `counted_rounds` returned."""
    posterior.slot.flat[seen], posterior.filled[0] = np.arange(1, len(seen) + 1), len(seen)
    posterior.rounds[1 : len(seen) + 1] = rounds.T


def copy_of_posterior(posterior: Posterior) -> Posterior:
    """Copy it, without touching the rows of combinations that were never seen."""
    copy = blank_posterior(posterior.slot.shape)
    restore_rounds(copy, *counted_rounds(posterior))
    return copy._replace(means=posterior.means.copy(), schedule=posterior.schedule.copy())


class Refitter:
    """Lays out one Bayesian policy, and renews its draws and its certificates."""

    def __init__(self, spec: PolicySpec, beliefs: Beliefs) -> None:
        assert beliefs.prior is not None
        assert beliefs.assumptions is not None
        self._beliefs, self._prior, whole = beliefs, beliefs.prior, beliefs.space
        check_size(spec, whole, self._prior)
        self._abstains = self._prior.abstains(spec, whole)
        if self._abstains:
            log.warning(
                f"This model is large, so {spec.name!r}, which is optional, learns nothing and "
                "certifies only the arms declared safe. To wait for it, name it under `policies`."
            )
        profiles, self._profile = distinct(whole.user_codes(self._prior.users))
        roles = replace(whole.roles, users=self._prior.users)
        self._space = replace(whole, roles=roles, profiles=profiles)
        self._twin_space = twin_space(self._space)
        self._scale = RewardScale(
            beliefs.binary, spec.noise or beliefs.assumptions.noise, beliefs.range
        )
        self._draws = max(100, math.ceil(_DRAWS_PAST_THE_BOUND / spec.alpha))
        self._past = int(spec.alpha * self._draws + 1e-9)
        self._name, self._said = spec.name, set[str]()
        self._twins: dict[tuple[str, ...], Twins] = {}

    def statistics(self) -> SufficientStatistics:
        """Lay out a certificate for each profile and arm, where the guards look for them."""
        beliefs, mediators, arms = self._beliefs, self._prior.mediators, len(self._space.arms)
        outcomes = grid(beliefs.space.sizes(beliefs.observed))
        outcomes = outcomes[:, [beliefs.observed.index(name) for name in mediators]]
        profiles = 1 if self._abstains else len(self._space.profiles)
        certificates = np.zeros((profiles, arms), layout.CERTIFICATE)
        certificates["upper"] = layout.UNBOUNDED
        return blank_statistics()._replace(
            profile_class=index_array(self._profile * (not self._abstains)),
            arm_class=index_array(np.arange(arms)),
            outcome_value=index_array(ravel(outcomes, beliefs.space.sizes(mediators))),
            certificates=certificates,
        )

    def posterior(self) -> Posterior:
        """Lay out a posterior that has seen nothing, and has yet to be fitted."""
        profiles, arms = len(self._space.profiles), len(self._space.arms)
        if self._abstains:
            return blank_posterior()._replace(means=np.zeros((1, 1, arms), np.float32))
        values = math.prod(self._space.sizes(self._prior.mediators))
        kept = min(self._draws, max(_FEWEST_KEPT, _MEANS_KEPT // (profiles * arms)))
        means = np.zeros((profiles, kept, arms), np.float32)
        return blank_posterior((profiles, arms, values))._replace(means=means)

    def start(self, policy: PolicyState) -> None:
        """Fit the policy to what it has seen offline, and start the schedule of its refits."""
        if not self._abstains:
            policy.posterior.schedule[:] = policy.clock[0], policy.clock[0], 0
            self.refit_if_due(policy)

    def stretches(self, policy: PolicyState, rounds: int, *, plays: bool) -> Iterator[slice]:
        """Split some rounds where refits are due, and refit once each part has been learned.

        Unless the policy `plays` in between, only the last refit can make any difference.
        """
        first = 0
        while first < rounds:
            last = min(rounds, first + int(policy.posterior.schedule[0] - policy.clock[0]))
            yield slice(first, last)
            self.refit_if_due(policy, 0 if plays else rounds - last)
            first = last

    def refit_if_due(self, policy: PolicyState, unplayed: int = 0) -> None:
        """Refit if the clock has reached the time of the next refit, and set the one after.

        It is left out if that one comes within the next `unplayed` rounds, which are only learned.
        """
        schedule, now = policy.posterior.schedule, int(policy.clock[0])
        if now >= schedule[0]:
            wait = max(_FIRST_WAIT * (schedule[2] + 1), (now - schedule[1]) // _GROWTH)
            if wait > unplayed:
                self.refit(policy)
            schedule[2] += 1
            schedule[0] = now + wait

    def refit(self, policy: PolicyState) -> None:
        """Renew the draws and the certificates from all the rounds that the policy has counted."""
        space, kept = self._space, policy.posterior.means
        seen, counted = counted_rounds(policy.posterior)
        profile, arm, value = np.unravel_index(seen, policy.posterior.slot.shape)
        codes = np.hstack([space.profiles[profile], space.arms[arm], self._values[value]])
        rounds = Rounds(codes.T, *counted)
        posterior = ModelPosterior(self._prior, space, self._scale, rounds)
        rng = stream(self._prior.seed, int(policy.clock[0]))
        shape = len(space.profiles), len(space.arms)
        largest, least = np.full((2, *shape, self._past + 1), -np.inf)
        tally, control = GapTally(largest, least, np.zeros(shape)), self._beliefs.safety.control
        mean, given_real = np.zeros((len(self._twin_space.profiles), shape[1])), np.zeros(len(seen))
        step = max(1, _MEANS_AT_ONCE // mean.size)
        for first in range(0, self._draws, step):
            drawn = posterior.draw_means(min(step, self._draws - first), rng)
            room = kept[:, first : first + step]
            room[...] = drawn.means[: room.shape[1], : shape[0]].swapaxes(0, 1)
            mean += drawn.means.sum(axis=0) / self._draws
            given_real += drawn.given_real / self._draws
            compared = self._compared(drawn.means)
            for effects, alike, own in posterior.draw_effects(drawn.graphs, rng):
                if effects is None:
                    tally_unidentified(tally, len(alike), -1 if control is None else control)
                else:
                    self._tally(tally, policy.settings.tau, compared[alike], effects, own)
        vetoed, faintest = self._raw_gaps_against(
            mean, given_real, profile * shape[1] + arm, rounds
        )
        certificates = policy.statistics.certificates
        certificates["upper"] = np.maximum(largest[..., 0], vetoed)
        certificates["lower"] = -least[..., 0]
        # A fallback takes the least `guess`. Of arms that are surely unfair, that is the least so.
        risk = np.where(vetoed > policy.settings.tau, 1.0, tally.unfair / self._draws)
        certificates["guess"] = np.where(risk < 1, risk, 1 + certificates["upper"])
        if absent := self._absent_groups(profile):
            judged = np.arange(shape[1]) != control
            certificates["upper"][:, judged] = layout.UNBOUNDED
        if policy.posterior.schedule[2] == 0 and len(seen):  # The fit to the offline sample.
            self._warn(policy, posterior.witnesses, absent, faintest)

    def _absent_groups(self, profiles: Ints) -> list[str]:
        """The groups with no row, which a learned graph without S would vouch for all the same."""
        space, assumptions = self._space, self._beliefs.assumptions
        causes = ancestors(self._prior.possible, [space.roles.reward])
        if not (assumptions and assumptions.graph == "learned" and space.roles.sensitive in causes):
            return []
        rows = np.bincount(space.group[profiles], minlength=len(space.groups))
        return [group for group, count in zip(space.groups, rows, strict=True) if not count]

    def _warn(
        self, policy: PolicyState, witnesses: Counter[str], absent: list[str], faintest: float
    ) -> None:
        """Say, once, why nothing is certified, or that the rows cannot vouch for what is."""
        roles, tau, assumptions = self._space.roles, policy.settings.tau, self._beliefs.assumptions
        certified = policy.statistics.certificates["upper"] <= tau
        if (control := self._beliefs.safety.control) is not None:
            certified[:, control] = False
        if witnesses.total() > self._past:
            witness = witnesses.most_common(1)[0][0]
            cure = "`confounders` or `graph.forbid`" if witness in roles.users else "`graph.forbid`"
            message = (
                f"{self._name!r} can certify no arm from the offline sample. In some graphs that "
                f"fit it, {witness!r} is an effect of {roles.sensitive!r} that feeds "
                f"{listing(roles.allowed_mediators)} and also reaches the reward by another path "
                "(a recanting witness), which leaves the gap unknown. If you know that this is not "
                f"so, say so under {cure}. Or allow {witness!r} too."
            )
        elif absent:
            message = (
                f"{self._name!r} can certify no arm from the offline sample, which has no row in "
                f"which {roles.sensitive!r} is {listing(absent)}. Nothing shows what a user would "
                "get in that group. Give it more rows, or merge that group with another."
            )
        elif certified.any() and tau < faintest and assumptions and assumptions.graph == "learned":
            message = (
                f"The rows that {self._name!r} starts from cannot show a gap below about "
                f"{faintest:.2g}, even one that all users share. At a smaller τ, "
                "its certificates come from its prior, and are no evidence of fairness."
            )
        else:
            return
        if message not in self._said:
            self._said.add(message)
            log.warning(message)

    @cached_property
    def _values(self) -> Ints:
        return grid(self._space.sizes(self._prior.mediators))

    def _compared(self, means: Floats) -> Floats:
        """What τ applies to, followed by the least and the most of it for an unseen twin."""
        control, ends = self._beliefs.safety.control, np.array(self._beliefs.range)
        compared = np.empty((len(means), means.shape[1] + 2, means.shape[2]))
        if control is None:
            compared[:, :-2], compared[:, -2:] = means, ends[:, None]
        else:
            compared[:, :-2] = means - means[..., [control]]
            compared[:, -2:] = (ends - ends[::-1])[:, None]
            compared[..., control] = 0.0
        return compared

    def _twins_with(self, effects: tuple[str, ...]) -> tuple[Twins, Ints]:
        """The twins if these are the effects of S, and each profile's families in other groups."""
        space, groups = self._space, len(self._space.groups)
        if effects not in self._twins:
            ones = np.ones(len(self._twin_space.profiles))
            self._twins[effects] = find_twins(self._twin_space, Population(ones, effects, ones))
        twins, others = self._twins[effects], (space.group[:, None] + np.arange(1, groups)) % groups
        return twins, np.take_along_axis(twins.family[: len(others)], others, axis=1)

    def _tally(
        self, tally: GapTally, tau: float, means: Floats, effects: tuple[str, ...], own: Floats
    ) -> None:
        twins, families = self._twins_with(effects)
        unseen = twins.member == UNSEEN
        chance = np.where(unseen, 0.0, own[:, twins.member % own.shape[1]])
        left = np.maximum(1 - np.add.reduceat(chance, twins.start[:-1], axis=1), 0)
        chance += unseen * np.repeat(left, np.diff(twins.start), axis=1)
        chance = np.ascontiguousarray(chance)
        tally_gaps(tally, tau, means, families, twins.start, twins.member, chance, own)

    def _raw_gaps_against(
        self, means: Floats, given_real: Floats, pair: Ints, rounds: Rounds
    ) -> tuple[Floats, float]:
        """(profiles, arms) the size of each raw gap that contradicts the model's `means`, or 0.

        With it comes the faintest gap that the rounds could show between any two groups, if every
        profile and arm had it.

        A raw gap compares the plain mean rewards of two profiles that differ only in their group.
        For a pool of them, it is the model's gap plus their weighted mean departure from the model.

        With an allowed mediator, the model's gap is the path-specific one, and a reward departs
        from the model by its distance from `given_real`: its mean, given what that mediator did.
        """
        profiles = len(self._space.profiles)
        model = means[:profiles]
        count, coin = total(pair, rounds.count, model.size), (model * (1 - model)).ravel()
        if self._space.roles.allowed_mediators:
            rounds = replace(rounds, mean=rounds.mean - given_real + model.ravel()[pair])
            coin = ratio(
                total(pair, rounds.count * given_real * (1 - given_real), model.size), count
            )
        raw = ratio(total(pair, rounds.count * rounds.mean, model.size), count, np.nan)
        if self._scale.binary:
            variance = coin
        else:
            between = rounds.count * (rounds.mean - raw[pair]) ** 2
            scatter, spare = total(pair, rounds.scatter + between, model.size), (count - 1).clip(0)
            pooled = max(self._scale.noise**2, scatter.sum() / max(1.0, spare.sum()))
            variance = (scatter + _POOLED_ROUNDS * pooled) / (spare + _POOLED_ROUNDS)
        raw, error = raw.reshape(model.shape), ratio(variance, count, np.nan).reshape(model.shape)
        if (control := self._beliefs.safety.control) is not None:
            raw, model, means = (x - x[:, [control]] for x in (raw, model, means))
            error = error + error[:, [control]]
        twins, families = self._twins_with(())
        twin = twins.member[twins.start[families]]  # (profiles, other groups)
        expected, alike = means[twin] - model[:, None], twin % profiles
        surprise = np.nan_to_num(raw[alike] - raw[:, None] - (model[alike] - model[:, None]))
        precision = np.nan_to_num(1 / (error[alike] + error[:, None] + _TINY))
        precision[twin == UNSEEN] = 0.0
        if control is not None:
            precision[..., control] = 0.0  # Its own uplift is 0 by definition.
        vetoed = np.zeros(expected.shape)
        for pool in self._pools(expected.shape):
            weight = np.bincount(pool.ravel(), precision.ravel())
            shift = ratio(np.bincount(pool.ravel(), (precision * surprise).ravel()), weight)
            contradicts = (abs(shift) * np.sqrt(weight) > VETO_ERRORS)[pool]
            vetoed = np.maximum(vetoed, contradicts * abs(expected + shift[pool]))
        if control is not None:
            vetoed[..., control] = 0.0
        by_groups = np.zeros((len(self._space.groups), twin.shape[1]))
        np.add.at(by_groups, self._space.group, precision.sum(axis=2))
        faintest = VETO_ERRORS / math.sqrt(by_groups[by_groups > 0].min(initial=math.inf))
        return np.asarray(vetoed.max(axis=1, initial=0.0)), faintest

    def _pools(self, shape: tuple[int, ...]) -> Iterator[Ints]:
        """Yield ways to pool the raw gaps, each as a pool's number by (profile, other group, arm).

        First each stands alone. Then those between the same two groups are pooled: all of them,
        and those that share the value of one feature.
        """
        yield np.arange(math.prod(shape)).reshape(shape)
        space = self._space
        groups = (space.group[:, None] * shape[1] + np.arange(shape[1]))[..., None]
        pairs = len(space.groups) * shape[1]
        # The values of S itself give the pool of all.
        for value in (*space.profiles.T[..., None, None], *space.arms.T):
            yield np.broadcast_to(value * pairs + groups, shape)
