"""Whether a batch is like the log: in the values that it has, and in how often it has them."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairbandit.arrays import Bools, Floats, Ints, distinct
from fairbandit.data.predicates import Predicate, positions
from fairbandit.io.table import Column, Labels, Numbers
from fairbandit.policy_learning.rules import RulesFile, Support
from fairbandit.report.log.rule_text import Novelty, Shift, whom

_FALSE_ALARMS = 0.001  # The most chance of a warning for a batch that is drawn like the log.
# A smaller shift is not worth a warning: 5 points, or a fifth of a share that is under a quarter.
_POINTS, _RELATIVE = 0.05, 0.2
_USUAL_LOG = 1000  # Rows, for a file of format 1, which does not say.


def novelties(rules: RulesFile, columns: Mapping[str, Column]) -> Iterator[tuple[Novelty, Bools]]:
    """Each way of lying outside the log's support, with the rows that do."""
    for name, column in columns.items():
        known, empty = rules.features[name], column.missing
        if not known.seen_empty:
            yield Novelty("empty", (name,)), empty
        if known.seen is not None:
            yield Novelty("new", (name,)), ~empty & (positions(column, known.seen) < 0)
        elif known.range and isinstance(column, Numbers):
            low, high = known.range
            yield Novelty("range", (name,)), (column.values < low) | (column.values > high)
    if rules.together and set(rules.together) <= set(columns):
        seen = [rules.features[name].seen or () for name in rules.together]
        found = [positions(columns[n], s) for n, s in zip(rules.together, seen, strict=True)]
        combinations, which = distinct(np.array(found).T + 1)
        logged = set(rules.combinations)
        is_new = [
            codes.all() and tuple(s[c - 1] for s, c in zip(seen, codes, strict=True)) not in logged
            for codes in combinations
        ]
        yield Novelty("combination", rules.together), np.array(is_new, bool)[which]


def unknown_labels(rules: RulesFile) -> Iterator[tuple[str, str, Sequence[str]]]:
    """Each feature and label that a rule names though the log never had it, with the log's."""
    for test in rules.predicates:
        known, named = rules.features[test.feature], (*(test.one_of or ()), *(test.none_of or ()))
        if known.seen is not None and not known.has_more:
            column: Column = Labels(np.arange(len(named)), named)
            if known.kind == "numbers":
                column = Numbers(np.array(named, float))
            for at in np.flatnonzero(positions(column, known.seen) < 0):
                yield test.feature, named[at], known.seen
    for name in rules.arms[0] if rules.arms else ():
        labels = list(dict.fromkeys(arm[name] for arm in rules.arms))
        for label in dict.fromkeys(rule.arm[name] for rule in rules.rules):
            if label not in labels:
                yield name, label, labels


def shifts(rules: RulesFile, columns: Mapping[str, Column], matched: Sequence[Ints]) -> list[Shift]:
    """The kinds of user whose share is clearly not what it was in the log, the clearest first.

    `matched` holds each row's rule in each tree.
    """
    rows = len(matched[0])
    shares = [
        Shift(whom(rule, tree, rules), rule.share, float(np.mean(found == at)))
        for tree, found in zip(rules.trees, matched, strict=True)
        for at, rule in enumerate(tree.rules)
        if rule.when and rule.share is not None
    ]
    for name, column in columns.items():
        shares += _shares(name, rules.features[name], column)
    # Chernoff's bound: a share strays this far, in n × KL divergence, with a chance of e^-needed.
    needed = math.log(4 * max(1, len(shares)) / _FALSE_ALARMS)

    def evidence(shift: Shift) -> float:
        low, high = sorted((shift.logged, shift.now))
        slack = min(_POINTS, _RELATIVE * min(high, 1 - low))
        if high - low <= slack:
            return 0.0
        # The true share must be far from the batch's or from the log's, wherever it lies.
        truth = np.linspace(low, high - slack, 50)
        sizes = rows, rules.sample_size or _USUAL_LOG
        at_low, at_high = sizes if shift.now < shift.logged else sizes[::-1]
        strays = at_low * _divergence(low, truth), at_high * _divergence(high, truth + slack)
        return float(np.maximum(*strays).min())

    return sorted((s for s in shares if evidence(s) > needed), key=lambda s: -abs(s.now - s.logged))


def _shares(name: str, known: Support, column: Column) -> Iterator[Shift]:
    if known.seen and known.shares:
        found = np.bincount(positions(column, known.seen) + 1, minlength=len(known.seen) + 1)
        for label, logged, count in zip(known.seen, known.shares, found[1:], strict=True):
            yield Shift(f"{name} = {label}", logged, count / found.sum())
    for cut, logged in zip(known.cuts, known.shares, strict=False):
        test = Predicate(feature=name, at_most=cut)
        yield Shift(str(test), logged, float(test.holds(column).mean()))


def _divergence(share: float, truth: Floats) -> Floats:
    """Kullback and Leibler's, between two coins."""
    share, truth = min(max(share, 1e-9), 1 - 1e-9), np.clip(truth, 1e-9, 1 - 1e-9)
    return share * np.log(share / truth) + (1 - share) * np.log((1 - share) / (1 - truth))
