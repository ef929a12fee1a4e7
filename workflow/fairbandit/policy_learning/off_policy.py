"""Off-policy evaluation of the study's policies, on the half of a log that they never saw.

A policy's mean reward is found in up to three ways: on the fitted model, by replay, and by the mean
of its AIPW scores (doubly robust).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, total
from fairbandit.bandit.audit import fair_arms
from fairbandit.causal.model import Sample
from fairbandit.log_audit.averages import mean_of
from fairbandit.log_audit.intervals import Moments
from fairbandit.log_audit.scores import LogScores
from fairbandit.policy_learning.rewards import RewardMatrix
from fairbandit.policy_learning.rules import Bounded

LOGGED = "logged policy"
SINGLE = "best single arm"
PERSONAL = "best arm per profile"
BEST_FAIR = "best fair arm per profile"
RECOMMENDED = "recommended rules"
FITTED, REPLAY, ROBUST = "fitted model", "replay", "doubly robust"
_TRIES = 10


@dataclass(frozen=True)
class PolicyValue:
    policy: str
    tau: float | None  # None for a policy that does not depend on it.
    method: str  # FITTED, REPLAY or ROBUST
    group: str | None  # None for everyone.
    value: float = math.nan  # NaN for a replay that is withheld, or that matched no row.
    low: float = math.nan
    high: float = math.nan
    rows: int | None = None  # The held-out rows behind a replay.


@dataclass(frozen=True)
class Comparison:
    rows: tuple[PolicyValue, ...]
    expected: Floats  # (profiles,) the fitted mean reward of the recommended arm
    fair_arm: dict[float, Ints]  # By τ, each profile's best arm of those that the fit calls fair.
    withheld: str | None  # Why some replays have no figure.

    def find(
        self, policy: str, method: str, tau: float | None = None, group: str | None = None
    ) -> PolicyValue:
        key = policy, method, tau, group
        return next(row for row in self.rows if (row.policy, row.method, row.tau, row.group) == key)

    def replayed(self, group: str | None = None) -> list[PolicyValue]:
        """The replays of the study's own policies. The guarded ones have a `tau`."""
        fixed = LOGGED, SINGLE, PERSONAL, BEST_FAIR
        rows = (row for row in self.rows if (row.method, row.group) == (REPLAY, group))
        return [row for row in rows if row.policy not in fixed]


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
        rewards = RewardMatrix(self.scores, 1.0, np.zeros(self.scores.arms))
        half = np.flatnonzero(self.scores.ledger.unit % 2 == 1)
        return rewards.possible(rewards.mean(rewards.reward([(1.0, arm[self.profile])]), half))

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


def logged_rows(held_out: HeldOut, fitted: Floats) -> list[PolicyValue]:
    """Replaying the log on itself keeps every row, with no weights."""
    as_logged = fitted[held_out.profile, held_out.scores.ledger.log.arm]
    every = np.arange(len(held_out.rows))
    return [
        *_fitted_rows(LOGGED, None, held_out, as_logged),
        *replay_rows(LOGGED, None, held_out, every, held_out.rows.arm, weighted=False),
    ]


def fixed_rows(
    policy: str, tau: float | None, held_out: HeldOut, fitted: Floats, arm: Ints
) -> list[PolicyValue]:
    """All three methods, for the policy that gives each profile its `arm`."""
    profile, every = held_out.profile, np.arange(len(held_out.rows))
    return [
        *_fitted_rows(policy, tau, held_out, fitted[profile, arm[profile]]),
        *replay_rows(policy, tau, held_out, every, arm[held_out.rows.profile], weighted=True),
        PolicyValue(
            policy, tau, ROBUST, None, **vars(held_out.doubly_robust(arm)), rows=len(every)
        ),
    ]


def replay_rows(
    policy: str, tau: float | None, held_out: HeldOut, taken: Ints, chosen: Ints, *, weighted: bool
) -> Iterator[PolicyValue]:
    """The mean reward of those `taken` rows whose logged arm is the `chosen` one."""
    rows, untried = held_out.rows, held_out.untried(taken, chosen)
    matches = (chosen == rows.arm[taken]) & ((held_out.weight[taken] > 0) | (not weighted))
    for group, own in _parts(held_out, rows.profile[taken]):
        matched = taken[own & matches]
        weight = held_out.weight[matched] if weighted else np.ones(len(matched))
        found = held_out.weighted_mean(matched, weight, untried[own].sum() / max(1, own.sum()))
        yield PolicyValue(
            policy, tau, REPLAY, group, found.value, found.low, found.high, len(matched)
        )


def withheld_rows(policy: str, tau: float | None, held_out: HeldOut) -> list[PolicyValue]:
    return [
        PolicyValue(policy, tau, REPLAY, name, rows=0) for name in (None, *held_out.space.groups)
    ]


def _fitted_rows(
    policy: str, tau: float | None, held_out: HeldOut, by_row: Floats
) -> Iterator[PolicyValue]:
    for group, own in _parts(held_out, held_out.profile):
        yield PolicyValue(policy, tau, FITTED, group, float(by_row[own].mean()))


def _parts(held_out: HeldOut, profile: Ints) -> Iterator[tuple[str | None, Bools]]:
    """Everyone together, then each group."""
    yield None, np.ones(len(profile), bool)
    group = held_out.space.group[profile]
    for at, name in enumerate(held_out.space.groups):
        yield name, group == at


@dataclass(frozen=True)
class ProfileArms:
    single: Ints  # (profiles,) the best single arm, for everyone
    personal: Ints  # (profiles,) each profile's best arm
    fair: dict[float, Ints]  # By τ, each profile's best arm among those that the fit calls fair.


def profile_arms(
    held_out: HeldOut, mean: Floats, far: Floats, thresholds: tuple[float, ...]
) -> ProfileArms:
    """A profile leaves the best single arm only for one that its kind of user was given."""
    scores, profile = held_out.scores, held_out.profile
    overall = np.bincount(profile, minlength=len(mean)) @ mean
    # Of arms that the fit cannot tell apart, the one logged most, which can be judged best.
    is_best = np.isclose(overall, overall.max(), rtol=1e-9, atol=0)
    single = int(np.argmax(is_best * np.bincount(scores.ledger.log.arm, minlength=len(overall))))
    logged = np.ones(mean.shape, bool)

    def best(allowed: Bools) -> Ints:
        """Ties go to the best single arm, so that nobody is singled out for no gain."""
        values = np.where(allowed, mean, -np.inf)
        return np.where(values[:, single] >= values.max(axis=1), single, values.argmax(axis=1))

    # A log may have thousands of arms, so only those that would be chosen are looked up.
    for _ in range(_TRIES):
        personal = best(logged | (np.arange(len(overall)) == single))
        fair = {tau: best(fair_arms(np.where(logged, far, np.inf), tau)) for tau in thresholds}
        before = logged.sum()
        for arm in (personal, *fair.values()):
            tried = total(profile, scores.chance(arm[profile]), len(mean)) > 0
            logged[np.arange(len(mean)), arm] &= tried
        if logged.sum() == before:
            break
    return ProfileArms(np.full(len(mean), single), personal, fair)
