"""A study's variants side by side, and how much its results move between replicates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from fairbandit.bandit.aggregation import averaged
from fairbandit.bandit.scores import SCORES
from fairbandit.offline.intervals import ALPHA, share_interval
from fairbandit.report.charts import column, legend
from fairbandit.report.results import Results, Row
from fairbandit.report.style import look, new_figure, short
from fairbandit.report.table import Table
from fairbandit.report.text import percent, plus_minus

_SHOWN = {"regret": "Regret", "fair_regret": "Fair regret", "unfair": "Unfair decisions"}


@dataclass(frozen=True)
class Setting:
    """One combination of the varied keys, with its replicates."""

    changes: dict[str, str]
    replicates: list[Results]

    @property
    def name(self) -> str:
        return ", ".join(f"{key} = {value}" for key, value in self.changes.items()) or "as written"

    def nearest(self, tau: float) -> float:
        return min(self.replicates[0].findings.thresholds, key=lambda own: abs(own - tau))

    def scores(self, policy: str, tau: float) -> Row:
        """With replicates, the interval is over their means, so it includes the sample's spread."""
        rows = [results.summary[policy, tau] for results in self.replicates]
        result: Row = {}
        for score in (*SCORES, "mean_reward"):
            if len(rows) == 1:
                result |= {
                    f"{score}{end}": rows[0][f"{score}{end}"] for end in ("", "_low", "_high")
                }
            else:
                result |= {
                    key: float(value[0])
                    for key, value in averaged(score, column(rows, score)).items()
                }
        return result


def score_rows(settings: Sequence[Setting]) -> list[Row]:
    return [
        {
            **setting.changes,
            "policy": policy,
            "tau": tau,
            "replicates": len(setting.replicates),
            **setting.scores(policy, tau),
        }
        for setting in settings
        for policy, tau in setting.replicates[0].summary
    ]


def score_table(settings: Sequence[Setting], tau: float) -> Table:
    rows: list[tuple[str, ...]] = []
    for setting in settings:
        rows.append((f"{setting.name}; τ = {setting.nearest(tau):g}",))
        for policy in setting.replicates[0].policies:
            scores = setting.scores(policy, setting.nearest(tau))
            rows.append(
                (policy, *(plus_minus(scores[score], scores[f"{score}_high"]) for score in _SHOWN))
            )
    count = len(settings[0].replicates)
    over = (
        f"over {count} replicates, each with its own sample and graph"
        if count > 1
        else "over the trials"
    )
    return Table(
        f"Scores in each setting ± 95% intervals {over}.", ("Policy", *_SHOWN.values()), tuple(rows)
    )


def score_figure(settings: Sequence[Setting], tau: float) -> Figure:
    series: dict[str, list[Row]] = {}
    for position, setting in enumerate(settings):
        for policy in setting.replicates[0].policies:
            # Varying `intervals` renames a policy, but it is still one line.
            name = (
                policy.removesuffix("-calibrated").removesuffix("-paper")
                if "intervals" in setting.changes
                else policy
            )
            series.setdefault(name, []).append(
                {"x": position, **setting.scores(policy, setting.nearest(tau))}
            )
    figure = new_figure(9.5, max(3.6, 0.6 + 0.19 * len(series)))
    ticks = [short(", ".join(setting.changes.values()) or setting.name, 30) for setting in settings]
    slanted = sum(map(len, ticks)) > 36
    for axes, score in zip(figure.subplots(1, 2), ("regret", "unfair"), strict=True):
        bars = []
        for number, (name, rows) in enumerate(series.items()):
            mean, offset = column(rows, score), 0.3 * (number + 0.5) / len(series) - 0.15
            bars.append(
                axes.errorbar(
                    column(rows, "x") + offset,
                    mean,
                    column(rows, f"{score}_high") - mean,
                    **look(name),
                )
            )
        axes.set_xticks(
            range(len(settings)), ticks, rotation=30 * slanted, ha="right" if slanted else "center"
        )
        axes.set(
            xlabel=short(", ".join(settings[0].changes)),
            ylabel=f"{_SHOWN[score]}, τ = {tau:g}",
            xlim=(-0.5, len(settings) - 0.5),
        )
    legend(axes, bars, list(series), beside=True)
    return figure


def replicate_rows(settings: Sequence[Setting]) -> list[Row]:
    """What each replicate learned."""
    return [
        {
            **setting.changes,
            "replicate": results.spec.replicate,
            "separator": _set(results.separator),
            "tau": at.tau,
        }
        | {
            "may_be_unfair": at.some_arm_may_be_unfair,
            "believed_may_be_unfair": at.believed_may_be_unfair,
        }
        | ({"verdict": results.evidence.verdict(at.tau)} if results.spec.log else {})
        for setting in settings
        for results in setting.replicates
        for at in results.findings.at
    ]


def stability(settings: Sequence[Setting]) -> tuple[Table, list[Row]]:
    """How often each separator and each edge appears, with Clopper and Pearson's interval."""
    data: list[Row] = []
    rows: list[tuple[str, ...]] = []
    for setting in settings:
        runs = len(setting.replicates)
        separators = Counter(_set(results.separator) for results in setting.replicates)
        edges = Counter(
            f"{a} → {b}" for results in setting.replicates for a, b in sorted(results.graph.edges)
        )
        rows.append((setting.name,))
        for kind, counter in (("separator", separators), ("edge", edges)):
            for item, count in counter.most_common():
                share = share_interval(np.array(float(count)), np.array(float(runs)), ALPHA)
                low, high = float(share.low), float(share.high)
                data.append(
                    {
                        **setting.changes,
                        "kind": kind,
                        "item": item,
                        "count": count,
                        "replicates": runs,
                        "share": count / runs,
                        "share_low": low,
                        "share_high": high,
                    }
                )
                if kind == "separator" or count < runs:
                    rows.append(
                        (
                            f"{kind} {item}",
                            f"{count} of {runs}",
                            f"{percent(low)} to {percent(high)}",
                        )
                    )
        for k, tau in enumerate(setting.replicates[0].findings.thresholds):
            shares = [
                results.findings.at[k].believed_may_be_unfair for results in setting.replicates
            ]
            if max(shares) > 0:
                mean = averaged("share", np.array(shares))
                interval = (
                    f"{percent(max(0, mean['share_low'][0]))} to "
                    f"{percent(min(1, mean['share_high'][0]))}"
                    if runs > 1
                    else "–"
                )
                rows.append(
                    (
                        f"learned share of users who may be treated unfairly at τ = {tau:g}",
                        f"{percent(min(shares))} to {percent(max(shares))}",
                        interval,
                    )
                )
    caption = (
        "What was learned in each replicate. Edges found every time are left out here; "
        "stability.csv has all."
    )
    return Table(caption, ("", "In the replicates", "95% interval of the mean"), tuple(rows)), data


def _set(names: Sequence[str]) -> str:
    return f"{{{', '.join(names)}}}"
