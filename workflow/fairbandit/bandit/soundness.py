"""Checks on a saved policy. The compiled loop trusts its arrays, so none may reach it unchecked."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit import limits
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.users import Intake
from fairbandit.causal.counterfactual import UNSEEN, Twins
from fairbandit.causal.inference import Law
from fairbandit.causal.model import Space

_LARGEST = 1e300
_MOST_MEMBERS = 1000


def require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError("the saved policy contradicts itself")


def check_sizes(path: Path) -> None:
    """Before anything is unpacked."""
    limits.SAVED_POLICY.check(path.stat().st_size, str(path))
    with zipfile.ZipFile(path) as file:
        members, header = file.infolist(), file.getinfo("header.json")
        limits.SAVED_HEADER.check(header.file_size, str(path))
        if (unpacked := sum(member.file_size for member in members)) > path.stat().st_size:
            limits.SAVED_PACKED.check(unpacked, str(path))  # `Policy.save` never compresses.


def check_arrays(path: Path) -> None:
    """No array may claim more room than its member has, or be read more than once."""
    with zipfile.ZipFile(path) as file:
        members, header = file.infolist(), file.getinfo("header.json")
        require(len(members) <= _MOST_MEMBERS, file.read(header).count(b'{"array"') < len(members))
        for member in members:
            if member is not header:
                with file.open(member) as array:
                    require(np.lib.format.read_magic(array) == (1, 0))
                    shape, _, dtype = np.lib.format.read_array_header_1_0(array)
                    require(dtype.kind in "iuf")
                    require(array.tell() + math.prod(shape) * dtype.itemsize == member.file_size)


def numbers(
    array: Any, shape: tuple[int, ...], low: float = -_LARGEST, high: Any = _LARGEST
) -> None:
    array = np.asarray(array)
    require(array.shape == shape, array.dtype.kind in "iuf")
    require(((low <= array) & (array <= high)).all())


def positions(array: Any, shape: tuple[int, ...], count: int, least: int = 0) -> None:
    require(array.dtype.kind == "i")
    numbers(array, shape, least, count - 1)


def check_space(space: Space, observed: tuple[str, ...], where: str) -> None:
    roles = space.roles
    require(roles.sensitive in roles.users, len(set(roles.features)) == len(roles.features))
    require(set(observed) <= set(roles.mediators), len(set(observed)) == len(observed))
    for name in roles.features:
        variable = space.variables[name]
        require(variable.name == name, isinstance(variable.levels, tuple), variable.levels)
        require(*(isinstance(level, str) for level in variable.levels))
        require(variable.numbers is None or len(variable.numbers) == variable.size)
    for codes, names in ((space.profiles, roles.users), (space.arms, roles.arms)):
        require(len(codes), codes.shape[1:] == (len(names),))
        for column, size in zip(codes.T, space.sizes(names), strict=True):
            positions(column, (len(codes),), size)
    limits.PROFILES.check(len(space.profiles), where)
    limits.PAIRS.check(len(space.profiles) * len(space.arms) * max(1, len(space.groups) - 1), where)
    limits.CELLS.check(math.prod(space.sizes(observed)), where)


def check_beliefs(beliefs: Beliefs, where: str) -> None:
    space, safety = beliefs.space, beliefs.safety
    for pooling in beliefs.poolings.values():
        require(set(pooling.names) <= set(space.roles.features), 0 <= pooling.noise < _LARGEST)
        require(pooling.law.names == tuple(n for n in beliefs.observed if n in pooling.names))
        limits.OUTCOMES.check(pooling.cells.count, where)
        _check_law(pooling.law, space)
    _check_twins(beliefs.twins, space)
    numbers(beliefs.range, (2,))
    numbers(safety.bound, (len(space.arms),), 0, math.inf)
    require(beliefs.range[0] <= beliefs.range[1])
    flags = [beliefs.binary, safety.uniform]
    if grounds := beliefs.grounds:
        flags += [grounds.noise_is_normal, grounds.scale_is_estimated, grounds.premises.mean_varies]
    require(*(isinstance(flag, bool) for flag in flags))
    if safety.control is not None:
        positions(np.array(safety.control), (), len(space.arms))


def check_intake(intake: Intake, space: Space) -> None:
    require({*intake.matters, *intake.binnings, *intake.columns} <= set(space.roles.users))
    texts = [*intake.missing, *(name for names in intake.columns.values() for name in names)]
    for binning in intake.binnings.values():
        numbers(np.array(binning.cuts, np.float64), (len(binning.cuts),))
        require(list(binning.cuts) == sorted(binning.cuts))
        texts += [*binning.members, *binning.members.values()]
        texts += [] if binning.other is None else [binning.other]
    require(*(isinstance(text, str) for text in texts))


def _check_law(law: Law, space: Space) -> None:
    rows = _check_runs(law.start, law.chance)
    positions(law.value, law.chance.shape, math.prod(space.sizes(law.names)))
    positions(law.arm_row, (len(space.arms),), rows)
    positions(law.user_row, (len(space.profiles),), rows - int(law.arm_row.max()))


def _check_twins(twins: Twins, space: Space) -> None:
    profiles = len(space.profiles)
    positions(twins.family, (profiles, len(space.groups)), _check_runs(twins.start, twins.chance))
    positions(twins.member, twins.chance.shape, profiles, UNSEEN)
    require(twins.own.dtype == np.float64)
    numbers(twins.own, (profiles,), 0, 1 + 1e-6)


def _check_runs(start: Any, chance: Any) -> int:
    """The number of runs, each of which must be a probability distribution."""
    require(chance.dtype == np.float64)
    numbers(chance, (len(chance),), 0, 1 + 1e-6)
    positions(start, (len(start),), len(chance) + 1)
    require(start[0] == 0, start[-1] == len(chance), (np.diff(start) > 0).all())
    require(np.allclose(np.add.reduceat(chance, start[:-1]), 1, atol=1e-3))
    return len(start) - 1
