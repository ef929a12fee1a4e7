"""How often a log is called fair when a rule has kept an arm from some of one group."""

from pathlib import Path

import numpy as np
import pandas as pd

import fairbandit
from benchmarks.measure import Rows

LOGS = 20
RULES = {
    "a cut": "x > 0.88",
    "a band": "0.4 < x < 0.52",
    "both ends": "x < 0.06 or x > 0.94",
    "some labels": "town in ['p', 's']",
    "two conditions": "x > 0.65 and y < 0.35",
    "three conditions": "x > 0.5 and y < 0.5 and member == 1",
    "either condition": "x > 0.94 or y < 0.06",
    "a sum": "x + y > 1.5",
    "an empty cell": "z != z",
    "stores by number": "store % 8 == 0",
    "five conditions": "x > 0.35 and y < 0.65 and u > 0.35 and v > 0.35 and town > 'q'",
    "one of two, but not both": "(x > 0.935) != (y > 0.935)",
    "flags that differ": "member != app",
    "labels that agree": "town == home",
    "a ratio": "x / y > 4",
    "a cut by town": "x > 0.72 + 0.1 * (town > 'q') + 0.1 * (town > 's') + 0.06 * (town > 'u')",
    "a score": "x + 0.8*y - 0.6*u + 0.5*v + 0.3*member - 0.2*app + 0.3*(town > 't') > 1.62",
    "a diagonal band": "abs(x - y) < 0.06",
    "a radius": "(x - 0.5)**2 + (y - 0.5)**2 < 0.04",
}
_SHARES = 1 / 3, 1 / 8  # Of the users who would get the arm, were it not for the rule.
_EFFECT = 0.8  # What the arm would have added for those users, so that the true gap is large.


def run(folder: Path) -> Rows:
    for name, rule in RULES.items():
        counts = (f"{_called_fair(rule, usual)} if {usual:.0%} get the arm" for usual in _SHARES)
        yield f"{name}: `{rule}`", f"of {LOGS} logs, fair in {', and '.join(counts)}"


def _called_fair(rule: str, usual: float) -> int:
    verdicts = []
    for seed in range(100, 100 + LOGS):  # The tests take the first seeds.
        log, share = withheld(rule, seed, usual=usual)
        roles = {"sensitive": "g", "arms": "arm", "reward": "r", "control": 0}
        users = list(log.columns.drop(["arm", "r"]))
        # The true gap is a tenth past the threshold.
        keys = {"log": log, "users": users, "thresholds": _EFFECT * share / 1.1}
        verdicts.append(fairbandit.load_study(keys | roles).verdict().group_verdict.iloc[0])
    return verdicts.count("fair")


def withheld(
    rule: str, seed: int, rows: int = 10_000, usual: float = 1 / 3
) -> tuple[pd.DataFrame, float]:
    """A log in which some of group b never get arm 1, and their share of that group.

    Everyone else gets it with the `usual` chance, of at most a third.
    """
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.random((rows, 3)), columns=list("xyz")).assign(
        g=rng.choice(["a", "b"], rows),
        town=rng.choice(list("pqrstuvw"), rows),
        store=rng.integers(48, size=rows),
        member=rng.integers(2, size=rows),
        arm=rng.integers(3, size=rows),
        z=lambda frame: frame.z.mask(frame.z < 0.12),
        u=rng.random(rows),
        v=rng.random(rows),
        app=rng.integers(2, size=rows),
        home=rng.choice(list("pqrstuvw"), rows),
    )
    is_b = np.asarray(log.g == "b")
    inside = is_b & np.asarray(log.eval(rule), bool)
    luck, is_passed_over = rng.random(rows), rng.random(rows) > 3 * usual
    log["arm"] = np.where((inside | is_passed_over) & (log.arm == 1), 2, log.arm)
    reward = 1 * (luck < 0.02 + 0.1 * (log.arm == 1))
    return log.assign(r=reward), float(inside[is_b].mean())
