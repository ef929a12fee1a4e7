"""`cells: auto`."""

import json

import numpy as np
import pytest

import fairbandit
from fairbandit.bandit.beliefs import effective_cells
from fairbandit.config.load import load_variants
from fairbandit.studies.pipeline import Stages

POLICIES = ["d-ts", "c-ts", {"name": "auto", "base": "d-ts", "cells": "auto"}]
# The arms act through one mediator, beside which the reward has three causes of no weight.
NOISY = {
    "users": {"s": [0, 1]},
    "sensitive": "s",
    "arms": {"a": [0, 1, 2, 3]},
    "mediators": {"m": {"values": [0, 1], "p": {1: "0.1 + 0.2 * a + 0.1 * s"}}}
    | {name: [0, 1, 2, 3] for name in "efg"},
    "reward": {"mean": "0.1 + 0.7 * m + 0.001 * (e + f + g)", "noise": 0.1},
}
# The smallest separator is the arm, within which the mediator's effect is all noise.
SHARED = NOISY | {
    "mediators": {"m": {"values": list(range(5)), "p": dict.fromkeys(range(4), "0.2 + 0.01 * a")}},
    "reward": {"mean": "0.1 + 0.2 * m", "noise": 0.1},
}


def poolings(folder, study):
    (path := folder / "study.yaml").write_text(json.dumps(study))
    return Stages(load_variants(path, {})[0].spec, {}).problem.beliefs.poolings


@pytest.mark.parametrize("noise", [0.1, "bernoulli"])
@pytest.mark.parametrize(("study", "chosen"), [(NOISY, "separator"), (SHARED, "parents")])
def test_it_takes_the_parents_only_where_they_teach_more(study, chosen, noise, tmp_path):
    found = poolings(tmp_path, study | {"reward": study["reward"] | {"noise": noise}})
    assert found["separator"].cells.count < found["parents"].cells.count
    assert found["auto"].names == found[chosen].names


def test_effective_cells_are_the_variance_of_an_estimate_under_uniform_play(tmp_path):
    pooling = poolings(tmp_path, NOISY)["separator"]
    chance = (0.1 + 0.2 * np.arange(4)[:, None] + 0.1 * np.arange(2)).ravel()
    table = np.array([1 - chance, chance]).T
    variance = (table**2 / table.mean(axis=0)).sum(axis=1).mean()
    assert effective_cells(pooling.cells, pooling.law) == pytest.approx(variance)


@pytest.mark.slow
def test_it_is_close_to_the_better_of_the_two_on_random_models(tmp_path):
    keys = {"random": {}, "replicates": 100, "trials": 3, "thresholds": [1], "policies": POLICIES}
    (path := tmp_path / "many.yaml").write_text(json.dumps(keys))
    models = map(fairbandit.load_study(path).replicate, range(100))
    regrets = [model.simulate().groupby("policy").regret.mean() for model in models]

    def close(policy):
        return sum(r[policy] <= 1.5 * min(r["d-ts"], r["c-ts"]) + 3 for r in regrets)

    assert close("auto") >= 90 > close("d-ts")
