"""All that is known of a log's rules, for the result files and the report.

A *value* is worth × reward − cost, for each user. Every estimate is from rows that did not choose
the rules.
"""

from dataclasses import dataclass
from typing import Any

from fairbandit.arrays import Ints
from fairbandit.policy_learning.document import Bounded, Document

CERTIFIED, NOT_CERTIFIED, NONE_FOUND = "certified", "not certified", "none found"


@dataclass(frozen=True)
class Standing:
    """What some rules earn, and how far apart they leave the groups."""

    value: Bounded
    gap: Bounded  # The size of the widest gap in benefit.
    cost: float


@dataclass(frozen=True)
class GroupEffect:
    group: str
    at: tuple[int, int]  # The group's place in its grouping, and the grouping's.
    benefit: Bounded  # Uplift over the control, or without one the reward.
    change: Bounded  # Against the recommended rules.


@dataclass(frozen=True)
class FairAdvice:
    tau: float
    status: str  # CERTIFIED, NOT_CERTIFIED or NONE_FOUND, in which case these rules come closest.
    stored: dict[str, Any]
    standing: Standing
    price: Bounded  # The value that is given up, against the recommended rules.
    groups: tuple[GroupEffect, ...]
    is_recommended: bool  # Whether they do just what the recommended rules do.
    sensitive_read: tuple[str, ...]
    helps_nobody: bool  # Whether everyone gets the control.

    @property
    def document(self) -> Document:
        return Document.model_validate(self.stored)


@dataclass(frozen=True)
class Advice:
    stored: dict[str, Any]
    standing: Standing
    reward: Bounded
    logged: Standing
    improvement: Bounded  # In value, over the logged policy.
    single: str  # The best arm for everyone, in words.
    personal_gain: Bounded | None  # Of the best tree over that. None if no tree was found.
    personalises: bool
    untried: float  # The share of users whose kind never got the arm that the rules give them.
    sensitive_read: tuple[str, ...]
    blind_price: Bounded | None  # The value that would be given up by not reading those.
    worth: float
    has_cost: bool
    budget: float | None
    arms: int
    has_control: bool
    trusted: bool
    arm_by_profile: Ints  # (profiles,) the arm that most of each profile's users get
    fair: tuple[FairAdvice, ...]

    @property
    def value_is_reward(self) -> bool:
        return self.worth == 1 and not self.has_cost

    @property
    def document(self) -> Document:
        return Document.model_validate(self.stored)
