"""Strata of users: the combinations of the features on which the reward is seen to depend.

The docs call a stratum within one group a *kind of user*.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, centred, combined, distinct, runs, total
from fairbandit.causal.counterfactual import UNSEEN, GapRange, Twins, find_twins, gap_range
from fairbandit.causal.model import Space, from_counts
from fairbandit.causal.network import Variable
from fairbandit.data.logged import LoggedData
from fairbandit.data.truth import make_space
from fairbandit.estimation.aipw import AIPW, gaps
from fairbandit.estimation.estimate import Estimate
from fairbandit.estimation.independence import (
    Test,
    intraclass_correlation,
    label_test,
    predictors_of,
    reward_test,
    select,
)
from fairbandit.estimation.intervals import Interval, Span, share_interval
from fairbandit.fairness.criteria import Criterion
from fairbandit.fairness.verdict import EACH_SIDE, FOR_STRATA, Confidence

ANY = ""  # The one level of a feature that a wide log's profiles leave out.
# These bound the work. Past them, the strata are incomplete, and none is certified.
_FEWEST = 10  # Rows of a group with an arm, on average, for the tests to tell arms apart.
_MOST_CELLS = 2**16  # Strata × groups × arms.
_MOST_TABLE = 2**17  # The same, counting combinations that no row has: the reward's table.
_CELLS_AT_ONCE = 2**14
_MOST_ROWS, _MOST_HELD = 500_000, 3  # Rows and held features, in the tests of what is tied to S.
_TIED = 0.001  # Their level, which leaves dozens of idle features unlikely to widen any gap.
_FOR_SHARES = 0.2  # The part of α spent on the shares of twins. Any part would be valid.


@dataclass(frozen=True)
class Strata:
    """Which features tell users apart, besides the first sensitive attribute."""

    features: tuple[str, ...]
    is_complete: bool  # If not, more features matter than strata can be made of.


@dataclass(frozen=True)
class StrataGaps:
    """For one sensitive attribute. A *cell* is a stratum within one group."""

    cell: Ints  # (rows,)
    gaps: GapRange  # (cells, arms, groups) they hold together
    least_tau: Floats  # (cells, arms) at which each is fair, against every other group


def find_strata(data: LoggedData, outcome: Floats, *, holds_fixed: bool) -> Strata:
    """A feature matters if it moves `outcome` at all, or only for some group or arm."""
    grouping, arms = data.groupings[0], len(data.arms)
    groups, cell = len(grouping.counts), grouping.group.astype(np.int64) * arms + data.arm
    residual = centred(outcome, cell)
    if groups * arms * _FEWEST > len(data):
        cell = grouping.group.astype(np.int64)

    def test_given(chosen: Sequence[str], rows: int) -> Test:
        strata = combined([data.codes[name][:rows] for name in chosen], rows)
        return reward_test(data, residual[:rows], cell[:rows], strata, grouping.group[:rows])

    def has_room(chosen: Sequence[str]) -> bool:
        table = np.prod([float(data.variables[name].size) for name in chosen]) * groups * arms
        cells = (data.strata(chosen).max() + 1) * groups ** (1 + holds_fixed) * arms
        return bool(cells <= _MOST_CELLS and table <= _MOST_TABLE)

    features = [name for name in data.roles.users if name != data.roles.sensitive]
    found = select(data, features, test_given, has_room)
    return Strata(tuple(name for name in features if name in found.names), not found.left_out)


def profiles_of(data: LoggedData, modelled: Sequence[str]) -> tuple[Space, Ints]:
    """The space of the graph and the simulation, and each row's profile in it.

    Every user feature keeps its levels or, if there would be too many profiles, the `modelled` do.
    """
    variables, users = data.variables, data.roles.users
    others = len(data.groupings[0].counts) - 1
    most = min(limits.PROFILES.most, limits.PAIRS.most // (len(data.arms) * others))
    profile = np.zeros(len(data), np.int64)
    for name in users:
        if profile.max() < most:
            profile = combined([profile, data.codes[name]], len(data))
    kept = users if profile.max() < most else modelled
    if kept is not users:
        profile = data.strata(kept)
        variables |= {name: Variable(name, (ANY,)) for name in users if name not in kept}
    example = np.zeros(profile.max() + 1, np.int64)
    example[profile] = np.arange(len(data))
    codes = np.array([data.codes[name][example] * (name in kept) for name in users], np.int64).T
    return make_space(data.roles, variables, codes, data.arms), profile.astype(np.int32)


def effects_of(estimator: AIPW, grouping: int, strata: Strata) -> tuple[str, ...]:
    """The features tied to the attribute, given those held fixed. They count as its effects."""
    data, held = estimator.data, estimator.held_fixed
    group, rows = data.groupings[grouping].group, min(len(data), _MOST_ROWS)

    def codes_of(names: Sequence[str]) -> Ints:
        return combined([data.covariates[name].levels[:rows] for name in names], rows)

    given = predictors_of(data, group, np.zeros_like(group), held).names[:_MOST_HELD]
    test = label_test(data, group[:rows], codes_of(given))

    def is_tied(names: Sequence[str]) -> bool:
        return test(codes := codes_of(names), intraclass_correlation(data, codes)) < _TIED

    # One sensitive attribute is no effect of another.
    others = [name for name in data.roles.users if name not in (*data.sensitive, *held)]
    tied = [name for name in others if is_tied([name])]
    if len(rest := [n for n in others if n in strata.features and n not in tied]) > 1:
        tied += rest * is_tied(rest)
    return tuple(tied)


def strata_gaps(
    estimator: AIPW,
    grouping: int,
    criterion: Criterion,
    strata: Strata,
    effects: Collection[str],
    confidence: Confidence,
) -> StrataGaps:
    """The gap of every kind of user under each arm, from all rows.

    Where a stratum is told by `effects` of the attribute, another group could put its users in
    another stratum, and the gap is the sharp range of `causal/counterfactual.py`.
    """
    data = estimator.data
    (attribute,), group = data.groupings[grouping].attributes, data.groupings[grouping].group
    names = [name for name in (data.roles.sensitive, *strata.features) if name != attribute]
    stratum = data.strata(names)
    cells, cell = distinct(np.array([stratum, group]).T)
    parts = _by_stratum(estimator, grouping, criterion, stratum)
    alpha = FOR_STRATA / len(data.sensitive)
    if effects := [name for name in names if name in effects]:
        example = np.zeros(len(cells), np.int64)
        example[cell] = np.arange(len(cell))
        roles = replace(data.roles, users=(attribute, *names), sensitive=attribute)
        codes = np.array([data.codes[name][example] for name in roles.users], np.int64).T
        space, users = (
            Space(roles, data.variables, codes, data.arms),
            np.bincount(cell).astype(float),
        )
        twins = find_twins(space, from_counts(space, users, effects))
        # One gap rests on a cell and its twins; all gaps rest on every cell.
        counts = len(cells) * estimator.arms, int(np.diff(twins.start).max()) + 1
        levels = [confidence.level(a / n) for a, n in zip((alpha, EACH_SIDE), counts, strict=True)]
        means, span = _intervals(parts, [level * (1 - _FOR_SHARES) for level in levels])
        together, alone = (
            _over_twins(mean, span, cells, _loosened(twins, users, level * _FOR_SHARES))
            for mean, level in zip(means, levels, strict=True)
        )
        if any(data.binnings[name].cuts for name in effects):
            # A twin need not be typical of the bin that it lands in, so this proves no gap.
            together = GapRange(np.minimum(together.low, 0), np.maximum(together.high, 0))
    else:
        count = len(cells) * int(group.max()) * estimator.arms
        count //= 1 if estimator.held_fixed else 2  # A gap then mirrors the gap back.
        levels, at = [confidence.level(alpha / count), confidence.level(EACH_SIDE)], tuple(cells.T)
        together, alone = (
            GapRange(ends.low[at].transpose(0, 2, 1), ends.high[at].transpose(0, 2, 1))
            for ends in _intervals(map(gaps, parts), levels)[0]
        )
    for ends in (together.low, together.high, alone.low, alone.high):
        ends[np.arange(len(cells)), :, cells[:, 1]] = 0.0
        if criterion.name == "uplift":
            ends[:, criterion.control] = 0.0
    return StrataGaps(cell, together, alone.far)


def _by_stratum(
    estimator: AIPW, grouping: int, criterion: Criterion, stratum: Ints
) -> Iterator[Estimate]:
    """The criterion's means, a few strata at a time, since their influence functions are large."""
    groups = len(estimator.data.groupings[grouping].counts)
    step = max(
        1, _CELLS_AT_ONCE // (groups ** (1 + bool(estimator.held_fixed)) * (estimator.arms + 1))
    )
    if stratum.max() < step:
        yield criterion.by_arm(estimator.by_group(grouping, strata=stratum))
        return
    for first in range(0, stratum.max() + 1, step):
        rows = np.flatnonzero((first <= stratum) & (stratum < first + step))
        yield criterion.by_arm(estimator.by_group(grouping, rows, stratum[rows] - first))


def _intervals(parts: Iterable[Estimate], levels: Sequence[float]) -> tuple[list[Interval], Span]:
    """The intervals of all strata at each level, and the limits of what they estimate."""
    found = []
    for part in parts:
        found.append([astuple(part.interval(level)) for level in levels])
    by_level = np.concatenate(found, axis=2)
    return [Interval(*ends) for ends in by_level], part.limits


def _over_twins(means: Interval, span: Span, cells: Ints, twins: Twins) -> GapRange:
    """The sharp range, with every cell's mean anywhere within its interval.

    With features held fixed, a cell has a mean for each group that it is made like. Any may hold.
    """
    mean = means[cells[:, 0], :, cells[:, 1]]
    present = np.zeros((cells[:, 0].max() + 1, mean.low.shape[1]), bool)
    present[cells[:, 0], cells[:, 1] % present.shape[1]] = True
    counts = present[cells[:, 0], :, None]
    ends = (
        mean.low.min(1, where=counts, initial=np.inf),
        mean.high.max(1, where=counts, initial=-np.inf),
    )
    return gap_range(twins, cells[:, 1], ends, span)


def _loosened(twins: Twins, users: Floats, alpha: float) -> Twins:
    """Twins whose limits allow for the error in the shares behind them."""
    families = len(twins.start) - 1
    family, _ = runs(twins.start, np.arange(families))
    seen = twins.member != UNSEEN
    count = np.where(seen, users[twins.member], 0.0)
    share = share_interval(count, total(family, count, families)[family], alpha)
    own = np.empty(len(users))
    own[twins.member[seen]] = share.low[seen]
    return replace(twins, chance=share.high, own=own)
