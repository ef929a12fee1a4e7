"""The tables of results in the README and in docs/policies.md: `python -m benchmarks.headline`.

A test holds both pages to them.
"""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

import fairbandit

SAMPLES, TRIALS = 10, 3  # Offline samples, and trials from each.
# All of them start from the same offline rows, and all know the study's noise scale.
POLICIES = {
    "No guard": "d-ts-warm",
    "F-UCB": "f-ucb-calibrated-warm",
    "`f-ts-warm`": "f-ts-warm",
    "`f-ts-robust`": "f-ts-robust",
    "`f-ucb-mixed-robust`": "f-ucb-mixed-robust",
}
_ADS: dict[str, Any] = {"extends": "job-ads", "safe": [{"arm": {"wording": 0}, "bound": 0}]}
_LEARNED = _ADS | {"learn": True, "ahead": ["senior"]}
_EDGES = ["male -> appeal", "wording -> appeal", "appeal -> R", "senior -> R", "channel -> R"]
CASES: list[tuple[str, float, dict[str, Any]]] = [
    ("Job ads, model known", 0.3, _ADS),
    ("Job ads, learned from 5,000 rows", 0.3, _LEARNED),
    ("Job ads, learned from 500 rows", 0.3, _LEARNED | {"sample": 500}),
    ("Adult-Video, biased", 0.3, {"extends": "adult-video-biased"}),
    ("Adult-Video", 0.1, {"extends": "adult-video"}),
]


def trials_of(keys: dict[str, Any], policies: list[str], thresholds: list[float]) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "headline.yaml")
        path.write_text(json.dumps(keys | {"replicates": SAMPLES}))
        study = fairbandit.load_study(path, policies=policies, trials=TRIALS, thresholds=thresholds)
        return pd.concat(study.replicate(number).simulate() for number in range(SAMPLES))


def headline() -> str:
    """Each cell has the mean fair regret, and in brackets the mean number of unfair rounds."""
    rows = [["Study", "τ", *POLICIES]]
    for title, tau, keys in CASES:
        means = trials_of(keys, list(POLICIES.values()), [tau]).groupby("policy").mean()
        cells = (means.loc[policy] for policy in POLICIES.values())
        shown = (f"{_whole(cell.fair_regret)} ({_whole(cell.unfair)})" for cell in cells)
        rows.append([title, f"{tau:g}", *shown])
    return _markdown(rows)


def price_of_learning() -> str:
    """Fair regret on job-ads with no safe arm, averaged over its five thresholds."""
    sizes, policies = (500, 5000, 50_000), ["f-ts-robust", "f-ucb-mixed-robust"]
    rows, taus = (
        [["Policy, graph", *(f"{size:,} rows" for size in sizes)]],
        [0.1, 0.2, 0.3, 0.4, 0.5],
    )
    for title, graph in ("given", {"edges": _EDGES}), ("learned", {}):
        keys = _LEARNED | {"safe": "none", "graph": graph}
        by_size = [trials_of(keys | {"sample": size}, policies, taus) for size in sizes]
        for policy in policies:
            means = (trials[trials.policy == policy].fair_regret.mean() for trials in by_size)
            rows.append([f"`{policy}`, {title}", *map(_whole, means)])
    return _markdown(rows)


def _whole(value: Any) -> str:
    return f"{round(value):,}".replace("-", "−")


def _markdown(rows: list[list[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([header, "|---|" + "--:|" * (len(rows[0]) - 1) + "\n", *body])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(headline(), price_of_learning(), sep="\n", end="")
