"""Exact inference for every profile and arm at once.

All user features are observed and the arm is set, so their own tables drop out, and only the
mediators that are ancestors of the query remain. Profiles that agree on the features which these
mediators read are one *class*, and likewise arms. The classes are two axes of the contraction.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import opt_einsum

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct
from fairbandit.causal.model import Model, Space
from fairbandit.causal.network import ancestors

Factor = tuple[tuple[str, ...], Floats]
_USER_AXIS, _ARM_AXIS = "u", "v"
_CHUNK = 2**22  # Entries of the largest table at any one time, unless one class alone needs more.


@dataclass(frozen=True)
class Law:
    """P(z | x, a), sparse. Row `user_row[x] + arm_row[a]` has entries `start[row]:start[row+1]`."""

    names: tuple[str, ...]  # The mediators; z is their position in `arrays.grid`.
    user_row: Ints  # (profiles,)
    arm_row: Ints  # (arms,)
    start: Ints  # (rows + 1,)
    value: Ints  # (entries,) z
    chance: Floats  # (entries,) all positive


def mediator_law(model: Model, names: Sequence[str]) -> Law:
    """Work out the joint distribution of the mediators `names`, for every profile and arm."""
    query = _Query(model, names, [])
    lengths, values, chances = [], [], []
    for table in query.tables():
        rows = table.reshape(-1, math.prod(model.space.sizes(names)))
        row, value = np.nonzero(rows)
        lengths.append(np.bincount(row, minlength=len(rows)))
        values.append(value.astype(np.int32))
        chances.append(rows[row, value])
        _check_outcomes(sum(map(len, values)), names)
    start = np.concatenate([[0], np.cumsum(np.concatenate(lengths))])
    user_row = query.user_class * len(query.arm_classes)
    return Law(
        tuple(names),
        user_row,
        query.arm_class,
        start,
        np.concatenate(values),
        np.concatenate(chances),
    )


def expectation(model: Model, cell_values: Floats) -> Floats:
    """(profiles, arms) Eq. 2: the mean of a function of the reward's parents."""
    query = _Query(model, [], [(model.reward.parents, cell_values)])
    by_class = np.concatenate(list(query.tables()))
    return np.asarray(by_class[np.ix_(query.user_class, query.arm_class)])


def check_size(model: Model, names: Sequence[str]) -> None:
    """Refuse a `mediator_law` that is too wide to work out or too large to keep. Keeps nothing."""
    query = _Query(model, names, [])
    dense = len(query.user_classes) * len(query.arm_classes) * math.prod(model.space.sizes(names))
    if dense > limits.OUTCOMES.most:  # Zeros are not stored, so it may fit all the same.
        for entries in accumulate(map(np.count_nonzero, query.tables())):
            _check_outcomes(int(entries), names)


def _check_outcomes(entries: int, names: Sequence[str]) -> None:
    limits.OUTCOMES.check(entries, f"P({', '.join(names)} | user, arm)")


class _Query:
    def __init__(self, model: Model, names: Sequence[str], extra: list[Factor]) -> None:
        self.space: Space = model.space
        mediators = self.space.roles.mediators
        causes = {name: model.network.parents[name] for name in mediators}
        needed = ancestors(causes, [*names, *(name for axes, _ in extra for name in axes)])
        self.factors = extra + [
            ((*causes[name], name), model.network.tables[name])
            for name in mediators
            if name in needed
        ]
        self.users = [name for name in self.space.roles.users if name in needed]
        self.arms = [name for name in self.space.roles.arms if name in needed]
        self.user_classes, self.user_class = distinct(self.space.user_codes(self.users))
        self.arm_classes, self.arm_class = distinct(self.space.arm_codes(self.arms))
        # Symbols from 52 on are not ASCII letters, so they cannot clash with the two class axes.
        self.symbol = {name: opt_einsum.get_symbol(52 + i) for i, name in enumerate(mediators)}
        output = _USER_AXIS + _ARM_AXIS + "".join(self.symbol[name] for name in names)
        inputs = [self._subscripts(axes) for axes, _ in self.factors] + [_USER_AXIS, _ARM_AXIS]
        self.equation = f"{','.join(inputs)}->{output}"
        self.path, self.step = self._plan(inputs)

    def _plan(self, inputs: list[str]) -> tuple[list[tuple[int, ...]], int]:
        """The order of contraction, and how many user classes to take at a time."""
        size = {symbol: self.space.variables[name].size for name, symbol in self.symbol.items()}
        size |= {_USER_AXIS: 1, _ARM_AXIS: len(self.arm_classes)}
        shapes = [tuple(size[symbol] for symbol in subscripts) for subscripts in inputs]
        path, plan = opt_einsum.contract_path(
            self.equation, *shapes, shapes=True, optimize="greedy"
        )
        width = max(int(plan.largest_intermediate), *map(math.prod, shapes))
        limits.INFERENCE.check(width, "the model")
        return path, max(1, _CHUNK // width)

    def _subscripts(self, axes: tuple[str, ...]) -> str:
        classes = _USER_AXIS * any(name in self.users for name in axes)
        classes += _ARM_AXIS * any(name in self.arms for name in axes)
        return classes + "".join(self.symbol.get(name, "") for name in axes)

    def _restricted(self, factor: Factor, user_classes: Ints) -> Floats:
        """The factor with its user axes replaced by one axis of classes, and its arm axes too."""
        axes, table = factor
        by_user = {n: user_classes[:, self.users.index(n)] for n in axes if n in self.users}
        by_arm = {n: self.arm_classes[:, self.arms.index(n)] for n in axes if n in self.arms}
        if by_user and by_arm:
            by_user = {name: codes[:, None] for name, codes in by_user.items()}
        picks = by_user | by_arm
        in_front = np.moveaxis(table, [axes.index(name) for name in picks], range(len(picks)))
        return np.asarray(in_front[tuple(picks.values())])

    def tables(self) -> Iterator[Floats]:
        """(some user classes, arm classes, the queried mediators...), a few at a time."""
        for first in range(0, len(self.user_classes), self.step):
            classes = self.user_classes[first : first + self.step]
            operands = [self._restricted(factor, classes) for factor in self.factors]
            operands += [np.ones(len(classes)), np.ones(len(self.arm_classes))]
            yield opt_einsum.contract(self.equation, *operands, optimize=self.path)
