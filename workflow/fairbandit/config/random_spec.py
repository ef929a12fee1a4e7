"""The `random` key of a study: the family from which each replicate draws a model."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from fairbandit.config.spec import Several, Spec

Effect = Literal["direct", "mediated", "unidentified"]
SENSITIVE = "s"
_DRAWN_KEYS = ("users", "sensitive", "arms", "mediators", "reward")
_THRESHOLDS = (0.05, 0.1, 0.2)  # Most of these models have no gap as large as 0.3.


class RandomSpec(Spec):
    users: int = Field(2, ge=1, le=5)  # How many features, the sensitive one among them.
    arms: int = Field(3, ge=1, le=5)
    mediators: int = Field(4, ge=0, le=10)
    levels: int = Field(3, ge=2, le=5)  # The most values of a feature.
    effects: Several[Effect] | None = Field(None, min_length=1)
    rewards: Several[Literal["normal", "bernoulli"]] = Field(("normal", "bernoulli"), min_length=1)
    noise: float = Field(0.1, ge=0)  # Of a normal reward.

    @property
    def user_names(self) -> list[str]:
        return [SENSITIVE, *_numbered("x", self.users - 1)]

    @property
    def arm_names(self) -> list[str]:
        return _numbered("a", self.arms)

    @property
    def mediator_names(self) -> list[str]:
        return _numbered("m", self.mediators)

    @property
    def possible_effects(self) -> list[Effect]:
        room: dict[Effect, bool] = {
            "direct": True,
            "mediated": self.mediators > 0,
            "unidentified": self.users > 1,
        }
        return [effect for effect, fits in room.items() if fits]

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for effect, needs in (("mediated", "a mediator"), ("unidentified", "2 or more `users`")):
            if effect in (self.effects or ()) and effect not in self.possible_effects:
                raise ValueError(f"effects: {effect!r} needs {needs}.")
        return self


class DrawsOf(Spec):
    """The study and replicate whose sample and trials another study repeats."""

    study: str
    replicate: int = Field(0, ge=0)


def with_random_names(study: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a `random` study, with the names that all of its models share."""
    for key in ("log", "network", "user_table", "item_table", *_DRAWN_KEYS):
        if study.get(key) is not None:
            cure = f" For their number, write random: {{{key}: 3}}." * (
                key in RandomSpec.known_keys()
            )
            raise ValueError(f"`random` draws the whole model, so it takes no `{key}`.{cure}")
    family = RandomSpec.parse(study["random"], "random")
    names = {"users": family.user_names, "sensitive": SENSITIVE, "arms": family.arm_names}
    thresholds = {"thresholds": _THRESHOLDS} if study.get("thresholds") is None else {}
    return {**study, **names, "reward": {}, **thresholds}


def _numbered(letter: str, count: int) -> list[str]:
    return [f"{letter}{number}" for number in range(1, count + 1)]
