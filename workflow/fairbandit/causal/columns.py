"""Profiles and arms as columns of labels, for result tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbandit.arrays import text_column
from fairbandit.causal.model import Space


def label_columns(space: Space, prefix: str, names: Sequence[str], codes: Any) -> dict[str, Any]:
    """A text column `<prefix>_<name>` for each column of `codes`."""
    return {
        f"{prefix}_{name}": text_column(space.variables[name].levels, codes[:, i])
        for i, name in enumerate(names)
    }


def pair_columns(space: Space, profile: Any, arm: Any) -> dict[str, Any]:
    users = label_columns(space, "user", space.roles.users, space.profiles[profile])
    return users | label_columns(space, "arm", space.roles.arms, space.arms[arm])


def gap_columns(space: Space, profiles: Any) -> tuple[dict[str, Any], tuple[Any, Any, Any]]:
    """A row per one of `profiles`, arm and other group: their labels, and their positions."""
    others = np.arange(len(space.groups)) != space.group[profiles, None, None]
    shape = len(profiles), len(space.arms), len(space.groups)
    row, arm, other = np.nonzero(np.broadcast_to(others, shape))
    columns = pair_columns(space, profiles[row], arm) | {"other": text_column(space.groups, other)}
    return columns, (profiles[row], arm, other)
