"""Runs one peer library's policy, in that library's environment: `peer.py NAME PROBLEM.npz`.

Rewards are looked up in a table made beforehand, so only the library's own work is timed.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Verbs = tuple[Callable[[Any], int], Callable[[Any, int, float], object]]


def river(arms: list[int], linear: bool) -> Verbs:
    from river import bandit

    if not linear:
        ucb = bandit.UCB(delta=1, seed=0)
        return lambda _: ucb.pull(arms), lambda _, arm, reward: ucb.update(arm, reward)
    lin = bandit.LinUCBDisjoint(seed=0)
    return lambda x: lin.pull(arms, context=x), lambda x, arm, reward: lin.update(arm, x, reward)


def mabwiser(arms: list[int], linear: bool) -> Verbs:
    from mabwiser.mab import MAB, LearningPolicy

    if not linear:
        ucb = MAB(arms, LearningPolicy.UCB1(alpha=1))
        ucb.fit(arms, [0.5] * len(arms))  # It would never try an arm that it has not seen.
        return lambda _: ucb.predict(), lambda _, arm, reward: ucb.partial_fit([arm], [reward])
    lin = MAB(arms, LearningPolicy.LinUCB(alpha=1, l2_lambda=1))
    lin.fit([0], [0.0], [[0.0] * 8])
    return lin.predict, lambda x, arm, reward: lin.partial_fit([arm], [reward], x)


def smpybandits(arms: list[int], linear: bool) -> Verbs:
    from SMPyBandits.Policies import UCB

    ucb = UCB(len(arms))
    ucb.startGame()
    return lambda _: ucb.choice(), lambda _, arm, reward: ucb.getReward(arm, reward)


def main(name: str, path: str) -> None:
    problem = np.load(path)
    rewards, loss, linear = problem["rewards"].tolist(), problem["loss"], "features" in problem
    contexts: list[Any] = [None] * len(rewards)
    if linear:
        contexts = [
            dict(enumerate(x)) if name == "river" else np.array([x])
            for x in problem["features"].tolist()
        ]
    select, update = {"river": river, "mabwiser": mabwiser, "smpybandits": smpybandits}[name](
        list(range(loss.shape[1])), linear
    )
    played, start = [], time.process_time()
    for context, row in zip(contexts, rewards, strict=True):
        played.append(arm := select(context))
        update(context, arm, row[arm])
    seconds = time.process_time() - start
    print(
        json.dumps(
            {"rate": len(played) / seconds, "regret": loss[np.arange(len(played)), played].sum()}
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
