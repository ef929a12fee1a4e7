"""Facts about a log that a reader of its verdict must not miss. `report/log` words them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Ints, centred, combined, ratio
from fairbandit.data.logged import LoggedData
from fairbandit.estimation.aipw import AIPW
from fairbandit.estimation.diagnostics import Contradiction, find_shortfall
from fairbandit.estimation.independence import (
    LEVEL,
    intraclass_correlation,
    label_test,
    predictors_of,
)
from fairbandit.fairness.suspects import could_follow_the_arm, reward_holders
from fairbandit.fairness.unlisted import Omission, find_omissions

# These say only when a warning is given, and no estimate rests on them.
_MANY_ROWS, _DOMINANT = 200, 0.2  # One of so many normal rewards never has that share of variance.
_FEWEST, _HEAVIEST = 30, 5  # Rows of a group with an arm; and how many are "a few".
_THINNED, _HEAVY = 0.1, 0.25  # The part of its rows that a cell is worth, and those rows' weight.
_NOTICEABLE = 0.001  # A share of users.
_TELLING = 0.05  # The share of the variance of being excluded, from which a feature is named.
_MOST_OF = 0.9  # A description must fit this share of some users, and they this share of it.

Shared = dict[str, str | tuple[float, float]]  # A label or a range of each of some features.


@dataclass(frozen=True)
class Imbalance:
    """Weighted by the logged propensities, the rows with `arm` stand for this `share` of users."""

    arm: dict[str, str]
    share: float
    users: Shared | None  # None for those with like propensities.
    # The arm whose chance the column seems to hold in every row, and the one that needs 1 minus it.
    flipped: tuple[dict[str, str], dict[str, str]] | None


@dataclass(frozen=True)
class Excluded:
    """The users who had next to no chance of an arm."""

    features: tuple[str, ...]  # Those that tell them from other users.
    users: Shared | None  # What they have in common, if that describes them well.


@dataclass(frozen=True)
class Outlier:
    """One reward that makes this `share` of the variance."""

    reward: float
    place: str
    share: float


@dataclass(frozen=True)
class HeavyRows:
    """A few rows that carry this `share` of the weight of the `rows` with these `labels`."""

    labels: dict[str, str]
    rows: int
    share: float
    propensities: dict[str, float]  # By each heavy row's place.


@dataclass(frozen=True)
class Diagnostics:
    """What the rows, and the fitted nuisances, show about a log's assumptions."""

    reward: str
    attribute: str  # The first sensitive attribute.
    span: tuple[float, float]
    rows: int
    clusters: int | None
    copies: int  # How often the whole log is repeated.
    on_reading: tuple[str, ...]  # The warnings that were given while the file was read.
    blanks: int
    blank_shares: dict[str, float]  # By group.
    outlier: Outlier | None
    has_propensities: bool
    contradiction: Imbalance | None
    shortfall: Imbalance | None
    heavy_rows: HeavyRows | None
    arm_depends_on: tuple[str, ...]  # The sensitive attribute included.
    arm_is_rough: bool  # Whether that is allowed for only roughly.
    without_overlap: tuple[tuple[dict[str, str], float], ...]  # Arms and shares, largest first.
    excluded: Excluded | None  # From the first of those.
    held_fixed: tuple[str, ...]
    without_counterpart: float  # The share of users with nobody like them in some other group.
    held_is_rough: bool
    tiny: tuple[tuple[dict[str, str], int], ...]  # Combinations of groups, with their rows.
    known_before: tuple[str, ...]  # By the study's word, so they are in neither of the next two.
    holds_reward: tuple[str, ...]  # The features that give the reward away.
    may_follow_arm: tuple[str, ...]  # Any others of `arm_depends_on` that an arm could change.
    omissions: tuple[Omission, ...]


def diagnose(
    estimator: AIPW, arm_depends_on: tuple[str, ...], known_before: Collection[str]
) -> Diagnostics:
    """The diagnostics of a fitted log, whose arm is seen to depend on some user features."""
    data, nuisances, first = estimator.data, estimator.nuisances, estimator.data.groupings[0]
    is_blank, shares = np.isnan(data.reward), nuisances.overlap.shares
    by_group = label_test(data, data.arm, np.zeros_like(first.group))
    is_by_group = by_group(first.group, intraclass_correlation(data, first.group)) < LEVEL
    held = estimator.adjustments[0].nuisances if estimator.adjustments else None
    alone = (
        np.asarray(held.overlap.lacking.any(axis=1))[held.overlap.stratum].mean() if held else 0.0
    )
    is_logged = data.propensity is not None and estimator.is_trusted
    holders = tuple(name for name in reward_holders(data) if name not in known_before)
    others = [name for name in arm_depends_on if name not in (*holders, *known_before)]
    lacked = [int(at) for at in np.argsort(-shares, kind="stable") if shares[at] >= _NOTICEABLE]
    return Diagnostics(
        reward=data.roles.reward,
        attribute=first.name,
        span=data.span,
        rows=len(data),
        clusters=data.clusters if data.is_clustered else None,
        copies=1 if data.is_clustered or data.is_counted else data.copies,
        on_reading=data.cautions,
        blanks=int(is_blank.sum()),
        blank_shares=dict(
            zip(first.groups, np.bincount(first.group, is_blank) / first.counts, strict=True)
        ),
        outlier=_outlier(data),
        has_propensities=is_logged,
        contradiction=_imbalance(data, estimator.contradiction),
        shortfall=_imbalance(data, find_shortfall(data, nuisances) if is_logged else None),
        heavy_rows=_heavy_rows(estimator),
        arm_depends_on=(data.roles.sensitive,) * is_by_group + arm_depends_on,
        arm_is_rough=nuisances.is_rough and not is_logged,
        without_overlap=tuple((data.arm_labels(arm), float(shares[arm])) for arm in lacked),
        excluded=_excluded(data, nuisances.overlap.lacks(lacked[0])) if lacked else None,
        held_fixed=estimator.held_fixed,
        without_counterpart=float(alone) * bool(alone >= _NOTICEABLE),
        held_is_rough=bool(held and held.is_rough),
        tiny=tuple(
            (dict(zip(each.attributes, each.labels[at], strict=True)), int(each.counts[at]))
            for each in data.groupings
            for at in np.flatnonzero(each.tiny)
        ),
        known_before=tuple(name for name in data.roles.users if name in known_before),
        may_follow_arm=could_follow_the_arm(data, others),
        holds_reward=holders,
        omissions=find_omissions(estimator),
    )


def _outlier(data: LoggedData) -> Outlier | None:
    """The intervals assume that no reward lies outside the logged range."""
    if np.count_nonzero(~np.isnan(data.reward)) < _MANY_ROWS or data.is_rate:
        return None
    squares = (data.reward - np.nanmean(data.reward)) ** 2
    share = float(squares[row := int(np.nanargmax(squares))] / np.nansum(squares))
    return Outlier(float(data.reward[row]), data.place(row), share) if share >= _DOMINANT else None


def _imbalance(data: LoggedData, found: Contradiction | None) -> Imbalance | None:
    if found is None:
        return None
    users = flipped = None
    if found.features is not None:
        users = {name: _shared(data, name, found.rows) for name in found.features}
    if found.flipped is not None:
        flipped = data.arm_labels(1 - found.flipped), data.arm_labels(found.flipped)
    return Imbalance(data.arm_labels(found.arm), found.share, users, flipped)


def _excluded(data: LoggedData, lacks: Bools) -> Excluded:
    found = predictors_of(data, 1 * lacks, np.zeros(len(data), np.int8), data.roles.users)
    tied = [name for name in data.roles.users if name in (*found.names, *found.left_out)]

    def unexplained(names: Sequence[str]) -> float:
        strata = combined([data.covariates[name].levels for name in names], len(data))
        return float(
            np.sum(centred(lacks.astype(float), strata) ** 2) / max(1, len(data) - strata.max())
        )

    # The edge of a found region is ragged, which ties it faintly to features that play no part.
    least = unexplained(tied) + _TELLING * lacks.var()
    names = tuple(each for each in tied if unexplained([n for n in tied if n != each]) > least)
    if unexplained(names) > lacks.var() / 2:  # Their levels are too coarse to judge by.
        names = tuple(tied)
    users = {name: _shared(data, name, np.flatnonzero(lacks)) for name in names}
    described = np.ones(len(data), bool)
    for name, value in users.items():
        if isinstance(value, str):
            described &= data.codes[name] == data.variables[name].levels.index(value)
        elif (amounts := data.covariates[name].amounts) is not None:
            described &= (value[0] <= amounts) & (amounts <= value[1])
    fits = names and min(described[lacks].mean(), lacks[described].mean()) >= _MOST_OF
    return Excluded(names, users if fits else None)


def _shared(data: LoggedData, name: str, rows: Ints) -> str | tuple[float, float]:
    amounts = data.covariates[name].amounts
    if amounts is None or np.isnan(amounts[rows]).mean() > 0.5:
        return data.variables[name].levels[int(np.bincount(data.codes[name][rows]).argmax())]
    return float(np.nanmin(amounts[rows])), float(np.nanmax(amounts[rows]))


def _heavy_rows(estimator: AIPW) -> HeavyRows | None:
    """The group and arm, if any, in which a few rows outweigh the many others."""
    data, weight, grouping = estimator.data, estimator.nuisances.weight, estimator.data.groupings[0]
    cell = grouping.group.astype(np.int64) * estimator.arms + data.arm
    rows, mass = np.bincount(cell), np.bincount(cell, weight)
    worth = ratio(mass**2, np.bincount(cell, weight**2))  # In rows of equal weight.
    thinned = np.where((rows >= _FEWEST) & (mass > 0), ratio(worth, rows), 1.0)
    if thinned[worst := int(thinned.argmin())] > _THINNED:
        return None
    members = np.flatnonzero(cell == worst)
    heavy = members[np.argsort(-weight[members], kind="stable")[:_HEAVIEST]]
    heavy = heavy[weight[heavy] >= weight[heavy[0]] * _THINNED]
    if (share := weight[heavy].sum() / mass[worst]) < _HEAVY:
        return None
    group, arm = divmod(worst, estimator.arms)
    shown = ratio(1.0, weight) if data.propensity is None else data.propensity
    return HeavyRows(
        {grouping.name: grouping.groups[group]} | data.arm_labels(arm),
        int(rows[worst]),
        float(share),
        {data.place(row): float(shown[row]) for row in heavy},
    )
