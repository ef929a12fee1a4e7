"""A log's verdict: on a real campaign, on wide and long logs, and with thousands of items."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from scipy.special import ndtri

from benchmarks import studies
from benchmarks.calibration import study_of, trial
from benchmarks.data import _AT_ONCE, _campaign, _labels, _write
from benchmarks.measure import Rows, Usage, cpu_seconds, python, workflow

ROOT = Path(__file__).parents[1]
HILLSTROM = ROOT.parent / "shared" / "data" / "swap" / "hillstrom.csv"
_WIDE, _ITEMS = 39, 5000
_ROLES = {"sensitive": "region", "arms": ["offer"], "reward": "bought"}


def run(folder: Path) -> Rows:
    label = "`fairbandit verdict` on Hillstrom's 64,000 rows"
    if HILLSTROM.is_file():
        study = studies.write(
            folder / "hillstrom.yaml",
            extends=str(ROOT / "examples" / "hillstrom.yaml"),
            log=str(HILLSTROM),
        )
        yield label, str(_verdict(folder, study))
    else:
        yield label, "skipped: the file is not in ../shared/data"
    yield from _beside_double_ml()
    log = folder / "mixed.csv"
    pyarrow.csv.write_csv(pa.table(_mixed(np.random.default_rng(0))).slice(0, 200_000), log)
    users = ["region", *(f"{kind}{i}" for kind in "nc" for i in range(8))][:-1]
    study = studies.write(
        folder / "mixed.yaml", log=str(log), users=users, control="none", **_ROLES
    )
    yield "`fairbandit verdict` on 200,000 rows of 16 mixed features", str(_verdict(folder, study))
    for name, rows, make, users, what in (
        ("wide", 10**6, _wide, [f"u{i}" for i in range(_WIDE)], "40 columns that steer the arm"),
        ("long", 10**7, _campaign, ["member", "history", "channel"], "4 columns"),
    ):
        log = _write(folder / f"{name}.csv", rows, make)
        keys = {"log": str(log), "users": ["region", *users], "control": "none"}
        study = studies.write(folder / f"{name}.yaml", **keys, **_ROLES)
        yield f"`fairbandit verdict` on {rows:,} rows of {what}", str(_verdict(folder, study))
        if name == "wide":
            yield "`Study.verdict()` on those rows", str(_library_verdict(folder, study))
        log.unlink()
    log = _write(folder / "items.csv", _AT_ONCE, _items)
    study = studies.write(
        folder / "items.yaml", log=str(log), users=["region", "member", "channel"], **_ROLES
    )
    yield (
        f"{_AT_ONCE:,} rows with {_ITEMS:,} items, to the report",
        str(workflow(folder / "items", str(study))),
    )
    yield "100,000 rows of 100 columns, to the report", _widest(folder)


def _beside_double_ml() -> Rows:
    """One gap in uplift, as the difference of DoubleML's effects in the two groups."""
    import doubleml
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    log = trial(np.random.default_rng(0), 100_000, pull=0.8, bend=1, features=10)

    def ours() -> tuple[float, float]:
        row = study_of(log).gaps().query("group == '0' and arm_arm == '1'").iloc[0]
        return row.uplift_gap, (row.uplift_gap_high - row.uplift_gap_low) / 2

    def theirs() -> tuple[float, float]:
        features, effects = list(log.filter(regex="^x").columns), []
        for _, rows in log.groupby("group"):
            data = doubleml.DoubleMLData(rows, "reward", "arm", features)
            learners = HistGradientBoostingRegressor(), HistGradientBoostingClassifier()
            effects.append(doubleml.DoubleMLIRM(data, *learners).fit())
        error = np.hypot(effects[0].se[0], effects[1].se[0])
        return effects[1].coef[0] - effects[0].coef[0], -ndtri(0.02) * error

    for name, action in ("Study.gaps()", ours), ("DoubleML", theirs):
        seconds, (gap, half_width) = cpu_seconds(action)
        result = f"{seconds:.1f} CPU s, {gap:.3f} ± {half_width:.3f}"
        yield f"{name} on 100,000 confounded rows of 10 features, whose gap is 0.2", result


def _mixed(rng: np.random.Generator) -> dict[str, Any]:
    """Numbers, and labels of which some features have hundreds. A third are tied to the group."""
    columns = _wide(rng, 10)
    is_rural = np.asarray(columns["region"]) == "rural"
    numbers = {f"n{i}": columns[f"u{i}"] + is_rural * (i < 3) for i in range(8)}
    labels = {
        f"c{i}": np.char.add(
            "v", ((rng.zipf(1.3, _AT_ONCE) + is_rural * (i < 2)) % size).astype(str)
        )
        for i, size in enumerate((3, 5, 12, 40, 200, 400, 700))
    }
    return numbers | labels | {name: columns[name] for name in ("region", "offer", "bought")}


def _widest(folder: Path) -> str:
    """Nearly every row is a profile of its own, so each table by profile is as long as the log."""
    table = pa.table(_wide(np.random.default_rng(0), 99)).slice(0, 100_000)
    pyarrow.csv.write_csv(table, log := folder / "widest.csv")
    keys = {"log": str(log), "users": table.column_names[:100], "control": "none"}
    study = studies.write(folder / "widest.yaml", **keys, **_ROLES)
    usage = workflow(folder / "widest", str(study))
    files = (folder / "widest" / "results").rglob("*")
    return f"{usage}; {sum(file.stat().st_size for file in files) / 1e6:,.0f} MB of files"


def _verdict(folder: Path, study: Path) -> Usage:
    return python(folder, "-m", "fairbandit", "verdict", str(study))


def _library_verdict(folder: Path, study: Path) -> Usage:
    """The verdict alone, where the command also explains the gap."""
    code = "import sys, fairbandit; fairbandit.load_study(sys.argv[1]).verdict()"
    return python(folder, "-c", code, str(study))


def _wide(rng: np.random.Generator, columns: int = _WIDE) -> dict[str, Any]:
    """Correlated numbers that decide both who gets an offer and who buys, so all is modelled."""
    loadings = np.random.default_rng(1).normal(size=(3, columns))
    values = rng.normal(size=(_AT_ONCE, 3)) @ loadings + rng.normal(size=(_AT_ONCE, columns))
    pull = np.tanh(values[:, :8].sum(axis=1) / 6)
    offer = (rng.random(_AT_ONCE) < 0.6 + 0.3 * pull) * rng.integers(1, 3, _AT_ONCE)
    chance = 0.25 + 0.15 * pull + 0.1 * (values[:, 9] > 0) + 0.03 * offer
    return {f"u{i}": column.round(2) for i, column in enumerate(values.T)} | {
        "region": _labels(rng, "rural", "suburban", "urban"),
        "offer": pa.array(["none", "letter", "discount"]).take(offer),
        "bought": 1 * (rng.random(_AT_ONCE) < chance),
    }


def _items(rng: np.random.Generator) -> dict[str, Any]:
    item, member = rng.integers(_ITEMS, size=_AT_ONCE), rng.integers(2, size=_AT_ONCE)
    return {
        "region": _labels(rng, "rural", "suburban", "urban"),
        "member": member,
        "channel": _labels(rng, "web", "phone", "both"),
        "offer": item,
        "bought": 1 * (rng.random(_AT_ONCE) < 0.05 + 0.03 * member + 0.1 * item / _ITEMS),
    }
