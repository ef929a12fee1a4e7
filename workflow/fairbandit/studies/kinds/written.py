"""A study that writes its model out, in tables and formulas."""

from fairbandit.causal.model import Model
from fairbandit.data.truth import written_model
from fairbandit.studies.kinds.modelled import ModelledStudy


class WrittenStudy(ModelledStudy):
    def build_model(self, data: None) -> Model:
        return written_model(self.study)
