"""Which of a log's many gaps a verdict turns on, and which an answer speaks of first.

The lead, the table and the robustness value all take their gap from here, so they agree.
"""

import math
from collections.abc import Hashable, Iterable

from fairbandit.config.schema import CriterionName
from fairbandit.fairness.result import AuditResult, Gap
from fairbandit.fairness.verdict import CANNOT_TELL, FAIR, UNFAIR, verdicts


def overall_verdict(result: AuditResult) -> str | None:
    """The worst verdict at the study's own thresholds and ratio, or None if it has neither.

    The groups lead, but a subgroup that is treated unfairly is never hidden behind them.
    """
    found = {result.verdicts[0].ratio_verdict} - {None}
    for row in result.verdicts if result.has_own_thresholds else ():
        found.add(UNFAIR if row.verdict == UNFAIR else row.group_verdict)
    return next((each for each in (UNFAIR, CANNOT_TELL, FAIR) if each in found), None)


def deciding_gap(result: AuditResult, tau: float | None = None) -> Gap:
    """The judged gap that the verdict at `tau` turns on; by default, at the strictest threshold.

    It is between main groups, unless only a small or blank group's gap is shown to pass `tau`.
    """
    tau = result.strictest if tau is None else tau
    main, minor = main_deciding_gap(result, tau), minor_gaps(result)
    if minor and (gap := clearest(minor)).least_size > tau >= main.least_size:
        return gap
    return main


def main_deciding_gap(result: AuditResult, tau: float | None = None) -> Gap:
    """The same between main groups. If every gap is within `tau`, it is the nearest to failing."""
    tau = result.strictest if tau is None else tau
    gaps = offered(result, result.judged) or result.judged
    not_within = [gap for gap in gaps if max(gap.least_size, gap.least_tau) > tau]
    return featured(not_within) if not_within else widest(gaps)


def deciding_ratio(result: AuditResult) -> Gap | None:
    """The disparity that the verdict by `min_ratio` turns on, if the study sets one."""
    if (least := result.min_ratio) is None:
        return None
    gaps = [g for g in result.disparities() if result.criterion.has_ratio(g.criterion, g.arm)]
    is_mirrored = not result.assumptions.held_fixed  # If so, that of those who get less will do.
    if failed := [gap for gap in gaps if gap.greatest_ratio < least]:
        return min(failed, key=lambda gap: (is_mirrored and gap.value < 0, gap.greatest_ratio))
    covered = [g for g in gaps if not any(result.groups[at].is_tiny for at in (g.group, g.other))]
    unsettled = [gap for gap in covered if gap.least_ratio < least]
    found = [gap for gap in unsettled if is_main(result, gap)] or unsettled or covered
    return min(found, key=lambda gap: (is_mirrored and gap.value < 0, gap.least_ratio))


def main_ratios_are_fair(result: AuditResult) -> bool:
    """Whether the study has a minimum ratio, and the main groups are shown to meet it."""
    if (least := result.min_ratio) is None or not result.is_trusted:
        return False
    gaps = (g for g in result.disparities() if result.criterion.has_ratio(g.criterion, g.arm))
    return all(gap.least_ratio >= least for gap in gaps if is_main(result, gap))


def minor_gaps(result: AuditResult) -> list[Gap]:
    """The judged gaps of the groups that come after the main ones."""
    return [gap for gap in result.judged if not is_main(result, gap) and gap.low < gap.high]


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
    taus = (0.0, *result.own_thresholds)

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


def identity(result: AuditResult, gap: Gap) -> Hashable:
    """Equal for gaps that say the same: mirror images, or a log as run and its only arm.

    With features held fixed, the gap back is averaged over other users, and is no mirror image.
    """
    pair = gap.group, gap.other
    arm = gap.arm if len(result.space.arms) > 1 else None
    return gap.criterion, pair if result.assumptions.held_fixed else frozenset(pair), arm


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
