"""Means, sums and differences of them, and the intervals of those.

A mean's error is kept as what each *bundle* of rows adds to it. A bundle is a cluster or a row, or
several where there are too many to keep. Bundles are independent, so the variance of any difference
follows from them, whichever rows or clusters its terms share.
"""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from fairbandit.arrays import Bools, Floats, ratio
from fairbandit.log_audit.intervals import Interval, Moments, Span, normal_quantile

_DRAWS, _MOST_DRAWN = 20_000, 200  # For the largest of so many gaps' errors.


@dataclass(frozen=True)
class Means:
    """All of one shape, but for the last axis of `errors`, which is the bundles'."""

    value: Floats
    errors: Floats
    size: Floats  # The effective number of rows.
    clusters: Floats  # The effective number of bundles; infinite if each is one row.
    unclustered: Floats  # The part of the variance that independent rows would leave.
    blind_below: Floats  # What no row was seen for. It is not random, and adds in full.
    blind_above: Floats

    def __getitem__(self, index: tuple[Any, ...]) -> "Means":
        """An axis of length 1 broadcasts, so any position on it is that one."""
        index = tuple(
            at
            if length > 1
            else 0
            if isinstance(at, int)
            else slice(None)
            if isinstance(at, slice)
            else at
            for at, length in zip(index, self.value.shape, strict=False)
        )
        return Means(*(getattr(self, field.name)[index] for field in fields(self)))

    @cached_property
    def variance(self) -> Floats:
        return np.asarray(np.einsum("...b,...b->...", self.errors, self.errors))

    def pooled(self, shares: Floats) -> "Means":
        """Averaged over the first axis, with these `shares` of each entry."""
        squares = shares**2
        return Means(
            (shares * self.value).sum(axis=0),
            (shares[..., None] * self.errors).sum(axis=0),
            ratio(1.0, ratio(squares, self.size).sum(axis=0)),
            self.clusters.max(axis=0),
            self.unclustered.min(axis=0),
            (shares * self.blind_below).sum(axis=0),
            (shares * self.blind_above).sum(axis=0),
        )

    def exact(self, span: Span, alpha: float) -> tuple[Floats, Floats]:
        """The distances to the ends of the interval that is honest for a rare reward."""
        found = Moments(self.size, self.value, self.variance * self.size).interval(span, alpha)
        seen = self.size > 0
        return seen * (self.value - found.low), seen * (found.high - self.value)

    def unmet(self, alpha: float) -> Floats:
        """The share of users that could be at an extreme, and yet be missed by every row."""
        return np.asarray(1 - (alpha / 2) ** ratio(self.unclustered, self.size))


@dataclass(frozen=True)
class Contrast:
    """A sum of means, each with a sign, whose shapes broadcast together.

    If some rewards are blank, `ends` are the same sum with those at their worst and at their best.
    """

    terms: tuple[tuple[int, Means], ...]
    span: Span
    ends: "tuple[Contrast, Contrast] | None" = None

    def __sub__(self, other: "Contrast") -> "Contrast":
        terms = self.terms + tuple((-sign, means) for sign, means in other.terms)
        if self.ends is None or other.ends is None:
            return Contrast(terms, self.span)
        ends = self.ends[0] - other.ends[1], self.ends[1] - other.ends[0]
        return Contrast(terms, self.span, ends)

    def __getitem__(self, index: tuple[Any, ...]) -> "Contrast":
        ends = self.ends and (self.ends[0][index], self.ends[1][index])
        return Contrast(tuple((sign, means[index]) for sign, means in self.terms), self.span, ends)

    @cached_property
    def value(self) -> Floats:
        return np.asarray(sum(sign * means.value for sign, means in self.terms))

    @property
    def limits(self) -> Span:
        """Each mean lies within the span, whatever the errors say."""
        ends = np.sort([np.multiply(sign, self.span) for sign, _ in self.terms]).sum(axis=0)
        return float(ends[0]), float(ends[1])

    @cached_property
    def seen(self) -> Bools:
        """Whether every term has a row."""
        return np.asarray(sum(1 * (means.size == 0) for _, means in self.terms) == 0)

    @cached_property
    def variance(self) -> Floats:
        variance = sum(means.variance for _, means in self.terms)
        for at, (sign, means) in enumerate(self.terms):
            for other_sign, other in self.terms[:at]:
                shared = np.einsum("...b,...b->...", means.errors, other.errors)
                variance = variance + 2 * sign * other_sign * shared
        return np.asarray(np.maximum(variance, 0))

    def bounds(self) -> Interval:
        """What would remain of the interval in an endless log like this one."""
        if self.ends:
            return Interval(self.value, self.ends[0].bounds().low, self.ends[1].bounds().high)
        below = sum(m.blind_below if sign > 0 else m.blind_above for sign, m in self.terms)
        above = sum(m.blind_above if sign > 0 else m.blind_below for sign, m in self.terms)
        return Interval(self.value, self.value - below, self.value + above)

    def interval(self, alpha: float) -> Interval:
        """Two-sided. The value is NaN if some term has no row."""
        value = np.where(self.seen, self.value, np.nan)
        if self.ends:
            low, high = self.ends[0].interval(alpha).low, self.ends[1].interval(alpha).high
            return Interval(value, low, high)
        bounds, (below, above) = self.bounds(), self._distances(alpha)
        parts = value, bounds.low - below, bounds.high + above
        return Interval(*(np.clip(part, *self.limits) for part in parts))

    def _distances(self, alpha: float) -> Floats:
        """The normal interval, plus what each term's exact interval adds to its own normal one.

        For independent terms that is Zou and Donner's (2008) sum in quadrature.
        """
        z, extra = normal_quantile(alpha), np.zeros((2, *self.value.shape))
        for sign, means in self.terms:
            for side, distance in enumerate(means.exact(self.span, alpha)[::sign]):
                extra[side] += distance**2 - z**2 * means.variance
        apart = sum(means.variance for _, means in self.terms)
        if len(self.terms) > 1:
            # Where the clusters' effects cancel, so does most of what they add.
            by_rows = sum(means.variance * means.unclustered for _, means in self.terms)
            left = np.minimum(1, ratio(np.maximum(self.variance, by_rows), apart, empty=1.0))
            extra = np.maximum(extra, 0) * left**1.5
        # Student's t for few clusters, with Satterthwaite's degrees of freedom.
        noise = sum(
            ratio(m.variance, apart) ** 2 / np.maximum(1, m.clusters - 1) for _, m in self.terms
        )
        stretch = -stdtrit(1 / np.maximum(noise, 1e-12), alpha / 2) / z if np.any(noise) else 1.0
        normal = stretch * np.sqrt(np.maximum(0, z**2 * self.variance + extra))
        return np.asarray(np.maximum(normal, self._least_distances(alpha)))

    def _least_distances(self, alpha: float) -> Floats:
        """Even if no error shows, a few rows may all have missed the extremes.

        With a handful of rows in each term, that happens in all of them at once far more often
        than a sum in quadrature allows. So the thinnest terms add in full.
        """
        squares, whole = np.zeros((2, 2, *self.value.shape))
        for sign, means in self.terms:
            unmet, ends = means.unmet(alpha), self.span[::sign]
            for side, end in enumerate(ends):
                distance = unmet * abs(means.value - end)
                squares[side] += distance**2
                whole[side] += distance * unmet**2
        return np.asarray(np.maximum(np.sqrt(squares), whole))

    def level_for_all(self, among: Bools, alpha: float, rng: np.random.Generator) -> float:
        """The level for each interval at which those `among` all hold at `alpha`.

        It comes from the largest of their errors (max-t), so gaps that move together cost less.
        """
        count = max(1, int(among.sum()))
        bonferroni = alpha / count
        if count > _MOST_DRAWN or count == 1 or (self.variance[among] <= 0).any():
            return bonferroni
        errors = sum(
            sign * np.broadcast_to(m.errors, (*among.shape, m.errors.shape[-1]))[among]
            for sign, m in self.terms
        ) / np.sqrt(self.variance[among, None])
        sizes, axes = np.linalg.eigh(errors @ errors.T)
        root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
        largest = abs(rng.standard_normal((_DRAWS, count)) @ root).max(axis=1)
        return float(np.clip(2 * ndtr(-np.quantile(largest, 1 - alpha)), bonferroni, alpha))
