"""A policy class of the user's own, run through the same rounds as the built-in ones."""

import copy
import hashlib
import importlib
import inspect
import logging
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.choice import Choice
from fairbandit.bandit.class_beliefs import ClassBeliefs
from fairbandit.bandit.declared import Declared
from fairbandit.bandit.kernel.layout import Index, Records
from fairbandit.bandit.kernel.rounds import Claims, Draws, World, respond_once
from fairbandit.bandit.labels import Codebook
from fairbandit.causal.model import Sample
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError, suggest

log = logging.getLogger("fairbandit")
T = TypeVar("T")


def load_class(reference: str | type) -> Any:
    """The class itself, or the one that `file.py:Name` or `package.module:Name` names."""
    found = _named_class(reference) if isinstance(reference, str) else reference
    for method in ("select", "update"):
        if not callable(getattr(found, method, None)):
            raise FairbanditError(
                f"{getattr(reference, '__name__', reference)} has no method {method!r}; "
                "a policy needs select and update."
            )
    return found


def takes(spec: PolicySpec, argument: str) -> bool:
    """Whether the constructor of the policy's class names `argument`."""
    return argument in inspect.signature(load_class(spec.user_class)).parameters


def takes_threshold(spec: PolicySpec) -> bool:
    return takes(spec, "tau")


def warn_if_unread(spec: PolicySpec) -> None:
    """A class meets its policy's `cells` and `noise` only in its beliefs."""
    for option in "cells", "noise":
        is_set = getattr(spec, option) != PolicySpec.model_fields[option].default
        if is_set and not takes(spec, "beliefs"):
            log.warning(
                f"The policy {spec.name!r} sets `{option}`, which does nothing: its class takes "
                "no `beliefs`."
            )


class CustomPlayer:
    """An instance of the user's class, which sees only its beliefs, labels and rewards."""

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
        self._declared = Declared(self.book)
        cls = load_class(spec.user_class)
        offered = {
            "arms": [self.space.arm_labels(arm) for arm in range(len(self.space.arms))],
            "rng": rng,
            "tau": tau,
        }
        taken = {key: value for key, value in offered.items() if takes(spec, key)}
        if takes(spec, "beliefs") and "beliefs" not in spec.options:
            taken["beliefs"] = ClassBeliefs.of(beliefs, spec)
        self.policy = _guarded(self.where, lambda: cls(**taken, **copy.deepcopy(spec.options)))
        if spec.warm:
            _guarded(self.where, lambda: self._observe(offline, beliefs.outcomes(offline)))

    def play(self, world: World, draws: Draws, log: Records) -> Claims:
        def rounds() -> Claims:
            for t, profile in enumerate(draws.profile.tolist()):
                arm, choice = self._select(profile)
                self._declared.add(profile, arm, choice)
                outcome, reward = respond_once(world, draws, t, arm)
                self._update(profile, arm, outcome, reward)
                log[t] = (reward, 0.0, arm, arm, outcome, choice.fallback)
            return self._declared.take()

        return _guarded(self.where, rounds)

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

    def _select(self, profile: int) -> tuple[int, Choice]:
        chosen = self.policy.select(self.space.profile_labels(profile))
        choice = chosen if isinstance(chosen, Choice) else Choice(chosen)
        return self.book.arm(choice.arm), choice

    def _update(self, profile: int, arm: int, outcome: int, reward: float) -> None:
        user, played = self.space.profile_labels(profile), self.space.arm_labels(arm)
        self.policy.update(user, played, float(reward), self.book.mediators(outcome))


@cache
def _named_class(reference: str) -> type:
    """This runs the module."""
    where, _, name = reference.rpartition(":")
    module = _guarded(f"loading {where}", lambda: _import(where))
    if not inspect.isclass(found := getattr(module, name, None)):
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise FairbanditError(f"{where} has no class {name!r}. {suggest(name, classes)}")
    return found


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


def _guarded(where: str, action: Callable[[], T]) -> T:
    """Report a failure in the user's code as one line that points to it."""
    try:
        return action()
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from error
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
        # Not a line of a library that the class called.
        own = [f for f in frames if "site-packages" not in f.filename] or frames
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise FairbanditError(f"{where} raised {type(error).__name__}: {error}{place}") from error
