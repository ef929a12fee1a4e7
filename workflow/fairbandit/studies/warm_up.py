"""Compile the round loop ahead of the first run. `make setup` does it."""

import numpy as np

from fairbandit.bandit.audit import Gaps
from fairbandit.bandit.simulation import Experiment, Simulator
from fairbandit.config.schema import StudySpec
from fairbandit.studies.compile import compile_problem
from fairbandit.studies.sample import draw

_SMALLEST = {
    "name": "kernels",
    "users": {"s": [0, 1]},
    "sensitive": "s",
    "arms": {"a": [0, 1]},
    "reward": {"mean": "a", "noise": 1},
    "policies": ["d-ucb-warm"],
    "sample": 10,
}


def compile_kernels() -> None:
    """All policies share one compiled loop, so any trial will do."""
    study = StudySpec.parse(_SMALLEST, "kernels")
    sampled = draw(study, None)
    assert sampled.truth is not None
    gaps = Gaps(np.zeros((2, 2)), np.zeros((2, 2)))
    problem = compile_problem(study, sampled, sampled.truth, ("a",))
    Simulator(problem, gaps, Experiment(study.name, 0, 0, 1, (0.0,))).run(study.policies, range(1))
