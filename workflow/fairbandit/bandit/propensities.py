"""A policy's action probabilities, and drawing a batch's arms from them.

A propensity must be the chance with which the arm was really drawn. Thompson sampling has no
formula for that chance. So each profile's probabilities are estimated from many posterior draws,
and the arms are then drawn from that estimate: it is exact for the arms given, whatever its error.
"""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, combined
from fairbandit.bandit.kernel.layout import PolicyState, index_array
from fairbandit.bandit.kernel.propensities import tally_choices
from fairbandit.catalogue import INDICES
from fairbandit.config.policy import PolicySpec
from fairbandit.randomness import stream

# These bound the work, and no propensity's truth rests on them. All the classes of profile share
# `_DRAWS`, so an estimate's standard error is at most 0.008 with few classes and 0.063 with many.
# Those errors are independent between classes, and are drawn anew whenever the policy learns.
_DRAWS, _FEWEST_DRAWS, _MOST_DRAWS = 2**15, 64, 4000
# Classes are worked out in blocks, since a call costs as much as 100 draws. A batch may need only
# one class of each block, so the more classes there are, the smaller the blocks.
_BLOCK_TIMES_CLASSES = 2**16
_DIGITS = 14  # So that a propensity of 1/4 is written as 0.25.


class ActionTable(NamedTuple):
    """What a policy would do with each of some users. Users who are alike share a row."""

    row: Ints  # (users,)
    chance: Floats  # (rows, arms)
    certified: Bools  # (rows, arms) whether the arm's own bound is within τ

    def exploring(self, share: float) -> "ActionTable":
        """The table if that share of the users gets a uniform arm."""
        chance = (1 - share) * self.chance + share / self.chance.shape[1]
        return self._replace(chance=chance) if share else self

    def draw(self, uniform: Floats) -> Ints:
        """(users,) each user's arm, given a uniform number for each. No arm of chance 0 comes."""
        rows, arms = np.nonzero(self.chance)
        ends = np.cumsum(self.chance[rows, arms])
        first = np.searchsorted(rows, np.arange(len(self.chance) + 1))
        target = np.append(0, ends)[first][self.row] + uniform
        found = np.searchsorted(ends, target, side="right")
        return np.asarray(arms[np.minimum(found, first[self.row + 1] - 1)])


class Propensities:
    """Works out a policy's action probabilities as they are asked for, until it learns more."""

    def __init__(self, spec: PolicySpec, state: PolicyState) -> None:
        self._state, self.clock = state, int(state.clock[0])
        self._class = _classes(state)
        self._example = np.unique(self._class, return_index=True)[1]
        shape = len(self._example), len(state.distributions.arm_cell)
        self._chance, self._certified = np.zeros(shape), np.zeros(shape, bool)
        self._known = np.zeros(len(self._example), bool)
        self._draws = 1
        if INDICES[spec.index].is_random or state.settings.mixes:
            self._draws = min(max(_DRAWS // len(self._example), _FEWEST_DRAWS), _MOST_DRAWS)

    def of(self, profile: Ints) -> ActionTable:
        """The table for users with these profiles. A user's row does not depend on the others."""
        classes = self._class[profile]
        is_needed = np.bincount(classes, minlength=len(self._known)) > 0
        self._work_out(np.flatnonzero(is_needed & ~self._known))
        row = (np.cumsum(is_needed) - 1)[classes]
        return ActionTable(row, self._chance[is_needed], self._certified[is_needed])

    def _work_out(self, classes: Ints) -> None:
        """Each block has its own stream, so no class depends on which others were asked for."""
        count = len(self._known)
        size = max(1, _BLOCK_TIMES_CLASSES // count)
        parts = [classes]
        if self._draws > 1:
            parts = [
                np.arange(at, min(at + size, count)) for at in np.unique(classes // size) * size
            ]
        for part in filter(len, parts):
            # These draws only integrate, like the points of a quadrature, so they need no seed.
            rng = stream(0, "propensities", self.clock, int(part[0]))
            chance, certified = self._chance[part], self._certified[part]
            profiles = index_array(self._example[part])
            tally_choices(self._state, rng, profiles, self._draws, chance, certified)
            chance /= chance.sum(axis=1, keepdims=True)
            self._chance[part], self._certified[part] = chance.round(_DIGITS), certified
            self._known[part] = True


def _classes(state: PolicyState) -> Ints:
    """(profiles,) a number that profiles share if `select` reads the same of them."""
    # With an allowed mediator, the twins have further context classes after the profiles'.
    read = [state.distributions.context_class[: len(state.distributions.user_cell)]]
    if state.settings.is_linear:
        return np.arange(len(read[0]))
    if state.settings.stores_certificates:
        read.append(state.statistics.profile_class)
    elif state.contrasts.views.size:
        read += [*state.contrasts.views.T, np.unique(state.contrasts.own, return_inverse=True)[1]]
    return combined([column.astype(np.int64) for column in read], len(read[0]))
