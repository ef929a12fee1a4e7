"""What accounts for the gap that an answer opens with."""

import math
from dataclasses import replace

from fairbandit.fairness.deciding import (
    counterpart,
    leading_gap,
)
from fairbandit.fairness.result import AuditResult, Gap, Part
from fairbandit.report.log.comparisons import (
    compared,
)
from fairbandit.report.log.wording import Wording

_NOTABLE = 0.1  # The part of a gap from which a cause of it is named.


def why(words: Wording) -> str | None:
    """The lead's sentence on it, if there is a gap to account for or a feature is held fixed."""
    result, raw = words.result, leading_gap(words.result)
    if math.isnan(raw.value):
        return None
    if result.assumptions.held_fixed:
        return _like_with_like(words, raw)
    return _chief_cause(words, raw) if raw.least_size > 0 else None


def _like_with_like(words: Wording, raw: Gap) -> str:
    result, alike = words.result, words.alike()
    gap = counterpart(result, raw, "outcome", None)
    back = counterpart(result, replace(gap, group=gap.other, other=gap.group), "outcome", None)
    said, said_back = (compared(words, each, names_features=False) for each in (gap, back))
    if min(gap.least_size, back.least_size) > 0 and gap.value * back.value > 0:
        return (
            f"{alike}, which group is behind depends on whom one averages over: {said}, but "
            f"{said_back}"
        )
    if math.isnan(gap.value):
        lead = "the groups cannot be compared"
    elif gap.least_size <= 0:
        lead = "no gap is shown" + " for those two groups" * (len(result.groups) > 2)
    elif raw.least_size <= 0:
        lead = "a gap shows"
    elif gap.value < 0:
        lead = "the gap reverses"
    elif gap.value < (1 - _NOTABLE) * raw.value:
        lead = f"{1 - gap.value / raw.value:.0%} of that gap goes, and the rest remains"
    elif result.criterion.name != "outcome" and gap.value < (1 + _NOTABLE) * raw.value:
        names = words.features(result.assumptions.held_fixed)
        return f"differences in {names} account for next to none of that"
    else:
        lead = "the gap remains"
    return f"{alike}, {lead}: {said}"


def _campaigns_share(words: Wording, raw: Gap) -> str | None:
    """The parts do not show it if the groups got the same arms and responded differently."""
    result, control = words.result, words.result.criterion.control
    if control is None or not result.is_trusted:
        return None
    added, before = (
        counterpart(result, raw, "uplift", None),
        counterpart(result, raw, "outcome", control),
    )
    if added.low <= 0 or not added.value > _NOTABLE * raw.value:
        return None
    text = f"the campaign as it was run accounts for {words.estimate(added)} of that"
    if before.least_size <= 0:
        return f"{text}, and no gap is shown without it"
    if before.value < 0:
        return f"{text}, which is more than all of it"
    return f"{text}, and {words.estimate(before)} would be there without it"


def _chief_cause(words: Wording, raw: Gap) -> str:
    parts = parts_of(words.result, raw)
    direct = next(part for part in parts if part.part == "direct")
    causes = [
        part
        for part in parts
        if part.feature is None
        and part.part not in ("total", "direct")
        and part.low > 0
        and part.value > _NOTABLE * raw.value
    ]
    if not causes:
        if said := _campaigns_share(words, raw):
            return said
        listed = [part for part in parts if part.feature or part.low < part.high]
        if len(listed) == 2:  # The total, and the direct part that equals it.
            return "the study lists no other feature that could account for it"
        alone = [p for p in listed if p.feature and p.low > 0 and p.value > _NOTABLE * raw.value]
        if alone and (part := max(alone, key=lambda each: each.low)).feature:
            text = (
                f"differences in {words.names[part.feature]} alone account for "
                f"{words.estimate(part)} of that"
            )
            if vague := [p.feature for p in listed if p.feature and p.high - p.low > raw.value]:
                text += f", and the log cannot show what {words.features(vague)} may account for"
            return text
        blocks = (part for part in listed if part.part not in ("total", "direct"))
        if max(part.high for part in blocks) > raw.value / 2:
            return "the log is too small, or its groups too unlike, to say what accounts for that"
        return "no feature that the study lists accounts for much of it"
    cause = max(causes, key=lambda part: part.value)
    text = f"{cause_of(words, cause, parts)} for {words.estimate(cause)} of that"
    if direct.high >= 0 and cause.value > raw.value:
        return f"{cause_of(words, cause, parts)} for about all of that: {words.estimate(cause)}"
    if direct.high < 0:
        return (
            f"{text}, which is more than all of it: between {words.people} who are alike in all "
            f"that is listed, and averaged over {words.group(raw.group)}, those are "
            f"{words.estimate(-direct)} ahead"
        )
    return (
        f"{text}, and {words.estimate(direct)} is left between {words.people} who are alike in "
        "all that is listed"
    )


def parts_of(result: AuditResult, gap: Gap) -> list[Part]:
    """The explanation of the gap between two groups."""
    return [p for p in result.explanation if (p.group, p.other) == (gap.group, gap.other)]


def notable_features(block: Part, parts: list[Part]) -> list[Part]:
    """The features of a block that are shown to pull its way, the strongest first."""
    found = [p for p in parts if p.part == block.part and p.feature and p.least_size > 0]
    found = [p for p in found if p.value * block.value > _NOTABLE * block.value**2]
    return sorted(found, key=lambda part: -abs(part.value))[:3]


def cause_of(words: Wording, block: Part, parts: list[Part]) -> str:
    """A subject and its verb, such as `differences in dept account`."""
    if block.part == "allocation":
        return f"who got which {words.option} accounts"
    members = [part.feature for part in parts if part.part == block.part and part.feature]
    if len(members) <= 2:
        return f"differences in {words.features(members)} account"
    chief = [part.feature for part in notable_features(block, parts) if part.feature]
    whole = {"allowed": "allowed features", "features": "other features"}.get(
        block.part, block.part
    )
    if not any(p.part in ("confounders", "allowed") and p.feature for p in parts):
        whole = whole.replace("other", "listed")
    return f"the {whole}{f', chiefly {words.features(chief)},' if chief else ''} account"
