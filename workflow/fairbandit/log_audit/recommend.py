"""Whom to send what: fixed policies from the learning half, and the choice between them."""

from dataclasses import dataclass

import numpy as np

from fairbandit.bandit.audit import fair_arms
from fairbandit.log_audit.value import HeldOut, Value
from fairbandit.support.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Recommendation:
    single: Ints  # (profiles,) the best single arm, for everyone
    personal: Ints  # (profiles,) each profile's best arm
    fair: dict[float, Ints]  # By τ, each profile's best arm among those that the fit calls fair.
    gain: Value  # Of `personal` over `single`, paired on the held-out rows.
    value: Value  # Of `arm`.
    improvement: Value  # Of `arm` over the logged policy, paired.

    @property
    def personalise(self) -> bool:
        return self.gain.low > 0

    @property
    def arm(self) -> Ints:
        return self.personal if self.personalise else self.single


def recommend(
    held_out: HeldOut, weight: Floats, far: Floats, thresholds: tuple[float, ...]
) -> Recommendation:
    """A profile leaves the best single arm only for one that its kind of user was given."""
    mean, logged = held_out.fitted, held_out.assignment.chance > 0
    single = np.full(len(mean), _best_single(held_out, weight))

    def best(allowed: Bools) -> Ints:
        """Ties go to the best single arm, so that nobody is singled out for no gain."""
        values = np.where(allowed, mean, -np.inf)
        return np.where(values[:, single[0]] >= values.max(axis=1), single, values.argmax(axis=1))

    personal = best(logged | (np.arange(mean.shape[1]) == single[0]))
    fair = {tau: best(fair_arms(np.where(logged, far, np.inf), tau)) for tau in thresholds}
    gain = held_out.gain(personal, over=single)
    arm = personal if gain.low > 0 else single
    value, improvement = held_out.doubly_robust(arm), held_out.gain_over_log(arm)
    return Recommendation(single, personal, fair, gain, value, improvement)


def _best_single(held_out: HeldOut, weight: Floats) -> int:
    """Of arms that the fit cannot tell apart, the one logged most, which can be judged best."""
    mean = weight @ held_out.fitted
    is_best = np.isclose(mean, mean.max(), rtol=1e-9, atol=0)
    return int(np.argmax(is_best * held_out.assignment.counts.sum(axis=0)))
