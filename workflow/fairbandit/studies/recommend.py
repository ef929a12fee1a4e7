"""The step that learns a log's rules."""

import logging
from collections.abc import Sequence

from fairbandit.policy_learning.learner import PolicyLearner
from fairbandit.policy_learning.summary import LearnedRules

log = logging.getLogger("fairbandit")


def recommend(learner: PolicyLearner, thresholds: Sequence[float]) -> LearnedRules:
    """The recommended rules, and the fair ones for each threshold."""
    learned = learner.summary(thresholds)
    if (searched := len(learner.rewards.shortlist(learner.rewards.everyone))) < learned.arms:
        log.info(
            f"The rules choose among {searched:,} of the {learned.arms:,} arms. The others were "
            "logged too seldom, or look worse on average."
        )
    return learned
