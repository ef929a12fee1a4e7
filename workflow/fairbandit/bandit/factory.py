"""From a policy's description and the beliefs to the arrays that the compiled loop runs on."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Bools, Floats, Ints
from fairbandit.bandit.bayes import Refitter, blank_posterior, copy_of_posterior
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.contrasts import (
    CellChances,
    build_contrasts,
    build_distributions,
    group_arms,
    no_contrasts,
    robust_contrasts,
)
from fairbandit.bandit.kernel import layout, rounds
from fairbandit.bandit.kernel.guards.robust import renew_all
from fairbandit.bandit.kernel.layout import (
    CellDistributions,
    Contrasts,
    Index,
    PolicyState,
    Records,
    Ridge,
    Scratch,
    Settings,
    SufficientStatistics,
    aligned_zeros,
    index_array,
)
from fairbandit.bandit.kernel.policy import observe, refresh_cells
from fairbandit.bandit.robust import (
    blank_statistics,
    build_statistics,
    certify_from_sample,
    copy_of_statistics,
)
from fairbandit.catalogue import INDICES
from fairbandit.causal.model import Sample, Space
from fairbandit.config.policy import PolicySpec

_GUARDS = {
    "none": layout.NO_GUARD,
    "printed": layout.PRINTED,
    "tight": layout.TIGHT,
    "mixing": layout.MIXING,
    "careful": layout.CAREFUL,
}
_JOINT_SHARE = 0.8  # Of α, for the joint bound; the cells' own intervals get the rest.


def pooling_key(spec: PolicySpec) -> str:
    """Return the key in `Beliefs.poolings` of the cells that the policy learns."""
    return spec.cells if INDICES[spec.index].learns == "cells" else "arm"


def needed_mediators(spec: PolicySpec, beliefs: Beliefs) -> tuple[str, ...]:
    """Return the mediators that the policy must be told after a round."""
    names, assumptions = set(beliefs.poolings[pooling_key(spec)].names), beliefs.assumptions
    if spec.robust and assumptions and assumptions.is_countable:
        names |= set(assumptions.structure.separator)
    if spec.is_bayesian and beliefs.prior:
        names |= set(beliefs.prior.mediators)
    return tuple(name for name in beliefs.observed if name in names)


def _stores_certificates(spec: PolicySpec) -> bool:
    return spec.robust or spec.is_bayesian


class _Layout(NamedTuple):
    distributions: CellDistributions
    contrasts: Contrasts
    supports: int = 1  # How many joint bounds share α.
    statistics: SufficientStatistics = blank_statistics()


class PolicyFactory:
    """Makes policies from beliefs alone. Those that pool alike share their cell distributions."""

    def __init__(self, beliefs: Beliefs) -> None:
        self.beliefs = beliefs
        self._layouts: dict[tuple[str, bool | str], _Layout] = {}
        self._refitters: dict[str, Refitter] = {}

    def cold(self, spec: PolicySpec, tau: float) -> PolicyState:
        """Make a policy that has seen nothing, even if it is to start warm."""
        distributions, contrasts, supports, statistics = self._layout(spec)
        cells = self.beliefs.poolings[pooling_key(spec)].cells.count
        policy = PolicyState(
            settings=self._settings(spec, tau, supports),
            distributions=distributions,
            contrasts=contrasts,
            ridge=_ridge(self.beliefs.space, spec.is_linear),
            statistics=copy_of_statistics(statistics) if _stores_certificates(spec) else statistics,
            posterior=self._refitter(spec).posterior() if spec.is_bayesian else blank_posterior(),
            cells=np.zeros(cells + 2, layout.CELL),
            clock=np.ones(1, np.int64),
            scratch=_scratch(distributions, contrasts),
        )
        refresh_cells(policy)
        if spec.robust:
            renew_all(policy.statistics)
        return policy

    def start(self, spec: PolicySpec, tau: float, offline: Sample) -> PolicyState:
        """Make the policy as it is before its first round. A warm one has seen `offline`."""
        policy = self.cold(spec, tau)
        if spec.warm:
            profile, arm = index_array(offline.profile), index_array(offline.arm)
            outcome = index_array(self.beliefs.outcomes(offline))
            observe(policy, profile, arm, outcome, np.ascontiguousarray(offline.reward))
            if spec.robust:
                certify_from_sample(policy.statistics, profile, arm, offline.reward)
        if spec.is_bayesian:
            self._refitter(spec).start(policy)
        return policy

    def learn(
        self,
        spec: PolicySpec,
        policy: PolicyState,
        profile: Index,
        arm: Index,
        outcome: Index,
        reward: Floats,
    ) -> None:
        """Update the policy with each of these rounds in turn."""
        for part in self._stretches(spec, policy, len(reward), plays=False):
            observe(policy, profile[part], arm[part], outcome[part], reward[part])

    def play(
        self,
        spec: PolicySpec,
        policy: PolicyState,
        rng: np.random.Generator,
        world: rounds.World,
        draws: rounds.Draws,
        log: Records,
    ) -> None:
        """Play the rounds of `draws`, and write each to `log`."""
        for part in self._stretches(spec, policy, len(draws.profile), plays=True):
            rounds.play(policy, rng, world, rounds.Draws(*(x[part] for x in draws)), log[part])

    def replay(
        self,
        spec: PolicySpec,
        policy: PolicyState,
        rng: np.random.Generator,
        profile: Index,
        logged: Records,
        chosen: Index,
    ) -> None:
        """Write the policy's arm for each row to `chosen`. It learns if that was logged."""
        done = 0
        while done < len(profile):
            done += rounds.replay(policy, rng, profile[done:], logged[done:], chosen[done:])
            if spec.is_bayesian:
                self._refitter(spec).refit_if_due(policy)

    def _stretches(
        self, spec: PolicySpec, policy: PolicyState, count: int, *, plays: bool
    ) -> Iterable[slice]:
        """A Bayesian policy refits between stretches of rounds, outside the compiled loop."""
        if not spec.is_bayesian:
            return [slice(count)]
        return self._refitter(spec).stretches(policy, count, plays=plays)

    def _refitter(self, spec: PolicySpec) -> Refitter:
        if (key := spec.model_dump_json()) not in self._refitters:
            self._refitters[key] = Refitter(spec, self.beliefs)
        return self._refitters[key]

    def idle_from(self, spec: PolicySpec) -> float:
        """The τ from which its guard certifies every arm before any data, and so does nothing."""
        if spec.user_class or spec.guard == "printed":
            return math.inf
        return float(self._layout(spec).contrasts.prior.max())

    def _layout(self, spec: PolicySpec) -> _Layout:
        # Stored certificates depend on the policy's options, so their layout is not shared.
        guard = spec.model_dump_json() if _stores_certificates(spec) else spec.guard != "none"
        key = pooling_key(spec), guard
        if key not in self._layouts:
            self._layouts[key] = self._lay_out(spec)
        return self._layouts[key]

    def _lay_out(self, spec: PolicySpec) -> _Layout:
        rows = CellChances(self.beliefs.poolings[pooling_key(spec)])
        if spec.guard == "none":
            return _Layout(build_distributions(rows, group_arms(rows.signature)), no_contrasts())
        if not _stores_certificates(spec):
            options, contrasts, supports = build_contrasts(rows, self.beliefs)
            return _Layout(build_distributions(rows, options), contrasts, supports)
        if spec.is_bayesian:
            statistics = self._refitter(spec).statistics()
        else:
            statistics = build_statistics(self.beliefs, spec)
        options, contrasts = robust_contrasts(rows, self.beliefs, statistics.arm_class)
        statistics = statistics._replace(option_class=statistics.arm_class[options.arm])
        return _Layout(build_distributions(rows, options), contrasts, statistics=statistics)

    def _settings(self, spec: PolicySpec, tau: float, supports: int) -> Settings:
        pooling = self.beliefs.poolings[pooling_key(spec)]
        calibrated = spec.intervals == "calibrated"
        cell_alpha = spec.alpha * (1 - _JOINT_SHARE * spec.joint)
        noise = self.beliefs.poolings["context"].noise if spec.is_linear else pooling.noise
        return Settings(
            index_code=list(INDICES).index(spec.index),
            guard_code=_GUARDS[spec.guard],
            is_uniform=INDICES[spec.index].learns == "nothing",
            needs_intervals=INDICES[spec.index].reads_intervals or spec.guard != "none",
            is_linear=spec.is_linear,
            mixes=spec.guard in ("mixing", "careful"),
            calibrated=calibrated,
            joint=spec.joint and not spec.robust,
            stores_certificates=_stores_certificates(spec),
            binary=self.beliefs.binary,
            uniform_is_safe=self.beliefs.safety.uniform,
            tau=float(tau),
            sigma=float(spec.noise or (noise if calibrated else 1.0)),  # The paper assumes σ = 1.
            log_delta=-math.log(spec.delta) if spec.delta else 0.0,
            cell_level=math.log(pooling.cells.count / cell_alpha),
            joint_level=math.log(supports / (spec.alpha * _JOINT_SHARE)),
            alpha_r=spec.alpha_r,
            alpha_c=spec.alpha_c,
            gamma=spec.gamma,
            lowest=float(self.beliefs.range[0]),
            highest=float(self.beliefs.range[1]),
        )


def copy_of(policy: PolicyState, tau: float) -> PolicyState:
    """Copy a policy so that it learns apart, at `tau`.

    Only a Bayesian policy's fallbacks depend on the τ that it was started at, so start one anew.
    """
    settings = policy.settings._replace(tau=float(tau))
    policy = policy._replace(
        settings=settings, cells=policy.cells.copy(), clock=policy.clock.copy()
    )
    if settings.is_linear:
        policy = policy._replace(ridge=Ridge(*(array.copy() for array in policy.ridge)))
    if settings.stores_certificates:
        statistics = copy_of_statistics(policy.statistics)
        policy = policy._replace(
            statistics=statistics, posterior=copy_of_posterior(policy.posterior)
        )
    return policy


def _scratch(distributions: CellDistributions, contrasts: Contrasts) -> Scratch:
    def longest(start: layout.Index) -> int:
        return int(np.diff(start).max(initial=1))

    options, twins = longest(distributions.tile_first) * layout.LANES, longest(contrasts.twin_start)
    return Scratch(
        available=np.ones(len(distributions.arm_cell), bool),
        cell_index=np.zeros(longest(distributions.reach_start)),
        cell_bonus=np.zeros(longest(distributions.reach_start)),
        option_index=aligned_zeros(options),
        option_bonus=aligned_zeros(options),
        priority=aligned_zeros(options),
        bounds=np.zeros(options, layout.OPTION),
        low=np.zeros(twins),
        high=np.zeros(twins),
    )


def _ridge(space: Space, needed: bool) -> Ridge:
    rows = slice(None if needed else 0)
    profiles, arms = space.profiles[rows], space.arms[rows]
    by_user = _features(space, space.roles.users, profiles)
    by_arm = _features(space, space.roles.arms, arms)
    size = (by_user.shape[1] + by_arm.shape[1]) * needed
    limits.OUTCOMES.check(len(arms) * size**2, "LinUCB")
    return Ridge(
        user_features=by_user,
        arm_features=by_arm,
        group=index_array(space.group),
        inverse=np.tile(np.eye(size), (len(arms), 1, 1)),
        target=np.zeros((len(arms), size)),
        log_det=np.zeros(len(arms)),
        pulls=np.zeros((len(arms) + 1, len(space.groups))),
        rewards=np.zeros((len(arms) + 1, len(space.groups))),
        version=np.zeros(len(arms)),
        known=np.full((len(profiles), len(arms), 3), -1.0),
        vectors=np.zeros((2, size)),
    )


def _features(space: Space, names: Sequence[str], codes: Ints) -> Floats:
    """A numeric variable enters as its number, and any other as an indicator for each level."""
    columns: list[Floats | Bools] = [np.zeros((len(codes), 0))]  # A log may have no arm feature.
    for name, column in zip(names, codes.T, strict=True):
        variable = space.variables[name]
        if variable.numbers:
            columns.append(np.array(variable.numbers)[column, None])
        else:
            columns.append(column[:, None] == np.arange(variable.size))
    return np.ascontiguousarray(np.hstack(columns), np.float64)
