"""Why a gap in outcome arises: parts that sum to it.

For a set of columns V, let θ(V) = E[ E[R | other, V] | own ]: what one's own group would get as the
other, with V as it is. Blocks of columns are added to V in causal order, and each block's part is
the fall in θ when it is added. What is left at the end is the direct part. With two blocks these
are Plečko and Bareinboim's spurious, indirect and direct effects.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairbandit.estimation.aipw import AIPW, GroupMeans, gaps
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.intervals import ALPHA
from fairbandit.estimation.nuisances import UserModels, fit_nuisances
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.gaps import first_group, point
from fairbandit.fairness.result import Part, PartName
from fairbandit.fairness.verdict import Confidence

# These bound the work. In a larger log, a part comes from a random sample of so many values (rows
# × columns), which its interval allows for.
_BLOCK_VALUES, _FEATURE_VALUES, _FEWEST_ROWS = 2 * 10**6, 5 * 10**5, 10_000


def decompose(
    fitted: FittedLog, grouping: int, confidence: Confidence, models: UserModels | None = None
) -> list[Part]:
    """The parts of the gap between each two groups of one attribute, with 95% intervals.

    A single feature's row is the fall in θ when it alone is added to the confounders, or for a
    confounder to nothing. Those rows overlap, and do not sum.
    """
    estimator, data, first = fitted.estimator, fitted.data, first_group(fitted.estimator, grouping)
    taken = data.groupings[grouping].attributes + estimator.held_fixed
    blocks: dict[PartName, Sequence[str]] = {
        "confounders": fitted.confounders,
        "allowed": fitted.allowed,
        "features": [name for name in data.roles.users if name not in taken],
        "allocation": data.roles.arms if estimator.arms > 1 else (),
        "mediators": data.roles.mediators,
    }

    whole = _Counterfactuals(estimator, grouping, len(data), models)
    for_blocks, for_features = (
        _Counterfactuals(estimator, grouping, max(_FEWEST_ROWS, values // len(data.codes)), models)
        for values in (_BLOCK_VALUES, _FEATURE_VALUES)
    )

    def rows(found: Estimate | None, part: PartName, feature: str | None = None) -> Iterator[Part]:
        interval = found and found.interval(confidence.level(ALPHA))
        for own, other in np.argwhere(
            ~np.eye(len(data.groupings[grouping].counts), dtype=bool)
        ).tolist():
            ends = point(interval, (own, other, 0)) if interval else (0.0, 0.0, 0.0)
            yield Part(*ends, first + own, first + other, part, feature)

    held = nothing = frozenset[str]()
    total = gaps(whole.as_other(held))
    parts, direct = [*rows(total, "total")], gaps(whole.as_other(frozenset(estimator.held_fixed)))
    for part, names in blocks.items():
        before, held = held, held | set(names)
        if not names:
            parts += rows(None, part)
        elif part in ("confounders", "allowed"):  # These agree with the verdict's gap exactly.
            parts += rows(whole.fall(before, held), part)
        else:
            parts += rows(found := for_blocks.fall(before, held), part)
            direct = direct - found if for_blocks.is_sample else gaps(for_blocks.as_other(held))
        base = nothing if part == "confounders" else frozenset(fitted.confounders)
        for name in names if part != "allocation" else ():
            if (base, base | {name}) == (before, held):
                parts += [replace(p, feature=name) for p in parts if p.part == part]
            else:
                parts += rows(for_features.fall(base, base | {name}), part, name)
    parts += rows(direct, "direct")
    return sorted(parts, key=lambda part: (part.group, part.other))


class _Counterfactuals:
    """θ for any set of columns, from at most about so many `rows` of a log."""

    def __init__(
        self, estimator: AIPW, grouping: int, rows: int, models: UserModels | None
    ) -> None:
        sample = estimator.data.sample(estimator.data.groupings[grouping].group, rows)
        self.is_sample = sample is not estimator.data
        if self.is_sample:
            plain = fit_nuisances(sample, (), sample.arm, sample.groupings[0].group)
            estimator = AIPW(sample, plain, (), None)
        self._estimator, self._grouping, self._models = estimator, grouping, models
        self._found: dict[frozenset[str], Estimate] = {}

    def fall(self, before: frozenset[str], after: frozenset[str]) -> Estimate:
        return self.as_other(before) - self.as_other(after)

    def as_other(self, held: frozenset[str]) -> Estimate:
        """(own groups, other groups, 1) θ, which is one's own mean on the diagonal."""
        if held not in self._found:
            estimator, at = self._estimator, self._grouping
            if held and held == set(estimator.held_fixed):
                adjustment = estimator.adjustments[at]
            else:
                names = [name for name in estimator.data.codes if name in held]
                adjustment = estimator.adjustment(at, names, self._models, for_arms=False)
            group = estimator.data.groupings[at].group
            self._found[held] = GroupMeans(estimator, group, adjustment).logged()
        return self._found[held]
