"""The audit of a model: each gap's range, who may be treated unfairly, and what fairness costs."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats, ratio, total
from fairbandit.bandit.assumptions import GuardAssumptions
from fairbandit.bandit.beliefs import Beliefs, Safety
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.counterfactual import (
    GapRange,
    gap_range,
    rests_on_unseen,
    twin_model,
    twins_of,
)
from fairbandit.causal.inference import expectation
from fairbandit.causal.model import Model, Space


@dataclass(frozen=True)
class Gaps:
    """What scoring needs of an audit. With a control arm, these are gaps in the uplift."""

    far: Floats  # (profiles, arms)
    near: Floats


@dataclass(frozen=True)
class Audit:
    """Every profile's mean reward and counterfactual gap under every arm, by one model."""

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
    """Work out the means and the gaps exactly. With a `control` arm, also the gaps in uplift."""
    reward, group = model.reward, model.space.group
    world, twins = twin_model(model), twins_of(model)
    means = (expectation(world, reward.mean),) * 2
    mean = means[0][: len(group)]
    unseen = np.broadcast_to(rests_on_unseen(twins)[:, None], (*mean.shape, twins.family.shape[1]))
    if reward.unseen is not None and reward.unseen.any():
        lowest, highest = (
            expectation(world, np.where(reward.unseen, end, reward.mean)) for end in reward.range
        )
        means, unknown = (lowest, highest), (highest > lowest).astype(np.float64)
        unseen = (
            unseen
            | unknown[: len(group), :, None].astype(bool)
            | (gap_range(twins, group, (unknown, unknown), (0, 0)).high > 0)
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


@dataclass(frozen=True)
class AtThreshold:
    """Shares of users. `may` counts by the far end of the gap's range, `is` by the near end."""

    tau: float
    some_arm_may_be_unfair: float
    some_arm_is_unfair: float
    no_arm_surely_fair: float
    every_arm_is_unfair: float
    best_arm_may_be_unfair: float
    price: float  # Mean reward lost per round by playing the best fair arm instead of the best.
    believed_may_be_unfair: float  # The first share again, by the policies' own model.


@dataclass(frozen=True)
class Worst:
    """The largest gap."""

    profile: int
    arm: int
    other: int
    low: float
    high: float


@dataclass(frozen=True)
class Findings:
    """What an audit means at each of a study's thresholds."""

    space: Space
    weight: Floats  # (profiles,)
    gaps: Gaps
    at: tuple[AtThreshold, ...]
    group_price: Floats  # (thresholds, groups)
    best_reward: float  # The mean reward of always playing the best arm.
    worst: Worst
    effects: tuple[str, ...]  # The user features treated as effects of S.
    believed_effects: tuple[str, ...]
    has_path: bool  # From S to the reward.
    control: int | None
    control_gap: float  # The largest gap in reward that may be there under the control arm.
    safe_gap: float | None  # Δ of the declared safe policy, at its largest.
    range: tuple[float, float]
    noise: float  # σ within a cell of the separator.
    binary: bool  # Whether every reward is 0 or 1.
    assumptions: GuardAssumptions | None

    @property
    def thresholds(self) -> tuple[float, ...]:
        return tuple(row.tau for row in self.at)

    @property
    def vacuous(self) -> tuple[float, ...]:
        """The thresholds that no gap could pass, in any model whose rewards have this range."""
        widest = (self.range[1] - self.range[0]) * (1 if self.control is None else 2)
        return tuple(tau for tau in self.thresholds if tau >= widest > 0)

    @property
    def focus(self) -> AtThreshold:
        """The threshold to show where only one fits: the middle one of those that bind."""
        surely = [row for row in self.at if row.some_arm_is_unfair]
        binding = surely or [row for row in self.at if row.some_arm_may_be_unfair] or self.at
        return binding[(len(binding) - 1) // 2]


def summarise(
    audit: Audit, believed: Audit, beliefs: Beliefs, thresholds: tuple[float, ...]
) -> Findings:
    """Sum up the `audit` of the truth, beside that of the model which the policies believe."""
    model, gaps, believed_far = audit.model, audit.gaps, believed.gaps.far.max(axis=1)
    space, weight, best = model.space, model.population.weight, audit.mean.max(axis=1)
    is_best = audit.mean >= best[:, None] - TOLERANCE
    losses = [weight * (best - best_fair(audit.mean, gaps.far, tau)) for tau in thresholds]
    sizes = [
        gaps.far.max(axis=1),
        gaps.near.max(axis=1),
        gaps.far.min(axis=1),
        gaps.near.min(axis=1),
        np.where(is_best, gaps.far, np.inf).min(axis=1),
    ]
    at = []
    for tau, loss in zip(thresholds, losses, strict=True):
        may, certain, none_sure, none, greedy = (
            float(weight[size > tau + TOLERANCE].sum()) for size in sizes
        )
        as_believed = float(believed.model.population.weight[believed_far > tau + TOLERANCE].sum())
        at.append(
            AtThreshold(tau, may, certain, none_sure, none, greedy, float(loss.sum()), as_believed)
        )
    groups, safety = len(space.groups), beliefs.safety
    return Findings(
        space=space,
        weight=weight,
        gaps=gaps,
        at=tuple(at),
        group_price=ratio(
            [total(space.group, loss, groups) for loss in losses],
            total(space.group, weight, groups),
        ),
        best_reward=float(weight @ best),
        worst=_worst(audit),
        effects=model.population.effects,
        believed_effects=believed.model.population.effects,
        has_path=model.group_matters,
        control=safety.control,
        control_gap=_control_gap(audit, safety.control),
        safe_gap=_safe_gap(gaps.far[weight > 0], safety),
        range=model.reward.range,
        noise=beliefs.poolings["separator"].noise,
        binary=beliefs.binary,
        assumptions=beliefs.assumptions,
    )


def _worst(audit: Audit) -> Worst:
    """Among equal gaps the best established, and then one of a user who gets less than a twin."""
    gaps, weight = audit.uplift or audit.sharp, audit.model.population.weight
    size = np.where((weight > 0)[:, None, None], np.maximum(gaps.high, -gaps.low), -1.0)
    sure = np.where(size >= size.max() - TOLERANCE, np.maximum(gaps.low, -gaps.high), -np.inf)
    gain = np.where(sure >= sure.max() - TOLERANCE, gaps.low + gaps.high, -np.inf)
    where = np.unravel_index(np.argmax(gain), size.shape)
    profile, arm, other = map(int, where)
    return Worst(profile, arm, other, float(gaps.low[where]), float(gaps.high[where]))


def _control_gap(audit: Audit, control: int | None) -> float:
    possible = audit.model.population.weight > 0
    return 0.0 if control is None else float(audit.sharp.far[possible, control].max())


def _safe_gap(far: Floats, safety: Safety) -> float | None:
    if safety.uniform:
        return float(far.mean(axis=1).max())
    named = np.isfinite(safety.bound)
    return float(np.maximum(far.max(axis=0), safety.bound)[named].min()) if named.any() else None
