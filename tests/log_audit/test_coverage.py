"""Intervals hold the truth as often as they say, on logs from known models."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from fairbandit.log_audit.assignment import find_assignment
from fairbandit.log_audit.intervals import Moments
from fairbandit.log_audit.pooled import pooled_gaps
from fairbandit.log_audit.value import HeldOut
from known_logs import UNEVEN, A, G, World, X, covers

RATE = 0.15 + 0.1 * X + 0.05 * A + 0.06 * (G == 0) * (A == 2)
WORLDS = {
    "0/1": World(RATE),
    "rare": World(RATE / 40),
    "mostly zero": World(RATE / 15, spend=True),
    "proxy": World(RATE, x_share=(0.2, 0.4, 0.7)),
    "uneven, no propensities": World(RATE, logging=UNEVEN),
    "steered by what the log hides": World(RATE, logging=UNEVEN, moody=True, propensities=True),
    "weights up to 400": World(
        RATE / 5, spend=True, logging=np.where(A == X, 0.96, 0.02), moody=True, propensities=True
    ),
}
SPACE = WORLDS["0/1"].study(100).data.space
POLICY, RIVAL = np.array([2, 0, 1, 2, 0, 1]), np.full(6, 2)
each_world = pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)


def assert_rate(hits, rate=0.95):
    """No fewer hits than the stated rate gives 999 times in 1,000."""
    assert np.sum(hits) >= binom.ppf(0.001, np.size(hits), rate), np.mean(hits)


def span_of(rows):
    return rows.reward.min(), rows.reward.max()


@pytest.mark.parametrize(("wins", "rows"), [(0, 10), (1, 1), (3, 700), (46, 10_000), (12, 12)])
def test_for_a_0_1_reward_the_interval_is_clopper_and_pearsons(wins, rows):
    reward = 1.0 * (np.arange(rows) < wins)
    found = Moments.of(np.zeros(rows, int), 1, reward, np.ones(rows)).interval((0, 1))
    assert (found.low[0], found.high[0]) == pytest.approx(binomtest(wins, rows).proportion_ci())


def test_an_empty_cell_spans_every_reward():
    found = Moments.of(np.zeros(3, int), 2, np.array([-2.0, 0, 5]), np.ones(3)).interval((-2, 5))
    assert (found.low[1], found.high[1]) == (-2, 5)


@each_world
def test_pooled_means_hold_one_by_one_and_their_gaps_all_at_once(world):
    mean = world.pooled
    gap = mean[None] - mean[:, None]
    means, uplifts, gaps = [], [], []
    for seed in range(200):
        rows = world.draw(4000, seed)
        found = pooled_gaps(SPACE, rows, [], find_assignment(SPACE, rows), 0, span_of(rows), 0.05)
        means.append(covers(found.mean, mean))
        uplifts.append(covers(found.uplift, mean - mean[:, :1])[:, 1])
        gaps.append(covers(found.gap, gap) & covers(found.uplift_gap, gap - gap[..., :1]))
    assert_rate(means)
    assert_rate(uplifts)
    assert_rate(np.all(gaps, axis=(1, 2, 3)))


def test_a_feature_ahead_of_the_group_is_held_fixed():
    world, hits = World(RATE, x_share=(0.2, 0.4, 0.7)), []
    as_other = np.einsum("gx,hxa->gha", world.x_law, world.mean)
    for seed in range(200):
        rows = world.draw(10_000, seed)
        found = pooled_gaps(SPACE, rows, ["x"], find_assignment(SPACE, rows), None, (0, 1), 0.05)
        hits.append(covers(found.gap, as_other - world.pooled[:, None]).all())
    assert_rate(hits)


@each_world
def test_held_out_values_hold_and_are_unbiased_even_with_a_wrong_model(world):
    value, logged = world.value(POLICY), world.draw(1_000_000, 300).reward.mean()
    truths = [value, value, value - world.value(RIVAL), value - logged]
    wrong_model = world.mean.reshape(6, 3)[::-1, ::-1]
    hits, errors = [], []
    for seed in range(300):
        rows = world.draw(3000, seed)
        held_out = HeldOut(rows, find_assignment(SPACE, rows), span_of(rows), wrong_model)
        found = [
            held_out.replay(POLICY[rows.profile], np.zeros(len(rows), int), 1)[0],
            held_out.doubly_robust(POLICY),
            held_out.gain(POLICY, over=RIVAL),
            held_out.gain_over_log(POLICY),
        ]
        hits.append(np.hstack(list(map(covers, found, truths))))
        errors.append(np.hstack([each.value for each in found]) - truths)
    for method in np.transpose(hits):
        assert_rate(method)
    assert np.all(abs(np.mean(errors, axis=0)) < 4 * np.std(errors, axis=0) / np.sqrt(len(errors)))


def test_held_out_intervals_are_about_as_narrow_as_the_textbooks():
    world = WORLDS["0/1"]
    rows, truth = world.draw(30_000, 0), world.value(POLICY)
    held_out = HeldOut(rows, find_assignment(SPACE, rows), (0, 1), world.mean.reshape(6, 3))
    replay, _ = held_out.replay(POLICY[rows.profile], np.zeros(len(rows), int), 1)
    for found in (replay, held_out.doubly_robust(POLICY)):
        textbook = 2 * 1.96 * np.sqrt(truth * (1 - truth) / 10_000)
        assert found.high - found.low == pytest.approx(textbook, rel=0.05)


def profile_hits(world, control, logs):
    """Whether every profile's interval holds, log by log, with the graph learned from each."""
    outcome = world.mean if control is None else world.mean - world.mean[..., [control]]
    kept = outcome[None] - outcome[:, None]  # (own, other, x, arms), for a user whose x stays.
    truth = kept
    if len(set(world.x_share)) > 1:
        # One model that fits: x = 1 where a uniform draw is below the group's share.
        share = np.array(world.x_share)
        rise = share[None] - share[:, None]
        flips = np.stack([rise / (1 - share[:, None]), -rise / share[:, None]], axis=-1).clip(0)
        truth = kept + flips[..., None] * (outcome[:, ::-1] - outcome)[None]
    truth = truth.transpose(0, 2, 3, 1).reshape(6, 3, 3)
    studies = (world.study(6000, seed, control=control) for seed in range(logs))
    return [covers(study.evidence.profiles, truth).all() for study in studies]


@each_world
def test_every_profiles_interval_holds_at_once(world):
    assert_rate(profile_hits(world, None, 20) + profile_hits(world, 0, 20), 0.975)


@pytest.mark.slow
@pytest.mark.parametrize("control", [None, 0])
@each_world
def test_every_profiles_interval_holds_at_once_over_many_logs(world, control):
    assert_rate(profile_hits(world, control, 150), 0.975)
