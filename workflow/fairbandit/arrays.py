"""Array types, and grouping of rows of small integer codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]


def is_rate(values: Floats) -> bool:
    """Whether all but the blanks are 0 or 1."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def ravel(codes: Ints, sizes: Sequence[int]) -> Ints:
    """The position of each row of `codes` (rows, variables) in a C-ordered table of `sizes`."""
    flat = np.zeros(len(codes), np.int64)
    for column, size in zip(codes.T, sizes, strict=True):
        flat *= size
        flat += column
    return flat


def grid(sizes: Sequence[int]) -> Ints:
    """Every combination of codes, (combinations, variables), in the order of `ravel`."""
    rest = np.arange(int(np.prod(sizes, dtype=np.int64)))
    codes = np.empty((len(rest), len(sizes)), np.int64)
    for axis in reversed(range(len(sizes))):
        rest, codes[:, axis] = np.divmod(rest, sizes[axis])
    return codes


def distinct(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct rows of non-negative `codes`, sorted, and which of them each row is."""
    which = combined(list(codes.T), len(codes))
    example = np.zeros(which.max(initial=-1) + 1, np.int64)
    example[which] = np.arange(len(codes))
    return codes[example].astype(np.int64), which


def combined(columns: Sequence[Ints], rows: int) -> Ints:
    """(rows,) the rank of each row's combination of codes. Without columns, all are 0."""
    which: Ints = np.zeros(rows, np.int64)
    count = 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if count * size > 2**24:
            which, count = _renumber(which, count)
        which, count = which * size + column, count * size
    return _renumber(which, count)[0]


def scrambled(numbers: Ints) -> Floats:
    """For each whole number, a fixed one from 0 to 1 that looks random (SplitMix64)."""
    state = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(multiplier)
    return np.asarray((state >> np.uint64(11)) / 2**53)


def centred(values: Floats, cell: Ints) -> Floats:
    """`values` less the mean of their cell. A missing value becomes 0."""
    known, cells = ~np.isnan(values), int(cell.max()) + 1
    values = np.where(known, values, 0.0)
    mean = ratio(total(cell, values, cells), total(cell, known, cells))
    return np.asarray(known * (values - mean[cell]))


def _renumber(keys: Ints, bound: int) -> tuple[Ints, int]:
    """Ranks of `keys`, all below `bound`; without a sort when a look-up table is small."""
    if bound > max(2**16, 4 * len(keys)):
        values, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(values)
    present = np.zeros(bound, bool)
    present[keys] = True
    return (np.cumsum(present) - 1)[keys], int(present.sum())


def total(which: Ints, values: Floats | Ints | Bools, size: int) -> Floats:
    """The sum of `values` in each of `size` groups."""
    return np.bincount(which, values, size).astype(np.float64, copy=False)


def ratio(top: Any, bottom: Any, empty: float = 0.0) -> Floats:
    """`top / bottom`, and `empty` where `bottom` is 0."""
    top, bottom = np.asarray(top, float), np.asarray(bottom, float)
    result = np.full(np.broadcast(top, bottom).shape, empty, float)
    np.divide(top, bottom, out=result, where=bottom != 0)
    return result


def starts(which: Ints, size: int) -> Ints:
    """(size + 1,) where each group's run begins, once items are sorted by `which`."""
    return np.concatenate([[0], np.cumsum(np.bincount(which, minlength=size))])


def runs(start: Ints, chosen: Ints) -> tuple[Ints, Ints]:
    """The items of the `chosen` runs: for each, its place in `chosen`, and its position."""
    lengths = start[chosen + 1] - start[chosen]
    owner = np.repeat(np.arange(len(chosen)), lengths)
    return owner, np.arange(len(owner)) + (start[chosen] - np.cumsum(lengths) + lengths)[owner]


def text_column(labels: Sequence[str], codes: Any) -> Any:
    """An Arrow array with the label of each of `codes`, for a table of results."""
    import pyarrow as pa

    return pa.array(labels, pa.string()).take(codes)
