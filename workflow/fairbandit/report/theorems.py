"""The paper's regret bounds, evaluated with δ = 1/T², beside the measured regret."""

import math
from collections.abc import Iterator, Sequence

from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.report.results import Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import number, plus_minus


def theorem_1(cells: int, rounds: int) -> tuple[float, float]:
    """D-UCB's regret bound, and the probability with which it is claimed."""
    log_rounds, log_delta = math.log(rounds), 2 * math.log(rounds)
    bound = math.sqrt(cells * rounds * log_rounds) * log_rounds + math.sqrt(
        32 * cells * rounds * log_delta
    )
    return bound, 1 - 2 * cells / rounds - math.exp(-cells * log_rounds**3 / (32 * log_delta))


def theorem_3(cells: int, rounds: int, slack: float) -> tuple[float, float]:
    """F-UCB's regret bound as printed, and its probability; `slack` is τ − Δ0."""
    failure = 4 * cells / rounds  # δ_E
    log_failure = math.log(1 / failure)
    terms = 2 * math.sqrt(2 * rounds * cells * log_failure) + 4 * math.sqrt(
        rounds * math.log(2 / failure) * log_failure
    )
    return (2 / slack + 1) * terms, 1 - failure


def bound_rows(results: Results) -> Iterator[Row]:
    findings, rounds = results.findings, results.spec.rounds
    cells = math.prod(findings.space.sizes(results.separator))
    obstacle = ""
    if findings.range[0] < 0 or findings.range[1] > 1 or findings.noise > 1:
        obstacle = "means outside [0, 1] or σ above 1"
    elif rounds <= 4 * cells:
        obstacle = "too few rounds"

    def row(theorem: int, tau: float | None, why_not: str, policy: str, score: str) -> Row:
        slack = (tau or 0) - (findings.safe_gap or 0)
        if why_not:
            bound = chance = math.nan
        elif theorem == 1:
            bound, chance = theorem_1(cells, rounds)
        else:
            bound, chance = theorem_3(cells, rounds, slack)
        measured = results.summary.get((policy, findings.thresholds[0] if tau is None else tau), {})
        return {
            "study": results.spec.name,
            "theorem": theorem,
            "tau": tau,
            "cells": cells,
            "applies": not why_not,
            "why_not": why_not,
            "bound": bound,
            "probability": chance,
            "policy": policy,
            "score": score,
            **{
                f"measured{end}": measured.get(f"{score}{end}", math.nan)
                for end in ("", "_low", "_high")
            },
        }

    yield row(1, None, obstacle, "d-ucb", "regret")
    for tau in findings.thresholds:
        unsafe = (
            "no safe policy"
            if findings.safe_gap is None
            else "τ ≤ Δ0" * (tau <= findings.safe_gap + TOLERANCE)
        )
        present = [name for name in ("f-ucb", "f-ucb-mixed") if name in results.policies]
        for policy in present or ["f-ucb"]:
            yield row(3, tau, obstacle or unsafe, policy, "fair_regret")


def bounds_table(rows: Sequence[Row]) -> Table:
    lines: dict[tuple[str, int, float | None], list[str]] = {}
    for row in rows:
        bound = number(row["bound"]) if row["applies"] else f"does not apply: {row['why_not']}"
        start = [
            row["study"],
            str(row["theorem"]),
            "" if row["tau"] is None else f"{row['tau']:g}",
            bound,
            number(row["probability"], 4),
            "",
        ]
        line = lines.setdefault((row["study"], row["theorem"], row["tau"]), start)
        line[-1] += (
            f"{'; ' * bool(line[-1])}{row['policy']} "
            f"{plus_minus(row['measured'], row['measured_high'])}"
        )
    caption = (
        "The bounds of Theorems 1 and 3 as printed, with δ = 1/T², beside the measured regret "
        "(Theorem 1) and fair regret (Theorem 3). "
        "A bound above T says nothing. The policies run with δ = 1/t² or calibrated intervals, "
        "and with α_r = 1 where the proof of "
        "Theorem 3 needs 1 + 2/(τ − Δ0), so the bounds are for comparison and are not guarantees "
        "of these runs."
    )
    return Table(
        caption,
        ("Study", "Theorem", "τ", "Bound", "Probability", "Measured"),
        tuple(map(tuple, lines.values())),
        3,
    )
