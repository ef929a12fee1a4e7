"""The file format of a saved policy: a zip of one JSON header and .npy arrays.

It holds the policy's choices, its beliefs, what it has counted, and its generator, all as plain
values. What the compiled loop derives from these is rebuilt, so its layout is free to change.
Format 2 adds how raw values are read, and what a certificate rests on.
"""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit.bandit import soundness
from fairbandit.bandit.beliefs import Beliefs, Pooling, Safety
from fairbandit.bandit.cells import pooled_cells
from fairbandit.bandit.kernel.layout import PolicyState
from fairbandit.bandit.kernel.policy import refresh_cells
from fairbandit.bandit.ledger_file import restore_ledger, restored_grounds, stored_ledger
from fairbandit.bandit.policies import PolicyFactory, pooling_key
from fairbandit.bandit.users import Intake
from fairbandit.causal.counterfactual import Twins
from fairbandit.causal.inference import Law
from fairbandit.causal.model import Roles, Space
from fairbandit.causal.network import Variable
from fairbandit.config.parts import Feature
from fairbandit.config.policy import PolicySpec
from fairbandit.data.binning import Binning, binning_of
from fairbandit.errors import FairbanditError
from fairbandit.io import archive

KIND, FORMAT = "fairbandit policy", 2
_RIDGE = ("inverse", "target", "log_det", "pulls", "rewards", "version")
Restored = tuple[PolicySpec, Beliefs, PolicyState, np.random.Generator, Intake]


def write(
    path: Path,
    spec: PolicySpec,
    beliefs: Beliefs,
    state: PolicyState,
    rng: np.random.Generator,
    intake: Intake,
) -> None:
    poolings = {key: beliefs.poolings[key] for key in (pooling_key(spec), "context")}
    binnings = {
        name: {"cuts": rule.cuts, "members": rule.members, "other": rule.other}
        for name, rule in intake.binnings.items()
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
        "ledger": stored_ledger(beliefs, state),
        "intake": vars(intake) | {"binnings": binnings},
    }
    archive.save(path, content, kind=KIND, format=FORMAT)


def read(path: Path) -> Restored:
    try:
        soundness.check_sizes(path)
        header = archive.read_header(path)
        soundness.require(header["kind"] == KIND, header["format"] >= 1)
        if header["format"] > FORMAT:
            raise FairbanditError(
                f"{path} has format {header['format']}, and this version reads up to {FORMAT}. "
                "Upgrade fairbandit."
            )
        soundness.check_arrays(path)
        return _restored(archive.load(path), str(path))
    except FairbanditError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FairbanditError(f"{path}: {error.strerror}.") from None
    except Exception as error:  # Damage can show as any error of zip, JSON or NumPy.
        raise FairbanditError(f"{path} is not a saved policy, or is damaged.") from error


def _restored(content: dict[str, Any], where: str) -> Restored:
    beliefs, spec = _beliefs(content, where), PolicySpec.model_validate(content["policy"])
    soundness.require(spec.user_class is None)
    soundness.numbers(content["tau"], (), 0)
    soundness.positions(np.array(content["clock"]), (), 2**62, 1)
    state = PolicyFactory(beliefs).cold(spec, content["tau"])
    state.clock[0] = content["clock"]
    soundness.numbers(content["count"], state.cells.shape, 0, content["clock"])
    soundness.numbers(content["total"], state.cells.shape)
    if beliefs.binary:
        soundness.numbers(content["total"], state.cells.shape, 0, content["count"])
    state.cells["count"], state.cells["total"] = content["count"], content["total"]
    for name in _RIDGE:
        soundness.numbers(content["ridge"][name], getattr(state.ridge, name).shape)
        getattr(state.ridge, name)[...] = content["ridge"][name]
    if "ledger" in content:
        restore_ledger(state, content["ledger"])
    refresh_cells(state)
    bits = np.random.SFC64(0)
    bits.state = content["generator"]
    return spec, beliefs, state, np.random.Generator(bits), _intake(content, spec, beliefs)


def _beliefs(content: dict[str, Any], where: str) -> Beliefs:
    stored, observed = content["space"], content["observed"]
    variables = {name: Variable(**variable) for name, variable in stored["variables"].items()}
    space = Space(Roles(**stored["roles"]), variables, stored["profiles"], stored["arms"])
    soundness.check_space(space, observed, where)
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
        restored_grounds(content["ledger"], space) if "ledger" in content else None,
    )
    soundness.check_beliefs(beliefs, where)
    return beliefs


def _intake(content: dict[str, Any], spec: PolicySpec, beliefs: Beliefs) -> Intake:
    space = beliefs.space
    if "intake" not in content:
        return _intake_of_format_1(spec, beliefs)
    stored = content["intake"]
    binnings = {
        name: Binning(space.variables[name], **rule) for name, rule in stored["binnings"].items()
    }
    intake = Intake(stored["matters"], binnings, stored["columns"], stored["missing"])
    soundness.check_intake(intake, space)
    return intake


def _intake_of_format_1(spec: PolicySpec, beliefs: Beliefs) -> Intake:
    """It kept no graph and no rules for bins. The bins' names give their cuts, and all features
    matter unless the cells show that they do not."""
    space, pooling = beliefs.space, beliefs.poolings[pooling_key(spec)]
    matters = space.roles.users
    if not pooling.law.names and "linear" not in spec.index and (beliefs.twins.own == 1).all():
        matters = tuple(n for n in matters if n in pooling.names or n == space.roles.sensitive)
    binnings = {}
    for name in space.roles.users:
        with suppress(ValueError):  # A label such as `<=50K` only looks like a bin.
            if (binning := binning_of(space.variables[name], Feature.model_validate({}))).cuts:
                binnings[name] = binning
    return Intake(matters, binnings)
