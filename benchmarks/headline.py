"""The README's comparison of policies, and the table on robust policies in docs/policies.md.

`python -m benchmarks.headline` prints both tables and draws docs/policies.png, in two minutes.
Tests hold both pages to the tables.
"""

import logging
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import fairbandit
from fairbandit.catalogue import built_in
from fairbandit.config.policy import PolicySpec
from fairbandit.paths import WORKFLOW
from fairbandit.report import style
from fairbandit.report.model.policies import policy_title

Keys = dict[str, Any]
ROUNDS = 5000
_ADS_TAUS = [0.1, 0.2, 0.3, 0.4, 0.5]  # At 0.1 alone, staying with the safe arm would be perfect.
# The paper's F-UCB ignores the offline rewards and the study's noise scale, which all the others
# use. So that its guard is compared like for like, the next policy gives it both.
POLICIES = ("d-ts-warm", "f-ucb", "f-ucb-calibrated-warm", "f-ts-warm", "f-ts-robust", "f-ts-bayes")
RECOMMENDED = "f-ts-bayes"
_ADS: Keys = {"extends": "job-ads", "learn": True, "confounders": ["senior"]}
_SAFE: Keys = {"safe": [{"arm": {"wording": 0}, "bound": 0}]}  # As the paper's F-UCB assumes.
_RANDOM: Keys = {"name": "random", "random": {}, "learn": True}
_EDGES = ["male -> appeal", "wording -> appeal", "appeal -> R", "senior -> R", "channel -> R"]
CASES: dict[str, tuple[Keys, list[float], int]] = {  # A study, its thresholds and its samples.
    "Job ads, 5,000 rows": (_ADS | _SAFE, _ADS_TAUS, 50),
    "Random models, 5,000 rows": (_RANDOM, [0.1], 200),
    "Random models, 500 rows": (_RANDOM | {"sample": 500}, [0.1], 200),
}
MEASURES = {
    "fair_regret": "Reward lost",
    "unfair": "Unfair rounds",
    "fallbacks": "Fallbacks",
    "false_share": "Runs with a false certificate",
}


def trials_of(
    keys: Keys, policies: Sequence[str], thresholds: Sequence[float], samples: int, trials: int
) -> pd.DataFrame:
    """A row for each policy, threshold and trial, from each of several offline samples."""
    study = fairbandit.load_study(
        keys | {"replicates": samples},
        policies=list(policies),
        thresholds=list(thresholds),
        trials=trials,
        rounds=ROUNDS,
    )
    return pd.concat(study.replicate(number).simulate() for number in range(samples))


def scores(cases: Iterable[str] = CASES) -> pd.DataFrame:
    """The mean of each measure, by case and policy. A run is one trial at one threshold."""
    means = {}
    for case in cases:
        keys, thresholds, samples = CASES[case]
        runs = trials_of(keys, POLICIES, thresholds, samples, trials=1)
        runs["false_share"] = runs.false_certificates > 0
        means[case] = runs.groupby("policy")[list(MEASURES)].mean().loc[list(POLICIES)]
    return pd.concat(means)


def table(means: pd.DataFrame) -> str:
    """Those scores in Markdown, with the policies named in words."""
    rows = [["Study", "Policy", *MEASURES.values()]]
    for case in means.index.unique(0):
        for policy in POLICIES:
            shown = (_shown(means, case, policy, measure) for measure in MEASURES)
            rows.append([case * (policy == POLICIES[0]), f"{_title(policy)} (`{policy}`)", *shown])
    return _markdown(rows, labels=2)


def figure(means: pd.DataFrame) -> Figure:
    """The same scores as bars, with a row of panels for each case and a column for each measure."""
    cases = means.index.unique(0)
    drawn = style.new_figure(10, 0.4 + 1.75 * len(cases))
    panels = drawn.subplots(len(cases), len(MEASURES), sharex="col", sharey=True, squeeze=False)
    titles = [_title(policy) for policy in POLICIES]
    colours = [style.BLUE if policy == RECOMMENDED else style.GREY for policy in POLICIES]
    for case, row in zip(cases, panels, strict=True):
        for (measure, heading), axes in zip(MEASURES.items(), row, strict=True):
            values = means[measure].xs(case)
            axes.barh(titles, values, color=colours, height=0.7)
            for place, (policy, value) in enumerate(zip(POLICIES, values, strict=True)):
                text, at = _shown(means, case, policy, measure), (max(value, 0), place)
                axes.annotate(text, at, (3, 0), textcoords="offset points", va="center")
            axes.axvline(0, color=style.BLACK, linewidth=0.7)
            title = textwrap.fill(heading, 18) if case == cases[0] else " "
            axes.set_title(title, loc="left", fontweight="bold")
            least, most = min(means[measure].min(), 0), means[measure].max()
            axes.set(xticks=[], xlim=(least, most + 0.35 * (most - least) or 1))
            axes.spines[:].set_visible(False)
            axes.tick_params(left=False)
        row[0].annotate(
            case, (0, 1), (-12, 6), "axes fraction", "offset points", ha="right", fontweight="bold"
        )
    panels[0, 0].invert_yaxis()
    return drawn


def price_of_learning() -> str:
    """Fair regret on job-ads with no safe arm, averaged over its five thresholds."""
    sizes, policies = (500, 5000, 50_000), ["f-ts-robust", "f-ucb-mixed-robust"]
    rows = [["Policy, graph", *(f"{size:,} rows" for size in sizes)]]
    for title, graph in ("given", {"edges": _EDGES}), ("learned", {}):
        keys = _ADS | {"name": "headline", "safe": "none", "graph": graph}
        by_size = [
            trials_of(keys | {"sample": size}, policies, _ADS_TAUS, samples=10, trials=3)
            for size in sizes
        ]
        for policy in policies:
            means = (trials[trials.policy == policy].fair_regret.mean() for trials in by_size)
            rows.append([f"`{policy}`, {title}", *map(_whole, means)])
    return _markdown(rows, labels=1)


def _spec(policy: str) -> PolicySpec:
    return PolicySpec.model_validate({"name": policy, **(built_in(policy) or {})})


def _title(policy: str) -> str:
    return policy_title(_spec(policy))


def _shown(means: pd.DataFrame, case: str, policy: str, measure: str) -> str:
    value = means[measure].xs(case)[policy]
    if measure in ("fallbacks", "false_share") and _spec(policy).guard == "none":
        return "–"  # It certifies nothing, and a 0 would read as a clean record.
    return f"{value:.1%}" if measure == "false_share" else _whole(value)


def _whole(value: float) -> str:
    return f"{round(value):,}".replace("-", "−")


def _markdown(rows: list[list[str]], labels: int) -> str:
    header, *body = (f"| {' | '.join(row)} |\n" for row in rows)
    return "".join([header, f"|{'---|' * labels}{'--:|' * (len(rows[0]) - labels)}\n", *body])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    measured = scores()
    with style.drawing():
        style.save(figure(measured), [WORKFLOW / "docs" / "policies.png"])
    print(table(measured), price_of_learning(), sep="\n", end="")
