"""A log's groups, arms and numbers, in the words and units of its outcome."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairbandit.causal.model import describe
from fairbandit.config.schema import StudySpec
from fairbandit.data.binning import MISSING
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.means import LOGGED
from fairbandit.log_audit.verdict import Evidence

_SAY_NOTHING = {"yes", "no", "true", "false", "other", "others", "none", "unknown", "low", "high"}


@dataclass(frozen=True)
class Wording:
    """A reward of 0 or 1 is told in per cent, and its gaps in percentage points."""

    evidence: Evidence
    people: str
    verb: str | None  # What they did or had, as in "were called back".
    outcome: str
    groups: Mapping[str, str]  # What the study calls the groups of its first attribute.
    names: Mapping[str, str]  # What the study calls each feature.

    @classmethod
    def of(cls, study: StudySpec, evidence: Evidence) -> Self:
        reward, success = study.reward, evidence.basis.success
        outcome = reward.label or (f"{reward.name} = {success}" if success else reward.name)
        names = {name: feature.label or name for name, feature in study.features.items()}
        words = study.words
        return cls(evidence, words.users, words.reward, outcome, words.groups, names)

    @property
    def is_rate(self) -> bool:
        return self.evidence.basis.is_rate

    def group(self, group: int, grouping: int = 0) -> str:
        """`Rural users`, or `users with leg_black = 1` where the labels do not speak."""
        gaps = self.evidence.groupings[grouping]
        if not grouping and gaps.labels[group][0] in self.groups:
            return self.groups[gaps.labels[group][0]]
        speak = all(_speaks(labels) for labels in zip(*gaps.labels, strict=True))
        if speak and MISSING not in gaps.labels[group]:
            return f"{' '.join(gaps.labels[group])} {self.people}"
        labels = dict(zip(gaps.attributes, gaps.labels[group], strict=True))
        return f"{self.people} with {self.described(labels, ' and ')}"

    def described(self, labels: Mapping[str, str], between: str = ", ") -> str:
        return between.join(describe({self.names[name]: label}) for name, label in labels.items())

    def arm(self, arm: int) -> str:
        if arm == LOGGED:
            return "the campaign as it was run"
        return self.described(self.evidence.space.arm_labels(arm)) or "the only arm"

    def level(self, value: float) -> str:
        """A mean reward."""
        return self.bare(value) + "%" * self.is_rate

    def size(self, value: float) -> str:
        """A gap, an uplift or a threshold."""
        return self.sizes([value])

    def sizes(self, values: Iterable[float]) -> str:
        texts = [self._fixed(value, self._decimals(value), trim=True) for value in values]
        return self._in_units(joined(texts, "or"))

    def ranged(self, value: float, low: float, high: float) -> str:
        """`3.2 points (2.0 to 4.4)`"""
        shown, ends = self._ranged(value, low, high)
        return f"{self._in_units(shown)} ({ends})" if math.isfinite(value) else self._in_units(ends)

    def at(self, interval: Interval, at: tuple[int, ...]) -> str:
        return self.ranged(*(float(np.asarray(part)[at]) for part in vars(interval).values()))

    def cell(self, interval: Interval, at: tuple[int, ...]) -> str:
        """For a table, whose heading has the unit."""
        value, low, high = (float(np.asarray(part)[at]) for part in vars(interval).values())
        if low == high:
            return self._fixed(value, 0)
        return "{} ({})".format(*self._ranged(value, low, high)) if math.isfinite(value) else "–"

    def gain(self, value: float) -> str:
        """A group's uplift, with its sign."""
        return self._in_units("+" * bool(value > 0) + self.bare(value))

    def bare(self, value: float) -> str:
        return self._fixed(value, self._decimals(self._usual))

    def heading(self, text: str, unit: str = "points") -> str:
        return f"{text}, {unit}" if self.is_rate else text

    @property
    def _usual(self) -> float:
        """A typical error of a group's mean, which says how many digits are worth showing."""
        mean = self.evidence.groupings[0].mean
        width, size = (mean.high - mean.low)[:, LOGGED].min(), abs(mean.value[:, LOGGED]).max()
        return float(np.clip(2 * width, size / 1000, size / 10 or None))

    def _ranged(self, value: float, low: float, high: float) -> tuple[str, str]:
        decimals = self._decimals(
            max(high - low, abs(value) / 20) if math.isfinite(value) else high - low
        )
        ends = f"{self._fixed(low, decimals)} to {self._fixed(high, decimals)}"
        return self._fixed(value, decimals), ends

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


def joined(texts: Iterable[str], last: str = "and") -> str:
    *others, final = texts
    return f"{', '.join(others)} {last} {final}" if others else final


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _speaks(labels: Iterable[str]) -> bool:
    """Whether these labels can stand before a noun, as `rural` can and `1` or `yes` cannot."""
    return all(
        len(label) > 2 and label.replace("-", "").isalpha() and label.lower() not in _SAY_NOTHING
        for label in labels
        if label != MISSING
    )
