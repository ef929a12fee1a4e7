"""The file format of a saved policy: a zip of one JSON header and .npy arrays.

It holds the policy's choices, its beliefs, what it has counted, and its generator, all as plain
values. What the compiled loop derives from these is rebuilt, so its layout is free to change.
Format 2 adds how raw values are read, and what a certificate rests on.
Format 3 adds a Bayesian policy's prior, counts and draws, and the study's `allowed` paths.
Under `batches` it also has how the study's tables were written, and which ids and files have been
learned (`deployment.policy`).

The compiled loop checks no bounds, so every array is checked here before it gets there. The keys
in the file are fixed by the format, and do not follow the names in the code.
"""

import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike

from fairbandit import limits
from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.assumptions import GraphAssumptions, GuardAssumptions, count_contexts
from fairbandit.bandit.bayes import NEVER, counted_rounds, restore_rounds
from fairbandit.bandit.beliefs import Beliefs, Pooling, Safety, pooled_cells
from fairbandit.bandit.factory import PolicyFactory, pooling_key
from fairbandit.bandit.kernel.layout import PolicyState, Posterior, SufficientStatistics
from fairbandit.bandit.kernel.policy import refresh_cells
from fairbandit.bandit.labels import Preprocessor
from fairbandit.bandit.prior import GraphPrior, check_prior
from fairbandit.causal.counterfactual import UNSEEN, Twins
from fairbandit.causal.inference import Law
from fairbandit.causal.model import Roles, Space
from fairbandit.causal.network import Variable
from fairbandit.config.parts import Feature
from fairbandit.config.policy import PolicySpec
from fairbandit.data.binning import Binning, binning_of
from fairbandit.errors import FairbanditError
from fairbandit.io import archive

KIND, FORMAT = "fairbandit policy", 3
_CERTIFICATE = {"far": "upper", "near": "lower"} | {
    n: n for n in ("guess", "error", "plays", "due")
}
_RIDGE = ("inverse", "target", "log_det", "pulls", "rewards", "version")
PolicyParts = tuple[PolicySpec, Beliefs, PolicyState, np.random.Generator, Preprocessor]
_LARGEST = 1e300
_MOST_MEMBERS = 1000


def write(path: Path, parts: PolicyParts, batches: dict[str, Any]) -> None:
    """Save a policy in the current format, atomically, with what it keeps about `batches`."""
    spec, beliefs, state, rng, preprocessor = parts
    poolings = {key: beliefs.poolings[key] for key in (pooling_key(spec), "context")}
    binnings = {
        name: {"cuts": rule.cuts, "members": rule.members, "other": rule.other}
        for name, rule in preprocessor.binnings.items()
    }
    content = {
        "policy": spec.model_dump(exclude={"user_class", "options"}),
        "tau": state.settings.tau,
        "space": asdict(beliefs.space),
        "observed": beliefs.observed,
        "poolings": {
            key: {"names": p.names, "law": asdict(p.law), "noise": p.noise}
            for key, p in poolings.items()
        },
        "twins": asdict(beliefs.twins),
        "range": beliefs.range,
        "binary": beliefs.binary,
        "safety": asdict(beliefs.safety),
        "clock": int(state.clock[0]),
        "count": state.cells["count"].copy(),
        "total": state.cells["total"].copy(),
        "ridge": {name: getattr(state.ridge, name) for name in _RIDGE},
        "generator": dict(rng.bit_generator.state),
        "ledger": _stored_statistics(beliefs, state),
        "intake": vars(preprocessor) | {"binnings": binnings},
        "batches": batches,
    }
    if spec.is_bayesian and beliefs.prior:
        content |= {"prior": asdict(beliefs.prior), "posterior": _stored_posterior(state.posterior)}
    archive.save(path, content, compress=False, kind=KIND, format=FORMAT)


def read(path: Path) -> tuple[PolicyParts, dict[str, Any] | None]:
    """Read what `write` was given, from a file of any format, or raise `FairbanditError`."""
    # An update may replace the file at any moment, so all is read through one open file.
    with refusing_damage(path), path.open("rb") as file:
        _check_sizes(file, str(path))
        header = archive.read_header(file)
        _require(header["kind"] == KIND, header["format"] >= 1)
        if header["format"] > FORMAT:
            raise FairbanditError(
                f"{path} has format {header['format']}, and this version reads up to {FORMAT}. "
                "Upgrade fairbandit."
            )
        _check_arrays(file)
        content = archive.load(file)
        return _restored(content, str(path)), content.get("batches")


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """Turn any failure to open or to understand a saved policy into a `FairbanditError`."""
    try:
        yield
    except FairbanditError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FairbanditError(f"{path}: {error.strerror}.") from None
    except Exception as error:  # Damage can show as any error of zip, JSON or NumPy.
        raise FairbanditError(f"{path} is not a saved policy, or is damaged.") from error


def _restored(content: dict[str, Any], where: str) -> PolicyParts:
    beliefs, spec = _beliefs(content, where), PolicySpec.model_validate(content["policy"])
    _require(spec.user_class is None)
    _check_numbers(content["tau"], (), 0)
    _check_positions(np.array(content["clock"]), (), 2**62, 1)
    state = PolicyFactory(beliefs).cold(spec, content["tau"])
    state.clock[0] = content["clock"]
    _check_numbers(content["count"], state.cells.shape, 0, content["clock"])
    _check_numbers(content["total"], state.cells.shape)
    if beliefs.binary:
        _check_numbers(content["total"], state.cells.shape, 0, content["count"])
    state.cells["count"], state.cells["total"] = content["count"], content["total"]
    for name in _RIDGE:
        _check_numbers(content["ridge"][name], getattr(state.ridge, name).shape)
        getattr(state.ridge, name)[...] = content["ridge"][name]
    if "ledger" in content:
        _restore_statistics(state, content["ledger"])
    if spec.is_bayesian:
        _restore_posterior(state, content["posterior"])
    refresh_cells(state)
    bits = np.random.SFC64(0)
    bits.state = content["generator"]
    return spec, beliefs, state, np.random.Generator(bits), _preprocessor(content, spec, beliefs)


def _beliefs(content: dict[str, Any], where: str) -> Beliefs:
    stored, observed = content["space"], content["observed"]
    variables = {name: Variable(**variable) for name, variable in stored["variables"].items()}
    space = Space(Roles(**stored["roles"]), variables, stored["profiles"], stored["arms"])
    _check_space(space, observed, where)
    poolings = {
        key: Pooling(
            p["names"], pooled_cells(space, p["names"], observed), Law(**p["law"]), p["noise"]
        )
        for key, p in content["poolings"].items()
    }
    beliefs = Beliefs(
        space,
        observed,
        poolings,
        Twins(**content["twins"]),
        content["range"],
        content["binary"],
        Safety(**content["safety"]),
        _restored_assumptions(content["ledger"], space) if "ledger" in content else None,
        GraphPrior(**content["prior"]) if "prior" in content else None,
    )
    _check_beliefs(beliefs, where)
    return beliefs


def _preprocessor(content: dict[str, Any], spec: PolicySpec, beliefs: Beliefs) -> Preprocessor:
    space = beliefs.space
    if "intake" not in content:
        return _preprocessor_of_format_1(spec, beliefs)
    stored = content["intake"]
    binnings = {
        name: Binning(space.variables[name], **rule) for name, rule in stored["binnings"].items()
    }
    preprocessor = Preprocessor(stored["matters"], binnings, stored["columns"], stored["missing"])
    _check_preprocessor(preprocessor, space)
    return preprocessor


def _preprocessor_of_format_1(spec: PolicySpec, beliefs: Beliefs) -> Preprocessor:
    """It kept no graph and no rules for bins. The bins' names give their cuts, and all features
    matter unless the cells show that they do not."""
    space, pooling = beliefs.space, beliefs.poolings[pooling_key(spec)]
    matters = space.roles.users
    if not pooling.law.names and not spec.is_linear and (beliefs.twins.own == 1).all():
        matters = tuple(n for n in matters if n in pooling.names or n == space.roles.sensitive)
    binnings = {}
    for name in space.roles.users:
        with suppress(ValueError):  # A label such as `<=50K` only looks like a bin.
            if (binning := binning_of(space.variables[name], Feature.model_validate({}))).cuts:
                binnings[name] = binning
    return Preprocessor(matters, binnings)


def _stored_statistics(beliefs: Beliefs, state: PolicyState) -> dict[str, Any]:
    counted = {name: np.array(array) for name, array in _counted(state.statistics).items()}
    fields = None
    if beliefs.assumptions:
        fields = asdict(beliefs.assumptions)
        fields["premises"] = fields.pop("structure")
    return {"grounds": fields, "counted": counted}


def _restored_assumptions(stored: dict[str, Any], space: Space) -> GuardAssumptions | None:
    if (fields := stored["grounds"]) is None:
        return None
    structure = GraphAssumptions(**fields.pop("premises"))
    assumptions = GuardAssumptions(structure=structure, **fields)
    rows = np.asarray(assumptions.profile_rows)
    if (
        assumptions.graph not in ("true", "given", "learned")
        or not {*structure.separator, *structure.row_features} <= set(space.variables)
        or not set(structure.effects) <= set(space.roles.users)
        or not 0 <= assumptions.noise < np.inf
        or rows.shape != (len(space.profiles),)
        or rows.dtype.kind != "i"
        or rows.min() < 0
    ):
        raise ValueError("the assumptions do not fit the policy")
    return replace(assumptions, contexts=count_contexts(structure, space))


def _restore_statistics(state: PolicyState, stored: dict[str, Any]) -> None:
    """Fill in the robust guard's statistics of a cold policy."""
    for name, array in _counted(state.statistics).items():
        values = np.asarray(stored["counted"][name], float)
        least = -np.inf if name == "mean" else -1e-6  # A scatter may round to just below 0.
        if values.shape != array.shape or not (np.isfinite(values) & (values >= least)).all():
            raise ValueError(f"the robust guard's {name} does not fit the policy")
        array[...] = values
    state.statistics.rows[:] = state.statistics.outcomes.sum(axis=1)
    state.statistics.cells["fresh"] = False


def _stored_posterior(posterior: Posterior) -> dict[str, object]:
    """Of the rounds, only the combinations that were seen."""
    seen, rounds = counted_rounds(posterior)
    return {
        "seen": seen,
        "rounds": rounds,
        "means": posterior.means,
        "schedule": posterior.schedule,
    }


def _restore_posterior(state: PolicyState, stored: dict[str, Any]) -> None:
    posterior, seen, rounds = state.posterior, stored["seen"], stored["rounds"]
    _check_positions(seen, (len(seen),), posterior.slot.size)
    _require((np.diff(seen) > 0).all())
    _check_numbers(rounds, (3, len(seen)))
    _require((rounds[0] >= 1).all(), rounds[0].sum() < state.clock[0], (rounds[2] >= -1e-6).all())
    _require(not state.settings.binary or (abs(rounds[1] - 0.5) <= 0.5 + 1e-9).all())
    _check_numbers(stored["means"].astype(float), posterior.means.shape)
    _check_positions(stored["schedule"], (3,), NEVER + 1)
    due, first, refits = stored["schedule"]
    _require(first <= state.clock[0] < due, refits <= state.clock[0])
    restore_rounds(posterior, seen, rounds)
    posterior.means[...], posterior.schedule[...] = stored["means"], stored["schedule"]


def _counted(statistics: SufficientStatistics) -> dict[str, Floats]:
    """Views of all that cannot be worked out afresh."""
    cells = {name: statistics.cells[name] for name in ("count", "mean", "scatter")}
    certificates = {key: statistics.certificates[name] for key, name in _CERTIFICATE.items()}
    return cells | certificates | {"outcomes": statistics.outcomes}


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise ValueError("the saved policy contradicts itself")


def _check_sizes(source: BinaryIO, where: str) -> None:
    """Before anything is unpacked."""
    limits.SAVED_POLICY.check(size := os.fstat(source.fileno()).st_size, where)
    with zipfile.ZipFile(source) as file:
        members, header = file.infolist(), file.getinfo("header.json")
        limits.SAVED_HEADER.check(header.file_size, where)
        if (unpacked := sum(member.file_size for member in members)) > size:
            limits.SAVED_PACKED.check(unpacked, where)  # `Policy.save` never compresses.


def _check_arrays(source: BinaryIO) -> None:
    """No array may claim more room than its member has, or be read more than once."""
    with zipfile.ZipFile(source) as file:
        members, header = file.infolist(), file.getinfo("header.json")
        _require(len(members) <= _MOST_MEMBERS, file.read(header).count(b'{"array"') < len(members))
        for member in members:
            if member is not header:
                with file.open(member) as array:
                    _require(np.lib.format.read_magic(array) == (1, 0))
                    shape, _, dtype = np.lib.format.read_array_header_1_0(array)
                    _require(dtype.kind in "iuf")
                    _require(array.tell() + math.prod(shape) * dtype.itemsize == member.file_size)


def _check_numbers(
    array: ArrayLike,
    shape: tuple[int, ...],
    low: float = -_LARGEST,
    high: float | Floats = _LARGEST,
) -> None:
    array = np.asarray(array)
    _require(array.shape == shape, array.dtype.kind in "iuf")
    _require(((low <= array) & (array <= high)).all())


def _check_positions(array: Ints, shape: tuple[int, ...], count: int, least: int = 0) -> None:
    _require(array.dtype.kind == "i")
    _check_numbers(array, shape, least, count - 1)


def _check_space(space: Space, observed: tuple[str, ...], where: str) -> None:
    roles = space.roles
    _require(roles.sensitive in roles.users, len(set(roles.features)) == len(roles.features))
    _require(set(roles.allowed) <= {*roles.users, *roles.mediators} - {roles.sensitive})
    _require(set(observed) <= set(roles.mediators), len(set(observed)) == len(observed))
    for name in roles.features:
        variable = space.variables[name]
        _require(variable.name == name, isinstance(variable.levels, tuple), variable.levels)
        _require(*(isinstance(level, str) for level in variable.levels))
        _require(variable.numbers is None or len(variable.numbers) == variable.size)
    for codes, names in ((space.profiles, roles.users), (space.arms, roles.arms)):
        _require(len(codes), codes.shape[1:] == (len(names),))
        for column, size in zip(codes.T, space.sizes(names), strict=True):
            _check_positions(column, (len(codes),), size)
    limits.PROFILES.check(len(space.profiles), where)
    limits.PAIRS.check(len(space.profiles) * len(space.arms) * max(1, len(space.groups) - 1), where)
    limits.CELLS.check(math.prod(space.sizes(observed)), where)


def _check_beliefs(beliefs: Beliefs, where: str) -> None:
    space, safety = beliefs.space, beliefs.safety
    for pooling in beliefs.poolings.values():
        _require(set(pooling.names) <= set(space.roles.features), 0 <= pooling.noise < _LARGEST)
        _require(pooling.law.names == tuple(n for n in beliefs.observed if n in pooling.names))
        limits.OUTCOMES.check(pooling.cells.count, where)
        _check_law(pooling.law, space)
    _check_twins(beliefs.twins, space)
    if beliefs.prior:
        check_prior(beliefs.prior, space, beliefs.observed)
    _check_numbers(beliefs.range, (2,))
    _check_numbers(safety.bound, (len(space.arms),), 0, math.inf)
    _require(beliefs.range[0] <= beliefs.range[1])
    flags = [beliefs.binary, safety.uniform]
    if assumptions := beliefs.assumptions:
        flags += [
            assumptions.noise_is_normal,
            assumptions.scale_is_estimated,
            assumptions.structure.mean_varies,
        ]
    _require(*(isinstance(flag, bool) for flag in flags))
    if safety.control is not None:
        _check_positions(np.array(safety.control), (), len(space.arms))


def _check_preprocessor(preprocessor: Preprocessor, space: Space) -> None:
    _require(
        set(preprocessor.matters) <= set(space.roles.users),
        {*preprocessor.binnings, *preprocessor.columns} <= set(space.roles.features),
    )
    texts = [
        *preprocessor.missing,
        *(name for names in preprocessor.columns.values() for name in names),
    ]
    for binning in preprocessor.binnings.values():
        _check_numbers(np.array(binning.cuts, np.float64), (len(binning.cuts),))
        _require(list(binning.cuts) == sorted(binning.cuts))
        texts += [*binning.members, *binning.members.values()]
        texts += [] if binning.other is None else [binning.other]
    _require(*(isinstance(text, str) for text in texts))


def _twin_rows(space: Space) -> int:
    return len(space.profiles) * (len(space.groups) if space.roles.allowed_mediators else 1)


def _check_law(law: Law, space: Space) -> None:
    rows = _check_runs(law.start, law.chance)
    _check_positions(law.value, law.chance.shape, math.prod(space.sizes(law.names)))
    _check_positions(law.arm_row, (len(space.arms),), rows)
    _check_positions(law.user_row, (_twin_rows(space),), rows - int(law.arm_row.max()))


def _check_twins(twins: Twins, space: Space) -> None:
    profiles = len(space.profiles)
    _check_positions(
        twins.family, (profiles, len(space.groups)), _check_runs(twins.start, twins.chance)
    )
    _check_positions(twins.member, twins.chance.shape, _twin_rows(space), UNSEEN)
    _require(twins.own.dtype == np.float64)
    _check_numbers(twins.own, (profiles,), 0, 1 + 1e-6)


def _check_runs(start: Ints, chance: Floats) -> int:
    """The number of runs, each of which must be a probability distribution."""
    _require(chance.dtype == np.float64)
    _check_numbers(chance, (len(chance),), 0, 1 + 1e-6)
    _check_positions(start, (len(start),), len(chance) + 1)
    _require(start[0] == 0, start[-1] == len(chance), (np.diff(start) > 0).all())
    _require(np.allclose(np.add.reduceat(chance, start[:-1]), 1, atol=1e-3))
    return len(start) - 1
