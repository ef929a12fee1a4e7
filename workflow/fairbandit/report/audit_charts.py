"""The audit as a picture: of a model, and of a log."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbandit.arrays import Floats, Ints
from fairbandit.bandit.findings import Findings
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.model import Space
from fairbandit.report.charts import group_look, legend
from fairbandit.report.style import BLACK, GREY, new_figure, short

if TYPE_CHECKING:
    from fairbandit.log_audit.intervals import Interval
    from fairbandit.report.wording import Wording

_MOST_PROFILES, _MOST_ARMS, _MOST_LOG_ARMS = 20, 36, 10


def model_audit(findings: Findings) -> Figure:
    """The largest possible gap for each profile and arm, crossed where it is surely above τ."""
    space, gaps, tau = findings.space, findings.gaps, findings.focus.tau
    possible = np.flatnonzero(findings.weight > 0)
    profiles = possible[_largest(gaps.far[possible].max(axis=1), _MOST_PROFILES)]
    arms = _largest(gaps.far[profiles].max(axis=0), _MOST_ARMS)
    far, near = gaps.far[np.ix_(profiles, arms)], gaps.near[np.ix_(profiles, arms)]
    arm_names = _names(space, space.roles.arms, space.arms[arms])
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
        _names(space, space.roles.users, space.profiles[profiles]),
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


def log_audit(words: "Wording") -> Figure:
    """By arm and group: the mean reward, its uplift, and who got the arm."""
    space, gaps = words.evidence.space, words.evidence.groupings[0]
    arms, scale = _largest(gaps.counts.sum(axis=0), _MOST_LOG_ARMS), 100 if words.is_rate else 1
    panels = [(words.heading(short(words.outcome, 30), "%"), gaps.mean, scale)]
    if gaps.uplift:
        panels.append((words.heading("Uplift over the control"), gaps.uplift, scale))
    if len(space.arms) > 1:
        share = replace(gaps.mean, value=gaps.shares, low=gaps.shares, high=gaps.shares)
        panels.append(("Share of the group that got it, %", share, 100))
    figure = new_figure(9.5, 1.3 + len(arms) * max(0.55, 0.13 * min(len(space.groups), 8)))
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, interval, factor) in zip(all_axes, panels, strict=True):
        bars = _forest(axes, interval, arms, factor)
        axes.set_xlabel(title)
        if interval is not gaps.mean or words.is_rate:
            axes.axvline(0, color=GREY, linewidth=0.7)
        axes.locator_params(axis="x", nbins=4)
        for row in range(1, len(arms)):
            axes.axhline(row - 0.5, color=GREY, linewidth=0.3)
    figure.axes[0].set_yticks(range(len(arms)), _names(space, space.roles.arms, space.arms[arms]))
    figure.axes[0].set(ylim=(len(arms) - 0.5, -0.5), ylabel=short(", ".join(space.roles.arms), 30))
    if len(arms) < len(space.arms):
        figure.suptitle(f"The {len(arms)} most frequent of {len(space.arms):,} arms", fontsize=9.5)
    groups = [short(words.groups.get(group, group), 20) for group in space.groups]
    legend(figure.axes[-1], bars, groups, beside=True, title=short(space.roles.sensitive))
    return figure


def _forest(axes: Axes, interval: "Interval", arms: Ints, factor: int) -> list[object]:
    bars: list[object] = []
    groups = len(interval.value)
    for group in range(groups):
        value, low, high = (factor * part[group, arms] for part in vars(interval).values())
        rows = np.arange(len(arms)) + 0.7 * (group + 0.5) / groups - 0.35
        errors = np.fmax(0, [value - low, high - value])
        bars.append(axes.errorbar(value, rows, xerr=errors, **group_look(group)))
    return bars


def _largest(sizes: Floats, most: int) -> Ints:
    return np.sort(np.argsort(-np.round(sizes, 12), kind="stable")[:most])


def _names(space: Space, names: Sequence[str], codes: Ints) -> list[str]:
    return [
        short(" · ".join(short(label, 20) for label in space.labels(names, row).values()))
        for row in codes
    ]


def _axis(what: str, names: Sequence[str], shown: int, count: int) -> str:
    part = f" (the {shown} of {count:,} with the largest gaps)" if shown < count else ""
    return f"{what}{part}: {short(' · '.join(names), 60)}"
