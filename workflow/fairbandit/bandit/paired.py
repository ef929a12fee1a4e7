"""Policies compared in pairs.

Every policy meets the same users and noise in a trial, so the luck of a trial largely cancels in
the difference of two scores. Comparing two separate intervals would hide many a clear lead.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations, product
from typing import Any

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.aggregation import averaged

PAIRED = ("policy", "other", "tau", "score", "difference", "difference_low", "difference_high")


def paired_rows(
    scores: Mapping[str, Mapping[str, Floats]], thresholds: Sequence[float]
) -> Iterator[dict[str, Any]]:
    """`policy` minus `other`, in both orders, with Student's 95% interval.

    `scores[policy][score]` is (trials, thresholds), or has a row for each random model.
    """
    stacked = {name: np.stack(list(own.values()), axis=-1) for name, own in scores.items()}
    for policy, other in permutations(scores, 2):
        interval = averaged("difference", stacked[policy] - stacked[other])
        numbers = zip(*(column.tolist() for column in interval.values()), strict=True)
        for key, values in zip(product(thresholds, scores[policy]), numbers, strict=True):
            yield dict(zip(PAIRED, (policy, other, *key, *values), strict=True))
