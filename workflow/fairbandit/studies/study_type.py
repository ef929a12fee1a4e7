"""What sets the types of study apart, behind one interface.

A study is a real log (`studies.log`), or it gives a true causal model (`studies.model`): written
out, in a BIF file, drawn at random, or made from two tables and a formula. The steps that all
studies share ask their `StudyType` wherever they would otherwise branch on the type.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.causal.graph import Graph, Knowledge
from fairbandit.causal.model import Model, Roles, Sample, Space
from fairbandit.config.schema import StudySpec
from fairbandit.data.counts import Tables
from fairbandit.data.logged import LoggedData
from fairbandit.data.sources import Origin

if TYPE_CHECKING:
    from fairbandit.causal.estimation import Fit
    from fairbandit.fairness.fitted import FittedLog

# What a study's files hold, once binned. A study that has no data files has None.
StudyData = LoggedData | Tables | None


@dataclass(frozen=True)
class Sampled:
    """A study's rows, shared out between learning and what comes after it."""

    space: Space
    offline: Sample  # To learn from, and to start warm.
    truth: Model | None = None  # Unknown for a log.
    online: Ints | None = None  # The profiles of the users set aside to arrive.
    held_out: Sample | None = None  # The half of a log that nothing is learned from.
    modelled: tuple[str, ...] = ()  # The user features of a log that its graph is made of.
    reference_effect: float = 1.0  # What a log's default thresholds are shares of.


@dataclass(frozen=True)
class StudyType(ABC):
    """The parts of a study's steps that depend on its type. `study_type` gives the right one."""

    study: StudySpec

    # Whether the audit and the scores come from a true model, or only from a fitted one.
    knows_truth: ClassVar[bool]
    # The rules that only some types have: `binarize`, and a log's `scores`, `verdict` and so on.
    own_steps: ClassVar[tuple[str, ...]] = ()
    # The rule that combines its variants and replicates.
    combined_by: ClassVar[str] = "ablation"

    def binarize(self, origins: Mapping[str, Origin]) -> StudyData:
        """Read the study's data files, and bin their columns."""
        return None

    @abstractmethod
    def describe(self, data: StudyData) -> Iterator[str]:
        """Check the study, and say what it is. `data` is None if it is not at hand yet."""

    @abstractmethod
    def sample(self, data: "StudyData | FittedLog", rng: np.random.Generator) -> Sampled:
        """Draw the offline sample: from a log's scored rows, or else from the true model."""

    @abstractmethod
    def truth(self, sampled: Sampled, believed: Model | None = None) -> Model:
        """The model that draws and scores the rounds. For a log, that is the `believed` one."""

    def searched(self, sampled: Sampled) -> Sampled:
        """The features among which a graph is sought. The others get no edge."""
        return sampled

    def optional_features(self, roles: Roles) -> int:
        """How many features the search may leave out."""
        return 0

    def repair(self, learned: Graph, sampled: Sampled, knowledge: Knowledge) -> Graph:
        """The graph to use in place of the one that the search found."""
        return learned

    def review(self, graph: Graph, sampled: Sampled) -> None:  # noqa: B027
        """Warn of what is known to be wrong with the policies' graph."""

    @abstractmethod
    def fit(self, sampled: Sampled, graph: Graph) -> "Fit":
        """The policies' model, estimated from the offline sample."""

    def thresholds(self, sampled: Sampled) -> tuple[float, ...]:
        """The values of τ at which the study is audited and simulated."""
        return self.study.thresholds or self.study.default_thresholds

    def as_simulated(self, space: Space) -> StudySpec:
        """The study, with the number of rounds that its trials have."""
        return self.study

    def describe_thresholds(self) -> str:
        """The thresholds in words, as far as they are known before the data is read."""
        return ", ".join(
            f"{tau:g}" for tau in self.study.thresholds or self.study.default_thresholds
        )

    def drawn_from_users(self, space: Space) -> tuple[str, ...]:
        """The features whose fitted tables go unused, since rounds take them from the data."""
        return ()


def module_of(study: StudySpec) -> str:
    """The module of the study's type. It is found by name, so that a study loads no other."""
    return f"fairbandit.studies.{'log' if study.log else 'model'}"


def study_type(study: StudySpec) -> StudyType:
    """The `StudyType` that answers for `study`."""
    module = importlib.import_module(module_of(study))
    found: type[StudyType] = getattr(module, f"{study.study_type.title()}Study")
    return found(study)
