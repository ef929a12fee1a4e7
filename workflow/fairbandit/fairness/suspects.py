"""Listed features that may have been measured after the arm, or after the reward.

Holding such a feature fixed takes away the very effect that is to be judged. The rows cannot tell
it from a true confounder, so these checks only say which features are worth asking about, and
`without` gives the log as it would be had the study not listed them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from fairbandit.arrays import Floats, Ints, centred, combined, ratio
from fairbandit.data.logged import LoggedData
from fairbandit.data.rows import holds_times, is_named_as_time
from fairbandit.estimation.independence import LEVEL, intraclass_correlation, label_test
from fairbandit.io.table import Numbers

# These bound the work: the rows that are screened, and the rows and cells that are fitted again.
_SCREENED, _MOST_ROWS, _MOST_CELLS = 20_000, 100_000, 750_000
_MOST_VALUES, _BINS = 64, 12
# A convention: a correlation of 0.9, which a test taken a year earlier seldom reaches.
_GIVEN_AWAY = 0.8
_MISSED = 20  # Rewards that chance would have put among some rows. It puts none once in e^20.
_MANY = 0.25  # Of the rows, or of the rewards.


def levels_of(values: Floats) -> Ints:
    """(rows,) a level for each of a few values or else for each bin of them, and one for blanks."""
    distinct, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= _MOST_VALUES:
        return codes
    # By the middle of its rows, so that a very common value has a bin to itself.
    bins = ((np.cumsum(rows) - rows / 2) * _BINS / len(values)).astype(np.int64)
    return combined([np.where(np.isnan(distinct), _BINS, bins)[codes]], len(values))


def gives_away(values: Floats, reward: Floats, *, is_ordered: bool) -> bool:
    """Whether a column all but fixes the reward, or settles it for many rows by being 0 or not."""
    values, reward = values[~np.isnan(reward)], reward[~np.isnan(reward)]
    _, of_reward, alike = np.unique(reward, return_inverse=True, return_counts=True)
    if len(reward) - alike.max(initial=0) < _MISSED / 2:
        return False
    # Ranks, so that a few huge rewards neither make the tie nor hide it.
    rank = (np.cumsum(alike) - alike / 2)[of_reward] - len(reward) / 2
    distinct, codes, rows = np.unique(values, return_inverse=True, return_counts=True)
    levels = levels_of(values) if is_ordered else codes
    if (freedom := len(reward) - levels.max() - 1) < len(reward) / 2:
        return False
    explained = 1 - np.sum(centred(rank, levels) ** 2) / freedom / rank.var(ddof=1)
    if is_ordered:  # A rare reward may fill only the far end of one bin.
        below, sums = np.cumsum(rows), np.cumsum(np.bincount(codes, rank))
        by_cut = ratio(sums**2, below * (len(reward) - below)).max() / rank.var()
        explained = max(explained, by_cut)
    if explained >= _GIVEN_AWAY:
        return True
    # Such as no purchase without a click, or no coupon used without a purchase.
    is_default = codes == rows.argmax()
    if len(distinct) > 2 and np.nan_to_num(distinct[rows.argmax()]) != 0:
        return False
    is_rewarded = of_reward != alike.argmax()
    for side in is_default, ~is_default:
        got, expected = is_rewarded[side].sum(), side.sum() * is_rewarded.mean()
        if not got and expected >= _MISSED and side.mean() >= _MANY:
            return True
        if got == side.sum() and got - expected >= _MISSED and got >= _MANY * is_rewarded.sum():
            return True
    return False


def reward_holders(data: LoggedData) -> tuple[str, ...]:
    """The user features of a shuffled log that give its reward away."""
    found, reward = [], data.reward[:_SCREENED]
    for name, column in data.raw.items():
        if name not in data.sensitive:
            top = column.take(slice(_SCREENED))
            values = (
                top.values
                if isinstance(top, Numbers)
                else np.where(top.missing, np.nan, top.codes + 1.0)
            )
            if gives_away(values, reward, is_ordered=isinstance(top, Numbers)):
                found.append(name)
    return tuple(found)


def could_follow_the_arm(data: LoggedData, names: Sequence[str]) -> tuple[str, ...]:
    """Those of `names` that an arm could change, as it can neither the group nor the date."""
    return tuple(
        name
        for name in names
        if name not in data.sensitive
        and not (is_named_as_time(name) or holds_times(data.raw[name].take(slice(_SCREENED))))
    )


def tied_to_the_arm(data: LoggedData) -> tuple[str, ...]:
    """Every feature that could follow the arm and is tied to it, even if another says as much."""
    names = could_follow_the_arm(data, data.roles.users)
    test = label_test(data, data.arm[:_MOST_ROWS], data.groupings[0].group[:_MOST_ROWS])
    levels = {name: data.covariates[name].levels[:_MOST_ROWS] for name in names}
    return tuple(
        name
        for name, codes in levels.items()
        if test(codes, intraclass_correlation(data, codes)) < LEVEL / len(names)
    )


def without(data: LoggedData, names: Collection[str]) -> LoggedData:
    """A shuffled log without some user features. A long one is cut to a random sample.

    The sample has every group and arm that the log has, so that its gaps are numbered alike.
    """
    users = tuple(name for name in data.roles.users if name not in names)
    data = replace(
        data,
        roles=replace(data.roles, users=users),
        raw={name: data.raw[name] for name in users},
        codes={name: codes for name, codes in data.codes.items() if name not in names},
        unlisted=None,
    )
    if len(data) <= (most := min(_MOST_ROWS, max(_SCREENED, _MOST_CELLS // len(users)))):
        return data
    cell = combined([data.groupings[-1].group, data.arm], len(data))
    rows = np.union1d(np.arange(most), np.unique(cell, return_index=True)[1])
    cluster = data.cluster
    if cluster is not None:
        cluster = np.unique(cluster[rows], return_inverse=True)[1]
    return replace(data.take(rows), cluster=cluster)
