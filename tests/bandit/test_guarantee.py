"""With probability 1 − α, no certified round of a trial is unfair."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import binom

from random_models import EFFECTS, random_bandit
from reference_policy import Reference

POLICIES = ["f-ucb-plus", "f-ts", "f-ucb-mixed", "f-ts-joint", "f-ucb-careful"]
ALPHA, ROUNDS = 0.05, 2000


class Trap:
    """A random model, with τ just below the gap of an arm that some user likes best."""

    def __init__(self, folder, seed, effect, groups, noise):
        self.toy = toy = random_bandit(seed, effect, groups, noise)
        audit = toy.study(folder).audit()
        audit["far"] = np.maximum(audit.delta_high, -audit.delta_low)
        users, arms = (list(audit.filter(like=role)) for role in ("user_", "arm_"))
        self.truth = audit.groupby(users + arms, as_index=False)[["mean", "far"]].max()
        self.tau = 0.97 * self.truth.far[self.truth.groupby(users)["mean"].idxmax()].max()
        blank = Reference(toy, "f-ucb-plus")
        self.truth["at_first"] = [blank.certificate(x, a)[0] for x, a, _ in toy.rows(self.truth)]
        self.study = toy.study(folder, rounds=ROUNDS, thresholds=[self.tau])

    def history(self, policy, trial):
        return self.study.history(policy, tau=self.tau, trial=trial).merge(self.truth)

    def breaks_its_word(self, policy, trials):
        """For each trial, whether it has more unfair rounds than its fallbacks account for."""
        for row in self.study.simulate([policy], trials=trials).itertuples():
            excused = 0
            if 0 < row.unfair <= row.fallbacks:
                history = self.history(policy, row.trial)
                excused = (history.fallback & (history.far > self.tau + 1e-9)).sum()
            yield row.unfair > excused

    def share_certified_by_data(self, policy):
        history = self.history(policy, 0)
        return np.mean(~history.fallback & (history.at_first > self.tau))


@pytest.fixture(scope="module")
def traps(tmp_path_factory):
    kinds = enumerate(product(EFFECTS, (2, 3), (0.05, "bernoulli")))
    return [Trap(tmp_path_factory.mktemp("trap"), seed, *kind) for seed, kind in kinds]


def keeps_its_level(traps, policy, trials):
    broken = [verdict for trap in traps for verdict in trap.breaks_its_word(policy, trials)]
    return sum(broken) <= binom.ppf(0.99, len(broken), ALPHA)


@pytest.mark.parametrize("policy", POLICIES)
def test_certified_rounds_are_fair(policy, traps):
    assert keeps_its_level(traps, policy, trials=3)
    assert np.mean([trap.share_certified_by_data(policy) for trap in traps]) > 0.15


@pytest.mark.parametrize("policy", POLICIES)
def test_the_same_check_fails_with_shrunk_intervals(policy, traps):
    assert not keeps_its_level(traps, {"name": "rash", "base": policy, "alpha_c": 0.02}, trials=3)


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_in_each_model_alone(policy, traps):
    assert all(keeps_its_level([trap], policy, trials=20) for trap in traps)
