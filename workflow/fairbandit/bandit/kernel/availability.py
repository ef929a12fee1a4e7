"""A round in which only some arms are on offer."""

import numpy as np

from fairbandit.arrays import Bools
from fairbandit.bandit.kernel.indices import option_count
from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import FORBIDDEN, Menu, PolicyState


@inner
def withhold(policy: PolicyState, kind: int) -> None:
    """Forbid the options that have no arm in `scratch.available`."""
    menu, first = policy.menu, policy.menu.option_start[kind]
    for option in range(option_count(menu, kind)):
        on_offer = False
        for at in range(menu.arm_start[first + option], menu.arm_start[first + option + 1]):
            on_offer |= policy.scratch.available[menu.arms[at]]
        if not on_offer:
            policy.scratch.option_index[option] = FORBIDDEN


def stand_in(menu: Menu, rng: np.random.Generator, profile: int, arm: int, available: Bools) -> int:
    """A random arm on offer from the same option as `arm`, so with its index and certificate."""
    kind = menu.kind[profile]
    starts = menu.arm_start[menu.option_start[kind] : menu.option_start[kind + 1] + 1]
    position = starts[0] + np.flatnonzero(menu.arms[starts[0] : starts[-1]] == arm)[0]
    option = np.searchsorted(starts, position, side="right") - 1
    alike = menu.arms[starts[option] : starts[option + 1]]
    return int(rng.choice(alike[available[alike]]))
