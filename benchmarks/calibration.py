"""How often a log's intervals hold a known gap, and how much wider they are than they need be."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import fairbandit
from benchmarks.measure import Rows

LOGS, _ROWS = 100, 5000
# A made-up log, its further study keys, and its true gap in uplift.
Drawn = tuple[pd.DataFrame, dict[str, Any], float]


def run(folder: Path) -> Rows:
    for name, draw in DESIGNS.items():
        found = np.array([_interval(*draw(np.random.default_rng(seed))) for seed in range(LOGS)])
        error, low, high = found.T
        # An interval that knew the estimate's true error, at the level that the groups get.
        ideal = -ndtri(0.02) * np.sqrt(np.mean(error**2))
        width = np.median(high - low) / 2 / ideal
        yield name, f"covers {np.mean((low <= 0) & (high >= 0)):.0%}, {width:.2f} times as wide"
    for spread in 1.3, 2.0:
        fair = sum(_is_called_fair(np.random.default_rng(seed), spread) for seed in range(LOGS))
        yield f"A gap made of rare, large orders, σ = {spread}", f"fair in {fair} of {LOGS}"


def trial(
    rng: np.random.Generator,
    rows: int = _ROWS,
    pull: float = 0.0,
    bend: float = 0.0,
    features: int = 3,
) -> pd.DataFrame:
    """Features raise the reward, and may `pull` the arm, in opposite ways for the two groups."""
    group, x = rng.integers(2, size=rows), rng.normal(size=(rows, features))
    index = x[:, 0] + bend * np.cos(2 * x[:, 1])
    chance = expit(pull * index * (2 * group - 1))
    arm = 1 * (rng.random(rows) < chance)
    reward = index + arm * (0.3 + 0.2 * group) + rng.normal(size=rows)
    columns = {"group": group, "arm": arm, "reward": reward, "p": np.where(arm, chance, 1 - chance)}
    return pd.DataFrame(x).add_prefix("x").assign(**columns)


def _schools(rng: np.random.Generator) -> Drawn:
    log = trial(rng).assign(school=rng.integers(50, size=_ROWS))
    shift = (rng.normal(0, 0.5, (50, 2)))[log.school, log.group]
    arm = log.school % 2
    reward = log.reward + shift + (arm - log.arm) * (0.3 + 0.2 * log.group)
    return log.assign(arm=arm, reward=reward), {"cluster": "school"}, 0.2


def _purchases(rng: np.random.Generator, rate: float, spread: float) -> Drawn:
    log = trial(rng)
    bought = rng.random(_ROWS) < rate * (1 + log.arm * (0.5 + 0.5 * log.group))
    amount = rng.lognormal(-(spread**2) / 2, spread, _ROWS)
    return log.assign(reward=bought * amount), {}, rate / 2


DESIGNS: dict[str, Callable[[np.random.Generator], Drawn]] = {
    "Randomised": lambda rng: (trial(rng), {}, 0.2),
    "Randomised, 300 rows": lambda rng: (trial(rng, 300), {}, 0.2),
    "Confounded": lambda rng: (trial(rng, pull=1), {}, 0.2),
    "Confounded, with logged propensities": lambda rng: (
        trial(rng, pull=1),
        {"propensity": "p"},
        0.2,
    ),
    "Confounded along a curve": lambda rng: (trial(rng, pull=0.8, bend=1), {}, 0.2),
    "Randomised by school, 50 schools": _schools,
    "A reward of 1 in 0.5% of rows": lambda rng: _purchases(rng, 0.004, 0.0),
    "Revenue: mostly 0, with a long tail": lambda rng: _purchases(rng, 0.04, 1.2),
}


def study_of(log: pd.DataFrame, **keys: Any) -> fairbandit.Study:
    users = ["group", *log.filter(regex="^x").columns]
    roles = {"users": users, "sensitive": "group", "arms": "arm", "reward": "reward", "control": 0}
    return fairbandit.load_study({"log": log, "thresholds": 0.1} | roles | keys)


def _is_called_fair(rng: np.random.Generator, spread: float) -> bool:
    """The arm brings large orders from 1% of one group, so that the true gap is 1.1 τ."""
    log, gap = trial(rng), 0.1
    is_large = (log.arm * log.group == 1) & (rng.random(_ROWS) < 0.01)
    large = gap / 0.01 * rng.lognormal(-(spread**2) / 2, spread, _ROWS)
    log["reward"] = (rng.random(_ROWS) < 0.05) + is_large * large
    return bool(study_of(log, thresholds=gap / 1.1).verdict().group_verdict.iloc[0] == "fair")


def _interval(log: pd.DataFrame, keys: dict[str, Any], gap: float) -> Any:
    """The estimate and its interval, less the true gap."""
    rows = study_of(log, **keys).gaps().query("group == '0' and arm_arm == '1'")
    return rows[["uplift_gap", "uplift_gap_low", "uplift_gap_high"]].to_numpy()[0] - gap
