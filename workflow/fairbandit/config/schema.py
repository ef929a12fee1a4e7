"""A study: one causal model and one experiment on it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from fairbandit.config.parts import (
    DrawsOf,
    Feature,
    Features,
    GraphSpec,
    NetworkSpec,
    RandomSpec,
    RecommendSpec,
    RewardSpec,
    Safe,
    SafeEntry,
    TableSpec,
    WordsSpec,
    with_random_names,
)
from fairbandit.config.policy import Intervals, PolicyEntry
from fairbandit.config.spec import NumberList, Several, Spec, short_form
from fairbandit.errors import FairbanditError, suggest

FORMAT = 1
StudyTypeName = Literal["written", "network", "tables", "log", "random"]
CriterionName = Literal["outcome", "uplift", "allocation"]
TableEntry = Annotated[TableSpec, short_form("path")]
Thresholds = Annotated[
    Several[Annotated[float, Field(ge=0)]],
    Field(min_length=1),
    NumberList,
    AfterValidator(lambda values: tuple(sorted(set(values)))),
]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]


class StudySpec(Spec):
    """The keys of a study file, which `config/README.md` describes, and the study's identity."""

    name: str
    replicate: int = 0
    format: int = FORMAT
    title: str | None = None
    description: str | None = None
    not_inherited: Several[str] = ()  # Keys that a study which extends this one does not get.
    words: WordsSpec = Field(default_factory=WordsSpec)

    log: TableEntry | None = None
    network: Annotated[NetworkSpec, short_form("path")] | None = None
    user_table: TableEntry | None = None
    item_table: TableEntry | None = None
    random: RandomSpec | None = None

    users: Features = Field(min_length=1)
    sensitive: str  # Of a list, the first.
    attributes: tuple[str, ...] = ()  # All that `sensitive` names; no key of its own.
    confounders: Several[str] = ()  # Read as `ahead`, which is its other name.
    ahead: Several[str] = ()
    allowed: Several[str] = ()
    known_before: Several[str] = ()
    arms: Features = Field(default_factory=dict)
    mediators: Features = Field(default_factory=dict)
    reward: Annotated[RewardSpec, short_form("name")]
    propensity: str | None = None
    cluster: str | None = None
    count: str | None = None
    control: Any = None
    safe: SafeEntry = Field(default_factory=Safe)

    sample: int = Field(5000, ge=10)
    online: Count = 5000
    learn: bool = False
    graph: GraphSpec = Field(default_factory=lambda: GraphSpec.model_validate({}))
    smoothing: float = Field(1.0, gt=0)

    trials: Count = 30
    rounds: Count = 5000
    seed: Seed = 0
    draws: DrawsOf | None = None
    thresholds: Thresholds | None = None
    criterion: CriterionName | None = None
    min_ratio: float | None = Field(None, gt=0, le=1)
    monitor: bool = False
    recommend: RecommendSpec = Field(default_factory=lambda: RecommendSpec.model_validate({}))
    policies: Several[PolicyEntry] = Field(min_length=1)
    intervals: Intervals | None = None

    vary: dict[str, Annotated[Several[Any], Field(min_length=1)]] = Field(default_factory=dict)
    replicates: Count = 1

    @property
    def study_type(self) -> StudyTypeName:
        """Where the study's model or data comes from, which its keys imply."""
        if self.log:
            return "log"
        if self.random:
            return "random"
        return "network" if self.network else "tables" if self.user_table else "written"

    @property
    def allowed_mediators(self) -> tuple[str, ...]:
        return tuple(name for name in self.allowed if name not in self.users)

    @property
    def drawn_as(self) -> tuple[str, int]:
        """The name and the replicate that, with the seed, fix the sample and the trials."""
        if self.draws:
            return self.draws.study, self.draws.replicate + self.replicate
        return self.name, self.replicate

    @property
    def tables(self) -> dict[str, TableSpec]:
        """The data files that the study reads, by their key."""
        keyed = {"log": self.log, "user_table": self.user_table, "item_table": self.item_table}
        return {key: table for key, table in keyed.items() if table}

    @property
    def own_files(self) -> list[Path]:
        """The files that the study names by their paths, with those of its folders and globs."""
        data = [file for table in self.tables.values() for file in table.files]
        return [self.network.path, *data] if self.network else data

    @property
    def features(self) -> dict[str, Feature]:
        """The user features, arm features and mediators, by name."""
        return self.users | self.arms | self.mediators

    @property
    def learns(self) -> bool:
        """Whether the policies' graph and CPTs come from a sample, not from the truth."""
        return self.learn or bool(self.tables) or self.graph.edges is not None

    @property
    def judged(self) -> CriterionName:
        """The criterion by which a log is judged."""
        return self.criterion or ("outcome" if self.control is None else "uplift")

    @property
    def default_thresholds(self) -> tuple[float, ...]:
        """For a log, these are shares of its largest uplift, or else of its mean reward."""
        return (0.1, 0.25, 0.5) if self.log else (0.1, 0.2, 0.3, 0.4, 0.5)

    def slice(self, keys: Iterable[str]) -> dict[str, Any]:
        """The values of `keys`, as plain data. Labels are only for show, and are left out."""
        labels: Any = {key: {"__all__": {"label"}} for key in ("users", "arms", "mediators")}
        labels["reward"] = {"label"}
        values = self.model_dump(mode="json", include=set(keys), exclude=labels)
        if self.log and "rounds" in values and "rounds" not in self.model_fields_set:
            values["rounds"] = None  # A log's default depends on its number of arms.
        return values

    def only(self, keys: Iterable[str]) -> Self:
        """A copy on which reading any key but `keys` is an AttributeError."""
        view = self.model_copy()
        for key in set(type(self).model_fields) - set(keys):
            del view.__dict__[key]
        return view

    @model_validator(mode="before")
    @classmethod
    def _several_sensitive(cls, data: Any) -> Any:
        if not isinstance(data, dict) or (given := data.get("sensitive")) is None:
            return data
        names = list(given) if isinstance(given, list | tuple) else [given]
        return data | {"sensitive": names[0] if names else None, "attributes": names}

    @model_validator(mode="before")
    @classmethod
    def _one_name_for_confounders(cls, data: Any) -> Any:
        return with_confounders_as_ahead(data) if isinstance(data, dict) else data

    @field_validator("format")
    @classmethod
    def _known_format(cls, version: int) -> int:
        if version != FORMAT:
            raise ValueError(f"this version reads format {FORMAT}. Upgrade fairbandit.")
        return version

    @model_validator(mode="before")
    @classmethod
    def _random_names(cls, data: Any) -> Any:
        is_random = isinstance(data, Mapping) and data.get("random") is not None
        return with_random_names(data) if is_random else data

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        _check_names(self)
        _check_origin(self)
        _check_features(self)
        _check_reward(self)
        _check_monitor(self)
        _check_criterion(self)
        for key in set(self.not_inherited) - set(self.known_keys()):
            raise ValueError(f"not_inherited: {key!r} is no key. {suggest(key, self.known_keys())}")
        return self


def with_confounders_as_ahead(data: dict[str, Any]) -> dict[str, Any]:
    """A study's keys with `confounders` under its other name, so that either replaces the other."""
    if "confounders" not in data or (data["confounders"] in ((), []) and data.get("ahead")):
        return {key: value for key, value in data.items() if key != "confounders"}
    if data.get("ahead") not in (None, (), [], data["confounders"]):
        raise FairbanditError("`confounders` and `ahead` are two names of one key. Keep one.")
    return {("ahead" if key == "confounders" else key): data[key] for key in data if key != "ahead"}


def _check_names(study: StudySpec) -> None:
    for name, uses in Counter(
        [*study.users, *study.arms, *study.mediators, study.reward.name]
    ).items():
        if uses > 1:
            raise ValueError(
                f"{name!r} has two roles. Name it once among users, arms, mediators and reward."
            )
    among_users = {
        "sensitive": study.attributes,
        "confounders": study.ahead,
        "known_before": study.known_before,
    }
    for key, names in among_users.items():
        for name in names:
            if name not in study.users:
                raise ValueError(
                    f"{key}: {name!r} is not one of `users`. {suggest(name, study.users)}"
                )
    if len(set(study.attributes)) < len(study.attributes):
        raise ValueError("sensitive: an attribute is listed twice.")
    if study.sensitive in study.ahead:
        raise ValueError("confounders: the sensitive attribute cannot come ahead of itself.")
    may_be_allowed = study.users if study.log else study.users | study.mediators
    for name in study.allowed:
        if name in study.attributes:
            raise ValueError(f"allowed: {name!r} is sensitive itself. Name its effects instead.")
        if name in study.ahead:
            raise ValueError(
                f"allowed: {name!r} is also among `confounders`. A confounder comes before the "
                "sensitive attribute, and an allowed feature is an effect of it. Choose one."
            )
        if (study.network or study.random) and name not in (*study.arms, study.reward.name):
            continue  # Its mediators are known once its model is read or drawn.
        if name not in may_be_allowed:
            known = "`users`" if study.log else "`users` or `mediators`"
            raise ValueError(
                f"allowed: {name!r} is not one of {known}. {suggest(name, may_be_allowed)}"
            )
    _check_guards(study)
    for name, uses in Counter(policy.name for policy in study.policies).items():
        if uses > 1:
            raise ValueError(f"policies: {name!r} is listed twice.")


def _check_guards(study: StudySpec) -> None:
    """Refuse the guards that cannot hold an allowed mediator at its distribution for the user."""
    for policy in study.policies if study.allowed_mediators else ():
        if policy.robust:
            why = "a robust guard does not trust the graph, which alone tells the paths apart"
        else:
            why = "with `cells: context`, it does not learn what the mediator does to the reward"
        blind = policy.robust or (policy.cells == "context" and not policy.is_bayesian)
        if blind and policy.guard != "none" and not policy.user_class:
            raise ValueError(
                f"allowed: the policy {policy.name!r} cannot leave out the path through the "
                f"mediator {study.allowed_mediators[0]!r}, since {why}. Use f-ts-bayes or "
                "f-ts-warm, or allow only user features."
            )


def _check_origin(study: StudySpec) -> None:
    if sum(map(bool, (study.log, study.network, study.user_table or study.item_table))) > 1:
        raise ValueError("choose one of `log`, `network`, or `user_table` with `item_table`.")
    if bool(study.user_table) != bool(study.item_table):
        raise ValueError("`user_table` and `item_table` go together. Add the one that is missing.")
    if not study.log:
        _refuse_keys_of_a_log(study)
    if study.recommend.model_fields_set and not study.log:
        raise ValueError("`recommend` is for the rules of a `log`, and this study has none.")
    if study.network and study.mediators:
        raise ValueError("mediators: in a network, every other node is one. Leave the key out.")
    if not study.learns and (study.graph.model_fields_set or study.ahead):
        raise ValueError("`graph` and `confounders` guide learning, so they need `learn: true`.")


def _refuse_keys_of_a_log(study: StudySpec) -> None:
    given = {
        "criterion": study.criterion,
        "min_ratio": study.min_ratio,
        "known_before": study.known_before or None,
        "reward.cap": study.reward.cap,
    }
    for key in (key for key, value in given.items() if value is not None):
        raise ValueError(f"`{key}` is for a `log`, and this study has none.")
    for key in "propensity", "cluster", "count":
        if getattr(study, key):
            raise ValueError(f"`{key}` names a column of a `log`, and this study has none.")
    if study.reward.blank is not None:
        raise ValueError(
            "`reward.blank` is about the empty cells of a `log`, and this study has none."
        )
    if len(study.attributes) > 1:
        raise ValueError("sensitive: name one attribute. Only a `log` takes several.")
    if not study.arms:
        raise ValueError("the key 'arms' is missing. Only a `log` can do without.")


def _check_features(study: StudySpec) -> None:
    for name, feature in study.features.items():
        written = study.study_type == "written" or (
            study.study_type == "tables" and name in study.mediators
        )
        if study.study_type == "network" and feature.model_fields_set - {"label"}:
            raise ValueError(f"{name!r} is defined by the network, so it takes only a `label`.")
        if written and (feature.values is None or feature.reads_column):
            raise ValueError(
                f"{name!r} needs `values`, as it is not read from a `log`, a table or a `network`."
            )
        if feature.has_probabilities and (not written or name in study.arms):
            origin = "chosen by the policy" if name in study.arms else "read from data"
            raise ValueError(f"{name!r} is {origin}, so it takes no probabilities.")


def _check_monitor(study: StudySpec) -> None:
    if study.monitor and not study.log:
        raise ValueError("`monitor` is for a `log` that grows, and this study has none.")
    if study.monitor and not study.thresholds:
        raise ValueError("`monitor` needs `thresholds`: the defaults would move as the log grows.")


def _check_criterion(study: StudySpec) -> None:
    if study.criterion == "uplift" and study.control is None:
        raise ValueError("criterion: `uplift` needs a `control`, the arm that means doing nothing.")
    if study.criterion == "allocation" and not study.arms:
        raise ValueError("criterion: `allocation` compares who got which arm, so it needs `arms`.")
    if study.count in (*study.features, study.reward.name):
        raise ValueError(f"count: {study.count!r} has another role. A column of counts has none.")


def _check_reward(study: StudySpec) -> None:
    reward = study.reward
    if study.study_type in ("written", "tables"):
        if reward.mean is None or reward.noise is None or reward.success is not None:
            raise ValueError(
                "reward: give a formula as `mean`, and as `noise` a standard deviation or "
                "bernoulli."
            )
    elif reward.mean is not None:
        raise ValueError(f"reward: it comes from the {study.study_type}, so it takes no `mean`.")
    if study.study_type == "network" and (reward.success is None or reward.noise is not None):
        raise ValueError("reward: write {name: NODE, success: VALUE}, the value that counts as 1.")
