"""Audit the model: true means, the range of each counterfactual gap, and what that means at τ."""

import logging
from collections.abc import Iterator

import numpy as np

from fairbandit.bandit.audit import Audit, Findings, audit_model, summarise
from fairbandit.bandit.beliefs import Beliefs, Safety
from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.causal.model import Model, gap_columns
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.io.results import Columns
from fairbandit.studies.study_type import Sampled, study_type

log = logging.getLogger("fairbandit")


def examine(
    study: StudySpec, sampled: Sampled, believed: Model, beliefs: Beliefs
) -> tuple[Audit, Findings]:
    """Audit the true model, set it beside the `believed` one, and warn of what is unfair."""
    of_type, safety = study_type(study), beliefs.safety
    audit = as_believed = audit_model(of_type.truth(sampled, believed), safety.control)
    if of_type.knows_truth and study.learns:
        as_believed = audit_model(believed, safety.control)
    findings = summarise(audit, as_believed, beliefs, of_type.thresholds(sampled))
    sensitive = sampled.space.roles.sensitive
    log.info(
        f"Treated as effects of {sensitive!r}: "
        f"{listing(findings.effects) or 'no other user feature'}."
    )
    if findings.believed_effects != findings.effects:
        log.warning(
            f"The effects of {sensitive!r} are {listing(findings.believed_effects) or 'none'} in "
            f"the policies' graph, but {listing(findings.effects) or 'none'} in truth."
        )
    if not findings.has_path:
        log.warning(
            f"{sensitive!r} has no path to the reward, so the model's gaps are 0 by construction. "
            "That is no finding of fairness."
        )
    if unseen := float(findings.weight @ audit.unseen.any(axis=2).mean(axis=1)):
        log.warning(
            f"For {100 * unseen:.3g}% of the pairs of a user and an arm, the data has no such user "
            "in the other group, or none who got that arm. Their reward is then allowed to be "
            "anything in its range, which widens the gap. `unseen` marks them in audit.parquet."
        )
    if of_type.knows_truth:  # A log's verdict allows for sampling error, which these do not.
        _warn_of_unfairness(findings)
    _warn_if_unsafe(findings, safety)
    return audit, findings


def _warn_of_unfairness(findings: Findings) -> None:
    if vacuous := findings.vacuous:
        log.warning(
            f"No gap can be past τ = {vacuous[0]:g}, since the mean reward lies between "
            f"{findings.range[0]:g} and {findings.range[1]:g}. So every arm counts as fair there. "
            f"A threshold is in the reward's own units: for {vacuous[0]:g} hundredths, write "
            f"{vacuous[0] / 100:g}."
        )
    for row in findings.at:
        if row.every_arm_is_unfair:
            log.warning(
                f"At τ = {row.tau:g} no fair arm exists for {row.every_arm_is_unfair:.1%} of "
                f"users, and possibly for {row.no_arm_surely_fair:.1%}. No policy can be fair to "
                "them."
            )
        elif row.no_arm_surely_fair:
            log.warning(
                f"At τ = {row.tau:g} a fair arm may not exist for {row.no_arm_surely_fair:.1%} of "
                "users. No policy can be certified for them."
            )


def _warn_if_unsafe(findings: Findings, safety: Safety) -> None:
    gap = findings.safe_gap
    if (
        safety.uniform
        and gap is not None
        and (broken := [t for t in findings.thresholds if gap > t + TOLERANCE])
    ):
        taus = ", ".join(f"{tau:g}" for tau in broken)
        log.warning(
            f"The study declares random play (`safe: uniform`) to be fair, but it is not safe at "
            f"τ = {taus}: its gap may reach {gap:.3g}. A guard falls back on it all the same."
        )
    worst = findings.gaps.far[findings.weight > 0].max(axis=0)
    if len(arms := np.flatnonzero(worst > safety.bound + TOLERANCE)):
        arm, more = arms[0], f" So do {len(arms) - 1} more." * (len(arms) > 1)
        log.warning(
            f"The arm {findings.space.arm_name(arm)} is declared safe with bound "
            f"{safety.bound[arm]:g}, but is not safe: "
            f"its gap may reach {worst[arm]:.3g}.{more}"
        )


def audit_rows(audit: Audit) -> Iterator[Columns]:
    """A row per possible profile, arm and other group, some profiles at a time."""
    space, weight = audit.model.space, audit.model.population.weight
    for columns, at in gap_columns(space, np.flatnonzero(weight > 0)):
        profile, arm, _ = at
        columns["mean"] = audit.mean[profile, arm]
        for name, gaps in (
            ("delta", audit.sharp),
            ("theorem2", audit.wide),
            ("uplift_delta", audit.uplift),
        ):
            if gaps:
                columns |= {f"{name}_low": gaps.low[at], f"{name}_high": gaps.high[at]}
        yield columns | {"share": weight[profile], "unseen": audit.unseen[at]}
