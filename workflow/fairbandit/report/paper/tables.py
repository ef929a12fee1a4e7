"""The paper's tables and its regret bounds, from our results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fairbandit.bandit.kernel.layout import TOLERANCE
from fairbandit.report.model.policies import IN_THE_PAPER
from fairbandit.report.results import Results, Row
from fairbandit.report.table import Table
from fairbandit.report.text import number, plus_minus

Item = Mapping[str, Any]
NAMES = IN_THE_PAPER | {"f-ucb-tight": "F-UCB with our guard", "linucb": "LinUCB"}
_HEADS = {"regret": "Regret of", "unfair": "Unfair:"}
_PANELS = {
    "unfair": "Ours: unfair by Definition 3 (the gap may exceed τ)",
    "unfair_certain": "Ours: certainly unfair by Definition 3",
    "realised_gap": "Ours: two drawn rewards differ by more than τ (not a measure of fairness)",
}


def paper_table(item: Item, studies: Mapping[str, Results]) -> tuple[Table, list[Row]]:
    """The table that an `item` of `paper.yaml` describes, and the rows of its CSV file."""
    if item["kind"] == "bounds":
        rows = [row for results in studies.values() for row in bound_rows(results)]
        return bounds_table(rows), rows
    return _TABLES[item["kind"]](item, studies[item["study"]])


def scores(item: Item, results: Results) -> tuple[Table, list[Row]]:
    """Table 1 or 2, in the paper's rows and columns, with our numbers."""
    printed = next(iter(item["printed"].values()))
    columns = [(policy, kind) for policy, kind in _columns(item) if policy in printed[kind]]
    rows = tuple(
        (f"{tau:g}", *(_cell(results.summary[policy, tau], kind) for policy, kind in columns))
        for tau in results.findings.thresholds
    )
    return Table(_caption(item, results), _header(columns), rows), _data(item, results)


def comparison(item: Item, results: Results) -> tuple[Table, list[Row]]:
    """Our numbers in one panel for each way of counting, and the paper's below."""
    columns = _columns(item)
    printed = {float(tau): values for tau, values in item["printed"].items()}
    thresholds, rows = results.findings.thresholds, list[tuple[str, ...]]()
    for count in item["counts"]:
        rows.append((_PANELS[count],))
        for tau in thresholds:
            cells = [
                (results.summary[policy, tau], count if kind == "unfair" else kind)
                for policy, kind in columns
            ]
            shown = [
                "" if s == "regret" and count != "unfair" else _cell(row, s) for row, s in cells
            ]
            rows.append((f"{tau:g}", *shown))
    rows.append(("Printed in the paper (5 trials of 5,000 rounds; not our results)",))
    rows += [
        (f"{tau:g}", *(values.get(kind, {}).get(policy, "–") for policy, kind in columns))
        for tau, values in printed.items()
    ]
    return Table(_caption(item, results), _header(columns), tuple(rows)), _data(item, results)


def _data(item: Item, results: Results) -> list[Row]:
    printed, data = {float(tau): values for tau, values in item["printed"].items()}, []
    for tau in results.findings.thresholds:
        line: Row = {"tau": tau}
        for policy, kind in _columns(item):
            for score in item["counts"] if kind == "unfair" else [kind]:
                line |= {
                    f"{policy}_{score}{end}": results.summary[policy, tau][f"{score}{end}"]
                    for end in ("", "_low", "_high")
                }
            if any(policy in values.get(kind, {}) for values in printed.values()):
                line[f"paper_{policy}_{kind}"] = float(
                    printed.get(tau, {}).get(kind, {}).get(policy, math.nan)
                )
        data.append(line)
    return data


def _columns(item: Item) -> list[tuple[str, str]]:
    return [(policy, kind) for kind in _HEADS for policy in item[kind]]


def _header(columns: list[tuple[str, str]]) -> tuple[str, ...]:
    return "τ", *(f"{_HEADS[kind]} {NAMES[policy]}" for policy, kind in columns)


def _cell(row: Row, score: str) -> str:
    return plus_minus(row[score], row[f"{score}_high"])


def _caption(item: Item, results: Results) -> str:
    return (
        f"{item['caption']} Ours are means of {results.spec.trials:,} trials of "
        f"{results.spec.rounds:,} rounds ± 95% intervals."
    )


def domains(item: Item, results: Results) -> tuple[Table, list[Row]]:
    """Each variable of a written model, with its meaning and its values."""
    space, reward = results.findings.space, results.spec.reward
    data = [
        {"variable": name, "label": results.label(name) or "", "values": ", ".join(v.levels)}
        for name, v in space.variables.items()
    ]
    noise = (
        "0 or 1, with mean {}"
        if reward.noise == "bernoulli"
        else f"{{}} + normal noise, σ = {reward.noise:g}"
    )
    data.append(
        {"variable": reward.name, "label": reward.label or "", "values": noise.format(reward.mean)}
    )
    return Table(
        item["caption"],
        ("Variable", "Meaning", "Domain"),
        tuple(tuple(row.values()) for row in data),
        3,
    ), data


def probabilities(item: Item, results: Results) -> tuple[Table, list[Row]]:
    """Each mediator's table or formulas, as the study file gives them."""
    data: list[Row] = []
    for name, feature in results.spec.mediators.items():
        values = feature.values or ()
        formulas = (
            feature.p
            if isinstance(feature.p, Mapping)
            else dict(zip(values, feature.p or (), strict=False))
        )
        rest = "the rest" if formulas else f"1/{len(values)}"
        split = len(feature.given)
        given = [
            (", ".join(f"{n} = {v}" for n, v in zip(feature.given, row, strict=False)), row[split:])
            for row in feature.table or ()
        ]
        for condition, chances in given or [
            ("", tuple(formulas.get(value, rest) for value in values))
        ]:
            data.append(
                {"variable": name, "given": condition}
                | {f"P({v})": p for v, p in zip(values, chances, strict=True)}
            )
    columns = list(dict.fromkeys(key for row in data for key in row)) or ["variable", "given"]
    rows = tuple(tuple(row.get(key, "") for key in columns) for row in data)
    return Table(item["caption"], ("Variable", "Given", *columns[2:]), rows, 2), data


_TABLES = {table.__name__: table for table in (scores, comparison, domains, probabilities)}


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
    """A study's rows of `bounds.csv`: each theorem's bound, or why it does not apply."""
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
    """The rows of `bounds.csv` for a reader, with a line for each bound."""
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
