"""Stored blocks of trials: one Parquet file per study, policy and block.

A block carries a digest of all that its numbers depend on. It is reused only while that digest
holds, whichever job made it.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairbandit.bandit.scores import SCORES, Scores
from fairbandit.paths import slug
from fairbandit.support.tabular import write_parquet

_THRESHOLD_AXIS = 1


def block_path(folder: Path, policy: str, trials: range) -> Path:
    return folder / "blocks" / slug(policy) / f"{trials.start:06d}.parquet"


def write_block(path: Path, key: str, thresholds: tuple[float, ...], scores: Scores) -> None:
    """A row per threshold, with each of the block's arrays flattened into a list."""
    columns = {"tau": pa.array(thresholds, pa.float64())}
    for name, array in vars(scores).items():
        flat = np.moveaxis(array, _THRESHOLD_AXIS, 0).ravel()
        columns[name] = pa.FixedSizeListArray.from_arrays(flat, len(flat) // len(thresholds))
    write_parquet(path, [columns], key=key, trials=str(len(scores.final)))


def holds(path: Path, key: str) -> bool:
    try:
        with pa.OSFile(str(path)) as file:
            return bool(pq.read_metadata(file).metadata[b"key"] == key.encode())
    except (OSError, pa.ArrowException, KeyError, TypeError):
        return False


def read_block(path: Path) -> Scores:
    with pa.OSFile(str(path)) as file:
        table = pq.ParquetFile(file).read(use_threads=False)

    def array(name: str, *shape: int) -> np.ndarray:
        flat: np.ndarray = table[name].combine_chunks().flatten().to_numpy()
        return np.moveaxis(flat.reshape(len(table), *shape), 0, _THRESHOLD_AXIS)

    trials = int(table.schema.metadata[b"trials"])
    return Scores(
        array("final", trials, len(SCORES)),
        array("groups", trials, -1, 2),
        array("curve_mean", -1, len(SCORES)),
        array("curve_squares", -1, len(SCORES)),
    )
