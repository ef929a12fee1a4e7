"""Laying out a robust policy's ledger from what the study asserts.

`kernel.layout` says what a row, a standing and a class are.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv

from fairbandit.arrays import Floats, Ints, distinct, runs, starts, total
from fairbandit.bandit.beliefs import Beliefs
from fairbandit.bandit.cells import pooled_cells
from fairbandit.bandit.grounds import Grounds
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.layout import Ledger, Scales, index_array
from fairbandit.causal.counterfactual import UNSEEN, find_twins
from fairbandit.causal.model import Space
from fairbandit.causal.population import from_counts
from fairbandit.config.policy import PolicySpec

# Shares of α. The joint ellipsoids get what is left, or halve it with the opening bounds.
_CELL_SHARE, _ROW_SHARE, _TWIN_SHARE = 0.1, 0.05, 0.15
# More twins than this cost too much time to bound, and count as one that was never seen.
_MOST_TWINS = 256
_LEAST_PRIOR = 16.0  # Rounds.


@dataclass(frozen=True)
class _Families:
    """Each user's possible twins, merged where they have the same cells and rows."""

    of: Ints  # (profiles, other groups)
    start: Ints  # by family, into:
    kind: Ints  # (twins,) or UNSEEN
    seen: Floats  # (twins,) the twin's offline rows,
    among: Floats  # and those of its whole family.
    own_among: Floats  # (profiles,) those of the profile's own family

    @property
    def size(self) -> Ints:
        return np.diff(self.start)


def build_ledger(beliefs: Beliefs, spec: PolicySpec) -> Ledger:
    """A ledger that has counted nothing. The menu has yet to fill in `option_class`."""
    grounds, space, control = beliefs.grounds, beliefs.space, beliefs.safety.control
    assert grounds is not None
    if not grounds.is_countable:
        return blank_ledger(len(space.profiles), len(space.arms))
    cells = pooled_cells(space, grounds.premises.separator, beliefs.observed)
    rows = pooled_cells(space, grounds.premises.row_features, ())
    kinds, kind = distinct(np.array([cells.user, rows.user]).T)
    is_control = np.arange(len(space.arms)) == control
    classes, arm_class = distinct(np.array([cells.arm, rows.arm, is_control]).T)
    families = _families(space, grounds, kind)
    # With one twin in each group, nothing else about a user matters.
    is_open = (families.size[families.of] > 1).any(axis=1)
    alone = np.where(is_open, 1 + np.arange(len(kind)), 0)
    standings, standing = distinct(np.column_stack([kind, alone, families.of]))

    claims = int(is_open.sum() + families.size[families.size > 1].sum())
    twin_alpha, own = spec.alpha * _TWIN_SHARE / max(1, claims), np.ones(len(standings))
    own[standing] = _least_share(grounds.profile_rows, families.own_among, twin_alpha)
    contrasts = _count_pairs(families, kind) * (len(classes) - (control is not None))
    values = int(cells.outcome.max()) + 1
    sizes = _Sizes(cells.count, rows.count * (values > 1), max(1, contrasts), claims)
    return Ledger(
        scales=_scales(beliefs, grounds, spec, sizes),
        control=-1 if control is None else int(arm_class[control]),
        standing=index_array(standing),
        arm_class=index_array(arm_class),
        option_class=index_array([]),
        outcome_value=index_array(cells.outcome),
        standings=_parts(kinds[standings[:, 0]], own),
        classes=_parts(classes),
        families=index_array(standings[:, 2:]),
        twin_start=index_array(families.start),
        twins=_parts(np.vstack([kinds, [UNSEEN, UNSEEN]])[families.kind]),
        twin_chance=1 - _least_share(families.among - families.seen, families.among, twin_alpha),
        cells=np.zeros(cells.count, layout.LEDGER_CELL),
        rows=np.zeros(rows.count),
        outcomes=np.zeros((rows.count, values)),
        held=_filled((len(standings), len(classes)), layout.HELD, far=layout.UNBOUNDED),
        terms=np.zeros(4, layout.TERM),
        ends=np.zeros((4, families.size.max())),
    )


def blank_ledger(profiles: int = 0, arms: int = 0) -> Ledger:
    """One that counts nothing and certifies nothing."""
    none, parts, empty = index_array([]), np.zeros(0, layout.PART), np.zeros((0, 0))
    return Ledger(
        scales=Scales(False, False, *[0.0] * 11),
        control=-1,
        standing=index_array(np.zeros(profiles)),
        arm_class=index_array(np.zeros(arms)),
        option_class=none,
        outcome_value=none,
        standings=parts,
        classes=parts,
        families=none.reshape(0, 0),
        twin_start=none,
        twins=parts,
        twin_chance=np.zeros(0),
        cells=np.zeros(0, layout.LEDGER_CELL),
        rows=np.zeros(0),
        outcomes=empty,
        held=_filled((1, 1), layout.HELD, far=layout.UNBOUNDED),
        terms=np.zeros(0, layout.TERM),
        ends=empty,
    )


def copy_of_ledger(ledger: Ledger) -> Ledger:
    counted = ("cells", "rows", "outcomes", "held")
    return ledger._replace(**{name: getattr(ledger, name).copy() for name in counted})


def _families(space: Space, grounds: Grounds, kind: Ints) -> _Families:
    counts, groups = grounds.profile_rows, len(space.groups)
    twins = find_twins(space, from_counts(space, counts, grounds.premises.effects))
    count = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(count))
    member_kind = np.append(kind, UNSEEN)[twins.member]
    sizes = np.bincount(distinct(np.array([family, member_kind + 1]).T)[0][:, 0])
    crowded = sizes[family] > _MOST_TWINS
    merged, which = distinct(np.array([family, np.where(crowded, 0, member_kind + 1)]).T)
    start, twin_kind = starts(merged[:, 0], count), merged[:, 1] - 1
    seen = total(which, np.append(counts, 0)[twins.member], len(merged))
    among = total(merged[:, 0], seen, count)
    # Families that are one and the same twin go by the first of them.
    key = np.where(np.diff(start) == 1, twin_kind[start[:-1]], len(kind) + np.arange(count))
    _, first, same = np.unique(key, return_index=True, return_inverse=True)
    own_first = (space.group[:, None] + np.arange(groups)) % groups
    by_group = np.take_along_axis(twins.family, own_first, axis=1)
    of = first[same][by_group[:, 1:]]
    return _Families(of, start, twin_kind, seen, among[merged[:, 0]], among[by_group[:, 0]])


def _count_pairs(families: _Families, kind: Ints) -> int:
    """Pairs of a user and a different twin. A pair and its mirror image share an ellipsoid."""
    views = distinct(np.array([np.repeat(kind, families.of.shape[1]), families.of.ravel()]).T)[0]
    view, twin = runs(families.start, views[:, 1])
    pairs = np.sort(np.array([views[view, 0], families.kind[twin]]).T + 1, axis=1)
    return len(distinct(pairs[pairs[:, 0] != pairs[:, 1]])[0])


def _least_share(seen: Floats | Ints, among: Floats, alpha: float) -> Floats:
    """Clopper and Pearson's lower limit of a chance."""
    return np.where(seen > 0, betaincinv(np.maximum(seen, 1), among - seen + 1, alpha), 0.0)


@dataclass(frozen=True)
class _Sizes:
    """How many intervals of each sort share α."""

    cells: int
    rows: int  # 0 if the separator has no mediator.
    contrasts: int
    twins: int


def _scales(beliefs: Beliefs, grounds: Grounds, spec: PolicySpec, sizes: _Sizes) -> Scales:
    lowest, highest = map(float, beliefs.range)
    varies = grounds.premises.mean_varies and spec.noise is None
    noise = 0.0 if beliefs.binary else spec.noise or grounds.noise
    adapts = beliefs.binary or (varies and grounds.noise_is_normal)
    per_cell = 2 if adapts and not beliefs.binary else 1  # Its mean, and then its variance too.
    joint_share = 1 - _CELL_SHARE - _ROW_SHARE * bool(sizes.rows) - _TWIN_SHARE * bool(sizes.twins)
    opens = spec.warm and not sizes.rows
    # Only the side on which a gap truly lies can make a certificate false; but with several twins,
    # one user may need a contrast's upper side, and another its lower.
    sides = sizes.contrasts * (2 if sizes.twins else 1)
    joint_share /= 1 + opens
    offline = float(grounds.profile_rows.sum())
    return Scales(
        binary=beliefs.binary,
        adapts=adapts,
        noise=float(noise),
        sigma=0.5 if beliefs.binary else math.hypot(noise, varies * (highest - lowest) / 2),
        # Any ρ fixed beforehand is valid. An ellipsoid is narrowest at about eight times its ρ.
        cell_prior=max(_LEAST_PRIOR, offline / sizes.cells / 8),
        row_prior=max(_LEAST_PRIOR, offline / max(1, sizes.rows) / 8),
        cell_level=math.log(sizes.cells * per_cell / (spec.alpha * _CELL_SHARE)),
        row_level=math.log(sizes.contrasts / (spec.alpha * _ROW_SHARE)),
        joint_level=math.log(sizes.contrasts / (spec.alpha * joint_share)),
        opening_level=opens * math.log(sides / (spec.alpha * joint_share)),
        alpha_c=spec.alpha_c,
        lowest=lowest,
        highest=highest,
    )


def _parts(cell_and_row: Ints, own: Floats | float = 1.0) -> layout.Records:
    cell, row = cell_and_row.T[:2]
    return _filled(len(cell), layout.PART, cell=cell, row=row, own=own)


def _filled(shape: Any, dtype: np.dtype[Any], **fields: Any) -> layout.Records:
    records = np.zeros(shape, dtype)
    for name, values in fields.items():
        records[name] = values
    return records
