"""One column into one discrete variable, by the study's rule."""

import logging
import unicodedata
from itertools import pairwise

import numpy as np

from fairbandit.causal.network import Variable
from fairbandit.data.table import Labels, Numbers, Wanted
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.study.parts import Feature
from fairbandit.study.written import written_variable
from fairbandit.support.arrays import Floats, Ints

log = logging.getLogger("fairbandit")

# Without a rule, a numeric column keeps up to this many values; more are cut at the quartiles.
FEW = 10


def wanted(name: str, feature: Feature, *, numbers_are_labels: bool = False) -> Wanted:
    names = feature.column or (name,)
    if feature.above is not None or feature.quantiles or feature.cuts:
        return Wanted(names, "numbers")
    labelled = feature.groups or feature.values or feature.as_labels or numbers_are_labels
    return Wanted(names, "labels" if labelled else "either")


def binned(name: str, feature: Feature, column: Numbers | Labels) -> tuple[Variable, Ints]:
    """The variable, with the levels that occur, and each row's code. No cell may be missing."""
    if isinstance(column, Numbers):
        variable, codes = _from_numbers(name, feature, column.values)
    elif feature.groups or feature.values:
        variable, codes = _from_groups(name, feature, column)
    else:
        variable, codes = written_variable(name, column.labels), column.codes
        _report_lookalikes(name, column.labels)
    occurs = np.bincount(codes, minlength=variable.size) > 0
    kept = np.flatnonzero(occurs)
    levels = tuple(variable.levels[code] for code in kept)
    if len(levels) == 1:
        log.warning(
            f"{name!r} comes out constant: it is {levels[0]!r} in every row. Check its rule."
        )
    elif feature.quantiles and len(levels) < feature.quantiles:
        log.warning(
            f"{name!r} has {len(levels)} levels, not {feature.quantiles}, because many rows share "
            f"a value: {listing(levels)}."
        )
    elif not occurs.all() and (feature.groups or feature.values or feature.cuts):
        absent = (level for level in variable.levels if level not in levels)
        log.warning(f"{name!r}: no row has {listing(absent)}.")
    numbers = variable.numbers and tuple(variable.numbers[code] for code in kept)
    return Variable(name, levels, numbers), (np.cumsum(occurs) - 1).astype(np.int32)[codes]


def _from_numbers(name: str, feature: Feature, values: Floats) -> tuple[Variable, Ints]:
    """A value equal to a cut point falls below it."""
    if feature.above is not None:
        is_statistic = isinstance(feature.above, str)  # "median" or "mean"
        cuts = np.array([getattr(np, feature.above)(values) if is_statistic else feature.above])
    elif feature.cuts:
        cuts = np.array(feature.cuts)
    elif feature.quantiles:
        cuts = _quantiles(values, feature.quantiles)
    elif len(seen := np.unique(values)) <= FEW:
        variable = Variable(name, _shown(seen, 15), tuple(seen.tolist()))
        return variable, np.searchsorted(seen, values)
    else:
        log.info(f"{name!r} has many values and no rule, so it is cut at its quartiles.")
        cuts = _quantiles(values, 4)
    ends = _shown(cuts, 7)
    levels = (f"<={ends[0]}", *(f"({a}, {b}]" for a, b in pairwise(ends)), f">{ends[-1]}")
    return _ranked(name, levels), np.searchsorted(cuts, values)


def _quantiles(values: Floats, parts: int) -> Floats:
    cuts: Floats = np.unique(np.quantile(values, np.arange(1, parts) / parts))
    if len(cuts) == 1 and cuts[0] == values.max() > values.min():  # Most rows are at the top.
        return np.array([values[values < cuts[0]].max()])
    return cuts


def _from_groups(name: str, feature: Feature, column: Labels) -> tuple[Variable, Ints]:
    groups = feature.groups or {value: (value,) for value in feature.values or ()}
    levels = (*([] if feature.other is None else [feature.other]), *groups)
    level_of: dict[str, int] = {}
    for level, labels in groups.items():
        for label in labels:
            if level_of.setdefault(_plain(label), levels.index(level)) != levels.index(level):
                raise FairbanditError(f"{name!r}: the label {label!r} is in two groups.")
    _report_strangers(name, feature, [x for labels in groups.values() for x in labels], column)
    codes = np.array([level_of.get(_plain(label), 0) for label in column.labels])[column.codes]
    return _ranked(name, levels) if feature.groups else written_variable(name, levels), codes


def _report_strangers(name: str, feature: Feature, expected: list[str], column: Labels) -> None:
    """Labels that the rule does not list are refused, unless it has a level for the rest."""
    known = set(map(_plain, expected))
    counts = np.bincount(column.codes, minlength=len(column.labels))
    strangers = {
        label: count
        for label, count in zip(column.labels, counts, strict=True)
        if count and _plain(label) not in known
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
    present = set(map(_plain, column.labels))
    for label in expected:
        if _plain(label) not in present:
            log.warning(f"{name!r}: no row has the label {label!r}. {suggest(label, strangers)}")


def _report_lookalikes(name: str, labels: tuple[str, ...]) -> None:
    """Two editions of a file, joined, may have both `Male` and `Male.`"""
    first: dict[str, str] = {}
    for label in labels:
        bare = unicodedata.normalize("NFKC", label).casefold().rstrip(".,; ")
        if (twin := first.setdefault(bare, label)) != label:
            log.warning(f"{name!r} has both {twin!r} and {label!r}. `groups` can make them one.")
            return


def _ranked(name: str, levels: tuple[str, ...]) -> Variable:
    """A variable whose levels count as 0, 1, 2... in a formula."""
    return Variable(name, levels, tuple(map(float, range(len(levels)))))


def _plain(label: str) -> str:
    """A label without its letter case and padding, and with 1.0 as 1."""
    plain = " ".join(unicodedata.normalize("NFC", label).split()).casefold()
    whole, point, fraction = plain.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and set(fraction) == {"0"} else plain


def _shown(numbers: Floats, digits: int) -> tuple[str, ...]:
    """Numbers as short text, in full if they would otherwise look alike."""
    short = tuple(
        np.format_float_positional(n, digits, fractional=False, trim="-") for n in numbers
    )
    return short if len(set(short)) == len(short) else tuple(map(repr, numbers.tolist()))
