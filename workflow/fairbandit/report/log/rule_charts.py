"""A log's rules as a picture, and the price of their fairness."""

import textwrap
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairbandit.causal.model import describe
from fairbandit.fairness.result import PointEstimate
from fairbandit.policy_learning.summary import CERTIFIED, NONE_FOUND, LearnedRules, Performance
from fairbandit.report.log.rule_text import shown, whom
from fairbandit.report.style import BLACK, BLUE, GREY, GROUP_COLOURS, VERMILION, new_figure, short
from fairbandit.report.text import number, percent

_LINE = 34  # Characters.


def draw_rules(learned: LearnedRules, is_rate: bool) -> Figure:
    """A row for each rule: who, how many, what they get, and what that gains."""
    document, in_points = learned.document, is_rate and learned.value_is_reward
    if learned.arms == 1:
        figure = new_figure(8.4, 0.4)
        axes = figure.subplots()
        axes.text(0.5, 0.5, "The log has no choice of arm, and so no rules.", ha="center")
        axes.set_axis_off()
        return figure
    entries = [(tree, rule) for tree in document.trees for rule in tree.rules]
    figure = new_figure(8.4, 0.9 + 0.62 * len(entries))
    shares, gains = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    arms = list(dict.fromkeys(describe(rule.arm) for _, rule in entries))
    labels = []
    for row, (tree, rule) in enumerate(entries):
        drawn = [f"{percent(tree.chance)} at random"] * (tree.chance < 1)
        users = [whom(rule, tree, document)] * (len(tree.rules) > 1 or not drawn)
        labels.append(textwrap.fill(short(": ".join(drawn + users), 3 * _LINE), _LINE))
        share = tree.chance * (rule.share or 0)
        colour = GROUP_COLOURS[arms.index(describe(rule.arm)) % len(GROUP_COLOURS)]
        shares.barh(row + 0.14, share, 0.3, color=colour)
        shares.text(0.01, row - 0.08, f"{percent(share)} get {short(describe(rule.arm), 40)}")
        if rule.gain:
            gain = _times(rule.gain, 100 if in_points else 1)
            error = [[gain.value - gain.low], [gain.high - gain.value]]
            gains.errorbar(gain.value, row + 0.14, xerr=error, fmt="o", color=colour, capsize=3)
            gains.annotate(
                shown(gain),
                (0.5, row - 0.08),
                xycoords=("axes fraction", "data"),
                ha="center",
                backgroundcolor="white",
            )
    shares.set_yticks(range(len(entries)), labels)
    shares.set(xlim=(0, 1), ylim=(len(entries) - 0.5, -0.5), xlabel="Share of users")
    shares.xaxis.set_major_formatter("{x:.0%}")
    gains.axvline(0, color=GREY, linewidth=0.8)
    gains.set_xlabel(
        f"Gain {'in points' if in_points else 'per user'}, over {short(document.gain_over, 30)}"
    )
    gains.locator_params("x", nbins=5)
    gains.spines["left"].set_visible(False)
    for axes in (shares, gains):
        axes.tick_params(left=False)
    return figure


def draw_fair_rules(learned: LearnedRules, is_rate: bool) -> Figure:
    """Value against the widest gap by the criterion, on the rows that test fair rules."""
    figure = new_figure(6.6, 3.9)
    axes, unit = figure.subplots(), 100 if is_rate or learned.criterion == "allocation" else 1
    mark = partial(_mark, axes, (unit, 100 if is_rate and learned.value_is_reward else 1))
    mark(learned.logged, "As logged", color=BLACK, marker="s")
    if learned.nobody:
        mark(learned.nobody, "Nobody", color=GREY, marker="s")
    if learned.arms > 1:
        mark(learned.recommended, "Recommended", color=VERMILION, marker="D")
    for fair, marker in zip(learned.fair, "o^vPX<>" * len(learned.fair), strict=False):
        axes.axvline(tau := unit * fair.tau, color=GREY, linestyle=":", linewidth=0.8)
        axes.annotate(
            f"τ = {number(tau, 2)}",
            (tau, 1),
            (0, 2),
            ("data", "axes fraction"),
            "offset points",
            rotation=45,
            fontsize=8,
            color=GREY,
        )
        if fair.status != NONE_FOUND and learned.arms > 1:
            face = BLUE if fair.status == CERTIFIED else "white"
            label = f"τ = {number(tau, 2)}, {fair.status}"
            if fairness := fair.document.fairness:
                label += ",\nlevels down" * bool(fairness.losses)
                label += ",\nwidens the outcome gap" * bool(fairness.widening)
            mark(fair.performance, label, color=BLUE, marker=marker, markerfacecolor=face)
    axes.set_xlabel(
        f"Widest gap in {learned.criterion} between two groups{', points' * (unit > 1)}"
    )
    reward = f"Mean reward{', %' * is_rate}"
    axes.set_ylabel(reward if learned.value_is_reward else "Worth × reward − cost, per user")
    figure.legend(loc="outside right upper")
    return figure


def _mark(
    axes: Axes, units: tuple[int, int], performance: Performance, label: str, **look: str
) -> None:
    gap, value = map(_times, (performance.gap, performance.value), units)
    across, up = ([[max(0, x.value - x.low)], [max(0, x.high - x.value)]] for x in (gap, value))
    axes.errorbar(
        gap.value,
        value.value,
        up,
        across,
        linestyle="",
        elinewidth=0.7,
        label=label,
        **look,  # type: ignore[arg-type]
    )


def _times(found: PointEstimate, factor: int) -> PointEstimate:
    return PointEstimate(factor * found.value, factor * found.low, factor * found.high)
