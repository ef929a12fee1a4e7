"""What a log says of a user's own decisions: as rows, as warnings, and as text."""

from collections.abc import Iterator

from fairbandit.fairness.verdict import CANNOT_TELL, FAIR
from fairbandit.policy_learning.evaluation import Evaluation
from fairbandit.report.log.rule_text import COMPARED, by_ratio, doubted, held_up_by, shown
from fairbandit.report.text import joined, one_line, percent

_GAPS_NAMED = 3
_PAST_TAU = (
    "A verdict of fair needs only a one-sided 95% bound within τ, so the two-sided interval may "
    "pass τ a little."
)


def evaluation_rows(found: Evaluation) -> Iterator[dict[str, object]]:
    """A row for each threshold and group, everyone first."""
    for at, tau in enumerate(found.thresholds):
        for group in found.groups:
            yield {
                "group": group.group,
                "tau": tau,
                **vars(group.reward),
                "gap": group.gap.value,
                "gap_low": group.gap.low,
                "gap_high": group.gap.high,
                "verdict": group.verdicts[at],
                "other": group.other,
                "criterion": found.criterion,
                "no_overlap": group.no_overlap,
                "ratio_verdict": found.ratio.verdict if found.ratio and not group.group else None,
            }


def evaluation_warnings(found: Evaluation) -> list[str]:
    """What a reader must know before trusting the figures."""
    lines = []
    if not found.trusted:
        lines.append("The log contradicts its propensities, so no verdict is given.")
    if found.agreement:
        seen, expected = map(percent, found.agreement)
        lines.append(
            f"The decisions match the logged arm in {seen} of rows, where the propensities explain "
            f"about {expected}. So they depend on something that also decided the logged arm, or "
            "on that arm itself. The figures may be biased, and no verdict is given. List what the "
            "decisions go by under `users`, or give the log's `propensity`."
        )
    if found.overlap_gaps:
        gaps = sorted(found.overlap_gaps, key=lambda gap: -gap.share)[:_GAPS_NAMED]
        places = [
            f"{percent(gap.share)} of those with {gap.group} would get {gap.arm}"
            + (f", mostly where {gap.mostly}" if gap.mostly else "")
            for gap in gaps
        ]
        lines.append(
            f"The log has no overlap for {percent(found.groups[0].no_overlap)} of the decisions: "
            f"it all but never gave that arm to such users ({'; '.join(places)}). The intervals "
            "allow any reward for them, and the estimates assume that they are like the rest."
        )
    lines += doubted(found.doubts, "This evaluation")
    lines.append(
        "If these decisions were fitted on this log's rows, they look better here than they will "
        "do on new users, and may look fairer. Evaluate them on rows that they have not seen."
    )
    return lines


def evaluation_text(found: Evaluation, *, has_thresholds: bool) -> str:
    """What `fairbandit evaluate` prints. It has a verdict only if the study sets thresholds."""
    everyone, *groups = found.groups
    lines = [
        f"These decisions would earn a mean reward of {shown(everyone.reward)}, against "
        f"{shown(found.logged)} as logged: a change of {shown(found.change)}.",
        f"The widest gap between two groups' {COMPARED[found.criterion]} would be "
        f"{shown(everyone.gap)}.",
    ]
    taus = found.thresholds if has_thresholds else ()
    if taus:
        pairs = zip(everyone.verdicts, taus, strict=True)
        said = [f"{verdict} at τ = {tau:g}" for verdict, tau in pairs]
        lines.append(f"The verdict on the groups' averages: {joined(said, len(said))}.")
        if any(
            v == FAIR and tau < everyone.gap.high
            for v, tau in zip(everyone.verdicts, taus, strict=True)
        ):
            lines.append(_PAST_TAU)
        small = found.small_groups
        open_taus = [tau for at, tau in enumerate(taus) if everyone.verdicts[at] == CANNOT_TELL]
        if small and any(small.main_gap.high <= tau < everyone.gap.high for tau in open_taus):
            lines.append(held_up_by(small))
    elif not found.ratio:
        lines.append("Set `thresholds` to the largest gap that you accept, to get a verdict.")
    if found.ratio:
        lines.append(by_ratio(found.ratio, "These decisions"))
    if found.doubts:
        lines.append("All of this is in doubt, as the warnings say.")
    cells = [["group", "value", "gap", "against", *(f"τ = {tau:g}" for tau in taus)]]
    cells += [
        [
            one_line(row.group or "everyone"),
            shown(row.reward),
            shown(row.gap),
            one_line(row.other or ""),
            *row.verdicts[: len(taus)],
        ]
        for row in (everyone, *groups)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    key = (
        "The value is the mean reward, before costs. A group's gap is what it would get as the "
        "other group less its own, so a gap above 0 is against it. Intervals are 95%."
    )
    return "\n".join([*lines, "", *table, "", key])
