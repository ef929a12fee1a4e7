"""Which of some policies did best, and which are too close to it to tell apart."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

Scored = Mapping[str, Any]  # A `policy`, a `tau` and its mean scores; or a row of paired.csv.
_ROUNDING = 1e-9


def is_as_fair(row: Scored, rows: Iterable[Scored]) -> bool:
    """Whether it was unfair as rarely as any of `rows`, but for 1% and half a round.

    No test of significance is used here: one ruined trial in thirty would pass it.
    """
    return bool(row["unfair"] <= 1.01 * min(other["unfair"] for other in rows) + 0.5)


def ranks(rows: Sequence[Scored]) -> list[int]:
    """The fairest come first, by regret; then the fairest of the rest. Equals share a rank."""
    found: dict[int, int] = {}
    while left := {place: row for place, row in enumerate(rows) if place not in found}:
        regrets = {p: row["regret"] for p, row in left.items() if is_as_fair(row, left.values())}
        found |= {
            place: len(found) + 1 + sum(other < regret - _ROUNDING for other in regrets.values())
            for place, regret in regrets.items()
        }
    return [found[place] for place in range(len(rows))]


def too_close(best: Scored, others: Sequence[Scored], paired: Iterable[Scored]) -> list[Scored]:
    """Those of `others` that the rows of paired.csv do not show to be worse than `best`.

    Worse is a higher regret or, for one that is not as fair, more unfair decisions. The best must
    beat every one of them, so many rivals need no correction (Berger 1982).
    """
    ahead = {
        (row["other"], row["score"])
        for row in paired
        if row["policy"] == best["policy"]
        and math.isclose(row["tau"], best["tau"], rel_tol=1e-8)
        and row["difference_high"] < -_ROUNDING
    }
    return [
        row
        for row in others
        if (row["policy"], "regret") not in ahead
        and (is_as_fair(row, [best]) or (row["policy"], "unfair") not in ahead)
    ]


def read_paired(path: Path, policies: Sequence[str]) -> list[Scored]:
    """What `too_close` needs of it, without the apostrophes that keep names from a spreadsheet."""
    names = {f"'{name}": name for name in policies} | {name: name for name in policies}
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            {key: names[row[key]] for key in ("policy", "other")}
            | {key: float(row[key] or "nan") for key in ("tau", "difference_high")}
            | {"score": row["score"]}
            for row in csv.DictReader(file)
            if row["score"] in ("regret", "unfair")
        ]
