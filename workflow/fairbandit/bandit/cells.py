"""Working out a cell from (profile, arm, mediators), so that no table over all three is needed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Ints, distinct, grid, ravel
from fairbandit.causal.model import Space


@dataclass(frozen=True)
class Cells:
    """The cell of a round is `user[x] + arm[a] + outcome[m]`.

    An outcome m is one value of all the observed mediators, by its position in `arrays.grid`.
    """

    count: int
    user: Ints  # (profiles,)
    arm: Ints  # (arms,)
    outcome: Ints  # (outcomes,)


def pooled_cells(space: Space, names: Sequence[str], observed: Sequence[str]) -> Cells:
    """A cell for each value of `names` that can occur. The mediators' part is the z of a `Law`."""
    users, user = distinct(space.user_codes(names))
    arms, arm = distinct(space.arm_codes(names))
    mediators = [name for name in observed if name in names]
    values = math.prod(space.sizes(mediators))
    outcomes = grid(space.sizes(observed))[:, [observed.index(name) for name in mediators]]
    count = len(users) * len(arms) * values
    return Cells(
        count, user * len(arms) * values, arm * values, ravel(outcomes, space.sizes(mediators))
    )


def table_cells(space: Space, axes: Sequence[str], observed: Sequence[str]) -> Cells:
    """Positions in a flattened table that has an axis for each of `axes`."""
    limits.CELLS.check(math.prod(space.sizes(observed)), f"observing {', '.join(observed)}")
    stride = {name: math.prod(space.sizes(axes[i + 1 :])) for i, name in enumerate(axes)}

    def part(names: Sequence[str], codes: Ints) -> Ints:
        return np.asarray(codes @ np.array([stride.get(name, 0) for name in names], np.int64))

    return Cells(
        math.prod(space.sizes(axes)),
        part(space.roles.users, space.profiles),
        part(space.roles.arms, space.arms),
        part(observed, grid(space.sizes(observed))),
    )
