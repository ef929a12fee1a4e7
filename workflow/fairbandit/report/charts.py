"""Figures of the simulated policies."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fairbandit.report.results import Results, Row
from fairbandit.report.style import GROUP_COLOURS, MARKERS, look, new_figure, short
from fairbandit.study.policy import PolicySpec
from fairbandit.support.arrays import Floats

AXIS = {
    "regret": "Cumulative regret",
    "unfair": "Cumulative unfair decisions",
    "fallbacks": "Cumulative fallbacks",
}
_ONE_PANEL = 8  # Policies; more are split by family.
_LEGEND_COLUMNS = 7


def curves(results: Results, score: str) -> Figure:
    figure, panels = _panels(results)
    for axes, policies in panels:
        plot_curves(axes, results, score, results.focus, policies, beside=len(panels) == 1)
    panels[0][0].set_ylabel(f"{AXIS[score]}, τ = {results.focus:g}")
    return figure


def fallbacks(results: Results) -> Figure:
    figure = new_figure(7, 2.8)
    axes = figure.add_subplot(ylabel=f"{AXIS['fallbacks']}, τ = {results.focus:g}")
    guarded = [p.name for p in results.spec.policies if p.guard != "none" or p.user_class]
    plot_curves(axes, results, "fallbacks", results.focus, guarded or results.policies, beside=True)
    return figure


def plot_curves(
    axes: Axes,
    results: Results,
    score: str,
    tau: float,
    policies: Sequence[str],
    *,
    beside: bool = False,
) -> None:
    lines = []
    for number, policy in enumerate(policies):
        rows = results.curve(policy, tau)
        rounds, mean, low, high = (
            np.array([0, *column(rows, key)])
            for key in ("round", score, f"{score}_low", f"{score}_high")
        )
        style = look(policy)
        # Staggered markers keep curves that coincide all visible.
        lines += axes.plot(rounds, mean, markevery=slice(2 + number % 10, None, 10), **style)
        axes.fill_between(rounds, low, high, color=style["color"], alpha=0.2, linewidth=0)
    axes.set_xlabel("Round")
    axes.xaxis.set_major_locator(_round_ticks())
    if score != "regret" and axes.get_ylim()[1] < 1:
        axes.set_ylim(-0.05, 1)
    legend(axes, lines, policies, beside=beside)


def price(results: Results) -> Figure:
    """Regret against unfair decisions, and each against τ. A line runs through the thresholds."""
    thresholds, policies = results.findings.thresholds, results.policies
    figure = new_figure(10.2, 3.4 + 0.17 * math.ceil(len(policies) / _LEGEND_COLUMNS))
    both, regret_axes, unfair_axes = figure.subplots(1, 3)
    lines = []
    for policy in policies:
        rows, style = [results.summary[policy, tau] for tau in thresholds], look(policy)
        unfair, regret = column(rows, "unfair"), column(rows, "regret")
        lines += both.plot(unfair, regret, **style)
        both.plot(unfair[:1], regret[:1], markersize=9, **style)
        for axes, score in ((regret_axes, "regret"), (unfair_axes, "unfair")):
            low, high = column(rows, f"{score}_low"), column(rows, f"{score}_high")
            axes.plot(thresholds, column(rows, score), **style)
            axes.fill_between(thresholds, low, high, color=style["color"], alpha=0.2, linewidth=0)
    most = max(1.0, *(row["unfair"] for row in results.summary.values()))
    span = -0.06 * most, 1.06 * most
    both.set(xlabel="Unfair decisions", ylabel="Regret", xlim=span)
    both.set_title(f"From τ = {thresholds[0]:g} (large marker) to {thresholds[-1]:g}")
    both.xaxis.set_major_locator(_round_ticks())
    regret_axes.set(xlabel="Threshold τ", ylabel="Regret")
    unfair_axes.set(xlabel="Threshold τ", ylabel="Unfair decisions", ylim=span)
    names = [short(policy, 24) for policy in policies]
    figure.legend(lines, names, loc="outside lower center", ncols=_LEGEND_COLUMNS, handlelength=3)
    return figure


def by_group(results: Results) -> Figure:
    policies, space = results.policies, results.findings.space
    figure = new_figure(7, 1 + 0.2 * len(policies))
    axes = figure.add_subplot(xlabel=f"Mean reward, τ = {results.focus:g}")
    bars = []
    for number, group in enumerate(space.groups):
        rows = [
            row for row in results.groups if row["tau"] == results.focus and row["group"] == group
        ]
        offset = 0.5 * (number + 0.5) / len(space.groups) - 0.25
        mean = column(rows, "mean_reward")
        bars.append(
            axes.errorbar(
                mean,
                np.arange(len(rows)) + offset,
                xerr=column(rows, "mean_reward_high") - mean,
                **group_look(number),
            )
        )
    axes.set_yticks(range(len(policies)), [short(policy) for policy in policies])
    axes.set_ylim(len(policies) - 0.5, -0.5)
    axes.grid(axis="y", color="#EEEEEE")
    legend(axes, bars, space.groups, beside=True, title=short(space.roles.sensitive))
    return figure


def group_look(number: int) -> dict[str, Any]:
    return {
        "color": GROUP_COLOURS[number % len(GROUP_COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": "none",
    }


def column(rows: Sequence[Row], key: str) -> Floats:
    return np.array([row[key] for row in rows], float)


def legend(
    axes: Axes,
    handles: Sequence[Any],
    labels: Sequence[str],
    *,
    beside: bool,
    title: str | None = None,
) -> None:
    names = [short(label, 32) for label in labels]
    if beside:
        axes.legend(
            handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), title=title, handlelength=3
        )
    else:
        axes.legend(
            handles,
            names,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.2),
            ncols=2,
            columnspacing=0.8,
            handlelength=2.6,
        )


def _round_ticks() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=True)


def _family(policy: PolicySpec) -> str:
    if policy.user_class:
        return "Your own"
    if policy.intervals == "paper":
        return "The paper's intervals"
    return "Real noise scale, no guard" if policy.guard == "none" else "Real noise scale, guarded"


def _panels(results: Results) -> tuple[Figure, list[tuple[Axes, list[str]]]]:
    """Each panel has its own scale: regrets differ a hundredfold between families."""
    families: dict[str, list[str]] = {}
    for policy in results.spec.policies:
        families.setdefault(
            _family(policy) if len(results.policies) > _ONE_PANEL else "", []
        ).append(policy.name)
    figure = new_figure(max(7, 3.4 * len(families)), 4)
    panels = [
        (figure.add_subplot(1, len(families), i + 1, title=title), names)
        for i, (title, names) in enumerate(families.items())
    ]
    return figure, panels
