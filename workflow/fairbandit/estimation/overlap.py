"""Overlap (positivity): finding the users who had next to no chance of a treatment.

Nothing in a log says what such users would have got from it, so their reward under it gets
worst-case bounds. The treatment is an arm or, when features are held fixed, a group.

They are found by a scan for empty regions. A *region* is up to five conditions on the features: a
range of a number, or a set of labels. It may also be a range of a model's prediction, which is how
a rule that is no box is found (see `eligibility`).

A region's score is the log-likelihood ratio of the treatment being nearly absent there, against its
being as common as it is just outside the region. So the thin tail of an ordinary propensity does
not count, as long as the estimated propensity follows it: that is only a large weight. A region
counts if its score exceeds the logarithm of the number of regions like it over a level, so by
Markov's inequality a log with overlap has one about that rarely.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats, Ints, distinct, ratio, total
from fairbandit.data.binning import bin_by, quantile_cuts
from fairbandit.data.features import Covariate
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.eligibility import EligibilityModel
from fairbandit.estimation.independence import LEVEL, design_effect, intraclass_correlation
from fairbandit.estimation.intervals import ALPHA, normal_quantile
from fairbandit.estimation.learners import Matrix
from fairbandit.io.table import narrow

RARE = 0.05  # "Next to no chance" is under this part of the treatment's usual share.
_ABSENT = 0.0
# The chance outside a region counts as at least this part of the usual share, so a large empty
# region counts even at the end of a steep trend. It lies above RARE, so that its score is positive.
_FLOOR = 2 * RARE
_ENOUGH = 20  # Treated rows, from which their estimated weights can be trusted to stand for others.
# These steer and bound the search, and no error rate rests on them. One condition of several shows
# only as a mild deficit, so a region is grown by those, and then trimmed to ever emptier ones.
_LOW, _STEPS = 0.25, (0.5, RARE, _ABSENT)
_BINS, _CONDITIONS, _STARTS, _MOST_REGIONS, _MOST_VALUES = 256, 5, 2, 12, 3 * 10**6
_LEADING = 100 * _BINS  # Rows from which bins are taken.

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
    correlation, fold = intraclass_correlation(data, treatment), data.split("cross-fitting")
    for each in np.flatnonzero(np.bincount(block)):
        members = np.flatnonzero(block == each)
        rows = members[: _MOST_VALUES // (len(covariates) + 2)]
        shares = np.bincount(treatment[members], minlength=estimated.shape[1]) / len(members)
        axes = [axis for covariate in covariates for axis in _axes(covariate, rows)]
        if axes:
            eligibility = EligibilityModel(covariates, members, treatment, len(shares), fold)
        own = (
            estimated[members, treatment[members]].astype(float)
            if logged is None
            else logged[members]
        )
        for at, share in enumerate(shares):
            got, found = treatment[members] == at, np.full(len(members), share == 0)
            if axes and 0 < share < 1:
                # A rule that is no box, such as a cut on a sum, shows in a model's prediction.
                predictions = estimated[:, at], *eligibility.predictions(at)
                models = [replace(_ordered(each, rows), is_prediction=True) for each in predictions]
                most = np.ones(len(got)) if logged is None else _greatest_chance(got, own)
                assumed = estimated[rows, at] if logged is None else np.zeros(len(rows))
                scan = _Scan(data, rows, axes, models, got[: len(rows)], most, assumed)
                fewest = _ENOUGH if logged is None else 1
                found = scan.lacking(members, own, fewest, np.log(scans / LEVEL), correlation)
            if logged is not None and 0 < share < 1:
                found |= _ruled_out(got, own, found, estimated.shape[1], scans)
            lacking[members, at] = found
    return Overlap.of(lacking)


def _greatest_chance(got: Bools, logged: Floats) -> Floats:
    """(rows,) a row that got another arm had at most the chance that this other arm leaves."""
    return np.where(got, logged, 1 - logged)


def _is_represented(got: Bools, propensity: Floats, fewest: int) -> bool:
    """Whether the treated rows, weighted, stand for at least half of these users."""
    return bool(got.sum() >= fewest and ratio(1.0, propensity[got]).sum() >= len(got) / 2)


def _ruled_out(got: Bools, logged: Floats, known: Bools, treatments: int, scans: int) -> Bools:
    """The users whom the logged propensities themselves leave out, whatever their features.

    With more than two arms, a row's greatest chance can be a loose bound. Then only the weights
    show that users are missing: the treated rows stand for too few. Those who were surest of
    another arm are taken to be the missing ones.
    """
    share = got.mean()
    found = _greatest_chance(got, logged) <= RARE * share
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
    is_prediction: bool = False  # Of the treatment, so that only its lowest bins can be empty.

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
        if self.is_prediction:
            # The likelihood ratio is a martingale along the bins, so by Ville's inequality their
            # end costs nothing to choose.
            return np.arange(self.bins) < sums.argmax(), 0.0
        end = int((sums - np.minimum.accumulate(sums)).argmax())
        start, bins = int(sums[: end + 1].argmin()), np.arange(self.bins)
        if not scores[end:].any():
            end = self.bins
        ends = (start > 0) + (end < self.bins - 1)
        return (start <= bins) & (bins < end), float(np.log(self.bins) * max(1, ends))

    def below_average(self, deficits: Floats) -> tuple[Bools, float]:
        """As `best`, for `deficits` that sum to 0, so that no label need stand out by itself."""
        if self.cuts is None:
            return deficits > 0, float(self.bins * np.log(2))
        return self.best(deficits)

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
    """(rows,) of the treatment having only a `part` of its `usual` chance.

    A part of 0 would let one treated row rule a region out. It stands for the tiny part at which
    the ratios sum to 0 among rows that get RARE times the usual chance.
    """
    untreated = np.log1p(-part * usual) - np.log1p(-usual)
    treated = np.log(part) if part else untreated * (1 - 1 / (RARE * usual))
    return np.asarray(np.where(got, treated, untreated))


class _Scan:
    """The search for one treatment's empty regions, among some rows of one block.

    `axes` are the features, and `models` are predictions of the treatment from them. `most` is
    the greatest chance of it that the logged propensities leave each row, or 1 without them.
    `assumed` is each row's estimated propensity, or 0 where the weights come from logged ones.
    """

    def __init__(
        self,
        data: LoggedData,
        rows: Ints,
        axes: list[_Axis],
        models: list[_Axis],
        got: Bools,
        most: Floats,
        assumed: Floats | Matrix,
    ) -> None:
        self.data, self.rows, self.axes, self.got = data, rows, axes + models, got
        self.features, self.most, self.assumed = range(len(axes)), most, assumed
        self.codes = [axis.searched for axis in self.axes]
        # A region that has been found is searched no more. If its treated rows stand for its users,
        # it still counts when another is judged, or what it left over would look like a hole.
        self.is_searched, self.is_counted = np.ones((2, len(rows)), bool)
        self.usual = got.sum() / (len(got) + 1)
        self.scores = {p: _log_likelihood_ratios(got, self.usual, p) for p in (_LOW, *_STEPS)}
        predictions = range(len(axes), len(self.axes))
        best, *_ = self._conditions(self._searched({}), self.scores[_LOW], predictions)[0]
        self._predicted = self.codes[best]

    def lacking(
        self, members: Ints, propensity: Floats, fewest: int, threshold: float, correlation: float
    ) -> Bools:
        """Which `members` are in or next to an empty region that no treated rows stand for.

        It takes at least the `fewest` rows to do that, each weighted by its own `propensity`.
        """
        lacking = np.zeros(len(members), bool)
        for _ in range(_MOST_REGIONS):
            scored = [
                (self._excess(region, cost + threshold, correlation), region)
                for region, cost in self._candidates()
            ]
            excess, region = max(scored, key=lambda each: each[0])
            if excess <= 0:
                break
            found, core = self._members(self._outline(region), members), self._counted(region)
            if not _is_represented(self.got[core], propensity[core], fewest):
                lacking |= found
            self.is_searched &= ~found[: len(self.rows)]
            self.is_counted = ~lacking[: len(self.rows)]
        return lacking

    def _excess(self, region: Region, needed: float, correlation: float) -> float:
        """By how much the region's score, against the least rate just outside it, is enough."""
        inside, usual = self._counted(region), self.usual
        if self.scores[_ABSENT][inside].sum() <= needed:
            return 0.0
        # A small logged chance explains an empty region as well as a small one nearby does.
        if (logged := float(np.median(self.most[inside]))) > RARE * self.usual:
            usual = min(usual, logged)
        for at, bins in region.items():
            if len(nearby := self._counted(region | {at: self.axes[at].surroundings(bins)})):
                usual = min(usual, max(self.got[nearby].mean(), _FLOOR * self.usual))
        got = self.got[inside]
        score = _log_likelihood_ratios(got, usual, _ABSENT).sum()
        # It may be a chance run among users for whom the treatment is only uncommon.
        for alike in self._alike(region, inside):
            # A few treated rows among very many may only be the blurred edge of a hole.
            around = self.got[np.setdiff1d(alike, inside)]
            if around.sum() >= min(_ENOUGH / 2, _FLOOR * self.usual * (len(around) + len(got))):
                rate = min(self.usual, max(around.mean(), _FLOOR * self.usual))
                part = min(1, got.mean() / rate)
                score = min(score, _log_likelihood_ratios(got, rate, part).sum())
        # But a thin tail is only a large weight if the estimated propensity sees how thin it is.
        assumed = min(self.usual, float(np.median(self.assumed[inside])))
        if assumed and all(self.axes[at].is_prediction for at in region):
            score = max(score, _log_likelihood_ratios(got, assumed, _ABSENT).sum())
        return float(score / design_effect(self.data, self.rows[inside], correlation) - needed)

    def _alike(self, region: Region, inside: Ints) -> Iterator[Ints]:
        """The rows that would share the region's chance, if that were low but not absent."""
        yield self._counted(self._outline(region))
        # Labels can be picked one by one for having no treated row, and have no neighbours to give
        # that away. So those users count too whom the better model finds as unlikely to be treated.
        if any(self.axes[at].cuts is None for at in region):
            likeliest = np.quantile(self._predicted[inside], 0.9)  # But for a few at the edge.
            yield np.flatnonzero(self.is_counted & (self._predicted <= likeliest))

    def _outline(self, region: Region) -> Region:
        """How far the rule that emptied a region may reach, since a search stops short of its edge.

        Each condition is chosen afresh for a milder deficit. A model blurs the edge, so its range
        takes a milder one still, but at most doubles: further out lies an ordinary low propensity.
        """
        region = dict(region)
        for at in list(region):
            rest = self._counted({other: bins for other, bins in region.items() if other != at})
            if self.axes[at].is_prediction:
                wider = self._conditions(rest, self.scores[_LOW], [at])[0][1]
                wider &= self.axes[at].surroundings(region[at])
            else:
                wider = self._conditions(rest, self.scores[RARE], [at])[0][1]
            region[at] = region[at] | wider
        return region

    def _members(self, region: Region, members: Ints) -> Bools:
        inside = np.ones(len(members), bool)
        for at, bins in region.items():
            inside &= self.axes[at].widened(bins)[self.axes[at].codes(members)]
        return inside

    def _candidates(self) -> Iterator[tuple[Region, float]]:
        """The emptiest single conditions, and what grows from each of the most promising ones."""
        everyone, all_axes = self._searched({}), range(len(self.axes))
        for at, bins, cost in self._conditions(everyone, self.scores[_ABSENT], all_axes)[:_STARTS]:
            yield {at: bins}, cost
        if len(self.features) > 1:
            # Some starts show a mild deficit over many users, and some a deep one over a few.
            deep = self._conditions(everyone, self.scores[_LOW], self.features)
            mild = self._splits(everyone, self.features)
            for at, bins in *mild[:_STARTS], *(each[:2] for each in deep[:_STARTS]):
                yield self._trimmed(self._grown({at: bins}))

    def _grown(self, region: Region) -> Region:
        """Add the conditions under which the treatment is rarer still, one at a time."""
        while len(region) < min(_CONDITIONS, len(self.features)):
            if not self.got[rows := self._searched(region)].any():
                break
            at, bins = self._splits(rows, [at for at in self.features if at not in region])[0]
            region[at] = bins
        return region

    def _trimmed(self, region: Region) -> tuple[Region, float]:
        """Choose every condition afresh for each deficit in turn, and drop any that adds little."""
        costs = {}
        for part, at in product(_STEPS, list(region)):
            del region[at]
            rest, scores = self._searched(region), self.scores[part]
            _, bins, costs[at] = self._conditions(rest, scores, [at])[0]
            gain = -scores[rest][~bins[self.codes[at][rest]]].sum()
            if part != _ABSENT or gain > costs[at] or not region:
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

    def _splits(self, rows: Ints, axes: Sequence[int]) -> list[tuple[int, Bools]]:
        """Each axis's bins with less of the treatment than `rows` have; the clearest first."""
        deficits, found = self.got[rows].sum() / max(1, len(rows)) - self.got[rows], []
        squares = deficits @ deficits
        for at in axes:
            codes, axis = self.codes[at][rows], self.axes[at]
            bins, cost = axis.below_average(sums := total(codes, deficits, axis.bins))
            share = ratio(np.bincount(codes, minlength=axis.bins)[bins].sum(), len(rows))
            # Half the square of the deficit in standard errors is its log-likelihood ratio.
            gain = ratio(sums[bins].sum() ** 2, 2 * squares * share * (1 - share))
            found.append((gain - cost, (at, bins)))
        return [split for _, split in sorted(found, key=lambda each: -each[0])]

    def _searched(self, region: Region) -> Ints:
        return self._within(self.is_searched, region)

    def _counted(self, region: Region) -> Ints:
        return self._within(self.is_counted, region)

    def _within(self, rows: Bools, region: Region) -> Ints:
        inside = np.flatnonzero(rows)
        for at, bins in region.items():
            inside = inside.compress(bins.take(self.codes[at].take(inside)))
        return inside
