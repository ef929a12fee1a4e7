"""A log's audit as a picture."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbandit.arrays import Ints
from fairbandit.config.schema import CriterionName
from fairbandit.fairness.result import AuditResult
from fairbandit.report.log.tables import frequent_arms
from fairbandit.report.log.wording import Wording
from fairbandit.report.style import (
    GREY,
    group_look,
    legend,
    new_figure,
    short,
    tick_labels,
)

_MOST_LOG_ARMS = 10


def groups_and_arms(words: Wording) -> Figure:
    """By arm and group: the mean reward, its uplift, and who got the arm."""
    result, space = words.result, words.result.space
    arms, scale = np.array(frequent_arms(words, _MOST_LOG_ARMS)), 100 if words.is_rate else 1
    panels: list[tuple[str, CriterionName, int]] = [
        (words.heading(short(words.outcome, 30), "%"), "outcome", scale)
    ]
    if result.criterion.control is not None:
        panels.append((words.heading("Uplift over the control"), "uplift", scale))
    if len(space.arms) > 1:
        panels.append(("Share of the group that got it, %", "allocation", 100))
    figure = new_figure(9.5, 1.3 + len(arms) * max(0.55, 0.13 * min(len(space.groups), 8)))
    all_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, criterion, factor) in zip(all_axes, panels, strict=True):
        bars = _forest(axes, result, criterion, arms, factor)
        axes.set_xlabel(title)
        if criterion != "outcome" or words.is_rate:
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


def _forest(
    axes: Axes, result: AuditResult, criterion: CriterionName, arms: Ints, factor: int
) -> list[object]:
    bars: list[object] = []
    groups = len(result.space.groups)
    for group in range(groups):
        means = (result.mean(criterion, group, arm) for arm in arms.tolist())
        value, low, high = factor * np.array([(m.value, m.low, m.high) for m in means]).T
        rows = np.arange(len(arms)) + 0.7 * (group + 0.5) / groups - 0.35
        errors = np.fmax(0, [value - low, high - value])
        bars.append(axes.errorbar(value, rows, xerr=errors, **group_look(group)))
    return bars
