"""Policies' mean rewards on a log, each labelled with how it was found."""

import logging
import math
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.causal.model import Space
from fairbandit.offline.intervals import Interval, Moments
from fairbandit.offline.recommend import Recommendation
from fairbandit.offline.value import HeldOut

log = logging.getLogger("fairbandit")
LOGGED, SINGLE, PERSONAL, FAIR = (
    "logged policy",
    "best single arm",
    "best arm per profile",
    "best fair arm per profile",
)
_NOTICEABLE = 0.01  # A loss is pointed out from this share of the group's reward.


@dataclass(frozen=True)
class Row:
    policy: str
    tau: float | None  # None for a policy that does not depend on it.
    method: str  # "fitted model", "replay" or "doubly robust"
    group: str | None  # None for everyone.
    value: float
    low: float
    high: float
    rows: int | None  # The held-out rows behind a replay.


@dataclass(frozen=True)
class Comparison:
    advice: Recommendation
    fitted: Floats  # (profiles, arms)
    rows: tuple[Row, ...]

    @property
    def logged(self) -> Row:
        """The held-out half's own mean reward."""
        return next(
            r for r in self.rows if (r.policy, r.method, r.group) == (LOGGED, "replay", None)
        )


def fixed_policy_rows(space: Space, held_out: HeldOut, advice: Recommendation) -> list[Row]:
    counts, rows = held_out.assignment.counts, held_out.rows
    as_logged = ratio((counts * held_out.fitted).sum(axis=1), counts.sum(axis=1))
    result = _fitted_rows(LOGGED, None, space, held_out, as_logged)
    for part, names in _parts(space, rows.profile):
        interval = Moments.of(part, len(names), rows.reward, np.ones(len(rows))).interval(
            held_out.span
        )
        result += _rows(LOGGED, None, names, interval, np.bincount(part, minlength=len(names)))
    policies: list[tuple[str, float | None, Ints]] = [
        (SINGLE, None, advice.single),
        (PERSONAL, None, advice.personal),
    ]
    for name, tau, arm in policies + [(FAIR, tau, arm) for tau, arm in advice.fair.items()]:
        robust = held_out.doubly_robust(arm)
        result += _fitted_rows(
            name, tau, space, held_out, held_out.fitted[np.arange(len(arm)), arm]
        )
        result += replay_rows(name, tau, space, held_out, arm[rows.profile])
        result.append(
            Row(name, tau, "doubly robust", None, robust.value, robust.low, robust.high, len(rows))
        )
    return result


def replay_rows(
    policy: str, tau: float | None, space: Space, held_out: HeldOut, chosen: Ints
) -> list[Row]:
    return [
        row
        for part, names in _parts(space, held_out.rows.profile[: len(chosen)])
        for row in _rows(policy, tau, names, *held_out.replay(chosen, part, len(names)))
    ]


def warn_of_lowered_groups(space: Space, held_out: HeldOut, advice: Recommendation) -> None:
    """A fair policy can only close a gap by giving someone less."""
    everyone = np.arange(len(space.profiles))
    best = _by_group(space, held_out, held_out.fitted[everyone, advice.personal])
    for tau, arm in advice.fair.items():
        fair = _by_group(space, held_out, held_out.fitted[everyone, arm])
        moved = _by_group(space, held_out, 1.0 * (arm != advice.personal))
        losses = [
            f"{name!r} from {before:.3g} to {after:.3g} ({share:.0%} of them get another arm)"
            for name, before, after, share in zip(space.groups, best, fair, moved, strict=True)
            if before - after > _NOTICEABLE * abs(before)
        ]
        if losses:
            log.warning(
                f"On the fitted model, the fair policy at τ = {tau:g} lowers the mean reward of "
                f"{' and of '.join(losses)}, and raises nobody's."
            )


def _parts(space: Space, profile: Ints) -> list[tuple[Ints, tuple[str | None, ...]]]:
    return [(np.zeros(len(profile), np.int64), (None,)), (space.group[profile], space.groups)]


def _rows(
    policy: str, tau: float | None, names: tuple[str | None, ...], found: Interval, counts: Ints
) -> list[Row]:
    return [
        Row(
            policy,
            tau,
            "replay",
            name,
            float(found.value[i]),
            float(found.low[i]),
            float(found.high[i]),
            int(counts[i]),
        )
        for i, name in enumerate(names)
    ]


def _fitted_rows(
    policy: str, tau: float | None, space: Space, held_out: HeldOut, by_profile: Floats
) -> list[Row]:
    overall = np.average(by_profile, weights=held_out.assignment.counts.sum(axis=1))
    values = zip(
        (None, *space.groups), (overall, *_by_group(space, held_out, by_profile)), strict=True
    )
    return [
        Row(policy, tau, "fitted model", name, float(value), math.nan, math.nan, None)
        for name, value in values
    ]


def _by_group(space: Space, held_out: HeldOut, by_profile: Floats) -> Floats:
    users, groups = held_out.assignment.counts.sum(axis=1), len(space.groups)
    return ratio(total(space.group, users * by_profile, groups), total(space.group, users, groups))
