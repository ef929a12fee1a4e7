"""A `random` study over all of its models: the policies' ranks, and how their regret grows.

The paper's Theorem 1 bounds D-UCB's regret by the square root of both the separator's size and the
number of rounds. The slopes here measure those two powers.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fairbandit.arrays import Floats, total
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.bandit.metrics import TRIAL_SCORES, averaged, margin, paired_rows
from fairbandit.config.random_model import draw_model
from fairbandit.report.model.policies import (
    greedy_sentence,
    is_as_fair,
    mixing_sentence,
    qualified_name,
    ranks,
    too_close,
)
from fairbandit.report.model.variants import Setting
from fairbandit.report.results import Conclusion, Results, Row
from fairbandit.report.style import BLACK, look, new_figure, short
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent, plus_minus

SOME_REGRET = 1e-9  # A model with less has no place on a log axis, and is left out.
_SHOWN = {"fair_regret": "Fair regret", "unfair": "Unfair decisions"}
_COUNTED = {"false_certificates": "False certificates", "fallbacks": "Fallbacks"}
Points = tuple[Floats, Floats]
_COLUMNS = 3
_ROOT: dict[str, Any] = {"color": BLACK, "linestyle": (0, (6, 3)), "linewidth": 1.0}


@dataclass(frozen=True)
class ModelScores(Setting):
    """One setting of a `random` study, whose replicates are its models."""

    @property
    def policies(self) -> list[str]:
        return self.first.policies

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.first.findings.thresholds

    @property
    def focus(self) -> float:
        """The threshold to show where only one fits."""
        return self.thresholds[(len(self.thresholds) - 1) // 2]

    @cached_property
    def rows(self) -> list[Row]:
        """Those of models.parquet."""
        found = []
        for results in self.replicates:
            model = self.changes | _about(results)
            for tau in self.thresholds:
                scored = [results.summary[policy, tau] for policy in self.policies]
                found += [
                    model
                    | {key: row[key] for key in ("policy", "tau", *TRIAL_SCORES)}
                    | {"rank": rank}
                    for row, rank in zip(scored, ranks(scored), strict=True)
                ]
        return found

    def column(self, name: str, policy: str, tau: float) -> Floats:
        """(models,)"""
        return np.array([row[name] for row in self._by_policy[policy, tau]], float)

    def curves(self, policy: str, tau: float) -> tuple[Floats, Floats]:
        """Some rounds, and (models, those rounds) the regret by then."""
        curves = [results.curve(policy, tau) for results in self.replicates]
        rounds = np.array([row["round"] for row in curves[0]], float)
        return rounds, np.array([[row["regret"] for row in curve] for curve in curves])

    @cached_property
    def standings(self) -> dict[tuple[str, float], Row]:
        """The rows of ranks.csv, by policy and threshold."""
        return {key: self._standing(*key) for key in self._by_policy}

    @cached_property
    def paired(self) -> list[Row]:
        """As in paired.csv, with models in place of trials."""
        scores = {
            policy: {
                score: np.array([self.column(score, policy, tau) for tau in self.thresholds]).T
                for score in TRIAL_SCORES
            }
            for policy in self.policies
        }
        return [self.changes | row for row in paired_rows(scores, self.thresholds)]

    @cached_property
    def _by_policy(self) -> dict[tuple[str, float], list[Row]]:
        found: dict[tuple[str, float], list[Row]] = {}
        for row in self.rows:
            found.setdefault((row["policy"], row["tau"]), []).append(row)
        return found

    def _standing(self, policy: str, tau: float) -> Row:
        rank = self.column("rank", policy, tau)
        row: Row = self.changes | {"policy": policy, "tau": tau, "models": len(rank)}
        row |= {"rank": float(rank.mean()), "first": float(np.mean(rank == 1))}
        for score in TRIAL_SCORES:
            values = self.column(score, policy, tau)
            row |= {key: float(value[0]) for key, value in averaged(score, values).items()}
            worst = int(values.argmin() if score == "mean_reward" else values.argmax())
            row[f"{score}_worst"] = float(values[worst])
            row[f"{score}_worst_replicate"] = self.replicates[worst].spec.replicate
        return row


def _about(results: Results) -> Row:
    spec, space = results.spec, results.findings.space
    assert spec.random is not None
    drawn = draw_model(spec.random, spec.seed, spec.replicate)
    return {
        "replicate": spec.replicate,
        "effect": drawn.effect,
        "reward": drawn.reward,
        "cells": math.prod(space.sizes(results.separator)),
        "parent_cells": math.prod(space.sizes(results.graph.parents[space.roles.reward])),
        "context_cells": len(space.profiles) * len(space.arms),
    }


class Slope(NamedTuple):
    """A slope on log axes with its 95% interval, and the number of models behind it."""

    models: int
    slope: float = math.nan
    slope_low: float = math.nan
    slope_high: float = math.nan


def against_cells(cells: Floats, regret: Floats) -> Slope:
    """Least squares of log regret on log |W|. The interval allows for unequal scatter (HC3)."""
    x, y = np.log(cells[regret > SOME_REGRET]), np.log(regret[regret > SOME_REGRET])
    if len(np.unique(x)) < 3:
        return Slope(len(x))
    x, y, count = x - x.mean(), y - y.mean(), len(x)
    slope, leverage = float(x @ y / (x @ x)), 1 / count + x**2 / (x @ x)
    variance = np.sum((x * (y - slope * x) / (1 - leverage)) ** 2) / (x @ x) ** 2
    half = float(margin(variance * (count - 1) * (count - 2), count - 1))  # With n − 2 degrees.
    return Slope(count, slope, slope - half, slope + half)


def against_rounds(rounds: Floats, curves: Floats) -> Slope:
    """Each model's slope from a tenth of the rounds to the last, averaged over the models."""
    start = int(np.searchsorted(rounds, rounds[-1] / 10))
    curves = curves[curves[:, start] > SOME_REGRET]
    if not len(curves) or start == len(rounds) - 1:
        return Slope(len(curves))
    slopes = np.log(curves[:, -1] / curves[:, start]) / math.log(rounds[-1] / rounds[start])
    return Slope(len(curves), *(float(end[0]) for end in averaged("slope", slopes).values()))


def slopes(scores: ModelScores, policy: str, tau: float) -> dict[str, Slope]:
    """The power with which a policy's regret grows, in the cells and in the rounds."""
    cells, regret = (scores.column(name, policy, tau) for name in ("cells", "regret"))
    return {
        "cells": against_cells(cells, regret),
        "rounds": against_rounds(*scores.curves(policy, tau)),
    }


def slope_rows(scores: ModelScores) -> list[Row]:
    """The rows of `slopes.csv`."""
    return [
        scores.changes | {"policy": policy, "tau": tau, "against": against} | slope._asdict()
        for policy, tau in scores.standings
        for against, slope in slopes(scores, policy, tau).items()
    ]


def answer(settings: Sequence[ModelScores]) -> Conclusion:
    """Which policy did best over the models, in each setting."""
    points, best = [], []
    for scores in settings:
        where = f" with {scores.name}" * bool(scores.changes)
        name, why = _best(scores)
        points.append((f"Which policy did best{where}?", f"{name}. {why}"))
        best.append(f"Best policy{where}: {name}.")
    count = len(settings[0].replicates)
    models = f"{count:,} random models" if count > 1 else "one random model"
    headline = f"The policies are compared on {models}."
    return Conclusion("benchmark", headline, tuple(points), tuple(best))


def rank_table(settings: Sequence[ModelScores]) -> Table:
    """Each policy's rank and scores over the models, with its worst model."""
    rows: list[tuple[str, ...]] = []
    for scores in settings:
        rows.append((_heading(scores),))
        for row in sorted(_at_focus(scores), key=lambda row: row["rank"]):
            cells = [f"{row['rank']:.1f}", percent(row["first"])]
            for score in _SHOWN:
                cells += [plus_minus(row[score], row[f"{score}_high"]), _worst(row, score)]
            rows.append((row["policy"], *cells, *(number(row[score]) for score in _COUNTED)))
    caption = (
        "In each model, the policies that were unfair least often rank first, in the order of "
        "their regret. Rank is a policy's mean rank, and First the share of models in which it "
        "came first. A score is the mean over the models ± its 95% interval. Worst is the score "
        "in the policy's worst model, with the number of that replicate."
    )
    header = ("Policy", "Rank", "First", *(x for name in _SHOWN.values() for x in (name, "Worst")))
    return Table(caption, (*header, *_COUNTED.values()), tuple(rows))


def slope_table(settings: Sequence[ModelScores]) -> Table:
    """The slopes for a reader, at the one threshold that is shown."""
    rows: list[tuple[str, ...]] = []
    for scores in settings:
        rows.append((_heading(scores),))
        rows += [
            (policy, *map(_slope, slopes(scores, policy, scores.focus).values()))
            for policy in scores.policies
        ]
    caption = (
        "How fast regret grows, as a power ± its 95% interval. A power of 0.5 means that four "
        "times as many cells, or rounds, double the regret. The paper's Theorem 1 bounds D-UCB's "
        "regret with that power of both. Where fairness has a price, a fair policy pays it in "
        "every round, so its power of the rounds tends to 1."
    )
    return Table(caption, ("Policy", "Power of the cells", "Power of the rounds"), tuple(rows))


def _best(scores: ModelScores) -> tuple[str, str]:
    """By the rule for a single study, with the models in place of its trials.

    The first part also ends a run, so it holds whatever speaks against the policy.
    """
    rows = _at_focus(scores)
    rank = dict(zip(scores.policies, ranks(rows), strict=True))
    best, *others = sorted(rows, key=lambda row: rank[row["policy"]])
    close = too_close(best, others, scores.paired)
    name = qualified_name(best["policy"], scores.first.spec, close, _faults(scores, best))
    why = (
        f"At τ = {scores.focus:g} it was unfair in {number(best['unfair'])} rounds on average. Of "
        f"the policies that were as fair, it lost the least reward: {number(best['regret'])}. "
        f"It came first in {percent(best['first'])} of the models."
    )
    if best["unfair_arm"] > best["unfair"] + 0.5:
        why += mixing_sentence(best)
    if not is_as_fair(greedy := min(rows, key=lambda row: row["regret"]), rows):
        why += greedy_sentence(greedy)
    return name, why


def _faults(scores: ModelScores, best: Row) -> list[str]:
    """Models count at any threshold, since a reader may choose another than the one shown."""
    own = [row for row in scores.rows if row["policy"] == best["policy"]]
    false = {row["replicate"] for row in own if row["false_certificates"]}
    partial = {row["replicate"] for row in own if row["policy_gap"] > row["tau"] + TOLERANCE}
    faults = [
        f"{fault} in {len(models):,} of the models"
        for fault, models in (
            ("it certified unfair rounds", false),
            ("it favoured a group by more than τ", partial),
        )
        if models
    ]
    falls_back = best["fallbacks"] > scores.first.spec.rounds / 2
    return faults + ["it could certify no arm in most rounds"] * falls_back


def _at_focus(scores: ModelScores) -> list[Row]:
    return [scores.standings[policy, scores.focus] for policy in scores.policies]


def _heading(scores: ModelScores) -> str:
    return f"{scores.name}; " * bool(scores.changes) + f"τ = {scores.focus:g}"


def _worst(row: Row, score: str) -> str:
    worst = row[f"{score}_worst"]
    return f"{number(worst)} (no. {row[f'{score}_worst_replicate']})" if worst else "0"


def _slope(found: Slope) -> str:
    if math.isnan(found.slope):
        return "–"
    half = found.slope_high - found.slope
    return f"{found.slope:.2f}".replace("-", "−") + f" ± {half:.2f}" * math.isfinite(half)


def cells_figure(settings: Sequence[ModelScores]) -> Figure:
    """Regret against the size of the separator, with a panel for each setting."""
    return _figure(settings, "Cells of the separator, |W|", _by_cells)


def rounds_figure(settings: Sequence[ModelScores]) -> Figure:
    """Regret against the rounds, with a panel for each setting."""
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
