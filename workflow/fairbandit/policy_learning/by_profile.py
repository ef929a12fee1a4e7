"""Policies that give each profile one arm, by the fitted model, to compare the rules with."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, total
from fairbandit.bandit.audit import fair_arms
from fairbandit.policy_learning.held_out import HeldOut

_TRIES = 10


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
