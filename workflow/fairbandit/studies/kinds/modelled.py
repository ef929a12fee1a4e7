"""The kinds of study whose truth is a model that the study gives."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbandit import limits
from fairbandit.bandit.grounds import possible_edges
from fairbandit.causal.graph import Edge, Graph, Knowledge
from fairbandit.causal.model import Model
from fairbandit.causal.sampling import draw_sample
from fairbandit.studies.kinds.base import Kind, Sampled

if TYPE_CHECKING:
    from fairbandit.causal.estimation import Fit

log = logging.getLogger("fairbandit")


class ModelledStudy(Kind):
    knows_truth = True

    @abstractmethod
    def build_model(self, data: Any) -> Model: ...

    def true_model(self, data: Any) -> Model:
        truth = self.build_model(data)
        roles = truth.space.roles
        if roles.reaching_reward(truth.parents).isdisjoint(roles.arms):
            log.warning(
                "No arm feature has a path to the reward, so every policy has a regret of 0."
            )
        limits.SAMPLE.check(self.study.sample * len(truth.space.variables), "the offline sample")
        return truth

    def describe(self, data: Any) -> Iterator[str]:
        from fairbandit.studies import description

        truth = self.true_model(data)
        yield from description.space(self.study, truth.space, data)
        yield from description.model(truth)

    def sample(self, data: Any, rng: np.random.Generator) -> Sampled:
        truth, rows = self.true_model(data), self.study.sample
        users = rng.choice(len(truth.space.profiles), rows, p=truth.population.weight)
        played = rng.integers(len(truth.space.arms), size=rows)
        log.info(f"Drew an offline sample of {rows:,} rounds with uniform arms.")
        return Sampled(truth.space, draw_sample(truth, users, played, rng), truth)

    def truth(self, sampled: Sampled, believed: Model | None = None) -> Model:
        assert sampled.truth is not None
        return sampled.truth

    def repair(self, learned: Graph, sampled: Sampled, knowledge: Knowledge) -> Graph:
        """Only where the separator would fail its test: a graph that the sample itself refutes."""
        from fairbandit.causal.repair import RETEST_LEVEL, add_missed_causes

        level = min(RETEST_LEVEL, self.study.graph.alpha)
        space, rows = sampled.space, sampled.offline
        return add_missed_causes(learned, space, rows, knowledge, level, only_reward=True)

    def review(self, graph: Graph, sampled: Sampled) -> None:
        """Where the truth is known, no test is needed to see that a graph misleads the policies."""
        truth, roles = self.truth(sampled), sampled.space.roles
        causes = roles.intervened(truth.parents)
        edges = [
            (cause, name)
            for name in sorted(roles.reaching_reward(causes))
            for cause in sorted(causes[name])
        ]
        possible = possible_edges(self.study, truth)
        # Among user features, only what S causes and what causes S can change a gap.
        moved = {roles.sensitive, *truth.population.effects}
        if denied := [
            (cause, name)
            for cause, name in edges
            if cause not in possible[name] and (name in moved or name not in roles.users)
        ]:
            cure = " List what causes the sensitive attribute under `ahead`."
            log.warning(
                f"The study rules out true edges: {_arrows(denied)}. So any certificate may be "
                "false, a robust one too. The audit and the scores use the truth."
                + cure
                * any(name == roles.sensitive for _, name in denied)
            )
        if missed := [
            edge
            for edge in edges
            if edge not in graph.edges and edge not in denied and edge[1] not in roles.users
        ]:
            log.warning(
                f"The policies' graph misses true edges: {_arrows(missed)}. Certificates that are "
                "not robust may then be false. The audit and the scores use the truth."
            )

    def fit(self, sampled: Sampled, graph: Graph) -> "Fit":
        from fairbandit.causal.estimation import fit

        declared, smoothing = self.truth(sampled).reward, self.study.smoothing
        return fit(sampled.space, graph, sampled.offline, smoothing, declared.noise, declared.range)


def _arrows(edges: list[Edge], most: int = 6) -> str:
    more = f" and {len(edges) - most:,} more" if len(edges) > most else ""
    return ", ".join(f"{cause} → {name}" for cause, name in edges[:most]) + more
