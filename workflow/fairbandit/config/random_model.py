"""Drawing a model, as the keys of a study that writes it out.

The features come in causal order: users, arms, mediators. S acts through one *carrier*, which is S
itself or, where the effect is unidentified, a user feature that S causes. The carrier has one
child, and its effect there grows with the first arm feature, from nothing at `a1 = 0`. So the arms
differ in their gaps, and every user has a fair one, as the paper assumes.
"""

import math
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from fairbandit import limits
from fairbandit.arrays import Floats
from fairbandit.config.load import Variant
from fairbandit.config.parts import SENSITIVE, Effect, RandomSpec
from fairbandit.errors import FairbanditError
from fairbandit.randomness import stream

_REWARD, _DIAL = "R", "a1"
_MOST_PARENTS = 4  # Of a mediator, besides the carrier and a1.
_LOWEST, _HIGHEST = 0.05, 0.95  # Of the reward's means.
# How large a term of the reward may be, before all are scaled to that range.
_ALONE, _IN_PAIRS, _CARRYING = 1.0, 0.5, 3.0
Term = tuple[float, dict[str, int]]  # A weight, and the values at which it is added.


@dataclass(frozen=True)
class DrawnModel:
    """A random model, with how `s` affects its reward, and the study keys that write it out."""

    effect: Effect
    reward: str  # "normal" or "bernoulli"
    keys: dict[str, Any]


def draw_model(family: RandomSpec, seed: int, replicate: int) -> DrawnModel:
    """Draw the model of one replicate from `family`.

    The study's name plays no part, so that two studies can meet the same models.
    """
    rng = stream(seed, "model", replicate)
    effects = family.effects or family.possible_effects
    effect = effects[rng.integers(len(effects))]
    reward = family.rewards[rng.integers(len(family.rewards))]
    users, arms, mediators = family.user_names, family.arm_names, family.mediator_names
    sizes = {name: int(rng.integers(2, family.levels + 1)) for name in users + arms + mediators}
    sizes[SENSITIVE] = 2
    carrier = users[-1] if effect == "unidentified" else SENSITIVE
    parents = _graph(rng, [n for n in users + arms if n not in (SENSITIVE, carrier)], mediators)
    last_steps = [name for name in mediators if name in parents[_REWARD]]
    places = {"direct": [_REWARD], "mediated": last_steps, "unidentified": [_REWARD, *last_steps]}
    child = places[effect][rng.integers(len(places[effect]))]

    def feature(name: str) -> dict[str, Any]:
        given = [SENSITIVE] if name == carrier != SENSITIVE else parents.get(name, [])
        if name != child:
            return _written(given, _chances(rng, [*given, name], sizes))
        given = [carrier, _DIAL, *(cause for cause in given if cause != _DIAL)]
        return _written(given, _dialled(_chances(rng, [*given, name], sizes)))

    keys = {
        "users": {name: feature(name) for name in users},
        "sensitive": SENSITIVE,
        "arms": {name: list(range(sizes[name])) for name in arms},
        "mediators": {name: feature(name) for name in mediators},
        "reward": {
            "mean": _formula(_terms(rng, parents[_REWARD], carrier, child, sizes), sizes),
            "noise": family.noise if reward == "normal" else reward,
        },
    }
    return DrawnModel(effect, reward, keys)


def _graph(
    rng: np.random.Generator, roots: list[str], mediators: list[str]
) -> dict[str, list[str]]:
    """Each feature causes one or two later mediators or the reward, and so has a path to it."""
    parents: dict[str, list[str]] = {name: [] for name in (*mediators, _REWARD)}
    for name in roots + mediators:
        later = mediators[mediators.index(name) + 1 :] if name in mediators else mediators
        free = [*(other for other in later if len(parents[other]) < _MOST_PARENTS), _REWARD]
        for chosen in rng.permutation(len(free))[: rng.integers(1, 3)]:
            parents[free[chosen]].append(name)
    return parents


def _chances(rng: np.random.Generator, axes: list[str], sizes: dict[str, int]) -> Floats:
    """A CPT for the last of `axes`. No value is so rare that a sample would never show it."""
    *shape, size = (sizes[name] for name in axes)
    concentration = 0.5 if shape else 4.0  # Causes should matter, and no group should be tiny.
    return 0.9 * rng.dirichlet(np.full(size, concentration), shape) + 0.1 / size


def _dialled(table: Floats) -> Floats:
    """(carrier, a1, ...) with the carrier's effect scaled by a1."""
    dial = np.linspace(0, 1, table.shape[1]).reshape(-1, *[1] * (table.ndim - 2))
    return np.asarray(table[0] + dial * (table - table[0]))


def _written(given: list[str], table: Floats) -> dict[str, Any]:
    table = table.round(3)
    table[..., -1] = (1 - table[..., :-1].sum(axis=-1)).round(3)
    values = list(range(table.shape[-1]))
    if not given:
        return {"values": values, "p": table.tolist()}
    rows = [[*row, *table[row].tolist()] for row in np.ndindex(table.shape[:-1])]
    return {"values": values, "given": given, "table": rows}


def _terms(
    rng: np.random.Generator, causes: list[str], carrier: str, child: str, sizes: dict[str, int]
) -> list[Term]:
    """A weight for each value of each cause, and some for values of two causes together."""

    def weight(most: float) -> float:
        return most * rng.uniform(0.2, 1) * (1 if rng.random() < 0.5 else -1)

    terms: list[Term] = [
        (weight(_CARRYING if name == child else _ALONE), {name: value})
        for name in causes
        for value in range(1, sizes[name])
    ]
    terms += [
        (weight(_IN_PAIRS), {name: int(rng.integers(sizes[name])) for name in pair})
        for pair in pairwise(causes)
    ]
    if child == _REWARD:
        full = {value: weight(_CARRYING) for value in range(1, sizes[carrier])}
        terms += [
            (full[value] * dial / (sizes[_DIAL] - 1), {carrier: value, _DIAL: dial})
            for value, dial in product(full, range(1, sizes[_DIAL]))
        ]
    return terms


def _formula(terms: list[Term], sizes: dict[str, int]) -> str:
    """The sum of the terms, shifted and scaled to fill the range."""
    names = list(dict.fromkeys(name for _, values in terms for name in values))
    limits.CELLS.check(math.prod(sizes[name] for name in names), "a random model's reward")
    mean = np.zeros([sizes[name] for name in names])
    for weight, values in terms:
        mean[tuple(values.get(name, slice(None)) for name in names)] += weight
    scale = (_HIGHEST - _LOWEST) / np.ptp(mean)
    text = f"{_LOWEST - scale * mean.min():.4f}"
    for weight, values in terms:
        condition = " and ".join(f"{name} == {value}" for name, value in values.items())
        text += f" {'-' if weight < 0 else '+'} {abs(weight) * scale:.4f} * ({condition})"
    return text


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
