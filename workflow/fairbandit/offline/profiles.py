"""Intervals for the gap of every profile and arm, all holding at once.

The learning half chose the graph, so the rewards here are the held-out half's. Cells are the user
and arm features that reach the reward; mediators are averaged over, so P(z | x, a) is not needed.
"""

from dataclasses import replace

import numpy as np

from fairbandit.arrays import Ints, runs, total
from fairbandit.bandit.cells import pooled_cells
from fairbandit.causal.counterfactual import UNSEEN, GapRange, Twins, find_twins, gap_range
from fairbandit.causal.model import Model, Sample
from fairbandit.offline.intervals import Moments, Span, share_interval

_FOR_SHARES = 0.2  # The part of α spent on P(b | s, rest), where S has effects.


def profile_gaps(
    model: Model, held_out: Sample, users: Ints, control: int | None, span: Span, alpha: float
) -> GapRange:
    """`users` counts the rows of each profile."""
    space, roles, effects = model.space, model.space.roles, model.population.effects
    reaching = roles.reaching_reward(model.parents)
    if roles.sensitive not in reaching:  # The study removed every path.
        nothing = np.zeros((len(space.profiles), len(space.arms), len(space.groups)))
        return GapRange(nothing, nothing)
    twins = find_twins(space, model.population)
    if effects:
        twins, alpha = _loosened(twins, users, alpha * _FOR_SHARES), alpha * (1 - _FOR_SHARES)
    cells = pooled_cells(space, [name for name in roles.users + roles.arms if name in reaching], ())
    cell = cells.user[:, None] + cells.arm
    moments = Moments.of(
        cell[held_out.profile, held_out.arm], cells.count, held_out.reward, held_out.weight
    )
    means = moments.interval(span, alpha / cells.count)
    return gap_range(twins, space.group, (means.low[cell], means.high[cell]), span, control=control)


def _loosened(twins: Twins, users: Ints, alpha: float) -> Twins:
    """Twins whose limits on k(b') allow for the error in the shares behind them."""
    families = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(families))
    seen = twins.member != UNSEEN
    count = np.where(seen, users[twins.member], 0).astype(float)
    share = share_interval(count, total(family, count, families)[family], alpha / len(count))
    own = np.empty(len(users))
    own[twins.member[seen]] = share.low[seen]
    return replace(twins, chance=share.high, own=own)
