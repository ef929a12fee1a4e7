"""Laying out P(w | x, a) and the counterfactual gaps for the compiled loop.

All that repeats is stored once; `kernel.layout` says what a context class, an option, a tile and a
view are. Each gap is a contrast Σ q_w μ_w, with q_w = P(w | twin, a) − P(w | x, a). What the user
and the twin share cancels in q, which is why a guard can certify some arms before any data.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, runs, starts, total
from fairbandit.bandit.beliefs import Beliefs, Pooling
from fairbandit.bandit.kernel.layout import (
    LANES,
    CellDistributions,
    Contrasts,
    aligned_zeros,
    index_array,
)
from fairbandit.causal.counterfactual import UNSEEN

Hashes = NDArray[np.uint64]


def scrambled(values: Ints | Hashes) -> Hashes:
    """A 64-bit hash of each integer (the SplitMix finaliser), so that sums of hashes name sets."""
    mixed: Hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(multiplier)
    return mixed ^ (mixed >> np.uint64(31))


class CellChances:
    """P(w | x, a) by context class and arm."""

    def __init__(self, pooling: Pooling) -> None:
        self.cells, self.law = pooling.cells, pooling.law
        # With an allowed mediator, twins have further rows, which repeat the profiles' cells.
        user_cell = np.resize(self.cells.user, len(self.law.user_row))
        context_classes, self.context_class = distinct(np.array([user_cell, self.law.user_row]).T)
        self._user_cell, self._user_row = context_classes.T
        self.context_classes, self.arms = len(context_classes), len(self.cells.arm)

    def entries(self, context_class: Ints, arm: Ints) -> tuple[Ints, Ints, Floats]:
        """The rows of these (context class, arm) pairs: each entry's pair, cell and chance."""
        pair, entry = runs(self.law.start, self._user_row[context_class] + self.law.arm_row[arm])
        base = self._user_cell[context_class] + self.cells.arm[arm]
        return pair, base[pair] + self.law.value[entry], self.law.chance[entry]

    @cached_property
    def signature(self) -> Hashes:
        """(context classes, arms) equal where two rows are, up to rounding."""
        entry = scrambled(
            scrambled(self.law.value) + np.rint(self.law.chance * 1e14).astype(np.uint64)
        )
        row = np.add.reduceat(entry, self.law.start[:-1])[
            self._user_row[:, None] + self.law.arm_row
        ]
        return scrambled(row + scrambled(self._user_cell[:, None] + self.cells.arm))


@dataclass(frozen=True)
class Options:
    """For each context class, the arms with equal signatures, in the order of their first arms."""

    context_class: Ints  # (options,)
    arm: Ints  # (options,) the first arm
    start: Ints  # by context class
    arm_start: Ints  # by option, into:
    arms: Ints


def group_arms(signature: Hashes) -> Options:
    """Group each context class's arms by their `signature`, which is (context classes, arms)."""
    context_classes, arms = signature.shape
    order = np.argsort(signature, axis=1, kind="stable")
    ranked = np.take_along_axis(signature, order, axis=1)
    opens = np.ones(signature.shape, bool)
    opens[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    leader = np.empty(signature.shape, np.int64)
    np.put_along_axis(
        leader, order, order[opens][np.cumsum(opens) - 1].reshape(context_classes, arms), axis=1
    )
    leaders, option = distinct(
        np.array([np.repeat(np.arange(context_classes), arms), leader.ravel()]).T
    )
    members = np.argsort(option, kind="stable") % arms
    return Options(
        leaders[:, 0],
        leaders[:, 1],
        starts(leaders[:, 0], context_classes),
        starts(option, len(leaders)),
        members,
    )


def build_distributions(rows: CellChances, options: Options) -> CellDistributions:
    """Lay out each option's P(w | x, a) in tiles."""
    option, cell, chance = rows.entries(options.context_class, options.arm)
    context_class = options.context_class[option]
    reach, reached = distinct(np.array([context_class, cell]).T)
    reach_start = starts(reach[:, 0], rows.context_classes)
    tile_first = np.concatenate([[0], np.cumsum(-(-np.diff(options.start) // LANES))])
    tile, lane = np.divmod(option - options.start[context_class], LANES)
    tile_entries, entry = distinct(
        np.array([tile_first[context_class] + tile, reached - reach_start[context_class]]).T
    )
    limits.OUTCOMES.check(len(tile_entries) * LANES, "the policy")
    tile_chance = aligned_zeros(len(tile_entries) * LANES)
    tile_chance[entry * LANES + lane] = chance
    return CellDistributions(
        user_cell=index_array(rows.cells.user),
        arm_cell=index_array(rows.cells.arm),
        outcome_cell=index_array(rows.cells.outcome),
        context_class=index_array(rows.context_class),
        option_start=index_array(options.start),
        arm_start=index_array(options.arm_start),
        arms=index_array(options.arms),
        reach_start=index_array(reach_start),
        reach=index_array(reach[:, 1]),
        tile_first=index_array(tile_first),
        tile_start=index_array(starts(tile_entries[:, 0], tile_first[-1])),
        tile_cell=index_array(tile_entries[:, 1]),
        tile_chance=tile_chance,
    )


def build_contrasts(rows: CellChances, beliefs: Beliefs) -> tuple[Options, Contrasts, int]:
    """The options that a guard can tell apart, their contrasts, and the number of supports."""
    view, view_class, entry_view, entry_twin, entry_chance = _views(rows, beliefs)
    pairs, entry_pair = distinct(np.array([view_class[entry_view], entry_twin]).T)
    options = group_arms(_signature(rows, beliefs, pairs))
    per_pair = np.diff(options.start)[pairs[:, 0]]
    limits.OUTCOMES.check(int(per_pair.sum() * np.diff(rows.law.start).mean()) * 2, "the guard")
    pair, option = runs(options.start, pairs[:, 0])
    context_class, twin, arm = pairs[pair, 0], pairs[pair, 1], options.arm[option]
    control = beliefs.safety.control
    weights = _matrix(rows, twin, arm, control) - _matrix(rows, context_class, arm, control)
    if control is not None:
        arm = np.full(len(arm), control)
        weights = weights - (
            _matrix(rows, twin, arm, control) - _matrix(rows, context_class, arm, control)
        )
    weights.data[abs(weights.data) < 1e-14] = 0
    weights.eliminate_zeros()

    declared = beliefs.safety.bound[options.arm]
    widest = np.zeros(len(declared))
    # Σ q = 0, so the range alone bounds a contrast by Σ|q| / 2 times the range's length.
    np.maximum.at(
        widest, option, abs(weights).sum(axis=1) / 2 * (beliefs.range[1] - beliefs.range[0])
    )
    contrasts = Contrasts(
        views=index_array(view),
        own=beliefs.twins.own,
        twin_start=index_array(starts(entry_view, len(view_class))),
        twin_chance=entry_chance,
        twin_contrast=index_array(starts(pair, len(pairs))[entry_pair]),
        term_start=index_array(weights.indptr),
        term_cell=index_array(weights.indices),
        term_weight=weights.data,
        declared=declared,
        prior=np.minimum(widest, declared),
    )
    return options, contrasts, _count_supports(weights, rows.cells.count)


def robust_contrasts(
    rows: CellChances, beliefs: Beliefs, arm_class: Ints
) -> tuple[Options, Contrasts]:
    """Group the arms into options, each within one of a robust guard's arm classes."""
    bound = beliefs.safety.bound
    alike = distinct(np.array([arm_class, np.unique(bound, return_inverse=True)[1]]).T)[1]
    options = group_arms(scrambled(rows.signature + scrambled(alike)))
    return options, no_contrasts()._replace(declared=bound[options.arm], prior=bound[options.arm])


def no_contrasts() -> Contrasts:
    """Return the empty contrasts of a policy that needs none."""
    none, empty = index_array([]), np.zeros(0)
    return Contrasts(none.reshape(0, 0), empty, none, empty, none, none, none, empty, empty, empty)


def _views(rows: CellChances, beliefs: Beliefs) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """Each profile's views and each view's context class; then its twins, merged by theirs.

    The class after the last stands for unseen twins.
    """
    twins, groups = beliefs.twins, len(beliefs.space.groups)
    family, _ = runs(twins.start, np.arange(len(twins.start) - 1))
    twin_class = np.where(
        twins.member == UNSEEN, rows.context_classes, rows.context_class[twins.member]
    )
    merged, which = distinct(np.array([family, twin_class]).T)
    others = (beliefs.space.group[:, None] + np.arange(1, groups)) % groups
    families = np.take_along_axis(twins.family, others, axis=1)
    own_class = np.repeat(rows.context_class[: len(families)], groups - 1)
    views, view = distinct(np.array([own_class, families.ravel()]).T)
    merged_start = starts(merged[:, 0], len(twins.start) - 1)
    limits.OUTCOMES.check(int(np.diff(merged_start)[views[:, 1]].sum()) * rows.arms, "the guard")
    entry_view, entry = runs(merged_start, views[:, 1])
    chance = total(which, twins.chance, len(merged))[entry]
    return view.reshape(families.shape), views[:, 0], entry_view, merged[entry, 1], chance


def _signature(rows: CellChances, beliefs: Beliefs, pairs: Ints) -> Hashes:
    """Arms are alike for a guard if they are for the user, for every twin, and as declared."""
    safety = beliefs.safety
    declared = 2 * np.unique(safety.bound, return_inverse=True)[1] + (
        np.arange(rows.arms) == safety.control
    )
    signature = scrambled(rows.signature + scrambled(declared))
    context_class, twin = pairs[pairs[:, 1] < rows.context_classes].T
    np.add.at(signature, context_class, scrambled(rows.signature[twin] + scrambled(twin)[:, None]))
    return signature


def _matrix(rows: CellChances, context_class: Ints, arm: Ints, control: int | None) -> csr_array:
    """(pairs, cells + 2) P(w | class, arm). An unseen twin is in one of the two extra cells."""
    seen, unseen = (
        np.flatnonzero(context_class < rows.context_classes),
        np.flatnonzero(context_class == rows.context_classes),
    )
    pair, cell, chance = rows.entries(context_class[seen], arm[seen])
    extra = rows.cells.count + (arm[unseen] == control)
    positions = np.concatenate([seen[pair], unseen]), np.concatenate([cell, extra])
    return csr_array(
        (np.concatenate([chance, np.ones(len(unseen))]), positions),
        (len(context_class), rows.cells.count + 2),
    )


def _count_supports(weights: csr_array, cells: int) -> int:
    """How many different sets of cells the contrasts span: the union of a joint bound."""
    running = np.concatenate(
        [np.zeros(1, np.uint64), np.cumsum(scrambled(weights.indices) * (weights.indices < cells))]
    )
    return max(1, int(np.count_nonzero(np.unique(np.diff(running[weights.indptr])))))
