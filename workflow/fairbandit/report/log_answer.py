"""A log's evidence in plain sentences."""

import numpy as np

from fairbandit.offline.intervals import Interval
from fairbandit.offline.tables import verdict_rows
from fairbandit.offline.verdict import CANNOT_TELL, FAIR, UNFAIR, Evidence, overall
from fairbandit.report.answer import Answer, best_policy
from fairbandit.report.results import Results
from fairbandit.report.text import between, number, percent, with_range


def log_answer(results: Results) -> Answer:
    evidence, thresholds = results.evidence, results.findings.thresholds
    by_verdict: dict[str, list[str]] = {UNFAIR: [], CANNOT_TELL: [], FAIR: []}
    for tau in thresholds:
        by_verdict[evidence.verdict(tau)].append(f"{tau:g}")
    subject = "the reward" if evidence.control is None else "the campaign's uplift"
    phrases = {
        UNFAIR: "Unfair at τ = {}: a gap in " + subject + " exceeds it.",
        CANNOT_TELL: "The data cannot tell whether " + subject + " is fair at τ = {}.",
        FAIR: "Fair at τ = {}: no gap in " + subject + " can exceed it.",
    }
    sentences = [
        phrases[verdict].format(", ".join(taus)) for verdict, taus in by_verdict.items() if taus
    ]
    verdict = next(verdict for verdict, taus in by_verdict.items() if taus)
    if evidence.control is not None and _shown(evidence.pooled.gap)[..., evidence.control].any():
        sentences.append(_existing_gap(evidence, brief=True))
    if not results.findings.has_path:
        sentences.append(
            "The study removed every path from the sensitive attribute, so profiles are fair by "
            "assumption."
        )
    points = (
        ("Who, and by how much?", _who(evidence)),
        ("Is the gap the campaign's doing?", _existing_gap(evidence, brief=False)),
        ("What can these data certify?", _certifiable(evidence, thresholds)),
        ("Can a choice of arm mend it, and at what cost?", _cost(results)),
        ("What should we send to whom?", _advice(results)),
        ("Which learning policy did best on the fitted model?", best_policy(results)),
    )
    return Answer(verdict, " ".join(sentences), points)


def assumptions(evidence: Evidence) -> str:
    if evidence.logged_propensities:
        how = (
            "Each arm was drawn with its logged propensity, and every arm had some chance in "
            "every row."
        )
    elif evidence.assignment.features:
        how = (
            "The log has no propensities. Arms are taken to be assigned at random given "
            f"{', '.join(evidence.assignment.features)}, "
            "at the rates seen; anything else that steered them would bias every figure."
        )
    else:
        how = (
            "The log has no propensities, and the arms do not depend on the listed user features. "
            "They are taken to be assigned "
            "at random, at the rates seen; anything else that steered them would bias every figure."
        )
    return (
        f"{how} Rows are taken to be independent, the world not to change over the log, and no "
        "unlisted cause to act on both "
        f"{evidence.space.roles.sensitive} and the reward. Rewards are taken to lie between "
        f"{number(evidence.span[0])} and {number(evidence.span[1])}, as all logged ones do."
    )


def _shown(gap: Interval) -> np.ndarray:
    """Where the interval leaves out 0."""
    return np.asarray((gap.low > 0) | (gap.high < 0))


def _clearest(
    evidence: Evidence, gap: Interval, arm: int | None = None
) -> tuple[str, str, int, str]:
    """The gap furthest from 0 at its near end: who is ahead, who behind, the arm, its size."""
    near = np.where(
        gap.low == gap.high, -np.inf, np.where(gap.value <= 0, -gap.high, gap.low - 1e-12)
    )
    if arm is not None:
        near = np.where(np.arange(near.shape[2]) == arm, near, -np.inf)
    at = own, other, chosen = np.unravel_index(np.argmax(near), near.shape)
    groups = evidence.space.groups
    if gap.value[at] <= 0:
        return (
            groups[own],
            groups[other],
            int(chosen),
            with_range(-gap.value[at], -gap.high[at], -gap.low[at]),
        )
    return (
        groups[other],
        groups[own],
        int(chosen),
        with_range(gap.value[at], gap.low[at], gap.high[at]),
    )


def _who(evidence: Evidence) -> str:
    space, gaps = evidence.space, evidence.profiles
    what = "reward" if evidence.control is None else "uplift"
    if _shown(evidence.binding).any():
        ahead, behind, arm, size = _clearest(evidence, evidence.binding)
        text = (
            f"With {space.arm_name(arm)}, {space.roles.sensitive} = {behind} gets {size} less "
            f"{what} than {ahead}."
        )
    else:
        text = f"No gap in {what} between the groups is beyond chance, for any arm."
    if gaps.near.max() > 0:
        at = profile, which, other = np.unravel_index(
            np.argmax(np.maximum(gaps.low, -gaps.high)), gaps.low.shape
        )
        text += (
            f" The clearest for one kind of user: with {space.profile_name(int(profile))} and "
            f"{space.arm_name(int(which))}, being "
            f"{space.groups[other]} would change the {what} by "
            f"{between(gaps.low[at], gaps.high[at])}."
        )
    return text


def _existing_gap(evidence: Evidence, *, brief: bool) -> str:
    control, space = evidence.control, evidence.space
    if control is None:
        return (
            "That cannot be said without a control arm. If one arm means doing nothing, name it "
            "as `control` in the study."
        )
    if not _shown(evidence.pooled.gap)[..., control].any():
        before = (
            f"Under the control ({space.arm_name(control)}), no gap between the groups is beyond "
            "chance."
        )
    else:
        ahead, behind, _, size = _clearest(evidence, evidence.pooled.gap, control)
        before = f"The gap between {ahead} and {behind} is there without the campaign"
        if brief:
            return f"{before}."
        before += f": under {space.arm_name(control)}, {ahead} is ahead by {size}."
    if _shown(evidence.binding).any():
        return f"{before} The campaign lifts some groups more than others."
    return f"{before} The groups' uplifts over the control do not differ beyond chance."


def _certifiable(evidence: Evidence, thresholds: tuple[float, ...]) -> str:
    text = (
        f"With {evidence.rows:,} rows, the smallest τ that can be certified is "
        f"{number(evidence.pooled_range.far.max())} for the groups' averages, "
        f"and {number(evidence.profiles.far.max())} for every kind of user."
    )
    needs = [
        f"about {number(row['rows_needed'])} rows for τ = {row['tau']:g}"
        for row in verdict_rows(evidence, thresholds)
        if np.isfinite(row["rows_needed"])
        and overall(evidence.pooled_range, row["tau"]) == CANNOT_TELL
    ]
    return text + (
        f" For the averages it would take {', '.join(needs)}, and more if there is a true gap."
        if needs
        else ""
    )


def _cost(results: Results) -> str:
    findings = results.findings
    at = findings.focus
    if not at.some_arm_may_be_unfair:
        return (
            f"On the fitted model every arm is within τ = {at.tau:g}, so there is nothing to mend."
        )
    stuck = (
        f"all but {percent(at.no_arm_surely_fair)} of users have"
        if at.no_arm_surely_fair
        else "every user has"
    )
    stuck = "no user has" if at.no_arm_surely_fair > 1 - 1e-9 else stuck
    return (
        f"On the fitted model, which is an estimate and not a verdict, {stuck} an arm within τ = "
        f"{at.tau:g}. Playing the fairest "
        f"arms would take the mean reward from {number(findings.best_reward)} to "
        f"{number(findings.best_reward - at.price)}."
    )


def _advice(results: Results) -> str:
    advice, space = results.comparison.advice, results.findings.space
    value, gain = (with_range(v.value, v.low, v.high) for v in (advice.value, advice.gain))
    single = space.arm_name(int(advice.single[0]))
    if advice.personalise:
        text = (
            f"Personalise, as in recommendation.csv. On held-out rows that gains {gain} over the "
            f"best single arm ({single})."
        )
    elif (advice.personal == advice.single).all():
        text = f"Send {single} to everyone: no kind of user was seen to do better with another arm."
    else:
        text = (
            f"Send {single} to everyone. Personalising gains {gain} on held-out rows, which does "
            "not show it to be better."
        )
    logged = results.comparison.logged
    better = (
        ""
        if advice.value.low > logged.value
        else ", so the data do not show that it is an improvement"
    )
    return (
        f"{text} Its mean reward is {value} (doubly robust), against {number(logged.value)} as "
        f"logged{better}."
    )
