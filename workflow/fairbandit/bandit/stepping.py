"""A built-in policy, driven one step at a time through the code that the simulation runs."""

import math
import numbers
import os
from pathlib import Path

import numpy as np

from fairbandit.bandit import saved
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.choice import Choice
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.policy import certified_bound, observe, select_once
from fairbandit.bandit.labels import Codebook, Labelled
from fairbandit.bandit.policies import pooling_key
from fairbandit.errors import FairbanditError
from fairbandit.study.policy import PolicySpec

_LARGEST = 1e30  # Sums of larger rewards could overflow.


class Policy:
    """Get one from `Study.policy` or `load_policy`."""

    def __init__(
        self,
        spec: PolicySpec,
        beliefs: Beliefs,
        state: layout.PolicyState,
        rng: np.random.Generator,
    ) -> None:
        self._spec, self._beliefs, self._state, self._rng = spec, beliefs, state, rng
        self._book = Codebook(beliefs.space, beliefs.observed)

    @property
    def name(self) -> str:
        return self._spec.name

    @property
    def needs(self) -> tuple[str, ...]:
        """The mediators that `update` must be told."""
        return self._beliefs.poolings[pooling_key(self._spec)].law.names

    def select(self, user: Labelled) -> Choice:
        """An arm for this user, given as feature names and their labels."""
        profile = self._book.profile(user)
        arm, other, other_share, fallback = select_once(self._state, self._rng, profile)
        labels = self._beliefs.space.arm_labels(arm)
        if self._spec.guard == "none":
            return Choice(labels)
        arm_bound = self._bound(profile, arm)
        bound = (
            (1 - other_share) * arm_bound + other_share * self._bound(profile, other)
            if other_share
            else arm_bound
        )
        return Choice(labels, not fallback, fallback, bound, arm_bound)

    def update(
        self, user: Labelled, arm: Labelled, reward: float, mediators: Labelled | None = None
    ) -> None:
        """Learn from one round. An update that is refused changes nothing."""
        codes = (
            self._book.profile(user),
            self._book.arm(arm),
            self._book.outcome({} if mediators is None else mediators, self.needs),
        )
        if not isinstance(reward, numbers.Real | np.bool_) or not abs(reward) < _LARGEST:
            raise FairbanditError(
                f"the reward must be a finite number of ordinary size, not {reward!r}."
            )
        if self._beliefs.binary and reward not in (0, 1):
            raise FairbanditError(f"this study's rewards are 0 or 1, not {reward!r}.")
        profile, played, outcome = (layout.index_array([code]) for code in codes)
        observe(self._state, profile, played, outcome, np.array([reward], np.float64))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, from which `load_policy` goes on exactly as this policy would."""
        saved.write(Path(path), self._spec, self._beliefs, self._state, self._rng)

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
