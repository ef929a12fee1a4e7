"""Rules: policy trees written over raw values, so that they stand without the log.

`RulesFile` is what `rules.json` holds. It is plain data, is checked on loading, and runs no code.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fairbandit.arrays import Ints, distinct
from fairbandit.config.spec import Spec
from fairbandit.data.logged import Log
from fairbandit.data.predicates import Predicate
from fairbandit.io.table import Column, Labels
from fairbandit.policy_learning.tree import BinnedFeature, Branch, Features, Tree, leaves

KIND, FAIR_KIND, FORMAT = "fairbandit rules", "fairbandit fair rules", 1
_MOST_SEEN = 250  # Labels of one feature, or combinations, that a file of rules lists.


@dataclass(frozen=True)
class Bounded:
    """An estimate, with its 95% interval."""

    value: float
    low: float
    high: float


class Rule(Spec):
    when: tuple[Predicate, ...] = ()  # All must pass.
    arm: dict[str, str]
    share: float | None = None  # Of the log's users.
    gain: Bounded | None = None  # For each of these users, over `RulesFile.gain_over`.


class RuleList(Spec):
    """A tree, written out. A user gets the first rule that fits."""

    chance: float = Field(default=1.0, gt=0, le=1)
    rules: tuple[Rule, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _ends_with_everyone(self) -> Self:
        if self.rules[-1].when:
            raise ValueError("the last rule must have no `when`, so that every user gets an arm.")
        return self


class Support(Spec):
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


class RulesFile(Spec):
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
    features: dict[str, Support] = Field(default_factory=dict)
    # The values that occurred together, of the features with few values that the rules read.
    together: tuple[str, ...] = ()
    combinations: tuple[tuple[str, ...], ...] = ()
    missing: tuple[str, ...] = ()  # As in the study's `log`.
    decimal: Literal[".", ","] | None = None

    @property
    def predicates(self) -> list[Predicate]:
        return [predicate for tree in self.trees for rule in tree.rules for predicate in rule.when]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not math.isclose(sum(tree.chance for tree in self.trees), 1):
            raise ValueError("the trees' chances must add up to 1.")
        if len({tuple(sorted(rule.arm)) for tree in self.trees for rule in tree.rules}) > 1:
            raise ValueError("every rule's `arm` must name the same features.")
        for name in (*(predicate.feature for predicate in self.predicates), *self.together):
            if name not in self.features:
                raise ValueError(f"{name!r} is not one of `features`.")
        if any(len(values) != len(self.together) for values in self.combinations):
            raise ValueError("each of `combinations` must have a value for each of `together`.")
        for predicate in self.predicates:
            if self.features[predicate.feature].kind == "numbers":
                _check_numbers(
                    predicate.feature, (*(predicate.one_of or ()), *(predicate.none_of or ()))
                )
            elif predicate.above is not None or predicate.at_most is not None:
                raise ValueError(
                    f"{predicate.feature!r} holds labels, so it cannot be above or below."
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


def rule_of(tree: RuleList, columns: Mapping[str, Column], rows: int) -> Ints:
    """(rows,) the position of the first rule that fits each row."""
    found = np.zeros(rows, np.int64)
    for position, rule in reversed(list(enumerate(tree.rules))):
        fits = np.ones(rows, bool)
        for predicate in rule.when:
            fits &= predicate.holds(columns[predicate.feature])
        found[fits] = position
    return found


def support_of(log: Log, features: Features) -> dict[str, Support]:
    """How each feature was read, and which values the log had of it."""
    found = {}
    for feature in features.values():
        column, wanted = log.raw[feature.name], log.wanted[feature.name]
        known = {"columns": wanted.names, "seen_empty": feature.has_empty}
        if isinstance(column, Labels):
            present = np.flatnonzero(np.bincount(column.codes[column.codes >= 0]))
            seen = [column.labels[at] for at in present] if len(present) <= _MOST_SEEN else None
            known |= {"kind": "labels", "seen": seen}
        elif feature.values or column.missing.all():
            known |= {"kind": "numbers", "seen": feature.values}
        else:
            ends = np.nanmin(column.values), np.nanmax(column.values)
            known |= {"kind": "numbers", "range": ends}
        found[feature.name] = Support.model_validate(known)
    return found


def combinations(log: Log, features: Sequence[BinnedFeature]) -> dict[str, object]:
    """The values of `features` that occur together, unless all do, or too many."""
    few = [f for f in features if f.values and not (f.labels and (f.level == f.levels - 2).any())]
    if len(few) < 2:
        return {}
    names = [f.values for f in few]
    codes = distinct(np.array([f.level for f in few], np.int64).T)[0]
    codes = codes[(codes < [len(values) for values in names]).all(axis=1)]
    if len(codes) > _MOST_SEEN or len(codes) == math.prod(map(len, names)):
        return {}
    rows = [[values[code] for values, code in zip(names, row, strict=True)] for row in codes]
    return {"together": [f.name for f in few], "combinations": rows}


def entries_of(tree: Tree, features: Features) -> Iterator[tuple[tuple[Predicate, ...], int]]:
    """The leaves of the arm that has most of them become one last rule, for everyone else."""
    found = list(leaves(tree))
    count = Counter(arm for _, arm in found)
    rest = max((arm for _, arm in reversed(found)), key=lambda arm: count[arm])
    for branch, arm in found:
        if arm != rest:
            yield _predicates(branch, features), arm
    yield (), rest


def _predicates(branch: Branch, features: Features) -> tuple[Predicate, ...]:
    """The splits on the way to a leaf, as one predicate for each feature, in the study's order."""
    found = []
    for name, feature in features.items():
        if tests := [split if said else ~split for split, said in branch if split.feature == name]:
            joined = reduce(and_, tests)
            excluded = tuple(sorted(joined.none_of or (), key=feature.values.index)) or None
            found.append(joined.model_copy(update={"none_of": excluded}))
    return tuple(found)
