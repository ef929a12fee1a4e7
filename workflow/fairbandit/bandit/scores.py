"""The scores of a block of trials. `docs/method.md` defines each."""

from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Floats, Ints

SCORES = (  # Sums over rounds.
    "regret",
    "fair_regret",
    "unfair",
    "unfair_certain",
    "unfair_arm",
    "fallbacks",
    "realised_gap",
    "false_certificates",
)
TRIAL_SCORES = (*SCORES[:-1], "mean_reward", "false_certificates", "policy_gap")  # As columns.
CURVE_POINTS = 50


@dataclass(frozen=True)
class Scores:
    """One policy's results. Curves are kept as moments, so more trials do not enlarge them."""

    final: Floats  # (trials, thresholds, scores)
    groups: Floats  # (trials, thresholds, groups, 2) rounds, and the sum of their true means
    policy_gap: Floats  # (trials, thresholds)
    curve_mean: Floats  # (points, thresholds, scores) over the trials
    curve_squares: Floats  # Their summed squared deviations from that mean.


def curve_points(rounds: int) -> Ints:
    return np.unique(-(-np.arange(1, CURVE_POINTS + 1) * rounds // CURVE_POINTS))
