"""The mean score of each group under each arm, and its mean reward as logged.

Each is a sum of weighted means. With f the model of the reward and w the inverse propensity, a
group's mean under an arm is

    mean of f over the group + w-weighted mean of (R − f) over those who got the arm.

To hold the features `ahead` fixed at those of a *target* group, each row is also weighted to be
like the target's, and what those features predict is taken from the target's own rows instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from fairbandit.arrays import Floats, Ints, ratio, total
from fairbandit.log_audit.estimates import Contrast, Means
from fairbandit.log_audit.intervals import Span
from fairbandit.log_audit.ledger import LogLedger
from fairbandit.log_audit.scores import Holding, LogScores, Prediction

LOGGED = -1  # The column after the arms': whichever arm was logged.
_MOST_ERRORS, _FEWEST_BUNDLES = 2**21, 100
Rows = Ints | slice


@dataclass(frozen=True)
class Outcomes:
    """Axes: (parts, target groups or 1, groups, arms + 1)."""

    reward: Contrast
    binding: Contrast  # What τ applies to: the reward, or its uplift over the control.


def outcomes(
    scores: LogScores, grouping: int, rows: Rows = slice(None), part: Ints | None = None
) -> Outcomes:
    """Among `rows`, in each `part` of them."""
    log, (low, high), control = scores.ledger.log, scores.span, scores.control
    table = _Table(scores, grouping, rows, part)
    reward, arm = log.reward[rows], log.arm[rows]
    blank = np.isnan(reward)

    def contrasts(treated: Floats | float, untreated: Floats | float) -> tuple[Contrast, Contrast]:
        """With blanks filled in. A control row counts against the uplift, so it has its own."""
        means = table.means(np.where(blank, np.where(arm == control, untreated, treated), reward))
        level = Contrast(((1, means),), scores.span)
        return level, level if control is None else level - level[:, :, :, [control]]

    if not blank.any():
        return Outcomes(*contrasts(0.0, 0.0))
    likely = np.clip(scores.expected(log.arm)[rows], low, high)
    level, binding = contrasts(likely, likely)
    ends = contrasts(low, low)[0], contrasts(high, high)[0]
    level = Contrast(level.terms, level.span, ends)
    if control is None:
        return Outcomes(level, level)
    ends = contrasts(low, high)[1], contrasts(high, low)[1]
    return Outcomes(level, Contrast(binding.terms, binding.span, ends))


def own_of(found: Contrast) -> Contrast:
    """(parts, groups, arms + 1) each group as itself."""
    targets, groups = found.value.shape[1:3]
    return found[:, np.arange(groups) % targets, np.arange(groups)]


def gaps_in(found: Contrast) -> Contrast:
    """(parts, groups, other groups, arms + 1) other minus own."""
    return found - own_of(found)[:, :, None]


class Bundles:
    """Weighted means by cell, with what each bundle of rows adds to their errors."""

    def __init__(self, ledger: LogLedger, rows: Rows, cells: int) -> None:
        self.count = min(ledger.units, max(_FEWEST_BUNDLES, _MOST_ERRORS // cells))
        self.bundle = ledger.unit[rows] % self.count
        self.clustered, self.merged = ledger.clustered, self.count < ledger.units

    def means(
        self, cell: Ints, cells: int, values: Floats, weight: Floats, among: Rows = slice(None)
    ) -> Means:
        """The rows given are those `among` the bundles' own."""
        share = weight * ratio(1.0, total(cell, weight, cells))[cell]
        mean = total(cell, share * values, cells)
        error, key = share * (values - mean[cell]), cell * self.count + self.bundle[among]
        errors = total(key, error, cells * self.count).reshape(cells, -1)
        size, unclustered = ratio(1.0, total(cell, share**2, cells)), np.ones(cells)
        clusters = np.full(cells, self.count if self.merged else np.inf)
        if self.clustered:
            shares = total(key, share, cells * self.count).reshape(cells, -1)
            clusters = ratio(1.0, (shares**2).sum(axis=1))
            # A cluster pulls the mean toward itself, which hides part of its error.
            errors /= np.sqrt(np.maximum(1 - shares, 1e-6))
            by_rows, by_clusters = total(cell, error**2, cells), (errors**2).sum(axis=1)
            unclustered = np.minimum(1, ratio(by_rows, by_clusters, empty=1.0))
            # Rows that are all alike do not show how far their clusters go together.
            alike = by_rows <= 1e-24 * ratio(mean**2, size)
            unclustered[alike] = 1.0
            size = np.where(alike, clusters, np.maximum(clusters, size * unclustered))
        return Means(mean, errors, size, clusters, unclustered, np.zeros(cells), np.zeros(cells))


def bounded(means: Means, span: Span) -> Means:
    """A mean of no rows, or of a single cluster, can be anything."""
    value = np.where(means.size > 0, np.clip(means.value, *span), np.mean(span))
    blind = (means.size == 0) | (means.clusters < 1 + 1e-6)
    below, above = value - span[0], span[1] - value
    return Means(
        value,
        means.errors * ~blind[..., None],
        means.size,
        means.clusters,
        means.unclustered,
        np.where(blind, below, np.minimum(below, means.blind_below)),
        np.where(blind, above, np.minimum(above, means.blind_above)),
    )


class _Table:
    def __init__(self, scores: LogScores, grouping: int, rows: Rows, part: Ints | None) -> None:
        found = scores.ledger.groupings[grouping]
        self.scores, self.rows, self.all_groups = scores, rows, found.group
        self.holding = scores.holdings[grouping] if scores.holdings else None
        self.group, self.arm = found.group[rows], scores.ledger.log.arm[rows]
        self.part = np.zeros(len(self.arm), np.int8) if part is None else part
        self.shape = int(self.part.max(initial=0)) + 1, len(found.counts), scores.arms + 1
        self.home = self.part.astype(np.int64) * self.shape[1] + self.group
        self.homes = self.shape[0] * self.shape[1]
        self.targets = range(self.shape[1] if self.holding else 1)
        self.bundles = Bundles(scores.ledger, rows, int(np.prod(self.shape)) * len(self.targets))

    def means(self, reward: Floats) -> Means:
        by_target = [self._for_target(reward, target) for target in self.targets]
        stacked = (np.stack([getattr(m, f.name) for m in by_target], 1) for f in fields(Means))
        return bounded(Means(*stacked), self.scores.span)

    def _for_target(self, reward: Floats, target: int) -> Means:
        scores, (parts, groups, columns) = self.scores, self.shape
        like = np.ones(len(reward))
        if self.holding:
            like = self.holding.weight(self.all_groups, target)[self.rows]
        left = reward - scores.model.of(self.arm, self.rows) if scores.model else reward
        cell, weight = self.home * scores.arms + self.arm, like * scores.weight[self.rows]
        by_arm = self.bundles.means(cell, self.homes * scores.arms, left, weight)
        logged = self.bundles.means(self.home, self.homes, reward, like)
        means = Means(
            *(
                np.concatenate(
                    [each.reshape(parts, groups, -1, *each.shape[1:]) for each in pair], axis=2
                )
                for pair in zip(vars(by_arm).values(), vars(logged).values(), strict=True)
            )
        )
        for arms in self._sharing_a_model():
            self._add_model(means, arms, like)
        if holding := self.holding:
            for arm, predicted in enumerate(holding.by_arm):
                self._hold(means, slice(arm, arm + 1), holding, predicted, like, target)
            rest = slice(len(holding.by_arm), columns)
            self._hold(means, rest, holding, holding.logged, like, target)
        return means

    def _sharing_a_model(self) -> Sequence[slice]:
        model, arms = self.scores.model, self.scores.arms
        if model is None or model.values.shape[1] == 1:
            return [slice(0, arms)]
        return [slice(arm, arm + 1) for arm in range(arms)]

    def _add_model(self, means: Means, arms: slice, like: Floats) -> None:
        """Adds the mean of f; and for users whose kind never got the arm, all that it could be."""
        scores, shape = self.scores, (*self.shape[:2], -1)
        fitted = scores.model.of(arms.start, self.rows) if scores.model else None
        if (untried := scores.chances.untried[:, arms]).any():
            from scipy.sparse import csr_array

            share = like * ratio(1.0, total(self.home, like, self.homes))[self.home]
            at, size = (self.home, scores.chances.kind[self.rows]), (self.homes, len(untried))
            blind = (csr_array((share, at), size) @ (1.0 * untried)).reshape(shape)
            guess = blind * means.value[..., arms]
            if fitted is not None:
                guess += (csr_array((share * fitted, at), size) @ (1.0 * untried)).reshape(shape)
            means.blind_below[..., arms] += np.maximum(0, guess - blind * scores.span[0])
            means.blind_above[..., arms] += np.maximum(0, blind * scores.span[1] - guess)
        if fitted is not None:
            self._add(means, arms, 1, self.bundles.means(self.home, self.homes, fitted, like))

    def _hold(
        self,
        means: Means,
        arms: slice,
        holding: Holding,
        predicted: Prediction,
        like: Floats,
        target: int,
    ) -> None:
        (parts, groups, _), (low, high) = self.shape, self.scores.span
        as_is = predicted.of(self.group, self.rows)
        self._add(means, arms, -1, self.bundles.means(self.home, self.homes, as_is, like))
        own = np.flatnonzero(self.group == target)
        rows = own if isinstance(self.rows, slice) else self.rows[own]
        part, ones = self.part[own].astype(np.int64), np.ones(len(own))
        users = total(part, ones, parts)[:, None]
        for other in range(groups):
            as_other, at = predicted.of(other, rows), (slice(None), other, arms)
            # Users with no counterpart in the other group could get any reward there.
            alone = holding.chances.untried[holding.chances.kind[rows], other] & (other != target)
            share = ratio(total(part, alone, parts)[:, None], users)
            guess = share * means.value[at]
            guess += ratio(total(part, alone * as_other, parts)[:, None], users)
            means.blind_below[at] += np.maximum(0, guess - share * low)
            means.blind_above[at] += np.maximum(0, share * high - guess)
            found = self.bundles.means(part, parts, as_other, ones, own)
            means.value[at] += found.value[:, None]
            means.errors[at] += found.errors[:, None]
        means.size[users[:, 0] == 0] = 0

    def _add(self, means: Means, arms: slice, sign: int, found: Means) -> None:
        means.value[:, :, arms] += sign * found.value.reshape(*self.shape[:2], 1)
        means.errors[:, :, arms] += sign * found.errors.reshape(*self.shape[:2], 1, -1)
