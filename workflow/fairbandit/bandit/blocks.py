"""Blocks of trials as a table, with a row per variant, policy, threshold and trial.

Besides the scores, a row has each group's `rounds` and summed `reward`. A block's curves are kept
as moments over its trials, in the rows of its first trial.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fairbandit.arrays import Floats, grid, text_column
from fairbandit.bandit.scores import SCORES, Scores
from fairbandit.io.results import Columns


def block_rows(
    variant: str, policy: str, thresholds: tuple[float, ...], trials: range, scores: Scores
) -> Columns:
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


def stored_blocks(table: Any) -> Iterator[tuple[str, str, Scores]]:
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


def _lists(values: Floats, filled: Any) -> Any:
    """`values`, shared out evenly among the rows that are `filled`."""
    ends = np.cumsum(filled) * (values.size // filled.sum())
    return pa.ListArray.from_arrays(np.concatenate([[0], ends]).astype(np.int32), values.ravel())


def _flat(column: Any) -> Floats:
    return np.asarray(column.combine_chunks().flatten().to_numpy())
