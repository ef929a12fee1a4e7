"""A model of who was eligible for a treatment, along which the overlap scan searches.

Many rules are no box: a cut on a score or a ratio, a cut that differs by store, or a comparison of
two features. Most are close to a cut on a quadratic form f of a few features, so this fits

    P(treated | x) = u × expit(f(x))

The ceiling u is the chance that an eligible user had. Without it, a logistic regression would blur
a sharp edge, in order to fit the many eligible users who were not treated. The fit only says where
the scan should look, so no error rate rests on the constants here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import chdtrc, expit, logit

from fairbandit.arrays import Bools, Floats, Ints, ratio
from fairbandit.data.features import Covariate
from fairbandit.data.logged import FOLDS
from fairbandit.estimation.independence import LEVEL
from fairbandit.estimation.learners import Matrix

_MOST_FEATURES, _MOST_PAIRS, _MOST_COLUMNS = 12, 2, 160  # In one model.
_MOST_CELLS = 100  # The combinations of two features' levels.
_MOST_PAIRED, _MOST_ROWS = 40, 20_000  # Features that are tried in pairs, and rows that are read.
_FAINT = 0.02  # A feature with a p-value below this joins a model.
# The linear model is fitted if the features show together, but none so well as to lead to the rest.
_TOGETHER, _OBVIOUS = 0.1, 1e-20
_UNLIKELY = 0.25  # The scan needs a model only if some users had under this part of the ceiling.
_PENALTY, _MOST_STEPS, _MOST_HALVINGS, _LEAST_GAIN = 0.001, 30, 8, 0.1
Terms = list[tuple[int, ...]]  # Each is a feature, or a pair of features that act together.


class EligibilityModel:
    """Of each of so many `treatments`, for the `members` of one block of shuffled rows."""

    def __init__(
        self,
        covariates: Sequence[Covariate],
        members: Ints,
        treatment: Ints,
        treatments: int,
        fold: Ints,
    ) -> None:
        self._covariates, self._members, self._fold = covariates, members, fold
        self._rows = members[:_MOST_ROWS]
        self._treatment = treatment[self._rows]
        self._levels = [each.levels[self._rows].astype(np.int64) for each in covariates]
        self._sizes = [int(codes.max()) + 1 for codes in self._levels]
        self._numbers = {
            at: each.standardised(self._rows)[:, 0]
            for at, each in enumerate(covariates)
            if each.amounts is not None
        }
        self._share = np.bincount(self._treatment, minlength=treatments) / len(self._rows)
        self._alone = [self._pearson(*each) for each in zip(self._levels, self._sizes, strict=True)]
        self._p_alone = np.array([chdtrc(max(1, freedom), chi) for chi, freedom in self._alone])
        for at, numbers in self._numbers.items():
            self._p_alone[at] = _either(self._p_alone[at], chdtrc(1, self._trend(numbers)))
        self._pairs = self._clear_pairs()

    def predictions(self, treatment: int) -> list[Matrix]:
        """Each is (all rows,) the members' f, out of fold, by a model that finds some ineligible.

        One model is quadratic in the features that show. The other is linear in all that are cheap
        to fit, since a cut on a score of many features may be too faint to show in any one of them.
        """
        got, p_values = self._treatment == treatment, self._p_alone[:, treatment]
        clearest = np.argsort(p_values, kind="stable")
        found = []
        if self._pairs[treatment] or p_values.min() < LEVEL / len(p_values):
            faint: Terms = [(at,) for at in clearest if p_values[at] < _FAINT]
            terms = self._extended([], self._pairs[treatment] + faint)
            found.append(self._predicted(terms, got, has_squares=True))
        if len(p_values) > 2 and p_values.min() > _OBVIOUS and _combined(p_values) < _TOGETHER:
            cheap: Terms = [
                (at,) for at in clearest if self._width(at) <= 2 or p_values[at] < _FAINT
            ]
            found.append(self._predicted(self._extended([], cheap), got, has_squares=False))
        return [each for each in found if each is not None]

    def _predicted(self, terms: Terms, got: Bools, has_squares: bool) -> Matrix | None:
        """f from these `terms` and any that it lacks. None if nobody's chance was much lower."""
        fit = _fit(x := self._design(terms, self._rows, has_squares), got)
        while (more := self._extended(terms, self._missing(terms, fit))) != terms:
            fit = _fit(x := self._design(terms := more, self._rows, has_squares), got)
        if fit.eligible.min() > _UNLIKELY:
            return None
        others = (self._fold[self._rows] != fold for fold in range(FOLDS["cross-fitting"]))
        slopes = np.array([_fit(x[each], got[each]).slopes for each in others], np.float32)
        found = np.zeros(len(self._fold), np.float32)
        for first in range(0, len(self._members), _MOST_ROWS):
            rows = self._members[first : first + _MOST_ROWS]
            x = self._design(terms, rows, has_squares) if first else x
            found[rows] = np.einsum("rc,rc->r", x, slopes[self._fold[rows]])
        return found

    def _clear_pairs(self) -> list[Terms]:
        """For each treatment, the pairs of features that show beyond what each does alone."""
        alone, clearest = self._alone, np.argsort(self._p_alone.min(axis=1), kind="stable")
        pairs = [
            (i, j)
            for i, j in combinations(clearest[:_MOST_PAIRED], 2)
            if self._sizes[i] * self._sizes[j] <= _MOST_CELLS
        ]
        p_pair = np.ones((len(pairs), len(self._share)))
        for at, (i, j) in enumerate(pairs):
            codes = self._levels[i] * self._sizes[j] + self._levels[j]
            value, freedom = self._pearson(codes, self._sizes[i] * self._sizes[j])
            value, freedom = value - alone[i][0] - alone[j][0], freedom - alone[i][1] - alone[j][1]
            p_pair[at] = chdtrc(max(1, freedom), np.maximum(0, value))
        return [
            [
                pairs[at]
                for at in np.argsort(p_values, kind="stable")[:_MOST_PAIRS]
                if p_values[at] < _FAINT / len(pairs)
            ]
            for p_values in p_pair.T
        ]

    def _width(self, at: int) -> int:
        return 1 if at in self._numbers else self._sizes[at]

    def _extended(self, terms: Terms, candidates: Terms) -> Terms:
        """With each of the `candidates` for which there is room. A pair brings its two features."""
        for term in candidates:
            more = list(dict.fromkeys([*terms, *((at,) for at in term), term]))
            columns = sum(math.prod(map(self._width, each)) for each in more)
            if columns <= _MOST_COLUMNS and sum(len(each) == 1 for each in more) <= _MOST_FEATURES:
                terms = more
        return terms

    def _missing(self, terms: Terms, fit: "_Fit") -> Terms:
        """The features that a score test adds. One that only shifts the edge is too faint alone."""
        p_values, residual, variance = {}, fit.residual, fit.variance
        for at, codes in enumerate(self._levels):
            if (at,) not in terms:
                sums, spread = np.bincount(codes, residual), np.bincount(codes, variance)
                p_values[at] = chdtrc(max(1, self._sizes[at] - 1), ratio(sums**2, spread).sum())
                if (numbers := self._numbers.get(at)) is not None:
                    centred = numbers - ratio(numbers @ variance, variance.sum())
                    trend = ratio((centred @ residual) ** 2, centred**2 @ variance)
                    p_values[at] = _either(p_values[at], chdtrc(1, trend))
        clearest = sorted(p_values, key=p_values.__getitem__)
        return [(at,) for at in clearest if p_values[at] < _FAINT]

    def _pearson(self, codes: Ints, size: int) -> tuple[Floats, int]:
        """Each treatment's χ² against some `codes`, and its degrees of freedom."""
        share = self._share
        table = np.bincount(codes * len(share) + self._treatment, minlength=size * len(share))
        table = table.reshape(size, -1)
        users = table.sum(axis=1, keepdims=True)
        value = ratio((table - users * share) ** 2, users * share * (1 - share)).sum(axis=0)
        return value, int(np.count_nonzero(users)) - 1

    def _trend(self, numbers: Matrix) -> Floats:
        """Each treatment's χ² for a linear trend in some `numbers` (Cochran and Armitage)."""
        centred, share = numbers - numbers.mean(), self._share
        sums = np.bincount(self._treatment, centred, len(share))
        return ratio(sums**2, centred @ centred * share * (1 - share))

    def _design(self, terms: Terms, rows: Ints, has_squares: bool) -> Matrix:
        """A constant, each feature's columns, any numbers' squares, and each pair's products."""
        own = {term[0]: self._columns(term[0], rows) for term in terms if len(term) == 1}
        columns = [np.ones((len(rows), 1), np.float32), *own.values()]
        if has_squares:
            columns += [np.square(x[:, :1]) for at, x in own.items() if at in self._numbers]
        for i, j in (term for term in terms if len(term) == 2):
            columns.append((own[i][:, :, None] * own[j][:, None, :]).reshape(len(rows), -1))
        return np.hstack(columns)

    def _columns(self, at: int, rows: Ints) -> Matrix:
        covariate = self._covariates[at]
        if covariate.amounts is None:
            return np.asarray(
                covariate.levels[rows, None] == np.arange(self._sizes[at]), np.float32
            )
        return covariate.standardised(rows)


def _combined(p_values: Floats) -> float:
    """One p-value from several, by Fisher's method."""
    return float(chdtrc(2 * len(p_values), -2 * np.log(p_values).sum()))


def _either(first: Floats, second: Floats) -> Floats:
    """The p-value of the better of two tests, by Bonferroni's correction."""
    return np.asarray(np.minimum(1, 2 * np.minimum(first, second)))


@dataclass(frozen=True)
class _Fit:
    """The model at some parameters, for rows that `got` the treatment or did not."""

    theta: Floats  # The slopes of f, and then the logit of the ceiling.
    got: Bools
    eligible: Floats  # (rows,) expit(f)

    @property
    def slopes(self) -> Floats:
        return self.theta[:-1]

    @cached_property
    def chance(self) -> Floats:
        return np.asarray(np.clip(expit(self.theta[-1]) * self.eligible, 1e-9, 1 - 1e-9))

    @property
    def log_likelihood(self) -> float:
        return float(np.log(np.where(self.got, self.chance, 1 - self.chance)).sum())

    @property
    def residual(self) -> Floats:
        """(rows,) the derivative of the log-likelihood by f."""
        return (self.got - self.chance) / (1 - self.chance) * (1 - self.eligible)

    @property
    def variance(self) -> Floats:
        """(rows,) of that."""
        return self.chance / (1 - self.chance) * (1 - self.eligible) ** 2


def _fit(x: Matrix, got: Bools) -> _Fit:
    """By penalised Fisher scoring. The first column of `x` is the constant.

    The likelihood has a second peak, where the ceiling is high and f is only a gentle slope. To
    find a narrow hole instead, the fit starts with nearly everyone eligible, and f takes its shape
    for the first two steps before the ceiling may move.
    """
    share = (got.sum() + 0.5) / (len(got) + 1)
    ceiling = min(1.02 * share, (1 + share) / 2)
    slopes = np.zeros((len(x), x.shape[1] + 1), order="F")
    inputs, penalty = (
        np.asfortranarray(x, np.float64),
        np.append(np.full(x.shape[1], _PENALTY), 1e-6),
    )

    def evaluate(theta: Floats) -> tuple[_Fit, float]:
        fit = _Fit(theta, got, expit(inputs @ theta[:-1]))
        return fit, fit.log_likelihood - penalty @ theta**2 / 2

    fit, best = evaluate(np.r_[logit(share / ceiling), np.zeros(x.shape[1] - 1), logit(ceiling)])
    for step in range(_MOST_STEPS):
        is_free = step >= 2
        # The derivatives of log(chance).
        np.multiply(inputs, (1 - fit.eligible)[:, None], out=slopes[:, :-1])
        slopes[:, -1] = expit(-fit.theta[-1]) * is_free
        gradient = ((got - fit.chance) / (1 - fit.chance)) @ slopes - penalty * fit.theta
        slopes *= np.sqrt(fit.chance / (1 - fit.chance))[:, None]
        move = np.linalg.solve(slopes.T @ slopes + np.diag(penalty), gradient)
        tries = (evaluate(fit.theta + move / 2**halved) for halved in range(_MOST_HALVINGS))
        fit, value = next((each for each in tries if each[1] > best), (fit, best))
        if is_free and value - best < _LEAST_GAIN:
            break
        best = value
    return fit
