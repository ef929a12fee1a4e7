"""The file format of a saved policy: a zip of one JSON header and .npy arrays.

It holds the policy's choices, its beliefs, what it has counted, and its generator, all as plain
values. What the compiled loop derives from these is rebuilt, so its layout is free to change.
"""

import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit.bandit.beliefs import Beliefs, Pooling, Safety
from fairbandit.bandit.cells import pooled_cells
from fairbandit.bandit.kernel.layout import PolicyState
from fairbandit.bandit.kernel.policy import refresh_cells
from fairbandit.bandit.policies import PolicyFactory, pooling_key
from fairbandit.causal.counterfactual import Twins
from fairbandit.causal.inference import Law
from fairbandit.causal.model import Roles, Space
from fairbandit.causal.network import Variable
from fairbandit.errors import FairbanditError
from fairbandit.study.policy import PolicySpec
from fairbandit.support import archive

KIND, FORMAT = "fairbandit policy", 1
_RIDGE = ("inverse", "target", "log_det", "pulls", "rewards", "version")


def write(
    path: Path, spec: PolicySpec, beliefs: Beliefs, state: PolicyState, rng: np.random.Generator
) -> None:
    poolings = {key: beliefs.poolings[key] for key in (pooling_key(spec), "context")}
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
    }
    archive.save(path, content, kind=KIND, format=FORMAT)


def read(path: Path) -> tuple[PolicySpec, Beliefs, PolicyState, np.random.Generator]:
    try:
        header = archive.read_header(path)
        if header["kind"] == KIND and header["format"] > FORMAT:
            raise FairbanditError(
                f"{path} has format {header['format']}, and this version reads up to {FORMAT}. "
                "Upgrade fairbandit."
            )
        return _restored(archive.load(path))
    except FairbanditError:
        raise
    except OSError as error:
        raise FairbanditError(f"{path}: {error.strerror or error}.") from None
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, IndexError):
        raise FairbanditError(f"{path} is not a saved policy, or is damaged.") from None


def _restored(
    content: dict[str, Any],
) -> tuple[PolicySpec, Beliefs, PolicyState, np.random.Generator]:
    stored, observed = content["space"], content["observed"]
    variables = {name: Variable(**variable) for name, variable in stored["variables"].items()}
    space = Space(Roles(**stored["roles"]), variables, stored["profiles"], stored["arms"])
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
    )
    spec = PolicySpec.model_validate(content["policy"])
    state = PolicyFactory(beliefs).cold(spec, content["tau"])
    state.clock[0] = content["clock"]
    state.cells["count"], state.cells["total"] = content["count"], content["total"]
    for name in _RIDGE:
        getattr(state.ridge, name)[...] = content["ridge"][name]
    refresh_cells(state)
    bits = np.random.SFC64(0)
    bits.state = content["generator"]
    return spec, beliefs, state, np.random.Generator(bits)
