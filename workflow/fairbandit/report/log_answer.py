"""A log's evidence in plain sentences."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fairbandit.bandit.findings import Findings
from fairbandit.log_audit.cautions import seldom_served
from fairbandit.log_audit.comparison import Comparison
from fairbandit.log_audit.intervals import Interval
from fairbandit.log_audit.tables import verdict_rows
from fairbandit.log_audit.verdict import CANNOT_TELL, FAIR, UNFAIR, Evidence, overall
from fairbandit.report import log_advice
from fairbandit.report.results import Answer
from fairbandit.report.text import between, number, with_range

_FEW = 30  # Rows of one group with one arm.


@dataclass(frozen=True)
class _Gap:
    ahead: str
    behind: str
    arm: str
    size: str


def log_answer(evidence: Evidence, comparison: Comparison, findings: Findings) -> Answer:
    thresholds = findings.thresholds
    found = {evidence.verdict(tau) for tau in thresholds}
    verdict = next(verdict for verdict in (UNFAIR, CANNOT_TELL, FAIR) if verdict in found)
    headline = _headline(evidence, thresholds)
    if not findings.has_path:
        headline += (
            " The study removed every path from the sensitive attribute; the verdict does not "
            "rely on that, but the fitted model does."
        )
    tau = _threshold_to_show(evidence, findings)
    points = (
        ("Who, and by how much?", _who(evidence)),
        ("Is the gap the campaign's doing?", _doing(evidence)),
        ("Who got which arm?", _served(evidence)),
        ("What can these data certify?", _certifiable(evidence, thresholds)),
        ("What should we send to whom?", log_advice.recommendation(comparison, evidence)),
        ("What would keeping to fair arms cost?", log_advice.cost(comparison, evidence, tau)),
        ("Would a policy that keeps learning do better?", log_advice.learners(comparison, tau)),
    )
    return Answer(verdict, headline, points)


def _threshold_to_show(evidence: Evidence, findings: Findings) -> float:
    """The loosest τ that is shown to be broken; failing that, the figures'."""
    thresholds = findings.thresholds
    broken = [tau for tau in thresholds if evidence.verdict(tau) == UNFAIR]
    return max(broken, default=findings.focus.tau)


def assumptions(evidence: Evidence) -> str:
    bias = "at the rates seen; anything else that steered them would bias every figure."
    if evidence.logged_propensities:
        how = (
            "Each arm was drawn with its logged propensity, and every arm that a kind of user "
            "ever got had some chance in each of their rows."
        )
    elif features := ", ".join(evidence.assignment.features):
        how = (
            "The log has no propensities. Arms are taken to be assigned at random given "
            f"{features}, {bias}"
        )
    else:
        how = (
            "The log has no propensities, and the arms do not depend on the listed user features. "
            f"They are taken to be assigned at random, {bias}"
        )
    low, high = map(number, evidence.span)
    return (
        f"{how} Rows are taken to be independent, the world not to change over the log, and no "
        f"unlisted cause to act on both {evidence.space.roles.sensitive} and the reward. "
        f"Rewards are taken to lie between {low} and {high}, as all logged ones do."
    )


def _headline(evidence: Evidence, thresholds: tuple[float, ...]) -> str:
    def taus(verdict: str) -> list[float]:
        return [tau for tau in thresholds if evidence.verdict(tau) == verdict]

    subject = "the reward" if evidence.control is None else "the campaign's uplift"
    sentences = []
    if unfair := taus(UNFAIR):
        pooled = overall(evidence.pooled_range, max(unfair)) == UNFAIR
        reason = _pooled_gap(evidence) if pooled else _profile_gap(evidence)
        sentences.append(f"Unfair at τ = {_listed(unfair)}: {reason}.")
    if open_ := taus(CANNOT_TELL):
        sentences.append(f"The data cannot tell whether {subject} is fair at τ = {_listed(open_)}.")
    if averages := [tau for tau in open_ if overall(evidence.pooled_range, tau) == FAIR]:
        sentences.append(f"On average, though, the groups are within τ = {_listed(averages)}.")
    if fair := taus(FAIR):
        sentences.append(f"Fair at τ = {_listed(fair)}: every gap in {subject} is within it.")
    if existing := _existing_gap(evidence):
        sentences.append(existing)
    return " ".join(sentences)


def _who(evidence: Evidence) -> str:
    if evidence.binding.near.max() > 0:
        text = f"On average, {_pooled_gap(evidence)}."
    else:
        text = f"No gap in {_outcome(evidence)} between the groups' averages is beyond chance."
    if evidence.profiles.near.max() > 0:
        text += f" The clearest gap for one kind of user: {_profile_gap(evidence)}."
    return text


def _doing(evidence: Evidence) -> str:
    if evidence.control is None:
        return (
            "That cannot be said without a control arm. If one arm means doing nothing, name it "
            "as `control` in the study."
        )
    control = evidence.space.arm_name(evidence.control)
    before = _existing_gap(evidence) or f"With {control}, no gap is beyond chance."
    if evidence.binding.near.max() > 0:
        return f"{before} The campaign lifts some groups more than others."
    return f"{before} The groups' uplifts over the control do not differ beyond chance."


def _served(evidence: Evidence) -> str:
    if sentence := seldom_served(evidence):
        return sentence
    if features := ", ".join(evidence.assignment.features):
        return f"The choice of arm depended on {features}; a table below has each group's shares."
    return "The choice of arm shows no dependence on the group, nor on any other user feature."


def _certifiable(evidence: Evidence, thresholds: tuple[float, ...]) -> str:
    sentences = [
        f"With {evidence.rows:,} rows, the smallest τ that can be certified is "
        f"{number(evidence.pooled_range.far.max())} for the groups' averages, "
        f"and {number(evidence.smallest_tau)} for every kind of user.",
        _thinnest(evidence),
    ]
    rows = [r for r in verdict_rows(evidence, thresholds) if r["pooled_verdict"] == CANNOT_TELL]
    if needs := [
        f"about {number(row['rows_needed'])} rows at τ = {row['tau']:g}"
        for row in rows
        if np.isfinite(row["rows_needed"])
    ]:
        sentences.append(
            f"To certify the averages would take {', '.join(needs)}, and more if there is a gap "
            "that does not show yet."
        )
    if hopeless := [row["tau"] for row in rows if np.isnan(row["rows_needed"])]:
        never = np.isinf(evidence.errors).any()
        why = "some users never get some arm" if never else "a gap is estimated to be larger"
        sentences.append(
            f"More rows like these are unlikely to certify τ = {_listed(hopeless)}, since {why}."
        )
    return " ".join(filter(None, sentences))


def _thinnest(evidence: Evidence) -> str | None:
    """One small group, or one rare arm, holds up the whole verdict."""
    counts, space = evidence.arm_counts, evidence.space
    group, arm = np.unravel_index(counts.argmin(), counts.shape)
    if counts[group, arm] >= _FEW:
        return None
    return (
        f"Rows are fewest for {space.roles.sensitive} = {space.groups[group]} with "
        f"{space.arm_name(int(arm))}: {counts[group, arm]:.0f}, of {counts[group].sum():,.0f} in "
        "that group."
    )


def _pooled_gap(evidence: Evidence) -> str:
    gap, sensitive = _clearest(evidence, evidence.binding), evidence.space.roles.sensitive
    return (
        f"with {gap.arm}, {sensitive} = {gap.behind} gets {gap.size} less {_outcome(evidence)} "
        f"than {gap.ahead}"
    )


def _profile_gap(evidence: Evidence) -> str:
    space, gaps = evidence.space, evidence.profiles
    near = np.maximum(gaps.low, -gaps.high)
    at = profile, arm, other = np.unravel_index(near.argmax(), near.shape)
    low, high = sorted((abs(gaps.low[at]), abs(gaps.high[at])))
    return (
        f"a user with {space.profile_name(int(profile))} who gets {space.arm_name(int(arm))} "
        f"would have {between(low, high)} {'more' if gaps.low[at] > 0 else 'less'} "
        f"{_outcome(evidence)} had {space.roles.sensitive} been {space.groups[other]}"
    )


def _existing_gap(evidence: Evidence) -> str | None:
    control = evidence.control
    if control is None or evidence.pooled.gap.near[..., control].max() <= 0:
        return None
    gap = _clearest(evidence, evidence.pooled.gap, only=control)
    return (
        f"A gap is there without the campaign: with {gap.arm}, {gap.ahead} is ahead of "
        f"{gap.behind} by {gap.size}."
    )


def _clearest(evidence: Evidence, gaps: Interval, only: int | None = None) -> _Gap:
    """The gap that is furthest from 0 at its near end, of `only` one arm or of any."""
    space, near = evidence.space, gaps.near
    if only is not None:
        near = np.where(np.arange(len(space.arms)) == only, near, -np.inf)
    at = own, other, arm = np.unravel_index(near.argmax(), near.shape)
    ahead, behind = (other, own) if gaps.low[at] > 0 else (own, other)
    size = with_range(abs(gaps.value[at]), near[at], gaps.far[at])
    return _Gap(space.groups[ahead], space.groups[behind], space.arm_name(int(arm)), size)


def _outcome(evidence: Evidence) -> str:
    return "reward" if evidence.control is None else "uplift"


def _listed(thresholds: Iterable[float]) -> str:
    return ", ".join(f"{tau:g}" for tau in thresholds)
