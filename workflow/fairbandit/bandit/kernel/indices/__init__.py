"""The indices, which say how promising each option is. `catalogue.INDICES` lists them.

Each module has a function `fill_indices(policy, rng, profile, factor)`, which writes an index for
each of the profile's options to `policy.scratch.option_index`. `factor` is `round_factor`.
"""

from collections.abc import Callable
from importlib import import_module
from typing import cast

import numpy as np

from fairbandit.bandit.kernel.jit import inner
from fairbandit.bandit.kernel.layout import PolicyState
from fairbandit.catalogue import INDICES

Fill = Callable[[PolicyState, np.random.Generator, int, float], None]


def _either(code: int, own: Fill, otherwise: Fill) -> Fill:
    def either(policy: PolicyState, rng: np.random.Generator, profile: int, factor: float) -> None:
        if policy.settings.index_code == code:
            own(policy, rng, profile, factor)
        else:
            otherwise(policy, rng, profile, factor)

    either.__qualname__ = f"index_{code}_or_another"  # numba names machine code by this.
    return inner(either)


def _dispatch() -> Fill:
    """Chain the indices by their codes: numba cannot cache code that is handed a function."""
    (_, chain), *others = [
        (code, import_module(f"{__name__}.{index.module}").fill_indices)
        for code, index in enumerate(INDICES.values())
        if index.module
    ]
    for code, own in others:
        chain = _either(code, own, chain)
    return cast(Fill, chain)


fill_indices = _dispatch()
