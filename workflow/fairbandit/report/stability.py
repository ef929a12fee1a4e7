"""What the policies learned in each setting, and how much that moves between replicates."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from fairbandit.bandit.aggregation import averaged
from fairbandit.log_audit.intervals import ALPHA, share_interval
from fairbandit.report.results import Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import percent
from fairbandit.report.variants import Setting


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
