"""A study whose model is a Bayesian network in a BIF file."""

from fairbandit.causal.model import Model
from fairbandit.data.truth import network_model
from fairbandit.studies.kinds.modelled import ModelledStudy


class NetworkStudy(ModelledStudy):
    def build_model(self, data: None) -> Model:
        from fairbandit.data.bif import read_bif

        file = self.study.network
        assert file is not None
        return network_model(self.study, read_bif(file.path, file.encoding))
