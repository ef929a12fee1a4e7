"""How often the checks of a log's columns raise an alarm on a log that breaks no assumption.

    python -m benchmarks.false_alarms [LOGS]

Each log has another size, reward, number of arms and way of assigning them, and about twenty
ordinary columns that its study does not list, in a random order in every other log.
"""

import logging
import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from fairbandit.config.schema import StudySpec
from fairbandit.io.locations import InMemory
from fairbandit.studies.pipeline import Stages


def clean_log(seed: int, most_rows: int = 60_000) -> tuple[pd.DataFrame, dict[str, Any]]:
    """A log whose arms go by chance or by listed features, and the keys of its study."""
    rng = np.random.default_rng(seed)
    rows = int(np.exp(rng.uniform(np.log(300), np.log(most_rows))))
    arms, groups = rng.choice([2, 2, 3, 5]), rng.choice([2, 2, 3])
    group, age, score = (
        rng.integers(groups, size=rows),
        rng.integers(18, 80, rows),
        rng.normal(size=rows),
    )
    store = rng.integers(stores := rng.choice([5, 40, 300]), size=rows)
    second = np.sort(rng.integers(0, 28 * 86_400, rows))
    pull = (score + (age - 50) / 30 + group / 2) * rng.choice([0, 0, 0.5, 1])
    chances = softmax(np.outer(pull, np.linspace(0, 1, arms)) + rng.normal(0, 0.4, arms), axis=1)
    arm = (rng.random((rows, 1)) > chances.cumsum(axis=1)[:, :-1]).sum(axis=1)
    sent, mood = arm > 0, rng.normal(size=rows)
    level = 0.5 * score + age / 60 + rng.normal(0, 0.3, stores)[store] + second / 5e6 + mood / 2
    level += sent * rng.uniform(0, 0.6) * (1 + 0.3 * group) + rng.uniform(-4, -1)
    bought = 1 * (rng.random(rows) < expit(level))
    spend = (bought * rng.lognormal(3, 1, rows)).round(2)
    reward = [bought, bought, spend, (level + rng.normal(size=rows)).round(2)][rng.integers(4)]
    time = pd.Timestamp("2024-05-06") + pd.to_timedelta(second, unit="s")
    columns = {
        "row": np.arange(rows),
        "user_id": [f"u{each:x}" for each in rng.permutation(10 * rows)[:rows]],
        "logged_at": time.astype(str),
        "day": time.strftime("%Y-%m-%d"),
        "epoch": 1_715_000_000 + second,
        "store_id": store,
        "region": np.array(list("NESW"))[store % 4],
        "group": np.array(list("abc"))[group],
        "group_code": group,
        "age": age,
        "birth_year": 2024 - age,
        "score": score.round(3),
        "children": rng.poisson(1.2, rows),
        "n": rng.integers(1, 6, rows),
        "note": np.where(rng.random(rows) < 0.9, "", "call back"),
        "offer": np.array(["none", "mail", "call", "text", "post"])[arm],
        "variant": np.array(list("VWXYZ"))[arm],
        "creative": arm * 10 + rng.integers(3, size=rows),
        "treated": sent,
        "cost": (sent * rng.uniform(0.1, 0.5, rows)).round(3),
        "propensity": chances[np.arange(rows), arm].round(4),
        "p_control": chances[:, 0].round(4),
        "opened": 1 * (sent & (rng.random(rows) < expit(mood))),
        "visits": rng.poisson(np.exp(0.3 * mood + 0.4 * sent)),
        "satisfaction": (mood + 0.3 * sent + rng.normal(size=rows)).round(2),
        "y": reward,
        "spend": spend,
        "paid_on": np.where(bought, time.strftime("%Y-%m-%d"), ""),
    }
    users = ["group", *(["age", "score"] if pull.any() or rng.random() < 0.5 else [])]
    needed = {*users, "offer", "y"}
    names = [name for name in columns if name in needed or rng.random() < 0.75]
    frame = pd.DataFrame(columns)[rng.permutation(names) if seed % 2 else names]
    if rng.random() < 0.2:  # As exports often are, with the rows numbered afresh.
        frame = frame.sort_values(["offer", "group"]).assign(row=np.arange(rows))
    keys = {"users": users, "sensitive": "group", "arms": ["offer"], "control": "none"}
    return frame, keys | {"reward": "y"}


def alarms(frame: pd.DataFrame, keys: dict[str, Any]) -> list[str]:
    """The columns that a study is told to list, or that are said to give the reward away."""
    study = StudySpec.parse(
        {"name": "clean", "policies": ["uniform"], "log": {"path": InMemory(frame)}} | keys, "clean"
    )
    found = Stages(study, {}).fitted.diagnostics
    return [*(f"{each.key}: {each.column}" for each in found.omissions), *found.holds_reward]


def main(logs: int) -> None:
    """Print the share of logs with an alarm, and the alarms."""
    logging.disable(logging.WARNING)
    found = [alarms(*clean_log(seed)) for seed in range(logs)]
    print(f"{sum(map(bool, found))} of {logs} clean logs had an alarm.")
    for alarm, count in Counter(alarm for each in found for alarm in each).most_common():
        print(f"{count:5} {alarm}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
