"""Find a log's rules."""

import logging
import math

from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError
from fairbandit.log_audit.scores import LogScores
from fairbandit.policy_learning.constraints import PolicyClass
from fairbandit.policy_learning.learner import LearnedRules, PolicyLearner
from fairbandit.policy_learning.rewards import RewardMatrix, arm_costs

log = logging.getLogger("fairbandit")


def learner_of(study: StudySpec, scores: LogScores) -> PolicyLearner:
    assert study.log is not None
    if scores.ledger.units < 2:
        raise FairbanditError(
            "the log is a single cluster, so rules cannot be judged on rows that did not choose "
            "them. Check `cluster`."
        )
    spec = study.recommend
    rewards = RewardMatrix(scores, spec.worth, arm_costs(spec, scores.ledger.log, scores.control))
    return PolicyLearner(
        rewards,
        PolicyClass(
            spec.depth,
            math.inf if spec.budget is None else spec.budget,
            rewards.sensitive if spec.blind else frozenset(),
        ),
        study=study.name,
        seed=study.seed,
        missing=study.log.missing,
        decimal=study.log.decimal,
    )


def recommend(
    study: StudySpec, learner: PolicyLearner, thresholds: tuple[float, ...]
) -> LearnedRules:
    advice = learner.advice(thresholds, has_cost=study.recommend.cost is not None)
    if (searched := len(learner.rewards.shortlist(learner.rewards.everyone))) < advice.arms:
        log.info(
            f"The rules choose among {searched:,} of the {advice.arms:,} arms. The others were "
            "logged too seldom, or look worse on average."
        )
    return advice
