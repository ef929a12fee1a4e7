"""Choosing among a user's options: averages over cells, the best one, ties, and arms on offer."""

from typing import NamedTuple

import numpy as np

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import inner, signed
from fairbandit.bandit.kernel.layout import FORBIDDEN, LANES, CellDistributions, PolicyState

_PADDING = np.nan  # Fills a tile past the last option. Unlike -inf, it reaches no floor.
_TIE = 1e-12  # Indices that differ only by rounding are tied.


@inner
def average_over_cells(
    distributions: CellDistributions, context_class: int, value: Floats, out: Floats
) -> None:
    """Eq. 5: Σ_z value_w P(z | x, a), for each option."""
    first = distributions.tile_first[context_class]
    for i in range(distributions.tile_first[context_class + 1] - first):
        total = lanes.spread(0.0)
        for entry in range(
            distributions.tile_start[first + i], distributions.tile_start[first + i + 1]
        ):
            chances = lanes.load(distributions.tile_chance, signed(entry) * LANES)
            total = lanes.plus_product(
                total, chances, lanes.spread(value[distributions.tile_cell[entry]])
            )
        lanes.store(out, signed(i) * LANES, total)


@inner
def option_count(distributions: CellDistributions, context_class: int) -> int:
    return int(
        signed(
            distributions.option_start[context_class + 1]
            - distributions.option_start[context_class]
        )
    )


@inner
def tie_floor(best: float) -> float:
    """Return the least score that ties with `best`."""
    return best - _TIE * max(1.0, abs(best))


@inner
def best_arm(
    distributions: CellDistributions, context_class: int, score: Floats, coin: float
) -> tuple[int, int]:
    """Eq. 4: an option with the highest score, and one of its arms. Ties fall at random."""
    count = option_count(distributions, context_class)
    floor = tie_floor(highest(score, count))
    tied, top = how_many_reach(score, count, floor)
    if tied != 1:
        return _among_ties(distributions, context_class, score, floor, coin)
    return top, any_arm(distributions, context_class, top, coin)


@inner
def highest(score: Floats, count: int) -> float:
    """The largest of the first `count` scores."""
    best = lanes.spread(-np.inf)
    for at in range(0, count, LANES):
        best = lanes.maximum(best, lanes.leading(lanes.load(score, at), count - at, best))
    return float(lanes.largest(best))


@inner
def how_many_reach(score: Floats, count: int, floor: float) -> tuple[int, int]:
    """How many of the first `count` scores are at least `floor`, and one of them."""
    many = one = 0
    for at in range(0, count, LANES):
        tile = lanes.leading(lanes.load(score, at), count - at, lanes.spread(_PADDING))
        bits = lanes.at_least(tile, lanes.spread(floor))
        many += lanes.count_bits(bits)
        one = max(one, (at + lanes.lowest_bit(bits)) * (bits != 0))
    return many, one


@inner
def any_arm(distributions: CellDistributions, context_class: int, option: int, coin: float) -> int:
    """Return the arm of an option that a uniform `coin` picks."""
    first = distributions.arm_start[distributions.option_start[context_class] + option]
    return int(
        signed(
            distributions.arms[
                first + np.uint32(coin * _arm_count(distributions, context_class, option))
            ]
        )
    )


@inner
def _among_ties(
    distributions: CellDistributions, context_class: int, score: Floats, floor: float, coin: float
) -> tuple[int, int]:
    tied = 0
    for option in range(option_count(distributions, context_class)):
        tied += _arm_count(distributions, context_class, option) if score[option] >= floor else 0
    place = int(coin * tied)
    for option in range(option_count(distributions, context_class)):
        if score[option] >= floor:
            arms = _arm_count(distributions, context_class, option)
            if place < arms:
                return option, any_arm(distributions, context_class, option, (place + 0.5) / arms)
            place -= arms
    return 0, any_arm(distributions, context_class, 0, coin)  # Only if no score is a number.


@inner
def _arm_count(distributions: CellDistributions, context_class: int, option: int) -> int:
    at = distributions.option_start[context_class] + option
    return int(signed(distributions.arm_start[at + 1] - distributions.arm_start[at]))


@inner
def withhold(policy: PolicyState, context_class: int) -> None:
    """Forbid the options that have no arm in `scratch.available`."""
    distributions, first = policy.distributions, policy.distributions.option_start[context_class]
    for option in range(option_count(distributions, context_class)):
        on_offer = False
        for at in range(
            distributions.arm_start[first + option], distributions.arm_start[first + option + 1]
        ):
            on_offer |= policy.scratch.available[distributions.arms[at]]
        if not on_offer:
            policy.scratch.option_index[option] = FORBIDDEN


def stand_in(
    distributions: CellDistributions,
    rng: np.random.Generator,
    profile: int,
    arm: int,
    available: Bools,
) -> int:
    """A random arm on offer from the same option as `arm`, so with its index and certificate."""
    context_class = distributions.context_class[profile]
    starts = distributions.arm_start[
        distributions.option_start[context_class] : distributions.option_start[context_class + 1]
        + 1
    ]
    position = starts[0] + np.flatnonzero(distributions.arms[starts[0] : starts[-1]] == arm)[0]
    option = np.searchsorted(starts, position, side="right") - 1
    alike = distributions.arms[starts[option] : starts[option + 1]]
    return int(rng.choice(alike[available[alike]]))


class Decision(NamedTuple):
    """What a policy chose in one round."""

    arm: int  # The arm to play.
    other: int  # The mixture's arm that was not drawn,
    other_share: float  # and the chance that it had.
    fallback: bool


@inner
def only(arm: int, fallback: bool) -> Decision:
    """Return the decision for one arm, with no mixture."""
    return Decision(arm, arm, 0.0, fallback)
