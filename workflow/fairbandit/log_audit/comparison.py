"""Policies' mean rewards on a log, each labelled with how it was found."""

import math
from dataclasses import dataclass

import numpy as np

from fairbandit.causal.model import Space
from fairbandit.log_audit.intervals import Interval, Moments
from fairbandit.log_audit.recommend import Recommendation
from fairbandit.log_audit.value import HeldOut
from fairbandit.support.arrays import Floats, Ints, ratio, total

LOGGED = "logged policy"
SINGLE = "best single arm"
PERSONAL = "best arm per profile"
BEST_FAIR = "best fair arm per profile"
FITTED, REPLAY, ROBUST = "fitted model", "replay", "doubly robust"


@dataclass(frozen=True)
class Valuation:
    policy: str
    tau: float | None  # None for a policy that does not depend on it.
    method: str  # FITTED, REPLAY or ROBUST
    group: str | None  # None for everyone.
    value: float
    low: float
    high: float
    rows: int | None  # The held-out rows behind a replay.


@dataclass(frozen=True)
class Comparison:
    advice: Recommendation
    fitted: Floats  # (profiles, arms)
    rows: tuple[Valuation, ...]

    def find(
        self, policy: str, method: str, tau: float | None = None, group: str | None = None
    ) -> Valuation:
        key = policy, method, tau, group
        return next(row for row in self.rows if (row.policy, row.method, row.tau, row.group) == key)

    def replayed(self, group: str | None = None) -> list[Valuation]:
        """The replays of the study's own policies. The guarded ones have a `tau`."""
        fixed = LOGGED, SINGLE, PERSONAL, BEST_FAIR
        rows = (row for row in self.rows if (row.method, row.group) == (REPLAY, group))
        return [row for row in rows if row.policy not in fixed]


def fixed_policy_rows(space: Space, held_out: HeldOut, advice: Recommendation) -> list[Valuation]:
    rows = _logged_rows(space, held_out)
    rows += _fixed_rows(SINGLE, None, space, held_out, advice.single)
    rows += _fixed_rows(PERSONAL, None, space, held_out, advice.personal)
    for tau, arm in advice.fair.items():
        rows += _fixed_rows(BEST_FAIR, tau, space, held_out, arm)
    return rows


def replay_rows(
    policy: str, tau: float | None, space: Space, held_out: HeldOut, chosen: Ints
) -> list[Valuation]:
    return [
        row
        for part, names in _parts(space, held_out.rows.profile[: len(chosen)])
        for row in _rows(policy, tau, names, *held_out.replay(chosen, part, len(names)))
    ]


def by_group(space: Space, users: Ints, by_profile: Floats) -> Floats:
    """(groups,) means of `by_profile`, where `users` counts the rows of each profile."""
    groups = len(space.groups)
    return ratio(total(space.group, users * by_profile, groups), total(space.group, users, groups))


def _logged_rows(space: Space, held_out: HeldOut) -> list[Valuation]:
    """Replaying the log on itself keeps every row, with no weights."""
    assignment, rows = held_out.assignment, held_out.rows
    as_logged = ratio((assignment.counts * held_out.fitted).sum(axis=1), assignment.users)
    result = _fitted_rows(LOGGED, None, space, assignment.users, as_logged)
    for part, names in _parts(space, rows.profile):
        moments = Moments.of(part, len(names), rows.reward, np.ones(len(rows)))
        counts = np.bincount(part, minlength=len(names))
        result += _rows(LOGGED, None, names, moments.interval(held_out.span), counts)
    return result


def _fixed_rows(
    policy: str, tau: float | None, space: Space, held_out: HeldOut, arm: Ints
) -> list[Valuation]:
    """All three methods, for the policy that gives each profile its `arm`."""
    expected, robust = held_out.fitted[np.arange(len(arm)), arm], held_out.doubly_robust(arm)
    return [
        *_fitted_rows(policy, tau, space, held_out.assignment.users, expected),
        *replay_rows(policy, tau, space, held_out, arm[held_out.rows.profile]),
        Valuation(
            policy, tau, ROBUST, None, robust.value, robust.low, robust.high, len(held_out.rows)
        ),
    ]


def _parts(space: Space, profile: Ints) -> list[tuple[Ints, tuple[str | None, ...]]]:
    """Everyone together, then by group: each row's part, and the parts' names."""
    return [(np.zeros(len(profile), np.int64), (None,)), (space.group[profile], space.groups)]


def _rows(
    policy: str, tau: float | None, names: tuple[str | None, ...], found: Interval, counts: Ints
) -> list[Valuation]:
    values = np.where(counts > 0, found.value, np.nan)
    return [
        Valuation(policy, tau, REPLAY, name, float(value), float(low), float(high), int(count))
        for name, value, low, high, count in zip(
            names, values, found.low, found.high, counts, strict=True
        )
    ]


def _fitted_rows(
    policy: str, tau: float | None, space: Space, users: Ints, by_profile: Floats
) -> list[Valuation]:
    values = np.average(by_profile, weights=users), *by_group(space, users, by_profile)
    return [
        Valuation(policy, tau, FITTED, name, float(value), math.nan, math.nan, None)
        for name, value in zip((None, *space.groups), values, strict=True)
    ]
