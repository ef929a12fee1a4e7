"""A policy class of the user's own, run through the same rounds as the built-in ones."""

import copy
import hashlib
import importlib
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.choice import Choice
from fairbandit.bandit.kernel.layout import Index, Records
from fairbandit.bandit.kernel.rounds import Draws, World, respond_once
from fairbandit.bandit.labels import Codebook
from fairbandit.causal.model import Sample
from fairbandit.errors import FairbanditError, suggest
from fairbandit.study.policy import PolicySpec


@cache
def load_class(reference: str) -> Any:
    """The class that `file.py:Name` or `package.module:Name` names. This runs the module."""
    where, _, name = reference.rpartition(":")
    module = _guarded(f"loading {where}", lambda: _import(where))
    if not inspect.isclass(found := getattr(module, name, None)):
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise FairbanditError(f"{where} has no class {name!r}. {suggest(name, classes)}")
    for method in ("select", "update"):
        if not callable(getattr(found, method, None)):
            raise FairbanditError(
                f"{reference} has no method {method!r}; a policy needs select and update."
            )
    return found


def takes_threshold(spec: PolicySpec) -> bool:
    return "tau" in inspect.signature(load_class(spec.user_class)).parameters


class CustomPlayer:
    """An instance of the user's class, which sees only labels and rewards."""

    def __init__(
        self,
        spec: PolicySpec,
        beliefs: Beliefs,
        offline: Sample,
        tau: float,
        rng: np.random.Generator,
    ) -> None:
        self.space, self.book = beliefs.space, Codebook(beliefs.space, beliefs.observed)
        self.where = f"the policy {spec.name!r}"
        cls = load_class(spec.user_class)
        offered = {
            "arms": [self.space.arm_labels(arm) for arm in range(len(self.space.arms))],
            "rng": rng,
            "tau": tau,
        }
        taken = {
            key: value for key, value in offered.items() if key in inspect.signature(cls).parameters
        }
        self.policy = _guarded(
            self.where, lambda: cls(**taken, **_typed(copy.deepcopy(spec.options)))
        )
        if spec.warm:
            _guarded(self.where, lambda: self._observe(offline, beliefs.outcomes(offline)))

    def play(self, world: World, draws: Draws, log: Records) -> None:
        def rounds() -> None:
            for t, profile in enumerate(draws.profile):
                arm, fallback = self._select(profile)
                outcome, reward = respond_once(world, draws, t, arm)
                self._update(profile, arm, outcome, reward)
                log[t] = (reward, 0.0, arm, arm, outcome, fallback)

        _guarded(self.where, rounds)

    def replay(self, profile: Index, logged: Records, chosen: Index) -> None:
        def rounds() -> None:
            for t, row in enumerate(logged):
                chosen[t] = self._select(profile[t])[0]
                if chosen[t] == row["arm"]:
                    self._update(profile[t], row["arm"], row["outcome"], row["reward"])

        _guarded(self.where, rounds)

    def _observe(self, rows: Sample, outcomes: Index) -> None:
        for row in zip(rows.profile, rows.arm, outcomes, rows.reward, strict=True):
            self._update(*row)

    def _select(self, profile: int) -> tuple[int, bool]:
        choice = self.policy.select(self.space.profile_labels(profile))
        if isinstance(choice, Choice):
            return self.book.arm(choice.arm), choice.fallback
        return self.book.arm(choice), False

    def _update(self, profile: int, arm: int, outcome: int, reward: float) -> None:
        user, played = self.space.profile_labels(profile), self.space.arm_labels(arm)
        self.policy.update(user, played, float(reward), self.book.mediators(outcome))


def _import(where: str) -> Any:
    if not where.endswith(".py"):
        return importlib.import_module(where)
    path = Path(where).resolve()
    name = f"fairbandit_policy_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = type(sys)(name)
    module.__file__ = str(path)
    sys.path.append(str(path.parent))  # So that it can import the files beside it.
    # Not through the import system, whose bytecode cache can miss an edit within one second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _typed(value: Any) -> Any:
    """Options as Python values: a study file's scalars arrive as text."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    for convert in (
        (int, float, {"true": True, "false": False}.__getitem__) if isinstance(value, str) else ()
    ):
        try:
            return convert(value)
        except (ValueError, KeyError):
            continue
    return value


def _guarded(where: str, action: Callable[[], Any]) -> Any:
    """Report a failure in the user's code as one line that points to it."""
    try:
        return action()
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from error
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = "" if frame.filename == __file__ else f" ({frame.filename}, line {frame.lineno})"
        raise FairbanditError(f"{where} raised {type(error).__name__}: {error}{place}") from error
