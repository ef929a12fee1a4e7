"""Large inputs: a wide network, and files of ten million rows."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import studies
from benchmarks.measure import Rows, workflow
from fairbandit.causal.model import Roles
from fairbandit.causal.network import ancestors
from fairbandit.causal.separator import find_separator
from fairbandit.io.bif import read_bif

LINK = Path(__file__).parents[2] / "shared" / "data" / "networks" / "link.bif"
_AT_ONCE = 500_000


def run(folder: Path) -> Rows:
    yield (
        "The separator on `link.bif`",
        _separator() if LINK.is_file() else "skipped: the file is not in ../shared/data",
    )
    times = []
    for rows in (10**6, 10**7):
        source = _write(folder / "census.csv", rows, _census)
        usage = workflow(
            folder / f"census-{rows}",
            "adult-video",
            "--config",
            f"sources.adult.path={source}",
            "--until",
            "binarize",
        )
        times.append(usage.seconds)
        yield (
            f"Binarizing {rows:,} rows ({source.stat().st_size / 1e9:.2f} GB), Snakemake included",
            str(usage),
        )
    yield "10× the rows", f"**{times[1] / times[0]:.1f}×** the time"
    source.unlink()
    study = studies.write(
        folder / "campaign.yaml",
        log=str(_write(folder / "campaign.csv", 10**7, _campaign)),
        users=["region", "member", "history", "channel"],
        sensitive="region",
        arms=["offer"],
        reward="bought",
        control="none",
    )
    yield (
        "A log of 10,000,000 rows, to its verdict",
        str(workflow(folder / "verdict", str(study), "--until", "verdict")),
    )
    yield "The same log, to its report", str(workflow(folder / "report", str(study)))


def _separator() -> str:
    """The node with the most ancestors is the reward, and all of its roots are users or arms."""
    network = read_bif(LINK)
    reward = max(network.parents, key=lambda name: len(ancestors(network.parents, [name])))
    roots = tuple(
        sorted(name for name in ancestors(network.parents, [reward]) if not network.parents[name])
    )
    mediators = tuple(name for name in network.parents if name not in (*roots, reward))
    roles = Roles(roots[::2], roots[0], roots[1::2], mediators, reward)
    start = time.perf_counter()
    find_separator(network.parents, {name: v.size for name, v in network.variables.items()}, roles)
    return f"{time.perf_counter() - start:.2f} s"


def _write(path: Path, rows: int, make: Callable[[np.random.Generator], dict[str, Any]]) -> Path:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for part in range(rows // _AT_ONCE):
            options = pyarrow.csv.WriteOptions(include_header=part == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(make(rng)), file, options)
    return path


def _labels(rng: np.random.Generator, *labels: str) -> Any:
    return pa.array(labels).take(rng.integers(len(labels), size=_AT_ONCE))


def _census(rng: np.random.Generator) -> dict[str, Any]:
    """Rows about as long as Adult's."""
    used = {
        "age": rng.integers(17, 90, _AT_ONCE),
        "race": _labels(rng, "White", "Black", "Other"),
        "sex": _labels(rng, "Male", "Female"),
        "income": _labels(rng, "<=50K", ">50K"),
    }
    return used | {f"other{i}": _labels(rng, "Private", "Local-gov", "Unknown") for i in range(11)}


def _campaign(rng: np.random.Generator) -> dict[str, Any]:
    region, offer, member = (rng.integers(levels, size=_AT_ONCE) for levels in (3, 3, 2))
    return {
        "region": pa.array(["rural", "suburban", "urban"]).take(region),
        "member": member,
        "history": rng.exponential(200, _AT_ONCE).round(2),
        "channel": _labels(rng, "web", "phone", "both"),
        "offer": pa.array(["none", "letter", "discount"]).take(offer),
        "bought": 1
        * (rng.random(_AT_ONCE) < 0.1 + 0.02 * member + 0.02 * offer * (1 + (region == 2))),
    }
