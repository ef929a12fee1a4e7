"""Allowed paths: the gap that is left once some effects of S are declared legitimate.

A study's `allowed` variables keep, in the counterfactual, the values that they have for the real
user. Everything else responds to the other group. Δ is then a *path-specific effect*, along the
paths from S to the reward that pass through no allowed variable (Avin, Shpitser and Pearl 2005).

An allowed user feature is observed, so a user's twins simply share it. An allowed mediator is not
known until the arm is played, so it keeps its *distribution*: it and the mediators before it go on
reading the user's real group, while the others read the twin's. `causal.counterfactual.twin_model`
does that with a second copy of S, which is called `REAL_GROUP` here.

This fails if some other effect of S feeds an allowed mediator and also reaches the reward by
another path. Such a *recanting witness* would have to take its real value for the one and its
counterfactual value for the other, and no data says how those two go together. So it is refused.
"""

from typing import TYPE_CHECKING

from fairbandit.causal.network import Parents, ancestors, descendants
from fairbandit.errors import FairbanditError, listing

if TYPE_CHECKING:
    from fairbandit.causal.model import Roles

REAL_GROUP = "\0real group"  # With a character that keeps it apart from a study's own names.


def _without_causes(parents: Parents, names: set[str]) -> Parents:
    return {name: () if name in names else causes for name, causes in parents.items()}


def kept_real(parents: Parents, roles: "Roles") -> set[str]:
    """The variables that stay as they are for the real user, whatever S would do to them.

    These are the allowed ones and all that feeds an allowed mediator, apart from S itself.
    """
    observed = {*roles.arms, roles.sensitive, *(set(roles.allowed) & set(roles.users))}
    feeding = ancestors(_without_causes(parents, observed), roles.allowed_mediators)
    return (feeding | set(roles.allowed)) - {roles.sensitive}


def moved_features(parents: Parents, roles: "Roles") -> tuple[str, ...]:
    """The user features that may differ in a twin: the effects of S that are not kept real."""
    moved = descendants(_without_causes(parents, kept_real(parents, roles)), roles.sensitive)
    return tuple(name for name in roles.users if name in moved)


def real_mediators(parents: Parents, roles: "Roles") -> tuple[str, ...]:
    """The mediators that go on reading the user's real group: the allowed ones and their causes."""
    real = kept_real(parents, roles)
    return tuple(name for name in roles.mediators if name in real)


def recanting_witnesses(parents: Parents, roles: "Roles") -> list[str]:
    """The effects of S that feed an allowed mediator, and also reach the reward by another path."""
    forbidden = _without_causes(parents, {*roles.arms, *roles.allowed})
    between = descendants(forbidden, roles.sensitive) & ancestors(forbidden, [roles.reward])
    return sorted(between & kept_real(parents, roles))


def refuse_recanting_witness(parents: Parents, roles: "Roles", cure: str = "") -> None:
    """Raise `FairbanditError` if the path-specific gap is not identified in this graph."""
    if witnesses := recanting_witnesses(parents, roles):
        fed = descendants(roles.intervened(parents), witnesses[0])
        allowed = [name for name in roles.allowed_mediators if name in fed]
        raise FairbanditError(
            f"allowed: the gap that avoids {listing(allowed)} cannot be worked out. "
            f"{witnesses[0]!r} is an effect of {roles.sensitive!r} that feeds {listing(allowed)} "
            "and also reaches the reward by another path (a recanting witness), so it would have "
            f"to change with the group and stay the same at once. Allow {listing(witnesses)} too, "
            f"or do not allow {listing(allowed)}.{cure}"
        )


def split_group(parents: Parents, roles: "Roles") -> dict[str, tuple[str, ...]]:
    """The graph in which the mediators that are kept real have `REAL_GROUP` in the place of S."""
    renamed = {
        name: tuple(REAL_GROUP if cause == roles.sensitive else cause for cause in parents[name])
        for name in real_mediators(parents, roles)
    }
    return {**parents, **renamed, REAL_GROUP: ()}
