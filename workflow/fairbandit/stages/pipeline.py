"""The workflow's steps for one study, run in memory and only as far as they are asked for."""

from collections.abc import Mapping
from functools import cached_property

from fairbandit.bandit.audit import Audit
from fairbandit.bandit.findings import Findings
from fairbandit.bandit.problem import Problem
from fairbandit.causal.estimation import Fit
from fairbandit.causal.graph import Graph
from fairbandit.causal.separator import Separator
from fairbandit.data.bundled import can_serve
from fairbandit.data.counts import Log, Tables
from fairbandit.data.fetch import fetch
from fairbandit.log_audit.verdict import Evidence
from fairbandit.paths import slug, user_cache
from fairbandit.steps.audit import examine
from fairbandit.steps.binarize import binarize
from fairbandit.steps.compile import compile_problem
from fairbandit.steps.cpts import estimate
from fairbandit.steps.graph import settle_graph
from fairbandit.steps.sample import Drawn, draw
from fairbandit.steps.separator import separate
from fairbandit.steps.verdict import weigh
from fairbandit.study.config import Source
from fairbandit.study.schema import StudySpec


class Stages:
    def __init__(self, spec: StudySpec, sources: Mapping[str, Source]) -> None:
        self.spec, self.sources = spec, sources

    @cached_property
    def data(self) -> Tables | Log | None:
        fetched = {
            name: fetch(
                name,
                source,
                user_cache() / "sources" / slug(name),
                counts_can_serve=can_serve(name, source, self.spec),
            )
            for name, source in self.sources.items()
        }
        return binarize(self.spec, fetched) if self.spec.tables else None

    @cached_property
    def drawn(self) -> Drawn:
        return draw(self.spec, self.data)

    @cached_property
    def graph(self) -> Graph:
        return settle_graph(self.spec, self.drawn)

    @cached_property
    def fit(self) -> Fit:
        return estimate(self.spec, self.drawn, self.graph)

    @cached_property
    def separator(self) -> Separator:
        return separate(self.spec, self.drawn, self.graph)

    @cached_property
    def problem(self) -> Problem:
        return compile_problem(self.spec, self.drawn, self.fit.model, self.separator.names)

    @cached_property
    def examined(self) -> tuple[Audit, Findings]:
        return examine(self.spec, self.drawn, self.fit.model, self.problem.beliefs)

    @cached_property
    def evidence(self) -> Evidence:
        return weigh(self.spec, self.drawn, self.fit.model)
