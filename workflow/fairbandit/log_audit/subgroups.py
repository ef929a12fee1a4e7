"""The worst-off subgroups: found on some rows, and tested on the others.

A subgroup is one condition on the raw features, or two. The search takes the largest gap that it
could stand behind: the estimate, less as many standard errors as so wide a search will overstate.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, ratio
from fairbandit.log_audit.conditions import Condition, conditions_on
from fairbandit.log_audit.confidence import EACH_SIDE, FOR_SUBGROUPS, Confidence
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.means import gaps_in, outcomes
from fairbandit.log_audit.scores import LogScores

_SEARCHED = 0.4  # The share of the rows, or clusters, that the search sees;
_MOST_VALUES = 4 * 10**7  # but no more rows × conditions than this.
_CHUNK = 2**22
_MOST_FIRST = 64  # Conditions that are tried with every other.
_MOST_ARMS = 6  # The most frequent are searched.
_MOST_FOUND = 4
_FEWEST = 20  # Searched rows of each group that is compared.
_ERRORS = 2.5, 3.5  # For one condition, and for two.


@dataclass(frozen=True)
class Subgroup:
    words: str
    share: float  # Of all users.
    grouping: int
    group: int
    other: int
    arm: int
    gap: Interval  # In what τ applies to. All subgroups' intervals hold together.
    far: float  # The least τ at which it is fair.
    moved: bool  # Whether the interval allows for users whom another group would move in or out.


@dataclass(frozen=True)
class _Candidate:
    promise: float
    conditions: tuple[Condition, ...]
    group: int
    other: int
    arm: int


def worst_subgroups(
    scores: LogScores, grouping: int, effects: Collection[str], confidence: Confidence
) -> Iterator[tuple[Subgroup, Bools]]:
    """Each with the rows that are in it."""
    ledger, everyone = scores.ledger, np.arange(len(scores.ledger))
    (attribute,) = ledger.groupings[grouping].attributes
    # Those that matter come first, for only so many are tried in pairs.
    names = sorted(
        set(ledger.log.roles.users) - {attribute}, key=lambda n: (n not in scores.matters, n)
    )
    conditions = [c for name in names for c in conditions_on(ledger, name, everyone[:50_000])]
    if not conditions:
        return
    share = min(_SEARCHED, _MOST_VALUES / len(conditions) / len(ledger))
    is_searched = ledger.unit < share * ledger.units
    found = _Search(scores, grouping, np.flatnonzero(is_searched), conditions).best(effects)
    alpha = FOR_SUBGROUPS / len(ledger.log.sensitive) / max(1, len(found))
    for candidate in found:
        inside = np.all([c.holds(ledger, everyone) for c in candidate.conditions], axis=0)
        if not len(rows := np.flatnonzero(inside & ~is_searched)):
            continue
        gaps = gaps_in(outcomes(scores, grouping, rows).binding)
        gap = gaps[0, :, :, candidate.arm]
        moved = any(condition.feature in effects for condition in candidate.conditions)
        unknown = moved and _movers(scores, grouping, candidate, inside, effects) * gaps.limits[1]
        at = candidate.group, candidate.other
        together, alone = (
            Interval(ends.value[at], ends.low[at] - unknown, ends.high[at] + unknown)
            for level in (alpha, EACH_SIDE)
            for ends in [gap.interval(confidence.level(level))]
        )
        words = " and ".join(condition.words for condition in candidate.conditions)
        where = grouping, candidate.group, candidate.other, candidate.arm
        yield (
            Subgroup(words, float(inside.mean()), *where, together, float(alone.far), moved),
            inside,
        )


def _movers(
    scores: LogScores, grouping: int, candidate: _Candidate, inside: Bools, effects: Collection[str]
) -> float:
    """About what share of a subgroup would be other people, were they all in the other group."""
    ledger, group = scores.ledger, scores.ledger.groupings[grouping].group
    like = np.ones(len(group))
    if scores.holdings:
        like = scores.holdings[grouping].weight(group, candidate.group)

    def shares(rows: Bools) -> Floats:
        found = ratio(np.bincount(group, like * rows), np.bincount(group, like))
        return found[[candidate.group, candidate.other]]

    tied = [condition for condition in candidate.conditions if condition.feature in effects]
    crossing = sum(np.ptp(shares(c.holds(ledger, np.arange(len(group))))) for c in tied)
    return min(1.0, float(ratio(crossing, shares(inside).max(), empty=1.0)))


class _Search:
    def __init__(
        self, scores: LogScores, grouping: int, rows: Ints, conditions: Sequence[Condition]
    ) -> None:
        self.ledger, self.rows, self.conditions = scores.ledger, rows, conditions
        self.group = scores.ledger.groupings[grouping].group[rows]
        self.groups = len(scores.ledger.groupings[grouping].counts)
        by_count = np.argsort(-np.bincount(scores.ledger.log.arm), kind="stable")
        self.arms = [int(arm) for arm in by_count if arm != scores.control][:_MOST_ARMS]
        values = [_outcome(scores, grouping, arm)[rows] for arm in self.arms]
        base = 0 if scores.control is None else _outcome(scores, grouping, scores.control)[rows]
        length = scores.span[1] - scores.span[0]
        centred = (np.array(values) - base) / length
        self.values = (centred - centred.mean(axis=1, keepdims=True)).astype(np.float32)

    def best(self, effects: Collection[str]) -> list[_Candidate]:
        """The best for each arm, and the best of those that favour the other group instead."""
        alone = self._promise([])[0][:, 0].max(axis=0)
        clearest = np.argsort(-alone, kind="stable")[: _MOST_FIRST // 2]
        first = list(dict.fromkeys([*clearest, *range(len(self.conditions))]))[:_MOST_FIRST]
        promise, behind, ahead = self._promise(first)
        # Whom an effect of S picks out depends on the group, so those say less, and come last.
        tied = np.array([condition.feature in effects for condition in self.conditions])
        tied = tied | np.append(False, tied[first])[:, None]

        def top(allowed: Bools) -> list[_Candidate]:
            found = []
            for arm, table in enumerate(np.where(allowed, promise, -np.inf)):
                at = one, two = np.unravel_index(table.argmax(), table.shape)
                chosen = [*([first[one - 1]] if one else []), two]
                conditions = tuple(self.conditions[each] for each in sorted(set(chosen)))
                pair = int(behind[arm][at]), int(ahead[arm][at])
                found.append(_Candidate(table[at], conditions, *pair, self.arms[arm]))
            return sorted((c for c in found if c.promise > -np.inf), key=lambda c: -c.promise)

        found = top(~tied)[: _MOST_FOUND - 2]
        if found:
            found += top(~tied & (behind == found[0].other) & (ahead == found[0].group))[:1]
        return list(dict.fromkeys(found + top(tied)[:1]))

    def _promise(self, first: Sequence[int]) -> tuple[Floats, Ints, Ints]:
        """(arms, 1 + first, conditions) the gap less its errors, and between which groups."""
        sums = np.array([self._sums(first, group) for group in range(self.groups)])
        count, (total, squares) = sums[:, :1], np.split(sums[:, 1:], 2, axis=1)
        mean = ratio(total, count)
        # A subgroup that has none of a rare reward only seems to have no variance.
        usual = self.values.var(axis=1)[:, None, None]
        variance = ratio(np.maximum(ratio(squares, count) - mean**2, usual), count)
        errors = np.where(np.arange(1 + len(first)) > 0, _ERRORS[1], _ERRORS[0])[:, None]
        margin = np.where(count >= _FEWEST, errors * np.sqrt(variance / 2), np.inf)
        behind = (mean + margin).argmin(axis=0)[None]
        np.put_along_axis(lower := mean - margin, behind, -np.inf, axis=0)
        ahead = lower.argmax(axis=0)[None]

        def of(table: Floats, group: Ints) -> Floats:
            return np.asarray(np.take_along_axis(table, group, axis=0)[0])

        promise = of(mean, ahead) - of(mean, behind)
        promise -= errors * np.sqrt(of(variance, ahead) + of(variance, behind))
        # It must leave somebody out, and each of two conditions must add to the other.
        users = count.sum(axis=0)[0]
        whole = np.append(len(self.rows), users[0, first])[:, None]
        adds = (users < whole) & ((users < users[0]) | (np.arange(len(users)) == 0)[:, None])
        usable = adds & np.isfinite(of(lower, ahead)) & np.isfinite(of(margin, behind))
        return np.where(usable, promise, -np.inf), behind[0], ahead[0]

    def _sums(self, first: Sequence[int], group: int) -> Floats:
        """(1 + 2 × arms, 1 + first, conditions) of ones, the values, and their squares."""
        members = np.flatnonzero(self.group == group)
        step = _CHUNK // max(_MOST_FIRST, len(self.conditions))
        sums = np.zeros((1 + 2 * len(self.arms), 1 + len(first), len(self.conditions)))
        for start in range(0, len(members), step):
            at = members[start : start + step]
            rows = self.rows[at]
            holds = np.array([c.holds(self.ledger, rows) for c in self.conditions], np.float32)
            ones, values = np.ones((1, len(at)), np.float32), self.values[:, at]
            left = np.concatenate([ones, holds[first]])
            for table, factor in zip(sums, (ones, *values, *values**2), strict=True):
                table += (left * factor) @ holds.T
        return sums


def _outcome(scores: LogScores, grouping: int, arm: int) -> Floats:
    """(rows,) the score, less what the features `ahead` would give it in any group."""
    values = scores.of(arm)
    if not scores.holdings:
        return values
    holding, counts = scores.holdings[grouping], scores.ledger.groupings[grouping].counts
    predicted = holding.by_arm[arm] if holding.by_arm else holding.logged
    shares = counts / counts.sum() if predicted.values.shape[1] > 1 else np.ones(1)
    return np.asarray(values - predicted.scale * (predicted.values @ shares))
