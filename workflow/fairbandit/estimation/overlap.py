"""Overlap (positivity): finding the users who had next to no chance of a treatment.

Nothing in a log says what such users would have got from it, so their reward under it gets
worst-case bounds. The treatment is an arm or, when features are held fixed, a group.

They are found by a scan for empty regions. A *region* is up to three conditions on the features: a
range of a number, or a set of labels. Its score is the log-likelihood ratio of the treatment being
nearly absent there, against its being as common as it is just outside the region. So the thin tail
of an ordinary propensity does not count: that is only a large weight. A region counts if its score
exceeds the logarithm of the number of regions like it over a level, so by Markov's inequality a log
with overlap has one about that rarely.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats, Ints, distinct, ratio, total
from fairbandit.data.binning import bin_by, quantile_cuts
from fairbandit.data.features import Covariate
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.independence import LEVEL, design_effect, intraclass_correlation
from fairbandit.estimation.intervals import ALPHA, normal_quantile
from fairbandit.estimation.learners import Matrix
from fairbandit.io.table import narrow

# "Next to no chance" is under this part of the treatment's usual share. A region's score is
# positive below that rate if the likelihood ratio takes it for exp(−1 / RARE) of the usual one.
RARE = 0.05
_ABSENT = float(np.exp(-1 / RARE))
# The chance outside a region counts as at least this part of the usual share, so a large empty
# region counts even at the end of a steep trend. It lies above RARE, so that its score is positive.
_FLOOR = 2 * RARE
_ENOUGH = 20  # Treated rows, from which their estimated weights can be trusted to stand for others.
# These steer and bound the search, and no error rate rests on them. It first looks for a mild
# deficit, since one condition of several shows only as that, and then for ever emptier regions.
_DEFICITS = (0.75, 0.5, 0.25, 0.05, _ABSENT)
_BINS, _CONDITIONS, _STARTS, _MOST_REGIONS, _MOST_VALUES = 256, 3, 3, 12, 3 * 10**6
_LEADING = 100 * _BINS  # Rows from which bins and lines are taken.

Region = dict[int, Bools]  # For each axis that it names, the bins that are inside.


@dataclass(frozen=True)
class Overlap:
    """The treatments that each user had next to no chance of, alike within a stratum."""

    stratum: Ints  # (rows,)
    lacking: Bools  # (strata, treatments)

    @classmethod
    def of(cls, lacking: Bools) -> "Overlap":
        """From a mask of shape (rows, treatments)."""
        patterns, stratum = distinct(lacking.view(np.int8))
        return cls(narrow(stratum, len(patterns)), patterns > 0)

    def lacks(self, treatment: Ints | int, rows: Ints | slice = slice(None)) -> Bools:
        """(rows,) whether each user lacks overlap for `treatment`, which may differ by row."""
        return np.asarray(self.lacking[self.stratum[rows], treatment])

    @property
    def shares(self) -> Floats:
        """(treatments,) the share of users who lack overlap for each."""
        users = np.bincount(self.stratum, minlength=len(self.lacking))
        return np.asarray(users @ self.lacking / users.sum())


def find_overlap(
    data: LoggedData,
    covariates: Sequence[Covariate],
    treatment: Ints,
    block: Ints,
    estimated: Matrix,
    logged: Floats | None,
) -> Overlap:
    """Scan each block of rows for each treatment.

    `estimated` has every treatment's propensity, and `logged` that of the one that each row got.
    """
    lacking = np.zeros(estimated.shape, bool)
    scans = (int(block.max()) + 1) * estimated.shape[1]
    correlation = intraclass_correlation(data, treatment)
    for each in np.flatnonzero(np.bincount(block)):
        members = np.flatnonzero(block == each)
        rows = members[: _MOST_VALUES // (len(covariates) + 2)]
        shares = np.bincount(treatment[members], minlength=estimated.shape[1]) / len(members)
        axes = [axis for covariate in covariates for axis in _axes(covariate, rows)]
        own = (
            estimated[members, treatment[members]].astype(float)
            if logged is None
            else logged[members]
        )
        for at, share in enumerate(shares):
            got, found = treatment[members] == at, np.full(len(members), share == 0)
            if axes and 0 < share < 1:
                # A rule that is no box, such as a cut on a sum, shows in a model's prediction.
                indices: list[Floats | Matrix] = [
                    estimated[:, at],
                    *_linear_index(covariates, rows, got[: len(rows)]),
                ]
                scan = _Scan(
                    data, rows, axes, [_ordered(each, rows) for each in indices], got[: len(rows)]
                )
                for core, inside in scan.regions(members, np.log(scans / LEVEL), correlation):
                    fewest = _ENOUGH if logged is None else 1
                    found |= inside & (not _is_represented(got[core], own[core], fewest))
            if logged is not None and 0 < share < 1:
                found |= _ruled_out(got, own, found, estimated.shape[1], scans)
            lacking[members, at] = found
    return Overlap.of(lacking)


def _linear_index(covariates: Sequence[Covariate], rows: Ints, got: Bools) -> Iterator[Floats]:
    """A least-squares line through the few numbers that are most clearly tied to the treatment."""
    numbers, leading = [c.amounts for c in covariates if c.amounts is not None], slice(_LEADING)
    if len(numbers) < 2:
        return
    x = np.array([each[rows[leading]] for each in numbers]).T
    centre = np.nanmean(np.where(np.isnan(x).all(axis=0), 0, x), axis=0)
    x, y = np.nan_to_num(x - centre), got[leading] - got[leading].mean()
    scale = abs(x).max(axis=0)
    x = ratio(x, scale)
    errors = ratio(abs(y @ x), np.linalg.norm(x, axis=0) * y.std())
    chosen = np.argsort(-errors, kind="stable")[:_CONDITIONS]
    if len(chosen := chosen[errors[chosen] > normal_quantile(LEVEL)]) > 1:
        slopes = np.linalg.lstsq(x[:, chosen], y)[0] / scale[chosen]
        terms = (np.nan_to_num(numbers[at] - centre[at]) for at in chosen)
        yield np.asarray(sum(slope * term for slope, term in zip(slopes, terms, strict=True)))


def _is_represented(got: Bools, propensity: Floats, fewest: int) -> bool:
    """Whether the treated rows, weighted, stand for at least half of these users."""
    return bool(got.sum() >= fewest and ratio(1.0, propensity[got]).sum() >= len(got) / 2)


def _ruled_out(got: Bools, logged: Floats, known: Bools, treatments: int, scans: int) -> Bools:
    """The users whom the logged propensities themselves leave out, whatever their features.

    A row's other arms had at most the chance that its own arm leaves. With more than two arms that
    bound can be loose, and then only the weights show that users are missing: the treated rows
    stand for too few. Those who were surest of another arm are taken to be the missing ones.
    """
    share = got.mean()
    found = np.where(got, logged, 1 - logged) <= RARE * share
    if found.sum() * _FLOOR * share < -np.log(ALPHA) or _is_represented(
        got[found], logged[found], 1
    ):
        found[:] = False
    users = ~(known | found)
    weight = 1 / logged[got & users]
    if (
        treatments > 2
        and len(weight) >= _ENOUGH
        and len(np.unique(logged[users & ~got].round(6))) > 1
    ):
        missing = users.sum() - weight.sum()
        variance = weight @ (weight - 1) * users.sum() / weight.sum()
        # A larger shortfall is for the check of the propensity column to explain.
        if normal_quantile(2 * ALPHA / scans) * np.sqrt(variance + 1) < missing < users.sum() / 4:
            others = np.flatnonzero(users & ~got)
            found[others[np.argsort(-logged[others], kind="stable")[: round(missing)]]] = True
    return np.asarray(found)


@dataclass(frozen=True)
class _Axis:
    """One way to read a covariate: as ordered bins between `cuts`, or as labels."""

    column: NDArray[Any]  # (all rows,)
    searched: Ints  # (searched rows,) their bins
    cuts: Floats | None
    bins: int
    is_rounded: bool = False  # Whether a bin holds several values, so that a rule may cut it.

    def codes(self, rows: Ints) -> Ints:
        values = self.column[rows]
        return values if self.cuts is None else bin_by(values, self.cuts)

    def best(self, scores: Floats) -> tuple[Bools, float]:
        """The bins with the highest total score, and the log of how many such sets there are."""
        if self.cuts is None:
            cost = np.log(self.bins)
            # A set is named by the labels in it, or by those not in it.
            few, most = scores > cost, scores > -cost
            named = (few, cost * few.sum()), (most, cost * (~most).sum())
            return max(named, key=lambda each: scores[each[0]].sum() - each[1])
        sums = np.append(0, scores.cumsum())
        end = int((sums - np.minimum.accumulate(sums)).argmax())
        start, bins = int(sums[: end + 1].argmin()), np.arange(self.bins)
        if not scores[end:].any():
            end = self.bins
        ends = (start > 0) + (end < self.bins - 1)
        return (start <= bins) & (bins < end), float(np.log(self.bins) * max(1, ends))

    def surroundings(self, inside: Bools) -> Bools:
        """The other labels, or as many bins again at either side."""
        if self.cuts is None or not inside[:-1].any():
            return ~inside
        first, last = np.flatnonzero(inside)[[0, -1]]
        bins, width = np.arange(self.bins), last - first + 1
        return np.asarray((first - width <= bins) & (bins <= last + width) & ~inside)

    def widened(self, inside: Bools) -> Bools:
        """With the bins at either edge, in which the rule's own cut lies."""
        if not self.is_rounded:
            return inside
        wider = inside.copy()
        wider[:-1] = np.convolve(inside[:-1], [1, 1, 1])[1:-1] > 0
        return wider


def _axes(covariate: Covariate, rows: Ints) -> Iterator[_Axis]:
    if covariate.amounts is not None:
        yield _ordered(covariate.amounts, rows)
    if (labels := covariate.codes if covariate.amounts is None else covariate.values) is not None:
        yield _Axis(labels, labels[rows], None, int(labels.max()) + 1)


def _ordered(numbers: Floats | Matrix, rows: Ints) -> _Axis:
    sample = numbers[rows].astype(np.float64)
    leading = sample[:_LEADING]
    values = np.unique(leading[~np.isnan(leading)])
    is_rounded = len(values) > _BINS
    cuts = quantile_cuts(leading, np.arange(1, _BINS) / _BINS) if is_rounded else values[:-1]
    return _Axis(numbers, bin_by(sample, cuts), cuts, len(cuts) + 2, is_rounded)


def _log_likelihood_ratios(got: Bools, usual: float, part: float) -> Floats:
    """(rows,) of the treatment having only a `part` of its `usual` chance."""
    return np.asarray(np.where(got, np.log(part), np.log1p(-part * usual) - np.log1p(-usual)))


class _Scan:
    """The search for one treatment's empty regions, among some rows of one block.

    `axes` are the features, and `models` are predictions of the treatment from them.
    """

    def __init__(
        self, data: LoggedData, rows: Ints, axes: list[_Axis], models: list[_Axis], got: Bools
    ) -> None:
        self.data, self.rows, self.axes, self.got = data, rows, axes + models, got
        self.features, self.models = range(len(axes)), range(len(axes), len(self.axes))
        self.codes, self.is_left = [axis.searched for axis in self.axes], np.ones(len(rows), bool)
        self.usual = got.sum() / (len(got) + 1)
        self.scores = [_log_likelihood_ratios(got, self.usual, part) for part in _DEFICITS]
        self._unlikely = self._conditions(self._inside({}), self.scores[-2], self.models)[0][:2]

    def regions(
        self, members: Ints, threshold: float, correlation: float
    ) -> Iterator[tuple[Ints, Bools]]:
        """For each region that counts: its searched rows, and the `members` in or next to it."""
        for _ in range(_MOST_REGIONS):
            scored = [
                (self._excess(region, cost + threshold, correlation), region)
                for region, cost in self._candidates()
            ]
            excess, region = max(scored, key=lambda each: each[0])
            if excess <= 0:
                return
            found = np.any(
                [self._members(each, members) for each in self._outlines(region)], axis=0
            )
            yield self._inside(region), found
            self.is_left &= ~found[: len(self.rows)]

    def _excess(self, region: Region, needed: float, correlation: float) -> float:
        """By how much the region's score, against the least rate just outside it, is enough."""
        inside, usual = self._inside(region), self.usual
        if self.scores[-1][inside].sum() <= needed:
            return 0.0
        for at, bins in region.items():
            if len(nearby := self._inside(region | {at: self.axes[at].surroundings(bins)})):
                usual = min(usual, max(self.got[nearby].mean(), _FLOOR * self.usual))
        # It may be a chance run within a wider region where the treatment is only uncommon.
        for outline in self._outlines(region):
            if (
                around := self.got[np.setdiff1d(self._inside(outline), inside)]
            ).sum() >= _ENOUGH / 2:
                usual = min(usual, max(around.mean(), _FLOOR * self.usual))
        score = _log_likelihood_ratios(self.got[inside], usual, _ABSENT).sum()
        return float(score / design_effect(self.data, self.rows[inside], correlation) - needed)

    def _outlines(self, region: Region) -> Iterator[Region]:
        """How far the rule that emptied a region may reach: a search stops short of its edge."""
        yield self._loosened(region)
        # A rule that is no box reaches past any box. If a model sees it, its outline counts.
        at, unlikely = self._unlikely
        if unlikely[self.codes[at][self._inside(region)]].mean() > 0.5:
            yield {at: unlikely}

    def _loosened(self, region: Region) -> Region:
        """With each condition chosen afresh for a milder deficit, to miss no corner of the rule."""
        region = dict(region)
        for at in list(region):
            rest = self._inside({other: bins for other, bins in region.items() if other != at})
            region[at] = region[at] | self._conditions(rest, self.scores[-2], [at])[0][1]
        return region

    def _members(self, region: Region, members: Ints) -> Bools:
        inside = np.ones(len(members), bool)
        for at, bins in region.items():
            inside &= self.axes[at].widened(bins)[self.axes[at].codes(members)]
        return inside

    def _candidates(self) -> Iterator[tuple[Region, float]]:
        """The emptiest single conditions, and what grows from each of the most promising ones."""
        everyone, all_axes = self._inside({}), range(len(self.axes))
        for at, bins, cost in self._conditions(everyone, self.scores[-1], all_axes)[:_STARTS]:
            yield {at: bins}, cost
        if len(self.features) > 1:
            for at, bins, _ in self._conditions(everyone, self.scores[0], self.features)[:_STARTS]:
                yield self._grown({at: bins})

    def _grown(self, region: Region) -> tuple[Region, float]:
        """For each deficit in turn, add a condition, and then choose every one afresh."""
        costs = {}
        for scores in self.scores[1:]:
            if len(region) < min(_CONDITIONS, len(self.features)):
                others = [at for at in self.features if at not in region]
                at, bins, _ = self._conditions(self._inside(region), scores, others)[0]
                region[at] = bins
            for at in list(region):
                del region[at]
                _, bins, costs[at] = self._conditions(self._inside(region), scores, [at])[0]
                rest = self._inside(region)
                gain = -scores[rest][~bins[self.codes[at][rest]]].sum()
                if gain > costs[at] or not region:
                    region[at] = bins
        return region, sum(costs[at] for at in region)

    def _conditions(
        self, rows: Ints, scores: Floats, axes: Sequence[int]
    ) -> list[tuple[int, Bools, float]]:
        """Each axis's best bins among `rows`, with their cost; the best of all first."""
        found, scores = [], scores[rows]
        for at in axes:
            sums = total(self.codes[at][rows], scores, self.axes[at].bins)
            bins, cost = self.axes[at].best(sums)
            found.append((sums[bins].sum() - cost, (at, bins, cost + np.log(len(self.axes)))))
        return [condition for _, condition in sorted(found, key=lambda each: -each[0])]

    def _inside(self, region: Region) -> Ints:
        inside = self.is_left.copy()
        for at, bins in region.items():
            inside &= bins[self.codes[at]]
        return np.flatnonzero(inside)
