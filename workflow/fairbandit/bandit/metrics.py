"""The scores of trials, their intervals, and their tables. `docs/method.md` defines each score.

Trials are simulated and stored in blocks. `block_rows` and `stored_blocks` write and read those,
`merged` joins them, and `PolicyResults` gives the tidy columns of the result files.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from fairbandit.arrays import Bools, Floats, Ints, grid, ratio, text_column
from fairbandit.io.results import Columns

SCORES = (  # Sums over rounds.
    "regret",
    "fair_regret",
    "unfair",
    "unfair_certain",
    "unfair_arm",
    "fallbacks",
    "realised_gap",
    "false_certificates",
)
TRIAL_SCORES = (*SCORES[:-1], "mean_reward", "false_certificates", "policy_gap")  # As columns.
CURVE_POINTS = 50
_REAL = ("regret", "fair_regret", "mean_reward", "policy_gap")  # The other scores count rounds.
PAIRED = ("policy", "other", "tau", "score", "difference", "difference_low", "difference_high")


@dataclass(frozen=True)
class Scores:
    """One policy's results. Curves are kept as moments, so more trials do not enlarge them."""

    final: Floats  # (trials, thresholds, scores)
    groups: Floats  # (trials, thresholds, groups, 2) rounds, and the sum of their true means
    policy_gap: Floats  # (trials, thresholds)
    curve_mean: Floats  # (points, thresholds, scores) over the trials
    curve_squares: Floats  # Their summed squared deviations from that mean.


def curve_points(rounds: int) -> Ints:
    """Return the rounds after which a curve has a point."""
    return np.unique(-(-np.arange(1, CURVE_POINTS + 1) * rounds // CURVE_POINTS))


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
    """Return the columns `name`, `name_low` and `name_high`."""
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
    """One policy's scores over all trials, as the columns of each result file."""

    policy: str
    scores: Scores
    thresholds: tuple[float, ...]
    groups: tuple[str, ...]
    rounds: int

    def trials(self) -> Columns:
        """Return a row for each threshold and trial."""
        columns, trial = self._keys(len(self.scores.final))
        columns["trial"] = trial
        for name, values in self.by_trial().items():
            columns[name] = values.T.ravel().astype(float if name in _REAL else np.int64)
        return columns

    def summary(self) -> Columns:
        """Return each score's mean and interval, at each threshold."""
        columns, _ = self._keys(1)
        for name, values in self.by_trial().items():
            # NumPy sums pairwise, and so more exactly, along a contiguous axis.
            columns |= averaged(name, np.asfortranarray(values))
        return columns

    def curves(self) -> Columns:
        """Return the scores as they grow over the rounds."""
        points = curve_points(self.rounds)
        columns, point = self._keys(len(points))
        columns["round"] = points[point]
        half = margin(self.scores.curve_squares, len(self.scores.final))
        for i, name in enumerate(SCORES):
            columns |= with_interval(name, self.scores.curve_mean[..., i].T, half[..., i].T)
        return columns

    def by_group(self) -> Columns:
        """Return each group's mean reward."""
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


def paired_rows(
    scores: Mapping[str, Mapping[str, Floats]], thresholds: Sequence[float]
) -> Iterator[dict[str, object]]:
    """Compare `policy` with `other` in pairs of trials, with Student's 95% interval.

    Every policy meets the same users and noise in a trial, so the trial's noise largely cancels in
    the difference of two scores. Two separate intervals would hide many a clear lead.
    `scores[policy][score]` is (trials, thresholds), or has a row for each random model.
    """
    stacked = {name: np.stack(list(own.values()), axis=-1) for name, own in scores.items()}
    for policy, other in permutations(scores, 2):
        interval = averaged("difference", stacked[policy] - stacked[other])
        numbers = zip(*(column.tolist() for column in interval.values()), strict=True)
        for key, values in zip(product(thresholds, scores[policy]), numbers, strict=True):
            yield dict(zip(PAIRED, (policy, other, *key, *values), strict=True))


def block_rows(
    variant: str, policy: str, thresholds: tuple[float, ...], trials: range, scores: Scores
) -> Columns:
    """Lay out a block as a table, with a row for each threshold and trial.

    Besides the scores, a row has each group's `rounds` and summed `reward`. The block's curves are
    kept as moments over its trials, in the rows of its first trial.
    """
    trial, threshold = grid([len(trials), len(thresholds)]).T
    columns = {
        "variant": text_column([variant], 0 * trial),
        "policy": text_column([policy], 0 * trial),
        "tau": np.array(thresholds, float)[threshold],
        "trial": trial + trials.start,
    }
    columns |= {name: scores.final[..., i].ravel() for i, name in enumerate(SCORES)}
    columns["policy_gap"] = scores.policy_gap.ravel()
    for i, name in enumerate(("group_rounds", "group_reward")):
        columns[name] = _lists(scores.groups[..., i], trial >= 0)
    for name in ("curve_mean", "curve_squares"):
        columns[name] = _lists(getattr(scores, name).swapaxes(0, 1), trial == 0)
    return columns


def stored_blocks(table: pa.Table) -> Iterator[tuple[str, str, Scores]]:
    """Each block in a table of `block_rows`, with its variant and policy."""
    has_curve = np.diff(table["curve_mean"].combine_chunks().offsets.to_numpy()) > 0
    tau = table["tau"].to_numpy()
    starts = np.flatnonzero(has_curve & (np.diff(tau, prepend=np.inf) <= 0))
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=True):
        block, thresholds = table.slice(start, stop - start), int(has_curve[start:stop].sum())
        shape = len(block) // thresholds, thresholds, -1
        final = np.stack([block[name].to_numpy() for name in SCORES], axis=-1).reshape(shape)
        groups = [_flat(block[name]).reshape(shape) for name in ("group_rounds", "group_reward")]
        mean, squares = (
            _flat(block[name]).reshape(thresholds, -1, len(SCORES)).swapaxes(0, 1)
            for name in ("curve_mean", "curve_squares")
        )
        gap = block["policy_gap"].to_numpy().reshape(shape[:2])
        scores = Scores(final, np.stack(groups, axis=-1), gap, mean, squares)
        yield block["variant"][0].as_py(), block["policy"][0].as_py(), scores


def _lists(values: Floats, filled: Bools) -> pa.ListArray:
    """`values`, shared out evenly among the rows that are `filled`."""
    ends = np.cumsum(filled) * (values.size // filled.sum())
    return pa.ListArray.from_arrays(np.concatenate([[0], ends]).astype(np.int32), values.ravel())


def _flat(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.combine_chunks().flatten().to_numpy())
