"""Bounds on the counterfactual discrepancy Δ.

Had a user with profile x = (s, b, rest) been in the group s', the features `rest` would be the
same, and the effects B of S would take some value b'. The profiles (s', b', rest) are the user's
*twins*, and

    Δ(a, x, s') = Σ k(b') m(a, twin b') − m(a, x).

The law k is not identified. Theorem 2 (corrected) lets it be any distribution. But only a share
P(b' | do(s'), rest) of everyone can have b' under s', and users like this one make up a share
P(b | do(s), rest), so k(b') is at most the ratio of the two. That gives the sharp range.

With `allowed` paths, B has only the effects that may still change (`causal.paths`).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, Ints, distinct, total
from fairbandit.causal.model import Model, Population, Space
from fairbandit.causal.network import Network, Variable
from fairbandit.causal.paths import REAL_GROUP, split_group

UNSEEN = -1


@dataclass(frozen=True)
class Twins:
    """Profiles that share a group and `rest` are a family: entries `start[f]:start[f + 1]`."""

    family: Ints  # (profiles, groups) where a profile's twins in each group are
    start: Ints  # (families + 1,)
    member: Ints  # (entries,) a profile, or UNSEEN for all that the data never showed
    chance: Floats  # (entries,) P(b' | do(s'), rest); sums to 1 in a family
    own: Floats  # (profiles,) P(b | do(s), rest)


@dataclass(frozen=True)
class GapRange:
    """Δ, as other group minus own. Both ends are 0 at a profile's own group."""

    low: Floats  # (profiles, arms, groups)
    high: Floats  # (profiles, arms, groups)

    @property
    def far(self) -> Floats:
        """(profiles, arms) the most that |Δ| may be, against any other group."""
        return np.asarray(np.maximum(self.high, -self.low).max(axis=2))

    @property
    def near(self) -> Floats:
        """(profiles, arms) the least that the largest |Δ| can be."""
        return np.asarray(np.maximum(self.low, -self.high).max(axis=2))


def twin_space(space: Space) -> Space:
    """The profiles that twins can have. Without an allowed mediator, these are those of `space`.

    With one, a twin's mediators depend on the group of the real user too. That becomes one more
    user feature, which twins share. So the profiles are repeated once for each group: of P
    profiles, row j P + p is profile p as the twin of a user whose group comes j places after p's.
    The first P rows are thus the real users, for whom nothing changes.
    """
    roles, groups = space.roles, len(space.groups)
    if not roles.allowed_mediators:
        return space
    limits.PAIRS.check(len(space.profiles) * len(space.arms) * groups * (groups - 1), "`allowed`")
    real = (space.group + np.arange(groups)[:, None]).ravel() % groups
    variables = space.variables | {REAL_GROUP: Variable(REAL_GROUP, space.groups)}
    profiles = np.column_stack([np.tile(space.profiles, (groups, 1)), real])
    return Space(replace(roles, users=(*roles.users, REAL_GROUP)), variables, profiles, space.arms)


def twin_model(model: Model) -> Model:
    """The model in which twins get their rewards, over the profiles of `twin_space`."""
    roles, users, groups = model.space.roles, model.population, len(model.space.groups)
    if not roles.allowed_mediators:
        return model
    space = twin_space(model.space)
    return Model(
        space,
        Network(space.variables, split_group(model.network.parents, roles), model.network.tables),
        replace(
            users,
            weight=np.tile(users.weight, groups) / groups,
            chance=np.tile(users.chance, groups),
        ),
        model.reward,
    )


def twins_of(model: Model) -> Twins:
    """The twins of the model's own profiles. Their `member`s are rows of its `twin_model`."""
    world, real = twin_model(model), slice(len(model.space.profiles))
    twins = find_twins(world.space, world.population)
    return replace(twins, family=twins.family[real], own=twins.own[real])


def find_twins(space: Space, population: Population) -> Twins:
    """Find who each profile might have been in each other group, and with what chance."""
    groups = len(space.groups)
    moved = (space.roles.sensitive, *population.effects, *population.ignored)
    rests, rest = distinct(space.user_codes([n for n in space.roles.users if n not in moved]))
    home = rest * groups + space.group
    families = len(rests) * groups
    # One profile stands for all that differ from it only in ignored features.
    alike = distinct(np.c_[home, space.user_codes(population.effects)])[1]
    member = np.sort(np.unique(alike, return_index=True)[1])
    home, chance = home[member], population.chance[member]
    whole = math.prod(space.sizes(population.effects))
    gaps = np.flatnonzero(np.bincount(home, minlength=families) < min(whole, 2**62))
    left = 1 - total(home, chance, families)[gaps]
    family = np.concatenate([home, gaps])
    order = np.argsort(family, kind="stable")
    return Twins(
        family=rest[:, None] * groups + np.arange(groups),
        start=np.searchsorted(family[order], np.arange(families + 1)),
        member=np.concatenate([member, np.full(len(gaps), UNSEEN)])[order],
        chance=np.concatenate([chance, np.where(left > 1e-12, left, 0.0)])[order],
        own=population.chance,
    )


def gap_range(
    twins: Twins,
    group: Ints,
    means: tuple[Floats, Floats],
    span: tuple[float, float],
    *,
    control: int | None = None,
    sharp: bool = True,
) -> GapRange:
    """The range of Δ, given that each (profile, arm) mean lies between the two `means`.

    An unseen twin may be anywhere within `span`. With a `control` arm, Δ is the gap in the
    uplift over that arm.
    """
    ends = zip(means, span, strict=True)
    lowest, highest = (np.vstack([m, np.full(m.shape[1], end)]) for m, end in ends)
    if control is not None:
        lowest, highest = lowest - highest[:, [control]], highest - lowest[:, [control]]
        lowest[:, control] = highest[:, control] = 0.0
    low = _least_twin_mean(twins, lowest, sharp) - highest[: len(group), :, None]
    high = -_least_twin_mean(twins, -highest, sharp) - lowest[: len(group), :, None]
    own = np.arange(len(group)), slice(None), group
    low[own] = high[own] = 0.0
    return GapRange(low, high)


def rests_on_unseen(twins: Twins) -> Bools:
    """(profiles, groups) whether a twin that the data never showed has any weight."""
    weight = np.where(twins.member == UNSEEN, twins.chance, 0.0)
    return np.asarray((np.add.reduceat(weight, twins.start[:-1]) > 0)[twins.family])


def _least_twin_mean(twins: Twins, values: Floats, sharp: bool) -> Floats:
    """(profiles, arms, groups) the least Σ k(b') values[twin]; an unseen twin's come last."""
    by_entry = values[twins.member]
    result: Floats = np.minimum.reduceat(by_entry, twins.start[:-1])[twins.family]
    if sharp:
        asking = np.argsort(twins.family, axis=None, kind="stable")
        first = np.searchsorted(twins.family.ravel()[asking], np.arange(len(twins.start)))
        for family in np.flatnonzero(np.diff(twins.start) > 1):
            entries = slice(twins.start[family], twins.start[family + 1])
            profile, other = np.divmod(asking[first[family] : first[family + 1]], result.shape[1])
            result[profile, other] = _lower_tail_mean(
                by_entry[entries], twins.chance[entries], twins.own[profile]
            )
    return result.transpose(0, 2, 1)


def _lower_tail_mean(values: Floats, chance: Floats, shares: Floats) -> Floats:
    """(shares, arms) the greedy fill: the mean of the lowest share of `values` (twins, arms)."""
    values, chance = values[chance > 0], chance[chance > 0]
    shares = np.clip(shares, 1e-200, chance.sum())
    result = np.empty((len(shares), values.shape[1]))
    for arm, column in enumerate(values.T):
        order = np.argsort(column)
        mass = np.concatenate([[0], np.cumsum(chance[order])])
        excess = np.concatenate([[0], np.cumsum(chance[order] * (column[order] - column.min()))])
        result[:, arm] = column.min() + np.interp(shares, mass, excess) / shares
    return result
