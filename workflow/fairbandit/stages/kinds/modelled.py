"""The kinds of study whose truth is a model that the study gives."""

import logging
from abc import abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fairbandit import limits
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model
from fairbandit.causal.sampling import draw_sample
from fairbandit.errors import listing
from fairbandit.stages.kinds.base import Kind, Sampled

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
        from fairbandit.stages import description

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

    def review(self, graph: Graph, sampled: Sampled) -> None:
        """Where the truth is known, no test is needed to see that a graph misleads the policies."""
        causes = self.truth(sampled).reward.parents
        if missed := sorted(set(causes) - set(graph.parents[sampled.space.roles.reward])):
            log.warning(
                f"The policies' graph misses true causes of the reward: {listing(missed)}. Their "
                "certificates may then be wrong. The audit and the scores use the truth."
            )

    def fit(self, sampled: Sampled, graph: Graph) -> "Fit":
        from fairbandit.causal.estimation import fit

        declared, smoothing = self.truth(sampled).reward, self.study.smoothing
        return fit(sampled.space, graph, sampled.offline, smoothing, declared.noise, declared.range)
