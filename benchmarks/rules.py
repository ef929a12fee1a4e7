"""Rules from a wide log, and scoring as many new users."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import studies
from benchmarks.measure import Rows, python, workflow

_ROWS, _COLUMNS = 10**6, 40


def run(folder: Path) -> Rows:
    rng = np.random.default_rng(0)
    region, offer = rng.integers(2, size=_ROWS), rng.integers(3, size=_ROWS)
    numbers = {f"x{at}": rng.normal(size=_ROWS).round(3) for at in range(_COLUMNS - 1)}
    users = {"region": pa.array(["rural", "urban"]).take(region), **numbers}
    uplift = 0.1 * (offer == 1) * (numbers["x0"] > 0.3) * (1 + region)
    bought = 1 * (rng.random(_ROWS) < 0.2 + 0.05 * (numbers["x1"] > 0) + uplift)
    logged = {"offer": pa.array(["none", "letter", "discount"]).take(offer), "bought": bought}
    pyarrow.csv.write_csv(pa.table(users | logged), folder / "wide.csv")
    study = studies.write(
        folder / "wide.yaml",
        log=str(folder / "wide.csv"),
        users=list(users),
        sensitive="region",
        arms=["offer"],
        reward="bought",
        control="none",
        recommend={"cost": 0.03, "budget": 0.009},
    )
    yield (
        f"A log of {_ROWS:,} rows and {_COLUMNS} columns, to its rules, budgeted and fair",
        str(workflow(folder / "run", str(study), "--until", "recommend")),
    )
    rules = str(folder / "run" / "results" / "wide" / "rules.json")
    yield (
        "Scoring the same rows with `fairbandit apply`, from CSV to CSV",
        str(python(folder, "-m", "fairbandit", "apply", rules, "wide.csv", "-o", "scored.csv")),
    )
