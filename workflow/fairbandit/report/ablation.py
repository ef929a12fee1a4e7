"""A study's variants side by side."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure

from fairbandit.report.charts import column, legend
from fairbandit.report.results import Row
from fairbandit.report.style import look, new_figure, short
from fairbandit.report.table import Table
from fairbandit.report.text import one_line, plus_minus
from fairbandit.report.variants import Setting

_SHOWN = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair decisions",
    "false_certificates": "False certificates",
}
_DRAWN = ("regret", "unfair")


def score_rows(settings: Sequence[Setting]) -> list[Row]:
    return [
        setting.changes
        | {"policy": policy, "tau": tau, "replicates": len(setting.replicates)}
        | setting.scores(policy, tau)
        for setting in settings
        for policy, tau in setting.first.summary
    ]


def score_table(settings: Sequence[Setting], tau: float) -> Table:
    rows: list[tuple[str, ...]] = []
    for setting in settings:
        rows.append((f"{setting.name}; τ = {setting.nearest(tau):g}",))
        for policy in setting.first.policies:
            scores = setting.scores(policy, setting.nearest(tau))
            cells = (plus_minus(scores[score], scores[f"{score}_high"]) for score in _SHOWN)
            rows.append((policy, *cells))
    caption = f"Scores in each setting ± {_intervals(settings)}."
    return Table(caption, ("Policy", *_SHOWN.values()), tuple(rows))


def score_figure(settings: Sequence[Setting], tau: float) -> Figure:
    lines = _lines(settings, tau)
    figure = new_figure(9.5, max(3.8, 0.8 + 0.19 * len(lines)))
    taus = {setting.nearest(tau) for setting in settings}
    at = f"τ = {min(taus):g}" if len(taus) == 1 else f"Each setting's τ nearest to {tau:g}"
    figure.suptitle(f"{at}; {_intervals(settings)}", fontsize=9.5)
    for axes, score in zip(figure.subplots(1, 2), _DRAWN, strict=True):
        bars = [
            _draw_line(axes, name, rows, score, 0.4 * (number + 0.5) / len(lines) - 0.2)
            for number, (name, rows) in enumerate(lines.items())
        ]
        _label_settings(axes, settings)
        # Neither score is ever negative, although a wide interval may be.
        axes.set(ylabel=_SHOWN[score], ylim=(0, max(1.0, axes.get_ylim()[1] * 1.05)))
    legend(axes, bars, list(lines), beside=True)
    return figure


def _intervals(settings: Sequence[Setting]) -> str:
    count = len(settings[0].replicates)
    return f"95% intervals over {f'{count} replicates' if count > 1 else 'the trials'}"


def _lines(settings: Sequence[Setting], tau: float) -> dict[str, list[Row]]:
    """Each policy's points. Those of one `stretch` differ only in the last varied key."""
    lines: dict[str, list[Row]] = {}
    leading = _differing(settings)[:-1]
    for position, setting in enumerate(settings):
        point = {"x": position, "stretch": [setting.changes[key] for key in leading]}
        for policy in setting.first.policies:
            name = policy
            if "intervals" in setting.changes:  # That renames a policy, but it is still one line.
                name = policy.removesuffix("-calibrated").removesuffix("-paper")
            lines.setdefault(name, []).append(point | setting.scores(policy, setting.nearest(tau)))
    return lines


def _draw_line(
    axes: Axes, policy: str, rows: list[Row], score: str, offset: float
) -> ErrorbarContainer:
    breaks = [i for i in range(1, len(rows)) if rows[i]["stretch"] != rows[i - 1]["stretch"]]
    x, mean, high = (
        np.insert(column(rows, key).astype(float), breaks, np.nan)
        for key in ("x", score, f"{score}_high")
    )
    bar = axes.errorbar(x + offset, mean, high - mean, elinewidth=0.8, **look(policy))
    bar.lines[0].set_clip_on(False)  # A score of 0 lies on the axis.
    return bar


def _label_settings(axes: Axes, settings: Sequence[Setting]) -> None:
    keys = _differing(settings)
    values = [[_tick(setting.changes[key]) for key in keys] for setting in settings]
    widest = max((len(value) for row in values for value in row), default=0)
    if widest * len(settings) <= 44:
        axes.set_xticks(range(len(settings)), ["\n".join(row) for row in values])
    else:
        axes.set_xticks(range(len(settings)), map(", ".join, values), rotation=35, ha="right")
    axes.set(xlabel=short(", ".join(keys)), xlim=(-0.5, len(settings) - 0.5))
    if not settings[0].changes:
        axes.set(xticks=[], xlim=(-0.25, 0.25))


def _differing(settings: Sequence[Setting]) -> list[str]:
    """The varied keys that tell the settings apart; all of them if there is one setting."""
    keys = list(settings[0].changes)
    return [key for key in keys if len({s.changes[key] for s in settings}) > 1] or keys


def _tick(value: str, most: int = 22) -> str:
    """Long values are mostly paths, which differ at their end."""
    return one_line(value if len(value) <= most else f"…{value[1 - most :]}")
