"""Peer libraries, each in an environment of its own. They are no dependencies of the package."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from fairbandit.bandit.environment import Problem

_HERE = Path(__file__).parent
_MODERN = (".venv-peers", ("river==0.27.0", "mabwiser==2.7.4"))
_ENVIRONMENTS = {
    "river": _MODERN,
    "mabwiser": _MODERN,
    "smpybandits": (".venv-smpy", ("SMPyBandits==0.9.7", "scipy==1.13.1")),
}


def measure(
    name: str, problem: Problem, rounds: int, folder: Path, *, linear: bool
) -> tuple[float, float]:
    """Rounds per CPU second, the best of three runs, and the regret."""
    environment, rng = problem.environment, np.random.default_rng(0)
    users = rng.choice(len(environment.weight), rounds, p=environment.weight)
    mean = environment.mean[users]
    noise = problem.beliefs.poolings["context"].noise * rng.standard_normal((rounds, 1))
    arrays = {"rewards": mean + noise, "loss": mean.max(axis=1, keepdims=True) - mean}
    if linear:
        arrays["features"] = np.hstack(
            [environment.space.profiles[users], np.full((rounds, 4), 0.5)]
        )
    np.savez(folder / "problem.npz", allow_pickle=False, **arrays)
    command = [str(_python(name)), str(_HERE / "peer.py"), name, str(folder / "problem.npz")]
    runs = [
        json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
        for _ in range(3)
    ]
    return max(run["rate"] for run in runs), runs[0]["regret"]


def _python(name: str) -> Path:
    folder, packages = _ENVIRONMENTS[name]
    home = _HERE.parent / folder
    if not (home / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", str(home)], check=True)
        subprocess.run(
            [str(home / "bin" / "python"), "-m", "pip", "install", "--quiet", *packages], check=True
        )
        (home / ".ready").touch()
    return home / "bin" / "python"
