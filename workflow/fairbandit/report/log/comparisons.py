"""Choosing the gap to speak of, and saying it: who gets less of what, than whom, and how surely."""

import math
from collections.abc import Iterable

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.result import AuditResult, Gap, PointEstimate, StratumGap, Subgroup
from fairbandit.fairness.verdict import CANNOT_TELL, verdicts
from fairbandit.report.log.wording import Wording
from fairbandit.report.text import percent


def is_main(result: AuditResult, gap: Gap) -> bool:
    """Whether both groups are ones that an answer leads with."""
    both = result.groups[gap.group], result.groups[gap.other]
    return all(group.is_main and not group.is_tiny for group in both)


def main_gaps(result: AuditResult, gaps: Iterable[Gap]) -> list[Gap]:
    """Those between main groups, but for any that is 0 by definition: the control's uplift."""
    return [gap for gap in gaps if is_main(result, gap) and gap.low < gap.high]


def clearest(gaps: Iterable[Gap]) -> Gap:
    """The gap that is shown to be largest or, if none is shown, that comes nearest to it.

    Of equals it is the one that is plainest to say: of those who get less, and as logged.
    """
    ordered = sorted(gaps, key=lambda gap: (not gap.value >= 0, gap.arm is not None))
    scale = max(gap.greatest_size for gap in ordered) or 1.0
    return max(
        ordered, key=lambda gap: (not math.isnan(gap.value), round(gap.least_size / scale, 9))
    )


def widest(gaps: Iterable[Gap]) -> Gap:
    """The gap that could be largest."""
    ordered = sorted(gaps, key=lambda gap: (not gap.value >= 0, gap.arm is not None))
    scale = max(gap.greatest_size for gap in ordered) or 1.0
    return max(ordered, key=lambda gap: round(gap.greatest_size / scale, 9))


def featured(gaps: list[Gap]) -> Gap:
    """The clearest gap or, if none is shown, the one that could be largest."""
    return found if (found := clearest(gaps)).least_size > 0 else widest(gaps)


def leading_gap(result: AuditResult) -> Gap:
    """The raw gap in outcome that an answer opens with: the clearest by a single attribute."""
    gaps = [gap for gap in result.raw_gaps if len(result.groups[gap.group].attributes) == 1]
    return clearest(gap for gap in gaps if is_main(result, gap))


def disparity(result: AuditResult, criterion: CriterionName) -> Gap | None:
    """The clearest gap of the campaign as it was run, by one criterion, if the log has that."""
    return featured(gaps) if (gaps := one_way(result, result.disparities(criterion))) else None


def offered(result: AuditResult, gaps: Iterable[Gap]) -> list[Gap]:
    """The main gaps, without that in who got the control if the one other arm says the same."""
    control = result.criterion.control if len(result.space.arms) == 2 else None
    gaps = main_gaps(result, gaps)
    return [g for g in gaps if control is None or (g.criterion, g.arm) != ("allocation", control)]


def one_way(result: AuditResult, gaps: Iterable[Gap]) -> list[Gap]:
    """The offered gaps of those who get less, and any gap back that has another verdict.

    With features held fixed, the two groups that an answer leads with keep the same direction.
    """
    first = leading_gap(result)
    pair = {first.group, first.other} if result.assumptions.held_fixed else None
    by_key = {(g.criterion, g.arm, g.group, g.other): g for g in offered(result, gaps)}
    taus = (0.0, *result.thresholds) if result.has_own_thresholds else (0.0,)

    def repeats(gap: Gap) -> bool:
        back = by_key.get((gap.criterion, gap.arm, gap.other, gap.group))
        if back is None or not gap.value * back.value < 0:
            return False
        if gap.group == first.group if {gap.group, gap.other} == pair else gap.value > 0:
            return False
        return all(
            (gap.least_size > tau, gap.least_tau > tau)
            == (back.least_size > tau, back.least_tau > tau)
            for tau in taus
        )

    return [gap for gap in by_key.values() if not repeats(gap)]


def counterpart(result: AuditResult, gap: Gap, criterion: CriterionName, arm: int | None) -> Gap:
    """The gap between the same two groups, by another criterion or under another arm."""
    wanted = criterion, gap.group, gap.other, arm
    return next(g for g in result.gaps if (g.criterion, g.group, g.other, g.arm) == wanted)


def verdict_of(result: AuditResult, gaps: Iterable[Gap], tau: float) -> str:
    """The verdict on some gaps together."""
    if not result.is_trusted:
        return CANNOT_TELL
    least_size, least_tau = zip(
        (0.0, 0.0), *((g.least_size, g.least_tau) for g in gaps), strict=True
    )
    return str(verdicts(max(least_size), max(least_tau), tau))


def compared(words: Wording, gap: Gap) -> str:
    """A clause that gives a gap with its direction, its interval and what is held fixed."""
    result, words = words.result, words.by(gap.criterion)
    own, other, arm = words.group(gap.group), words.group(gap.other), words.arm(gap.arm)
    size = words.estimate(-gap if gap.value < 0 else gap)
    if math.isnan(gap.value):
        return (
            f"no row shows the gap in {gap.criterion} between {own} and {other}{under(words, gap)}"
            f", which could be as large as {words.bound(gap)}"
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
            f"a gap in uplift of {size}"
        )
    lower = "higher" if gap.value < 0 else "lower"
    what = {
        "outcome": words.measure + under(words, gap),
        "uplift": f"the uplift from {'giving everyone ' * (gap.arm is not None)}{arm}",
        "allocation": f"the share who got {arm}",
    }[gap.criterion]
    return f"{what} is {size} {lower} for {own} than for {other}{held_fixed(words, gap)}"


def under(words: Wording, gap: Gap | Subgroup | StratumGap) -> str:
    """Such as ` under offer = mail`; nothing for the campaign as logged, or for its only arm."""
    if gap.arm is None or len(words.result.space.arms) == 1:
        return ""
    name = gap.criterion if isinstance(gap, Gap) else words.result.criterion.name
    lead = {"outcome": "under", "uplift": "from", "allocation": "for"}[name]
    return f" {lead} {words.arm(gap.arm)}"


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
    what = {"outcome": words.measure, "uplift": "the uplift", "allocation": "the share"}[name]
    alike = f" with the same {words.features(held)}" if held else ""
    if found and found.low > max(broken, kind.least_size / 2):
        return (
            f"among the {percent(round(found.share, 2) or found.share)} with {found.condition}, "
            f"{what}{under(words, found)} is {words.estimate(found)} lower for "
            f"{words.group(found.group)} than for {words.group(found.other)}{alike}"
        )
    who = f" who have {words.described(kind.labels, ' and ')}" * bool(kind.labels)
    return (
        f"for {words.group(kind.group)}{who}, {what}{under(words, kind)} is "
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
