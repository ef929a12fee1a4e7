"""Each source of error in a robust certificate gets its share of α, and its term in the bound.

A union bound is so cautious that no simulation of a sensible size would notice one that is missing.
So these tests count the intervals by hand.
"""

import math

import numpy as np
import pytest
from scipy.stats import binom

from fairbandit.bandit.factory import PolicyFactory
from fairbandit.config.load import load_variants
from fairbandit.studies.pipeline import Stages
from reference_model import load

ALPHA = 0.05
EDGES = ["male -> appeal", "wording -> appeal", "appeal -> R", "senior -> R", "channel -> R"]


def started(folder, keys):
    load(folder / "study.yaml", keys | {"policies": ["f-ts-robust"]})
    stages = Stages(load_variants(folder / "study.yaml", {})[0].spec, {})
    problem = stages.problem
    policy = PolicyFactory(problem.beliefs).start(stages.spec.policies[0], 0, problem.offline)
    return policy.statistics, problem.offline


def test_with_a_given_graph_the_intervals_spend_alpha_between_them(tmp_path):
    scales = started(tmp_path, {"extends": "job-ads", "graph": {"edges": EDGES}})[0].scales
    cells = 2 * 2 * 3  # appeal, senior, channel
    gaps = 2 * 15  # One for juniors and one for seniors, under each arm.
    spent = cells * math.exp(-scales.cell_level)
    spent += gaps * (math.exp(-scales.row_level) + math.exp(-scales.joint_level))
    assert spent == pytest.approx(ALPHA)


def test_with_a_learned_graph_the_twins_chances_get_their_share_too(tmp_path):
    statistics, offline = started(tmp_path, {"extends": "job-ads", "learn": True})
    scales, cells, gaps = statistics.scales, 4 * 15, 4 * 15  # `senior` may be an effect of `male`.
    spent = 2 * cells * math.exp(-scales.cell_level)  # Each cell's mean, and its variance.
    spent += gaps * (math.exp(-scales.joint_level) + 2 * math.exp(-scales.fixed_sample_level))
    rows = np.bincount(offline.profile).reshape(2, 2)  # male, senior
    among = rows.sum(axis=1, keepdims=True)
    least = statistics.profile_classes["own"][statistics.profile_class].reshape(2, 2)
    spent += binom.sf(rows - 1, among, least).sum()
    spent += binom.cdf(rows, among, statistics.twin_chance.reshape(2, 2)).sum()
    assert spent == pytest.approx(ALPHA)


def test_a_mediator_outside_the_cells_counts_as_noise(tmp_path):
    """By Hoeffding's lemma, it adds half of the range to the declared noise, in quadrature."""
    scales = started(tmp_path, {"extends": "job-ads", "learn": True})[0].scales
    assert scales.sigma == pytest.approx(math.hypot(0.1, (scales.highest - scales.lowest) / 2))


@pytest.mark.parametrize("seed", range(3))
def test_the_error_in_the_mediators_chances_is_bounded_too(seed, tmp_path):
    """The reward has next to no noise, so all of the doubt is about P(m | s)."""
    keys = {"users": {"s": [0, 1, 2]}, "sensitive": "s", "arms": {"a": [0]}, "seed": seed}
    keys |= {"mediators": {"m": {"values": [0, 1], "p": {1: "0.4 + 0.2 * s"}}}}
    keys |= {"reward": {"mean": "m", "noise": 1e-4}, "graph": {"edges": ["s -> m", "m -> R"]}}
    certificates = started(tmp_path, keys | {"sample": 3000})[0].certificates
    true = np.array([[0.4], [0.2], [0.4]])
    assert (certificates["lower"] < true).all()
    assert (true < certificates["upper"]).all()
    assert (certificates["upper"] < true + 0.2).all()
