"""Rules: policy trees written over raw values, so that they stand without the log.

`RulesFile` is what `rules.json` holds. It is plain data, is checked on loading, and runs no code.
Format 2 adds to format 1 how each feature was written, the log's mix of users, its arms, and a
digest that shows whether the file was edited.
"""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fairbandit.arrays import Ints, distinct
from fairbandit.config.spec import Spec
from fairbandit.data.binning import quantile_cuts
from fairbandit.data.logged import LoggedData
from fairbandit.data.predicates import Predicate
from fairbandit.fairness.result import PointEstimate
from fairbandit.io.table import Column, Labels
from fairbandit.policy_learning.caveats import DoubtedAssumption, RatioVerdict, SmallGroups
from fairbandit.policy_learning.tree import BinnedFeature, Branch, Features, Tree, leaves

KIND, FAIR_KIND, FORMAT = "fairbandit rules", "fairbandit fair rules", 2
DURATION_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}  # The seconds in each.
# What a file lists, so that it stays small enough to read and to load:
_MOST_SEEN = 250  # the labels of a feature that no rule tests, or combinations of values;
MOST_LISTED = 10_000  # the labels of a feature that a rule tests, or arms.


class Rule(Spec):
    """One arm for the users who pass some predicates."""

    when: tuple[Predicate, ...] = ()  # All must pass.
    arm: dict[str, str]
    share: float | None = None  # Of the log's users.
    gain: PointEstimate | None = None  # For each of these users, over `RulesFile.gain_over`.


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
    has_more: bool = False  # Whether `seen` leaves out the rarest labels.
    unit: str | None = None  # As in `Notation`. Format 1 did not record it.
    decimal: Literal[".", ","] | None = None
    shares: tuple[float, ...] = ()  # Of the log's users: with each of `seen`, or up to each cut.
    cuts: tuple[float, ...] = ()


class Loss(Spec):
    """What a group gets less from the fair rules than from the recommended ones."""

    group: str
    reward: float


class Fairness(Spec):
    """What was found when the rules were tested."""

    tau: float
    certified: bool
    gap: PointEstimate  # The widest, between two groups.
    uncovered: tuple[str, ...] = ()  # Combinations of groups, or blanks, with too few rows to test.
    criterion: Literal["outcome", "uplift", "allocation"] | None = None  # Not in format 1.
    no_harm: bool = False
    losses: tuple[Loss, ...] = ()  # The largest, if the rules level down: no group gains.
    # The widest gap in outcome under the recommended rules and under these, if these widen it.
    widening: tuple[float, float] | None = None
    # If the recommended rules may be fair: their gap, and how long a log would certify them.
    recommended_gap: PointEstimate | None = None
    rows_needed: int | None = None
    small_groups: SmallGroups | None = None  # If only they keep the recommended rules uncertified.
    ratio: RatioVerdict | None = None  # Unless it is fair, the rules are not certified.
    doubts: tuple[DoubtedAssumption, ...] = ()


class RulesFile(Spec):
    """One set of rules, with all that is needed to apply them and all that is claimed of them."""

    kind: Literal["fairbandit rules"]
    format: Literal[1, 2]
    study: str = ""
    sentences: tuple[str, ...] = ()  # For readers only.
    trees: tuple[RuleList, ...] = Field(min_length=1, max_length=2)
    seed: int = Field(0, ge=0)
    gain_over: str = ""
    value: PointEstimate | None = None  # Worth × reward − cost, for each user.
    cost: float | None = None
    fairness: Fairness | None = None
    features: dict[str, Support] = Field(default_factory=dict)
    # The values that occurred together, of the features with few values that the rules read.
    together: tuple[str, ...] = ()
    combinations: tuple[tuple[str, ...], ...] = ()
    missing: tuple[str, ...] = ()  # As in the study's `log`.
    decimal: Literal[".", ","] | None = None
    arms: tuple[dict[str, str], ...] = ()  # All of the log's, among which `explore` draws.
    costs: tuple[float, ...] = ()  # Of each of `arms`.
    budget: float | None = None
    sample_size: int | None = Field(None, gt=0)  # The log's independent rows or clusters.
    digest: str = ""  # Of the content as it was learned.
    edited: bool = False

    @property
    def rules(self) -> list[Rule]:
        """The first tree's rules, and then the second's."""
        return [rule for tree in self.trees for rule in tree.rules]

    @property
    def predicates(self) -> list[Predicate]:
        return [predicate for rule in self.rules for predicate in rule.when]

    def content_digest(self) -> str:
        """A digest of all that the arms or the claims depend on. It is no signature."""
        free = {"sentences", "digest", "study", "seed"}
        content = self.model_dump(mode="json", exclude=free, exclude_defaults=True)
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:20]

    def sealed(self) -> Self:
        """The same, with its digest."""
        return self.model_copy(update={"digest": self.content_digest()})

    def without_claims(self) -> Self:
        """The same rules, marked as edited, with no certificate and no estimate."""
        trees = [
            RuleList(
                chance=tree.chance, rules=tuple(Rule(when=r.when, arm=r.arm) for r in tree.rules)
            )
            for tree in self.trees
        ]
        fairness = self.fairness and self.fairness.model_copy(update={"certified": False})
        changes = {"trees": tuple(trees), "fairness": fairness, "value": None, "cost": None}
        return self.model_copy(update=changes | {"format": FORMAT, "edited": True})

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not math.isclose(sum(tree.chance for tree in self.trees), 1):
            raise ValueError("the trees' chances must add up to 1.")
        if (
            len({tuple(sorted(arm)) for arm in (*self.arms, *(rule.arm for rule in self.rules))})
            > 1
        ):
            raise ValueError("every rule's `arm` must name the same features.")
        if self.costs and len(self.costs) != len(self.arms):
            raise ValueError("`costs` must have a number for each of `arms`.")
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
            if feature.shares and len(feature.shares) != len(feature.seen or feature.cuts):
                raise ValueError(
                    f"{name!r} must have one of `shares` for each of `seen` or `cuts`."
                )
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


def support_of(log: LoggedData, feature: BinnedFeature, *, is_tested: bool) -> Support:
    """How a feature was read, and which values the log had of it."""
    column, rows = log.raw[feature.name], len(feature.level)
    known: dict[str, object] = {
        "columns": log.wanted[feature.name].names,
        "kind": "labels" if isinstance(column, Labels) else "numbers",
        "seen_empty": feature.has_empty,
        **vars(column.notation),
    }
    counts: Ints = np.zeros(0, np.int64)
    if isinstance(column, Labels):
        of_label = np.bincount(column.codes[column.codes >= 0])
        present = np.count_nonzero(of_label)
        listed = np.sort(np.argsort(-of_label, kind="stable")[: min(present, MOST_LISTED)])
        if present <= _MOST_SEEN or is_tested:
            known |= {
                "seen": [column.labels[at] for at in listed],
                "has_more": present > len(listed),
            }
            counts = of_label[listed] if present <= _MOST_SEEN else counts
    elif feature.values or column.missing.all():
        known["seen"] = feature.values
        counts = np.bincount(feature.level)[: len(feature.values)]
    else:
        known["range"] = np.nanmin(column.values), np.nanmax(column.values)
        if is_tested:
            known["cuts"] = cuts = quantile_cuts(column.values, [0.25, 0.5, 0.75], 0.05).tolist()
            counts = np.array([np.count_nonzero(column.values <= cut) for cut in cuts])
    return Support.model_validate(known | {"shares": (counts / rows).round(4).tolist()})


def combinations(features: Sequence[BinnedFeature]) -> dict[str, object]:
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
