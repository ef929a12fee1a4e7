"""Binning: cuts at quantiles, bins by cuts, and a column as a variable by the study's rule."""

import logging
import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.network import Variable
from fairbandit.config.parts import Feature
from fairbandit.config.written import written_variable
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.io.table import FEW, MOST_CODES, Cautions, Column, Labels, Numbers, Wanted, narrow

log = logging.getLogger("fairbandit")

MISSING = "(missing)"  # The level of an empty cell.
_EXACT = 2**53  # Whole numbers below this are exact as floats.
_FEW_CUTS = 8  # Measured: so many comparisons are still quicker than a binary search.


def quantile_cuts(values: Floats, shares: Sequence[float] | Floats, slack: float = 0.0) -> Floats:
    """Increasing cuts that leave about each of `shares` of the values at or below them.

    Each cut is the roundest number between the quantiles at its share less and plus `slack`, so
    without slack it is a value that occurs. Missing values are ignored. Repeated cuts, and a cut
    with no value above it, are left out.

    >>> quantile_cuts(np.arange(1.0, 988.0), [0.25, 0.5], slack=0.01).tolist()
    [250.0, 500.0]
    """
    ordered: Floats = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return ordered
    ends = np.clip(np.add.outer(shares, [-slack, slack]), 0, 1) * (len(ordered) - 1)
    between = ordered[np.floor(ends + 1e-6).astype(int)].tolist()
    cuts: Floats = np.unique([roundest(low, high) for low, high in between])
    return cuts[: np.searchsorted(cuts, ordered[-1])]


def bin_by(values: Floats, cuts: Sequence[float] | Floats) -> Ints:
    """Each value's bin, from 0 to `len(cuts)`, and one more for a missing value.

    A value equal to a cut falls below it. The codes are as narrow as they fit.

    >>> bin_by(np.array([1.0, 2.0, 3.0, np.nan]), [2.0]).tolist()
    [0, 0, 1, 2]
    """
    if len(cuts) > _FEW_CUTS:
        codes = narrow(np.searchsorted(cuts, values), len(cuts) + 1)
    else:
        codes = np.zeros(len(values), np.int8)
        for cut in np.asarray(cuts, np.float64):
            codes += values > cut
    codes[np.isnan(values)] = len(cuts) + 1
    return codes


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` that has the fewest digits."""
    if low <= 0 <= high or low == high:
        return low if low == high else 0.0
    coarsest = -math.floor(math.log10(max(-low, high)))
    for digits in range(coarsest, coarsest + 16):
        if low <= (candidate := round(low / 2 + high / 2, digits)) <= high:
            return candidate
    return low


@dataclass(frozen=True)
class Binning:
    """How a column's raw values become the levels of a variable, for new rows as for old."""

    variable: Variable  # With the levels that occurred.
    cuts: tuple[float, ...] = ()  # A value equal to a cut falls below it.
    members: dict[str, str] = field(default_factory=dict)  # The level of a `plain` label.
    other: str | None = None  # The level of the labels that are not `members`.
    by_default: bool = False  # Cut at the quartiles, for want of a rule.
    ruled: bool = False  # The study says how.

    def levelled(self, column: Column) -> Labels:
        """Each row's level by name, even one that never occurred. Names may repeat."""
        if isinstance(column, Numbers) and self.cuts:
            names = _intervals(self.cuts)
            codes = bin_by(column.values, self.cuts)
            codes[column.missing] = -1
            return Labels(codes, names)
        column = _as_labels(column) if isinstance(column, Numbers) else column
        return Labels(column.codes, tuple(map(self.level, column.labels)))

    def level(self, label: str) -> str:
        """The name of the level for one cell's text, even of a level that never occurred."""
        if self.cuts:
            with suppress(ValueError):
                return _intervals(self.cuts)[np.searchsorted(self.cuts, float(label))]
        return self.members.get(plain(label), label if self.other is None else self.other)

    def codes(self, column: Column) -> Ints:
        """(rows,) each row's level, or -1 if that never occurred."""
        named = self.levelled(column)
        # A missing cell's -1 picks the last entry.
        known = [self._code_of(level) for level in (*named.labels, MISSING)]
        return narrow(known, self.variable.size)[named.codes]

    def code(self, value: object) -> int:
        """The same for one value, which may also be a level's own name."""
        if isinstance(value, float | np.floating) and not math.isnan(value):
            value = _in_full(float(value))
        text = "" if value is None else str(value).strip()
        is_marker = not isinstance(value, str) and text in ("nan", "<NA>", "NaT")
        if is_marker or text in ("", "?"):
            return self._code_of(MISSING)
        # With `groups`, a label may have the name of a level other than its own.
        is_level = plain(text) not in self.members and self._code_of(text) >= 0
        return self._code_of(text if is_level else self.level(text))

    def _code_of(self, level: str) -> int:
        return self._codes[level] if level in self._codes else self._codes.get(plain(level), -1)

    @cached_property
    def _codes(self) -> dict[str, int]:
        exact = {level: code for code, level in enumerate(self.variable.levels)}
        return {plain(level): code for level, code in exact.items()} | exact


def wanted(name: str, feature: Feature, *, numbers_are_labels: bool = False) -> Wanted:
    names = feature.column or (name,)
    if feature.above is not None or feature.quantiles or feature.cuts:
        cure = "`above`, `cuts` and `quantiles` need numbers. For labels, use `groups` or no rule."
        return Wanted(names, "numbers", if_not_numbers=cure)
    labelled = feature.groups or feature.values or feature.as_labels or numbers_are_labels
    return Wanted(names, "labels" if labelled else "either")


def binned(
    name: str, feature: Feature, column: Column, cautions: Cautions, *, of_groups: bool = False
) -> tuple[Binning, Ints]:
    """The binning, with the levels that occur, and each row's code. Empty cells come last."""
    if isinstance(column, Numbers):
        rule = _for_numbers(name, feature, column.values[~column.missing], of_groups)
    elif feature.groups or feature.values:
        rule = _for_groups(name, feature, column, cautions)
    else:
        rule = Binning(labelled_variable(name, column.labels), ruled=bool(feature.as_labels))
        _report_lookalikes(name, column.labels, cautions)
    every = replace(rule.variable, levels=tuple(dict.fromkeys((*rule.variable.levels, MISSING))))
    codes = replace(rule, variable=every).codes(column)
    occurs = np.bincount(codes, minlength=every.size) > 0
    kept = np.flatnonzero(occurs)
    levels = tuple(every.levels[code] for code in kept)
    _report_levels(name, feature, rule.variable.levels, levels, cautions)
    # No number stands for an empty cell, so such a variable has none.
    numbers = None if MISSING in levels else every.numbers
    variable = Variable(name, levels, numbers and tuple(numbers[code] for code in kept))
    return replace(rule, variable=variable), narrow(np.cumsum(occurs) - 1, len(kept))[codes]


def binning_of(variable: Variable, feature: Feature) -> Binning:
    """The binning behind stored counts, as far as the rule and the names of the levels tell."""
    if feature.groups or feature.values:
        return Binning(variable, (), _members(variable.name, feature), feature.other, ruled=True)
    ends = (re.fullmatch(r"<=(.+)|\(.+, (.+)\]", level) for level in variable.levels)
    cuts = feature.cuts or tuple(float(end[1] or end[2]) for end in ends if end)
    return Binning(variable, cuts, ruled=feature.reads_column)


def labelled_variable(name: str, labels: Sequence[str]) -> Variable:
    """Long ids are not numbers: as such, two of them could be equal."""
    variable = written_variable(name, labels)
    is_exact = all(abs(number) < _EXACT for number in variable.numbers or ())
    return variable if is_exact else Variable(name, variable.levels)


def plain(label: str) -> str:
    """A label without its letter case and padding, and with 1.0 as 1."""
    text = " ".join(unicodedata.normalize("NFC", label).split()).casefold()
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and set(fraction) == {"0"} else text


def bare(label: str) -> str:
    """What look-alikes share: no accents, quotes or closing punctuation, and one kind of gap."""
    text = unicodedata.normalize("NFKD", label).casefold()
    if not text.isascii():
        with suppress(UnicodeError):  # UTF-8 among text in a code page, as in `ZÃ¼rich`.
            text = unicodedata.normalize("NFKD", label.encode("cp1252").decode()).casefold()
        text = re.sub("[\u0300-\u036f\u200b-\u200f]", "", text)
    return re.sub(r"(?<=[^\W\d])[-_\s]+(?=[^\W\d])", " ", text.strip("'\" ").rstrip(".,;!* "))


def _for_numbers(name: str, feature: Feature, values: Floats, of_groups: bool) -> Binning:
    if not len(values):
        return Binning(Variable(name, ()))
    if feature.above is not None:
        above = feature.above  # A number, "median" or "mean".
        cuts = [getattr(np, above)(values) if isinstance(above, str) else above]
    elif feature.cuts or feature.quantiles:
        cuts = list(feature.cuts or _quantiles(values, feature.quantiles or 0))
    else:
        top = np.unique(values[:1000])  # It mostly shows already that the values are many.
        seen = top if len(top) > MOST_CODES else np.unique(values)
        if len(seen) <= FEW or (of_groups and _are_codes(name, seen)):
            levels = _shown(seen.tolist(), 15)
            members = dict(zip(map(_in_full, seen), levels, strict=True))
            return Binning(Variable(name, levels, tuple(seen.tolist())), members=members)
        log.info(f"{name!r} has many values and no rule, so it is cut at its quartiles.")
        cuts = list(_quantiles(values, 4))
    ruled = wanted(name, feature).kind == "numbers"
    ends = tuple(map(float, cuts))
    return Binning(_ranked(name, _intervals(ends)), ends, by_default=not ruled, ruled=ruled)


def _are_codes(name: str, seen: Floats) -> bool:
    """A few dozen whole numbers stand for groups, unless they are called or look like ages."""
    are_ages = len(seen) > 36 and 10 < seen[0] < 30 and seen[-1] < 120
    are_ages |= name.lower() in ("age", "user_age", "customer_age")
    return len(seen) <= MOST_CODES and bool((seen == seen.round()).all()) and not are_ages


def _quantiles(values: Floats, parts: int) -> Floats:
    """The study key `quantiles` means interpolated ones, since they name the levels of results."""
    cuts: Floats = np.unique(np.quantile(values, np.arange(1, parts) / parts))
    if len(cuts) == 1 and cuts[0] == values.max() > values.min():  # Most rows are at the top.
        return np.array([values[values < cuts[0]].max()])
    return cuts


def _for_groups(name: str, feature: Feature, column: Labels, cautions: Cautions) -> Binning:
    members = _members(name, feature)
    _report_strangers(name, feature, column, cautions)
    if feature.groups:
        levels = (*([] if feature.other is None else [feature.other]), *feature.groups)
        return Binning(_ranked(name, levels), (), members, feature.other, ruled=True)
    return Binning(labelled_variable(name, feature.values or ()), (), members, ruled=True)


def _members(name: str, feature: Feature) -> dict[str, str]:
    members: dict[str, str] = {}
    for level, labels in (feature.groups or {v: (v,) for v in feature.values or ()}).items():
        for label in labels:
            if members.setdefault(plain(label), level) != level:
                raise FairbanditError(f"{name!r}: the label {label!r} is in two groups.")
    return members


def _report_levels(
    name: str, feature: Feature, named: Sequence[str], found: Sequence[str], cautions: Cautions
) -> None:
    if len(found) == 1:
        cure = "Check the file" if found[0] == MISSING else "Check its rule"
        cautions.add(f"{name!r} comes out constant: it is {found[0]!r} in every row. {cure}.")
    elif feature.quantiles and len(found := [x for x in found if x != MISSING]) < feature.quantiles:
        cautions.add(
            f"{name!r} has {len(found)} levels, not {feature.quantiles}, because many rows share "
            f"a value: {listing(found)}."
        )
    elif (feature.groups or feature.values or feature.cuts) and set(named) - set(found):
        cautions.add(f"{name!r}: no row has {listing(x for x in named if x not in found)}.")


def _report_strangers(name: str, feature: Feature, column: Labels, cautions: Cautions) -> None:
    """Labels that the rule does not list are refused, unless it has a level for the rest."""
    expected = feature.values or [x for group in (feature.groups or {}).values() for x in group]
    known = set(map(plain, expected))
    counts = np.bincount(column.codes[~column.missing], minlength=len(column.labels))
    strangers = {
        label: count
        for label, count in zip(column.labels, counts, strict=True)
        if count and plain(label) not in known
    }
    if not strangers:
        return
    if feature.other is None:
        cure = "a group, name a level for the rest with `other`," if feature.groups else "`values`,"
        raise FairbanditError(
            f"{name!r} has {listing(strangers, 4)} in {sum(strangers.values()):,} rows, but its "
            f"rule expects {listing(expected, 6)}. Add each to {cure} or list it under `missing`."
        )
    log.info(f"{name!r}: {listing(strangers)} count as {feature.other!r}.")
    # A misspelt label would put its rows with the rest, and nothing else would show it.
    present, twins = set(map(plain, column.labels)), {bare(label): label for label in strangers}
    for label in expected:
        if plain(label) not in present:
            cautions.add(f"{name!r}: no row has the label {label!r}. {suggest(label, strangers)}")
        elif twin := twins.get(bare(label)):
            cautions.add(
                f"{name!r}: {twin!r} counts as {feature.other!r}, though it looks like {label!r}. "
                "List it in `groups` if they are the same."
            )


def _report_lookalikes(name: str, labels: tuple[str, ...], cautions: Cautions) -> None:
    """Two editions of a file, joined, may have both `Male` and `Male.`"""
    first: dict[str, str] = {}
    for label in labels:
        if (twin := first.setdefault(bare(label), label)) != label:
            cautions.add(f"{name!r} has both {twin!r} and {label!r}. `groups` can make them one.")
            return


def _ranked(name: str, levels: tuple[str, ...]) -> Variable:
    """A variable whose levels count as 0, 1, 2... in a formula."""
    return Variable(name, levels, tuple(map(float, range(len(levels)))))


def _as_labels(column: Numbers) -> Labels:
    seen = np.unique(column.values)
    seen = seen[~np.isnan(seen)]
    codes = narrow(np.searchsorted(seen, column.values), len(seen))
    codes[column.missing] = -1
    return Labels(codes, tuple(map(_in_full, seen)))


def _intervals(cuts: Sequence[float]) -> tuple[str, ...]:
    ends = _shown(cuts, 7)
    return (f"<={ends[0]}", *(f"({a}, {b}]" for a, b in pairwise(ends)), f">{ends[-1]}")


def _shown(numbers: Sequence[float], digits: int) -> tuple[str, ...]:
    """Numbers as short text; in full if they are whole, or would otherwise look alike."""
    short = tuple(
        np.format_float_positional(n + 0.0, digits if n % 1 else None, fractional=False, trim="-")
        for n in numbers
    )
    return short if len(set(short)) == len(short) else tuple(map(_in_full, numbers))


def _in_full(number: float) -> str:
    return np.format_float_positional(number + 0.0, trim="-")  # Adding zero turns -0 into 0.
