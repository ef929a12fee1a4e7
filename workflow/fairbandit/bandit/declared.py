"""The certificates and mixtures that a user's class declares.

A mixture is scored by its chances, so a class that declared one and played otherwise would be
called fair for rounds that were not. The arms that it plays are therefore held to them.
"""

import math
import numbers
from collections import defaultdict
from typing import Any

import numpy as np

from fairbandit.bandit.choice import Choice
from fairbandit.bandit.kernel.layout import index_array
from fairbandit.bandit.kernel.rounds import Claims
from fairbandit.bandit.labels import Codebook
from fairbandit.errors import FairbanditError

_ROUNDING = 1e-6
_LEVEL = 30.0  # Each check refuses an honest class with a chance under exp(-30).


class Declared:
    def __init__(self, book: Codebook) -> None:
        self._book = book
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
                f"the arm {self._book.space.arm_name(played)} has no chance in its mixture."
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

    def _chances(self, mixture: Any) -> dict[int, float]:
        chances: dict[int, float] = {}
        for pair in mixture:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise FairbanditError(f"a mixture is a list of (arm, chance), not of {pair!r:.60}.")
            arm, chance = self._book.arm(pair[0]), pair[1]
            if not isinstance(chance, numbers.Real) or not float(chance) >= -_ROUNDING:
                raise FairbanditError(f"a mixture has the chance {chance!r:.60}.")
            chances[arm] = chances.get(arm, 0.0) + max(0.0, float(chance))
        whole = sum(chances.values())
        if chances and abs(whole - 1) > _ROUNDING:
            raise FairbanditError(f"the chances of a mixture sum to {whole:.7g}, not to 1.")
        return {arm: chance / whole for arm, chance in chances.items() if chance}

    def _check_draws(self) -> None:
        """By Freedman's inequality."""
        space = self._book.space
        for (profile, arm), (played, due, variance) in self._draws.items():
            if played - due > math.sqrt(2 * variance * _LEVEL) + 2 * _LEVEL / 3:
                whom = "" if profile is None else f" for {space.profile_name(profile)}"
                raise FairbanditError(
                    f"it does not draw from the mixtures that it declares. It played "
                    f"{space.arm_name(arm)}{whom} {played:,.0f} times, where their chances add up "
                    f"to {due:,.0f}."
                )
