"""The tables on Bayesian policies in docs/policies.md: `python -m benchmarks.bayes [FOLDER]`.

FOLDER holds the published networks asia.bif, insurance.bif and alarm.bif. Without it, their rows
are left out. A run is one trial of 5,000 rounds, at one threshold.
"""

import logging
import math
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

import fairbandit
from fairbandit.bandit import bayes
from fairbandit.studies.simulation import compile_kernels

Keys = dict[str, Any]
POLICIES = ["f-ts-warm", "f-ts-robust", "f-ts-bayes", "f-ts-mixed-bayes"]
_RANDOM: Keys = {"name": "random", "random": {}, "thresholds": [0.1]}
_ADS: Keys = {"extends": "job-ads", "confounders": ["senior"], "safe": "none"}
_GRID: Keys = {
    "name": "grid",
    "users": {"s": [0, 1], "x": [0, 1, 2]},
    "sensitive": "s",
    "confounders": ["x"],
    "arms": {name: [0, 1, 2] for name in "abc"},
    "thresholds": [0.1],
}
_HIDDEN = "0.1 + 0.08 * (x + a + b + c) + 0.2 * (s == 1 and x == 0 and a + b + c == 6)"
_DIRECT = "0.1 + 0.6 * appeal + 0.04 * male * wording"
_NETWORKS = {  # The users, the first of whom is sensitive; the arms; the reward and its success.
    "asia": (["asia", "tub"], ["smoke"], "dysp", "no"),
    "insurance": (["Age", "SocioEcon"], ["Antilock", "Airbag"], "MedCost", "Thousand"),
    "alarm": (["HYPOVOLEMIA", "LVFAILURE"], ["MINVOLSET", "FIO2"], "BP", "NORMAL"),
}


def runs_of(keys: Keys, policies: Sequence[str], samples: int) -> pd.DataFrame:
    """A row for each offline sample, policy and threshold, with the CPU seconds that it took."""
    study, runs = fairbandit.load_study(keys | {"learn": True, "replicates": samples}), []
    for number in range(samples):
        replicate = study.replicate(number)
        replicate.simulate(["uniform"], trials=1, rounds=1)  # So that learning is not timed.
        for policy in policies:
            start = time.process_time()
            trials = replicate.simulate([policy], trials=1)
            runs.append(trials.assign(seconds=(time.process_time() - start) / len(trials)))
    return pd.concat(runs)


def comparison() -> Iterator[list[str]]:
    """All four policies, where the Bayesian ones are meant to be used."""
    scores = ["Fair regret", "Unfair rounds", "Fallbacks", "Runs with a false certificate"]
    yield ["Study", "Policy", *scores, "CPU seconds"]
    for title, keys, samples in (
        ("200 random models, τ = 0.1", _RANDOM, 200),
        ("`job-ads`, τ = 0.1 to 0.5", _ADS, 50),
    ):
        runs = runs_of(keys, POLICIES, samples)
        for policy in POLICIES:
            own = runs[runs.policy == policy]
            shown = title * (policy == POLICIES[0])
            yield [shown, f"`{policy}`", *_scores(own), _false(own), f"{own.seconds.mean():.3f}"]


def hard_cases(networks: Path | None) -> Iterator[list[str]]:
    """`f-ts-bayes` where its prior is wrong or its data are thin, beside `f-ts-robust`."""
    yield ["Case", "Fair regret", "Unfair rounds", "Fallbacks", "Runs with a false certificate",
           "False rounds in those", "`f-ts-robust`: such runs"]  # fmt: skip
    for title, keys, samples, has_veto in _cases(networks):
        with patch.object(bayes, "VETO_ERRORS", bayes.VETO_ERRORS if has_veto else math.inf):
            runs = runs_of(keys, ["f-ts-bayes", "f-ts-robust"], samples)
        own, robust = runs[runs.policy == "f-ts-bayes"], runs[runs.policy == "f-ts-robust"]
        false = own.false_certificates[own.false_certificates > 0]
        rounds = _whole(false.mean()) if len(false) else ""
        yield [title, *_scores(own), _false(own), rounds, _false(robust)]


def _cases(networks: Path | None) -> Iterator[tuple[str, Keys, int, bool]]:
    def grid(mean: str, noise: float | str = "bernoulli") -> Keys:
        return _GRID | {"reward": {"mean": mean, "noise": noise}}

    yield "Random models, from 500 rows", _RANDOM | {"sample": 500}, 200, True
    yield "`job-ads`, from 500 rows", _ADS | {"sample": 500}, 20, True
    yield "`job-ads`, without `confounders`", _ADS | {"confounders": []}, 20, True
    for reward, noise in (("normal reward", 0.1), ("0/1 reward", "bernoulli")):
        yield f"A hidden gap, {reward}", grid(_HIDDEN, noise), 30, True
        yield "The same without the veto", grid(_HIDDEN, noise), 30, False
    yield "Many small causes", grid("0.1 + 0.08 * (x + a + b + c) + 0.06 * a * s"), 30, True
    yield (
        "An irregular reward",
        grid("0.05 + 0.25 * ((x + a + b + c) % 4) + 0.06 * a * s"),
        30,
        True,
    )
    appeal = {"appeal": {"values": [0, 1], "p": {1: "0.25 + 0.07 * wording"}}}
    keys = {"mediators": appeal, "reward": {"mean": _DIRECT, "noise": "bernoulli"}}
    yield "A gap that grows with the arm", _ADS | keys | {"thresholds": [0.1]}, 50, True
    appeal = {"appeal": {"values": [0, 1], "p": {1: "0.25 + (0.05 + 0.06 * male) * wording"}}}
    keys = {"mediators": appeal, "reward": {"mean": "0.1 + 0.6 * appeal", "noise": "bernoulli"}}
    yield "The same through a mediator", _ADS | keys | {"thresholds": [0.1]}, 50, True
    faint = {"s": [0, 1], "x": {"values": [0, 1], "p": {1: "0.49 + 0.02 * s"}}}
    keys = grid("0.2 + 0.1 * b + 0.15 * a * x", 0.1) | {"users": faint, "confounders": []}
    yield "A faint effect on a user feature", keys, 30, True
    for name, (users, arms, reward, success) in _NETWORKS.items() if networks else ():
        keys = {"name": name, "network": f"{networks}/{name}.bif", "thresholds": [0.05, 0.1, 0.2]}
        keys |= {"users": users, "sensitive": users[0], "arms": arms}
        yield f"`{name}.bif`", keys | {"reward": {"name": reward, "success": success}}, 10, True


def allowed_paths() -> Iterator[list[str]]:
    """`f-ts-bayes` on `job-ads` with its mediator allowed, beside `f-ts-warm`."""
    scores = ["Fair regret", "Unfair rounds", "Fallbacks", "Runs with a false certificate"]
    yield ["Case", *scores, "`f-ts-warm`: such runs"]
    for title, keys in (
        ("No direct effect", {}),
        ("A direct effect", {"reward": {"mean": _DIRECT}}),
        ("The same, from 500 rows", {"reward": {"mean": _DIRECT}, "sample": 500}),
        (
            "A direct effect on a 0/1 reward",
            {"reward": {"mean": _DIRECT, "noise": "bernoulli"}},
        ),
    ):
        allowed = _ADS | {"allowed": ["appeal"], "thresholds": [0.1]}
        runs = runs_of(allowed | keys, ["f-ts-bayes", "f-ts-warm"], 50)
        own, warm = runs[runs.policy == "f-ts-bayes"], runs[runs.policy == "f-ts-warm"]
        yield [title, *_scores(own), _false(own), _false(warm)]


def _scores(runs: pd.DataFrame) -> list[str]:
    fallbacks = f"{runs.fallbacks.mean() / 5000:.1%}"
    return [_whole(runs.fair_regret.mean()), _whole(runs.unfair.mean()), fallbacks]


def _false(runs: pd.DataFrame) -> str:
    return f"{(runs.false_certificates > 0).sum()} of {len(runs)}"


def _whole(value: float) -> str:
    return f"{round(value):,}".replace("-", "−")


def _print(rows: Iterator[list[str]], labels: int) -> None:
    header = next(rows)
    print(f"| {' | '.join(header)} |\n|{'---|' * labels}{'--:|' * (len(header) - labels)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    compile_kernels()
    _print(comparison(), labels=2)
    print()
    _print(hard_cases(Path(sys.argv[1]).resolve() if sys.argv[1:] else None), labels=1)
    print()
    _print(allowed_paths(), labels=1)
