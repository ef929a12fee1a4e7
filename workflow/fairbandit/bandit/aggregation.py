"""From blocks of trials to tidy columns, with 95% intervals over the trials."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fairbandit.arrays import Floats, grid, ratio, text_column
from fairbandit.bandit.scores import SCORES, TRIAL_SCORES, Scores, curve_points
from fairbandit.io.results import Columns

_REAL = ("regret", "fair_regret", "mean_reward", "policy_gap")  # The other scores count rounds.


def merged(blocks: Iterable[Scores]) -> Scores:
    """One policy's blocks, in order. Curves are folded in as they come (Chan et al. 1983)."""
    finals, groups, gaps, count = [], [], [], 0
    mean = squares = np.zeros(())
    for block in blocks:
        size, step = len(block.final), block.curve_mean - mean
        mean = mean + step * (size / (count + size))
        squares = squares + block.curve_squares + step**2 * (count * size / (count + size))
        count += size
        finals.append(block.final)
        groups.append(block.groups)
        gaps.append(block.policy_gap)
    final, by_group, gap = map(np.concatenate, (finals, groups, gaps))
    return Scores(final, by_group, gap, mean, squares)


def margin(squares: Floats, count: Floats | int) -> Floats:
    """Half of Student's 95% interval, from summed squared deviations; NaN for one value."""
    freedom = np.asarray(count) - 1
    return np.asarray(
        stdtrit(np.maximum(freedom, 1), 0.975) * np.sqrt(ratio(squares, freedom * count, np.nan))
    )


def with_interval(name: str, mean: Floats, half: Floats) -> Columns:
    return {
        name: mean.ravel(),
        f"{name}_low": (mean - half).ravel(),
        f"{name}_high": (mean + half).ravel(),
    }


def averaged(name: str, values: Floats) -> Columns:
    """The mean over the first axis, where values are not NaN, with its interval."""
    count = np.sum(~np.isnan(values), axis=0)
    mean = ratio(np.nansum(values, axis=0), count, np.nan)
    return with_interval(name, mean, margin(np.nansum((values - mean) ** 2, axis=0), count))


@dataclass(frozen=True)
class PolicyResults:
    policy: str
    scores: Scores
    thresholds: tuple[float, ...]
    groups: tuple[str, ...]
    rounds: int

    def trials(self) -> Columns:
        columns, trial = self._keys(len(self.scores.final))
        columns["trial"] = trial
        for name, values in self.by_trial().items():
            columns[name] = values.T.ravel().astype(float if name in _REAL else np.int64)
        return columns

    def summary(self) -> Columns:
        columns, _ = self._keys(1)
        for name, values in self.by_trial().items():
            # NumPy sums pairwise, and so more exactly, along a contiguous axis.
            columns |= averaged(name, np.asfortranarray(values))
        return columns

    def curves(self) -> Columns:
        points = curve_points(self.rounds)
        columns, point = self._keys(len(points))
        columns["round"] = points[point]
        half = margin(self.scores.curve_squares, len(self.scores.final))
        for i, name in enumerate(SCORES):
            columns |= with_interval(name, self.scores.curve_mean[..., i].T, half[..., i].T)
        return columns

    def by_group(self) -> Columns:
        columns, group = self._keys(len(self.groups))
        columns["group"] = text_column(self.groups, group)
        rounds, reward = np.moveaxis(self.scores.groups, -1, 0)
        return columns | dict(averaged("mean_reward", ratio(reward, rounds, np.nan)))

    def by_trial(self) -> dict[str, Floats]:
        """(trials, thresholds) each"""
        scores = {name: self.scores.final[..., i] for i, name in enumerate(SCORES)}
        scores["mean_reward"] = self.scores.groups[..., 1].sum(axis=-1) / self.rounds
        scores["policy_gap"] = self.scores.policy_gap
        return {name: scores[name] for name in TRIAL_SCORES}

    def _keys(self, each: int) -> tuple[dict[str, object], np.ndarray]:
        """The leading columns for `each` rows per threshold, and each row's place among those."""
        threshold, place = grid([len(self.thresholds), each]).T
        return {
            "policy": text_column([self.policy], 0 * place),
            "tau": np.array(self.thresholds)[threshold],
        }, place
