"""What a reader of a log's verdict must not miss, each as one sentence."""

from collections.abc import Iterator

import numpy as np

from fairbandit.causal.model import Sample, Space
from fairbandit.errors import listing
from fairbandit.log_audit.assignment import weighted_shares
from fairbandit.log_audit.comparison import LOGGED, REPLAY, Comparison, by_group
from fairbandit.log_audit.verdict import Evidence

_NOTICEABLE = 0.01  # A loss is pointed out from this share of the group's reward.
_MOST_GROUPS = 3  # Named in one sentence.
_OFF, _ERRORS = 0.25, 5  # A weighted share is wrong if it misses 1 by this, and by so many errors.


def of_assignment(evidence: Evidence) -> Iterator[str]:
    if features := evidence.assignment.features:
        yield (
            f"Arms were not assigned alike to everyone: the choice depended on {listing(features)}."
        )
    if sentence := seldom_served(evidence):
        yield sentence


def seldom_served(evidence: Evidence) -> str | None:
    if (found := evidence.least_served) is None:
        return None
    group, arm = found
    space, share = evidence.space, evidence.arm_shares[:, arm]
    return (
        f"The group {space.groups[group]!r} {'seldom' if share[group] else 'never'} got "
        f"{space.arm_name(arm)}: in {share[group]:.1%} of its rows, against {share.max():.1%} for "
        f"{space.groups[share.argmax()]!r}. "
        "The verdict compares groups under the same arm, so it does not count this."
    )


def of_propensities(space: Space, rows: Sample) -> Iterator[str]:
    if rows.propensity is None:
        return
    share, error = weighted_shares(rows, len(space.arms))
    miss = (share > 0) * (abs(share - 1) - np.maximum(_OFF, _ERRORS * error))
    if miss.max() > 0:
        arm = int(miss.argmax())
        yield (
            f"Weighted by their propensities, the rows with {space.arm_name(arm)} stand for "
            f"{share[arm]:.0%} of the log, where they should stand for all of it. Either the "
            "column is not the chance of the logged arm, or that arm had next to no chance in "
            "many rows. Figures for it may be biased."
        )


def of_fair_arms(comparison: Comparison, evidence: Evidence) -> Iterator[str]:
    """Keeping to fair arms can only close a gap by giving someone less."""
    advice, space, users = comparison.advice, evidence.space, evidence.assignment.users
    everyone = np.arange(len(space.profiles))
    best = by_group(space, users, comparison.fitted[everyone, advice.personal])
    fair = {
        tau: by_group(space, users, comparison.fitted[everyone, arm])
        for tau, arm in advice.fair.items()
    }
    lowered = {tau: best - mean > _NOTICEABLE * abs(best) for tau, mean in fair.items()}
    if not (taus := [tau for tau, groups in lowered.items() if groups.any()]):
        return
    tau = min(taus)
    moved = by_group(space, users, 1.0 * (advice.fair[tau] != advice.personal))
    losers = [group for group in np.argsort(fair[tau] - best) if lowered[tau][group]]
    losses = [
        f"{space.groups[group]!r} falls from {best[group]:.3g} to {fair[tau][group]:.3g} "
        f"({moved[group]:.0%} get another arm)"
        for group in losers[:_MOST_GROUPS]
    ]
    yield (
        f"On the fitted model, the fair policy at τ = {', '.join(f'{t:g}' for t in taus)} lowers "
        f"a group's mean reward and raises nobody's. At {tau:g}, {'; '.join(losses)}."
    )


def of_guards(comparison: Comparison, evidence: Evidence) -> Iterator[str]:
    """The guarded policies that replay shows to give some group less than it got in the log."""
    losses = [
        (row, logged)
        for group in evidence.space.groups
        for logged in [comparison.find(LOGGED, REPLAY, group=group)]
        for row in comparison.replayed(group)
        if row.tau is not None and row.high < logged.low
    ]
    if losses:
        row, logged = max(losses, key=lambda loss: loss[1].low - loss[0].high)
        yield (
            f"In replay, the guard of {listing(dict.fromkeys(r.policy for r, _ in losses))} lowers "
            f"a group's mean reward below the logged policy's: {row.group!r} gets {row.value:.3g} "
            f"from {row.policy!r} at τ = {row.tau:g}, against {logged.value:.3g}. A guard "
            "holds back an arm that it cannot certify, even a fair one."
        )
