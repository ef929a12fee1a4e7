"""Find a log's rules."""

import logging
import math
from numbers import Real

from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError
from fairbandit.log_audit.scores import LogScores
from fairbandit.policy_learning.adviser import Adviser
from fairbandit.policy_learning.best import Latitude
from fairbandit.policy_learning.costs import arm_costs
from fairbandit.policy_learning.payoffs import Payoffs
from fairbandit.policy_learning.rules import Rules
from fairbandit.policy_learning.summary import NONE_FOUND, Advice
from fairbandit.policy_learning.wording import shown

log = logging.getLogger("fairbandit")


def adviser_of(study: StudySpec, scores: LogScores) -> Adviser:
    assert study.log is not None
    if scores.ledger.units < 2:
        raise FairbanditError(
            "the log is a single cluster, so rules cannot be judged on rows that did not choose "
            "them. Check `cluster`."
        )
    spec = study.recommend
    payoffs = Payoffs(scores, spec.worth, arm_costs(spec, scores.ledger.log, scores.control))
    return Adviser(
        payoffs,
        Latitude(
            spec.depth,
            math.inf if spec.budget is None else spec.budget,
            payoffs.sensitive if spec.blind else frozenset(),
        ),
        study=study.name,
        seed=study.seed,
        missing=study.log.missing,
        decimal=study.log.decimal,
    )


def rules_of(adviser: Adviser, tau: float | None) -> Rules:
    if tau is None:
        return Rules(adviser.document)
    if isinstance(tau, bool) or not isinstance(tau, Real) or not 0 <= tau < math.inf:
        raise FairbanditError(f"tau must be a finite number, at least 0, not {tau!r}.")
    fair = adviser.fair(float(tau))
    if fair.status == NONE_FOUND:
        raise FairbanditError(
            f"no fair rules were found at τ = {tau:g}. The closest leave a gap of "
            f"{shown(fair.standing.gap)} between two groups."
        )
    return Rules(fair.document)


def recommend(study: StudySpec, adviser: Adviser, thresholds: tuple[float, ...]) -> Advice:
    advice = adviser.advice(thresholds, has_cost=study.recommend.cost is not None)
    if (searched := len(adviser.payoffs.shortlist(adviser.payoffs.everyone))) < advice.arms:
        log.info(
            f"The rules choose among {searched:,} of the {advice.arms:,} arms. The others were "
            "logged too seldom, or look worse on average."
        )
    return advice
