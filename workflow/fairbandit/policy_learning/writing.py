"""From trees over a log's levels to rules over raw values, which stand without the log."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from fairbandit.arrays import Ints, distinct
from fairbandit.data.logged import Log
from fairbandit.io.table import Column, Labels
from fairbandit.log_audit.intervals import ALPHA
from fairbandit.policy_learning.document import Clause, Experience, Rule, RuleList
from fairbandit.policy_learning.matching import rule_of
from fairbandit.policy_learning.payoffs import Payoffs, Plays
from fairbandit.policy_learning.questions import Graded, Question
from fairbandit.policy_learning.trees import Blend, Route, Tree, leaves, size

_MOST_SEEN = 250  # Labels of one feature, or combinations, that a file of rules lists.


def rule_lists(payoffs: Payoffs, blend: Blend, over: Plays | None, rows: Ints) -> list[RuleList]:
    """With each rule's share of the log, and its gain on `rows` over `over`, or over the log.

    If `rows` chose the rules, their intervals are widened as if each were the luckiest of all.
    """
    lists, chose = [], len(rows) == len(payoffs.everyone)
    for chance, tree in blend:
        entries = list(entries_of(tree, payoffs.features))
        rules = [Rule(when=when, arm=payoffs.log.arm_labels(arm)) for when, arm in entries]
        which = rule_of(RuleList(rules=tuple(rules)), payoffs.log.raw, len(payoffs.everyone))
        choices = max(1, len(payoffs.cost) - 1)
        choices *= sum(feature.bins for feature in payoffs.features) if size(tree) > 1 else 1
        alpha = ALPHA / choices if chose else ALPHA
        for at, (_, arm) in enumerate(entries):
            plays, own, gain = payoffs.always(arm), rows[which[rows] == at], None
            terms = payoffs.gain(plays, over)
            if len(payoffs.cost) > 1 and terms.value[own].any():
                gain = payoffs.mean(terms, own, alpha)
                gain = gain if math.isfinite(gain.high - gain.low) else None
            facts = {"share": round(float(np.mean(which == at)), 6), "gain": gain}
            rules[at] = rules[at].model_copy(update=facts)
        lists.append(RuleList(chance=chance, rules=tuple(rules)))
    return lists


def experience(log: Log, features: Sequence[Graded]) -> dict[str, Experience]:
    found = {}
    for feature in features:
        column, wanted = log.raw[feature.name], log.wanted[feature.name]
        known = {"columns": wanted.names, "seen_empty": feature.has_empty}
        if isinstance(column, Labels):
            present = np.flatnonzero(np.bincount(column.codes[column.codes >= 0]))
            seen = [column.labels[at] for at in present] if len(present) <= _MOST_SEEN else None
            known |= {"kind": "labels", "seen": seen}
        elif feature.values or column.missing.all():
            known |= {"kind": "numbers", "seen": [_text(value) for value in feature.values]}
        else:
            ends = np.nanmin(column.values), np.nanmax(column.values)
            known |= {"kind": "numbers", "range": ends}
        found[feature.name] = Experience.model_validate(known)
    return found


def combinations(log: Log, features: Sequence[Graded]) -> dict[str, object]:
    """The values of `features` that occur together, unless all do, or too many."""
    few = [f for f in features if f.values or (f.labels and _all_listed(f, log.raw[f.name]))]
    if len(few) < 2:
        return {}
    names = [f.labels or [_text(value) for value in f.values] for f in few]
    codes = distinct(np.array([f.level for f in few], np.int64).T)[0]
    codes = codes[(codes < [len(values) for values in names]).all(axis=1)]
    if len(codes) > _MOST_SEEN or len(codes) == math.prod(map(len, names)):
        return {}
    rows = [[values[code] for values, code in zip(names, row, strict=True)] for row in codes]
    return {"together": [f.name for f in few], "combinations": rows}


def _all_listed(feature: Graded, column: Column) -> bool:
    return isinstance(column, Labels) and not (feature.level == feature.levels - 2).any()


def entries_of(tree: Tree, features: Sequence[Graded]) -> Iterator[tuple[tuple[Clause, ...], int]]:
    """The leaves of the arm that has most of them become one last rule, for everyone else."""
    found = list(leaves(tree))
    count = Counter(arm for _, arm in found)
    rest = max((arm for _, arm in reversed(found)), key=lambda arm: count[arm])
    for route, arm in found:
        if arm != rest:
            yield _clauses(route, features), arm
    yield (), rest


def _clauses(route: Route, features: Sequence[Graded]) -> tuple[Clause, ...]:
    """One for each feature, in the study's order."""
    steps = groupby(sorted(route, key=lambda step: step[0].feature), lambda step: step[0].feature)
    return tuple(_clause(features[index], list(asked)) for index, asked in steps)


def _clause(feature: Graded, asked: list[tuple[Question, bool]]) -> Clause:
    passing = np.all([question.mask(feature) == answer for question, answer in asked], axis=0)
    names = feature.labels or [_text(value) for value in feature.values]
    parts: dict[str, object] = {"feature": feature.name, "if_empty": bool(passing[-1])}
    if any(question.test != "at most" and answer for question, answer in asked):
        one_of = [names[level] for level in np.flatnonzero(passing[: len(names)])]
        return Clause.model_validate(parts | {"one_of": one_of})
    cuts: dict[bool, list[float]] = {True: [], False: []}
    excluded: set[int] = set()
    for question, answer in asked:
        if question.test == "at most":
            cuts[answer].append(feature.cuts[max(question.levels - {feature.levels - 1})])
        elif question.test == "one of":
            excluded |= question.levels
    parts |= {"above": max(cuts[False], default=None), "at_most": min(cuts[True], default=None)}
    return Clause.model_validate(
        parts | {"none_of": [names[at] for at in sorted(excluded)] or None}
    )


def _text(value: float) -> str:
    return repr(value).removesuffix(".0")
