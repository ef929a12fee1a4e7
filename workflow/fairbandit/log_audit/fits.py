"""Cross-fitted models of a number or a label, from the raw user features.

No row's prediction comes from a model that saw it, or any row of its cluster. Linear models come
first, and boosted trees are added only if they predict better: trees alone shrink a smooth trend,
which leaves a bias where many features steer the arm.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairbandit.arrays import Floats, Ints
from fairbandit.log_audit.ledger import LogLedger
from fairbandit.log_audit.screening import centred

Matrix = NDArray[np.float32]
FOLDS = 3
FEW = 12  # Up to this many arms, or groups, each has a model of its own.
_PENALTIES = np.logspace(0, 7, 8)
_VALUES_AT_ONCE = 8 * 10**6  # Rows × columns, to train on or to predict.
_TREE_ROWS = 500, 60_000  # The fewest that trees are tried on, and the most that they get.
_TREE_VISITS = 15 * 10**7  # Rows × columns × trees, which is what predicting costs.
_FEWEST = 30  # Rows for a linear model.
_PLENTY = 200  # Rows for each column, from which it needs no shrinking.


class Design:
    """Features as columns: numbers standardised, with a flag if missing, and labels as flags."""

    def __init__(
        self, ledger: LogLedger, names: Sequence[str], extra: Floats | None = None
    ) -> None:
        self.ledger = ledger
        amounts = [ledger.amounts(name) for name in names]
        self._labels = [
            (ledger.levels[name], int(ledger.levels[name].max()) + 1)
            for name, values in zip(names, amounts, strict=True)
            if values is None
        ]
        self._numbers = [
            (values, *_centre_and_scale(values), bool(np.isnan(values).any()))
            for values in (*amounts, extra)
            if values is not None
        ]
        self.width = sum(size for _, size in self._labels)
        self.width += sum(1 + gaps for *_, gaps in self._numbers)
        self.most_rows = min(300_000, _VALUES_AT_ONCE // max(1, self.width))

    def __getitem__(self, rows: Ints) -> Matrix:
        matrix, at = np.zeros((len(rows), self.width), np.float32, order="F"), 0
        for codes, size in self._labels:
            matrix[np.arange(len(rows)), at + codes[rows].astype(np.int64)] = 1
            at += size
        for values, centre, scale, gaps in self._numbers:
            standard = np.clip((values[rows] - centre) / scale, -6, 6)
            matrix[:, at] = np.nan_to_num(standard)
            if gaps:
                matrix[:, at + 1] = np.isnan(standard)
            at += 1 + gaps
        return matrix

    def chunks(self, rows: Ints) -> Iterator[tuple[Ints, Matrix]]:
        for first in range(0, len(rows), self.most_rows):
            part = rows[first : first + self.most_rows]
            yield part, self[part]

    def folds(self, usable: Any = True) -> Iterator[tuple[Ints, Ints]]:
        """The `usable` rows to train on, and the rows to predict."""
        fold = self.ledger.unit % FOLDS
        for held in range(FOLDS):
            train = np.flatnonzero((fold != held) & usable)[: self.most_rows]
            if len(train) >= _FEWEST and (fold == held).any():
                yield train, np.flatnonzero(fold == held)


def prognosis(design: Design, residual: Floats) -> tuple[Floats, float]:
    """A quick linear guess at each row's `residual`, and the share of variance that it explains."""
    from sklearn.linear_model import Ridge

    rows = np.arange(len(residual))
    train, target = (
        rows[: design.most_rows],
        (residual / (residual.std() or 1.0)).astype(np.float32),
    )
    with _one_thread():
        model = Ridge().fit(design[train].astype(np.float64), target[train])
        guess = np.concatenate([x @ model.coef_ + model.intercept_ for _, x in design.chunks(rows)])
    return guess, float(guess[train].var() - design.width / len(train))


def fitted_means(design: Design, target: Floats, block: Ints, column: Ints) -> Matrix:
    """(rows, columns) the `target` expected in each column, up to a constant for block and column.

    Every block and column has its own slopes, shrunk toward common ones. They are in units of the
    target's standard deviation, since single precision cannot hold every unit.
    """
    columns = int(column.max()) + 1
    cell = block.astype(np.int64) * columns + column
    residual = (centred(target, cell) / (np.nanstd(target) or 1.0)).astype(np.float32)
    result = np.zeros((len(target), columns), np.float32)
    known, shape = ~np.isnan(target), (int(block.max()) + 1, columns, design.width + 1)
    trees_help: bool | None = None  # The first rows that are predicted decide it.
    with _one_thread():
        for train, held in design.folds(known):
            x, trees = design[train], None
            slopes = _slopes(x, residual[train], cell[train], shape[0] * columns).reshape(shape)
            if trees_help is not False and len(train) >= _TREE_ROWS[0]:
                linear = _linear(x, block[train], slopes)[np.arange(len(x)), column[train]]
                inputs = np.c_[x, block[train], column[train]]
                trees = _trees("Regressor", inputs, residual[train] - linear, result.size)
            for rows, x in design.chunks(held):
                result[rows] = _linear(x, block[rows], slopes)
                if trees and trees_help is None:
                    left = (residual[rows] - result[rows, column[rows]]) * known[rows]
                    change = trees.predict(np.c_[x, block[rows], column[rows]]) * known[rows]
                    trees_help = _is_gain(left**2 - (left - change) ** 2)
                if trees and trees_help:
                    for each in range(columns):
                        inputs = np.c_[x, block[rows], np.full(len(x), each, np.int8)]
                        result[rows, each] += trees.predict(inputs)
    return result


def fitted_chances(design: Design, target: Ints, block: Ints) -> Matrix:
    """(rows, labels) the chance of each label of `target`, with a logistic model for each block."""
    labels = int(target.max()) + 1
    result = np.zeros((len(target), labels), np.float32)
    trees_help: bool | None = None
    with _one_thread():
        for train, held in design.folds():
            x, y, part, trees = design[train], target[train], block[train], None
            models = {each: _logistic(x[part == each], y[part == each]) for each in np.unique(part)}
            if trees_help is not False and len(y) >= _TREE_ROWS[0] and y.min() < y.max():
                inputs = np.c_[x, part, _logs(_chances(x, part, models, labels))]
                trees = _trees("Classifier", inputs, y, result.size)
            for rows, x in design.chunks(held):
                result[rows] = linear = _chances(x, block[rows], models, labels)
                if trees and trees_help is not False:
                    boosted, inputs = np.zeros_like(linear), np.c_[x, block[rows], _logs(linear)]
                    boosted[:, trees.classes_] = trees.predict_proba(inputs)
                    own = np.arange(len(rows)), target[rows]
                    if trees_help is None:
                        trees_help = _is_gain(_logs(boosted[own]) - _logs(linear[own]))
                    result[rows] = boosted if trees_help else linear
    return result


def _slopes(x: Matrix, y: Matrix, cell: Ints, cells: int) -> Floats:
    """(cells, columns + 1), the intercept last."""
    from sklearn.linear_model import Ridge, RidgeCV

    def ridge(x: Matrix, y: Any) -> Floats:
        model = Ridge() if len(x) >= _PLENTY * x.shape[1] else RidgeCV(_PENALTIES)
        model.fit(x.astype(np.float64), y)
        return np.append(model.coef_, model.intercept_)

    common = ridge(x, y)
    slopes, left = np.tile(common, (cells, 1)), y - x @ common[:-1] - common[-1]
    for each in np.flatnonzero(np.bincount(cell) >= _FEWEST):
        slopes[each] += ridge(x[cell == each], left[cell == each])
    return slopes


def _linear(x: Matrix, block: Ints, slopes: Floats) -> Floats:
    result = np.empty((len(x), slopes.shape[1]))
    for each in np.flatnonzero(np.bincount(block)):
        result[block == each] = x[block == each] @ slopes[each, :, :-1].T + slopes[each, :, -1]
    return result


def _logistic(x: Matrix, y: Ints) -> Any:
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression

    if len(y) < _FEWEST or y.min() == y.max():
        return DummyClassifier().fit(x, y)
    freedom = min(10.0, len(y) / (200 * x.shape[1]))  # Few rows for each column are held in check.
    return LogisticRegression(C=freedom, max_iter=200).fit(x.astype(np.float64), y)


def _chances(x: Matrix, block: Ints, models: dict[Any, Any], labels: int) -> Floats:
    result = np.zeros((len(x), labels))
    for each, model in models.items():
        if len(rows := np.flatnonzero(block == each)):
            result[np.ix_(rows, model.classes_)] = model.predict_proba(x[rows])
    return result


def _trees(kind: str, x: Any, y: Any, predictions: int) -> Any:
    """The rows are in random order, so the last tenth can say when to stop."""
    import sklearn.ensemble

    x, y = x[: _TREE_ROWS[1]], y[: _TREE_ROWS[1]]
    cut = len(y) * 9 // 10
    known = cut + np.flatnonzero(np.isin(y[cut:], y[:cut]) | (kind == "Regressor"))
    model = getattr(sklearn.ensemble, f"HistGradientBoosting{kind}")(
        learning_rate=0.2,
        max_iter=int(np.clip(_TREE_VISITS // predictions, 15, 100)),
        max_leaf_nodes=12,
        min_samples_leaf=40,
        l2_regularization=1.0,
        early_stopping=True,
        n_iter_no_change=4,
        random_state=0,  # It draws nothing from so few rows.
    )
    return model.fit(x[:cut], y[:cut], X_val=x[known], y_val=y[known])


def _is_gain(gains: Floats) -> bool:
    """Whether they sum to more than a standard error."""
    return bool(gains.sum() > np.linalg.norm(gains))


def _logs(chance: Any) -> Any:
    return np.log(np.maximum(chance, 1e-4))


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    """Of all but the extremes, which would otherwise squeeze the rest into a point."""
    known = values[:200_000][~np.isnan(values[:200_000])]
    if not len(known):
        return 0.0, 1.0
    middle = np.clip(known, *np.quantile(known, [0.005, 0.995], method="nearest"))
    size = float(abs(middle).max()) or 1.0
    return float((middle / size).mean() * size), float((middle / size).std() * size) or size


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    """So that the numbers do not depend on the cores. A fit that stops early is still a fit."""
    from sklearn.exceptions import ConvergenceWarning

    with _thread_pools().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield
