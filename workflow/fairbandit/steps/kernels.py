"""Compile the round loop once, while the data is prepared, instead of in every job."""

import logging

import numpy as np

from fairbandit.bandit.audit import Gaps
from fairbandit.bandit.simulation import Experiment, Simulator
from fairbandit.steps.compile import compile_problem
from fairbandit.steps.job import Job
from fairbandit.steps.sample import draw
from fairbandit.study.schema import StudySpec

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
    drawn = draw(study, None)
    assert drawn.truth is not None
    gaps = Gaps(np.zeros((2, 2)), np.zeros((2, 2)))
    problem = compile_problem(study, drawn, drawn.truth, ("a",))
    Simulator(problem, gaps, Experiment(study.name, 0, 0, 1, (0.0,))).run(study.policies, range(1))


def run(job: Job) -> None:
    log = logging.getLogger("fairbandit")
    log.disabled = True
    compile_kernels()
    log.disabled = False
    log.info("The round loop is compiled and cached.")
    job.save("kernels", None)
