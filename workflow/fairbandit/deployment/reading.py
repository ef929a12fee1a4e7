"""Reading a batch's features as the log's were read, or refusing them by cause.

The reader has already taken each column as the same kind as the log's, with the log's decimal mark
where the cells leave that open. What is left is to bring numbers into the log's unit, and labels
into the log's spelling: of dates, durations, yes and no, and codes.
"""

import math
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import partial

import numpy as np

from fairbandit.data.predicates import positions
from fairbandit.errors import FairbanditError, listing, suggest
from fairbandit.io.table import Column, Labels, Numbers, Wanted
from fairbandit.policy_learning.rules import DURATION_UNITS, RulesFile, Support

_CURRENCIES = {"USD": "$", "EUR": "€", "GBP": "£"}
_TRUTH = dict.fromkeys(("true", "yes", "t", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "f", "n", "0"), False)
_DURATION = re.compile(
    r"(?i)-?\d+:\d\d:\d\d(\.\d+)?|P\d.*|PT\d.*"
    r"|(-?[\d.]+ ?(days?|d|hours?|hr?|minutes?|min|seconds?|sec|s|ms),? ?)+(\+?\d+:[\d:.]+)?"
)
_AMOUNT = re.compile(r"([$€£¥]?) ?(-?\d+(?:[.,]\d{1,2}|[.,]\d{4,})?) ?([%$€£¥]?)")
_DAYS = [
    mark.join(order)
    for year, marks in (("%Y", "/-."), ("%y", "/-"))  # 1.2.10 is a version.
    for order in (("%d", "%m", year), ("%m", "%d", year), ("%d", "%b", year))
    for mark in marks
]
_DAYS += ["%Y/%m/%d", "%Y-%m-%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_ISO = "ISO 8601"
_DATE_FORMATS = [_ISO, *(day + at for day in _DAYS for at in ("", " %H:%M", " %H:%M:%S"))]
_LIKE_A_DATE = re.compile(r"\w{1,9}[-/. ]\w{1,9}[-/., ]+\d")

Meaning = Callable[[str], Collection[Hashable]]  # What a label may stand for.


@dataclass(frozen=True)
class ReadingOptions:
    """What settles a batch that is written otherwise than the log."""

    scale: Mapping[str, float] = field(default_factory=dict)  # The batch's unit, in the log's.
    date_format: str | None = None  # As for `datetime.strptime`.


def wanted(known: Support, *, optional: bool) -> Wanted:
    """How the reader should take a feature. A duration may come as a number or as text."""
    kind = "either" if known.unit in DURATION_UNITS and known.kind == "numbers" else known.kind
    cure = "In the study's data it held numbers, so give it as numbers here too."
    return Wanted(known.columns, kind, optional, known.decimal, cure)


def as_in_the_log(
    rules: RulesFile, columns: Mapping[str, Column], options: ReadingOptions
) -> tuple[dict[str, Column], list[str]]:
    """The columns in the log's units and spellings, and warnings of what was assumed.

    A column that no rule tests cannot change an arm, so it is left out if it is in doubt.
    """
    check_scale(rules.features, options)
    found: dict[str, Column] = {}
    warnings: list[str] = []
    for name, column in columns.items():
        tests = [p for p in rules.predicates if p.feature == name]
        cuts = [cut for p in tests for cut in (p.above, p.at_most) if cut is not None]
        try:
            found[name] = as_logged(name, rules.features[name], column, cuts, options, warnings)
        except FairbanditError:
            if tests:
                raise
    return found, warnings


def check_scale(features: Mapping[str, Support], options: ReadingOptions) -> None:
    """Refuse a `scale` that is not a factor of a numeric feature."""
    numeric = [name for name, known in features.items() if known.kind == "numbers"]
    for name, factor in options.scale.items():
        if name not in numeric:
            raise FairbanditError(
                f"`scale`: {name!r} is no numeric feature. {suggest(name, numeric)}"
            )
        if not isinstance(factor, int | float) or not 0 < factor < math.inf:
            raise FairbanditError(f"`scale`: {name} needs a number above 0, not {factor!r}.")


def as_logged(
    name: str,
    known: Support,
    column: Column,
    cuts: Sequence[float],
    options: ReadingOptions,
    warnings: list[str],
) -> Column:
    """One column in the log's unit or spelling. What was assumed is added to `warnings`."""
    if known.kind == "labels":
        assert isinstance(column, Labels)
        return _respelled(name, known, column, options.date_format)
    values = _converted(name, known, column, options.scale.get(name), warnings).values
    return _snapped(Numbers(values), [*cuts, *map(float, known.seen or ()), *(known.range or ())])


def _converted(
    name: str, known: Support, column: Column, scale: float | None, warnings: list[str]
) -> Numbers:
    """The numbers in the log's unit."""
    theirs, unit = known.unit, column.notation.unit
    if isinstance(column, Labels):  # Of a duration: text, or a count too long for a float.
        column, unit = _durations(name, column)
    if column.missing.all():
        return column
    ends = known.range or [float(value) for value in known.seen or "0"]
    if theirs is None:  # Format 1. Percentages are read as fractions, which are small.
        theirs = "" if unit == "%" and max(map(abs, ends)) > 2 else unit
    if scale is not None:
        return _times(column, scale * (100 if unit == "%" else 1) / (100 if theirs == "%" else 1))
    if unit in DURATION_UNITS and theirs in DURATION_UNITS:
        return _times(column, DURATION_UNITS[unit] / DURATION_UNITS[theirs])
    units = {_CURRENCIES.get(each, each) for each in (unit, theirs)}
    if len(units) == 1 or ("" in units and units.isdisjoint({"%", *DURATION_UNITS})):
        return column  # A currency sign may be left out.
    if units == {"%", ""} and _are_fractions(column, ends):
        warnings.append(
            f"{name} is in {_unit(unit)} here, but was in {_unit(theirs)} in the log. "
            "0.5 and 50% were taken to be the same; `scale` can say otherwise."
        )
        return column
    example = {
        ("%", ""): f"{name}=1 if 80% is the log's 80, or {name}=0.01 if it is 0.8",
        ("", "%"): f"{name}=1 if 80 is the log's 80%, or {name}=100 if 0.8 is",
    }.get((unit, theirs), f"{name}=1 if the numbers mean the same")
    raise FairbanditError(
        f"{name} is in {_unit(unit)} here, but was in {_unit(theirs)} in the log. Set `scale` to "
        f"what one of this table's units is in the log's: {example}."
    )


def _are_fractions(column: Numbers, ends: Sequence[float]) -> bool:
    """Whether the log and the batch both lie within ±100%, and the batch has a part of that."""
    values = abs(column.values[~column.missing])
    return bool(max(*map(abs, ends), values.max()) <= 1 and (values % 1).any())


def _unit(unit: str) -> str:
    words = {"": "plain numbers", "%": "per cent"}
    return f"durations counted in {unit}" if unit in DURATION_UNITS else words.get(unit, unit)


def _times(column: Numbers, factor: float) -> Numbers:
    """Rounded to 13 digits, so that 0.07 × 100 is not above a cut at 7."""
    if factor == 1:
        return column
    values, which = np.unique(column.values * factor, return_inverse=True)
    return Numbers(np.array([float(f"{value:.13g}") for value in values])[which])


def _snapped(column: Numbers, named: Sequence[float]) -> Numbers:
    """A short fraction such as 0.3 that has been in single precision becomes itself again."""
    if not (short := {x for x in named if x % 1 and float(f"{x:.6g}") == x}):
        return column
    with np.errstate(over="ignore"):
        values, single = column.values.copy(), column.values.astype(np.float32)
    for number in short:
        values[single == np.float32(number)] = number
    return Numbers(values)


def _durations(name: str, column: Labels) -> tuple[Numbers, str]:
    """The labels as numbers, with their unit."""
    if all(re.fullmatch(r"-?\d+", label) for label in column.labels):
        values, unit = [float(label) for label in column.labels], column.notation.unit
    else:
        values, unit = [_seconds(label, "") for label in column.labels], "s"
    if wrong := [x for x, value in zip(column.labels, values, strict=True) if math.isnan(value)]:
        raise FairbanditError(
            f"{name} was a duration in the log, and {listing(wrong, 3)} is none. Correct it, or "
            "list it under `missing`."
        )
    return Numbers(np.array([*values, np.nan])[column.codes]), unit


def _seconds(label: str, unit: str) -> float:
    """NaN for what is no duration. With a `unit`, the label is a count of it."""
    with suppress(ValueError):
        if unit in DURATION_UNITS:
            return round(float(label) * DURATION_UNITS[unit], 6)
        if _DURATION.fullmatch(label):
            import pandas as pd  # Slow to import, and seldom needed.

            return pd.Timedelta(label).total_seconds()
    return math.nan


def _respelled(name: str, known: Support, column: Labels, date_format: str | None) -> Labels:
    """Each label that stands for one of the log's becomes that one."""
    seen, labels = known.seen or (), column.labels
    is_new = positions(Labels(np.arange(len(labels)), labels), seen) < 0
    units = known.unit or "", column.notation.unit
    is_timed = not DURATION_UNITS.keys().isdisjoint(units)
    if not (seen and labels and (is_new.any() or date_format or is_timed)):
        return column
    theirs: Meaning = _amounts
    ours: Meaning = _amounts
    if formats := _formats_of(seen, date_format):
        theirs, ours = _dates(name, seen, formats, labels, date_format)
        is_new[:] = True  # 03/04 may be the log's 04/03.
    elif is_timed or all(map(_DURATION.fullmatch, seen)):
        theirs, ours = (partial(_duration, unit=unit) for unit in units)
        if is_timed and not (any(map(ours, labels)) and any(map(theirs, seen))):
            if not is_new.all():  # The same counts, which lost or gained their unit on the way.
                return column
            raise FairbanditError(
                f"{name} has {labels[0]!r} where the log had {seen[0]!r}, and only one of them is "
                "a duration with a unit. Store it as the log did."
            )
        is_new[:] = is_timed | is_new
    elif len({_TRUTH.get(label.casefold()) for label in seen} - {None}) == len(seen):
        theirs = ours = _truth
    same: dict[Hashable, set[str]] = {}
    for label in seen:
        for meaning in theirs(label):
            same.setdefault(meaning, set()).add(label)
    spelled = list(labels)
    for at in np.flatnonzero(is_new):
        meanings = ours(labels[at])
        matches = sorted({label for each in meanings for label in same.get(each, ())})
        if len(matches) > 1 and labels[at] not in matches:
            raise FairbanditError(
                f"{name} has {labels[at]!r}, which may be the log's {listing(matches, 3)}. "
                "Write it as the log did."
            )
        if matches and labels[at] not in matches:
            spelled[at] = matches[0]
        elif meanings and not matches and labels[at] in seen:  # It only looks like the log's.
            spelled[at] = str(next(iter(meanings)))
    return Labels(column.codes, tuple(spelled))


def _truth(label: str) -> list[bool]:
    return [_TRUTH[word]] if (word := label.casefold()) in _TRUTH else []


def _duration(label: str, unit: str) -> list[float]:
    return [] if math.isnan(seconds := _seconds(label, unit)) else [seconds]


def _amounts(label: str) -> list[tuple[float, str]]:
    """612 is the code 00612, and 20% is 20 or 0.2. But version 3.10 is not 3.1."""
    if not (found := _AMOUNT.fullmatch(label)):
        return []
    unit, number = found[1] + found[3], float(found[2].replace(",", "."))
    if not unit:
        is_version = re.search(r"\.\d*0$", label)
        return [] if is_version else [(number, mark) for mark in ("", *"%$€£¥")]
    return [(number, unit), *[(round(number / 100, 12), "")] * (unit == "%")]


def _parsed(label: str, pattern: str) -> datetime | None:
    with suppress(ValueError, re.error):
        if pattern != _ISO:
            return datetime.strptime(label, pattern)
        return datetime.fromisoformat(label)
    return None


def _formats_of(labels: Sequence[str], given: str | None) -> list[str]:
    """The formats in which all of the labels are dates, one for each way to read them."""
    if given and all(_parsed(label, given) for label in labels):
        return [given]
    if not all(map(_LIKE_A_DATE.match, labels)):
        return []
    fitting = (each for each in _DATE_FORMATS if all(_parsed(label, each) for label in labels))
    return list({tuple(_parsed(x, each) for x in labels): each for each in fitting}.values())


def _dates(
    name: str, seen: Sequence[str], formats: list[str], labels: Sequence[str], given: str | None
) -> tuple[Meaning, Meaning]:
    """How to read the log's dates, which have one of `formats`, and how the batch's."""
    dated = [label for label in labels if re.search(r"\d", label)]  # Not "unknown", say.
    own = _formats_of(dated, given) if dated else formats
    if given and given not in (*own, *formats):
        raise FairbanditError(f"`date_format`: {name} has {dated[0]!r}, which is not {given}.")
    if own != [given] and (shared := [f for f in formats if all(_parsed(x, f) for x in dated)]):
        formats = own = shared[:1]
    if not own and any(_parsed(label, formats[0]) for label in dated):
        formats = own = formats[:1]  # The others are no dates, and will count as new labels.
    if len(own) != 1 or len(formats) != 1:
        doubt = own if len(own) != 1 else formats
        cause = "as a date, or not all in one format" if not doubt else "with certainty"
        raise FairbanditError(
            f"{name} has {dated[0]!r} where the log had dates such as {seen[0]!r}, and one of them "
            f"cannot be read {cause}. Set `date_format`, such as "
            f"{' or '.join(doubt or ['%d/%m/%Y'])}."
        )
    logged = [moment for label in seen if (moment := _parsed(label, formats[0]))]
    by_day = all(moment.time() == time() for moment in logged)
    is_zoned = all(m.tzinfo for m in (*logged, *filter(None, (_parsed(x, own[0]) for x in dated))))

    def meaning(label: str, pattern: str) -> list[Hashable]:
        if not (moment := _parsed(label, pattern)):
            return []
        return [moment.date() if by_day else moment if is_zoned else moment.replace(tzinfo=None)]

    return partial(meaning, pattern=formats[0]), partial(meaning, pattern=own[0])
