"""Laying out each counterfactual gap as Σ q_w μ_w, with q_w = P(w | twin, a) − P(w | x, a).

What the two worlds share cancels in q, which is why a guard can certify some arms before any data.
`kernel.layout` says what a kind, an option and a view are.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fairbandit import limits
from fairbandit.arrays import Ints, distinct, runs, starts, total
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.kernel.layout import Contrasts, index_array
from fairbandit.bandit.menu import CellChances, Hashes, Options, group_arms, scrambled
from fairbandit.causal.counterfactual import UNSEEN


def build_contrasts(rows: CellChances, beliefs: Beliefs) -> tuple[Options, Contrasts, int]:
    """The options that a guard can tell apart, their contrasts, and the number of supports."""
    view, view_kind, entry_view, entry_twin, entry_chance = _views(rows, beliefs)
    pairs, entry_pair = distinct(np.array([view_kind[entry_view], entry_twin]).T)
    options = group_arms(_signature(rows, beliefs, pairs))
    per_pair = np.diff(options.start)[pairs[:, 0]]
    limits.OUTCOMES.check(int(per_pair.sum() * np.diff(rows.law.start).mean()) * 2, "the guard")
    pair, option = runs(options.start, pairs[:, 0])
    kind, twin, arm = pairs[pair, 0], pairs[pair, 1], options.arm[option]
    control = beliefs.safety.control
    weights = _matrix(rows, twin, arm, control) - _matrix(rows, kind, arm, control)
    if control is not None:
        arm = np.full(len(arm), control)
        weights = weights - (_matrix(rows, twin, arm, control) - _matrix(rows, kind, arm, control))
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
        twin_start=index_array(starts(entry_view, len(view_kind))),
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
    """Options whose arms are of one class of the ledger, which holds the certificates."""
    bound = beliefs.safety.bound
    alike = distinct(np.array([arm_class, np.unique(bound, return_inverse=True)[1]]).T)[1]
    options = group_arms(scrambled(rows.signature + scrambled(alike)))
    return options, no_contrasts()._replace(declared=bound[options.arm], prior=bound[options.arm])


def no_contrasts() -> Contrasts:
    none, empty = index_array([]), np.zeros(0)
    return Contrasts(none.reshape(0, 0), empty, none, empty, none, none, none, empty, empty, empty)


def _views(rows: CellChances, beliefs: Beliefs) -> tuple[Ints, Ints, Ints, Ints, Any]:
    """Each profile's views and each view's kind; then each view's twins, merged by their kind.

    The kind after the last stands for unseen twins.
    """
    twins, groups = beliefs.twins, len(beliefs.space.groups)
    family, _ = runs(twins.start, np.arange(len(twins.start) - 1))
    twin_kind = np.where(twins.member == UNSEEN, rows.kinds, rows.kind[twins.member])
    merged, which = distinct(np.array([family, twin_kind]).T)
    others = (beliefs.space.group[:, None] + np.arange(1, groups)) % groups
    families = np.take_along_axis(twins.family, others, axis=1)
    views, view = distinct(np.array([np.repeat(rows.kind, groups - 1), families.ravel()]).T)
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
    kind, twin = pairs[pairs[:, 1] < rows.kinds].T
    np.add.at(signature, kind, scrambled(rows.signature[twin] + scrambled(twin)[:, None]))
    return signature


def _matrix(rows: CellChances, kind: Ints, arm: Ints, control: int | None) -> Any:
    """(pairs, cells + 2) P(w | kind, arm). An unseen twin is in one of the two extra cells."""
    seen, unseen = np.flatnonzero(kind < rows.kinds), np.flatnonzero(kind == rows.kinds)
    pair, cell, chance = rows.entries(kind[seen], arm[seen])
    extra = rows.cells.count + (arm[unseen] == control)
    positions = np.concatenate([seen[pair], unseen]), np.concatenate([cell, extra])
    return csr_array(
        (np.concatenate([chance, np.ones(len(unseen))]), positions),
        (len(kind), rows.cells.count + 2),
    )


def _count_supports(weights: Any, cells: int) -> int:
    """How many different sets of cells the contrasts span: the union of a joint bound."""
    running = np.concatenate(
        [np.zeros(1, np.uint64), np.cumsum(scrambled(weights.indices) * (weights.indices < cells))]
    )
    return max(1, int(np.count_nonzero(np.unique(np.diff(running[weights.indptr])))))
