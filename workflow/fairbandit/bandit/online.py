"""A built-in policy, driven one step at a time through the code that the simulation runs."""

import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fairbandit.bandit import persistence
from fairbandit.bandit.assumptions import caveat_of
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.factory import PolicyFactory, needed_mediators
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.policy import certified_bound, select_once
from fairbandit.bandit.labels import LabelEncoder, Labelled, Preprocessor, UserReader
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError, suggest

_LARGEST = 1e30  # Sums of larger rewards could overflow.


@dataclass(frozen=True)
class Choice:
    """An arm for one user, with its certificate. `Policy.select` returns one, and your class may.

    Attributes
    ----------
    arm
        The arm to play, as a label for each arm feature.
    certified
        Whether the decision is τ-fair, provided that what it `rests_on` is true.
    fallback
        Whether the guard could certify no arm. Such a decision may be unfair.
    bound
        The upper confidence bound on the decision's gap |Δ|, or None without a guard. For a
        mixture, it and `certified` speak of the average over the mixture.
    arm_bound
        The same bound for the arm that was drawn. In a mixture it may exceed τ.
    mixture
        The arms that `arm` was drawn from, with their chances, or None if there was only one.
    rests_on
        What the certificate assumes, in words.
    warning
        A doubt about those assumptions or about this user, if there is one.

    Examples
    --------
    >>> from fairbandit import Choice
    >>> choice = Choice({"offer": "coupon"}, certified=True, bound=0.04)
    >>> choice.arm["offer"], choice.fallback
    ('coupon', False)
    """

    arm: dict[str, str]
    certified: bool = False
    fallback: bool = False
    bound: float | None = None
    arm_bound: float | None = None
    mixture: tuple[tuple[dict[str, str], float], ...] | None = None
    rests_on: str | None = None
    warning: str | None = None


class Policy:
    """A bandit policy that you drive by hand. Get one from `Study.policy` or `load_policy`.

    Ask it for an arm with `select`, and tell it what happened with `update`. It runs the same
    compiled code as a simulation, so given a trial's users and outcomes it picks that trial's arms.

    Examples
    --------
    >>> import fairbandit
    >>> policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
    >>> user = {"male": 1, "senior": 0}
    >>> choice = policy.select(user)
    >>> choice.certified, choice.bound <= 0.2
    (True, True)
    >>> policy.update(user, choice.arm, reward=0.83, mediators={"appeal": 1})
    """

    def __init__(
        self,
        spec: PolicySpec,
        beliefs: Beliefs,
        state: layout.PolicyState,
        rng: np.random.Generator,
        preprocessor: Preprocessor,
    ) -> None:
        self._spec, self._beliefs, self._state, self._rng = spec, beliefs, state, rng
        self._encoder, self._preprocessor = (
            LabelEncoder(beliefs.space, beliefs.observed),
            preprocessor,
        )
        self._users = UserReader(beliefs, preprocessor)
        self._factory = PolicyFactory(beliefs)
        self._caveat = caveat_of(spec, beliefs.assumptions)
        self._served: set[tuple[str, str]] = set()  # The new labels that `select` has met.

    @property
    def name(self) -> str:
        """The policy's name, such as `f-ts`."""
        return self._spec.name

    @property
    def needs(self) -> tuple[str, ...]:
        """The mediators that `update` must be told."""
        return needed_mediators(self._spec, self._beliefs)

    def select(self, user: Labelled, available: Iterable[object] | None = None) -> Choice:
        """Choose an arm for one user. The policy learns nothing until `update`.

        Parameters
        ----------
        user
            A mapping from each user feature to its raw value or to the study's label for it. A
            user who is new in what matters is treated like the nearest known one, uncertified.
        available
            The arms on offer in this round. By default, all are.
        """
        profile, alike, new_labels = self._users.match(user)
        mask = None if available is None else self._encoder.on_offer(available)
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
            **self._caveat._asdict(),
        )

    def update(
        self, user: Labelled, arm: Labelled, reward: float, mediators: Labelled | None = None
    ) -> None:
        """Learn from one round. An update that raises `FairbanditError` changes nothing.

        Parameters
        ----------
        user
            As for `select`. A user who is new in what matters has no cell, and teaches nothing.
        arm
            The arm that was played, which need not be the one that `select` chose.
        reward
            A finite number, or 0 or 1 if the study's rewards are.
        mediators
            The label of each mediator in `needs`.
        """
        profile, alike, new_labels = self._users.match(user)
        if slips := new_labels - self._served:  # More likely misspelt than new.
            name, label = min(slips)
            hint = suggest(label, self._beliefs.space.variables[name].levels)
            raise FairbanditError(f"{name!r} has no value {label!r}. {hint}")
        codes = (
            profile,
            self._encoder.arm(arm),
            self._encoder.outcome({} if mediators is None else mediators, self.needs),
        )
        if not isinstance(reward, numbers.Real | np.bool_) or not abs(reward) < _LARGEST:
            raise FairbanditError(
                f"the reward must be a finite number of ordinary size, not {reward!r}."
            )
        if self._beliefs.binary and reward not in (0, 1):
            raise FairbanditError(f"this study's rewards are 0 or 1, not {reward!r}.")
        if alike:
            users, played, outcome = (layout.index_array([code]) for code in codes)
            rewards = np.array([reward], np.float64)
            self._factory.learn(self._spec, self._state, users, played, outcome, rewards)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, from which `load_policy` goes on exactly as this policy would."""
        persistence.write(
            Path(path), self._spec, self._beliefs, self._state, self._rng, self._preprocessor
        )

    def _bound(self, profile: int, arm: int) -> float:
        distributions = self._state.distributions
        context_class = distributions.context_class[profile]
        starts = distributions.arm_start[
            distributions.option_start[context_class] : distributions.option_start[
                context_class + 1
            ]
            + 1
        ]
        position = starts[0] + np.flatnonzero(distributions.arms[starts[0] : starts[-1]] == arm)[0]
        bound = certified_bound(
            self._state, profile, int(np.searchsorted(starts, position, side="right")) - 1
        )
        return bound if bound < math.sqrt(layout.UNBOUNDED) else math.inf


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Open a policy as `Policy.save` left it. The file needs no study beside it, and runs no code.

    Parameters
    ----------
    path
        A file saved by this version or an earlier one. A damaged one raises `FairbanditError`.

    Examples
    --------
    >>> import tempfile, fairbandit
    >>> policy = fairbandit.load_study("job-ads").policy("f-ts", tau=0.2)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     policy.save(f"{folder}/ads.policy")
    ...     again = fairbandit.load_policy(f"{folder}/ads.policy")
    >>> user = {"male": 0, "senior": 1}
    >>> again.select(user) == policy.select(user)
    True
    """
    return Policy(*persistence.read(Path(path)))
