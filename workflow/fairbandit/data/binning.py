"""One column into one discrete variable, by the study's rule."""

import logging
import unicodedata
from itertools import pairwise

import numpy as np

from fairbandit.arrays import Floats, Ints
from fairbandit.causal.network import Variable
from fairbandit.data.table import Labels, Numbers, Wanted
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.study.parts import Feature
from fairbandit.study.written import written_variable

log = logging.getLogger("fairbandit")

FEW = (
    10  # Without a rule, a numeric column keeps up to this many values; more are cut at quartiles.
)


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
    occurs = np.bincount(codes, minlength=variable.size) > 0
    kept = np.flatnonzero(occurs)
    levels = tuple(variable.levels[code] for code in kept)
    if len(levels) == 1:
        log.warning(
            f"{name!r} comes out constant: it is {levels[0]!r} in every row. Check its rule."
        )
    elif not occurs.all() and (feature.groups or feature.values or feature.cuts):
        log.warning(
            f"{name!r}: no row has {listing(v for v in variable.levels if v not in levels)}."
        )
    numbers = variable.numbers and tuple(variable.numbers[code] for code in kept)
    return Variable(name, levels, numbers), (np.cumsum(occurs) - 1).astype(np.int32)[codes]


def _from_numbers(name: str, feature: Feature, values: Floats) -> tuple[Variable, Ints]:
    """A value equal to a cut point falls below it."""
    if feature.above is not None:
        is_statistic = isinstance(feature.above, str)  # "median" or "mean"
        cuts = np.array([getattr(np, feature.above)(values) if is_statistic else feature.above])
    elif feature.cuts:
        cuts = np.array(feature.cuts)
    else:
        if not feature.quantiles and len(seen := np.unique(values)) <= FEW:
            return Variable(name, _shown(seen, 15), tuple(seen.tolist())), np.searchsorted(
                seen, values
            )
        parts = feature.quantiles or 4
        cuts = np.unique(np.quantile(values, np.arange(1, parts) / parts))
        if len(cuts) == 1 and cuts[0] == values.max() > values.min():  # Most rows are at the top.
            cuts = np.array([values[values < cuts[0]].max()])
        if not feature.quantiles:
            log.info(f"{name!r} has many values and no rule, so it is cut at its quartiles.")
    ends = _shown(cuts, 7)
    levels = (f"<={ends[0]}", *(f"({a}, {b}]" for a, b in pairwise(ends)), f">{ends[-1]}")
    return Variable(name, levels, tuple(map(float, range(len(levels))))), np.searchsorted(
        cuts, values
    )


def _from_groups(name: str, feature: Feature, column: Labels) -> tuple[Variable, Ints]:
    groups = feature.groups or {value: (value,) for value in feature.values or ()}
    levels = (*([] if feature.other is None else [feature.other]), *groups)
    level_of: dict[str, int] = {}
    for level, labels in groups.items():
        for label in labels:
            if level_of.setdefault(_plain(label), levels.index(level)) != levels.index(level):
                raise FairbanditError(f"{name!r}: the label {label!r} is in two groups.")
    counts = np.bincount(column.codes, minlength=len(column.labels))
    strangers = {
        label: count
        for label, count in zip(column.labels, counts, strict=True)
        if count and _plain(label) not in level_of
    }
    if strangers and feature.other is None:
        expected = [label for labels in groups.values() for label in labels]
        cure = (
            "Add it to a group, or name a level for the rest with `other`"
            if feature.groups
            else "Add it to `values`"
        )
        raise FairbanditError(
            f"{name!r} has {listing(strangers, 4)} in {sum(strangers.values()):,} rows, which its "
            "rule does not expect. "
            f"{suggest(next(iter(strangers)), expected)} {cure}, or list it under `missing`."
        )
    if strangers:
        log.info(f"{name!r}: {listing(strangers)} count as {feature.other!r}.")
    codes = np.array([level_of.get(_plain(label), 0) for label in column.labels])[column.codes]
    if feature.groups:
        return Variable(name, levels, tuple(map(float, range(len(levels))))), codes
    return written_variable(name, levels), codes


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
