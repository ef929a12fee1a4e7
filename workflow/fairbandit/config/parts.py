"""The parts of a study file, such as its features, its reward, its data tables and its graph."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from fairbandit.causal.graph import Edge
from fairbandit.config.spec import NumberList, Several, Spec
from fairbandit.io.locations import InMemory, Location, files_at

_BINNING = ("above", "quantiles", "cuts", "groups", "as_labels")


class Feature(Spec):
    """A user feature, an arm feature or a mediator."""

    label: str | None = None
    values: tuple[str, ...] | None = Field(None, min_length=1)

    # Written out: probabilities as formulas (`p`), or as a `table` with a row per value of `given`.
    p: dict[str, str] | tuple[str, ...] | None = None
    given: Several[str] = ()
    table: tuple[tuple[str, ...], ...] | None = None

    # Read from a column, under at most one rule.
    column: Several[str] = ()
    above: float | Literal["median", "mean"] | None = None
    quantiles: int | None = Field(None, ge=2, le=1000)
    cuts: Annotated[Several[float], NumberList] | None = None
    groups: dict[str, Several[str]] | None = None
    other: str | None = None
    as_labels: bool | None = None

    @field_validator("above", mode="before")
    @classmethod
    def _threshold(cls, value: Any) -> Any:
        return _number_or(value, "median", "mean")

    @field_validator("p", mode="before")
    @classmethod
    def _formulas(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {str(level): str(formula) for level, formula in value.items()}
        if isinstance(value, list | tuple):
            return tuple(str(formula) for formula in value)
        raise ValueError("give a probability for each value, as in [0.6, 0.4] or {1: 0.4}.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        rules = [rule for rule in _BINNING if getattr(self, rule) is not None]
        if len(rules) + (self.values is not None) > 1:
            raise ValueError(
                f"choose one of values, {', '.join(_BINNING)}. A feature takes one rule."
            )
        if self.groups is not None and not self.groups:
            raise ValueError("`groups` lists no group.")
        if self.p is not None and self.table is not None:
            raise ValueError("give probabilities as `p` or as a `table`, not both.")
        if self.given and self.table is None:
            raise ValueError("`given` names the leading columns of a `table`, and there is none.")
        if self.other is not None and (self.groups is None or self.other in self.groups):
            raise ValueError(
                "`other` names one more level, for the labels that `groups` does not list. It "
                "needs `groups`, and a name that none of them has."
            )
        if self.cuts is not None and (not self.cuts or any(a >= b for a, b in pairwise(self.cuts))):
            raise ValueError("`cuts` must be increasing numbers.")
        if self.values and len(set(self.values)) < len(self.values):
            raise ValueError("`values` repeats a value.")
        return self

    @property
    def has_probabilities(self) -> bool:
        """Whether the study gives this feature's distribution, as `p` or as a `table`."""
        return self.p is not None or self.table is not None

    @property
    def reads_column(self) -> bool:
        """Whether it has a key that makes sense only for a column of a data file."""
        return bool(self.column) or any(getattr(self, rule) is not None for rule in _BINNING)


def _by_name(features: Any) -> Any:
    """`[a, b]` stands for `{a: {}, b: {}}`, and `{a: [1, 2]}` for `{a: {values: [1, 2]}}`."""
    entries: dict[Any, Any] = {}
    for item in features if isinstance(features, list | tuple) else [features]:
        for name, entry in item.items() if isinstance(item, Mapping) else [(str(item), None)]:
            if name in entries:
                raise ValueError(f"{name!r} is listed twice.")
            if isinstance(entry, str):
                raise ValueError(
                    f"{name!r} takes a list of values or a rule, as in {{above: median}}, "
                    f"not {entry!r}."
                )
            entries[name] = {"values": entry} if isinstance(entry, list | tuple) else entry or {}
    return entries


Features = Annotated[dict[str, Feature], BeforeValidator(_by_name)]


class RewardSpec(Spec):
    """The reward: a formula with noise, a node of a network, or a column of a log."""

    name: str = "R"
    label: str | None = None
    mean: str | None = None  # A formula.
    noise: float | Literal["bernoulli"] | None = None  # A number is the σ of normal noise.
    success: str | None = None
    range: Annotated[tuple[float, float], NumberList] | None = None  # Of the cell means.
    blank: float | Literal["drop"] | None = None  # What a log's empty reward means.
    cap: float | str | None = None  # The most that a log's reward counts for, or a percentile.

    @field_validator("cap", mode="before")
    @classmethod
    def _cap(cls, value: Any) -> float | str:
        is_percentile = isinstance(value, str) and value.strip().endswith("%")
        with suppress(ValueError):
            number = float(_number_or(value.strip()[:-1] if is_percentile else value))
            if not isinstance(value, bool) and (0 < number <= 100 or not is_percentile):
                return f"{number}%" if is_percentile else number
        raise ValueError(f"should be a number, or a percentile such as 99%, not {value!r}.")

    @field_validator("blank", mode="before")
    @classmethod
    def _blank(cls, value: Any) -> Any:
        return _number_or(value, "drop")

    @field_validator("noise", mode="before")
    @classmethod
    def _noise(cls, value: Any) -> Any:
        noise = _number_or(value, "bernoulli")
        if noise != "bernoulli" and noise < 0:
            raise ValueError("should not be negative.")
        return noise

    @field_validator("range")
    @classmethod
    def _ordered(cls, ends: tuple[float, float]) -> tuple[float, float]:
        if ends[0] >= ends[1]:
            raise ValueError("should be [lowest, highest], as in [0, 100].")
        return ends


class GraphSpec(Spec):
    """How the causal graph is learned from the sample, or else the whole graph."""

    method: Literal["pc", "ges"] = "pc"
    alpha: float = Field(0.01, gt=0, lt=1)
    require: tuple[Edge, ...] = ()
    forbid: tuple[Edge, ...] = ()
    edges: tuple[Edge, ...] | None = None  # The whole graph; nothing is learned.

    @field_validator("require", "forbid", "edges", mode="before")
    @classmethod
    def _arrows(cls, edges: Any) -> Any:
        pairs = []
        for edge in edges if isinstance(edges, list | tuple) else [edges]:
            ends = [end.strip() for end in edge.split("->")] if isinstance(edge, str) else edge
            if not isinstance(ends, list | tuple) or len(ends) != 2:
                raise ValueError(f"write an edge as `a -> b` or [a, b], not {edge!r}.")
            pairs.append(ends)
        return pairs

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.edges is not None:
            for source, target in self.require:
                if (source, target) not in self.edges:
                    raise ValueError(f"{source} → {target} is required, but is not in `edges`.")
            for source, target in self.forbid:
                if (source, target) in self.edges:
                    raise ValueError(f"{source} → {target} is forbidden, but is in `edges`.")
        return self


class SafeArm(Spec):
    """Arms whose gap is known to be at most `bound`. Features left out may take any value."""

    arm: dict[str, str]
    bound: float = Field(0.0, ge=0)


class Safe(Spec):
    """What a guard may play when it can certify no arm: any arm at random, or the listed ones."""

    uniform: bool = False
    arms: tuple[SafeArm, ...] = ()


def _safe_policy(value: Any) -> Any:
    if isinstance(value, str):
        if value not in ("none", "uniform"):
            raise ValueError("should be none, uniform, or a list of {arm: {...}, bound: ...}.")
        return {"uniform": value == "uniform"}
    return {"arms": value if isinstance(value, list | tuple) else [value]}


SafeEntry = Annotated[Safe, BeforeValidator(_safe_policy)]


def _number_or(value: Any, *words: str) -> Any:
    if value in words:
        return value
    try:
        if abs(number := float(value)) < float("inf"):
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f"should be a number or {' or '.join(words)}, not {value!r}.")


def _location(value: Any) -> Location:
    if isinstance(value, InMemory):
        return value
    paths = value if isinstance(value, list | tuple) else [value]
    if not paths or not all(isinstance(path, str | Path) for path in paths):
        raise ValueError(
            f"should be the path of a file or a folder, or a list of them, not {value!r:.60}."
        )
    return tuple(map(Path, paths)) if paths is value else Path(value)


def _as_text(location: Location) -> str | list[str]:
    return list(map(str, location)) if isinstance(location, tuple) else str(location)


class NetworkSpec(Spec):
    """A BIF file."""

    path: Path
    encoding: str | None = None

    @model_serializer
    def _shortest(self) -> Any:
        return {"path": str(self.path), "encoding": self.encoding} if self.encoding else str(self)

    def __str__(self) -> str:
        return str(self.path)


class TableSpec(Spec):
    """A table of data: the config's `source` of that name, unless `path` is set."""

    source: str | None = None
    path: Annotated[Location, PlainValidator(_location), PlainSerializer(_as_text)] | None = None
    columns: tuple[str, ...] = ()
    member: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    missing: Several[str] = ()
    id: str | None = None  # Of rows with the same id, only the first counts.
    keep: str | None = None  # A formula over columns; rows where it is false are dropped.

    @property
    def files(self) -> list[Path]:
        """The files that `path` stands for."""
        return files_at(self.path) if self.path else []

    @model_validator(mode="after")
    def _located(self) -> Self:
        if self.source is None and self.path is None:
            raise ValueError("needs a `path`, or the name of a `source` in the config.")
        return self


class WordsSpec(Spec):
    """The words in which a log's answer speaks of its users and its reward."""

    users: str = "users"  # A plural noun, as in "applicants".
    reward: str | None = None  # What they did or had, as in "were called back".
    groups: dict[str, str] = Field(default_factory=dict)  # By label, as in {1: girls, 0: boys}.


class RecommendSpec(Spec):
    """The key `recommend`: what a log's rules should weigh, and how long they may be."""

    worth: float = 1.0  # Of one unit of reward.
    cost: str | None = None  # A formula of the arm's features.
    budget: float | None = None  # The most mean cost for a user.
    depth: int = Field(2, ge=0, le=4)
    blind: bool = False  # Whether to keep the sensitive attributes out of the rules.
    no_harm: bool = False  # Fair rules may take nothing from the group that is worst off.

    @field_validator("worth")
    @classmethod
    def _not_zero(cls, worth: float) -> float:
        if not 1e-30 < abs(worth) < 1e30:
            raise ValueError("should be of ordinary size, and not 0. For a harm, make it negative.")
        return worth


Effect = Literal["direct", "mediated", "unidentified"]
SENSITIVE = "s"
_DRAWN_KEYS = ("users", "sensitive", "arms", "mediators", "reward")
_THRESHOLDS = (0.05, 0.1, 0.2)  # Most of these models have no gap as large as 0.3.


class RandomSpec(Spec):
    """The key `random`: the family from which each replicate draws a model."""

    users: int = Field(2, ge=1, le=5)  # How many features, the sensitive one among them.
    arms: int = Field(3, ge=1, le=5)
    mediators: int = Field(4, ge=0, le=10)
    levels: int = Field(3, ge=2, le=5)  # The most values of a feature.
    effects: Several[Effect] | None = Field(None, min_length=1)
    rewards: Several[Literal["normal", "bernoulli"]] = Field(("normal", "bernoulli"), min_length=1)
    noise: float = Field(0.1, ge=0)  # Of a normal reward.

    @property
    def user_names(self) -> list[str]:
        """`s`, which is the sensitive attribute, and then `x1`, `x2` and so on."""
        return [SENSITIVE, *_numbered("x", self.users - 1)]

    @property
    def arm_names(self) -> list[str]:
        """`a1`, `a2` and so on."""
        return _numbered("a", self.arms)

    @property
    def mediator_names(self) -> list[str]:
        """`m1`, `m2` and so on."""
        return _numbered("m", self.mediators)

    @property
    def possible_effects(self) -> list[Effect]:
        """The ways in which `s` can affect the reward, with this many features."""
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
