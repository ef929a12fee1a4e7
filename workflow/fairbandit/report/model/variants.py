"""A study's variants and replicates side by side: their scores, and what the policies learned."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure

from fairbandit.bandit.metrics import TRIAL_SCORES, averaged
from fairbandit.config.load import Variant, describe_setting
from fairbandit.estimation.intervals import ALPHA, share_interval
from fairbandit.report.model.charts import column
from fairbandit.report.results import Results, Row
from fairbandit.report.style import legend, look, new_figure, short
from fairbandit.report.table import Table
from fairbandit.report.text import one_line, percent, plus_minus

log = logging.getLogger("fairbandit")
_SHOWN = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair decisions",
    "false_certificates": "False certificates",
}
_DRAWN = ("regret", "unfair")


@dataclass(frozen=True)
class Setting:
    """One combination of the varied keys, with its replicates."""

    changes: dict[str, str]
    replicates: list[Results]

    @property
    def name(self) -> str:
        return describe_setting(self.changes) or "as written"

    @property
    def first(self) -> Results:
        return self.replicates[0]

    def nearest(self, tau: float) -> float:
        """The setting's own threshold, which is another where `thresholds` or a log is varied."""
        return min(self.first.findings.thresholds, key=lambda own: abs(own - tau))

    def scores(self, policy: str, tau: float) -> Row:
        """With replicates, the interval is over their means, so it includes the sample's spread."""
        rows = [results.summary[policy, tau] for results in self.replicates]
        result: Row = {}
        for score in TRIAL_SCORES:
            if len(rows) == 1:
                result |= {key: rows[0][key] for key in (score, f"{score}_low", f"{score}_high")}
            else:
                interval = averaged(score, np.array([row[score] for row in rows], float))
                result |= {key: float(value[0]) for key, value in interval.items()}
        return result


def settings_of(family: Sequence[tuple[Variant, Results]]) -> list[Setting]:
    """The study as written is a setting only where nothing is varied."""
    settings: dict[str, Setting] = {}
    for variant, results in family:
        if variant.changes or not variant.spec.vary:
            settings.setdefault(variant.setting, Setting(variant.changes, [])).replicates.append(
                results
            )
    return list(settings.values())


def warn_if_idle(settings: Sequence[Setting]) -> None:
    """Equal scores would otherwise pass for the finding that a setting does not matter."""
    first, *others = (setting.first for setting in settings)
    keys = list(settings[0].changes)
    if first.spec.replicates > 1 and not any(r.spec.learns for r in (first, *others)):
        log.warning(
            "The policies are given the true model, so replicates redraw only the warm start and "
            "the trials. `learn: true` relearns the graph."
        )
    if not others:
        return
    if all(_scores(other) == _scores(first) for other in others):
        cure = "" if first.spec.learns else " The policies learn only with `learn: true`."
        log.warning(f"Varying {', '.join(keys)} changes no score.{cure}")
    elif all(key.startswith("item_table") for key in keys) and all(
        np.array_equal(other.findings.space.arms, first.findings.space.arms) for other in others
    ):
        log.warning(
            "The same item types occur in every setting, so the arms and their rewards are "
            "unchanged; only the offline sample's mix of arms differs."
        )


def _scores(results: Results) -> dict[tuple[str, float], tuple[float, float]]:
    return {key: (row["regret"], row["unfair"]) for key, row in results.summary.items()}


def score_rows(settings: Sequence[Setting]) -> list[Row]:
    """The rows of `ablation.csv`: one for each setting, policy and threshold."""
    return [
        setting.changes
        | {"policy": policy, "tau": tau, "replicates": len(setting.replicates)}
        | setting.scores(policy, tau)
        for setting in settings
        for policy, tau in setting.first.summary
    ]


def score_table(settings: Sequence[Setting], tau: float) -> Table:
    """The main scores in each setting, at its threshold nearest to `tau`."""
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
    """Each policy's regret and unfair decisions across the settings."""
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


def replicate_rows(settings: Sequence[Setting]) -> list[Row]:
    """A row per setting, replicate and threshold."""
    return [
        setting.changes
        | {
            "replicate": results.spec.replicate,
            "separator": _separator(results),
            "tau": at.tau,
            "may_be_unfair": at.some_arm_may_be_unfair,
            "believed_may_be_unfair": at.believed_may_be_unfair,
        }
        | results.verdict_columns(at.tau)
        for setting in settings
        for results in setting.replicates
        for at in results.findings.at
    ]


def frequency_rows(setting: Setting) -> list[Row]:
    """How often each separator and each edge appears, with Clopper and Pearson's interval."""
    runs, rows = len(setting.replicates), []
    separators = Counter(map(_separator, setting.replicates))
    edges = Counter(edge for results in setting.replicates for edge in _edges(results))
    for kind, counter in (("separator", separators), ("edge", edges)):
        for item, count in counter.most_common():
            share = share_interval(np.array(float(count)), np.array(float(runs)), ALPHA)
            rows.append(
                setting.changes
                | {"kind": kind, "item": item, "count": count, "replicates": runs}
                | {"share": count / runs}
                | {"share_low": float(share.low), "share_high": float(share.high)}
            )
    return rows


def stability_table(settings: Sequence[Setting]) -> Table:
    """What the policies learned in each setting, and how often over the replicates."""
    if len(settings[0].replicates) == 1:
        return _table_of_one_sample(settings)
    rows: list[tuple[str, ...]] = []
    for setting in settings:
        rows += [(setting.name,), *_frequencies(setting), *_shares(setting)]
    caption = (
        "What the policies believe, over the replicates. Edges found every time are left out "
        "here; stability.csv has all."
    )
    return Table(caption, ("", "In the replicates", "95% interval of the mean"), tuple(rows))


def _table_of_one_sample(settings: Sequence[Setting]) -> Table:
    common = set.intersection(*(set(_edges(setting.first)) for setting in settings))
    rows = [
        (
            setting.name,
            _separator(setting.first),
            "; ".join(edge for edge in _edges(setting.first) if edge not in common) or "–",
        )
        for setting in settings
    ]
    caption = (
        "The policies' graph in each setting, from one sample. Replicates show how much of a "
        "difference is chance."
    )
    return Table(caption, ("Setting", "Separator", "Edges that not all share"), tuple(rows), 3)


def _frequencies(setting: Setting) -> Iterator[tuple[str, ...]]:
    for row in frequency_rows(setting):
        if row["kind"] == "separator" or row["share"] < 1:
            yield (
                f"{row['kind']} {row['item']}",
                f"{row['count']} of {row['replicates']}",
                _span(row["share_low"], row["share_high"]),
            )


def _shares(setting: Setting) -> Iterator[tuple[str, ...]]:
    for by_replicate in zip(*(results.findings.at for results in setting.replicates), strict=True):
        shares = np.array([at.believed_may_be_unfair for at in by_replicate])
        true = by_replicate[0].some_arm_may_be_unfair
        if shares.any() or true:
            mean = averaged("share", shares)
            truth = f" (in truth {percent(true)})" if setting.first.knows_truth else ""
            yield (
                f"users who may be treated unfairly at τ = {by_replicate[0].tau:g}{truth}",
                _span(shares.min(), shares.max()),
                _span(max(0, mean["share_low"][0]), min(1, mean["share_high"][0])),
            )


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys([percent(low), percent(high)]))


def _separator(results: Results) -> str:
    return f"{{{', '.join(results.separator)}}}"


def _edges(results: Results) -> list[str]:
    return [f"{source} → {target}" for source, target in sorted(results.graph.edges)]
