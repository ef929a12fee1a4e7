"""What every kind of study answers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fairbandit.arrays import Ints
from fairbandit.causal.graph import Graph, Knowledge
from fairbandit.causal.model import Model, Roles, Sample, Space
from fairbandit.config.schema import StudySpec
from fairbandit.data.sources import Origin

if TYPE_CHECKING:
    from fairbandit.causal.estimation import Fit


@dataclass(frozen=True)
class Sampled:
    """A study's rows, shared out between learning and what comes after it."""

    space: Space
    offline: Sample  # To learn from, and to start warm.
    truth: Model | None = None  # Unknown for a log.
    online: Ints | None = None  # The profiles of the users set aside to arrive.
    held_out: Sample | None = None  # The half of a log that nothing is learned from.
    modelled: tuple[str, ...] = ()  # The user features of a log that its graph is made of.
    yardstick: float = 1.0  # What a log's default thresholds are shares of.


@dataclass(frozen=True)
class Kind(ABC):
    study: StudySpec

    # Whether the audit and the scores come from a true model, or only from a fitted one.
    knows_truth: ClassVar[bool]
    # The rules that only some kinds have: `binarize`, and a log's `scores`, `verdict` and so on.
    own_steps: ClassVar[tuple[str, ...]] = ()
    # The rule that combines its variants and replicates.
    combined_by: ClassVar[str] = "ablation"

    def binarize(self, origins: Mapping[str, Origin]) -> Any:
        """The study's data files, binned, with counts of their `users` and `items`; or None."""
        return None

    @abstractmethod
    def describe(self, data: Any) -> Iterator[str]:
        """Check the study, and say what it is. `data` is None if it is not at hand yet."""

    def prepare(self, data: Any) -> Any:
        """What the sample is drawn from."""
        return data

    @abstractmethod
    def sample(self, data: Any, rng: np.random.Generator) -> Sampled: ...

    @abstractmethod
    def truth(self, sampled: Sampled, believed: Model | None = None) -> Model:
        """What draws and scores the rounds."""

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
        return self.study.thresholds or self.study.default_thresholds

    def as_simulated(self, space: Space) -> StudySpec:
        """The study, with the number of rounds that its trials have."""
        return self.study

    def describe_thresholds(self) -> str:
        return ", ".join(
            f"{tau:g}" for tau in self.study.thresholds or self.study.default_thresholds
        )

    def drawn_from_users(self, space: Space) -> tuple[str, ...]:
        """The features whose fitted tables go unused, since rounds take them from the data."""
        return ()
