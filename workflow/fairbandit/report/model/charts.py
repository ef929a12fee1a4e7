"""The figures of a causal model: its audit, and the policies simulated on it."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from fairbandit.arrays import Floats
from fairbandit.bandit.audit import Findings
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.config.policy import PolicySpec
from fairbandit.report.model.policies import few_to_compare, nothing_to_draw, policy_title
from fairbandit.report.results import Results, Row
from fairbandit.report.style import (
    BLACK,
    GREY,
    group_look,
    largest,
    legend,
    look,
    new_figure,
    sentence_figure,
    short,
    tick_labels,
)
from fairbandit.report.text import joined, number

_MOST_PROFILES, _MOST_ARMS = 20, 36
AXIS = {
    "regret": "Cumulative regret",
    "fair_regret": "Cumulative fair regret",
    "unfair": "Cumulative unfair decisions",
    "fallbacks": "Cumulative fallbacks",
}
_COMPARED = {
    "regret": "Reward lost (regret)",
    "unfair": "Unfair rounds",
    "unfair_arm": "Unfair arms drawn",
    "fallbacks": "Fallbacks",
}
_ONE_PANEL = 8  # Policies; more are split by family.
_LEGEND_COLUMNS = 7


def model_audit(findings: Findings) -> Figure:
    """The largest possible gap for each profile and arm, crossed where it is surely above τ."""
    space, gaps, tau = findings.space, findings.gaps, findings.focus.tau
    possible = np.flatnonzero(findings.weight > 0)
    profiles = possible[largest(gaps.far[possible].max(axis=1), _MOST_PROFILES)]
    arms = largest(gaps.far[profiles].max(axis=0), _MOST_ARMS)
    far, near = gaps.far[np.ix_(profiles, arms)], gaps.near[np.ix_(profiles, arms)]
    arm_names = tick_labels(space, space.roles.arms, space.arms[arms])
    figure = new_figure(9, 1.5 + 0.2 * max(8, len(profiles)) + 0.06 * max(map(len, arm_names)))
    axes = figure.add_subplot()
    mesh = axes.pcolormesh(
        far,
        cmap="YlOrBr",
        vmin=0,
        vmax=max(far.max(), tau, 1e-9),
        edgecolors="white",
        linewidth=0.5,
    )
    unfair = near > tau + TOLERANCE
    for where, marker, size in ((unfair, "X", 7), ((far > tau + TOLERANCE) & ~unfair, "o", 4)):
        row, column = np.nonzero(where)
        axes.plot(column + 0.5, row + 0.5, marker, ms=size, mfc="white", mec=BLACK, mew=0.6)
    axes.set_xticks(np.arange(len(arms)) + 0.5, arm_names, rotation=90, fontsize=7.5)
    axes.set_yticks(
        np.arange(len(profiles)) + 0.5,
        tick_labels(space, space.roles.users, space.profiles[profiles]),
        fontsize=7.5,
    )
    axes.set(
        xlabel=_axis("Arm", space.roles.arms, len(arms), len(space.arms)), ylim=(len(profiles), 0)
    )
    axes.set_ylabel(
        _axis("User", space.roles.users, len(profiles), len(possible)).replace(": ", ":\n", 1)
    )
    axes.set_title(f"Cross: unfair at τ = {tau:g}. Dot: may be unfair. No mark: fair.")
    figure.colorbar(
        mesh, label="Largest possible gap" + " in uplift" * (findings.control is not None)
    )
    return figure


def _axis(what: str, names: Sequence[str], shown: int, count: int) -> str:
    part = f" (the {shown} of {count:,} with the largest gaps)" if shown < count else ""
    return f"{what}{part}: {short(' · '.join(names), 60)}"


def draw_figures(results: Results) -> dict[str, Figure]:
    """The figures of the audit and of the policies, by the names of their files."""
    charts: dict[str, Callable[[], Figure]] = {
        "audit": results.audit_figure,
        "comparison": partial(comparison, results),
        "regret": partial(curves, results, "regret"),
        "unfair": partial(curves, results, "unfair"),
        "fallbacks": partial(curves, results, "fallbacks"),
        "price": partial(price, results),
        "groups": partial(by_group, results),
    }
    empty = nothing_to_draw(results)
    return {
        name: sentence_figure(empty[name]) if name in empty else draw()
        for name, draw in charts.items()
    }


def comparison(results: Results) -> Figure:
    """The few policies to compare, with a panel for each score that any of them has."""
    policies, tau = few_to_compare(results), results.focus
    rows = [results.summary[policy.name, tau] for policy in policies]
    scores = [score for score in _COMPARED if column(rows, score).any()] or ["regret"]
    if not (column(rows, "unfair_arm") > column(rows, "unfair") + 0.5).any():
        scores = [score for score in scores if score != "unfair_arm"] or scores
    figure = new_figure(3.2 + 1.7 * max(2, len(scores)), 0.8 + 0.36 * len(rows))
    panels = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    places, colours = range(len(rows)), [look(policy.name)["color"] for policy in policies]
    for axes, score in zip(panels, scores, strict=True):
        mean = column(rows, score)
        error = np.nan_to_num(column(rows, f"{score}_high") - mean)
        bars = axes.barh(places, mean, 0.6, xerr=error, color=colours, ecolor=GREY)
        axes.bar_label(bars, [number(value) for value in mean], padding=3, fontsize=8)
        axes.set(title=_COMPARED[score], xlim=(0, 1.3 * (mean + error).max() or 1), xticks=[])
        axes.spines["bottom"].set_visible(False)
        axes.tick_params(axis="y", length=0)
    names = [f"{short(policy_title(policy), 56)}\n{short(policy.name)}" for policy in policies]
    panels[0].set_yticks(places, names, fontsize=8)
    panels[0].invert_yaxis()
    figure.supxlabel(f"Over {results.spec.rounds:,} rounds, at τ = {tau:g}", fontsize=8.5)
    return figure


def curves(results: Results, score: str) -> Figure:
    """A score against the rounds, for the policies whose score is not 0 throughout.

    Regret has a column for each family of policies, since it differs a hundredfold between them.
    Where fairness has a price, fair regret is drawn below it.
    """
    tau, is_regret = results.focus, score == "regret"
    shown = [p for p in results.spec.policies if is_regret or results.summary[p.name, tau][score]]
    binds = is_regret and results.findings.focus.price > 1e-9
    scores, families = [score] + ["fair_regret"] * binds, _families(shown)
    figure = new_figure(
        max(7, 3.4 * len(families)), (4 if families.keys() - {""} else 3.2) + 2.4 * binds
    )
    grid = figure.subplots(len(scores), len(families), squeeze=False)
    for panels, (title, policies) in zip(grid.T, families.items(), strict=True):
        panels[0].set_title(title)
        for axes, name in zip(panels, scores, strict=True):
            lines = plot_curves(axes, results, name, tau, policies)
        legend(panels[-1], lines, policies, beside=len(families) == 1)
    for axes, name in zip(grid[:, 0], scores, strict=True):
        axes.set_ylabel(f"{AXIS[name]}, τ = {tau:g}")
    if none := [short(name) for name in results.policies if name not in {p.name for p in shown}]:
        figure.suptitle(f"Not drawn, since they have none: {joined(none, 5)}", fontsize=8.5)
    return figure


def plot_curves(
    axes: Axes, results: Results, score: str, tau: float, policies: Sequence[str]
) -> list[Line2D]:
    """Draw each policy's `score` against the rounds with its 95% band, and return the lines."""
    rounds, means, lows, highs = (
        np.array([[0, *column(results.curve(policy, tau), key)] for policy in policies])
        for key in ("round", score, f"{score}_low", f"{score}_high")
    )
    lines = []
    for i, (policy, width) in enumerate(zip(policies, line_widths(means), strict=True)):
        style, marked = look(policy), slice(2 + 3 * i % 10, None, 10)
        lines += axes.plot(rounds[i], means[i], linewidth=width, markevery=marked, **style)
        axes.fill_between(rounds[i], lows[i], highs[i], color=style["color"], alpha=0.2, lw=0)
    axes.set_xlabel("Round")
    axes.xaxis.set_major_locator(_round_ticks())
    if "regret" not in score and axes.get_ylim()[1] < 1:
        axes.set_ylim(-0.05, 1)
    return lines


def line_widths(curves: Floats) -> Floats:
    """A curve is wider for each later one that is drawn over it, so that its edges still show."""
    apart = np.abs(curves[:, None] - curves).mean(axis=-1)
    covers = np.triu(apart <= 0.01 * np.ptp(curves), 1).sum(axis=1)
    return np.asarray(1.3 + covers * min(2.0, 4.5 / max(1, covers.max())))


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
    """Each group's mean reward under each policy."""
    policies, space = results.policies, results.findings.space
    figure = new_figure(7, 1 + 0.2 * len(policies))
    axes = figure.add_subplot(xlabel=f"Mean reward, τ = {results.focus:g}")
    bars = []
    for place, group in enumerate(space.groups):
        rows = [
            row for row in results.groups if row["tau"] == results.focus and row["group"] == group
        ]
        offset = 0.5 * (place + 0.5) / len(space.groups) - 0.25
        mean = column(rows, "mean_reward")
        bars.append(
            axes.errorbar(
                mean,
                np.arange(len(rows)) + offset,
                xerr=column(rows, "mean_reward_high") - mean,
                **group_look(place),
            )
        )
    axes.set_yticks(range(len(policies)), [short(policy) for policy in policies])
    axes.set_ylim(len(policies) - 0.5, -0.5)
    axes.grid(axis="y", color="#EEEEEE")
    legend(axes, bars, space.groups, beside=True, title=short(space.roles.sensitive))
    return figure


def column(rows: Sequence[Row], key: str) -> Floats:
    """The `key` of each of `rows`, as an array."""
    return np.array([row[key] for row in rows], float)


def _round_ticks() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10], integer=True)


def _family(policy: PolicySpec) -> str:
    if policy.user_class:
        return "Your own"
    if policy.robust or policy.is_bayesian:
        return "For a learned model"
    if policy.intervals == "paper":
        return "Noise taken to be 1, as in the paper"
    return "Real noise, no guard" if policy.guard == "none" else "Real noise, with a guard"


def _families(policies: Sequence[PolicySpec]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for policy in policies:
        title = _family(policy) if len(policies) > _ONE_PANEL else ""
        families.setdefault(title, []).append(policy.name)
    return families
