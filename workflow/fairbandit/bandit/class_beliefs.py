"""The `beliefs` that a user's class is handed: a built-in policy's, by labels and read-only."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats
from fairbandit.bandit.beliefs import Beliefs, Pooling
from fairbandit.bandit.labels import Codebook, Labelled
from fairbandit.bandit.menu import CellChances
from fairbandit.causal.counterfactual import UNSEEN
from fairbandit.config.policy import PolicySpec

_KEPT = 2**23  # Chances, over all the tables that are kept for the next user of the same kind.


class Twin(Mapping[str, str]):
    """Who a user might have been in another group. It serves wherever a user does.

    `most` is the largest chance that the user would have been this twin. A twin that the data never
    showed is not `seen`, and has no label but that of its `group`.
    """

    def __init__(self, labels: dict[str, str], group: str, most: float, seen: bool) -> None:
        self._labels, self.group, self.most, self.seen = labels, group, most, seen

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
    """`docs/bench.md` describes each name. Arms are in the order of the class's `arms`."""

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
        return lookup.chances(int(lookup.rows.kind[lookup.book.profile(user)]))

    def cell(self, user: Labelled, arm: Labelled, mediators: Labelled | None = None) -> int:
        """The cell in which a round's reward is pooled."""
        book, rows = self._lookup.book, self._lookup.rows
        outcome = book.outcome(mediators or {}, rows.law.names)
        cells = rows.cells
        return int(
            cells.user[book.profile(user)] + cells.arm[book.arm(arm)] + cells.outcome[outcome]
        )

    def twins(self, user: Labelled) -> list[Twin]:
        """The user's twins in every other group, as far as they have any chance."""
        space, twins = self._lookup.book.space, self._lookup.twins
        profile, found = self._lookup.book.profile(user), []
        for code, (group, family) in enumerate(
            zip(space.groups, twins.family[profile], strict=True)
        ):
            for entry in range(twins.start[family], twins.start[family + 1]):
                member, chance, own = twins.member[entry], twins.chance[entry], twins.own[profile]
                if code != space.group[profile] and chance > 0:
                    seen = bool(member != UNSEEN)
                    labels = (
                        space.profile_labels(member) if seen else {space.roles.sensitive: group}
                    )
                    found.append(Twin(labels, group, float(chance / max(own, chance)), seen))
        return found


class _Lookup:
    def __init__(self, beliefs: Beliefs, pooling: Pooling) -> None:
        self.book, self.twins = Codebook(beliefs.space, beliefs.observed), beliefs.twins
        self.rows = CellChances(pooling)
        self._shape = self.rows.arms, pooling.cells.count
        self.chances = lru_cache(max(1, _KEPT // math.prod(self._shape)))(self._chances)

    def _chances(self, kind: int) -> Floats:
        limits.OUTCOMES.check(math.prod(self._shape), "`beliefs.chances`")
        arms, table = np.arange(self.rows.arms), np.zeros(self._shape)
        arm, cell, chance = self.rows.entries(np.full(len(arms), kind), arms)
        table[arm, cell] = chance
        table.flags.writeable = False
        return table


def _frozen(array: Floats) -> Floats:
    copy = array.copy()
    copy.flags.writeable = False
    return copy
