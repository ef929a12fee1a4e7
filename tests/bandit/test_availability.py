"""The kernel's choice, in a round in which only some arms are on offer."""

import numpy as np
import pytest

from fairbandit.bandit.factory import PolicyFactory
from fairbandit.bandit.kernel.policy import select_once
from fairbandit.catalogue import BUILT_IN
from fairbandit.config.load import load_variants, locate
from fairbandit.studies.pipeline import Stages

NAMES = [*(f"{name}-warm" for name in BUILT_IN), "f-ts-robust", "f-ucb-mixed-robust"]


def started(study, name, tau):
    stages = Stages(load_variants(locate(study), {"policies": [name]})[0].spec, {})
    problem = stages.problem
    policy = PolicyFactory(problem.beliefs).start(stages.spec.policies[0], tau, problem.offline)
    return policy, stages.examined[1].gaps.far, problem.environment.mean


@pytest.mark.parametrize("study", ["job-ads", "email-campaign"])
@pytest.mark.parametrize("name", NAMES)
def test_only_arms_on_offer_are_played_or_mixed_in_and_certificates_stay_true(name, study):
    tau, rng = 0.2 if study == "job-ads" else 0.001, np.random.default_rng(0)
    policy, far, _ = started(study, name, tau)
    for _ in range(100):
        available, profile = rng.random(far.shape[1]) < 0.2, int(rng.integers(len(far)))
        available[rng.integers(len(available))] = True
        arm, other, share, fallback = select_once(policy, rng, profile, available)
        assert available[[arm, other]].all()
        if name.startswith("f-") and not fallback:
            assert (1 - share) * far[profile, arm] + share * far[profile, other] <= tau + 1e-9


def test_the_best_fair_arm_on_offer_is_chosen():
    policy, far, mean = started("job-ads", "f-ts-warm", 0.3)
    rng, man = np.random.default_rng(0), 3
    for _ in range(100):
        available = rng.random(15) < 0.4
        if (allowed := available & (far[man] <= 0.3)).any():
            assert (
                mean[man, select_once(policy, rng, man, available).arm] == mean[man, allowed].max()
            )
