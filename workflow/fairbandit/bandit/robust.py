"""Setting up a robust guard: its sufficient statistics, its shares of α, and its first bounds.

`kernel.guards.robust` has the bounds that hold at all times, and `kernel.layout` says what a row,
a profile class and an arm class are.

The offline sample's size is fixed, so its *fixed-sample bounds* need not pay for holding at all
times. For each cell they give a rate θ and an end U with E exp(θ (μ − U)) ≤ 1, and likewise a lower
end. Cells are independent, and that also holds for any smaller θ. So by Markov's inequality, but
for a chance δ, a sum of their means is at most the sum of their ends plus ln(1 / δ) over the least
of their rates.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv

from fairbandit.arrays import Floats, Ints, distinct, ratio, runs, starts, total
from fairbandit.bandit.assumptions import GuardAssumptions
from fairbandit.bandit.beliefs import Beliefs, pooled_cells
from fairbandit.bandit.kernel import layout
from fairbandit.bandit.kernel.guards.robust import renew_all
from fairbandit.bandit.kernel.layout import Index, Scales, SufficientStatistics, index_array
from fairbandit.causal.counterfactual import UNSEEN, find_twins
from fairbandit.causal.model import Space, from_counts
from fairbandit.config.policy import PolicySpec

# Shares of α. The joint ellipsoids get what is left, or halve it with the fixed-sample bounds.
_CELL_SHARE, _ROW_SHARE, _TWIN_SHARE = 0.1, 0.05, 0.15
# More twins than this cost too much time to bound, and count as one that was never seen.
_MOST_TWINS = 256
_LEAST_PRIOR = 16.0  # Rounds.
# Rewards are clipped this many σ outside the range, which moves a mean by at most _BIAS σ.
_CLIP = 2.0
_BIAS = math.exp(-(_CLIP**2) / 2) / math.sqrt(2 * math.pi) - _CLIP * math.erfc(_CLIP / 2**0.5) / 2
_BOLDEST = 0.95  # The largest share of its capital that one bet may lose.


@dataclass(frozen=True)
class _Families:
    """Each user's possible twins, merged where they have the same cells and rows."""

    of: Ints  # (profiles, other groups)
    start: Ints  # by family, into:
    context_class: Ints  # (twins,) or UNSEEN
    seen: Floats  # (twins,) the twin's offline rows,
    among: Floats  # and those of its whole family.
    own_among: Floats  # (profiles,) those of the profile's own family

    @property
    def size(self) -> Ints:
        return np.diff(self.start)


def build_statistics(beliefs: Beliefs, spec: PolicySpec) -> SufficientStatistics:
    """Lay out statistics that have counted nothing. The caller fills in `option_class`."""
    assumptions, space, control = beliefs.assumptions, beliefs.space, beliefs.safety.control
    assert assumptions is not None
    if not assumptions.is_countable:
        return blank_statistics(len(space.profiles), len(space.arms))
    cells = pooled_cells(space, assumptions.structure.separator, beliefs.observed)
    rows = pooled_cells(space, assumptions.structure.row_features, ())
    context_classes, context_class = distinct(np.array([cells.user, rows.user]).T)
    is_control = np.arange(len(space.arms)) == control
    arm_classes, arm_class = distinct(np.array([cells.arm, rows.arm, is_control]).T)
    families = _families(space, assumptions, context_class)
    # With one twin in each group, nothing else about a user matters.
    is_open = (families.size[families.of] > 1).any(axis=1)
    alone = np.where(is_open, 1 + np.arange(len(context_class)), 0)
    profile_classes, profile_class = distinct(np.column_stack([context_class, alone, families.of]))

    claims = int(is_open.sum() + families.size[families.size > 1].sum())
    twin_alpha, own = spec.alpha * _TWIN_SHARE / max(1, claims), np.ones(len(profile_classes))
    own[profile_class] = _least_share(assumptions.profile_rows, families.own_among, twin_alpha)
    own *= not assumptions.structure.effects_feed_allowed  # At 0, the worst twin takes all weight.
    contrasts = _count_pairs(families, context_class) * (len(arm_classes) - (control is not None))
    values = int(cells.outcome.max()) + 1
    sizes = _Sizes(cells.count, rows.count * (values > 1), max(1, contrasts), claims)
    return SufficientStatistics(
        scales=_scales(beliefs, assumptions, spec, sizes),
        control=-1 if control is None else int(arm_class[control]),
        profile_class=index_array(profile_class),
        arm_class=index_array(arm_class),
        option_class=index_array([]),
        outcome_value=index_array(cells.outcome),
        profile_classes=_parts(context_classes[profile_classes[:, 0]], own),
        arm_classes=_parts(arm_classes),
        families=index_array(profile_classes[:, 2:]),
        twin_start=index_array(families.start),
        twins=_parts(np.vstack([context_classes, [UNSEEN, UNSEEN]])[families.context_class]),
        twin_chance=1 - _least_share(families.among - families.seen, families.among, twin_alpha),
        cells=np.zeros(cells.count, layout.ROBUST_CELL),
        rows=np.zeros(rows.count),
        outcomes=np.zeros((rows.count, values)),
        certificates=_filled(
            (len(profile_classes), len(arm_classes)), layout.CERTIFICATE, upper=layout.UNBOUNDED
        ),
        terms=np.zeros(4, layout.TERM),
        ends=np.zeros((4, families.size.max())),
    )


def blank_statistics(profiles: int = 0, arms: int = 0) -> SufficientStatistics:
    """Return statistics that count nothing and certify nothing."""
    none, parts, empty = index_array([]), np.zeros(0, layout.PART), np.zeros((0, 0))
    return SufficientStatistics(
        scales=Scales(False, False, *[0.0] * 11),
        control=-1,
        profile_class=index_array(np.zeros(profiles)),
        arm_class=index_array(np.zeros(arms)),
        option_class=none,
        outcome_value=none,
        profile_classes=parts,
        arm_classes=parts,
        families=none.reshape(0, 0),
        twin_start=none,
        twins=parts,
        twin_chance=np.zeros(0),
        cells=np.zeros(0, layout.ROBUST_CELL),
        rows=np.zeros(0),
        outcomes=empty,
        certificates=_filled((1, 1), layout.CERTIFICATE, upper=layout.UNBOUNDED),
        terms=np.zeros(0, layout.TERM),
        ends=empty,
    )


def copy_of_statistics(statistics: SufficientStatistics) -> SufficientStatistics:
    """Copy the arrays that change, and share the rest."""
    counted = ("cells", "rows", "outcomes", "certificates")
    return statistics._replace(**{name: getattr(statistics, name).copy() for name in counted})


def _families(space: Space, assumptions: GuardAssumptions, context_class: Ints) -> _Families:
    counts, groups = assumptions.profile_rows, len(space.groups)
    twins = find_twins(space, from_counts(space, counts, assumptions.structure.effects))
    count = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(count))
    member_class = np.append(context_class, UNSEEN)[twins.member]
    sizes = np.bincount(distinct(np.array([family, member_class + 1]).T)[0][:, 0])
    crowded = sizes[family] > _MOST_TWINS
    merged, which = distinct(np.array([family, np.where(crowded, 0, member_class + 1)]).T)
    start, twin_class = starts(merged[:, 0], count), merged[:, 1] - 1
    seen = total(which, np.append(counts, 0)[twins.member], len(merged))
    among = total(merged[:, 0], seen, count)
    # Families that are one and the same twin go by the first of them.
    key = np.where(
        np.diff(start) == 1, twin_class[start[:-1]], len(context_class) + np.arange(count)
    )
    _, first, same = np.unique(key, return_index=True, return_inverse=True)
    own_first = (space.group[:, None] + np.arange(groups)) % groups
    by_group = np.take_along_axis(twins.family, own_first, axis=1)
    of = first[same][by_group[:, 1:]]
    return _Families(of, start, twin_class, seen, among[merged[:, 0]], among[by_group[:, 0]])


def _count_pairs(families: _Families, context_class: Ints) -> int:
    """Pairs of a user and a different twin. A pair and its mirror image share an ellipsoid."""
    views = distinct(
        np.array([np.repeat(context_class, families.of.shape[1]), families.of.ravel()]).T
    )[0]
    view, twin = runs(families.start, views[:, 1])
    pairs = np.sort(np.array([views[view, 0], families.context_class[twin]]).T + 1, axis=1)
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


def _scales(
    beliefs: Beliefs, assumptions: GuardAssumptions, spec: PolicySpec, sizes: _Sizes
) -> Scales:
    lowest, highest = map(float, beliefs.range)
    varies = assumptions.structure.mean_varies and spec.noise is None
    noise = 0.0 if beliefs.binary else spec.noise or assumptions.noise
    adapts = beliefs.binary or (varies and assumptions.noise_is_normal)
    per_cell = 2 if adapts and not beliefs.binary else 1  # Its mean, and then its variance too.
    joint_share = 1 - _CELL_SHARE - _ROW_SHARE * bool(sizes.rows) - _TWIN_SHARE * bool(sizes.twins)
    has_fixed_sample = spec.warm and not sizes.rows
    # Only the side on which a gap truly lies can make a certificate false; but with several twins,
    # one user may need a contrast's upper side, and another its lower.
    sides = sizes.contrasts * (2 if sizes.twins else 1)
    joint_share /= 1 + has_fixed_sample
    offline = float(assumptions.profile_rows.sum())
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
        fixed_sample_level=has_fixed_sample * math.log(sides / (spec.alpha * joint_share)),
        alpha_c=spec.alpha_c,
        lowest=lowest,
        highest=highest,
    )


def _parts(cell_and_row: Ints, own: Floats | float = 1.0) -> layout.Records:
    cell, row = cell_and_row.T[:2]
    return _filled(len(cell), layout.PART, cell=cell, row=row, own=own)


def _filled(
    shape: int | tuple[int, int], dtype: np.dtype[np.void], **fields: Floats | Ints | float
) -> layout.Records:
    records = np.zeros(shape, dtype)
    for name, values in fields.items():
        records[name] = values
    return records


def certify_from_sample(
    statistics: SufficientStatistics, profile: Index, arm: Index, reward: Floats
) -> None:
    """Renew every certificate, once the statistics have counted these offline rows."""
    scales, cells = statistics.scales, statistics.cells
    if scales.fixed_sample_level:
        cell = statistics.profile_classes["cell"][statistics.profile_class[profile]]
        cell += statistics.arm_classes["cell"][statistics.arm_class[arm]]
        count, mean = cells["count"], cells["mean"]
        # The best bet depends on the variance, but must not be chosen from the rewards.
        variance = (
            scales.sigma**2 / (2 if scales.adapts else 1) * (1 if statistics.control < 0 else 2)
        )
        bet = np.sqrt(scales.fixed_sample_level / np.maximum(count * variance, 1e-24))
        if scales.adapts:
            bet, low, high = _betting_ends(scales, cell, reward, bet)
        else:
            low, high = mean - bet * scales.sigma**2 / 2, mean + bet * scales.sigma**2 / 2
        cells["fixed_low"] = mean - scales.alpha_c * (mean - low)
        cells["fixed_high"] = mean + scales.alpha_c * (high - mean)
        cells["fixed_rate"] = bet * count / max(scales.alpha_c, 1e-12)
    renew_all(statistics)
    cells["fixed_rate"] = 0  # The certificates keep the bounds, until later rounds belie them.


def _betting_ends(
    scales: Scales, cell: Ints, reward: Floats, bet: Floats
) -> tuple[Floats, Floats, Floats]:
    """Ends that adapt to the variance, and the bets λ = θ / N that they allow.

    With c a guess from the cell's earlier rows, 1 − λ (R − c) has the mean 1 − λ (μ − c), which is
    at most exp(−λ (μ − c)). Multiplied over the rows, that gives U (Waudby-Smith and Ramdas 2024).
    """
    lowest, highest = (0.0, 1.0) if scales.binary else (scales.lowest, scales.highest)
    spill, bias = _CLIP * scales.noise, _BIAS * scales.noise
    bet = np.minimum(bet, _BOLDEST / (highest - lowest + spill))
    order = np.argsort(cell, kind="stable")
    cell, reward = cell[order], np.clip(reward[order], lowest - spill, highest + spill)
    first, before = starts(cell, len(bet))[cell], np.cumsum(reward) - reward
    guess = (before - before[first] + (lowest + highest) / 2) / (np.arange(len(cell)) - first + 1)
    guess = np.clip(guess, lowest, highest)
    low, high = (
        ratio(
            total(cell, guess + np.log1p(stake * (reward - guess)) / stake, len(bet)),
            np.bincount(cell, minlength=len(bet)),
        )
        for stake in (bet[cell], -bet[cell])
    )
    return bet, low - bias, high + bias
