"""The key `recommend`: what a log's rules should weigh."""

from pydantic import Field, field_validator

from fairbandit.config.spec import Spec


class RecommendSpec(Spec):
    worth: float = 1.0  # Of one unit of reward.
    cost: str | None = None  # A formula of the arm's features.
    budget: float | None = None  # The most mean cost for a user.
    depth: int = Field(2, ge=0, le=4)
    blind: bool = False  # Whether to keep the sensitive attributes out of the rules.

    @field_validator("worth")
    @classmethod
    def _not_zero(cls, worth: float) -> float:
        if not 1e-30 < abs(worth) < 1e30:
            raise ValueError("should be of ordinary size, and not 0. For a harm, make it negative.")
        return worth
