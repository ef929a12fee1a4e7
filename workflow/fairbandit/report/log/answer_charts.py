"""The charts of a log's answer: what each group got, why they differ, and the gaps that are judged.

Each is a few labelled rows over one axis. `resources/report/brief.html` draws them in the page
itself, and not as pictures, so that their text wraps on a phone and stays readable in print.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from fairbandit.fairness.deciding import (
    counterpart,
    is_main,
    leading_gap,
    minor_gaps,
    offered,
    verdict_of,
)
from fairbandit.fairness.result import Gap, Part, PointEstimate
from fairbandit.fairness.verdict import FAIR, UNFAIR
from fairbandit.report.log.causes import notable_features, parts_of
from fairbandit.report.log.comparisons import ratio_text, smaller_over_larger
from fairbandit.report.log.tables import PART_NAMES
from fairbandit.report.log.wording import Wording
from fairbandit.report.text import counted, number

Tone = Literal["plain", "pale", "opposed", "alarm"]


@dataclass(frozen=True)
class Mark:
    """One row of a chart: a bar from `start` to the estimate, or a dot if there is no `start`."""

    label: str
    note: str
    text: str  # Its figures, in words.
    at: PointEstimate
    start: float | None = None
    tone: Tone = "plain"

    @property
    def has_value(self) -> bool:
        return math.isfinite(self.at.value)


@dataclass(frozen=True)
class Chart:
    """Marks over one axis, which always shows 0."""

    title: str
    caption: str
    marks: Sequence[Mark]
    unit: Literal["%", "points", ""]  # The first two are hundredths.
    limits: Sequence[float] = ()  # Drawn as dashed lines.
    is_waterfall: bool = False  # Each bar is then joined to the next.

    @cached_property
    def ticks(self) -> list[tuple[float, str]]:
        """Round values that span the chart, each with its label."""
        from matplotlib.ticker import MaxNLocator  # Here, so that an answer in text needs none.

        ends = (x for mark in self.marks for x in (mark.at.value, mark.at.low, mark.at.high))
        shown = [0.0, *self.limits, *filter(math.isfinite, ends)]
        low, high = min(shown), max(shown)
        size = max(high, -low)
        locator = MaxNLocator(5 if 1e-3 < size < 1e4 else 3, steps=[1, 2, 2.5, 5, 10])
        values = map(float, locator.tick_values(low, high if high > low else 1.0))
        scale, sign = 100.0 if self.unit else 1.0, "%" * (self.unit == "%")
        if size >= 1e6:  # Written out, these would run into each other on a phone.
            scale, sign = (1e-9, " billion") if size >= 1e9 else (1e-6, " million")
        return [(x, number(x * scale, 4) + sign * (x != 0 or sign == "%")) for x in values]

    def place(self, value: float) -> float:
        """How far along the axis a value lies, in per cent. An infinite one lies at an end."""
        low, high = self.ticks[0][0], self.ticks[-1][0]
        return round(100 * (min(max(value, low), high) - low) / (high - low), 2)


def charts_of(words: Wording, most: int) -> list[Chart]:
    """Two or three charts, of at `most` so many groups or gaps. None shows a default threshold."""
    result = words.result
    by_ratio = None if result.has_own_thresholds else ratios(words, most)
    found = outcomes(words, most), waterfall(words), by_ratio or gaps(words, most)
    return [chart for chart in found if chart and chart.marks]


def outcomes(words: Wording, most: int) -> Chart:
    """Each group's mean outcome as logged, by the attribute that the answer leads with."""
    result, lead = words.result, leading_gap(words.result)
    attributes, named = result.groups[lead.group].attributes, (lead.group, lead.other)
    groups = [at for at, group in enumerate(result.groups) if group.attributes == attributes]
    chosen = sorted(groups, key=lambda at: (at not in named, -result.groups[at].rows))[:most]
    means = [result.mean("outcome", at) for at in chosen]
    marks = [
        Mark(
            words.group(mean.group),
            counted(result.groups[mean.group].rows, "row"),
            f"{words.level(mean.value)} ({words.bare(mean.low)} to {words.bare(mean.high)})",
            mean,
            0.0,
            "plain" if result.groups[mean.group].is_main else "pale",
        )
        for mean in sorted(means, key=lambda m: (not result.groups[m.group].is_main, -m.value))
    ]
    caption = f"Each bar is {words.measure} in the log, and each thin line its 95% interval."
    if len(chosen) < len(groups):
        caption += (
            f" Of the {len(groups):,} groups, these are the two that differ most clearly, and the "
            "largest of the others."
        )
    return Chart("What each group got", caption, marks, "%" if words.is_rate else "")


def waterfall(words: Wording) -> Chart | None:
    """The gap in outcome, less one part after another. None if it has no parts to take away."""
    result, raw = words.result, leading_gap(words.result)
    parts = parts_of(result, raw)
    whole = {part.part: part for part in parts if part.feature is None}
    causes = [p for name, p in whole.items() if name not in ("total", "direct") and p.low < p.high]
    if not causes or any(math.isnan(part.value) for part in whole.values()):
        return None

    def total(label: str, note: str, found: PointEstimate) -> Mark:
        return Mark(label, note, _figures(words, found), found, 0.0)

    own, other = words.group(raw.group), words.group(raw.other)
    marks, left = [total(PART_NAMES["total"], "", raw)], raw.value
    held = [part for part in causes if part.part in ("confounders", "allowed")]
    for part in causes:
        end = PointEstimate(left - part.value, left - part.high, left - part.low)
        label, note = (
            PART_NAMES[part.part].format(option=words.option),
            _members(words, part, parts),
        )
        tone: Tone = "pale" if part.value >= 0 else "opposed"
        marks.append(Mark(label, note, _figures(words, part), end, left, tone))
        left = end.value
        if held and part is held[-1]:  # With the interval that the lead gives it.
            adjusted = counterpart(result, raw, "outcome", None)
            marks.append(total("The gap that is left", words.alike(2), adjusted))
    if causes != held:
        marks.append(total(PART_NAMES["direct"], "with all of these alike", whole["direct"]))
    caption = (
        f"The first bar is how much lower {words.measure} is for {own} than for {other}. Each "
        "light bar takes away the part that one cause accounts for, and a dark bar is what is "
        f"left, averaged over {own}."
    )
    if min(*(part.value for part in causes), *(m.at.value for m in marks)) < 0:
        caption += f" A negative figure favours {own}."
    title = "Why there is a gap" if raw.least_size > 0 else "What makes up the difference"
    return Chart(title, caption, marks, "points" if words.is_rate else "", is_waterfall=True)


def _members(words: Wording, block: Part, parts: list[Part]) -> str:
    names = [part.feature for part in parts if part.part == block.part and part.feature]
    if block.part == "allocation" or not names:
        return ""
    if len(names) <= 3:
        return words.features(names)
    chief = [part.feature for part in notable_features(block, parts) if part.feature]
    return f"chiefly {words.features(chief)}" if chief else counted(len(names), "feature")


def gaps(words: Wording, most: int) -> Chart:
    """The gaps that are judged, against the study's own thresholds if it has any."""
    result, words = words.result, words.judged
    taus = result.own_thresholds

    def severity(gap: Gap) -> tuple[int, int]:
        found = [verdict_of(result, [gap], tau) for tau in taus or (0.0,)]
        return found.count(UNFAIR), -found.count(FAIR)

    judged = [*offered(result, result.judged), *minor_gaps(result)]
    if len(result.space.arms) == 1:  # Its only arm is the campaign as it was run.
        judged = [gap for gap in judged if gap.ratio]
    chosen, cut = _worst(words, judged, severity, most)
    marks = []
    for gap in chosen:
        found = -gap if gap.value < 0 else gap
        tone: Tone = "alarm" if taus and severity(gap)[0] else "plain"
        marks.append(Mark(*_named(words, gap), _figures(words, found), found, tone=tone))
    name = result.criterion.name
    what = {
        "outcome": words.measure,
        "uplift": f"what each {words.option} adds (its uplift)",
        "allocation": f"the share who got each {words.option}",
    }[name]
    caption = f"How much lower {what} is for the first group than for the second{_alike(words)}."
    if taus:
        are = "line is the threshold" if len(taus) == 1 else "lines are thresholds"
        caption += (
            f" The dashed {are} of {words.thresholds(taus)}, either way. A gap is unfair at a "
            "threshold if its whole interval lies beyond it."
        )
    else:
        caption += " A gap whose interval reaches 0 may be chance."
    # A threshold holds both ways, but its mirror image matters only where an interval nears it.
    limits = [*taus, *(-tau for tau in taus if any(m.at.low < -tau / 2 for m in marks))]
    title = f"The gap{'s' * (len(marks) > 1)}" + words.respect
    title += f", against the threshold{'s' * (len(taus) > 1)}" if taus else ", with the uncertainty"
    return Chart(title, caption + cut, marks, "points" if words.is_rate else "", limits)


def ratios(words: Wording, most: int) -> Chart | None:
    """The ratios that are judged, against `min_ratio`. None if there is no such ratio to draw."""
    result, least = words.result, words.result.min_ratio
    judged = [
        gap
        for gap in result.disparities()
        if result.criterion.has_ratio(gap.criterion, gap.arm)
        and ratio_text(smaller_over_larger(gap)) != "–"
    ]
    if least is None or not judged:
        return None

    def severity(gap: Gap) -> tuple[int, int]:
        return result.is_trusted and gap.greatest_ratio < least, gap.least_ratio < least

    chosen, cut = _worst(words, judged, severity, most)
    marks = []
    for gap in chosen:
        found = smaller_over_larger(gap)
        tone: Tone = "alarm" if severity(gap)[0] else "plain"
        marks.append(Mark(*_named(words, gap), ratio_text(found), found, tone=tone))
    caption = (
        f"What the first group gets, divided by what the second gets{_alike(words)}. At 1 they are "
        f"equal. The dashed line is the minimum of {least:g}, and a ratio is unfair if its whole "
        "interval lies below it."
    )
    title = f"The ratio{'s' * (len(marks) > 1)}, against the minimum"
    return Chart(title, caption + cut, marks, "", [least])


def _worst(
    words: Wording, found: Iterable[Gap], severity: Callable[[Gap], tuple[int, int]], most: int
) -> tuple[list[Gap], str]:
    """The gaps to draw, the main groups' first, and a note on any that are left out.

    Of a gap and its mirror image it takes the one with the worse verdict, and then the one that is
    about those who get less. A cut keeps the worst verdicts, whichever groups have them; then the
    gaps that are shown to be largest; and then those that could be.
    """
    ordered = sorted(((severity(gap), gap) for gap in found), key=lambda p: (p[0], p[1].value >= 0))
    distinct = {(g.criterion, g.arm, frozenset((g.group, g.other))): (s, g) for s, g in ordered}

    def rank(gap: Gap) -> tuple[bool, float, float]:
        return is_main(words.result, gap), max(gap.least_size, 0), gap.greatest_size

    chosen = sorted(distinct.values(), key=lambda pair: (pair[0], rank(pair[1])))[-most:]
    cut = f" These are the {most} worst of {len(distinct):,}." * (len(distinct) > most)
    return sorted((gap for _, gap in chosen), key=rank, reverse=True), cut


def _named(words: Wording, gap: Gap) -> tuple[str, str]:
    """A label and its note: the gap's arm, and its groups with that which gets less first."""
    less, more = (gap.other, gap.group) if gap.value < 0 else (gap.group, gap.other)
    said = [f"{words.group(less)} against {words.group(more)}"]
    if gap.criterion == "allocation":
        said.insert(0, f"who got {words.arm(gap.arm)}")
    elif len(words.result.space.arms) > 1:
        said.insert(0, words.arm(gap.arm))
    if words.result.assumptions.held_fixed and less != gap.group:
        said.append("here averaged over the second")
    return said[0], ", ".join(said[1:])


def _figures(words: Wording, found: PointEstimate) -> str:
    """Without the unit, which the axis gives."""
    return words.estimate(found) if math.isnan(found.value) else words.cell(found)


def _alike(words: Wording) -> str:
    if names := words.result.assumptions.held_fixed:
        return f", with the same {words.features(names)} and averaged over the first"
    return ""
