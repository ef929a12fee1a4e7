"""A built-in policy, driven one step at a time through the code that the simulation runs."""

import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairbandit.bandit import saved
from fairbandit.bandit.basis import basis_of
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.choice import Choice
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.policy import certified_bound, observe, select_once
from fairbandit.bandit.labels import Codebook, Labelled
from fairbandit.bandit.policies import needed_mediators
from fairbandit.bandit.users import Intake, UserReader
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError, suggest

_LARGEST = 1e30  # Sums of larger rewards could overflow.


class Policy:
    """Get one from `Study.policy` or `load_policy`."""

    def __init__(
        self,
        spec: PolicySpec,
        beliefs: Beliefs,
        state: layout.PolicyState,
        rng: np.random.Generator,
        intake: Intake,
    ) -> None:
        self._spec, self._beliefs, self._state, self._rng = spec, beliefs, state, rng
        self._book, self._intake = Codebook(beliefs.space, beliefs.observed), intake
        self._users = UserReader(beliefs, intake)
        self._basis = basis_of(spec, beliefs.grounds)
        self._served: set[tuple[str, str]] = set()  # The new labels that `select` has met.

    @property
    def name(self) -> str:
        return self._spec.name

    @property
    def needs(self) -> tuple[str, ...]:
        """The mediators that `update` must be told."""
        return needed_mediators(self._spec, self._beliefs)

    def select(self, user: Labelled, available: Iterable[object] | None = None) -> Choice:
        """An arm for this user, whose features may be raw values or the study's labels.

        `available` lists the arms on offer. A user who is new in what matters is treated like the
        nearest known one, with no certificate.
        """
        profile, alike, new_labels = self._users.match(user)
        mask = None if available is None else self._book.on_offer(available)
        self._served |= new_labels
        arm, other, other_share, fallback = select_once(self._state, self._rng, profile, mask)
        labels = self._beliefs.space.arm_labels
        choice = Choice(labels(arm))
        if other_share:
            mixture = (labels(arm), 1 - other_share), (labels(other), other_share)
            choice = replace(choice, mixture=mixture)
        if not alike:
            choice = replace(choice, warning=self._users.novelty(user))
        if self._spec.guard == "none":
            return choice
        if not alike:
            return replace(choice, fallback=True, bound=math.inf, arm_bound=math.inf)
        bound = arm_bound = self._bound(profile, arm)
        if other_share:
            bound = (1 - other_share) * arm_bound + other_share * self._bound(profile, other)
        return replace(
            choice,
            certified=not fallback,
            fallback=fallback,
            bound=bound,
            arm_bound=arm_bound,
            **self._basis._asdict(),
        )

    def update(
        self, user: Labelled, arm: Labelled, reward: float, mediators: Labelled | None = None
    ) -> None:
        """Learn from one round. An update that is refused changes nothing.

        Nor does one for a user who is new in what matters, since no cell is theirs.
        """
        profile, alike, new_labels = self._users.match(user)
        if slips := new_labels - self._served:  # More likely misspelt than new.
            name, label = min(slips)
            hint = suggest(label, self._beliefs.space.variables[name].levels)
            raise FairbanditError(f"{name!r} has no value {label!r}. {hint}")
        codes = (
            profile,
            self._book.arm(arm),
            self._book.outcome({} if mediators is None else mediators, self.needs),
        )
        if not isinstance(reward, numbers.Real | np.bool_) or not abs(reward) < _LARGEST:
            raise FairbanditError(
                f"the reward must be a finite number of ordinary size, not {reward!r}."
            )
        if self._beliefs.binary and reward not in (0, 1):
            raise FairbanditError(f"this study's rewards are 0 or 1, not {reward!r}.")
        if alike:
            users, played, outcome = (layout.index_array([code]) for code in codes)
            observe(self._state, users, played, outcome, np.array([reward], np.float64))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, from which `load_policy` goes on exactly as this policy would."""
        saved.write(Path(path), self._spec, self._beliefs, self._state, self._rng, self._intake)

    def _bound(self, profile: int, arm: int) -> float:
        menu = self._state.menu
        kind = menu.kind[profile]
        starts = menu.arm_start[menu.option_start[kind] : menu.option_start[kind + 1] + 1]
        position = starts[0] + np.flatnonzero(menu.arms[starts[0] : starts[-1]] == arm)[0]
        bound = certified_bound(
            self._state, profile, int(np.searchsorted(starts, position, side="right")) - 1
        )
        return bound if bound < math.sqrt(layout.UNBOUNDED) else math.inf


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """A policy as `Policy.save` left it. The file needs no study beside it, and runs no code."""
    return Policy(*saved.read(Path(path)))
