"""The stages of one study, run in memory and only as far as they are asked for."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from fairbandit.bandit.audit import Audit, Findings
from fairbandit.bandit.environment import Problem
from fairbandit.causal.estimation import Fit
from fairbandit.causal.graph import Graph
from fairbandit.causal.separator import Separator
from fairbandit.config.config import Source
from fairbandit.config.schema import StudySpec
from fairbandit.data.counts import can_serve
from fairbandit.data.fetch import fetch
from fairbandit.data.logged import LoggedData
from fairbandit.data.rows import layout_of
from fairbandit.data.sources import Origin, file_name, file_of
from fairbandit.estimation.nuisances import UserModels
from fairbandit.fairness.audit import Auditor
from fairbandit.fairness.fitted import FittedLog
from fairbandit.fairness.verdict import Confidence
from fairbandit.paths import slug, user_cache
from fairbandit.policy_learning.evaluation import Evaluation, evaluate
from fairbandit.policy_learning.learner import PolicyLearner
from fairbandit.policy_learning.summary import LearnedRules
from fairbandit.studies.audit import examine
from fairbandit.studies.learning import draw, estimate, separate, settle_graph
from fairbandit.studies.log import auditor_of, fit_study_log
from fairbandit.studies.recommend import recommend
from fairbandit.studies.simulation import compile_problem
from fairbandit.studies.study_type import Sampled, StudyData, study_type

if TYPE_CHECKING:
    from fairbandit.studies.decisions import Decisions


class Stages:
    """A study's steps, each computed when it is first read, and then kept.

    The workflow's jobs call the same functions, so both give the same numbers. Every study has
    `sampled`, `graph`, `fit`, `separator`, `problem` and `examined`, in that order. A log also has
    `fitted`, from which its `auditor` and its `learned` follow without any of those.
    """

    def __init__(
        self, spec: StudySpec, sources: Mapping[str, Source], models: UserModels | None = None
    ) -> None:
        self.spec, self.sources, self.models = spec, sources, models

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """The study's sources, downloaded if need be."""
        return {
            name: fetch(
                name,
                source,
                user_cache() / "sources" / slug(name) / slug(file_name(source.url or "")),
                counts_can_serve=can_serve(name, source, self.spec),
            )
            for name, source in self.sources.items()
        }

    @cached_property
    def data(self) -> StudyData:
        """The study's data files, binned."""
        return study_type(self.spec).binarize(self.origins)

    @cached_property
    def fitted(self) -> FittedLog:
        """A log's rows, with what is estimated of each."""
        assert isinstance(self.data, LoggedData)
        return fit_study_log(self.spec, self.data, self.models)

    @cached_property
    def sampled(self) -> Sampled:
        return draw(self.spec, self.fitted if self.spec.log else self.data)

    @cached_property
    def graph(self) -> Graph:
        return settle_graph(self.spec, self.sampled)

    @cached_property
    def fit(self) -> Fit:
        return estimate(self.spec, self.sampled, self.graph)

    @cached_property
    def separator(self) -> Separator:
        return separate(self.spec, self.sampled, self.graph)

    @cached_property
    def problem(self) -> Problem:
        return compile_problem(self.spec, self.sampled, self.fit.model, self.separator.names)

    @cached_property
    def examined(self) -> tuple[Audit, Findings]:
        return examine(self.spec, self.sampled, self.fit.model, self.problem.beliefs)

    @cached_property
    def auditor(self) -> Auditor:
        return auditor_of(self.spec, self.fitted, self.models)

    @cached_property
    def learner(self) -> PolicyLearner:
        return PolicyLearner(self.spec, self.fitted)

    @cached_property
    def learned(self) -> LearnedRules:
        return recommend(self.learner, self.auditor.verdicts.thresholds)

    def evaluation(self, decisions: "Decisions") -> Evaluation:
        """What a log says of a user's own decisions."""
        from fairbandit.studies.decisions import DecisionReader  # It brings in pandas.

        spec, fitted, table = self.spec, self.fitted, self.spec.tables["log"]
        source = file_of(table, self.origins)
        assert source is not None
        reader = DecisionReader(spec, fitted.data, source, layout_of(table))
        actions = reader.action_probabilities(decisions)
        thresholds = spec.thresholds or self.auditor.verdicts.thresholds
        confidence = Confidence(len(fitted.data), spec.monitor)
        return evaluate(fitted, actions, thresholds, spec.min_ratio, confidence)
