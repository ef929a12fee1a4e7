"""A built-in policy, driven one step at a time through the code that the simulation runs."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fairbandit.bandit.assumptions import caveat_of
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.factory import PolicyFactory, needed_mediators
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.policy import certified_bound, select_once
from fairbandit.bandit.labels import LabelEncoder, Labelled, Preprocessor, UserReader
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError, suggest

LARGEST_REWARD = 1e30  # Sums of larger rewards could overflow.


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


class OnlinePolicy:
    """The part of the public `Policy` (in `deployment.policy`) that takes one user at a time."""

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
        """The mediators that `update` and `learn` must be told."""
        return needed_mediators(self._spec, self._beliefs)

    def select(self, user: Labelled, available: Iterable[object] | None = None) -> Choice:
        """Choose an arm for one user. `Policy.select` describes the parameters."""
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
        if not isinstance(reward, numbers.Real | np.bool_) or not abs(reward) < LARGEST_REWARD:
            raise FairbanditError(
                f"the reward must be a finite number of ordinary size, not {reward!r}."
            )
        if self._beliefs.binary and reward not in (0, 1):
            raise FairbanditError(f"this study's rewards are 0 or 1, not {reward!r}.")
        if alike:
            users, played, outcome = (layout.index_array([code]) for code in codes)
            rewards = np.array([reward], np.float64)
            self._factory.learn(self._spec, self._state, users, played, outcome, rewards)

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
