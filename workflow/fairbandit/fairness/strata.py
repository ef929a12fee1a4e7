"""Strata of users: the combinations of the features on which the reward is seen to depend.

The docs call a stratum within one group a *kind of user*.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, centred, combined, distinct
from fairbandit.causal.model import Space
from fairbandit.causal.network import Variable
from fairbandit.data.logged import LoggedData
from fairbandit.data.truth import make_space
from fairbandit.estimation.independence import Test, reward_test, select

ANY = ""  # The one level of a feature that a wide log's profiles leave out.
# These bound the work. Past them, the strata are incomplete, and none is certified.
_FEWEST = 10  # Rows of a group with an arm, on average, for the tests to tell arms apart.
_MOST_CELLS = 2**16  # Strata × groups × arms.
_MOST_TABLE = 2**17  # The same, counting combinations that no row has: the reward's table.


@dataclass(frozen=True)
class Strata:
    """Which features tell users apart, besides the first sensitive attribute."""

    features: tuple[str, ...]
    is_complete: bool  # If not, more features matter than strata can be made of.


def find_strata(data: LoggedData, outcome: Floats, *, holds_fixed: bool) -> Strata:
    """A feature matters if it moves `outcome` at all, or only for some group or arm."""
    grouping, arms = data.groupings[0], len(data.arms)
    groups, cell = len(grouping.counts), grouping.group.astype(np.int64) * arms + data.arm
    residual = centred(outcome, cell)
    if groups * arms * _FEWEST > len(data):
        cell = grouping.group.astype(np.int64)

    def test_given(chosen: Sequence[str], rows: int) -> Test:
        strata = combined([data.codes[name][:rows] for name in chosen], rows)
        return reward_test(data, residual[:rows], cell[:rows], strata, grouping.group[:rows])

    def has_room(chosen: Sequence[str]) -> bool:
        table = np.prod([float(data.variables[name].size) for name in chosen]) * groups * arms
        cells = (data.strata(chosen).max() + 1) * groups ** (1 + holds_fixed) * arms
        return bool(cells <= _MOST_CELLS and table <= _MOST_TABLE)

    features = [name for name in data.roles.users if name != data.roles.sensitive]
    found = select(data, features, test_given, has_room)
    return Strata(tuple(name for name in features if name in found.names), not found.left_out)


def profiles_of(data: LoggedData, modelled: Sequence[str]) -> tuple[Space, Ints]:
    """The space of the graph and the simulation, and each row's profile in it.

    Every user feature keeps its levels or, if there would be too many profiles, the `modelled` do.
    """
    variables, users = data.variables, data.roles.users
    others = len(data.groupings[0].counts) - 1
    most = min(limits.PROFILES.most, limits.PAIRS.most // (len(data.arms) * others))
    profile = np.zeros(len(data), np.int64)
    for name in users:
        if profile.max() < most:
            profile = distinct(np.array([profile, data.codes[name]]).T)[1]
    kept = users if profile.max() < most else modelled
    if kept is not users:
        profile = data.strata(kept)
        variables |= {name: Variable(name, (ANY,)) for name in users if name not in kept}
    example = np.zeros(profile.max() + 1, np.int64)
    example[profile] = np.arange(len(data))
    codes = np.array([data.codes[name][example] * (name in kept) for name in users], np.int64).T
    return make_space(data.roles, variables, codes, data.arms), profile.astype(np.int32)
