"""Intervals for the mean of any score, and for its gaps between groups: to judge a new policy."""

from dataclasses import replace

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio, total
from fairbandit.log_audit.estimates import Contrast
from fairbandit.log_audit.intervals import ALPHA, Interval
from fairbandit.log_audit.means import Bundles, bounded
from fairbandit.log_audit.scores import LogScores

Slack = tuple[Floats, Floats]  # (rows,) each: how much lower and higher a value could be.


def mean_of(
    scores: LogScores,
    values: Floats,
    rows: Ints | Bools | None = None,
    *,
    alpha: float = ALPHA,
    slack: Slack | None = None,
) -> Interval:
    """`values` and `slack` cover every row, of which `rows` are used."""
    everyone = np.zeros(len(values), np.int64)
    found = _means(scores, values, rows, slack, everyone, np.ones(len(values)))
    return found[(0,)].interval(alpha)


def gaps_of(
    scores: LogScores,
    values: Floats,
    rows: Ints | Bools | None = None,
    *,
    alpha: float = ALPHA,
    slack: Slack | None = None,
    grouping: int = 0,
) -> Interval:
    """(groups, other groups) other minus own, with `ahead` held fixed; each at `alpha` alone."""
    group = scores.ledger.groupings[grouping].group.astype(np.int64)
    groups, ends = int(group.max()) + 1, []
    found = _means(scores, values, rows, slack, group, np.ones(len(values)))
    for own in range(groups):
        alone = np.zeros(groups)
        if scores.holdings:
            holding = scores.holdings[grouping]
            found = _means(scores, values, rows, slack, group, holding.weight(group, own))
            alone = holding.chances.untried[holding.chances.kind[group == own]].mean(axis=0)
        gap = (found - found[([own],)]).interval(alpha)
        unknown = alone * 2 * (scores.span[1] - scores.span[0])
        ends.append([gap.value, gap.low - unknown, gap.high + unknown])
    return Interval(*np.where(np.eye(groups), 0.0, np.swapaxes(ends, 0, 1)))


def gap_weights(scores: LogScores, own: int, other: int, grouping: int = 0) -> Floats:
    """(rows,) the gap from `own` to `other` in any values is their sum with these weights."""
    group = scores.ledger.groupings[grouping].group
    like = scores.holdings[grouping].weight(group, own) if scores.holdings else 1.0
    theirs, ours = like * (group == other), 1.0 * (group == own)
    return ratio(theirs, theirs.sum()) - ratio(ours, ours.sum())


def _means(
    scores: LogScores,
    values: Floats,
    rows: Ints | Bools | None,
    slack: Slack | None,
    cell: Ints,
    weight: Floats,
) -> Contrast:
    at = np.arange(len(values))[slice(None) if rows is None else rows]
    cells, cell, weight = int(cell.max()) + 1, cell[at], weight[at]
    means = Bundles(scores.ledger, at, cells).means(cell, cells, values[at], weight)
    if slack:
        mass = total(cell, weight, cells)
        below, above = (ratio(total(cell, weight * side[at], cells), mass) for side in slack)
        means = replace(means, blind_below=below, blind_above=above)
    # One more row could be as extreme as any so far, or be the first with a rare reward.
    middle, reach = float(values.mean()), (scores.span[1] - scores.span[0]) * min(scores.arms, 2)
    span = min(values.min(), middle - reach), max(values.max(), middle + reach)
    return Contrast(((1, bounded(means, span)),), span)
