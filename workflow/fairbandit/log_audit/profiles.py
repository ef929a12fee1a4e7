"""Intervals for the gap of every profile and arm, all holding at once.

The learning half chose the graph, so the rewards here are the held-out half's. Cells are the user
and arm features that reach the reward; mediators are averaged over, so P(z | x, a) is not needed.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fairbandit.causal.counterfactual import UNSEEN, GapRange, Twins, find_twins, gap_range
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Sample, Space
from fairbandit.causal.network import ancestors
from fairbandit.causal.population import from_counts
from fairbandit.causal.repair import RETEST_LEVEL, RewardTests
from fairbandit.log_audit.intervals import Estimate, Moments, Span, share_interval
from fairbandit.support.arrays import Floats, Ints, distinct, runs, total

_FOR_SHARES = 0.2  # The part of α spent on P(b | s, rest), where S has effects.


def profile_gaps(
    model: Model, held_out: Sample, users: Ints, control: int | None, span: Span, alpha: float
) -> GapRange:
    """`users` counts the rows of each profile."""
    space = model.space
    reaching = space.roles.reaching_reward(model.parents)
    if space.roles.sensitive not in reaching:
        reaching |= set(space.roles.users)  # The study removed every path, which is no evidence.
    reaching |= ancestors(model.parents, _overlooked(model, held_out))
    kinds, kind = _kinds_of_user(space, reaching)
    counts = total(kind, users, len(kinds.profiles))
    population = from_counts(kinds, counts, model.population.effects)
    twins = find_twins(kinds, population)
    cells = _ProfileMeans(kinds, replace(held_out, profile=kind[held_out.profile]), reaching, span)
    if population.effects:
        twins = _loosened(twins, counts, alpha * _FOR_SHARES)
        gaps = _over_twins(cells, twins, control, alpha * (1 - _FOR_SHARES))
    else:
        gaps = _to_only_twin(cells, twins, control, alpha)
    return GapRange(gaps.low[kind], gaps.high[kind])


def _overlooked(model: Model, held_out: Sample) -> list[str]:
    """The user features that the graph leaves out, though the held-out rewards depend on them.

    Pooling over one could hide the gap of some users, and so certify too much.
    """
    failed = RewardTests(model.space, held_out).failures(Graph.of(model.parents, ""), RETEST_LEVEL)
    return [name for name in failed if name in model.space.roles.users]


def _kinds_of_user(space: Space, reaching: Collection[str]) -> tuple[Space, Ints]:
    """The space without the user features that do not reach the reward; each profile's place."""
    names = tuple(name for name in space.roles.users if name in reaching)
    profiles, kind = distinct(space.user_codes(names))
    return replace(space, roles=replace(space.roles, users=names), profiles=profiles), kind


class _ProfileMeans:
    """Mean rewards by profile and arm. One more profile, with no rows, is the twin never seen."""

    def __init__(self, space: Space, rows: Sample, reaching: Collection[str], span: Span) -> None:
        arms, arm = distinct(space.arm_codes([n for n in space.roles.arms if n in reaching]))
        self.space, self.span = space, span
        self.count = len(space.profiles) * len(arms)
        self.cell = np.arange(len(space.profiles) + 1)[:, None] * len(arms) + arm
        self.moments = Moments.of(
            self.cell[rows.profile, rows.arm], self.count + len(arms), rows.reward, rows.weight
        )

    def outcomes(self, control: int | None, level: float) -> Estimate:
        """(profiles + 1, arms) what τ applies to: the mean, or its uplift over the control."""
        means = self.moments.estimate(self.span, level)[self.cell]
        return means if control is None else means.over_arm(control)


def _to_only_twin(
    cells: _ProfileMeans, twins: Twins, control: int | None, alpha: float
) -> GapRange:
    """Without effects of S, a gap is one difference of means, and gets an interval of its own."""
    group, groups = cells.space.group, len(cells.space.groups)
    # Each gap is met twice, from either side.
    outcomes = cells.outcomes(control, alpha / (cells.count * (groups - 1) / 2))
    twin = twins.member[twins.start[twins.family]]
    is_own = np.arange(groups) == group[:, None]
    gaps = (outcomes[twin] - outcomes[:UNSEEN, None]).zeroed(is_own[..., None]).interval
    return GapRange(gaps.low.transpose(0, 2, 1), gaps.high.transpose(0, 2, 1))


def _over_twins(cells: _ProfileMeans, twins: Twins, control: int | None, alpha: float) -> GapRange:
    """The sharp range, with every profile's outcome anywhere within its interval."""
    outcomes = cells.outcomes(control, alpha / cells.count).interval
    ends = outcomes.low[:UNSEEN], outcomes.high[:UNSEEN]
    unseen = float(outcomes.low[UNSEEN].min()), float(outcomes.high[UNSEEN].max())
    gaps = gap_range(twins, cells.space.group, ends, unseen)
    if control is not None:
        gaps.low[:, control] = gaps.high[:, control] = 0.0
    return gaps


def _loosened(twins: Twins, users: Floats, alpha: float) -> Twins:
    """Twins whose limits on k(b') allow for the error in the shares behind them."""
    families = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(families))
    seen = twins.member != UNSEEN
    count = np.where(seen, users[twins.member], 0.0)
    share = share_interval(count, total(family, count, families)[family], alpha / len(count))
    own = np.empty(len(users))
    own[twins.member[seen]] = share.low[seen]
    return replace(twins, chance=share.high, own=own)
