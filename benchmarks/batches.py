"""The loop in batches: its speed beside one user at a time, and its regret with late outcomes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import fairbandit
from benchmarks.measure import Rows, cpu_seconds, python

TAU, _FEW, _MANY, _TRIALS = 0.2, 10_000, 10**6, 20
_SHOPPERS = {"sex": 2, "member": 2, "region": 5, "device": 5, "channel": 6}  # Their levels.


def users_of(rng: np.random.Generator, count: int) -> pd.DataFrame:
    """Users of the study job-ads."""
    return pd.DataFrame(
        {"male": rng.integers(2, size=count), "senior": 1 * (rng.random(count) < 0.4)}
    )


def mean_reward(rows: pd.DataFrame) -> pd.Series:
    """The expected reward of each row's arm, by the equations of job-ads."""
    return 0.75 * _appeal(rows) + _rest(rows)


def with_outcomes(rng: np.random.Generator, rows: pd.DataFrame) -> pd.DataFrame:
    """Assigned users, with the mediator and the reward that job-ads gives them."""
    appeal = 1 * (rng.random(len(rows)) < _appeal(rows))
    reward = 0.75 * appeal + _rest(rows) + rng.normal(0, 0.1, len(rows))
    return rows.assign(appeal=appeal, reward=reward)


def gap(rows: pd.DataFrame) -> pd.Series:
    """The true size of each row's counterfactual gap."""
    return (mean_reward(rows.assign(male=1)) - mean_reward(rows.assign(male=0))).abs()


def fair_regret(rows: pd.DataFrame) -> float:
    """What the rows lost beside the best fair arm. At τ = 0.2, wordings 0 and 1 are fair."""
    best = rows.assign(arm_wording=rows.male, arm_channel=2 * rows.senior)
    return float((mean_reward(best) - mean_reward(rows)).sum())


def late_loop(policy: fairbandit.Policy, rng: np.random.Generator) -> pd.DataFrame:
    """5,000 users in batches of 250. Two more batches go out before one's outcomes are learned."""
    batches: list[pd.DataFrame] = []
    for number in range(20):
        if number > 2:
            policy.learn(batches[number - 3].sample(frac=1, random_state=rng), id="id")
        users = users_of(rng, 250).assign(id=250 * number + np.arange(250))
        batches.append(with_outcomes(rng, users.join(policy.assign(users, id="id"))))
    return pd.concat(batches, ignore_index=True)


def run(folder: Path) -> Rows:
    study, rng = fairbandit.load_study("job-ads"), np.random.default_rng(0)
    for name in ("f-ucb", "f-ts", "f-ts-bayes"):
        users = users_of(rng, _FEW)
        yield _speed(name, study.policy(name, tau=TAU), users, partial(with_outcomes, rng))
    log = _shoppers(rng, 3 * _FEW).assign(arm_offer=rng.choice(["none", "mail", "call"], 3 * _FEW))
    keys = {"users": list(_SHOPPERS), "sensitive": "sex", "arms": "offer", "reward": "reward"}
    shop = fairbandit.load_study(
        {"log": _sales(rng, log).rename(columns={"arm_offer": "offer"}), **keys}
    )
    for name in ("f-ucb", "f-ts", "f-ts-bayes"):
        policy, users = shop.policy(name, tau=TAU), _shoppers(rng, _FEW)
        yield _speed(f"{name}, 600 kinds", policy, users, partial(_sales, rng))
    study.policy("f-ts", tau=TAU).save(folder / "ads.policy")
    users_of(rng, _MANY).rename_axis("id").to_csv(folder / "users.csv")
    words = "-m fairbandit apply ads.policy users.csv -o assigned.csv --id id"
    yield f"`apply` on {_MANY:,} users, with ids", str(python(folder, *words.split()))
    with_outcomes(rng, pd.read_csv(folder / "assigned.csv")).to_csv(folder / "outcomes.csv")
    words = "-m fairbandit update ads.policy outcomes.csv --id id"
    yield "`update` on their outcomes, with ids", str(python(folder, *words.split()))
    for name in ("f-ucb", "f-ts", "f-ts-bayes"):
        policies = (study.policy(name, tau=TAU, trial=trial) for trial in range(_TRIALS))
        logs = [late_loop(policy, rng) for policy in policies]
        late = pd.Series([fair_regret(log) for log in logs], dtype=float)
        prompt = study.simulate([name], trials=_TRIALS, thresholds=[TAU]).fair_regret
        unfair = sum(int((gap(log)[log.certified] > TAU).sum()) for log in logs)
        yield (
            f"{name}: fair regret in late batches; one round at a time; certified but unfair",
            f"{_with_error(late)}; {_with_error(prompt)}; {unfair}",
        )


def _with_error(values: pd.Series) -> str:
    return f"{values.mean():.1f} ± {values.std() / len(values) ** 0.5:.1f}"


def _shoppers(rng: np.random.Generator, count: int) -> pd.DataFrame:
    return pd.DataFrame({n: rng.choice(list("abcdef"[:k]), count) for n, k in _SHOPPERS.items()})


def _sales(rng: np.random.Generator, rows: pd.DataFrame) -> pd.DataFrame:
    """With a reward that depends on every feature, so that no two kinds of user are alike."""
    levels = sum(rows[name].map("abcdef".index) for name in _SHOPPERS)
    chance = 0.05 + 0.05 * levels + 0.1 * (rows.arm_offer == "mail")
    return rows.assign(reward=1 * (rng.random(len(rows)) < chance))


def _speed(
    name: str,
    policy: fairbandit.Policy,
    users: pd.DataFrame,
    answered: Callable[[pd.DataFrame], pd.DataFrame],
) -> tuple[str, str]:
    """Each batch meets a policy that has just learned, and so has no probabilities worked out."""
    rows = answered(users.join(policy.assign(users)))
    policy.learn(rows)
    records = users.to_dict("records")
    policy.select(records[0])  # type: ignore[arg-type]  # The first call may compile.
    loop = cpu_seconds(lambda: [policy.select(user) for user in records], 1)[0]  # type: ignore[arg-type]
    learning, assigning = [], []
    for _ in range(3):
        learning.append(cpu_seconds(lambda: policy.learn(rows), 1)[0])
        assigning.append(cpu_seconds(lambda: policy.assign(users), 1)[0])
    times = (f"{1000 * t:.0f} ms ({loop / t:.0f}×)" for t in map(np.median, (assigning, learning)))
    return (
        f"{name}, {_FEW:,} users: a loop over `select`; `assign`; `learn`",
        f"{loop:.2f} s; {'; '.join(times)}",
    )


def _appeal(rows: pd.DataFrame) -> pd.Series:
    return 0.25 + (0.16 * rows.male - 0.01) * rows.arm_wording.astype(int)


def _rest(rows: pd.DataFrame) -> pd.Series:
    channel = rows.arm_channel.astype(int)
    return 0.05 + 0.05 * channel.where(rows.senior == 1, 2 - channel)
