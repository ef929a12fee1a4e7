"""Between the labels that people use and the codes that policies use."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fairbandit.arrays import Bools, Ints
from fairbandit.causal.model import Space, describe
from fairbandit.errors import FairbanditError, listing, suggest

Labelled = Mapping[str, object]


class Codebook:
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
