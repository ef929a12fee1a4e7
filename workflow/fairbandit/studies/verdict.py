"""From a log's rows to its scores, and from those to its verdict. Neither needs a graph."""

import logging

import numpy as np

from fairbandit import limits
from fairbandit.bandit.problem import control_of
from fairbandit.causal.model import Space
from fairbandit.config.schema import StudySpec
from fairbandit.data.logged import Log
from fairbandit.data.truth import not_effects
from fairbandit.errors import FairbanditError, listing
from fairbandit.log_audit.cautions import cautions_of
from fairbandit.log_audit.ledger import ledger_of
from fairbandit.log_audit.scores import LogScores, score
from fairbandit.log_audit.verdict import Evidence, weigh_evidence
from fairbandit.randomness import stream

log = logging.getLogger("fairbandit")


def score_log(study: StudySpec, data: Log) -> LogScores:
    """The study's name is in no stream, so renaming its file changes nothing."""
    control = control_in(study, data)
    ledger = ledger_of(data, stream(study.seed, "log", study.replicate, "order"))
    for grouping in ledger.groupings:
        groups = len(grouping.counts)
        limits.GAPS.check(groups * (groups - 1) * len(data.arms), f"comparing by {grouping.name}")
    ahead = [name for name in not_effects(study, data.roles) if name not in data.sensitive]
    edges = (*study.graph.require, *study.graph.forbid, *(study.graph.edges or ()))
    scores = score(ledger, control, ahead, [name for edge in edges for name in edge])
    log.info(
        f"The reward is seen to depend on {listing(scores.matters) or 'no other user feature'}. "
        + ("It is modelled from the raw features." if scores.model else "No model of it is needed.")
    )
    for sentence in cautions_of(scores):
        log.warning(sentence)
    return scores


def control_in(study: StudySpec, data: Log) -> int | None:
    if study.control is not None and len(data.arms) == 1:
        only = (
            f"{data.arm_name(0)} is the log's only arm"
            if data.roles.arms
            else "there are no `arms`"
        )
        raise FairbanditError(
            f"control: {only}, so there is no uplift to judge. Leave `control` out to compare the "
            "groups' rewards."
        )
    return control_of(study, Space(data.roles, data.variables, np.zeros((0, 0), int), data.arms))


def weigh(study: StudySpec, scores: LogScores) -> Evidence:
    return weigh_evidence(
        scores,
        study.thresholds,
        study.default_thresholds,
        stream(study.seed, "log", study.replicate, "largest error"),
        monitor=study.monitor,
        all_effects=study.graph.edges is not None,
    )
