"""What a policy is worth, judged on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from fairbandit.causal.model import Sample
from fairbandit.log_audit.assignment import Assignment
from fairbandit.log_audit.intervals import ALPHA, Interval, Moments, Span, normal_quantile
from fairbandit.support.arrays import Floats, Ints, ratio, total


@dataclass(frozen=True)
class Value:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class _Terms:
    """A policy's doubly robust terms (Dudík et al. 2011), whose mean is its value. All (rows,)."""

    value: Floats
    weight: Floats  # Of the row's own reward.
    blind: Floats  # 1 where such users never got the policy's arm, so that any reward is possible.


@dataclass(frozen=True)
class HeldOut:
    rows: Sample
    assignment: Assignment
    span: Span
    fitted: Floats  # (profiles, arms) mean rewards from the learning half

    def replay(self, chosen: Ints, part: Ints, parts: int) -> tuple[Interval, Ints]:
        """The mean reward where `chosen` is the logged arm, by inverse propensities, in each part
        of the leading rows; and the number of such rows."""
        rows = self.rows.take(slice(len(chosen)))
        matched = np.flatnonzero(chosen == rows.arm)
        weight = 1 / self.assignment.propensity(rows.take(matched))
        found = Moments.of(part[matched], parts, rows.reward[matched], weight).interval(self.span)
        never = self._never_logged(rows.profile, chosen)
        blind = ratio(total(part, never, parts), np.bincount(part, minlength=parts))
        low = found.low + blind * (self.span[0] - found.low)
        high = found.high + blind * (self.span[1] - found.high)
        counts = np.bincount(part[matched], minlength=parts)
        return Interval(np.where(counts > 0, found.value, np.nan), low, high), counts

    def doubly_robust(self, arm: Ints) -> Value:
        """The value of giving each profile its `arm`."""
        return _mean(self._terms(arm), self._reach(arm), self.span)

    def gain(self, arm: Ints, over: Ints) -> Value:
        """How much more `arm` is worth than `over`, paired: rows that both treat alike cancel."""
        differs = (arm != over)[self.rows.profile]
        if not differs.any():
            return Value(0.0, 0.0, 0.0)
        one, other = self._terms(arm), self._terms(over)
        weight, blind = (one.weight + other.weight) * differs, (one.blind + other.blind) * differs
        return self._difference(_Terms(one.value - other.value, weight, blind), arm)

    def gain_over_log(self, arm: Ints) -> Value:
        """How much more `arm` is worth than what was done, paired."""
        terms = self._terms(arm)
        return self._difference(replace(terms, value=terms.value - self.rows.reward), arm)

    def _difference(self, terms: _Terms, arm: Ints) -> Value:
        length = self.span[1] - self.span[0]
        return _mean(terms, np.full(2, self._reach(arm).max()), (-length, length))

    def _terms(self, arm: Ints) -> _Terms:
        rows, chosen = self.rows, arm[self.rows.profile]
        expected = self.fitted[rows.profile, chosen]
        weight = (chosen == rows.arm) / self.assignment.propensity(rows)
        value = expected + weight * (rows.reward - expected)
        return _Terms(value, weight, self._never_logged(rows.profile, chosen))

    def _reach(self, arm: Ints) -> Floats:
        """How far one reward can lie below what is expected, and how far above."""
        expected = self.fitted[np.arange(len(arm)), arm]
        centre = np.average(expected, weights=self.assignment.users)
        return np.array([centre - self.span[0], self.span[1] - centre])

    def _never_logged(self, profile: Ints, arm: Ints) -> Floats:
        return np.asarray(1.0 * (self.assignment.chance[profile, arm] == 0))


def _mean(terms: _Terms, reach: Floats, limits: Span) -> Value:
    """A normal interval is too narrow when few rewards were seen, and has no width when none were.
    So each end allows for one more matched row, with the most extreme reward."""
    count, weight = len(terms.value), terms.weight
    extra = reach * ratio(np.sum(weight**2), weight.sum(), empty=float(count)) / count
    sampling = normal_quantile(ALPHA) * np.sqrt(terms.value.var() / count + extra**2)
    below, above = extra + sampling + reach * terms.blind.mean()
    value = terms.value.mean()
    return Value(*np.clip([value, value - below, value + above], *limits).tolist())
