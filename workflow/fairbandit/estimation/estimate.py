"""Estimates that add, subtract and scale, and their confidence intervals.

Every figure about a log is a sum of weighted means. A mean's error is kept as its *influence
function*, summed by cluster. Clusters are independent, so the variance of any sum follows from
those, whichever rows its terms share. Where some rewards were never seen, an estimate also carries
the same sum with them at their worst and at their best: its worst-case (Manski) bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from fairbandit.arrays import Bools, Floats, ratio
from fairbandit.estimation.intervals import ALPHA, Interval, Span, exact_distance, normal_quantile

# Max-t takes so many normal draws, which put its level within a tenth of the one asked for. Past
# so many intervals it gains little over Bonferroni's correction, and costs much.
_DRAWS, _MOST_DRAWN = 20_000, 200


@dataclass(frozen=True)
class Mean:
    """Weighted means. The arrays broadcast together, but for the last axis of `influence`."""

    value: Floats
    influence: Floats  # What each cluster adds to the error.
    rows: Floats  # The effective number of rows (Kish 1965).
    clusters: Floats  # The effective number of clusters; without clusters, of rows.
    freedom: Floats  # The degrees of freedom of the variance.
    row_variance: Floats  # The variance that the mean would have if its rows were independent.
    below: Floats  # How far below the mean one more row could lie,
    above: Floats  # and how far above.

    def __mul__(self, factor: Floats | float) -> "Mean":
        size, is_negative = np.abs(factor), np.less(factor, 0)
        return replace(
            self,
            value=self.value * factor,
            influence=self.influence * np.asarray(factor)[..., None],
            row_variance=self.row_variance * size**2,
            below=size * np.where(is_negative, self.above, self.below),
            above=size * np.where(is_negative, self.below, self.above),
        )

    def plus(self, other: "Mean") -> "Mean":
        """This mean with another's value and error added: a regression's correction to it."""
        influence = self.influence + other.influence
        return replace(self, value=self.value + other.value, influence=influence)

    def map(self, change: Callable[[Floats], Floats], shape: tuple[int, ...]) -> "Mean":
        """Rearrange the means, taken at `shape`. `change` must leave a last axis alone."""
        return Mean.joined([self], lambda arrays: change(arrays[0]), shape)

    @staticmethod
    def joined(
        means: Sequence["Mean"],
        join: Callable[[list[Floats]], Floats],
        shape: tuple[int, ...] | None = None,
    ) -> "Mean":
        """Several means as one. `join` gets each field of them all, with a last axis to spare."""
        found = {}
        for name in (field.name for field in fields(Mean)):
            arrays = [np.asarray(getattr(mean, name)) for mean in means]
            arrays = arrays if name == "influence" else [array[..., None] for array in arrays]
            # A mean without any error keeps a single 0 for all of its clusters.
            width = max(array.shape[-1] for array in arrays)
            shapes = ((*(shape or mean.value.shape), width) for mean in means)
            pairs = zip(arrays, shapes, strict=True)
            joined = join([a if a.shape == full else np.broadcast_to(a, full) for a, full in pairs])
            found[name] = joined if name == "influence" else joined[..., 0]
        return Mean(**found)

    @cached_property
    def variance(self) -> Floats:
        return _covariance(self, self)


@dataclass(frozen=True)
class Estimate:
    """An array of estimates, each a sum of `terms` whose shapes broadcast together.

    Estimates from one `GroupMeans` add and subtract, scale by a number, and index like arrays.
    """

    terms: tuple[Mean, ...]
    limits: Span  # What the truth must lie within, whatever the errors say.
    # The design effect of the most extreme values: how many of them tend to come in one cluster.
    tail_design_effect: float = 1.0
    worst_case: "tuple[Estimate, Estimate] | None" = None  # The lower bound, and the upper.

    def __add__(self, other: "Estimate") -> "Estimate":
        worst_case = None
        if self.worst_case or other.worst_case:
            worst_case = self.lower + other.lower, self.upper + other.upper
        return Estimate(
            self.terms + other.terms,
            (self.limits[0] + other.limits[0], self.limits[1] + other.limits[1]),
            max(self.tail_design_effect, other.tail_design_effect),
            worst_case,
        )

    def __mul__(self, factor: float) -> "Estimate":
        low, high = sorted(end * factor for end in self.limits)
        worst_case = None
        if self.worst_case:
            ends = self.lower * factor, self.upper * factor
            worst_case = ends[::-1] if factor < 0 else ends
        terms = tuple(term * factor for term in self.terms)
        return Estimate(terms, (low, high), self.tail_design_effect, worst_case)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return self + other * -1.0

    def __getitem__(self, index: Any) -> "Estimate":
        at = (*(index if isinstance(index, tuple) else (index,)), slice(None))
        return replace(
            self,
            terms=tuple(term.map(lambda array: array[at], self.shape) for term in self.terms),
            worst_case=self.worst_case and (self.lower[index], self.upper[index]),
        )

    @staticmethod
    def concatenate(parts: Sequence["Estimate"]) -> "Estimate":
        """Estimates with the same number of terms, joined along their last axis."""
        worst_case = None
        if any(part.worst_case for part in parts):
            lower, upper = [part.lower for part in parts], [part.upper for part in parts]
            worst_case = Estimate.concatenate(lower), Estimate.concatenate(upper)
        whole = (replace(part, worst_case=None)[...].terms for part in parts)
        terms = tuple(
            Mean.joined(alike, lambda arrays: np.concatenate(arrays, -2))
            for alike in zip(*whole, strict=True)
        )
        lows, highs = zip(*(part.limits for part in parts), strict=True)
        effect = max(part.tail_design_effect for part in parts)
        return Estimate(terms, (min(lows), max(highs)), effect, worst_case)

    @property
    def lower(self) -> "Estimate":
        """The estimate with every unseen reward at its worst."""
        return self.worst_case[0] if self.worst_case else self

    @property
    def upper(self) -> "Estimate":
        """The estimate with every unseen reward at its best."""
        return self.worst_case[1] if self.worst_case else self

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @cached_property
    def value(self) -> Floats:
        """The point estimate, which is NaN where no row says anything about some term."""
        return np.asarray(np.clip(sum(term.value for term in self.terms), *self.limits))

    @cached_property
    def variance(self) -> Floats:
        """The cluster-robust variance."""
        variance = sum((term.variance for term in self.terms), np.zeros(()))
        for at, term in enumerate(self.terms):
            variance = variance + 2 * sum(_covariance(term, other) for other in self.terms[:at])
        return np.asarray(np.maximum(variance, 0))

    def bounds(self) -> Interval:
        """The worst-case bounds: what would remain of the interval in an endless log like this."""
        return Interval(self.value, self.lower.value, self.upper.value)

    def interval(self, alpha: float = ALPHA) -> Interval:
        """Two-sided intervals, each of which misses with a chance of at most about `alpha`."""
        low = self.lower.value - self.lower._distance(alpha, upward=False)
        high = self.upper.value + self.upper._distance(alpha, upward=True)
        return Interval(self.value, np.clip(low, *self.limits), np.clip(high, *self.limits))

    def simultaneous_level(self, among: Bools, alpha: float, rng: np.random.Generator) -> float:
        """The level for each interval at which those `among` all hold together at `alpha`.

        It comes from the largest of their errors (max-t), so gaps that move together cost less.
        """
        count = max(1, int(among.sum()))
        bonferroni = alpha / count
        if count > _MOST_DRAWN or count == 1:
            return bonferroni
        terms = replace(self, worst_case=None)[among].terms
        errors = sum((term.influence for term in terms), np.zeros(()))
        if not (size := np.linalg.norm(errors, axis=1, keepdims=True)).all():
            return bonferroni
        errors = errors / size
        sizes, axes = np.linalg.eigh(errors @ errors.T)
        root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
        largest = abs(rng.standard_normal((_DRAWS, count)) @ root).max(axis=1)
        return float(np.clip(2 * ndtr(-np.quantile(largest, 1 - alpha)), bonferroni, alpha))

    def ratio_to(self, other: "Estimate", alpha: float = ALPHA) -> Interval:
        """Fieller's interval for self / other: the r for which self − r × other may be 0.

        Each estimate enters with the distance to its own confidence bound, so a rare reward keeps
        its lopsided interval. The ends are infinite unless `other` is shown to be above 0.
        """
        top, bottom = self.interval(alpha), other.interval(alpha)
        ends = []
        for sign, b, b_end, a in (-1, self.lower, top.low, other), (1, self.upper, top.high, other):
            # The denominator's far end is the one that carries the ratio outward.
            is_larger = sign * b_end < 0
            a_value = np.where(is_larger, a.upper.value, a.lower.value)
            a_far = abs(np.where(is_larger, bottom.high, bottom.low) - a_value)
            b_far = abs(b_end - b.value)
            shared = ((b + a.lower).variance - b.variance - a.lower.variance) / 2
            correlation = np.clip(ratio(shared, np.sqrt(b.variance * a.lower.variance)), -1, 1)
            # The roots of (b − r a)² = b_far² + r² a_far² − 2 r correlation b_far a_far.
            square, middle = a_value**2 - a_far**2, b.value * a_value - correlation * b_far * a_far
            constant = b.value**2 - b_far**2
            root = np.sqrt(np.maximum(0, middle**2 - square * constant))
            # Of the two forms of a root, this one also holds where `square` is 0 or less.
            is_bounded = (bottom.low > 0) | ((other.limits[0] >= 0) & (sign < 0) & (b_end >= 0))
            end = np.where(
                sign * middle < 0,
                ratio(constant, middle - sign * root),
                ratio(middle + sign * root, square),
            )
            ends.append(np.where(is_bounded, end, sign * np.inf))
        value = np.where(bottom.value > 0, ratio(top.value, bottom.value), np.nan)
        return Interval(value, *ends)

    def _distance(self, alpha: float, *, upward: bool) -> Floats:
        """From the value to one end of its interval.

        That is Student's t times the standard error, corrected for skew: by what the terms' exact
        intervals, added in quadrature (Zou and Donner 2008), differ from their normal ones.
        """
        exact = normal = squares = thin = np.zeros(())
        for term in self.terms:
            ahead, behind = (term.above, term.below) if upward else (term.below, term.above)
            rows = np.maximum(term.clusters, term.rows / self._design_effect)
            variance = np.minimum(term.row_variance * term.rows, ahead * behind)
            exact = exact + exact_distance(rows, variance, ahead, behind, alpha) ** 2
            normal = normal + normal_quantile(alpha) ** 2 * ratio(variance, rows)
            # Even if no error shows, this share of users could be at the extreme and yet be missed
            # by every row. With a handful of rows in each term, that happens in all of them at
            # once far more often than quadrature allows, so the thinnest terms add in full.
            missed = 1 - (alpha / 2) ** ratio(1.0, rows)
            squares, thin = squares + (missed * ahead) ** 2, thin + missed**3 * ahead
        exact, normal = np.sqrt(exact), np.sqrt(normal)
        distance = -stdtrit(self._freedom, alpha / 2) * np.sqrt(self.variance)
        distance = distance * np.minimum(1, ratio(exact, normal, 1.0))  # It never turns negative.
        distance = distance + np.maximum(0, exact - normal)
        return np.asarray(np.maximum(distance, np.maximum(np.sqrt(squares), thin)))

    @cached_property
    def _design_effect(self) -> Floats | float:
        """What the exact intervals divide their rows by (Korn and Graubard 1998).

        They allow for extreme values, so it is no more than the design effect of those.
        """
        if self.tail_design_effect == 1:
            return 1.0
        by_rows = sum(term.row_variance for term in self.terms)
        return np.asarray(np.clip(ratio(self.variance, by_rows, 1.0), 1, self.tail_design_effect))

    @cached_property
    def _freedom(self) -> Floats:
        """Satterthwaite's degrees of freedom."""
        apart = sum(term.variance for term in self.terms)
        inverse = sum(ratio(term.variance, apart) ** 2 / term.freedom for term in self.terms)
        return ratio(1.0, inverse, empty=np.inf)


def _covariance(one: Mean, other: Mean) -> Floats:
    return np.asarray(np.einsum("...c,...c->...", one.influence, other.influence))
