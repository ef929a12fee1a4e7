"""The sentences that say who gets more, by how much, and why."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairbandit.data.binning import MISSING
from fairbandit.log_audit.groups import GroupGaps
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.means import LOGGED
from fairbandit.log_audit.subgroups import Subgroup
from fairbandit.log_audit.verdict import UNFAIR, WorstKind
from fairbandit.report.log.wording import Wording, joined, sentence
from fairbandit.report.text import percent


def no_uplift(words: Wording) -> str | None:
    yardstick = words.evidence.yardstick
    if not yardstick.is_chance or yardstick.uplift is None or yardstick.arm is None:
        return None
    return (
        f"No arm's average uplift is beyond chance; that of {words.arm(yardstick.arm)} is "
        f"{words.at(yardstick.uplift, ())}."
    )


def lead(words: Wording) -> str:
    """The two groups whose outcomes differ most clearly, as they were logged."""
    evidence = words.evidence
    singles = [at for at, gaps in enumerate(evidence.groupings) if len(gaps.attributes) == 1]
    pairs = {at: _lead_pair(evidence.groupings[at]) for at in singles}
    at = max(singles, key=lambda at: evidence.groupings[at].overall.low[pairs[at]])
    gaps, (behind, ahead) = evidence.groupings[at], pairs[at]
    for group in behind, ahead:
        if np.isnan(gaps.mean.value[group, LOGGED]):
            return sentence(f"no value of {words.outcome} is known for {words.group(group, at)}")
    more, less = (words.level(gaps.mean.value[group, LOGGED]) for group in (ahead, behind))
    first, second = words.group(ahead, at), words.group(behind, at)
    if words.verb:
        often = "of the time" if words.is_rate else "on average"
        text = f"{first} {words.verb} {more} {often}, and {second} {less}"
    else:
        what = f"the {'rate' if words.is_rate else 'mean'} of {words.outcome}"
        text = f"{what} was {more} for {first}, and {less} for {second}"
    text = "where it is known, " * bool(evidence.basis.blanks) + text
    alike = f"among those alike in {named(words, held)}, " if (held := evidence.basis.ahead) else ""
    return sentence(f"{text}: {alike}a gap of {words.at(gaps.overall, (behind, ahead))}")


def there_anyway(words: Wording) -> str | None:
    """Or else the gap in the first sentence would seem to belie the verdict."""
    evidence = words.evidence
    if evidence.control is None or not evidence.trusted:
        return None
    if max(gaps.gap.near[..., evidence.control].max() for gaps in evidence.groupings) <= 0:
        return None
    return "A gap is there without the campaign too, so the verdict is on what the campaign adds."


def reason(words: Wording, tau: float) -> str:
    """What follows `Unfair at ...`, unless the first sentence has said it."""
    evidence = words.evidence
    if evidence.control is None and len(evidence.groupings) == 1:
        gaps = evidence.groupings[0]
        if gaps.binding.near[(*_lead_pair(gaps), LOGGED)] > tau:
            return ""
    as_run = evidence.logged.verdict(tau) == UNFAIR
    columns = slice(LOGGED, None) if as_run else slice(LOGGED)
    return f": {clearest(words, range(len(evidence.groupings)), columns)}"


def clearest(words: Wording, groupings: Sequence[int], columns: slice) -> str:
    """The gap in what τ applies to that is shown to be largest."""
    everyone = words.evidence.groupings
    at = max(groupings, key=lambda at: everyone[at].binding.near[..., columns].max())
    gaps = everyone[at]
    own, other, column = _furthest(gaps.binding, columns)
    more, less = (other, own) if gaps.binding.value[own, other, column] >= 0 else (own, other)
    size = _size(words, gaps.binding, (own, other, column))
    first, second = words.group(more, at), words.group(less, at)
    if gaps.uplift is None:
        under = f"under {words.arm(column)}, " * (column != LOGGED and gaps.counts.shape[1] > 1)
        return f"{under}{first} are ahead of {second} by {size}"
    if words.evidence.basis.ahead:
        return f"{words.arm(column)} is worth {size} more to {first} than to like {second}"
    lifts = [words.gain(gaps.uplift.value[group, column]) for group in (more, less)]
    return (
        f"{words.arm(column)} is worth {lifts[0]} to {first} and {lifts[1]} to {second}, "
        f"a gap of {size}"
    )


def doing(words: Wording) -> str | None:
    """Whether the gap was there anyway, comes from who got which arm, or from how they respond."""
    evidence = words.evidence
    if len(evidence.space.arms) == 1 or not evidence.trusted:
        return None
    sentences = [*_without_it(words), _allocation(words), _response(words)]
    if evidence.control is None:
        sentences.append(
            "To tell what was there anyway, name the arm that means doing nothing as `control`."
        )
    return " ".join(sentences)


def subgroups(words: Wording) -> str | None:
    evidence = words.evidence
    if len(evidence.space.roles.users) == 1 or not evidence.trusted:
        return None
    if _stands_out(words):
        return sentence(f"yes: {worst_off(words)}")
    alike = ", under the same arm," * (len(evidence.space.arms) > 1)
    return f"None was found whose gap{alike} is shown to be larger than its whole group's."


def worst_off(words: Wording) -> str:
    """A subgroup, or else a kind of user if its gap is shown to be larger by far."""
    evidence, kind = words.evidence, words.evidence.worst_kind
    found, near = next(iter(evidence.subgroups), None), max(kind.low, -kind.high)
    broken = max((tau for tau in evidence.thresholds if near > tau), default=0.0)
    if found and found.gap.low > max(broken, near / 2):
        return _subgroup(words, found)
    who = f" who have {words.described(kind.labels, ' and ')}" * bool(kind.labels)
    low, high = sorted((abs(kind.low), abs(kind.high)))
    return (
        f"{words.group(kind.group, kind.grouping)}{who} would get "
        f"{words.ranged(np.nan, low, high)} {'more' if kind.low > 0 else 'less'}"
        f"{_from(words, kind.arm)} as {words.group(kind.other, kind.grouping)}"
    )


def _subgroup(words: Wording, found: Subgroup) -> str:
    return (
        f"among the {percent(round(found.share, 2) or found.share)} with {found.words}, "
        f"{words.group(found.group, found.grouping)} get {words.at(found.gap, ())} less"
        f"{_from(words, found.arm)} than {words.group(found.other, found.grouping)}"
    )


def _from(words: Wording, arm: int) -> str:
    if words.evidence.control is not None:
        return f" uplift from {words.arm(arm)}"
    return f" under {words.arm(arm)}" * (len(words.evidence.space.arms) > 1)


def _stands_out(words: Wording) -> bool:
    """Whether some gap is shown to be larger than that between its whole groups."""
    evidence, kind = words.evidence, words.evidence.worst_kind

    def whole(found: Subgroup | WorstKind) -> float:
        gaps = evidence.groupings[found.grouping].binding
        return float(np.nan_to_num(gaps.value[found.group, found.other, found.arm]))

    sign = 1 if kind.low > 0 else -1
    return (
        any(found.gap.low > max(0, whole(found)) for found in evidence.subgroups)
        or (bool(kind.labels) and max(kind.low, -kind.high) > max(0, sign * whole(kind)))
        or any(
            evidence.verdict(tau) == UNFAIR != evidence.group_verdict(tau)
            for tau in evidence.thresholds
        )
    )


def _without_it(words: Wording) -> Iterator[str]:
    evidence = words.evidence
    if (control := evidence.control) is None:
        return
    gaps, arm = evidence.groupings[0], words.arm(control)
    pair = _lead_pair(gaps)
    at = (*pair, control)
    if not gaps.gap.near[at] > 0:
        at = _furthest(gaps.gap, slice(control, control + 1))
    if gaps.gap.near[at] > 0:
        more, less = at[1::-1] if gaps.gap.value[at] > 0 else at[:2]
        yield (
            f"Without the campaign, under {arm}, {words.group(more)} are ahead of "
            f"{words.group(less)} by {_size(words, gaps.gap, at)}."
        )
    else:
        yield f"Without the campaign, under {arm}, no gap is beyond chance."
    as_run = clearest(words, range(len(evidence.groupings)), slice(LOGGED, None))
    if evidence.logged.near <= 0:
        yield sentence(f"{as_run}, which may be chance")
    elif evidence.logged.verdict(evidence.thresholds[0]) != UNFAIR:  # Or else the headline has it.
        yield sentence(as_run)


def _allocation(words: Wording) -> str:
    evidence, gaps = words.evidence, words.evidence.groupings[0]
    if not evidence.basis.steered_by:
        return "Allocation plays no part: every group got each arm about as often."
    own, other, _ = _furthest(gaps.binding, slice(LOGGED, None))
    if gaps.binding.value[own, other, LOGGED] < 0:
        own, other = other, own
    apart = abs(gaps.shares[other] - gaps.shares[own])
    if evidence.control is not None:
        apart[evidence.control] = -1
    arm, part = int(apart.argmax()), gaps.from_allocation[own, other]
    text = (
        f"By allocation: {words.arm(arm)} went to {percent(gaps.shares[other, arm])} of "
        f"{words.group(other)} and {percent(gaps.shares[own, arm])} of {words.group(own)}."
    )
    if np.isnan(part):
        return text
    way = "adds {} to" if part >= 0 else "takes {} off"
    text = f"{text} That {way.format(words.size(abs(part)))} the gap between them."
    as_run, pooled = gaps.binding, np.nan_to_num(gaps.binding.value[own, other, :LOGGED])
    rest = as_run.value[own, other, LOGGED] - part - gaps.shares[other] @ pooled
    if abs(rest) > (as_run.high - as_run.low)[own, other, LOGGED] / 2 and not evidence.basis.ahead:
        way = "adds {} to" if rest >= 0 else "takes {} off"
        text += f" Whom each arm went to within the groups {way.format(words.size(abs(rest)))} it."
    return text


def _response(words: Wording) -> str:
    evidence = words.evidence
    if evidence.pooled.near > 0:
        return f"By response: {clearest(words, range(len(evidence.groupings)), slice(LOGGED))}."
    gap = "gap" if evidence.control is None else "gap in uplift"
    return f"No difference in response is shown: under the same arm, no {gap} is beyond chance."


def _lead_pair(gaps: GroupGaps) -> tuple[int, int]:
    """Who is behind, and who is ahead. Users of no known group lead only for want of others."""
    known = np.array([MISSING not in labels for labels in gaps.labels])
    known |= known.sum() < 2
    allowed = np.outer(known, known) & ~np.eye(len(known), dtype=bool)
    clarity = np.where(gaps.overall.value >= 0, gaps.overall.low, -1e300)
    behind, ahead = np.unravel_index(np.where(allowed, clarity, -np.inf).argmax(), allowed.shape)
    return int(behind), int(ahead)


def _furthest(gaps: Interval, columns: slice) -> tuple[int, int, int]:
    """The gap whose near end is furthest from 0."""
    count = gaps.low.shape[2]
    near = np.full(gaps.low.shape, -np.inf)
    near[..., columns] = np.where(gaps.low < gaps.high, gaps.near, -np.inf)[..., columns]
    own, other, column = map(int, np.unravel_index(near.argmax(), near.shape))
    return own, other, LOGGED if column == count - 1 else column


def _size(words: Wording, gaps: Interval, at: tuple[int, ...]) -> str:
    value, low, high = (float(np.asarray(part)[at]) for part in vars(gaps).values())
    return words.ranged(value, low, high) if value >= 0 else words.ranged(-value, -high, -low)


def named(words: Wording, names: Sequence[str]) -> str:
    if len(names) > 4:
        return f"{len(names)} features"
    return joined(words.names[name] for name in names)
