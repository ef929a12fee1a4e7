"""Which rule each of some raw rows gets, and which rows are unlike any in the log."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairbandit.arrays import Bools, Ints, distinct
from fairbandit.data.binning import plain
from fairbandit.io.table import Column, Labels, Numbers
from fairbandit.policy_learning.document import Clause, Document, Experience, RuleList


def rule_of(tree: RuleList, columns: Mapping[str, Column], rows: int) -> Ints:
    """(rows,) the position of the first rule that fits each row."""
    found = np.zeros(rows, np.int64)
    for position, rule in reversed(list(enumerate(tree.rules))):
        fits = np.ones(rows, bool)
        for clause in rule.when:
            fits &= _passes(clause, columns[clause.feature])
        found[fits] = position
    return found


def novelties(document: Document, columns: Mapping[str, Column]) -> Iterator[tuple[str, Bools]]:
    """Each way of being outside the log's experience, in words, with the rows that are so."""
    for name, column in columns.items():
        yield from _novel_values(name, document.features[name], column)
    if document.together and set(document.together) <= set(columns):
        seen = [document.features[name].seen or () for name in document.together]
        found = [_position(columns[n], s) for n, s in zip(document.together, seen, strict=True)]
        combinations, which = distinct(np.array(found).T + 1)
        logged = set(document.combinations)
        is_new = [
            codes.all() and tuple(s[c - 1] for s, c in zip(seen, codes, strict=True)) not in logged
            for codes in combinations
        ]
        names = " and ".join(document.together)
        yield f"a combination of {names} that was never logged", np.array(is_new, bool)[which]


def _passes(clause: Clause, column: Column) -> Bools:
    empty = column.missing
    passes = ~empty
    if clause.one_of is not None:
        passes &= _position(column, clause.one_of) >= 0
    if clause.none_of:
        passes &= _position(column, clause.none_of) < 0
    if isinstance(column, Numbers):
        if clause.above is not None:
            passes &= column.values > clause.above
        if clause.at_most is not None:
            passes &= column.values <= clause.at_most
    return passes | empty if clause.if_empty else passes


def _novel_values(name: str, known: Experience, column: Column) -> Iterator[tuple[str, Bools]]:
    empty = column.missing
    if not known.seen_empty:
        yield f"no {name}", empty
    if known.seen is not None:
        yield f"a new value of {name}", ~empty & (_position(column, known.seen) < 0)
    elif known.range and isinstance(column, Numbers):
        low, high = known.range
        yield f"{name} outside {low:g} to {high:g}", (column.values < low) | (column.values > high)


def _position(column: Column, values: Sequence[str]) -> Ints:
    """(rows,) the place of each cell among `values`, or -1."""
    if isinstance(column, Labels):
        # Two of the log's labels can be alike but for their case, and then the spelling decides.
        place = {plain(value): at for at, value in enumerate(values)}
        exact = {value: at for at, value in enumerate(values)}
        places = [exact.get(label, place.get(plain(label), -1)) for label in column.labels]
        return np.array([*places, -1])[column.codes]
    found = np.full(len(column.values), -1)
    for at, value in enumerate(values):
        found[column.values == float(value)] = at
    return found
