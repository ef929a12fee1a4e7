"""Between what people write, as labels or as raw values, and the codes that policies use."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from fairbandit.arrays import Bools, Ints
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.causal.counterfactual import rests_on_unseen
from fairbandit.causal.model import Model, Space, describe
from fairbandit.causal.network import ancestors
from fairbandit.config.policy import PolicySpec
from fairbandit.config.schema import StudySpec
from fairbandit.data.binning import Binning, plain
from fairbandit.errors import FairbanditError, listing, suggest

Labelled = Mapping[str, object]
_REMEMBERED = 2**14  # Combinations of new values.
NEW = -1  # The code of a value that the study's data never had.


class LabelEncoder:
    """Turns labelled users, arms and mediators into their positions, and refuses unknown ones."""

    def __init__(self, space: Space, observed: tuple[str, ...]) -> None:
        self.space, self.observed = space, observed
        self._profiles, self._arms = _positions(space.profiles), _positions(space.arms)

    def profile(self, user: Labelled) -> int:
        return self._find("user", self.space.roles.users, user, self._profiles)

    def arm(self, arm: Labelled) -> int:
        return self._find("arm", self.space.roles.arms, arm, self._arms)

    def on_offer(self, arms: Iterable[object]) -> Bools:
        """(arms,) An arm with one feature may be given as its bare label."""
        names, mask = self.space.roles.arms, np.zeros(len(self.space.arms), bool)
        if isinstance(arms, str | Mapping) or not isinstance(arms, Iterable):
            raise FairbanditError(f"available: expected a list of arms, not {arms!r:.60}.")
        for arm in arms:
            is_bare = len(names) == 1 and not isinstance(arm, Mapping)
            mask[self.arm({names[0]: arm} if is_bare else arm)] = True  # type: ignore[arg-type]
        if not mask.any():
            raise FairbanditError("available: the list is empty, so there is no arm to choose.")
        return mask

    def outcome(self, mediators: Labelled, needed: Sequence[str]) -> int:
        """Observed mediators that are not `needed` may be left out."""
        given = self._codes("mediators", self.space.roles.mediators, mediators, needed)
        codes = [given.get(name, 0) for name in self.observed]
        return int(np.ravel_multi_index(codes, self.space.sizes(self.observed))) if codes else 0

    def mediators(self, outcome: int) -> dict[str, str]:
        codes = np.unravel_index(outcome, self.space.sizes(self.observed))
        return self.space.labels(self.observed, np.array(codes, np.int64))

    def _find(
        self, what: str, names: Sequence[str], labels: Labelled, known: dict[tuple[int, ...], int]
    ) -> int:
        given = self._codes(what, names, labels, names)
        codes = tuple(given[name] for name in names)
        if codes not in known:
            raise FairbanditError(
                f"the study's data has no {what} with "
                f"{describe(self.space.labels(names, np.array(codes)))}."
            )
        return known[codes]

    def _codes(
        self, what: str, names: Sequence[str], labels: Labelled, needed: Sequence[str]
    ) -> dict[str, int]:
        if not isinstance(labels, Mapping):
            raise FairbanditError(
                f"{what}: expected a mapping with {listing(names)}, not {labels!r:.60}."
            )
        for name in labels:
            if name not in names:
                raise FairbanditError(
                    f"{what}: unknown feature {name!r}. {suggest(str(name), names)}"
                )
        if missing := [name for name in needed if name not in labels]:
            raise FairbanditError(f"{what}: no value for {listing(missing)}.")
        return {name: self.space.variables[name].code(label) for name, label in labels.items()}


def _positions(codes: Ints) -> dict[tuple[int, ...], int]:
    return {tuple(row): position for position, row in enumerate(codes.tolist())}


@dataclass(frozen=True)
class Preprocessor:
    """How a study reads its users and its mediators."""

    matters: tuple[str, ...]  # Users who agree on these are alike to the policy and to its guard.
    binnings: dict[str, Binning] = field(default_factory=dict)  # Of the features read from data.
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Their other names.
    missing: tuple[str, ...] = ()  # Values that count as empty.


def preprocessor_of(
    study: StudySpec,
    policy: PolicySpec,
    model: Model,
    beliefs: Beliefs,
    binnings: Iterable[Binning],
) -> Preprocessor:
    """Work out which features matter to a policy, by the `model` that it believes."""
    roles, effects = model.space.roles, set(model.population.effects)
    matters = roles.reaching_reward(model.parents)
    if policy.guard != "none":
        # A user's twins follow from the effects of S, and from what else causes those.
        matters |= {roles.sensitive} | (
            ancestors(model.parents, effects) if effects & matters else set()
        )
    if policy.robust and beliefs.assumptions:
        structure = beliefs.assumptions.structure
        matters |= {*structure.separator, *structure.row_features}
        matters |= set(roles.users if structure.effects else ())
    if policy.is_bayesian and beliefs.prior:
        matters = set(beliefs.prior.users)
    elif policy.cells == "context" or policy.is_linear:
        matters = set(roles.users)
    table, read = study.log or study.user_table, study.users | study.mediators
    return Preprocessor(
        tuple(name for name in roles.users if name in matters),
        {binning.variable.name: binning for binning in binnings},
        {name: feature.column for name, feature in read.items() if feature.column},
        table.missing if table else (),
    )


class Match(NamedTuple):
    """The profile that stands for a user."""

    profile: int
    alike: bool  # Whether it agrees with the user on all that matters, or is only the nearest.
    new_labels: set[tuple[str, str]]  # Features, with values that the study's data never had.


class UserReader:
    """Finds the profile of a user as a table has them, raw values and all."""

    def __init__(self, beliefs: Beliefs, preprocessor: Preprocessor) -> None:
        self._space, self._preprocessor = beliefs.space, preprocessor
        self._names = self._space.roles.users
        self._known = {tuple(row): at for at, row in enumerate(self._space.profiles.tolist())}
        self._missing = set(map(plain, preprocessor.missing))
        self._matters = [at for at, name in enumerate(self._names) if name in preprocessor.matters]
        # Of profiles that are alike, one whose twins were all seen can be certified soonest.
        self._order = np.argsort(rests_on_unseen(beliefs.twins).sum(axis=1), kind="stable")
        self._nearest: dict[tuple[int, ...], tuple[int, bool]] = {}

    def match(self, user: object) -> Match:
        """Return the user's profile, or the nearest one if the study's data had no such user."""
        values = self._values(user)
        codes = {name: self.code(name, value) for name, value in values.items()}
        new = {(name, str(values[name])) for name, code in codes.items() if code == NEW}
        return Match(*self.nearest(tuple(codes.values())), new)

    def nearest(self, row: tuple[int, ...]) -> tuple[int, bool]:
        """The profile that stands for a user's codes, and whether it is alike in what matters."""
        if row in self._known:
            return self._known[row], True
        if (key := tuple(row[at] for at in self._matters)) not in self._nearest:
            if len(self._nearest) >= _REMEMBERED:
                self._nearest.clear()
            self._nearest[key] = self._search(key)
        return self._nearest[key]

    def novelty(self, user: object) -> str:
        """What to say of a user who is like no known one."""
        values = {n: v for n, v in self._values(user).items() if n in self._preprocessor.matters}
        new = {name: value for name, value in values.items() if self.code(name, value) == NEW}
        shown = ", ".join(f"{name} = {value}" for name, value in (new or values).items())
        return f"The study's data has no user with {shown}; the nearest known user stands in."

    def _values(self, user: object) -> dict[str, object]:
        """By feature. Other columns of a raw row are passed over."""
        if not hasattr(user, "keys"):
            raise FairbanditError(
                f"user: expected a mapping with {listing(self._names)}, not {user!r:.60}."
            )
        given, found = dict(cast(Labelled, user)), {}
        for name in self._names:
            keys = [
                key for key in (name, *self._preprocessor.columns.get(name, ())) if key in given
            ]
            if keys or self.is_ignored(name):
                found[name] = given[keys[0]] if keys else None
        if absent := [name for name in self._names if name not in found]:
            for key in map(str, given):
                if key not in found and (hint := suggest(key, absent)).startswith("Did"):
                    raise FairbanditError(f"user: unknown feature {key!r}. {hint}")
            raise FairbanditError(f"user: no value for {listing(absent)}.")
        return found

    def code(self, name: str, value: object) -> int:
        """A feature that is read from data may be NEW. A written one has only its own values."""
        if self.is_ignored(name):
            return 0
        variable, binning = self._space.variables[name], self._preprocessor.binnings.get(name)
        if binning is None:
            return variable.code(value)
        # Groups of words can also be named by their numbers, as in a formula.
        has_words = binning.members and not any(map(_is_number, binning.members))
        if has_words and _is_number(str(value)) and float(str(value)) in (variable.numbers or ()):
            return variable.code(value)
        return binning.code(None if plain(str(value)) in self._missing else value)

    def is_ignored(self, name: str) -> bool:
        """A wide log's model has one empty level for a feature that it leaves out."""
        return self._space.variables[name].levels == ("",)

    def _search(self, codes: tuple[int, ...]) -> tuple[int, bool]:
        agrees = self._space.profiles[:, self._matters][self._order] == np.array(codes, np.int64)
        best = int(agrees.sum(axis=1).argmax())
        return int(self._order[best]), bool(agrees[best].all())


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdecimal()
