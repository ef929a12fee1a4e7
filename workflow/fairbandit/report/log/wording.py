"""A log's groups, arms and numbers, in the words and units of its outcome."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairbandit.causal.model import describe
from fairbandit.config.schema import CriterionName, StudySpec
from fairbandit.data.binning import MISSING
from fairbandit.fairness.result import AuditResult, Part, PointEstimate
from fairbandit.report.text import joined

_SAY_NOTHING = {"yes", "no", "true", "false", "other", "others", "none", "unknown", "low", "high"}
_FLAGS = {"0", "1", "y", "n", "yes", "no", "true", "false", MISSING}
_MOST_NAMED = 6


@dataclass(frozen=True)
class Wording:
    """A reward of 0 or 1 is told in per cent, and its gaps in percentage points."""

    result: AuditResult
    people: str
    verb: str | None  # What they did or had, as in "were called back".
    outcome: str
    measure: str  # What is averaged, as in "the share who were called back".
    groups: Mapping[str, str]  # What the study calls the groups of its first attribute.
    names: Mapping[str, str]  # What the study calls each feature.
    is_rate: bool

    @classmethod
    def of(cls, study: StudySpec, result: AuditResult) -> Self:
        reward, success, words = study.reward, result.assumptions.success, study.words
        outcome = reward.label or (f"{reward.name} = {success}" if success else reward.name)
        names = {name: feature.label or name for name, feature in study.features.items()}
        is_rate = result.assumptions.is_rate
        if not is_rate:
            measure = f"the mean of {outcome}"
        elif reward.label:
            measure = f"the rate of {outcome}"
        else:
            what = f"who {words.reward}" if words.reward else f"with {reward.name} = {success or 1}"
            measure = f"the share {what}"
        return cls(
            result, words.users, words.reward, outcome, measure, words.groups, names, is_rate
        )

    @classmethod
    def plain(cls, result: AuditResult) -> Self:
        """In the log's own names, as warnings are."""
        names, reward = {name: name for name in result.space.variables}, result.diagnostics.reward
        is_rate, success = result.assumptions.is_rate, result.assumptions.success
        measure = (
            f"the share with {reward} = {success or 1}" if is_rate else f"the mean of {reward}"
        )
        return cls(result, "users", None, reward, measure, {}, names, is_rate)

    def by(self, criterion: CriterionName) -> Self:
        """The same words in a criterion's unit. An arm's share is a rate, whatever the reward."""
        return replace(self, is_rate=self.result.assumptions.is_rate or criterion == "allocation")

    @property
    def judged(self) -> Self:
        """The same words in the unit of the thresholds."""
        return self.by(self.result.criterion.name)

    def group(self, group: int, grouping: int = 0) -> str:
        """`Rural users`, or `users with leg_black = 1` where the labels do not speak.

        `group` is a position in the result's groups, counted from the first of `grouping`.
        """
        groups = self.result.groups
        attributes = [each.attributes for each in groups]
        found = groups[attributes.index(list(dict.fromkeys(attributes))[grouping]) + group]
        if found.attributes == attributes[0] and found.labels[0] in self.groups:
            return self.groups[found.labels[0]]
        alike = (each.labels for each in groups if each.attributes == found.attributes)
        if MISSING not in found.labels and all(map(_speaks, zip(*alike, strict=True))):
            return f"{' '.join(found.labels)} {self.people}"
        if found.labels == (MISSING,):
            return f"{self.people} whose {self.names[found.attribute]} is blank"
        labels = dict(zip(found.attributes, found.labels, strict=True))
        return f"{self.people} with {self.described(labels, ' and ')}"

    def described(self, labels: Mapping[str, str], between: str = ", ") -> str:
        return between.join(describe({self.names[name]: label}) for name, label in labels.items())

    def features(self, names: Sequence[str]) -> str:
        """Such as `age and region`. Of very many, the first few are named."""
        shown = joined((self.names[name] for name in names), _MOST_NAMED)
        return shown + " features" * (len(names) > _MOST_NAMED)

    @property
    def option(self) -> str:
        """The word for an arm: the name of its column, unless that is a flag or one of several."""
        names = self.result.space.roles.arms
        if len(names) != 1:
            return "option"
        labels = {label.lower() for label in self.result.space.variables[names[0]].levels}
        return "option" if labels <= _FLAGS else self.names[names[0]]

    @property
    def event(self) -> str:
        """What every user feature must have been known before."""
        has_arms = len(self.result.space.arms) > 1
        return f"the {self.option} was chosen" if has_arms else "the outcome came about"

    def subject(self, criterion: CriterionName) -> str:
        """What a criterion compares, in plain words."""
        return {
            "outcome": "outcome",
            "uplift": "what the campaign adds",
            "allocation": f"who gets which {self.option}",
        }[criterion]

    @property
    def respect(self) -> str:
        """Such as ` in outcome`; nothing for a log without arms, which has only one criterion."""
        return f" in {self.subject(self.result.criterion.name)}" * (len(self.result.space.arms) > 1)

    def alike(self, most: int = _MOST_NAMED) -> str:
        """Such as `between users with the same age`, naming at `most` so many fixed features."""
        names = self.result.assumptions.held_fixed
        if most < min(len(names), _MOST_NAMED):
            return f"between {self.people} who are alike in {len(names)} features"
        return f"between {self.people} with the same {self.features(names)}"

    def arm(self, arm: int | None) -> str:
        if arm is None:
            return "the campaign as it was run"
        return self.described(self.result.space.arm_labels(arm)) or "the only arm"

    def level(self, value: float) -> str:
        """A mean reward."""
        return self.bare(value) + "%" * (self.is_rate and math.isfinite(value))

    def size(self, value: float) -> str:
        """A gap, an uplift or a threshold."""
        return self.sizes([value])

    def sizes(self, values: Iterable[float]) -> str:
        texts = [self._fixed(value, self._decimals(value), trim=True) for value in values]
        return self._in_units(joined(texts, None, "or"))

    def thresholds(self, values: Iterable[float]) -> str:
        """Thresholds, with every digit that the study gave them."""
        texts = [f"{value * (100 if self.judged.is_rate else 1):,.10g}" for value in values]
        return self.judged._in_units(joined(texts, None, "or"))

    def at_thresholds(self, values: Sequence[float]) -> str:
        """Such as `a threshold of 2 points`, or `thresholds of 2 and 5 points`."""
        lead = "thresholds" if len(values) > 1 else "a threshold"
        return f"{lead} of {self.thresholds(values).replace(' or ', ' and ')}"

    def ranged(self, value: float, low: float, high: float) -> str:
        """`3.2 points (2.0 to 4.4)`"""
        shown, ends = self._ranged(value, low, high)
        return f"{self._in_units(shown)} ({ends})" if math.isfinite(value) else self._in_units(ends)

    def estimate(self, found: PointEstimate) -> str:
        return self.ranged(found.value, found.low, found.high)

    def bound(self, found: PointEstimate) -> str:
        """The end of an interval that is further from 0, rounded as the interval is."""
        decimals = self._decimals_of(found.value, found.low, found.high)
        return self._in_units(self._fixed(found.greatest_size, decimals))

    def cell(self, found: PointEstimate) -> str:
        """For a table, whose heading has the unit."""
        if found.low == found.high:
            return self._fixed(found.value, 0)
        # A part that is next to nothing needs no more digits than the gap that it is a part of.
        finest = self._usual / 2 if isinstance(found, Part) else 0.0
        shown, ends = self._ranged(found.value, found.low, found.high, finest)
        return f"{shown} ({ends})" if math.isfinite(found.value) else "–"

    def gain(self, value: float) -> str:
        """A group's uplift, with its sign."""
        if not math.isfinite(value):
            return "–"
        text = self.bare(value)
        return self._in_units("+" * bool(value > 0 and text != self.bare(0)) + text)

    def bare(self, value: float) -> str:
        return self._fixed(value, self._decimals(self._usual))

    def heading(self, text: str, unit: str = "points") -> str:
        return f"{text}, {unit}" if self.is_rate else text

    @cached_property
    def _usual(self) -> float:
        """A typical error of a group's mean, which says how many digits are worth showing."""
        if self.is_rate != self.result.assumptions.is_rate:
            return 0.01
        means = [row for row in self.result.means if row.criterion == "outcome" and row.arm is None]
        width, size = (
            min(row.high - row.low for row in means),
            np.nanmax([abs(row.value) for row in means]),
        )
        return float(np.clip(2 * width, size / 1000, size / 10 or None))

    def _ranged(
        self, value: float, low: float, high: float, finest: float = 0.0
    ) -> tuple[str, str]:
        decimals = self._decimals_of(value, low, high)
        decimals = min(decimals, self._decimals(finest)) if finest else decimals
        ends = f"{self._fixed(low, decimals)} to {self._fixed(high, decimals)}"
        return self._fixed(value, decimals), ends

    def _decimals_of(self, value: float, low: float, high: float) -> int:
        decimals = self._decimals(max(high - low, abs(value) / 20 if math.isfinite(value) else 0))
        # An interval that leaves out 0 should not be rounded until it seems to hold it.
        near = max(low, -high)
        is_zero = [not self._fixed(near, digits).strip("0.") for digits in (decimals, decimals + 1)]
        return decimals + (near > 0 and is_zero == [True, False])

    def _in_units(self, text: str) -> str:
        return text + (" point" if text == "1" else " points") * self.is_rate

    def _decimals(self, size: float) -> int:
        """For two digits of `size`; but a tenth of a point will do from half a point on."""
        size = abs(size) * (100 if self.is_rate else 1)
        if not 0 < size < math.inf:
            return 0
        if self.is_rate and size >= 0.5:
            return 1
        return max(0, 1 - math.floor(math.log10(size)))

    def _fixed(self, value: float, decimals: int, *, trim: bool = False) -> str:
        if not math.isfinite(value):
            return "–"
        value = float(value) * (100 if self.is_rate else 1)
        if decimals > 8 or abs(value) >= 1e15:
            return f"{value:.3g}".replace("-", "−")
        text = f"{round(value, decimals) + 0.0:,.{decimals}f}".replace("-", "−")
        return text.rstrip("0").rstrip(".") if trim and "." in text else text


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _speaks(labels: Iterable[str]) -> bool:
    """Whether these labels can stand before a noun, as `rural` can and `1` or `yes` cannot."""
    return all(
        len(label) > 2 and label.replace("-", "").isalpha() and label.lower() not in _SAY_NOTHING
        for label in labels
        if label != MISSING
    )
