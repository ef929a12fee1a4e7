"""The rows of a comparison: by the fitted model, by replay, and doubly robust."""

from collections.abc import Iterator

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.policy_learning.comparison import FITTED, LOGGED, REPLAY, ROBUST, Valuation
from fairbandit.policy_learning.held_out import HeldOut


def logged_rows(held_out: HeldOut, fitted: Floats) -> list[Valuation]:
    """Replaying the log on itself keeps every row, with no weights."""
    as_logged = fitted[held_out.profile, held_out.scores.ledger.log.arm]
    every = np.arange(len(held_out.rows))
    return [
        *_fitted_rows(LOGGED, None, held_out, as_logged),
        *replay_rows(LOGGED, None, held_out, every, held_out.rows.arm, weighted=False),
    ]


def fixed_rows(
    policy: str, tau: float | None, held_out: HeldOut, fitted: Floats, arm: Ints
) -> list[Valuation]:
    """All three methods, for the policy that gives each profile its `arm`."""
    profile, every = held_out.profile, np.arange(len(held_out.rows))
    return [
        *_fitted_rows(policy, tau, held_out, fitted[profile, arm[profile]]),
        *replay_rows(policy, tau, held_out, every, arm[held_out.rows.profile], weighted=True),
        Valuation(policy, tau, ROBUST, None, **vars(held_out.doubly_robust(arm)), rows=len(every)),
    ]


def replay_rows(
    policy: str, tau: float | None, held_out: HeldOut, taken: Ints, chosen: Ints, *, weighted: bool
) -> Iterator[Valuation]:
    """The mean reward of those `taken` rows whose logged arm is the `chosen` one."""
    rows, untried = held_out.rows, held_out.untried(taken, chosen)
    matches = (chosen == rows.arm[taken]) & ((held_out.weight[taken] > 0) | (not weighted))
    for group, own in _parts(held_out, rows.profile[taken]):
        matched = taken[own & matches]
        weight = held_out.weight[matched] if weighted else np.ones(len(matched))
        found = held_out.weighted_mean(matched, weight, untried[own].sum() / max(1, own.sum()))
        yield Valuation(
            policy, tau, REPLAY, group, found.value, found.low, found.high, len(matched)
        )


def withheld_rows(policy: str, tau: float | None, held_out: HeldOut) -> list[Valuation]:
    return [Valuation(policy, tau, REPLAY, name, rows=0) for name in (None, *held_out.space.groups)]


def _fitted_rows(
    policy: str, tau: float | None, held_out: HeldOut, by_row: Floats
) -> Iterator[Valuation]:
    for group, own in _parts(held_out, held_out.profile):
        yield Valuation(policy, tau, FITTED, group, float(by_row[own].mean()))


def _parts(held_out: HeldOut, profile: Ints) -> Iterator[tuple[str | None, Bools]]:
    """Everyone together, then each group."""
    yield None, np.ones(len(profile), bool)
    group = held_out.space.group[profile]
    for at, name in enumerate(held_out.space.groups):
        yield name, group == at
