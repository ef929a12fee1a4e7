"""Saying a gap: who gets less of what, than whom, and how surely."""

import math

from fairbandit.fairness.result import AuditResult, Gap, PointEstimate, StratumGap, Subgroup
from fairbandit.report.log.wording import Wording
from fairbandit.report.text import percent


def compared(words: Wording, gap: Gap, *, names_features: bool = True) -> str:
    """A clause that gives a gap with its direction, its interval and what is held fixed."""
    result, words = words.result, words.by(gap.criterion)
    own, other, arm = words.group(gap.group), words.group(gap.other), words.arm(gap.arm)
    size = words.estimate(-gap if gap.value < 0 else gap)
    if math.isnan(gap.value):
        return (
            f"no row shows {gap_name(words, gap)} {between(words, gap)}, which could be as large "
            f"as {words.bound(gap)}"
        )
    if gap.criterion != "outcome" and not result.assumptions.held_fixed:
        less, more = (gap.group, gap.other) if gap.value >= 0 else (gap.other, gap.group)
        high, low = (result.mean(gap.criterion, at, gap.arm).value for at in (more, less))
        first, second = words.group(more), words.group(less)
        if gap.criterion == "allocation":
            return (
                f"{arm} went to {percent(high)} of {first} and {percent(low)} of {second}, a gap "
                f"of {size}"
            )
        arm = arm if gap.arm is None else f"giving everyone {arm}"
        return (
            f"{arm} is worth {words.gain(high)} to {first} and {words.gain(low)} to {second}, "
            f"a gap of {size}"
        )
    lower = "higher" if gap.value < 0 else "lower"
    what = {
        "outcome": words.measure + under(words, gap),
        "uplift": f"what {'giving everyone ' * (gap.arm is not None)}{arm} adds",
        "allocation": f"the share who got {arm}",
    }[gap.criterion]
    tail = held_fixed(words, gap) if names_features else f", averaged over {own}"
    return f"{what} is {size} {lower} for {own} than for {other}{tail}"


def gap_name(words: Wording, gap: Gap) -> str:
    """Such as `the gap in what offer = mail adds`; just `the gap` in a log without arms."""
    if len(words.result.space.arms) == 1:
        return "the gap"
    what = {
        "outcome": f"outcome{under(words, gap)}",
        "uplift": f"what {words.arm(gap.arm)} adds",
        "allocation": f"who got {words.arm(gap.arm)}",
    }
    return f"the gap in {what[gap.criterion]}"


def between(words: Wording, gap: Gap) -> str:
    return f"between {words.group(gap.group)} and {words.group(gap.other)}"


def under(words: Wording, gap: Gap | Subgroup | StratumGap) -> str:
    """Such as ` under offer = mail`; nothing for the campaign as logged, or for its only arm."""
    if gap.arm is None or len(words.result.space.arms) == 1:
        return ""
    return f" under {words.arm(gap.arm)}"


def held_fixed(words: Wording, gap: Gap) -> str:
    """What an adjusted gap holds fixed, and whose users it averages over."""
    if not (names := words.result.assumptions.held_fixed):
        return ""
    return f" with the same {words.features(names)}, averaged over {words.group(gap.group)}"


def smaller_over_larger(gap: Gap) -> PointEstimate:
    """A disparity's ratio, turned so that it is at most 1."""
    assert gap.ratio is not None
    if not gap.value > 0:
        return gap.ratio
    value, low, high = gap.ratio.value, gap.ratio.low, gap.ratio.high
    if not low > 0:
        return PointEstimate(1 / value if value > 0 else math.nan, -math.inf, math.inf)
    return PointEstimate(1 / value if value > 0 else 0.0, 1 / high, 1 / low)


def ratio_text(ratio: PointEstimate) -> str:
    """Such as `0.62 (0.50 to 0.77)`, or a dash if the larger is not shown to be above 0."""
    if not math.isfinite(ratio.value + ratio.low + ratio.high):
        return "–"
    digits = 2 if ratio.high - ratio.low > 0.03 else 3
    value, low, high = (f"{x + 0.0:.{digits}f}" for x in (ratio.value, ratio.low, ratio.high))
    return f"{value} ({low} to {high})".replace("-", "−")


def worst_off(words: Wording) -> str:
    """A clause on the subgroup, or else the kind of user, whose gap is shown to be largest."""
    result, words = words.result, words.judged
    kind, found = result.worst_stratum, next(iter(result.subgroups), None)
    broken = max((tau for tau in result.thresholds if kind.least_size > tau), default=0.0)
    name, held = result.criterion.name, result.assumptions.held_fixed

    def what(row: Subgroup | StratumGap) -> str:
        return {
            "outcome": words.measure + under(words, row),
            "uplift": f"what {words.arm(row.arm)} adds",
            "allocation": f"the share who got {words.arm(row.arm)}",
        }[name]

    alike = f" with the same {words.features(held)}" if held else ""
    if found and found.low > max(broken, kind.least_size / 2):
        return (
            f"among the {percent(round(found.share, 2) or found.share)} with {found.condition}, "
            f"{what(found)} is {words.estimate(found)} lower for "
            f"{words.group(found.group)} than for {words.group(found.other)}{alike}"
        )
    who = f" who have {words.described(kind.labels, ' and ')}" * bool(kind.labels)
    return (
        f"for {words.group(kind.group)}{who}, {what(kind)} is "
        f"{words.estimate(kind if kind.low > 0 else -kind)} "
        f"{'lower' if kind.low > 0 else 'higher'} "
        f"than it would be were they {words.group(kind.other)}"
    )


def stands_out(result: AuditResult) -> bool:
    """Whether the gap of some subgroup is shown to be larger than that of its whole group."""
    whole = {(gap.group, gap.other, gap.arm): gap.value for gap in result.judged}

    def exceeds(found: Subgroup | StratumGap) -> bool:
        sign = 1 if found.low > 0 else -1
        return found.least_size > max(0, sign * whole.get((found.group, found.other, found.arm), 0))

    kinds = [result.worst_stratum] * bool(result.worst_stratum.labels)
    return result.is_trusted and (any(map(exceeds, result.subgroups)) or any(map(exceeds, kinds)))
