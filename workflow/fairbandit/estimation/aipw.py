"""Augmented inverse propensity weighting (AIPW): the one estimator of every figure about a log.

With an outcome model μ and the propensity p of the logged arm A, a row's *AIPW score* for an arm is

    φ(a) = μ(x, a) + [A = a] (R − μ(x, a)) / p

Its mean estimates the reward that the arm would have earned, and is right if either μ or p is
(Robins, Rotnitzky and Zhao 1994). The nuisances are cross-fitted, so its error is that of a plain
mean (Chernozhukov et al. 2018). A policy's score is Σ π(a | x) φ(a), which is off-policy
evaluation. The weights are normalised to sum to 1 (Hájek), so without features these are the plain
means.

To hold features V fixed, the same is done once more, with the group in the arm's place. With
ν(g, V) = E[φ | g, V] and the density ratio w = P(own | V) / P(other | V), the mean that one's own
users would get in the other group is

    mean over own users of ν(other, V)  +  w-weighted mean over other users of φ − ν(other, V)

A reward that no row can speak for, since it is blank or its user lacks overlap, is set to the least
and to the greatest reward, which gives the worst-case bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio, total
from fairbandit.data.logged import LoggedData
from fairbandit.errors import FairbanditError
from fairbandit.estimation.cells import Clusters, WeightedRows
from fairbandit.estimation.diagnostics import Contradiction, check_propensities
from fairbandit.estimation.estimate import Estimate, Mean
from fairbandit.estimation.intervals import Span
from fairbandit.estimation.nuisances import (
    FEW,
    Nuisances,
    OutcomeModel,
    Rows,
    UserModels,
    fit_nuisances,
    fit_outcome,
)

# A policy as the log's rows meet it: pairs of a probability and an arm, each for every row or one
# for all. Negative probabilities subtract one policy from another.
Actions = Sequence[tuple[Floats | float, Ints | int]]
# ν: a regression's prediction for some rows, were they in one group, or each in its own.
Regression = Callable[[Ints | int, Rows], Floats]
ALL = slice(None)
_TAIL = 0.01  # The share of rewards at either end that counts as extreme: about one to a cluster.


@dataclass(frozen=True)
class Adjustment:
    """What holds some features fixed while a user changes group."""

    nuisances: Nuisances  # With the group as the treatment.
    by_arm: tuple[OutcomeModel, ...]  # Of each arm's scores; none if there are many arms, or one.

    def density_ratio(self, group: Ints, own: int) -> Floats:
        """(rows,) the weights that make each group like the group `own` in those features."""
        found = self.nuisances
        weight = found.weight * found.propensity.predict(own) * ~found.overlap.lacks(own)
        return np.where(group == own, 1.0, weight)

    def allocation_models(self, data: LoggedData, group: Ints) -> list[OutcomeModel]:
        """Of who got each arm. They are fitted on request, since few verdicts need them."""
        if not self._allocation_models:
            self._allocation_models.extend(
                fit_outcome(data, self.nuisances.features, got, group, np.zeros_like(group))
                for got in (1.0 * (data.arm == arm) for arm in range(len(data.arms)))
            )
        return self._allocation_models

    @cached_property
    def _allocation_models(self) -> list[OutcomeModel]:
        return []


@dataclass(frozen=True)
class AIPW:
    """A log with its fitted nuisances. `by_group` and `overall` give its estimates."""

    data: LoggedData
    nuisances: Nuisances  # With the arm as the treatment.
    adjustments: tuple[Adjustment, ...]  # For each grouping; none if no feature is held fixed.
    contradiction: Contradiction | None  # Where the log contradicts its propensity column.

    @classmethod
    def fit(
        cls, data: LoggedData, held_fixed: Sequence[str] = (), models: UserModels | None = None
    ) -> "AIPW":
        """Fit the nuisances of a shuffled log. Groups are compared with `held_fixed` alike."""
        if models and models.classifies_outcome and not data.is_rate:
            raise FairbanditError(
                f"outcome_model is a classifier, but {data.roles.reward} is not 0 or 1. Pass a "
                "regressor."
            )
        features = [name for name in data.roles.users if name != data.roles.sensitive]
        given = data, features, data.arm, data.groupings[0].group
        nuisances = fit_nuisances(*given, logged=data.propensity, models=models)
        if contradiction := check_propensities(data, nuisances):
            nuisances = fit_nuisances(*given, models=models)
        estimator = cls(data, nuisances, (), contradiction)
        groupings = range(len(data.groupings) if held_fixed else 0)
        adjustments = tuple(estimator.adjustment(at, held_fixed, models) for at in groupings)
        return replace(estimator, adjustments=adjustments)

    def adjustment(
        self,
        grouping: int,
        features: Sequence[str],
        models: UserModels | None = None,
        *,
        for_arms: bool = True,
    ) -> Adjustment:
        """Fit what holds `features` fixed: for the logged reward, and `for_arms` too."""
        data, group = self.data, self.data.groupings[grouping].group
        everyone, arms = np.zeros_like(group), self.arms if 1 < self.arms <= FEW else 0
        return Adjustment(
            fit_nuisances(data, features, group, everyone, models=models),
            tuple(
                fit_outcome(data, features, self.scores(arm), group, everyone, models)
                for arm in range(arms * for_arms)
            ),
        )

    @property
    def arms(self) -> int:
        return len(self.data.arms)

    @property
    def held_fixed(self) -> tuple[str, ...]:
        return self.adjustments[0].nuisances.features if self.adjustments else ()

    @property
    def is_trusted(self) -> bool:
        """If not, the log contradicts its propensities, and nothing may be certified from it."""
        return self.contradiction is None

    def scores(self, arm: Ints | int) -> Floats:
        """(rows,) φ of one arm, or of one for each row. For searches, which need single rows.

        A blank reward counts as predicted, and so does one without overlap.
        """
        data, expected = self.data, self.nuisances.outcome.predict(arm)
        error = np.where((data.arm == arm) & ~np.isnan(data.reward), data.reward - expected, 0.0)
        return np.asarray(expected + self.nuisances.weight * error)

    def by_group(self, grouping: int, rows: Rows = ALL, strata: Ints | None = None) -> "GroupMeans":
        """The means of each group among `rows`; with `strata` for those rows, in each stratum."""
        adjustment = self.adjustments[grouping] if self.adjustments else None
        return GroupMeans(self, self.data.groupings[grouping].group, adjustment, rows, strata)

    def overall(self, rows: Rows = ALL) -> "GroupMeans":
        """The means of everyone among `rows`, as one group."""
        return GroupMeans(self, np.zeros(len(self.data), np.int8), None, rows)

    @cached_property
    def tail_design_effect(self) -> float:
        """The larger design effect of being among the lowest rewards, or among the highest."""
        data, effects = self.data, [1.0]
        if data.is_clustered:
            low, high = np.nanquantile(data.reward, [_TAIL, 1 - _TAIL], method="nearest")
            is_low, is_high = data.reward <= low, data.reward >= high
            if low == high:  # Nearly all rewards are alike, and the others are the extreme ones.
                is_low, is_high = data.reward < low, data.reward > high
            for error in is_low - is_low.mean(), is_high - is_high.mean():
                sums = np.bincount(data.cluster_of, error)
                effects.append(float(ratio(sums @ sums, error @ error)))
        return max(effects)

    @cached_property
    def residual_span(self) -> Span:
        """The furthest that a reward lies below and above its prediction, if that limits it."""
        outcome = self.nuisances.outcome
        if self.data.is_rate or outcome.effects is None:
            return -np.inf, np.inf
        residual = self.data.reward - outcome.predict(self.data.arm)
        return float(np.nanmin(residual)), float(np.nanmax(residual))


@dataclass(frozen=True)
class _Scores:
    """The parts of the AIPW scores of one policy, or of many arms at once, for some rows."""

    reward: Floats  # NaN where blank.
    span: Span  # Of one reward.
    weight: Floats | float = 1.0  # π(A | x) / p
    expected: Floats | float = 0.0  # μ(x, A)
    predicted: Floats | float = 0.0  # Σ π μ over the arms with overlap,
    supported: Floats | float = 1.0  # Σ π over those,
    unsupported: Floats | float = 0.0  # and Σ π over the others.
    residual_span: Span = (-np.inf, np.inf)
    reversed: Bools | bool = False  # Rows whose blanks count against the estimate.
    is_every_arm: bool = False


class GroupMeans:
    """Estimates for each group, as arrays whose last axes are (own groups, groups, columns).

    Entry [own, g] is what the users of `own` would get in group g, with the features that are held
    fixed as they are. If none are, that is group g's mean, and the first axis has length 1. `own`
    and `gaps` rearrange such an estimate. With strata, they are one more axis in front.
    """

    def __init__(
        self,
        estimator: AIPW,
        group: Ints,
        adjustment: Adjustment | None,
        rows: Rows = ALL,
        strata: Ints | None = None,
    ) -> None:
        self.estimator, self.adjustment, self.rows = estimator, adjustment, rows
        self.data, self._all_groups, self.group = estimator.data, group, group[rows]
        self._has_strata, self.groups = strata is not None, int(group.max()) + 1
        self._stratum = np.zeros(len(self.group), np.int64) if strata is None else strata
        self._shape = int(self._stratum.max(initial=0)) + 1, self.groups, 1
        owners = range(self.groups if adjustment else 1)
        size = int(np.prod(self._shape)) * len(owners) * (estimator.arms + 1)
        self._clusters = Clusters(self.data, rows, size)
        cell = self._stratum.astype(np.int64) * self.groups + self.group
        weights = (
            adjustment.density_ratio(group, own)[rows] if adjustment else np.ones(len(cell))
            for own in owners
        )
        self._cells = [
            WeightedRows(self._clusters, cell, self._shape, weight) for weight in weights
        ]

    @cached_property
    def arms(self) -> Estimate:
        """The mean reward under each arm, in a column for each."""
        estimator, data, rows = self.estimator, self.data, self.rows
        if estimator.arms == 1:
            return self.logged()
        if estimator.arms <= FEW:
            return Estimate.concatenate([self.policy([(1.0, a)]) for a in range(estimator.arms)])
        added = estimator.nuisances.outcome.added(0, rows)
        scores = _Scores(
            data.reward[rows],
            data.span,
            estimator.nuisances.weight[rows],
            expected=added,
            predicted=added,
            is_every_arm=True,
        )
        return self._estimate(scores, self._regression([(1.0, 0)]), data.span)

    def logged(self, *, against: int | None = None) -> Estimate:
        """The mean reward as it was logged, in one column.

        If the mean of the arm `against` is to be subtracted, a blank of that arm weighs more in
        that mean than in this one, so its worst case is the opposite one.
        """
        data, rows = self.data, self.rows
        scores = _Scores(data.reward[rows], data.span, reversed=data.arm[rows] == against)
        regression = self.adjustment.nuisances.outcome.predict if self.adjustment else None
        return self._estimate(scores, regression, data.span)

    def policy(self, actions: Actions) -> Estimate:
        """The mean reward of a policy, or of a difference of policies, in one column.

        The `actions` cover all rows of the log. What two policies do alike cancels exactly.
        """
        found, actions = [], _netted(actions)
        for sign in 1.0, -1.0:
            part = [(np.maximum(sign * share, 0), arm) for share, arm in actions]
            if part := [(share, arm) for share, arm in part if np.any(share)]:
                found.append(self._positive_policy(part) * sign)
        return sum(found[1:], found[0]) if found else self.observed(np.zeros(len(self.data)))

    def observed(self, values: Floats) -> Estimate:
        """The mean of a number that is known for every row of the log, such as a policy's cost."""
        span = float(values.min()), float(values.max())
        found = self._estimate(_Scores(values[self.rows], span), None, span)
        return replace(found, tail_design_effect=np.inf) if self.data.is_clustered else found

    @cached_property
    def allocation(self) -> Estimate:
        """The share of users who got each arm, in a column for each."""
        data, arms, adjustment = self.data, self.estimator.arms, self.adjustment

        def shares(cells: WeightedRows, fill: float | None) -> tuple[Mean, bool]:
            mean, is_known = cells.shares(data.arm[self.rows], arms), cells.is_informative
            value = np.where(cells.rows > 0 if fill is None else is_known, mean.value, np.nan)
            return replace(mean * (1.0 * is_known), value=value), not is_known.all()

        if adjustment is None or arms > FEW:
            found = self._bounded(shares, None, (0.0, 1.0))
        else:
            columns = []
            for arm, model in enumerate(adjustment.allocation_models(data, self._all_groups)):
                scores = _Scores(1.0 * (data.arm[self.rows] == arm), (0.0, 1.0))
                columns.append(self._estimate(scores, model.predict, scores.span))
            found = Estimate.concatenate(columns)
        return replace(found, tail_design_effect=np.inf) if data.is_clustered else found

    def _positive_policy(self, actions: Actions) -> Estimate:
        data, nuisances, rows = self.data, self.estimator.nuisances, self.rows
        logged = data.arm[rows]
        chance = predicted = supported = unsupported = np.zeros(len(logged))
        for all_shares, all_arms in actions:
            share = all_shares[rows] if np.ndim(all_shares) else all_shares  # type: ignore[index]
            arm = all_arms[rows] if np.ndim(all_arms) else all_arms  # type: ignore[index]
            lacking = share * nuisances.overlap.lacks(arm, rows)
            chance = chance + share * (arm == logged)
            predicted = predicted + (share - lacking) * nuisances.outcome.predict(arm, rows)
            supported, unsupported = supported + (share - lacking), unsupported + lacking
        scores = _Scores(
            data.reward[rows],
            data.span,
            chance * nuisances.weight[rows],
            nuisances.outcome.predict(logged, rows),
            predicted,
            _simplified(supported),
            _simplified(unsupported),
            self.estimator.residual_span,
        )
        mass = np.asarray(sum(share for share, _ in actions))
        ends = np.outer([mass.min(), mass.max()], data.span)
        limits = float(ends.min()), float(ends.max())
        found = self._estimate(scores, self._regression(actions), limits)
        if np.ptp(mass) > 1e-9:
            # The users to whom the policy matters may all be missing from these rows.
            nothing = self._cells[0].mean(0.0)
            room = np.full(self._shape, limits[1] - limits[0])
            missed = self._stacked([replace(nothing, below=room, above=room)])
            found = found + Estimate((missed,), (0.0, 0.0))
        return found

    def _regression(self, actions: Actions) -> Regression | None:
        """ν of a policy: that of each arm, in the shares in which the policy uses them."""
        if self.adjustment is None:
            return None
        models, usage = self.adjustment.by_arm, np.zeros(self.estimator.arms)
        for share, arm in actions:
            arms, shares, _ = np.broadcast_arrays(arm, share, self.data.arm)
            usage += total(arms, shares, len(usage)) / len(self.data)
        if not models:
            models, usage = (self.adjustment.nuisances.outcome,), usage.sum(keepdims=True)
        used = [(share, model) for share, model in zip(usage, models, strict=True) if share]
        return lambda group, rows: np.asarray(sum(s * m.predict(group, rows) for s, m in used))

    def _estimate(self, scores: _Scores, regression: Regression | None, limits: Span) -> Estimate:
        return self._bounded(partial(self._mean, scores), regression, scores.span, limits)

    def _bounded(
        self,
        mean: Callable[[WeightedRows, float | None], tuple[Mean, bool]],
        regression: Regression | None,
        span: Span,
        limits: Span | None = None,
    ) -> Estimate:
        """The `mean` with unseen rewards left out, and then at either end of their `span`."""
        limits = limits or span

        def table(end: int | None) -> tuple[Estimate, bool]:
            fill, bound = (None, None) if end is None else (span[end], limits[end])
            means, any_unseen = [], False
            for own, cells in enumerate(self._cells):
                found, has_unseen = mean(cells, fill)
                if self.adjustment:
                    found, lacks_overlap = self._adjusted(found, own, regression, bound)
                    has_unseen |= lacks_overlap
                if bound is not None:
                    found = replace(found, value=np.nan_to_num(found.value, nan=bound))
                means.append(found)
                any_unseen |= has_unseen
            effect = self.estimator.tail_design_effect
            return Estimate((self._stacked(means),), limits, effect), any_unseen

        found, has_unseen = table(None)
        return replace(found, worst_case=(table(0)[0], table(1)[0])) if has_unseen else found

    def _mean(self, scores: _Scores, cells: WeightedRows, fill: float | None) -> tuple[Mean, bool]:
        """The mean score in each cell, with any `fill` for unseen rewards; and whether some are."""
        (low, high), is_blank = scores.span, np.isnan(scores.reward)
        weight, reward = cells.share * scores.weight, scores.reward
        if has_unseen := bool((is_blank & (weight > 0)).any()):
            if fill is None:
                weight = weight * ~is_blank
            else:
                reward = np.where(
                    is_blank, np.where(scores.reversed, low + high - fill, fill), reward
                )
        predicted, supported, unsupported = (
            cells.mean(each) for each in (scores.predicted, scores.supported, scores.unsupported)
        )
        among = np.flatnonzero(weight)
        cell, shape = cells.cell[among], cells.shape
        if scores.is_every_arm:
            arms, lacking = self.estimator.arms, self._shares_without_overlap(cells)
            cell, shape = cell * arms + self.data.arm[self.rows][among], (*shape[:2], arms)
            predicted, supported = predicted * (1 - lacking), supported * (1 - lacking)
            unsupported = replace(unsupported, value=lacking)
        treated = WeightedRows(self._clusters, cell, shape, weight[among], among)
        residual = treated.mean((reward - scores.expected)[among])
        # Those with overlap have this mean. If no row speaks for it, it could be anything.
        seen = np.clip(ratio(predicted.value, supported.value) + residual.value, low, high)
        least, most = scores.residual_span
        residual = replace(
            residual,
            rows=treated.independent_rows(reward[among]),
            below=np.clip(residual.value - least, 0, seen - low),
            above=np.clip(most - residual.value, 0, high - seen),
        )
        is_known = treated.is_informative | (supported.value == 0)
        has_unseen |= bool((~is_known | (unsupported.value > 0) | (cells.rows == 0)).any())
        if fill is None:
            is_unused = supported.value + unsupported.value == 0
            seen = others = np.where((treated.rows > 0) | is_unused, seen, np.nan)
        else:
            seen, others = np.where(is_known, seen, fill), np.full_like(seen, fill)
        found = _completed(residual, predicted, supported, unsupported * np.nan_to_num(others))
        value = supported.value * seen + unsupported.value * others
        value = np.where(cells.rows > 0, value, np.nan)
        return replace(found * (1.0 * is_known), value=value), has_unseen

    def _adjusted(
        self, mean: Mean, own: int, regression: Regression | None, fill: float | None
    ) -> tuple[Mean, bool]:
        """From each group's density-ratio weighted `mean`, what the users of `own` would get."""
        assert self.adjustment is not None
        members = np.flatnonzero(self.group == own)
        rows = np.arange(len(self.data))[self.rows][members]
        shape, ones = (self._shape[0], 1, 1), np.ones(len(members))
        users = WeightedRows(
            self._clusters, self._stratum[members].astype(np.int64), shape, ones, members
        )
        residual = mean
        if regression:
            residual = mean.plus(self._cells[own].mean(regression(self.group, self.rows)) * -1.0)
        parts = []
        for other in range(self.groups):
            lacks = self.adjustment.nuisances.overlap.lacks(other, rows) & (other != own)
            as_other = regression(other, rows) * ~lacks if regression else 0.0
            parts.append([users.mean(x) for x in (as_other, *map(_simplified, (~lacks, lacks)))])
        predicted, supported, unsupported = (
            Mean.joined(each, lambda arrays: np.concatenate(arrays, 1))
            for each in zip(*parts, strict=True)
        )
        has_unseen = bool(((unsupported.value > 0) | (users.rows == 0)).any())
        seen = ratio(predicted.value, supported.value) + residual.value
        others = seen if fill is None else np.full_like(seen, fill)
        residual = replace(residual, value=np.nan_to_num(residual.value))
        found = _completed(residual, predicted, supported, unsupported * np.nan_to_num(others))
        value = supported.value * seen + unsupported.value * others
        value = np.where((users.rows > 0) & (supported.value > 0), value, np.nan)
        return replace(found * (1.0 * ~np.isnan(value)), value=value), has_unseen

    def _shares_without_overlap(self, cells: WeightedRows) -> Floats:
        """(strata, groups, arms) for many arms at once."""
        from scipy.sparse import csr_array

        overlap = self.estimator.nuisances.overlap
        at, shape = (cells.cell, overlap.stratum[self.rows]), (cells.size, len(overlap.lacking))
        shares = csr_array((cells.share, at), shape) @ (1.0 * overlap.lacking)
        return np.asarray(shares.reshape(*cells.shape[:2], -1).round(12))

    def _stacked(self, by_own_group: Sequence[Mean]) -> Mean:
        def join(arrays: list[Floats]) -> Floats:
            stacked = np.stack(arrays, axis=1)
            return stacked if self._has_strata else stacked[0]

        return Mean.joined(by_own_group, join)


def own(means: Estimate) -> Estimate:
    """(..., groups, columns) each group's estimate as itself, from one of `GroupMeans`."""
    owners, groups = means.shape[-3:-1]
    return means[..., np.arange(groups) % owners, np.arange(groups), :]


def gaps(means: Estimate) -> Estimate:
    """(..., groups, other groups, columns) what each group would get as another, less its own."""
    return means - own(means)[..., None, :]


def _completed(residual: Mean, predicted: Mean, supported: Mean, unseen: Mean) -> Mean:
    """The errors of predicted + supported × residual + unseen, by the product rule."""
    found = (residual * supported.value).plus(predicted).plus(unseen)
    return found.plus(supported * residual.value)


def _netted(actions: Actions) -> Actions:
    """The same actions, with all that one row gives to one arm summed in a single entry."""
    netted: list[tuple[Any, Ints | int]] = []
    for at, (_, arm) in enumerate(actions):
        share = sum(each * np.equal(arm, other) for each, other in actions)
        for _, earlier in actions[:at]:
            share = share * np.not_equal(arm, earlier)
        netted.append((share * (abs(share) > 1e-12), arm))
    return netted


def _simplified(values: Floats | Bools) -> Floats | float:
    """One number if all are alike, whose mean then costs nothing."""
    return (
        float(values[0]) if len(values) and values.min() == values.max() else values.astype(float)
    )
