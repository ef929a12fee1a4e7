"""Why a gap in outcome arises: parts that sum to it.

For a set of columns V, let θ(V) = E[ E[R | other, V] | own ]: what one's own group would get as the
other, with V as it is. Blocks of columns are added to V in causal order, and each block's part is
the fall in θ when it is added. What is left at the end is the direct part. With two blocks these
are Plečko and Bareinboim's spurious, indirect and direct effects.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from fairbandit.estimation.aipw import GroupMeans, gaps
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA
from fairbandit.estimation.nuisances import UserModels
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import first_group, point
from fairbandit.fairness.result import Part, PartName
from fairbandit.fairness.verdict import Confidence


def decompose(
    fitted: FittedLog, grouping: int, confidence: Confidence, models: UserModels | None = None
) -> list[Part]:
    """The parts of the gap between each two groups of one attribute, with 95% intervals.

    A single feature's row is the fall in θ when it alone is added to the confounders, or for a
    confounder to nothing. Those rows overlap, and do not sum.
    """
    estimator, data, first = fitted.estimator, fitted.data, first_group(fitted.estimator, grouping)
    group, taken = data.groupings[grouping].group, data.groupings[grouping].attributes
    taken += estimator.held_fixed
    blocks: dict[PartName, Sequence[str]] = {
        "confounders": fitted.confounders,
        "allowed": fitted.allowed,
        "features": [name for name in data.roles.users if name not in taken],
        "allocation": data.roles.arms if estimator.arms > 1 else (),
        "mediators": data.roles.mediators,
    }

    @cache
    def as_other(held: frozenset[str]) -> Estimate:
        """(own groups, other groups, 1) θ, which is one's own mean on the diagonal."""
        if held and held == set(estimator.held_fixed):
            return estimator.by_group(grouping).logged()
        names = [name for name in data.codes if name in held]
        adjustment = estimator.adjustment(grouping, names, models, for_arms=False)
        return GroupMeans(estimator, group, adjustment).logged()

    def rows(found: Estimate | None, part: PartName, feature: str | None = None) -> Iterator[Part]:
        interval = found and found.interval(confidence.level(ALPHA))
        for own, other in np.argwhere(~np.eye(group.max() + 1, dtype=bool)).tolist():
            ends = point(interval, (own, other, 0)) if interval else (0.0, 0.0, 0.0)
            yield Part(*ends, first + own, first + other, part, feature)

    held = nothing = frozenset[str]()
    parts = [*rows(gaps(as_other(held)), "total")]
    for part, names in blocks.items():
        before, held = held, held | set(names)
        parts += rows(as_other(before) - as_other(held) if names else None, part)
        base = nothing if part == "confounders" else frozenset(fitted.confounders)
        for name in names if part != "allocation" else ():
            parts += rows(as_other(base) - as_other(base | {name}), part, name)
    parts += rows(gaps(as_other(held)), "direct")
    return sorted(parts, key=lambda part: (part.group, part.other))
