"""The audit of a model: true means, the range of the counterfactual gap, and what follows at τ."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.counterfactual import GapRange, find_twins, gap_range, rests_on_unseen
from fairbandit.causal.inference import expectation
from fairbandit.causal.model import Model


@dataclass(frozen=True)
class Gaps:
    """What scoring needs of an audit. With a control arm, these are gaps in the uplift."""

    far: Floats  # (profiles, arms)
    near: Floats


@dataclass(frozen=True)
class Audit:
    model: Model
    mean: Floats  # (profiles, arms)
    sharp: GapRange
    wide: GapRange  # Theorem 2, corrected.
    uplift: GapRange | None  # Sharp, over the control arm.
    unseen: Bools  # (profiles, arms, groups) whether the range rests on something never seen

    @property
    def gaps(self) -> Gaps:
        """The gaps that τ applies to."""
        binding = self.uplift or self.sharp
        return Gaps(binding.far, binding.near)


def audit_model(model: Model, control: int | None) -> Audit:
    reward, group = model.reward, model.space.group
    twins = find_twins(model.space, model.population)
    mean = expectation(model, reward.mean)
    means = mean, mean
    unseen = np.broadcast_to(rests_on_unseen(twins)[:, None], (*mean.shape, twins.family.shape[1]))
    if reward.unseen is not None and reward.unseen.any():
        lowest, highest = (
            expectation(model, np.where(reward.unseen, end, reward.mean)) for end in reward.range
        )
        means, blind = (lowest, highest), (highest > lowest).astype(np.float64)
        unseen = (
            unseen
            | blind[..., None].astype(bool)
            | (gap_range(twins, group, (blind, blind), (0, 0)).high > 0)
        )
    return Audit(
        model,
        mean,
        sharp=gap_range(twins, group, means, reward.range),
        wide=gap_range(twins, group, means, reward.range, sharp=False),
        uplift=None
        if control is None
        else gap_range(twins, group, means, reward.range, control=control),
        unseen=unseen,
    )


def fair_arms(far: Floats, tau: float) -> Bools:
    """(profiles, arms) the τ-fair arms, or the least unfair ones for a profile that has none."""
    return np.asarray(far <= np.maximum(tau, far.min(axis=1, keepdims=True)) + TOLERANCE)


def best_fair(mean: Floats, far: Floats, tau: float) -> Floats:
    """(profiles,) the mean of the best τ-fair arm."""
    return np.asarray(np.where(fair_arms(far, tau), mean, -np.inf).max(axis=1))
