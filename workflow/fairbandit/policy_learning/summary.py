"""All that is known of a log's rules, for the result files and the report.

A *value* is worth × reward − cost, for each user. Every value and outcome is from rows that did not
choose the rules, and so is every gap of fair rules.
"""

from dataclasses import dataclass
from typing import Any

from fairbandit.arrays import Ints
from fairbandit.config.schema import CriterionName
from fairbandit.fairness.result import PointEstimate
from fairbandit.policy_learning.caveats import RatioVerdict
from fairbandit.policy_learning.off_policy import Group
from fairbandit.policy_learning.rules import RulesFile

CERTIFIED, NOT_CERTIFIED, NONE_FOUND = "certified", "not certified", "none found"


@dataclass(frozen=True)
class Performance:
    """What a policy earns and what each group gets, on the rows that test fair rules."""

    value: PointEstimate
    cost: float
    outcomes: dict[Group, PointEstimate]  # Mean rewards, with no feature held fixed.
    outcome_gap: PointEstimate  # The size of the widest difference between those.
    gap: PointEstimate  # The size of the widest gap by the criterion.


@dataclass(frozen=True)
class GroupEffect:
    """What fair rules do for one group."""

    group: str
    at: Group
    benefit: PointEstimate  # Uplift over the control, or without one the reward.
    change: PointEstimate  # In reward, against the recommended rules.


@dataclass(frozen=True)
class FairRules:
    """The fair rules for one τ."""

    tau: float
    status: str  # CERTIFIED, NOT_CERTIFIED or NONE_FOUND, in which case these rules come closest.
    stored: dict[str, Any]
    performance: Performance
    price: PointEstimate  # The value that is given up, against the recommended rules.
    groups: tuple[GroupEffect, ...]
    is_recommended: bool  # Whether they do just what the recommended rules do.
    sensitive_read: tuple[str, ...]
    helps_nobody: bool  # Whether everyone gets the control.

    @property
    def found(self) -> bool:
        return self.status != NONE_FOUND

    @property
    def document(self) -> RulesFile:
        return RulesFile.model_validate(self.stored)


@dataclass(frozen=True)
class LearnedRules:
    """The recommended rules, the fair ones for each τ, and what they are compared with."""

    stored: dict[str, Any]
    # The recommended rules, on all rows:
    value: PointEstimate
    reward: PointEstimate
    gap: PointEstimate
    ratio: RatioVerdict | None  # If the study has a `min_ratio`.
    logged_value: PointEstimate
    improvement: PointEstimate  # In value, over the logged policy.
    # The rows of the one table, beside each of `fair`:
    logged: Performance
    nobody: Performance | None  # The control for everyone, if there is a control.
    recommended: Performance
    tested_rows: int
    single: tuple[str, ...]  # The best arm for everyone; or under a budget, two to draw from.
    personal_gain: PointEstimate | None  # Of the best tree over that. None if no tree was found.
    personalises: bool
    lacking_overlap: float  # The share of users who had next to no chance of their arm.
    sensitive_read: tuple[str, ...]
    blind_price: PointEstimate | None  # The value that would be given up by not reading those.
    worth: float
    has_cost: bool
    arms: int
    criterion: CriterionName
    held_fixed: tuple[str, ...]
    trusted: bool
    arm_by_profile: Ints  # (profiles,) the arm that most of each profile's users get
    fair: tuple[FairRules, ...]

    @property
    def value_is_reward(self) -> bool:
        return self.worth == 1 and not self.has_cost

    @property
    def document(self) -> RulesFile:
        return RulesFile.model_validate(self.stored)
