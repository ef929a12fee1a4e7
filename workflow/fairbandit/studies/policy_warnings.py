"""What a run says of its policies' certificates, once their trials are in."""

import logging
from collections.abc import Callable, Iterable, Sequence

from fairbandit.arrays import Bools, Floats
from fairbandit.bandit.aggregation import PolicyResults
from fairbandit.bandit.basis import basis_of, what_would_help
from fairbandit.bandit.findings import Findings
from fairbandit.config.schema import StudySpec

log = logging.getLogger("fairbandit")
# A robust policy has certified little if it falls back in this share of the rounds that have a
# fair arm, or is this share of the reward's range behind the best fair arm.
_FALLBACKS, _BEHIND = 0.25, 0.05


def warn_of_certificates(
    study: StudySpec, findings: Findings, results: Sequence[PolicyResults]
) -> None:
    if broken := _where(results, lambda mean: mean["false_certificates"] > 0):
        log.warning(f"Some certified rounds were unfair (`false_certificates`) for {broken}.")
    if stuck := _where(results, lambda mean: mean["fallbacks"] > study.rounds / 2):
        log.warning(f"Most rounds are fallbacks, which carry no certificate, for {stuck}.")
    guarded = [p for p in study.policies if p.guard != "none" and not p.user_class]
    for warning in dict.fromkeys(basis_of(p, findings.grounds).warning for p in guarded):
        if warning:
            log.warning(warning)

    def certifies_little(mean: dict[str, Floats]) -> Bools:
        hopeless = [row.no_arm_surely_fair for row in findings.at]
        behind = mean["fair_regret"] / study.rounds / (findings.range[1] - findings.range[0])
        return (mean["fallbacks"] / study.rounds - hopeless > _FALLBACKS) | (behind > _BEHIND)

    robust = {policy.name for policy in guarded if policy.robust}
    wanting = _where([result for result in results if result.policy in robust], certifies_little)
    if wanting and findings.grounds:
        cures = what_would_help(findings.grounds, findings.space.roles.sensitive)
        log.warning(f"Too few fair arms could be certified by {wanting}. {cures}")


def _where(results: Iterable[PolicyResults], test: Callable[[dict[str, Floats]], Bools]) -> str:
    """The policies and thresholds whose mean scores meet the `test`."""
    by_thresholds: dict[str, list[str]] = {}
    for result in results:
        met = test({name: values.mean(axis=0) for name, values in result.by_trial().items()})
        taus = [f"{tau:g}" for tau, hit in zip(result.thresholds, met, strict=True) if hit]
        if taus:
            by_thresholds.setdefault(", ".join(taus), []).append(result.policy)
    return "; ".join(f"{', '.join(names)} at τ = {taus}" for taus, names in by_thresholds.items())
