"""Predicates on a raw user feature, from which subgroups and the splits of rules are made."""

from collections.abc import Sequence

import numpy as np

from fairbandit.arrays import Bools, Ints
from fairbandit.config.spec import Spec
from fairbandit.data.binning import plain
from fairbandit.io.table import Column, Labels, Numbers


class Predicate(Spec):
    """A test of one feature. A value passes if it meets every part that is given.

    An empty cell passes only with `if_empty`, whatever the other parts say. `~` negates a
    predicate of one part, and `&` joins two predicates on the same feature. A file of rules stores
    these fields as they are.

    >>> age = Numbers(np.array([25.0, 40.0, np.nan]))
    >>> young = Predicate(feature="age", at_most=30)
    >>> young.holds(age).tolist(), (~young).holds(age).tolist()
    ([True, False, False], [False, True, True])
    >>> print(young & Predicate(feature="age", above=18))
    18 < age ≤ 30
    """

    feature: str
    one_of: tuple[str, ...] | None = None  # Labels, or numbers as `number_label` writes them.
    none_of: tuple[str, ...] | None = None
    above: float | None = None
    at_most: float | None = None
    if_empty: bool = False

    @classmethod
    def empty(cls, feature: str) -> "Predicate":
        """The predicate that only an empty cell passes."""
        return cls(feature=feature, one_of=(), if_empty=True)

    def holds(self, column: Column) -> Bools:
        """Whether each cell of the feature's column passes, as an array of shape (rows,)."""
        empty = column.missing
        passes = ~empty
        if self.one_of is not None:
            passes &= positions(column, self.one_of) >= 0
        if self.none_of:
            passes &= positions(column, self.none_of) < 0
        if isinstance(column, Numbers):
            if self.above is not None:
                passes &= column.values > self.above
            if self.at_most is not None:
                passes &= column.values <= self.at_most
        return passes | empty if self.if_empty else passes

    def __invert__(self) -> "Predicate":
        parts = self.one_of, self.none_of or None, self.above, self.at_most
        given = sum(part is not None for part in parts)
        if given > 1:
            raise ValueError(f"The opposite of {self} is not one predicate.")
        return Predicate(
            feature=self.feature,
            one_of=(self.none_of or None) if given else (),
            none_of=self.one_of or None,
            above=self.at_most,
            at_most=self.above,
            if_empty=not self.if_empty,
        )

    def __and__(self, other: "Predicate") -> "Predicate":
        assert self.feature == other.feature
        both, if_empty = (self, other), self.if_empty and other.if_empty
        none_of = dict.fromkeys(value for each in both for value in each.none_of or ())
        above = max((each.above for each in both if each.above is not None), default=None)
        at_most = min((each.at_most for each in both if each.at_most is not None), default=None)
        lists = [each.one_of for each in both if each.one_of is not None]
        if not lists:
            return Predicate(
                feature=self.feature,
                none_of=tuple(none_of) or None,
                above=above,
                at_most=at_most,
                if_empty=if_empty,
            )
        one_of = tuple(
            value
            for value in lists[0]
            if value in lists[-1]
            and value not in none_of
            and (above is None or float(value) > above)
            and (at_most is None or float(value) <= at_most)
        )
        return Predicate(feature=self.feature, one_of=one_of, if_empty=if_empty)

    def __str__(self) -> str:
        return self.describe(has_empty=False)

    def describe(self, *, has_empty: bool) -> str:
        """The predicate in short notation. With `has_empty`, it says what an empty cell does."""
        name, parts = self.feature, []
        if self.one_of == ():
            return f"{name} is empty"
        if self.one_of:
            parts.append(f"{name} = {_either(self.one_of)}")
        if self.above is not None and self.at_most is not None:
            parts.append(f"{self.above:.15g} < {name} ≤ {self.at_most:.15g}")
        elif self.above is not None:
            parts.append(f"{name} > {self.above:.15g}")
        elif self.at_most is not None:
            parts.append(f"{name} ≤ {self.at_most:.15g}")
        # "Is not 2" takes in an empty cell without saying so, and nothing else does.
        implied = not parts and bool(self.none_of)
        if self.none_of:
            parts.append(f"{name} is not {_either(self.none_of)}")
        text = " and ".join(parts)
        if not text:
            return f"{name} is {'anything' if self.if_empty else 'not empty'}"
        if not has_empty or self.if_empty == implied:
            return text
        return f"({text} or is empty)" if self.if_empty else f"{text} or empty"


def positions(column: Column, values: Sequence[str]) -> Ints:
    """The place of each cell among `values`, or -1. Labels match whatever their letter case."""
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


def number_label(value: float) -> str:
    """A number as it stands in `one_of` and `none_of`: exact, and with 2.0 as 2."""
    return repr(float(value)).removesuffix(".0")


def _either(values: tuple[str, ...]) -> str:
    return f"{', '.join(values[:-1])} or {values[-1]}" if len(values) > 1 else values[0]
