"""Keeping the score of one policy in one trial."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Floats, starts
from fairbandit.bandit.audit import Gaps, best_fair
from fairbandit.bandit.environment import Environment
from fairbandit.bandit.kernel.layout import LANES, TOLERANCE, aligned_zeros, index_array
from fairbandit.bandit.kernel.policy_gap import TrueFamilies, policy_gap
from fairbandit.bandit.kernel.scoring import Tally, Truth
from fairbandit.bandit.scores import SCORES, Scores, curve_points


class ScoredRun(NamedTuple):
    """One pass through a trial, scored at some thresholds."""

    curve: Floats  # (points, thresholds, scores)
    groups: Floats  # (groups, 2)
    policy_gap: float


class Scorer:
    """What rounds are scored against, at some thresholds."""

    def __init__(
        self, environment: Environment, gaps: Gaps, thresholds: Sequence[float], rounds: int
    ) -> None:
        self.thresholds, self._groups = len(thresholds), len(environment.space.groups)
        self._points = index_array(curve_points(rounds))
        mean, best = np.ascontiguousarray(environment.mean), environment.mean.max(axis=1)
        limits = np.zeros(-(-len(thresholds) // LANES) * LANES)
        price = np.zeros((len(best), len(limits)))
        for k, tau in enumerate(thresholds):
            limits[k], price[:, k] = tau + TOLERANCE, best - best_fair(mean, gaps.far, tau)
        far, near = np.ascontiguousarray(gaps.far), np.ascontiguousarray(gaps.near)
        group = index_array(environment.space.group)
        self.truth = Truth(group, mean, far, near, best, limits, price.ravel())

    def new_tally(self, guarded: bool) -> Tally:
        size = len(SCORES) * len(self.truth.limits)
        curve, groups = np.zeros((len(self._points), size)), np.zeros((self._groups, 2))
        clock, profiles = np.zeros(2, np.uint32), np.zeros((len(self.truth.best), 2))
        return Tally(guarded, clock, self._points, aligned_zeros(size), curve, groups, profiles)

    def finished(self, tally: Tally, families: TrueFamilies) -> ScoredRun:
        by_score = tally.curve.reshape(len(self._points), len(SCORES), -1)
        curve = by_score[..., : self.thresholds].transpose(0, 2, 1)
        return ScoredRun(curve, tally.groups, policy_gap(families, tally.profiles))


def true_families(environment: Environment, control: int | None) -> TrueFamilies:
    mean, twins = environment.mean, environment.twins
    count, home = len(twins.start) - 1, twins.family[np.arange(len(mean)), environment.space.group]
    member = np.argsort(home, kind="stable")
    return TrueFamilies(
        start=index_array(starts(home, count)),
        member=index_array(member),
        chance=environment.weight[member],
        best=mean.max(axis=1) - (0.0 if control is None else mean[:, control]),
        by_group=np.zeros((twins.family.shape[1], 2)),
        by_family=np.zeros((count, 2)),
    )


def block_scores(by_trial: Sequence[Sequence[ScoredRun]]) -> Scores:
    """One policy's scores, from each trial's runs in the order of their thresholds."""
    curves = np.array([np.concatenate([run.curve for run in runs], axis=1) for runs in by_trial])
    by_tau = [[run for run in runs for _ in range(run.curve.shape[1])] for runs in by_trial]
    groups = np.array([[run.groups for run in runs] for runs in by_tau])
    gaps = np.array([[run.policy_gap for run in runs] for runs in by_tau])
    mean = curves.mean(axis=0)
    return Scores(curves[:, -1], groups, gaps, mean, ((curves - mean) ** 2).sum(axis=0))
