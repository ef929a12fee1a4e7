"""What to do about a log, in plain sentences. Every figure here is from the held-out half."""

import math

import numpy as np

from fairbandit.log_audit.comparison import BEST_FAIR, LOGGED, REPLAY, ROBUST, Comparison, Valuation
from fairbandit.log_audit.recommend import Recommendation
from fairbandit.log_audit.value import Value
from fairbandit.log_audit.verdict import UNFAIR, Evidence
from fairbandit.report.text import number, percent, with_range


def recommendation(comparison: Comparison, evidence: Evidence) -> str:
    advice, space = comparison.advice, evidence.space
    if len(space.arms) == 1:
        return f"The log has only {space.arm_name(0)}, so there is nothing to choose."
    single = space.arm_name(int(advice.single[0]))
    choice = "the arms in recommendation.csv" if advice.personalise else f"{single} to everyone"
    doubt = "The data show nothing to beat the logged policy. The best guess is to send"
    sentences = [
        f"{'Send' if advice.improvement.low > 0 else doubt} {choice}.",
        f"On held-out rows that earns {_shown(advice.value)} by the doubly robust estimate, "
        f"against {number(comparison.find(LOGGED, REPLAY).value)} as logged.",
        _personalising(advice, single),
    ]
    users, chance = evidence.assignment.users, evidence.assignment.chance
    if untried := users[chance[np.arange(len(users)), advice.arm] == 0].sum() / users.sum():
        sentences.append(
            f"For {percent(untried)} of users the log never tried that arm on their kind, so the "
            "interval allows any reward for them."
        )
    if (tau := _broken(advice, evidence)) is not None:
        sentences.append(
            f"This goes by reward alone, and uses an arm that is unfair at τ = {tau:g}."
        )
    return " ".join(sentences)


def cost(comparison: Comparison, evidence: Evidence, tau: float) -> str:
    advice = comparison.advice
    lead = "" if evidence.verdict(tau) == UNFAIR else "No arm is shown to be unfair. "
    if (advice.fair[tau] == advice.personal).all():
        return (
            f"{lead}On the fitted model, which is an estimate and not a verdict, each user's best "
            f"arm is within τ = {tau:g} or as near to it as any, so nothing would change."
        )
    return (
        f"{lead}Giving each user the best arm that the fitted model puts within τ = {tau:g}, or "
        f"else the nearest, earns {_shown(comparison.find(BEST_FAIR, ROBUST, tau))}, against "
        f"{number(advice.value.value)} for the recommendation. recommendation.csv has these arms "
        "too; they rest on an estimate, not on a verdict."
    )


def learners(comparison: Comparison, tau: float) -> str:
    rows = [row for row in comparison.replayed() if math.isfinite(row.value)]
    kinds = {
        "without a guard": [row for row in rows if row.tau is None],
        f"with a guard at τ = {tau:g}": [row for row in rows if row.tau == tau],
    }
    best = {kind: max(found, key=lambda row: row.low) for kind, found in kinds.items() if found}
    if not best:
        return "Too few logged arms match the policies' choices to tell."
    beats = any(row.low > comparison.advice.value.high for row in best.values())
    scores = "; ".join(f"{kind}, {row.policy} earns {_shown(row)}" for kind, row in best.items())
    return f"{'Yes' if beats else 'Replay does not show it'}: {scores}."


def _personalising(advice: Recommendation, single: str) -> str:
    if advice.personalise:
        return f"It gains {_shown(advice.gain)} over the best single arm, {single}."
    if (advice.personal == advice.single).all():
        return "No kind of user was seen to do better with another arm."
    return f"Personalising is not shown to be better: it changes that by {_shown(advice.gain)}."


def _broken(advice: Recommendation, evidence: Evidence) -> float | None:
    """The loosest τ at which a recommended arm is shown to be unfair to a user or their group."""
    group = evidence.space.group
    by_profile = evidence.profiles.near[np.arange(len(group)), advice.arm]
    near = max(by_profile.max(), evidence.pooled_range.near[group, advice.arm].max())
    return max((tau for tau in advice.fair if near > tau), default=None)


def _shown(found: Value | Valuation) -> str:
    return with_range(found.value, found.low, found.high)
