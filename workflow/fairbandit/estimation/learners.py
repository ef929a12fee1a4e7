"""Cross-fitted regression and classification: the models behind the nuisances.

No row's prediction comes from a model that saw it, or any row of its cluster. The default is a
stack (Breiman 1996) of three learners, weighted by non-negative least squares on those predictions:

1. a constant for each cell, which wins in a randomised log;
2. a linear or logistic model, with a random intercept for each label;
3. boosted trees on top of that. Trees alone would shrink a smooth trend, and so leave a bias.

The sizes and penalties here bound the work or tune the fit. No guarantee rests on their values, and
`benchmarks/calibration.py` measures the intervals that they lead to.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Bools, Floats, Ints, centred, combined, ratio, total
from fairbandit.data.features import MOST_LEVELS, Covariate
from fairbandit.data.logged import FOLDS, LoggedData
from fairbandit.errors import FairbanditError
from fairbandit.estimation.intervals import ALPHA, normal_quantile

Matrix = NDArray[np.float32]
_PENALTIES = np.logspace(0, 7, 8)  # Of a ridge regression, to choose from.
_VALUES_AT_ONCE, _MOST_ROWS = 4 * 10**6, 300_000  # To train on, or to predict in one go.
_TREE_ROWS = 500, 40_000  # The fewest that trees are tried on, and the most that they get.
_TREE_VISITS = 15 * 10**7  # Rows × columns × trees, which is what predicting costs.
_FEWEST = 30  # Rows for a linear model.
_PLENTY = 200  # Rows for each combination of labels, from which it can have an effect of its own.
_BACKFITS, _FLAGS = 3, 12


class Learner(Protocol):
    """A scikit-learn estimator."""

    def fit(self, X: Any, y: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


class Design:
    """Covariates as a matrix: numbers standardised, with a flag if missing, and labels as flags.

    `factors` are the codes that get random intercepts. Where a few labels are all that there is,
    their combination says everything, and the default learners need no matrix. An `extra` number
    is the last column. A feature of very many labels has only so many `flags`.
    """

    def __init__(
        self,
        data: LoggedData,
        covariates: Sequence[Covariate],
        extra: Floats | None = None,
        flags: int = _FLAGS,
    ) -> None:
        self.fold = data.split("cross-fitting")
        self.factors = [each.values for each in covariates if each.values is not None]
        labels = [each for each in covariates if each.amounts is None]
        # Coarsened levels are ranked by their rows, and every label has a random intercept besides.
        levels = (np.minimum(c.levels, flags - 1) if c.is_coarsened else c.levels for c in labels)
        self._labels = [(codes, int(codes.max()) + 1) for codes in levels]
        self._numbers = [each for each in covariates if each.amounts is not None]
        if extra is not None:
            self._numbers.append(Covariate(np.zeros(0, np.int8), extra))
        self.width = sum(size for _, size in self._labels)
        self.width += sum(each.width for each in self._numbers)
        self.most_rows = min(_MOST_ROWS, _VALUES_AT_ONCE // max(1, self.width))
        self.is_saturated = not self._numbers and len(labels) <= 1
        if not self._numbers and len(labels) <= MOST_LEVELS:
            combination = combined([each.codes for each in labels], len(data))
            self.is_saturated |= bool((combination.max() + 1) * _PLENTY <= len(data))
            if self.is_saturated:
                self.factors = [each.codes for each in labels] + [combination] * (len(labels) > 1)

    def __getitem__(self, rows: Ints) -> Matrix:
        matrix, at = np.zeros((len(rows), self.width), np.float32, order="F"), 0
        for codes, size in self._labels:
            matrix[np.arange(len(rows)), at + codes[rows].astype(np.int64)] = 1
            at += size
        for number in self._numbers:
            matrix[:, at : at + number.width] = number.standardised(rows)
            at += number.width
        return matrix

    def for_trees(self, matrix: Matrix, *others: NDArray[Any]) -> Matrix:
        """A `matrix` with each feature's flags in one column, since trees pay for every column."""
        columns, at = [], 0
        for _, size in self._labels:
            columns.append(matrix[:, at : at + size] @ np.arange(size, dtype=np.float32))
            at += size
        return np.column_stack([*columns, matrix[:, at:], *others]).astype(np.float32, copy=False)

    def chunks(self, rows: Ints) -> Iterator[tuple[Ints, Matrix]]:
        """The `rows` and their matrix, a part at a time."""
        for first in range(0, len(rows), self.most_rows):
            part = rows[first : first + self.most_rows]
            yield part, self[part]

    def folds(self, usable: Bools | bool = True) -> Iterator[tuple[Ints, Ints]]:
        """For each fold, the `usable` rows to train on, and the rows to predict."""
        for fold in range(FOLDS["cross-fitting"]):
            train = np.flatnonzero((self.fold != fold) & usable)
            if len(train) and len(held := np.flatnonzero(self.fold == fold)):
                yield train if self.is_saturated else train[: self.most_rows], held


def regress(design: Design, target: Floats, block: Ints, column: Ints, cell: Ints) -> Matrix:
    """(rows, columns) what the covariates add to `target`, up to a constant for each `cell`.

    Every block and column has its own effects, shrunk toward common ones. A cell lies within one
    of each. `target` should have a variance near 1, since the result has single precision.
    """
    known, residual = ~np.isnan(target), centred(target, cell)
    columns, everyone = int(column.max()) + 1, np.arange(len(target))
    linear, boosted = np.zeros((2, len(target), columns), np.float32)
    trees_help = None if not design.is_saturated else False  # The first fold decides it.
    for train, held in design.folds(known):
        left, trees = residual[train], None
        has_matrix = not design.is_saturated and len(train) >= _FEWEST
        if has_matrix:
            x, where = design[train], block[train].astype(np.int64) * columns + column[train]
            slopes = _slopes(x, left, where, cell[train], (int(block.max()) + 1) * columns)
            slopes = slopes.reshape(-1, columns, design.width)
            left = left - _linear(x, block[train], slopes)[np.arange(len(x)), column[train]]
        effects = _RandomIntercepts(design.factors, block, columns)
        left = effects.fit(train, left, column[train], cell[train])
        linear[held] = effects.predict(held)
        if not has_matrix:
            continue
        if trees_help is not False and len(train) >= _TREE_ROWS[0]:
            if cell.max() < slopes.shape[0] * columns:
                # A cell's constant has taken up part of any curve that confounds it. Trees that
                # can tell the cells apart get it back, or they would fit too flat a curve.
                fitted = _linear(x, block[train], slopes) + effects.predict(train)
                left = target[train] - fitted[np.arange(len(x)), column[train]]
            inputs = design.for_trees(x, block[train], column[train])
            trees = _trees("Regressor", inputs, left, linear.size)
        for rows, x in design.chunks(held):
            linear[rows] += _linear(x, block[rows], slopes)
            if trees and trees_help is None:
                left = centred(target[rows] - linear[rows, column[rows]], cell[rows])
                change = trees.predict(design.for_trees(x, block[rows], column[rows]))
                change = centred(np.where(known[rows], change, np.nan), cell[rows])
                trees_help = _is_gain(left**2 - (left - change) ** 2)
            for each in range(columns) if trees and trees_help else ():
                inputs = design.for_trees(x, block[rows], np.full(len(x), each, np.int8))
                boosted[rows, each] = trees.predict(inputs)  # type: ignore[union-attr]
    boosted += linear
    members = [linear, boosted] if trees_help else [linear]
    logged = [centred(np.where(known, each[everyone, column], np.nan), cell) for each in members]
    weights = _stack_weights(logged, residual)
    return np.asarray(sum(np.float32(w) * each for w, each in zip(weights, members, strict=True)))


def classify(design: Design, label: Ints, block: Ints, shares: Floats, keep: int = 0) -> Matrix:
    """(rows, labels) the probability of each `label`, which has these `shares` of each block.

    The logistic model of a block takes the columns that show on their own, and the last `keep`.
    """
    labels = shares.shape[1]
    constant = shares.astype(np.float32)[block]
    linear, boosted = constant.copy(), None
    trees_help = None if not design.is_saturated else False
    for train, held in design.folds():
        y, part, trees = label[train], block[train], None
        fitted, has_matrix = constant[train], not design.is_saturated and len(train) >= _FEWEST
        if has_matrix:
            x = design[train]
            models = {b: Logistic(x[part == b], y[part == b], keep) for b in np.unique(part)}
            fitted = _probabilities(x, part, models, fitted)
        effects = [_RandomIntercepts(design.factors, block, 1) for _ in range(labels)]
        for at, each in enumerate(effects if design.factors else ()):
            each.fit(train, (y == at) - fitted[:, at], np.zeros_like(y), part)
        if trees_help is not False and len(y) >= _TREE_ROWS[0] and y.min() < y.max():
            trees = _trees("Classifier", design.for_trees(x, part, _logs(fitted)), y, linear.size)
        shift = np.hstack([each.predict(held) for each in effects])
        for rows, x in design.chunks(held) if has_matrix else ():
            linear[rows] = _probabilities(x, block[rows], models, constant[rows])
            if trees and trees_help is not False:
                found = np.zeros_like(linear[rows])
                inputs = design.for_trees(x, block[rows], _logs(linear[rows]))
                found[:, trees.classes_] = trees.predict_proba(inputs)
                if trees_help is None:
                    own = np.arange(len(rows)), label[rows]
                    trees_help = _is_gain(_logs(found[own]) - _logs(linear[rows][own]))
                    boosted = constant.copy() if trees_help else None
                if boosted is not None:
                    boosted[rows] = found
        for member in (each for each in (linear, boosted) if each is not None):
            shifted = np.maximum(member[held] + shift, 0)
            member[held] = shifted / shifted.sum(axis=1, keepdims=True)
    members = [each - constant for each in (linear, boosted) if each is not None]
    leading = slice(_MOST_ROWS)
    residual = np.eye(labels, dtype=np.float32)[label[leading]] - constant[leading]
    weights = _stack_weights([each[leading].ravel() for each in members], residual.ravel())
    for weight, member in zip(weights / max(1, weights.sum()), members, strict=True):
        constant += np.float32(weight) * member
    return constant


def regress_with(
    model: Learner, design: Design, target: Floats, block: Ints, column: Ints, seed: int
) -> Floats:
    """(rows, columns) as `regress`, with a copy of the user's `model` for each fold and column."""
    result = np.zeros((len(target), int(column.max()) + 1))
    flags = np.eye(int(block.max()) + 1, dtype=np.float32)
    for train, held in design.folds(~np.isnan(target)):
        for each in np.unique(column[train]):
            own = train[column[train] == each]
            if target[own].min() == target[own].max():
                result[held, each] = target[own[0]]
                continue
            inputs = np.c_[design[own], flags[block[own]]]
            fitted = _fitted(model, inputs, target[own], seed, "outcome_model")
            for rows, x in design.chunks(held):
                inputs = np.c_[x, flags[block[rows]]].astype(np.float64)
                if hasattr(fitted, "predict_proba"):
                    result[rows, each] = fitted.predict_proba(inputs) @ fitted.classes_
                else:
                    result[rows, each] = fitted.predict(inputs)
    return result


def classify_with(
    model: Learner, design: Design, label: Ints, block: Ints, shares: Floats, seed: int
) -> Matrix:
    """(rows, labels) as `classify`, with a copy of the user's `model` for each fold and block."""
    result = shares.astype(np.float32)[block]
    for (train, held), each in product(design.folds(), np.flatnonzero(np.bincount(block))):
        train, held = train[block[train] == each], held[block[held] == each]
        if len(train) >= _FEWEST and label[train].min() < label[train].max():
            fitted = _fitted(model, design[train], label[train], seed, "propensity_model")
            result[held] = 0
            for rows, x in design.chunks(held):
                result[np.ix_(rows, fitted.classes_)] = fitted.predict_proba(x.astype(np.float64))
    return result


class Logistic:
    """A logistic regression on the columns that are correlated with some label beyond chance.

    Columns of noise would only make the weights uneven. The last `keep` columns always stay.
    """

    def __init__(self, x: Matrix, y: Ints, keep: int = 0) -> None:
        from sklearn.linear_model import LogisticRegression

        self.model = None
        if len(y) < _FEWEST or y.min() == y.max():
            return
        flags = (y[:, None] == np.unique(y)).astype(np.float32)
        flags = (flags - flags.mean(axis=0)) / flags.std(axis=0)
        errors = ratio(abs(flags.T @ x).max(axis=0), x.std(axis=0).round(6) * np.sqrt(len(y)))
        self.columns = errors > normal_quantile(ALPHA)
        self.columns[x.shape[1] - keep :] = True
        if self.columns.any():
            inputs = x[:, self.columns].astype(np.float64)
            self.model = LogisticRegression(max_iter=200).fit(inputs, y)

    def predict(self, x: Matrix, otherwise: Matrix) -> Matrix:
        """(rows, labels) the probabilities, or `otherwise` if no column showed."""
        if self.model is None:
            return otherwise
        result = np.zeros_like(otherwise)
        result[:, self.model.classes_] = self.model.predict_proba(x[:, self.columns])
        return result


@contextmanager
def one_thread() -> Iterator[None]:
    """Fit within this, so that no number depends on the cores. A fit that stops early will do."""
    from sklearn.exceptions import ConvergenceWarning

    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class _RandomIntercepts:
    """An effect for each value of each factor: for all rows, by block, and by block and column.

    Each is a mean of residuals, shrunk by empirical Bayes, and they are fitted in turn.
    """

    def __init__(self, factors: Sequence[Ints], block: Ints, columns: int) -> None:
        self.block, self.columns, blocks = block, columns, int(block.max()) + 1
        shapes = dict.fromkeys([(1, 1), (blocks, 1), (blocks, columns)])
        self.tables = [
            (codes, np.zeros((int(codes.max()) + 1, *shape)))
            for codes in factors
            for shape in shapes
        ]

    def fit(self, rows: Ints, residual: Floats, column: Ints, cell: Ints) -> Floats:
        """Returns what is left of the `residual` of those `rows`."""
        residual, block = centred(residual, cell), self.block[rows]
        for _ in range(_BACKFITS):
            for codes, table in self.tables:
                at = codes[rows], block % table.shape[1], column % table.shape[2]
                key = np.ravel_multi_index(at, table.shape)
                residual = residual + table.ravel()[key]
                table[...] = _shrunken_means(key, residual, table.size).reshape(table.shape)
                residual -= table.ravel()[key]
            self.tables = [(codes, table) for codes, table in self.tables if table.any()]
            residual = centred(residual, cell)
        return residual

    def predict(self, rows: Ints) -> Matrix:
        result = np.zeros((len(rows), self.columns), np.float32)
        for codes, table in self.tables:
            result += table[codes[rows], self.block[rows] % table.shape[1]]
        return result


def _shrunken_means(key: Ints, values: Floats, size: int) -> Floats:
    """The one-way random-effects estimate, with both variances from the analysis of variance."""
    count, sums = np.bincount(key, minlength=size), total(key, values, size)
    between, levels = ratio(sums**2, count).sum(), np.count_nonzero(count)
    if levels == len(values):
        return np.zeros(size)
    noise = max(0.0, values @ values - between) / (len(values) - levels)
    signal = max(0.0, between - levels * noise) / len(values)
    return ratio(sums * signal, count * signal + noise)


def _slopes(x: Matrix, y: Floats, part: Ints, cell: Ints, parts: int) -> Floats:
    """(parts, columns) ridge regressions within cells: one for all, and what each part adds."""
    from scipy.sparse import csr_array

    members = csr_array((1 / np.bincount(cell)[cell], (cell, np.arange(len(cell)))))
    within, y = x - (members @ x)[cell], centred(y, cell)
    common = _ridge(within, y)
    slopes, left = np.tile(common, (parts, 1)), y - within @ common
    for each in np.flatnonzero(np.bincount(part) >= _FEWEST) if parts > 1 else ():
        slopes[each] += _ridge(within[part == each], left[part == each])
    return slopes


def _ridge(x: Floats, y: Floats) -> Floats:
    """Slopes whose penalty is chosen by generalised cross-validation.

    It works from the Gram matrix, which is ten times as fast as scikit-learn's RidgeCV here.
    """
    x, y = x - x.mean(axis=0), y - y.mean()
    sizes, axes = np.linalg.eigh(x.T @ x)
    along, shrunk = axes.T @ (y @ x), np.maximum(sizes, 0) + _PENALTIES[:, None]
    squares = y @ y - (along**2 * (2 / shrunk - sizes / shrunk**2)).sum(axis=1)
    freedom = np.maximum(len(y) - 1 - (sizes / shrunk).sum(axis=1), 1e-9)
    return np.asarray(axes @ (along / shrunk[np.argmin(squares / freedom**2)]))


def _linear(x: Matrix, block: Ints, slopes: Floats) -> Matrix:
    result = np.empty((len(x), slopes.shape[1]), np.float32)
    for each in np.flatnonzero(np.bincount(block)):
        result[block == each] = x[block == each] @ slopes[each].T.astype(np.float32)
    return result


def _probabilities(x: Matrix, block: Ints, models: dict[Any, Logistic], shares: Matrix) -> Matrix:
    result = shares.copy()
    for each, model in models.items():
        if len(rows := np.flatnonzero(block == each)):
            result[rows] = model.predict(x[rows], shares[rows])
    return result


def _trees(task: str, x: NDArray[Any], y: NDArray[Any], predictions: int) -> Any:
    """Boosted trees. The rows are in random order, so the last tenth can say when to stop."""
    import sklearn.ensemble

    x, y = x[: _TREE_ROWS[1]], y[: _TREE_ROWS[1]]
    cut = len(y) * 9 // 10
    known = cut + np.flatnonzero(np.isin(y[cut:], y[:cut]) | (task == "Regressor"))
    if task == "Classifier" and (y[:cut].min() == y[:cut].max() or not len(known)):
        return None
    model = getattr(sklearn.ensemble, f"HistGradientBoosting{task}")(
        learning_rate=0.2,
        max_iter=int(np.clip(_TREE_VISITS // predictions, 15, 100)),
        max_bins=127,
        max_leaf_nodes=12,
        min_samples_leaf=40,
        l2_regularization=1.0,
        early_stopping=True,
        n_iter_no_change=4,
        random_state=0,  # It draws nothing from so few rows.
    )
    return model.fit(x[:cut], y[:cut], X_val=x[known], y_val=y[known])


def _stack_weights(members: Sequence[NDArray[Any]], target: NDArray[Any]) -> Floats:
    from scipy.optimize import nnls

    predictions = np.array([each[:_MOST_ROWS] for each in members], np.float64).T
    return np.asarray(nnls(predictions, target[:_MOST_ROWS].astype(np.float64))[0])


def _fitted(model: Learner, x: Matrix, y: NDArray[Any], seed: int, argument: str) -> Any:
    """A fitted copy of a user's estimator, which draws from the study's seed unless it has one."""
    from sklearn.base import clone

    copy = clone(model)
    unset = (key for key, value in copy.get_params().items() if value is None)
    copy.set_params(**{key: seed for key in unset if key.endswith("random_state")})
    try:
        return copy.fit(x.astype(np.float64), y)
    except ValueError as error:
        raise FairbanditError(f"{argument} could not be fitted: {error}") from error


def _is_gain(gains: NDArray[Any]) -> bool:
    """Whether they sum to more than their standard error, and so are worth the trees' time."""
    return bool(gains.sum() > np.linalg.norm(gains))


def _logs(probability: Matrix) -> Matrix:
    return np.log(np.maximum(probability, np.float32(1e-4)))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
