"""A policy class of the user's own, run through the same rounds as the built-in ones."""

import copy
import hashlib
import importlib
import inspect
import logging
import math
import numbers
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats
from fairbandit.bandit.beliefs import Beliefs, Pooling
from fairbandit.bandit.contrasts import CellChances
from fairbandit.bandit.kernel.layout import Index, Records, index_array
from fairbandit.bandit.kernel.rounds import Claims, Draws, World, respond_once
from fairbandit.bandit.labels import LabelEncoder, Labelled
from fairbandit.bandit.online import Choice
from fairbandit.causal.counterfactual import UNSEEN
from fairbandit.causal.model import Sample
from fairbandit.config.policy import PolicySpec
from fairbandit.errors import FairbanditError, suggest
from fairbandit.randomness import GlobalStreams

log = logging.getLogger("fairbandit")
T = TypeVar("T")
_KEPT = (
    2**23
)  # Chances, over all the tables that are kept for the next user of the same context class.
_ROUNDING = 1e-6
_LEVEL = 30.0  # Each check refuses an honest class with a chance under exp(-30).


def load_class(reference: str | type) -> type:
    """The class itself, or the one that `file.py:Name` or `package.module:Name` names."""
    found = _named_class(reference) if isinstance(reference, str) else reference
    for method in ("select", "update"):
        if not callable(getattr(found, method, None)):
            raise FairbanditError(
                f"{getattr(reference, '__name__', reference)} has no method {method!r}; "
                "a policy needs select and update."
            )
    return found


def takes(spec: PolicySpec, argument: str) -> bool:
    """Whether the constructor of the policy's class names `argument`."""
    return argument in inspect.signature(load_class(spec.user_class)).parameters


def takes_threshold(spec: PolicySpec) -> bool:
    """Whether the policy's class takes `tau`, and so claims to be fair."""
    return takes(spec, "tau")


def warn_if_unread(spec: PolicySpec) -> None:
    """A class meets its policy's `cells` and `noise` only in its beliefs."""
    for option in "cells", "noise":
        is_set = getattr(spec, option) != PolicySpec.model_fields[option].default
        if is_set and not takes(spec, "beliefs"):
            log.warning(
                f"The policy {spec.name!r} sets `{option}`, which does nothing: its class takes "
                "no `beliefs`."
            )


class CustomPlayer:
    """An instance of the user's class, which sees only its beliefs, labels and rewards."""

    def __init__(
        self,
        spec: PolicySpec,
        beliefs: Beliefs,
        offline: Sample,
        tau: float,
        rng: np.random.Generator,
    ) -> None:
        self.space, self.encoder = beliefs.space, LabelEncoder(beliefs.space, beliefs.observed)
        self.where = f"the policy {spec.name!r}"
        self._declared = Declared(self.encoder)
        self._global_streams = GlobalStreams(rng)
        cls = load_class(spec.user_class)
        offered = {
            "arms": [self.space.arm_labels(arm) for arm in range(len(self.space.arms))],
            "rng": rng,
            "tau": tau,
        }
        taken = {key: value for key, value in offered.items() if takes(spec, key)}
        if takes(spec, "beliefs") and "beliefs" not in spec.options:
            taken["beliefs"] = ClassBeliefs.of(beliefs, spec)
        self.policy = self._run(lambda: cls(**taken, **copy.deepcopy(spec.options)))
        if spec.warm:
            self._run(lambda: self._observe(offline, beliefs.outcomes(offline)))

    def play(self, world: World, draws: Draws, log: Records) -> Claims:
        def rounds() -> Claims:
            for t, profile in enumerate(draws.profile.tolist()):
                arm, choice = self._select(profile)
                self._declared.add(profile, arm, choice)
                outcome, reward = respond_once(world, draws, t, arm)
                self._update(profile, arm, outcome, reward)
                log[t] = (reward, 0.0, arm, arm, outcome, choice.fallback)
            return self._declared.take()

        return self._run(rounds)

    def replay(self, profile: Index, logged: Records, chosen: Index) -> None:
        def rounds() -> None:
            for t, row in enumerate(logged):
                chosen[t] = self._select(profile[t])[0]
                if chosen[t] == row["arm"]:
                    self._update(profile[t], row["arm"], row["outcome"], row["reward"])

        self._run(rounds)

    def _run(self, action: Callable[[], T]) -> T:
        """Run the user's code, whose calls of `np.random` then follow the trial's own seed."""
        with self._global_streams:
            return _guarded(self.where, action)

    def _observe(self, rows: Sample, outcomes: Index) -> None:
        for row in zip(rows.profile, rows.arm, outcomes, rows.reward, strict=True):
            self._update(*row)

    def _select(self, profile: int) -> tuple[int, Choice]:
        chosen = self.policy.select(self.space.profile_labels(profile))
        choice = chosen if isinstance(chosen, Choice) else Choice(chosen)
        return self.encoder.arm(choice.arm), choice

    def _update(self, profile: int, arm: int, outcome: int, reward: float) -> None:
        user, played = self.space.profile_labels(profile), self.space.arm_labels(arm)
        self.policy.update(user, played, float(reward), self.encoder.mediators(outcome))


@cache
def _named_class(reference: str) -> type:
    """This runs the module."""
    where, _, name = reference.rpartition(":")
    module = _guarded(f"loading {where}", lambda: _import(where))
    if not inspect.isclass(found := getattr(module, name, None)):
        classes = [key for key, value in vars(module).items() if inspect.isclass(value)]
        raise FairbanditError(f"{where} has no class {name!r}. {suggest(name, classes)}")
    return found


def _import(where: str) -> ModuleType:
    if not where.endswith(".py"):
        return importlib.import_module(where)
    path = Path(where).resolve()
    name = f"fairbandit_policy_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    sys.path.append(str(path.parent))  # So that it can import the files beside it.
    # Not through the import system, whose bytecode cache can miss an edit within one second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _guarded(where: str, action: Callable[[], T]) -> T:
    """Report a failure in the user's code as one line that points to it."""
    try:
        return action()
    except FairbanditError as error:
        raise FairbanditError(f"{where}: {error}") from error
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename != __file__]
        # Not a line of a library that the class called.
        own = [f for f in frames if "site-packages" not in f.filename] or frames
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        raise FairbanditError(f"{where} raised {type(error).__name__}: {error}{place}") from error


class Twin(Mapping[str, str]):
    """Who a user might have been in another group. It serves wherever a user does.

    `most` is the largest chance that the user would have been this twin. A twin that the data never
    showed is not `seen`, and has no label but that of its `group`.
    """

    def __init__(self, labels: dict[str, str], group: str, most: float, row: int) -> None:
        self._labels, self.group, self.most, self.seen = labels, group, most, row != UNSEEN
        self.row = row  # Its labels alone would not say whose twin it is, which `allowed` needs.

    def __getitem__(self, name: str) -> str:
        return self._labels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __repr__(self) -> str:
        return f"Twin({self._labels}, most={self.most:.3g}, seen={self.seen})"


@dataclass(frozen=True)
class ClassBeliefs:
    """The `beliefs` that a user's class is handed: a built-in policy's, by labels and read-only.

    `docs/bench.md` describes each name. Arms are in the order of the class's `arms`.
    """

    names: tuple[str, ...]  # The variables whose values are the cells.
    cells: int
    noise: float
    range: tuple[float, float]
    binary: bool
    safe: Floats  # (arms,) the declared bound on |Δ|, or infinity
    control: int | None
    _lookup: "_Lookup" = field(repr=False)

    @classmethod
    def of(cls, beliefs: Beliefs, spec: PolicySpec) -> "ClassBeliefs":
        pooling = beliefs.poolings[spec.cells]
        return cls(
            names=pooling.names,
            cells=pooling.cells.count,
            noise=spec.noise or pooling.noise,
            range=beliefs.range,
            binary=beliefs.binary,
            safe=_frozen(beliefs.safety.bound),
            control=beliefs.safety.control,
            _lookup=_Lookup(beliefs, pooling),
        )

    def chances(self, user: Labelled) -> Floats:
        """(arms, cells) P(w | x, a). It is NaN for a twin never seen, so that no bound passes."""
        lookup = self._lookup
        if isinstance(user, Twin) and not user.seen:
            return np.broadcast_to(np.nan, (len(self.safe), self.cells))
        row = user.row if isinstance(user, Twin) else lookup.encoder.profile(user)
        return lookup.chances(int(lookup.rows.context_class[row]))

    def cell(self, user: Labelled, arm: Labelled, mediators: Labelled | None = None) -> int:
        """The cell in which a round's reward is pooled."""
        encoder, rows = self._lookup.encoder, self._lookup.rows
        outcome = encoder.outcome(mediators or {}, rows.law.names)
        cells = rows.cells
        return int(
            cells.user[encoder.profile(user)] + cells.arm[encoder.arm(arm)] + cells.outcome[outcome]
        )

    def twins(self, user: Labelled) -> list[Twin]:
        """The user's twins in every other group, as far as they have any chance."""
        space, twins = self._lookup.encoder.space, self._lookup.twins
        profile, found = self._lookup.encoder.profile(user), []
        for code, (group, family) in enumerate(
            zip(space.groups, twins.family[profile], strict=True)
        ):
            for entry in range(twins.start[family], twins.start[family + 1]):
                member, chance, own = twins.member[entry], twins.chance[entry], twins.own[profile]
                if code != space.group[profile] and chance > 0:
                    labels = {space.roles.sensitive: group}
                    if member != UNSEEN:
                        labels = space.profile_labels(member % len(space.profiles))
                    found.append(Twin(labels, group, float(chance / max(own, chance)), int(member)))
        return found


class _Lookup:
    def __init__(self, beliefs: Beliefs, pooling: Pooling) -> None:
        self.encoder, self.twins = LabelEncoder(beliefs.space, beliefs.observed), beliefs.twins
        self.rows = CellChances(pooling)
        self._shape = self.rows.arms, pooling.cells.count
        self.chances = lru_cache(max(1, _KEPT // math.prod(self._shape)))(self._chances)

    def _chances(self, context_class: int) -> Floats:
        limits.OUTCOMES.check(math.prod(self._shape), "`beliefs.chances`")
        arms, table = np.arange(self.rows.arms), np.zeros(self._shape)
        arm, cell, chance = self.rows.entries(np.full(len(arms), context_class), arms)
        table[arm, cell] = chance
        table.flags.writeable = False
        return table


def _frozen(array: Floats) -> Floats:
    copy = array.copy()
    copy.flags.writeable = False
    return copy


class Declared:
    """The certificates and mixtures that a user's class declares.

    A mixture is scored by its chances, so a class that declared one and played otherwise would be
    called fair for rounds that were not. The arms that it plays are therefore held to them.
    """

    def __init__(self, encoder: LabelEncoder) -> None:
        self._encoder = encoder
        self._rounds: list[dict[int, float]] = []
        self._certified: list[bool] = []
        # How often an arm was played, how often it was due, and the variance of the difference;
        # for each profile, and under None for all.
        self._draws: defaultdict[tuple[int | None, int], list[float]] = defaultdict(
            lambda: [0.0, 0.0, 0.0]
        )

    def add(self, profile: int, played: int, choice: Choice) -> None:
        chances = {} if choice.mixture is None else self._chances(choice.mixture)
        if chances and played not in chances:
            raise FairbanditError(
                f"the arm {self._encoder.space.arm_name(played)} has no chance in its mixture."
            )
        self._rounds.append(chances)
        self._certified.append(bool(choice.certified))
        for arm, chance in chances.items():
            for whom in (None, profile):
                draws = self._draws[whom, arm]
                draws[0] += arm == played
                draws[1] += chance
                draws[2] += chance * (1 - chance)

    def take(self) -> Claims:
        """Those of the rounds since the last call."""
        self._check_draws()
        rounds, certified = self._rounds, self._certified
        self._rounds, self._certified = [], []
        return Claims(
            np.array(certified),
            index_array(np.cumsum([0, *map(len, rounds)])),
            index_array([arm for chances in rounds for arm in chances]),
            np.array([chance for chances in rounds for chance in chances.values()], float),
        )

    def _chances(self, mixture: Iterable[object]) -> dict[int, float]:
        chances: dict[int, float] = {}
        for pair in mixture:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise FairbanditError(f"a mixture is a list of (arm, chance), not of {pair!r:.60}.")
            arm, chance = self._encoder.arm(pair[0]), pair[1]
            if not isinstance(chance, numbers.Real) or not float(chance) >= -_ROUNDING:
                raise FairbanditError(f"a mixture has the chance {chance!r:.60}.")
            chances[arm] = chances.get(arm, 0.0) + max(0.0, float(chance))
        whole = sum(chances.values())
        if chances and abs(whole - 1) > _ROUNDING:
            raise FairbanditError(f"the chances of a mixture sum to {whole:.7g}, not to 1.")
        return {arm: chance / whole for arm, chance in chances.items() if chance}

    def _check_draws(self) -> None:
        """By Freedman's inequality."""
        space = self._encoder.space
        for (profile, arm), (played, due, variance) in self._draws.items():
            if played - due > math.sqrt(2 * variance * _LEVEL) + 2 * _LEVEL / 3:
                whom = "" if profile is None else f" for {space.profile_name(profile)}"
                raise FairbanditError(
                    f"it does not draw from the mixtures that it declares. It played "
                    f"{space.arm_name(arm)}{whom} {played:,.0f} times, where their chances add up "
                    f"to {due:,.0f}."
                )
