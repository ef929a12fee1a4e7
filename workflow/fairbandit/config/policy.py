"""A policy as a study names it: four independent choices, or a class of the user's own."""

import logging
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fairbandit.catalogue import BUILT_IN, INDICES, SUFFIXES, built_in, plain_choices
from fairbandit.config.spec import Spec
from fairbandit.errors import suggest

Intervals = Literal["paper", "calibrated"]
PooledBy = Literal["arm", "context", "parents", "separator", "auto"]
_LEAST_BAYES_ALPHA = 0.001
_LATER_SUFFIXES = {"robust", "auto", "bayes"}


class PolicySpec(Spec):
    """A policy as a study names it: a built-in one with its options, or a user's own class."""

    name: str = Field(min_length=1)
    base: str | None = None
    cells: PooledBy = "separator"
    index: str = "ucb"
    intervals: Intervals = "paper"
    guard: Literal["none", "printed", "tight", "mixing", "careful"] = "none"
    joint: bool = False  # Also bound each gap as a whole, not only cell by cell.
    robust: bool = False  # Certify only from what the study asserts, and from intervals.
    warm: bool = False
    delta: float | None = Field(None, gt=0, lt=1)  # δ of the paper's intervals; 1/t² if unset.
    alpha: float = Field(0.05, gt=0, lt=1)  # How often calibrated intervals may ever fail.
    alpha_r: float = Field(1.0, ge=0)  # α_r scales the widths in the index,
    alpha_c: float = Field(1.0, ge=0)  # and α_c those in the guard.
    noise: float | None = Field(None, gt=0)  # σ, in place of the one derived from the study.
    gamma: float = Field(3.0, ge=0)  # γ, the weight of Fair-LinUCB's bonus.
    optional: bool = False  # A Bayesian policy then certifies only safe arms if the model is large.
    user_class: Any = Field(None, alias="class")  # Where it is; in the library, also the class.
    options: dict[str, Any] = Field(default_factory=dict)

    @property
    def is_linear(self) -> bool:
        """Whether it learns a ridge regression for each arm, in place of cells."""
        return INDICES[self.index].learns == "ridge"

    @property
    def is_bayesian(self) -> bool:
        """Whether its index and its certificates come from a posterior over causal models."""
        return INDICES[self.index].learns == "model" and not self.user_class

    @field_validator("index")
    @classmethod
    def _known_index(cls, index: str) -> str:
        if index not in INDICES:
            raise ValueError(f"unknown index {index!r}. {suggest(index, INDICES)}")
        return index

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.is_bayesian and (
            self.guard not in ("tight", "mixing") or self.robust or self.joint
        ):
            raise ValueError(
                f"{self.name!r} certifies by a posterior, so it needs a tight or mixing guard, and "
                "it cannot be `robust` or `joint`. For a worst-case guarantee, use f-ts-robust."
            )
        if self.is_bayesian and self.alpha < _LEAST_BAYES_ALPHA:
            raise ValueError(
                f"{self.name!r}: an `alpha` below {_LEAST_BAYES_ALPHA} needs too many draws."
            )
        pools = self.cells != "arm" and INDICES[self.index].learns == "cells"
        if self.guard != "none" and not (pools or self.is_bayesian):
            raise ValueError(
                f"{self.name!r} has a guard, which needs the index ucb or thompson, and cells "
                "that determine the mean reward: separator, parents, auto or context."
            )
        if self.joint and (self.intervals == "paper" or self.guard in ("none", "printed")):
            raise ValueError(
                f"{self.name!r}: `joint` needs calibrated intervals and a tight guard."
            )
        if self.robust and self.guard in ("none", "printed") and not self.user_class:
            raise ValueError(
                f"{self.name!r}: `robust` needs a tight or mixing guard, as in f-ts-robust."
            )
        if not isinstance(self.user_class, type | None) and not (
            isinstance(self.user_class, str) and (not self.user_class or ":" in self.user_class)
        ):
            raise ValueError("write a class as file.py:Name or package.module:Name.")
        if self.options and not self.user_class:
            raise ValueError(f"{self.name!r}: `options` are only for a `class` of your own.")
        return self

    def with_intervals(self, kind: Intervals) -> "PolicySpec":
        """This policy with `kind` of intervals; renamed if that changes it."""
        has_none = self.user_class or self.index == "uniform" or self.is_bayesian
        if has_none or self.intervals == kind:
            return self
        name = self.name.removesuffix(f"-{self.intervals}")
        if name == self.name or (built_in(name) or {}).get("intervals", kind) != kind:
            name = f"{name}-{kind}"
        if (choices := built_in(name)) and choices.get("joint"):
            return self.model_copy(update={"name": name, "intervals": kind, "joint": True})
        return self.model_copy(update={"name": name, **SUFFIXES[f"-{kind}"]})


def _written_out(entry: Any) -> Any:
    """A name stands for `{name: ...}`, and a class for `{class: ...}`, which is named after it."""
    if isinstance(entry, str | type):
        entry = {"name" if isinstance(entry, str) else "class": entry}
    given = entry.get("class") if isinstance(entry, Mapping) else entry
    if isinstance(given, type):
        return {"name": given.__name__, **entry}
    if hasattr(given, "select"):
        raise ValueError("give the class itself, not an instance: each trial makes a new one.")
    return entry


def _from_base(entry: Any) -> Any:
    """Fill in the choices of the policy that an entry is based on."""
    entry = _written_out(entry)
    if not isinstance(entry, Mapping) or "name" not in entry:
        return entry
    name = str(entry["name"])
    if entry.get("class"):
        choices: dict[str, Any] | None = {}
    elif (choices := built_in(base := str(entry.get("base") or name))) is None:
        raise ValueError(f"unknown policy {base!r}. {suggest(base, BUILT_IN)}")
    policy = PolicySpec.model_validate({**(choices or {}), **entry})
    if policy.robust and not policy.user_class and entry.get("warm") is None:
        policy = policy.model_copy(update={"warm": True})
    # Studies could give their own policies names with these suffixes before they were built in.
    is_own = (policy.base or policy.user_class) and _LATER_SUFFIXES & set(name.split("-"))
    if (reserved := built_in(name)) and not is_own:
        expected = PolicySpec.model_validate({**reserved, "name": name, "base": policy.base})
        if policy.model_dump(exclude={"optional"}) != expected.model_dump(exclude={"optional"}):
            raise ValueError(
                f"{name!r} is the name of a built-in policy. Give your variant its own, "
                f"as in {{name: my-{name}, base: {name}, ...}}."
            )
    return policy


PolicyEntry = Annotated[PolicySpec, BeforeValidator(_from_base)]


log = logging.getLogger("fairbandit")
_TUNING = ("intervals", "delta", "alpha", "alpha_r", "alpha_c", "gamma")
_BETA = "a 0/1 reward is drawn from a Beta posterior"


def warn_of_idle_options(policies: Iterable[PolicySpec], binary: bool) -> None:
    """`binary` says that every reward is 0 or 1."""
    for policy in policies:
        for option, why in idle_options(policy, binary).items():
            log.warning(f"The policy {policy.name!r} sets `{option}`, which does nothing: {why}.")
        if (built_in(policy.name) or {}).get("robust") and not (policy.robust or policy.user_class):
            log.warning(f"The policy {policy.name!r} is not robust. Give it `robust: true`.")
        is_named_bayesian = plain_choices(policy.name).get("index") == "posterior"
        if is_named_bayesian and not (policy.is_bayesian or policy.user_class):
            log.warning(
                f"The policy {policy.name!r} is your own variant, and not the Bayesian one."
            )


def idle_options(policy: PolicySpec, binary: bool) -> dict[str, str]:
    """Those that differ from the plain policy that it is based on, each with why it is unused."""
    base = {} if policy.user_class else plain_choices(policy.base or policy.name)
    idle: dict[str, str] = {}
    for options, why in _unused(policy, binary):
        for option in options:
            if getattr(policy, option) != base.get(option, PolicySpec.model_fields[option].default):
                idle.setdefault(option, why)
    return idle


def _unused(policy: PolicySpec, binary: bool) -> list[tuple[tuple[str, ...], str]]:
    if policy.user_class:  # Whether it reads `cells` and `noise` is known once it is loaded.
        choices = ("base", "index", "guard", "joint", "robust", "optional")
        return [((*choices, *_TUNING), "a class gets only its `options`")]
    if policy.index == "uniform":
        return [((*_TUNING, "cells", "noise", "warm"), "the uniform policy learns nothing")]
    if policy.is_bayesian:
        unused = ("cells", "intervals", "delta", "alpha_r", "alpha_c", "gamma")
        return [
            (unused, "a Bayesian policy has neither cells nor intervals"),
            (("noise",) * binary, _BETA),
        ]
    linear, draws = policy.is_linear, policy.index == "thompson"
    calibrated, robust = policy.intervals == "calibrated", policy.robust
    no_widths = draws and (policy.guard == "none" or robust)
    whole = (policy.joint or policy.guard == "careful") and not robust
    cases = [
        (True, ("optional",), "only a Bayesian policy has it"),
        (linear, ("cells", "delta"), "LinUCB has a ridge model for each arm"),
        (policy.index != "fair-linear", ("gamma",), "only Fair-LinUCB has it"),
        (policy.guard == "none", ("alpha_c",), "there is no guard"),
        (robust, ("joint",), "a robust certificate always bounds a gap as a whole"),
        (no_widths, ("delta",), "Thompson sampling uses no interval"),
        (no_widths and not robust, ("alpha",), "Thompson sampling uses no interval"),
        (calibrated, ("delta",), "it belongs to the paper's intervals"),
        (not calibrated and not robust, ("alpha",), "it belongs to calibrated intervals"),
        (binary and draws, ("alpha_r",), _BETA),
        (binary and no_widths, ("intervals",), _BETA),
        (
            binary and not linear and not whole and (calibrated or no_widths),
            ("noise",),
            "a 0/1 reward needs no noise scale",
        ),
    ]
    return [(options, why) for applies, options, why in cases if applies]
