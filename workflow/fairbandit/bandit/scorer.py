"""Keeping the score of one policy in one trial."""

from collections.abc import Sequence

import numpy as np

from fairbandit.bandit.audit import Gaps, best_fair
from fairbandit.bandit.environment import Environment
from fairbandit.bandit.kernel.layout import LANES, TOLERANCE, aligned_zeros, index_array
from fairbandit.bandit.kernel.scoring import Tally, Truth
from fairbandit.bandit.scores import SCORES, Scores, curve_points
from fairbandit.support.arrays import Floats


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

    def new_tally(self) -> Tally:
        size = len(SCORES) * len(self.truth.limits)
        curve, groups = np.zeros((len(self._points), size)), np.zeros((self._groups, 2))
        return Tally(np.zeros(2, np.uint32), self._points, aligned_zeros(size), curve, groups)

    def curve(self, tally: Tally) -> Floats:
        """(points, thresholds, scores)"""
        by_score = tally.curve.reshape(len(self._points), len(SCORES), -1)
        return by_score[..., : self.thresholds].transpose(0, 2, 1)


def block_scores(by_trial: Sequence[Sequence[tuple[Scorer, Tally]]]) -> Scores:
    """One policy's scores, from each trial's runs in the order of their thresholds."""
    curves = np.array([np.concatenate([s.curve(t) for s, t in runs], axis=1) for runs in by_trial])
    groups = [[t.groups for s, t in runs for _ in range(s.thresholds)] for runs in by_trial]
    mean = curves.mean(axis=0)
    return Scores(curves[:, -1], np.array(groups), mean, ((curves - mean) ** 2).sum(axis=0))
