"""What `rules.json` holds. It is plain data, checked on loading, and runs no code."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import Field, model_validator

from fairbandit.config.spec import Spec

KIND, FAIR_KIND, FORMAT = "fairbandit rules", "fairbandit fair rules", 1


class Clause(Spec):
    """A test of one feature. A cell passes if it meets every part that is given."""

    feature: str
    one_of: tuple[str, ...] | None = None
    none_of: tuple[str, ...] | None = None
    above: float | None = None
    at_most: float | None = None
    if_empty: bool = False  # Whether an empty cell passes.


@dataclass(frozen=True)
class Bounded:
    """An estimate, with its 95% interval."""

    value: float
    low: float
    high: float


class Rule(Spec):
    when: tuple[Clause, ...] = ()  # All must pass.
    arm: dict[str, str]
    share: float | None = None  # Of the log's users.
    gain: Bounded | None = None  # For each of these users, over `Document.gain_over`.


class RuleList(Spec):
    """A tree, written out. A user gets the first rule that fits."""

    chance: float = Field(default=1.0, gt=0, le=1)
    rules: tuple[Rule, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _ends_with_everyone(self) -> Self:
        if self.rules[-1].when:
            raise ValueError("the last rule must have no `when`, so that every user gets an arm.")
        return self


class Experience(Spec):
    """How a feature is read, and what the log held of it."""

    columns: tuple[str, ...] = Field(min_length=1)  # The names that its column may have.
    kind: Literal["numbers", "labels"]
    seen: tuple[str, ...] | None = None  # Its values, unless they are many.
    range: tuple[float, float] | None = None
    seen_empty: bool = False


class Fairness(Spec):
    tau: float
    certified: bool
    gap: Bounded  # The widest gap between two groups' benefits.
    uncovered: tuple[str, ...] = ()  # Combinations of groups with too few rows to be tested.


class Document(Spec):
    kind: Literal["fairbandit rules"]
    format: Literal[1]
    study: str = ""
    sentences: tuple[str, ...] = ()  # For readers only.
    trees: tuple[RuleList, ...] = Field(min_length=1, max_length=2)
    seed: int = Field(0, ge=0)
    gain_over: str = ""
    value: Bounded | None = None  # Worth × reward − cost, for each user.
    cost: float | None = None
    fairness: Fairness | None = None
    features: dict[str, Experience] = Field(default_factory=dict)
    # The values that occurred together, of the features with few values that the rules read.
    together: tuple[str, ...] = ()
    combinations: tuple[tuple[str, ...], ...] = ()
    missing: tuple[str, ...] = ()  # As in the study's `log`.
    decimal: Literal[".", ","] | None = None

    @property
    def clauses(self) -> list[Clause]:
        return [clause for tree in self.trees for rule in tree.rules for clause in rule.when]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not math.isclose(sum(tree.chance for tree in self.trees), 1):
            raise ValueError("the trees' chances must add up to 1.")
        if len({tuple(sorted(rule.arm)) for tree in self.trees for rule in tree.rules}) > 1:
            raise ValueError("every rule's `arm` must name the same features.")
        for name in (*(clause.feature for clause in self.clauses), *self.together):
            if name not in self.features:
                raise ValueError(f"{name!r} is not one of `features`.")
        if any(len(values) != len(self.together) for values in self.combinations):
            raise ValueError("each of `combinations` must have a value for each of `together`.")
        for clause in self.clauses:
            if self.features[clause.feature].kind == "numbers":
                _check_numbers(clause.feature, (*(clause.one_of or ()), *(clause.none_of or ())))
            elif clause.above is not None or clause.at_most is not None:
                raise ValueError(
                    f"{clause.feature!r} holds labels, so it cannot be above or below."
                )
        for name, feature in self.features.items():
            if feature.kind == "numbers":
                _check_numbers(name, feature.seen or ())
        return self


def _check_numbers(name: str, values: tuple[str, ...]) -> None:
    for value in values:
        try:
            float(value)
        except ValueError:
            raise ValueError(f"{name!r} holds numbers, and {value!r} is none.") from None
