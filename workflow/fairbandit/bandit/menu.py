"""Laying out P(w | x, a) for the compiled loop, with all that repeats stored once.

`kernel.layout` says what a kind, an option and a tile are.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, runs, starts
from fairbandit.bandit.beliefs import Pooling
from fairbandit.bandit.kernel.layout import LANES, Menu, aligned_zeros, index_array

Hashes = NDArray[np.uint64]


def scrambled(values: NDArray[Any]) -> Hashes:
    """A 64-bit hash of each integer (the SplitMix finaliser), so that sums of hashes name sets."""
    mixed: Hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(multiplier)
    return mixed ^ (mixed >> np.uint64(31))


class CellChances:
    """P(w | x, a) by kind of profile and arm."""

    def __init__(self, pooling: Pooling) -> None:
        self.cells, self.law = pooling.cells, pooling.law
        kinds, self.kind = distinct(np.array([self.cells.user, self.law.user_row]).T)
        self._user_cell, self._user_row = kinds.T
        self.kinds, self.arms = len(kinds), len(self.cells.arm)

    def entries(self, kind: Ints, arm: Ints) -> tuple[Ints, Ints, Floats]:
        """The rows of these (kind, arm) pairs: each entry's pair, cell and chance."""
        pair, entry = runs(self.law.start, self._user_row[kind] + self.law.arm_row[arm])
        base = self._user_cell[kind] + self.cells.arm[arm]
        return pair, base[pair] + self.law.value[entry], self.law.chance[entry]

    @cached_property
    def signature(self) -> Hashes:
        """(kinds, arms) equal where two rows are, up to rounding."""
        entry = scrambled(
            scrambled(self.law.value) + np.rint(self.law.chance * 1e14).astype(np.uint64)
        )
        row = np.add.reduceat(entry, self.law.start[:-1])[
            self._user_row[:, None] + self.law.arm_row
        ]
        return scrambled(row + scrambled(self._user_cell[:, None] + self.cells.arm))


@dataclass(frozen=True)
class Options:
    """For each kind, the arms with equal signatures, in the order of their first arms."""

    kind: Ints  # (options,)
    arm: Ints  # (options,) the first arm
    start: Ints  # by kind
    arm_start: Ints  # by option, into:
    arms: Ints


def group_arms(signature: Hashes) -> Options:
    kinds, arms = signature.shape
    order = np.argsort(signature, axis=1, kind="stable")
    ranked = np.take_along_axis(signature, order, axis=1)
    opens = np.ones(signature.shape, bool)
    opens[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    leader = np.empty(signature.shape, np.int64)
    np.put_along_axis(
        leader, order, order[opens][np.cumsum(opens) - 1].reshape(kinds, arms), axis=1
    )
    leaders, option = distinct(np.array([np.repeat(np.arange(kinds), arms), leader.ravel()]).T)
    members = np.argsort(option, kind="stable") % arms
    return Options(
        leaders[:, 0],
        leaders[:, 1],
        starts(leaders[:, 0], kinds),
        starts(option, len(leaders)),
        members,
    )


def build_menu(rows: CellChances, options: Options) -> Menu:
    option, cell, chance = rows.entries(options.kind, options.arm)
    kind = options.kind[option]
    reach, reached = distinct(np.array([kind, cell]).T)
    reach_start = starts(reach[:, 0], rows.kinds)
    tile_first = np.concatenate([[0], np.cumsum(-(-np.diff(options.start) // LANES))])
    tile, lane = np.divmod(option - options.start[kind], LANES)
    tile_entries, entry = distinct(
        np.array([tile_first[kind] + tile, reached - reach_start[kind]]).T
    )
    limits.OUTCOMES.check(len(tile_entries) * LANES, "the policy")
    tile_chance = aligned_zeros(len(tile_entries) * LANES)
    tile_chance[entry * LANES + lane] = chance
    return Menu(
        user_cell=index_array(rows.cells.user),
        arm_cell=index_array(rows.cells.arm),
        outcome_cell=index_array(rows.cells.outcome),
        kind=index_array(rows.kind),
        option_start=index_array(options.start),
        arm_start=index_array(options.arm_start),
        arms=index_array(options.arms),
        reach_start=index_array(reach_start),
        reach=index_array(reach[:, 1]),
        tile_first=index_array(tile_first),
        tile_start=index_array(starts(tile_entries[:, 0], tile_first[-1])),
        tile_cell=index_array(tile_entries[:, 1]),
        tile_chance=tile_chance,
    )
