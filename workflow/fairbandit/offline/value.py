"""What a policy is worth, judged on held-out rows."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.model import Sample
from fairbandit.offline.assignment import Assignment
from fairbandit.offline.intervals import ALPHA, Interval, Moments, Span, normal_quantile


@dataclass(frozen=True)
class Value:
    value: float
    low: float
    high: float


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
        # Users who never got the chosen arm could have had any reward.
        blind = np.bincount(part, self._never_logged(rows.profile, chosen), parts) / np.maximum(
            1, np.bincount(part, minlength=parts)
        )
        counts = np.bincount(part[matched], minlength=parts)
        low, high = (
            found.low + blind * (self.span[0] - found.low),
            found.high + blind * (self.span[1] - found.high),
        )
        return Interval(np.where(counts > 0, found.value, np.nan), low, high), counts

    def doubly_robust(self, arm: Ints, minus: Ints | None = None) -> Value:
        """The value of giving each profile its `arm` (Dudík et al. 2011), or its gain over `minus`.

        A normal interval is too narrow when few rewards were seen, and has no width when none
        were. So each end allows for one more matched row, with the most extreme reward.
        """
        profile, count = self.rows.profile, len(self.rows)
        differs = np.ones(count, bool) if minus is None else (arm != minus)[profile]
        if not differs.any():
            return Value(0.0, 0.0, 0.0)
        terms, weight = self._terms(arm)
        blind = self._never_logged(profile, arm[profile])
        centre = float(np.mean(self.fitted[profile, arm[profile]]))
        reach = np.array([centre - self.span[0], self.span[1] - centre])
        if minus is not None:
            other_terms, other_weight = self._terms(minus)
            terms, weight = terms - other_terms, (weight + other_weight) * differs
            blind, reach = (
                (blind + self._never_logged(profile, minus[profile])) * differs,
                np.full(2, reach.max()),
            )
        extra = (
            reach * (np.sum(weight**2) / weight.sum() if weight.any() else differs.sum()) / count
        )
        margin = (
            extra
            + normal_quantile(ALPHA) * np.sqrt(terms.var() / count + extra**2)
            + reach * blind.mean()
        )
        value = float(terms.mean())
        lowest, highest = (
            self.span
            if minus is None
            else (self.span[0] - self.span[1], self.span[1] - self.span[0])
        )
        return Value(
            *np.clip([value, value - margin[0], value + margin[1]], lowest, highest).tolist()
        )

    def _terms(self, arm: Ints) -> tuple[Floats, Floats]:
        rows = self.rows
        expected = self.fitted[rows.profile, arm[rows.profile]]
        weight = (arm[rows.profile] == rows.arm) / self.assignment.propensity(rows)
        return expected + weight * (rows.reward - expected), weight

    def _never_logged(self, profile: Ints, arm: Ints) -> Floats:
        return np.asarray(1.0 * (self.assignment.chance[profile, arm] == 0))
