"""How promising each option looks, and the choice of the best."""

import numpy as np

from fairbandit.arrays import Floats
from fairbandit.bandit.kernel import lanes
from fairbandit.bandit.kernel.jit import inner, signed
from fairbandit.bandit.kernel.layout import LANES, Menu, PolicyState

_PADDING = np.nan  # Fills a tile past the last option. Unlike -inf, it reaches no floor.
_TIE = 1e-12  # Indices that differ only by rounding are tied.


@inner
def upper_confidence_bounds(policy: PolicyState, kind: int, factor: float) -> None:
    """Eq. 6: UCB_w, for each cell within reach."""
    menu, first = policy.menu, policy.menu.reach_start[kind]
    for i in range(menu.reach_start[kind + 1] - first):
        cell = policy.cells[menu.reach[first + i]]
        policy.scratch.cell_index[i] = cell.centre + policy.settings.alpha_r * factor * cell.above


@inner
def posterior_draws(policy: PolicyState, rng: np.random.Generator, kind: int) -> None:
    """Thompson sampling: one draw for each cell within reach."""
    menu, settings, first = policy.menu, policy.settings, policy.menu.reach_start[kind]
    for i in range(menu.reach_start[kind + 1] - first):
        cell = policy.cells[menu.reach[first + i]]
        if settings.binary:
            draw = rng.beta(1 + cell.total, 1 + cell.count - cell.total)
        elif cell.count == 0:
            draw = settings.highest
        else:
            draw = cell.mean + settings.alpha_r * cell.spread * rng.standard_normal()
        policy.scratch.cell_index[i] = draw


@inner
def average_over_cells(menu: Menu, kind: int, value: Floats, out: Floats) -> None:
    """Eq. 5: Σ_z value_w P(z | x, a), for each option."""
    first = menu.tile_first[kind]
    for i in range(menu.tile_first[kind + 1] - first):
        total = lanes.spread(0.0)
        for entry in range(menu.tile_start[first + i], menu.tile_start[first + i + 1]):
            chances = lanes.load(menu.tile_chance, signed(entry) * LANES)
            total = lanes.plus_product(total, chances, lanes.spread(value[menu.tile_cell[entry]]))
        lanes.store(out, signed(i) * LANES, total)


@inner
def option_count(menu: Menu, kind: int) -> int:
    return int(signed(menu.option_start[kind + 1] - menu.option_start[kind]))


@inner
def tie_floor(best: float) -> float:
    return best - _TIE * max(1.0, abs(best))


@inner
def best_arm(menu: Menu, kind: int, score: Floats, coin: float) -> tuple[int, int]:
    """Eq. 4: an option with the highest score, and one of its arms. Ties fall at random."""
    count = option_count(menu, kind)
    floor = tie_floor(highest(score, count))
    tied, top = how_many_reach(score, count, floor)
    if tied != 1:
        return _among_ties(menu, kind, score, floor, coin)
    return top, any_arm(menu, kind, top, coin)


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
def any_arm(menu: Menu, kind: int, option: int, coin: float) -> int:
    first = menu.arm_start[menu.option_start[kind] + option]
    return int(signed(menu.arms[first + np.uint32(coin * _arm_count(menu, kind, option))]))


@inner
def _among_ties(menu: Menu, kind: int, score: Floats, floor: float, coin: float) -> tuple[int, int]:
    tied = 0
    for option in range(option_count(menu, kind)):
        tied += _arm_count(menu, kind, option) if score[option] >= floor else 0
    place = int(coin * tied)
    for option in range(option_count(menu, kind)):
        if score[option] >= floor:
            arms = _arm_count(menu, kind, option)
            if place < arms:
                return option, any_arm(menu, kind, option, (place + 0.5) / arms)
            place -= arms
    return 0, any_arm(menu, kind, 0, coin)  # Only if no score is a number.


@inner
def _arm_count(menu: Menu, kind: int, option: int) -> int:
    at = menu.option_start[kind] + option
    return int(signed(menu.arm_start[at + 1] - menu.arm_start[at]))
