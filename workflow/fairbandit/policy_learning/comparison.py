"""Comparing the study's policies, on the half of a log that they never saw.

A policy's mean reward is found in up to three ways: on the fitted model, by the mean of its AIPW
scores (doubly robust), and by replay.

In replay a policy sees the rows whose logged arm is the one it picks. Those are like rounds played
live only if every arm was equally likely to be logged (Li et al. 2011). So a row is first kept with
chance p_min / p, which is rejection sampling (Dudík et al. 2012).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio, total
from fairbandit.bandit.audit import fair_arms
from fairbandit.causal.model import Sample, Space
from fairbandit.estimation.aipw import AIPW
from fairbandit.fairness.result import PointEstimate
from fairbandit.policy_learning.off_policy import point_estimate

LOGGED = "logged policy"
SINGLE = "best single arm"
PERSONAL = "best arm per profile"
BEST_FAIR = "best fair arm per profile"
RECOMMENDED = "recommended rules"
FITTED, REPLAY, ROBUST = "fitted model", "replay", "doubly robust"
_TRIES = 10  # Rounds of looking up overlap. It bounds the work.
MOST_REPLAYED = (
    500_000  # Replay cannot be done in parallel, and its interval is narrow long before.
)
# Conventions for withholding a replay: one of fewer rounds shows only the first steps of learning,
# and one is short of rounds if it is by so many standard errors and by this share.
_ENOUGH_ROUNDS, _ERRORS, _OFF = 1000, 4, 0.02


@dataclass(frozen=True)
class PolicyValue:
    """A row of comparison.csv: one policy's mean reward, by one method."""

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
    """All the policies' mean rewards, and what the fitted model says of each profile."""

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
    """The half of a log that the fitted model and the simulated policies never saw."""

    def __init__(self, estimator: AIPW, space: Space, profile: Ints, rows: Sample) -> None:
        data, nuisances = estimator.data, estimator.nuisances
        self.estimator, self.space, self.profile, self.rows = estimator, space, profile, rows
        self._half = np.flatnonzero(data.split("holdout") == 1)
        self.at = self._half[~np.isnan(data.reward[self._half])]  # Where each of `rows` is.
        assert np.array_equal(data.arm[self.at], rows.arm)
        self.weight = nuisances.weight[self.at]
        # Replay is AIPW without an outcome model; and after rejection sampling, without weights.
        constants = np.zeros_like(nuisances.outcome.constants)
        plain = replace(
            nuisances, outcome=replace(nuisances.outcome, constants=constants, effects=None)
        )
        self._weighted = replace(estimator, nuisances=plain)
        self._unweighted = replace(
            estimator, nuisances=replace(plain, weight=np.sign(plain.weight))
        )

    def doubly_robust(self, arm: Ints) -> PointEstimate:
        """The mean reward of giving each profile its `arm`."""
        return point_estimate(self.estimator.overall(self._half).policy([(1.0, arm[self.profile])]))

    def replayed(self, taken: Ints, chosen: Ints | None, *, weighted: bool) -> PointEstimate:
        """The mean reward of the `taken` rows that got their `chosen` arm, or else of them all."""
        if not len(taken):
            return PointEstimate(math.nan, *self.estimator.data.span)
        means = (self._weighted if weighted else self._unweighted).overall(self.at[taken])
        if chosen is None:
            return point_estimate(means.logged())
        arm = self.estimator.data.arm.copy()
        arm[self.at[taken]] = chosen
        return point_estimate(means.policy([(1.0, arm)]))

    def lacks_overlap(self, taken: Ints, chosen: Ints) -> Bools:
        """Whether each of the `taken` users had next to no chance of their `chosen` arm."""
        return self.estimator.nuisances.overlap.lacks(chosen, self.at[taken])


def logged_rows(held_out: HeldOut, fitted: Floats) -> list[PolicyValue]:
    """Replaying the log on itself keeps every row, with no weights."""
    as_logged = fitted[held_out.profile, held_out.estimator.data.arm]
    every = np.arange(len(held_out.rows))
    return [
        *_fitted_rows(LOGGED, None, held_out, as_logged),
        *replay_rows(LOGGED, None, held_out, every, None, weighted=False),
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
    policy: str,
    tau: float | None,
    held_out: HeldOut,
    taken: Ints,
    chosen: Ints | None,
    *,
    weighted: bool,
) -> Iterator[PolicyValue]:
    """The mean reward of those `taken` rows that got the `chosen` arm, or else of them all."""
    rows, matches = held_out.rows, np.ones(len(taken), bool)
    if chosen is not None:
        matches = (chosen == rows.arm[taken]) & (held_out.weight[taken] > 0)
    for group, own in _parts(held_out, rows.profile[taken]):
        found = held_out.replayed(
            taken[own], None if chosen is None else chosen[own], weighted=weighted
        )
        value = found.value if (count := int(matches[own].sum())) else math.nan
        yield PolicyValue(policy, tau, REPLAY, group, value, found.low, found.high, count)


def withheld_rows(policy: str, tau: float | None, held_out: HeldOut) -> list[PolicyValue]:
    """Rows without figures, for a replay that would mislead."""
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
    """Policies that give each profile one arm by the fitted model, to compare the rules with."""

    single: Ints  # (profiles,) the best single arm, for everyone
    personal: Ints  # (profiles,) each profile's best arm
    fair: dict[float, Ints]  # By τ, each profile's best arm among those that the fit calls fair.


def profile_arms(
    held_out: HeldOut, mean: Floats, far: Floats, thresholds: tuple[float, ...]
) -> ProfileArms:
    """A profile leaves the best single arm only for one that its kind of user was given."""
    estimator, profile = held_out.estimator, held_out.profile
    overall = np.bincount(profile, minlength=len(mean)) @ mean
    # Of arms that the fit cannot tell apart, the one logged most, which can be judged best.
    is_best = np.isclose(overall, overall.max(), rtol=1e-9, atol=0)
    single = int(np.argmax(is_best * np.bincount(estimator.data.arm, minlength=len(overall))))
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
            tried = total(profile, ~estimator.nuisances.overlap.lacks(arm[profile]), len(mean)) > 0
            logged[np.arange(len(mean)), arm] &= tried
        if logged.sum() == before:
            break
    return ProfileArms(np.full(len(mean), single), personal, fair)


class RejectionSample:
    """Held-out rows, thinned until each arm was as likely to be logged as any other."""

    def __init__(self, held_out: HeldOut, rng: np.random.Generator) -> None:
        rows, chance = held_out.rows, ratio(1.0, held_out.estimator.nuisances.weight)
        self._held_out, self.least = held_out, float(chance[chance > 0].min(initial=1))
        kept = rng.random(len(rows)) < self.least * held_out.weight
        self.taken = np.flatnonzero(kept)[:MOST_REPLAYED]
        self.rows, self._arms = rows.take(self.taken), held_out.estimator.arms
        self._read = len(rows) if len(self.taken) < MOST_REPLAYED else int(self.taken[-1]) + 1

    @property
    def rounds(self) -> float:
        """How many rows any policy can expect to match."""
        return self._read * self.least

    @property
    def too_few(self) -> bool:
        """Whether evening out leaves only the first steps of learning, where more were logged."""
        return self.rounds < min(_ENOUGH_ROUNDS, self._read / self._arms / 2)

    def falls_short(self, chosen: Ints) -> bool:
        """Whether the policy picked arms that had no chance in the log, and so skipped users."""
        if self._held_out.lacks_overlap(self.taken, chosen).mean() > _OFF:
            return True
        # Logged propensities can be 0 for reasons that no feature shows, and then only this tells.
        matched = chosen == self.rows.arm
        cluster = self._held_out.estimator.data.cluster_of[self._held_out.at[self.taken]]
        error = max(
            math.sqrt(self.rounds),
            float(np.linalg.norm(np.bincount(cluster, matched - matched.mean()))),
        )
        return self.rounds - int(matched.sum()) > max(_ERRORS * error, _OFF * self.rounds)
