"""A study whose every replicate draws another model."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from fairbandit.causal.model import Model
from fairbandit.config.random_model import DrawnModel, draw_model
from fairbandit.config.schema import StudySpec
from fairbandit.data.truth import written_model
from fairbandit.studies.kinds.modelled import ModelledStudy


class RandomStudy(ModelledStudy):
    combined_by = "combine_models"

    @cached_property
    def drawn(self) -> DrawnModel:
        assert self.study.random is not None
        return draw_model(self.study.random, self.study.seed, self.study.replicate)

    def build_model(self, data: None) -> Model:
        """By way of its keys, so that a model that is written out is the very same one."""
        keys = self.drawn.keys | {"name": self.study.name, "policies": "uniform"}
        return written_model(StudySpec.parse(keys, "a random model"))

    def describe(self, data: Any) -> Iterator[str]:
        yield f"random models: {self.study.replicates:,}, one for each replicate. The first has:"
        yield from (f"  {line}" for line in super().describe(data))
