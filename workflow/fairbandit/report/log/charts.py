"""A log's audit as a picture."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbandit.arrays import Ints
from fairbandit.log_audit.intervals import Interval
from fairbandit.report.log.wording import Wording
from fairbandit.report.style import (
    GREY,
    group_look,
    largest,
    legend,
    new_figure,
    short,
    tick_labels,
)

_MOST_LOG_ARMS = 10


def log_audit(words: Wording) -> Figure:
    """By arm and group: the mean reward, its uplift, and who got the arm."""
    space, gaps = words.evidence.space, words.evidence.groupings[0]
    arms, scale = largest(gaps.counts.sum(axis=0), _MOST_LOG_ARMS), 100 if words.is_rate else 1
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
    figure.axes[0].set_yticks(
        range(len(arms)), tick_labels(space, space.roles.arms, space.arms[arms])
    )
    figure.axes[0].set(ylim=(len(arms) - 0.5, -0.5), ylabel=short(", ".join(space.roles.arms), 30))
    if len(arms) < len(space.arms):
        figure.suptitle(f"The {len(arms)} most frequent of {len(space.arms):,} arms", fontsize=9.5)
    groups = [short(words.groups.get(group, group), 20) for group in space.groups]
    legend(figure.axes[-1], bars, groups, beside=True, title=short(space.roles.sensitive))
    return figure


def _forest(axes: Axes, interval: Interval, arms: Ints, factor: int) -> list[object]:
    bars: list[object] = []
    groups = len(interval.value)
    for group in range(groups):
        value, low, high = (factor * part[group, arms] for part in vars(interval).values())
        rows = np.arange(len(arms)) + 0.7 * (group + 0.5) / groups - 0.35
        errors = np.fmax(0, [value - low, high - value])
        bars.append(axes.errorbar(value, rows, xerr=errors, **group_look(group)))
    return bars
