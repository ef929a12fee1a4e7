"""One model of a `random` study, as a study of its own."""

from pathlib import Path
from typing import Any

import yaml

from fairbandit.config.load import Variant
from fairbandit.config.random_model import draw_model
from fairbandit.errors import FairbanditError

_LEFT_OUT = ("name", "replicate", "replicates", "vary", "random", "title", "description")
_NUMBERS = {"sample", "learn", "smoothing", "trials", "rounds", "seed", "thresholds"}


def exported(variant: Variant) -> str:
    """YAML for a study with the variant's model, sample and trials."""
    spec = variant.spec
    if spec.random is None:
        raise FairbanditError(f"{spec.name} is not a `random` study, so it has no model to export.")
    drawn = draw_model(spec.random, spec.seed, spec.replicate)
    own = {key: value for key, value in variant.document.items() if key not in _LEFT_OUT}
    own |= spec.model_dump(mode="json", include=_NUMBERS & {*own, "thresholds"})
    own["policies"] = [_from_anywhere(policy) for policy in own["policies"]]
    keys = {
        "title": f"Model {spec.replicate} of {spec.name}",
        "description": f"A random model, in which the effect of s is {drawn.effect}.",
        **{key: value for key, value in own.items() if value is not None},
        "draws": dict(zip(("study", "replicate"), spec.drawn_as, strict=True)),
        **drawn.keys,
    }
    reward = {"reward": keys.pop("reward")}  # Its formula reads better outside of braces.
    return "".join(
        yaml.safe_dump(part, default_flow_style=flow, sort_keys=False, allow_unicode=True)
        for part, flow in ((keys, None), (reward, False))
    )


def _from_anywhere(policy: Any) -> Any:
    """A class's file is named from the current folder, and the new study may be put in another."""
    named = policy.get("class") if isinstance(policy, dict) else None
    if isinstance(policy, type) or isinstance(named, type):
        raise FairbanditError("a study file names a class by its file, and cannot hold an object.")
    return policy | {"class": str(Path(named).absolute())} if named and ".py:" in named else policy
