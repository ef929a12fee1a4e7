"""How many rows a threshold needs: a power calculation for the gaps between groups."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from fairbandit.log_audit.confidence import EACH_SIDE, Confidence
from fairbandit.log_audit.groups import GroupGaps
from fairbandit.log_audit.intervals import normal_quantile

_POWER = 0.9  # The chance that every gap is certified, given the rows said to be needed.
_MOST = 1e13


def rows_to_certify(groupings: Sequence[GroupGaps], confidence: Confidence, tau: float) -> float:
    """About how many rows would do if the gaps are as estimated; infinite if none would."""
    parts = []
    for gaps in groupings:
        # Of a gap and the gap back, which go together, only the one upward counts.
        counted = gaps.required[..., None] & (gaps.error > 0)
        counted &= gaps.bounds.high >= gaps.bounds.high.transpose(1, 0, 2)
        parts.append([x[counted] for x in (gaps.bounds.low, gaps.bounds.high, gaps.error)])
        if gaps.bounds.far[gaps.required].max(initial=0) >= tau:
            return math.inf
    low, high, error = np.concatenate(parts, axis=1)

    def power(rows: float) -> float:
        z = normal_quantile(replace(confidence, rows=int(rows)).level(EACH_SIDE))
        shrunk = error * math.sqrt(confidence.rows / rows)
        passes = ndtr((tau - high) / shrunk - z) + ndtr((tau + low) / shrunk - z) - 1
        return float(np.prod(np.maximum(passes, 0)))

    fewest, most = 1.05 * confidence.rows, _MOST
    while most > 1.01 * fewest:
        middle = math.sqrt(fewest * most)
        fewest, most = (fewest, middle) if power(middle) >= _POWER else (middle, most)
    return most if most < _MOST else math.inf
