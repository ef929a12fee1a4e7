"""What an audit of a log found, as tidy tables. The answer, its JSON and the report read no more.

A table is a tuple of rows. `group` and `other` are positions in `AuditResult.groups`, and `arm` is
a position in `space.arms`, or None for the campaign as it was logged.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.model import Space
from fairbandit.config.schema import CriterionName
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.diagnostics import Diagnostics

PartName = Literal[
    "total", "confounders", "allowed", "features", "allocation", "mediators", "direct"
]


@dataclass(frozen=True)
class PointEstimate:
    """One estimate with its confidence interval. The value is NaN if only bounds are known."""

    value: float
    low: float
    high: float

    @property
    def least_size(self) -> float:
        """The lower confidence bound on the absolute value; negative if the interval holds 0."""
        return max(self.low, -self.high)

    @property
    def greatest_size(self) -> float:
        """The upper confidence bound on the absolute value."""
        return max(self.high, -self.low)

    def __neg__(self) -> "PointEstimate":
        return PointEstimate(-self.value, -self.high, -self.low)


@dataclass(frozen=True)
class Group:
    """A group of one sensitive attribute, or of a combination of them."""

    attributes: tuple[str, ...]
    labels: tuple[str, ...]
    rows: int
    is_main: bool  # Neither blank nor a handful of rows, so that an answer leads with it.
    is_tiny: bool  # A combination that a verdict of fair need not cover.

    @property
    def attribute(self) -> str:
        return " & ".join(self.attributes)

    @property
    def name(self) -> str:
        return " & ".join(self.labels)


@dataclass(frozen=True)
class GroupMean(PointEstimate):
    """A group's own mean of a criterion, with a 95% interval that holds on its own."""

    criterion: CriterionName
    group: int
    arm: int | None
    rows: int  # That got the arm.


@dataclass(frozen=True)
class Gap(PointEstimate):
    """What the users of `group` would get as `other`, less what they get.

    The intervals of one criterion hold together.
    """

    criterion: CriterionName
    group: int
    other: int
    arm: int | None
    least_tau: float  # The least threshold within which two one-sided tests put it.
    ratio: PointEstimate | None = None  # The first over the second, for the campaign as logged.
    least_ratio: float = 0.0  # The most that such tests show of the smaller over the larger.
    from_allocation: float = math.nan  # The part of it that comes from who got which arm.

    @property
    def greatest_ratio(self) -> float:
        """The upper confidence bound on the smaller over the larger."""
        if self.ratio is None:
            return math.inf
        return min(self.ratio.high, 1 / self.ratio.low if self.ratio.low > 0 else math.inf)


@dataclass(frozen=True)
class Subgroup(PointEstimate):
    """The gap among the users who meet a condition. All subgroups' intervals hold together."""

    condition: str
    share: float  # Of all users.
    group: int
    other: int
    arm: int
    least_tau: float
    is_widened: bool  # For the users whom another group would move in or out of it.


@dataclass(frozen=True)
class StratumGap(PointEstimate):
    """The gap of one kind of user. It has bounds, and no point estimate."""

    labels: dict[str, str]
    group: int
    other: int
    arm: int


@dataclass(frozen=True)
class ProfileGaps:
    """For the first sensitive attribute. Each profile has the gaps of its stratum."""

    users: Ints  # (profiles,) rows
    low: Floats  # (profiles, arms, groups) they hold together
    high: Floats
    least_size: Floats  # (profiles, arms) of the largest gap to another group
    least_tau: Floats  # (profiles, arms)


@dataclass(frozen=True)
class Part(PointEstimate):
    """A part of the gap in outcome: a whole block of causes, or one `feature` of it."""

    group: int
    other: int
    part: PartName
    feature: str | None = None


@dataclass(frozen=True)
class Verdict:
    """The verdicts at one threshold. `docs/logs.md` describes each, as a column of verdict.csv."""

    tau: float
    verdict: str
    pooled_verdict: str
    profile_verdict: str
    applies_to: str
    smallest_tau_pooled: float
    smallest_tau_profiles: float
    rows: int
    rows_needed: float
    logged_verdict: str
    group_verdict: str
    share_certified: float
    smallest_tau_logged: float
    ratio_verdict: str | None
    robustness_value: float = math.nan


@dataclass(frozen=True)
class Sensitivity:
    """How strong an unmeasured confounder would have to be to move `gap` to the threshold."""

    tau: float | None  # None for the minimum ratio.
    gap: Gap
    robustness_value: float
    feature: str | None  # The strongest listed feature, which explains these shares
    of_outcome: float  # of the outcome's variation,
    of_weights: float  # and of which side of the comparison a row is on.


@dataclass(frozen=True)
class Alternative:
    """The gaps between groups, had the study not listed some `features` that may have come late."""

    features: tuple[str, ...]
    holds_reward: bool  # Whether they give the reward away. If not, they are tied to the arm.
    rows: int  # Fewer than the log's, if that is long.
    is_trusted: bool
    gaps: tuple[Gap, ...]
    ratio_verdict: str | None


@dataclass(frozen=True)
class ReferenceEffect:
    """What the default thresholds are shares of."""

    size: float
    arm: int | None = None  # Whose average uplift or share it is; None for the size of the reward.
    uplift: PointEstimate | None = None  # All the arms' intervals hold together.


@dataclass(frozen=True)
class Assumptions:
    """What the verdict rests on."""

    span: tuple[float, float]  # Of single rewards.
    is_rate: bool  # Whether the reward is 0 or 1.
    success: str | None
    cap: float | None
    capped: int  # Rewards that were above the cap.
    confounders: tuple[str, ...]
    allowed: tuple[str, ...]
    strata: tuple[str, ...]  # The features that tell kinds of user apart,
    strata_are_complete: bool  # and whether they are all that matter.
    effects: tuple[str, ...]  # Those of them that are tied to the first sensitive attribute.
    monitor: bool

    @property
    def held_fixed(self) -> tuple[str, ...]:
        return self.confounders + self.allowed


@dataclass(frozen=True)
class AuditResult:
    """All that is known of a log's fairness. The last three tables are filled in on request."""

    space: Space
    rows: int
    criterion: Criterion
    thresholds: tuple[float, ...]
    has_own_thresholds: bool  # If not, they are shares of the `reference`.
    min_ratio: float | None
    reference: ReferenceEffect
    assumptions: Assumptions
    diagnostics: Diagnostics
    groups: tuple[Group, ...]
    means: tuple[GroupMean, ...]
    gaps: tuple[Gap, ...]  # With the confounders and the allowed features held fixed.
    raw_gaps: tuple[Gap, ...]  # In the logged outcome, with nothing held fixed.
    subgroups: tuple[Subgroup, ...]
    worst_stratum: StratumGap
    profiles: ProfileGaps
    verdicts: tuple[Verdict, ...]
    explanation: tuple[Part, ...] = ()
    sensitivity: tuple[Sensitivity, ...] = ()
    alternatives: tuple[Alternative, ...] = ()

    @property
    def is_trusted(self) -> bool:
        """If not, the log contradicts its propensities, and there is no verdict."""
        return self.diagnostics.contradiction is None

    @property
    def own_thresholds(self) -> tuple[float, ...]:
        """Those that the study chose, which may be none."""
        return self.thresholds if self.has_own_thresholds else ()

    @property
    def strictest(self) -> float:
        """The least of those or, without any, 0: the question is then whether a gap is shown."""
        return min(self.own_thresholds, default=0.0)

    @property
    def judged(self) -> list[Gap]:
        """The gaps to which the thresholds apply."""
        return [gap for gap in self.gaps if gap.criterion == self.criterion.name]

    def disparities(self, criterion: CriterionName | None = None) -> Iterator[Gap]:
        """The gaps of the campaign as it was logged, by one criterion or by all."""
        return (gap for gap in self.gaps if gap.ratio and criterion in (None, gap.criterion))

    def mean(self, criterion: CriterionName, group: int, arm: int | None = None) -> GroupMean:
        wanted = criterion, group, arm
        return next(row for row in self.means if (row.criterion, row.group, row.arm) == wanted)

    def at(self, tau: float) -> Verdict:
        """The verdicts at one of the `thresholds`."""
        return self.verdicts[self.thresholds.index(tau)]
