"""A study with a file behind it and a learned graph, which runs in a few seconds."""

import json
import re

import numpy as np
import pandas as pd

STUDY = {
    "user_table": "users.csv",
    "item_table": "items.csv",
    "users": ["s", "x"],
    "sensitive": "s",
    "arms": ["a"],
    "reward": {"mean": "0.2 + 0.1 * a + 0.1 * a * s + 0.1 * x", "noise": 0.1},
    "sample": 1000,
    "online": 1000,
    "trials": 20,
    "rounds": 300,
    "thresholds": [0.05, 0.15],
    "policies": ["d-ts", "f-ucb-mixed"],
}


def write_users(folder, seed):
    users = np.random.default_rng(seed).integers(2, size=(2000, 2))
    pd.DataFrame(users, columns=["s", "x"]).to_csv(folder / "users.csv", index=False)


def write_study(folder, **changes):
    (folder / "small.yaml").write_text(json.dumps(STUDY | changes))


def prepare(folder):
    write_users(folder, 0)
    (folder / "items.csv").write_text("a,name\n0,one\n1,two\n2,three\n")
    write_study(folder)
    return folder


def numbers(folder):
    """Every result that must not depend on how the run went, as bytes."""
    names = ("trials.parquet", "curves.parquet", "groups.parquet", "audit.parquet", "edges.csv")
    return {name: (folder / "results" / "small" / name).read_bytes() for name in names}


def blocks(folder):
    files = (folder / "results" / "small" / "blocks").glob("*/*.parquet")
    return {f"{path.parent.name}/{path.stem}": path.stat().st_mtime_ns for path in files}


def rules_run(folder):
    """Those of the last run, from Snakemake's log."""
    said = max((folder / ".snakemake" / "log").iterdir()).read_text(encoding="utf-8")
    return set(re.findall(r"Finished jobid: \d+ \(Rule: (\w+)\)", said)) - {"all"}
