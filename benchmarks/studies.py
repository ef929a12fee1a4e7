"""Studies that exist only to be measured."""

import itertools
import json
from pathlib import Path

import numpy as np


def write(path: Path, **study: object) -> Path:
    path.write_text(json.dumps(study))  # JSON is YAML.
    return path


def dense(folder: Path) -> Path:
    """80 arms and 8 profiles, each pair with its own law over all 12 cells."""
    rng = np.random.default_rng(0)
    rows = [
        [*key, *rng.dirichlet(np.ones(12))]
        for key in itertools.product(range(2), range(4), range(80))
    ]
    return write(
        folder / "dense.yaml",
        users={"s": [0, 1], "x": list(range(4))},
        sensitive="s",
        arms={"a": list(range(80))},
        mediators={"z": {"values": list(range(12)), "given": ["s", "x", "a"], "table": rows}},
        reward={"mean": "z / 11", "noise": 0.1},
    )


def linear(folder: Path) -> Path:
    """16 arms and 8 features. Every arm's own four have length 1, so to each arm's ridge model
    they are the same as the four constants that the peers get."""
    return write(
        folder / "linear.yaml",
        users={f"x{i}": [0, 1] for i in range(4)},
        sensitive="x0",
        arms={f"a{i}": [-0.5, 0.5] for i in range(4)},
        reward={"mean": "(x0 + x1 + a0 + a1 + 1) / 5", "noise": 0.1},
    )


def large(folder: Path) -> Path:
    """1,024 profiles × 1,024 arms, no two pairs alike; 256 cells, of which an arm reaches 4."""
    chance = "0.1 + 0.4 * {} / 15 + 0.3 * {} / 63 + 0.1 * s"
    return write(
        folder / "large.yaml",
        users={"s": [0, 1], "u": list(range(8)), "x": list(range(64))},
        sensitive="s",
        arms={"b": list(range(8)), "a": list(range(128))},
        mediators={
            "y": {"values": [0, 1], "p": {"1": chance.format("(a % 16)", "x")}},
            "z": {"values": [0, 1], "p": {"1": chance.format("(a - a % 16) / 8", "(63 - x)")}},
        },
        reward={"mean": "0.3 * y + 0.3 * z + 0.2 * u / 7 + 0.2 * b / 7", "noise": 0.1},
        policies=["d-ucb", "f-ts"],
        thresholds=[0.1],
        trials=1,
        rounds=100_000,
    )
