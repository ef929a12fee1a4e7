"""A study's tables for readers."""

from collections.abc import Sequence

from fairbandit.report.results import Results
from fairbandit.report.table import Table
from fairbandit.report.text import number, percent, plus_minus

_SCORES = {
    "regret": "Regret",
    "fair_regret": "Fair regret",
    "unfair": "Unfair",
    "unfair_arm": "Unfair arm drawn",
    "fallbacks": "Fallbacks",
    "false_certificates": "False certificates",
    "policy_gap": "Policy gap",
}


def policy_table(results: Results, thresholds: Sequence[float]) -> Table:
    rows: list[tuple[str, ...]] = []
    for tau in thresholds:
        rows.append((f"τ = {tau:g}",))
        for policy in results.policies:
            row = results.summary[policy, tau]
            rows.append(
                (policy, *(plus_minus(row[score], row[f"{score}_high"]) for score in _SCORES))
            )
    spec, where = results.spec, " on the fitted model" * (not results.knows_truth)
    caption = (
        f"{results.title}: scores{where} after {spec.rounds:,} rounds. "
        f"Means of {spec.trials:,} trials ± 95% intervals."
    )
    return Table(caption, ("Policy", *_SCORES.values()), tuple(rows))


def fairness_table(results: Results) -> Table:
    def span(certain: float, possible: float) -> str:
        return (
            percent(certain)
            if percent(certain) == percent(possible)
            else f"{percent(certain)} to {percent(possible)}"
        )

    rows = tuple(
        (
            f"{at.tau:g}",
            span(at.some_arm_is_unfair, at.some_arm_may_be_unfair),
            span(at.every_arm_is_unfair, at.no_arm_surely_fair),
            number(at.price),
        )
        for at in results.findings.at
    )
    header = (
        "τ",
        "Users with an unfair arm",
        "Users with no fair arm",
        "Price of fairness per round",
    )
    return Table(
        "The audit at each threshold. A range is what the model leaves open.", header, rows
    )
