"""Regret against the separator's size and against the rounds, on log axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fairbandit.arrays import Floats, total
from fairbandit.report.models.growth import SOME_REGRET
from fairbandit.report.models.scores import ModelScores
from fairbandit.report.style import BLACK, look, new_figure, short
from fairbandit.report.text import number

Points = tuple[Floats, Floats]
_COLUMNS = 3
_ROOT: dict[str, Any] = {"color": BLACK, "linestyle": (0, (6, 3)), "linewidth": 1.0}


def cells_figure(settings: Sequence[ModelScores]) -> Figure:
    return _figure(settings, "Cells of the separator, |W|", _by_cells)


def rounds_figure(settings: Sequence[ModelScores]) -> Figure:
    return _figure(settings, "Round", _by_round)


def _by_cells(axes: Axes, scores: ModelScores, policy: str) -> Points:
    """A dot for each model, and the geometric means between successive powers of two."""
    cells, regret = (scores.column(name, policy, scores.focus) for name in ("cells", "regret"))
    cells, regret = cells[regret > SOME_REGRET], regret[regret > SOME_REGRET]
    axes.plot(cells, regret, ".", color=look(policy)["color"], alpha=0.2, markersize=3)
    _, which, count = np.unique(np.floor(np.log2(cells)), return_inverse=True, return_counts=True)
    x, y = (np.exp(total(which, np.log(values), len(count)) / count) for values in (cells, regret))
    return x, y


def _by_round(axes: Axes, scores: ModelScores, policy: str) -> Points:
    rounds, curves = scores.curves(policy, scores.focus)
    curves = curves[curves[:, 0] > SOME_REGRET]
    return (
        (rounds, np.exp(np.log(curves).mean(axis=0))) if len(curves) else (rounds[:0], rounds[:0])
    )


def _figure(
    settings: Sequence[ModelScores], across: str, points: Callable[[Axes, ModelScores, str], Points]
) -> Figure:
    columns = min(_COLUMNS, len(settings))
    rows = math.ceil(len(settings) / columns)
    figure, lines, first = new_figure(2.2 + max(4.8, 3.6 * columns), 0.4 + 3.4 * rows), {}, None
    for place, scores in enumerate(settings, 1):
        title = f"{short(scores.name)}; " * bool(scores.changes) + f"τ = {scores.focus:g}"
        axes = figure.add_subplot(rows, columns, place, title=title, xlabel=across, sharey=first)
        first = first or axes
        drawn = {policy: points(axes, scores, policy) for policy in scores.policies}
        for policy, (x, y) in drawn.items():
            lines[policy] = axes.plot(x, y, markevery=0.12 if len(x) > 12 else 1, **look(policy))[0]
        _square_root(axes, [xy for xy in drawn.values() if len(xy[0])])
        _log_axes(axes)
        axes.set_ylabel("Regret" if (place - 1) % columns == 0 else "")
    handles = [*lines.values(), Line2D([], [], **_ROOT)]
    names = [*(short(policy, 28) for policy in lines), "Square root (Theorem 1)"]
    figure.legend(handles, names, loc="outside right upper", handlelength=3)
    return figure


def _square_root(axes: Axes, lines: list[Points]) -> None:
    """Only its slope matters. It passes through the middle of the policies' lines."""
    x, y = np.concatenate(lines, axis=1) if lines else (np.array([1.0, 10.0]), np.ones(2))
    ends = np.array([x.min(), x.max()]) * ([0.5, 2] if np.ptp(x) == 0 else 1)
    axes.plot(ends, np.exp(np.mean(np.log(y / np.sqrt(x)))) * np.sqrt(ends), **_ROOT)


def _log_axes(axes: Axes) -> None:
    axes.set(xscale="log", yscale="log")
    for axis in axes.xaxis, axes.yaxis:
        low, high = axis.get_data_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_minor_locator(NullLocator())
        # The house style draws no formulas, and so no powers of ten.
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
