"""Intervals hold the truth, and verdicts are wrong, as often as they say. All on known models."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, binomtest

from fairbandit.estimation.aipw import gaps as gaps_of
from known_logs import (
    GROUP_SHARE,
    UNEVEN,
    A,
    G,
    World,
    X,
    coin,
    covers,
    schools,
    stages_of,
    steered,
    trial,
)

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


def assert_rate(hits, rate=0.95):
    """No fewer hits than the stated rate gives 999 times in 1,000."""
    assert np.sum(hits) >= binom.ppf(0.001, np.size(hits), rate), np.mean(hits)


@pytest.mark.parametrize(("wins", "rows"), [(0, 10), (1, 1), (3, 700), (46, 10_000), (12, 12)])
def test_for_a_0_1_reward_the_interval_is_clopper_and_pearsons(wins, rows):
    frame = pd.DataFrame({"g": "a", "r": 1 * (np.arange(rows) < wins)})
    frame = pd.concat([frame, pd.DataFrame({"g": "b", "r": [0, 1] * 10})])
    found = stages_of(frame).means()
    expected = binomtest(wins, rows).proportion_ci()
    assert (found.low[0, 0], found.high[0, 0]) == pytest.approx(expected, abs=1e-7)


def profile_truth(world):
    """(profiles, arms, groups) of the uplift."""
    outcome = world.mean - world.mean[..., :1]
    truth = outcome[None] - outcome[:, None]  # (own, other, x, arms), for a user whose x stays.
    if len(set(world.x_share)) > 1:
        # One model that fits: x = 1 where a uniform draw is below the group's share.
        share = np.array(world.x_share)
        rise = share[None] - share[:, None]
        flips = np.stack([rise / (1 - share[:, None]), -rise / share[:, None]], axis=-1).clip(0)
        truth = truth + flips[..., None] * (outcome[:, ::-1] - outcome)[None]
    return truth.transpose(0, 2, 3, 1).reshape(6, 3, 3)


@pytest.mark.parametrize("logs", [2, pytest.param(25, marks=pytest.mark.slow)])
@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_means_hold_one_by_one_and_gaps_all_at_once(world, logs):
    mean = np.c_[world.pooled, world.logged]
    known = slice(3 if world.moody else 4)
    uplift = mean - mean[:, :1]
    means, gaps, profiles = [], [], []
    for seed in range(logs, 2 * logs):
        study = world.study(4000, seed, control=0)
        means += [
            covers(study.means(), mean)[:, known],
            covers(study.means("uplift"), uplift)[:, known],
        ]
        gaps.append(covers(study.gaps(), uplift[None] - uplift[:, None])[..., known].all())
        profiles.append(covers(study.result.profiles, profile_truth(world)).all())
    assert_rate(means)
    assert_rate(gaps)
    assert_rate(profiles)


def spending(rows, seed, gap):
    frame = trial(rows, seed, gap / 100, rate=0.02)
    return frame.assign(
        r=frame.r * np.random.default_rng([seed, 1]).lognormal(np.log(100) - 0.32, 0.8, rows)
    )


# Each with its rows or clusters, and a gap in uplift that so many can just about tell from 0.
DESIGNS = {
    "0/1": (trial, 3000, 0.1),
    "rare": (lambda *given: trial(*given, rate=0.003), 6000, 0.01),
    "mostly zero": (spending, 6000, 4.0),
    "20 clusters": (schools, 20, 6.0),
    "100 clusters": (schools, 100, 3.0),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "size", "gap"), DESIGNS.values(), ids=DESIGNS)
def test_a_false_verdict_of_either_kind_is_rare(make, size, gap):
    """At τ = 0 without a gap, and at a τ just below the gap: where each error is likeliest."""
    for true, wrong in (0.0, "unfair"), (gap, "fair"):
        found = [
            stages_of(make(size, seed, true), control=0, thresholds=[0.999 * true])
            for seed in range(70)
        ]
        assert_rate([each.at(0.999 * true).verdict != wrong for each in found])
        assert_rate([each.at(0.999 * true).group_verdict != wrong for each in found])


@pytest.mark.slow
def test_without_its_clusters_a_placebo_is_often_unfair():
    """The control of the test above: its schools are alike enough to matter."""
    logs = (schools(100, seed).drop(columns="id") for seed in range(20))
    assert sum(stages_of(log, control=0).at(0).verdict == "unfair" for log in logs) >= 3


def ever(frame, tau, verdict, **keys):
    """Whether any of 26 looks at a growing log gives that verdict."""
    logs = (frame[: week * len(frame) // 26] for week in range(1, 27))
    studies = (stages_of(log, control=0, thresholds=[tau], **keys) for log in logs)
    return any(study.at(tau).verdict == verdict for study in studies)


@pytest.mark.slow
def test_a_monitored_log_may_be_checked_every_week():
    placebos = [trial(5200, seed) for seed in range(12)]
    assert sum(ever(log, 0.0, "unfair") for log in placebos[:10]) >= 1
    assert_rate([not ever(log, 0.0, "unfair", monitor=True) for log in placebos])
    assert_rate([not ever(trial(5200, s, 0.15), 0.149, "fair", monitor=True) for s in range(6)])


def test_monitoring_costs_about_half_as_much_again_and_still_finds_a_gap():
    frame = trial(20_000, 0, gap=0.1)
    once, often = (
        stages_of(frame, control=0, thresholds=[0.02], monitor=monitor) for monitor in (False, True)
    )
    widths = [np.ptp([e.gaps().low[0, 1, 1], e.gaps().high[0, 1, 1]]) for e in (once, often)]
    assert 1.4 < widths[1] / widths[0] < 1.8
    assert often.at(0.02).verdict == "unfair"


@pytest.mark.parametrize("logs", [1, pytest.param(10, marks=pytest.mark.slow)])
def test_many_correlated_features_that_steer_the_arm_make_no_gap(logs):
    hits = []
    for seed in range(logs):
        frame = steered(4000, seed, gap=0.05)
        plain = frame.groupby(["g", "arm"]).r.mean().unstack().diff(axis=1)[1].diff().iloc[1]
        study = stages_of(frame, control=0)
        gaps = study.gaps()
        assert plain < -0.15
        assert gaps.high[0, 1, 1] - gaps.low[0, 1, 1] < 0.2
        hits.append(covers(gaps, 0.05)[0, 1, 1] and study.at(0.05).profile_verdict != "unfair")
    assert_rate(hits)
    assert any(hits)


@pytest.mark.slow
def test_a_label_ahead_of_the_group_is_held_fixed():
    world, hits = World(RATE, x_share=(0.2, 0.4, 0.7)), []
    as_other = np.einsum("gx,hxa->gha", world.x_law, world.mean)
    for seed in range(3):
        gap = world.study(30_000, seed, ahead=["x"]).gaps("outcome")
        hits.append(
            covers(gap, np.c_["2", as_other - world.pooled[:, None], np.zeros((3, 3, 1))])[
                ..., :3
            ].all()
        )
    assert sum(hits) >= 2
    unheld = world.study(30_000).gaps("outcome")
    assert not covers(unheld, as_other[0, 2, 0] - world.pooled[0, 0])[0, 2, 0]


def aged(rows, seed):
    """Group b is older, and age alone decides the reward and how much the arm adds."""
    rng = np.random.default_rng(seed)
    age, arm = rng.normal(size=rows), rng.integers(2, size=rows)
    reward = 2 * age + age**2 / 2 + arm * (1 + age) + rng.normal(size=rows)
    return pd.DataFrame({"g": coin(rng, expit(age)), "age": age, "arm": arm, "r": reward})


@pytest.mark.parametrize("logs", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_a_number_ahead_of_the_group_is_held_fixed_within_its_bins_too(logs):
    found = [stages_of(aged(5000, seed), ahead="age") for seed in range(logs)]
    assert_rate([study.at(0).verdict != "unfair" for study in found])
    assert found[0].at(0.5).group_verdict == "fair"
    assert stages_of(aged(5000, 0)).at(1).group_verdict == "unfair"


def test_a_new_policys_value_and_gaps_hold():
    world, arm = WORLDS["steered by what the log hides"], np.array([2, 0])
    by_group = (world.x_law * world.mean[:, [0, 1], arm]).sum(axis=1)
    values, gaps = [], []
    for seed in range(20):
        estimator = world.study(3000, seed).fitted.estimator
        actions = [(1.0, arm[estimator.data.codes["x"]])]
        values.append(
            covers(estimator.overall().policy(actions).interval(), by_group @ GROUP_SHARE)
        )
        found = gaps_of(estimator.by_group(0).policy(actions)).interval()[..., 0]
        gaps.append(covers(found, by_group - by_group[:, None])[np.triu_indices(3, 1)])
    assert_rate(values)
    assert_rate(gaps)


def test_two_rows_in_each_cell_at_their_most_unequal_prove_nothing():
    """Fair coins fall so once in 256 logs, and a log may have thousands of such cells."""
    frame = pd.DataFrame({"g": list("aabb"), "arm": [0, 1, 0, 1], "r": [0, 1, 1, 0]})
    others = pd.DataFrame({"g": list("ab") * 200, "arm": np.arange(400) // 4 + 2, "r": 0})
    assert stages_of(pd.concat([frame, frame, others]), control=0).at(0).pooled_verdict != "unfair"


def test_a_group_gathered_in_a_few_schools_costs_little_beyond_a_clustered_regression():
    """Three gaps hold together, on few effective clusters, so under 2.5 errors would be wrong."""
    from statsmodels.formula.api import ols

    widths = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        school = np.repeat(np.arange(79), rng.integers(30, 130, 79))
        g, arm = coin(rng, rng.beta(0.3, 0.6, 79)[school]), (rng.permutation(79) % 3)[school]
        log = pd.DataFrame(
            {"g": g, "arm": arm, "id": school, "r": rng.normal(rng.normal(0, 0.45, 79)[school])}
        )
        fit = ols("r ~ g * C(arm)", log).fit(cov_type="cluster", cov_kwds={"groups": school})
        gap = stages_of(log, control=0).gaps()[0, 1, 1]
        widths.append((gap.high - gap.low) / 2 / fit.bse["g:C(arm)[T.1]"])
    assert 2.5 < np.median(widths) < 2.9
