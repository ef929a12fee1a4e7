"""Where a round of D-UCB goes, in nanoseconds."""

from pathlib import Path

import numpy as np

from benchmarks import studies
from benchmarks.loop import ROUNDS, Bench
from benchmarks.measure import Rows, cpu_seconds
from fairbandit.bandit.factory import copy_of
from fairbandit.bandit.kernel.rounds import NO_CLAIMS, ROUND, play
from fairbandit.bandit.kernel.scoring import score
from fairbandit.bandit.simulation import Sampler, Scorer


def run(folder: Path) -> Rows:
    for title, study in (("Email Campaign", "email-campaign"), ("Dense", studies.dense(folder))):
        for stage, seconds in _stages(Bench(study)).items():
            yield f"{title}: {stage}", f"{1e9 * seconds / ROUNDS:.0f} ns"


def _stages(bench: Bench) -> dict[str, float]:
    problem, rng = bench.stages.problem, np.random.Generator(np.random.SFC64(0))
    sampler, log = Sampler(problem.environment), np.zeros(ROUNDS, ROUND)
    draws = next(sampler.arrivals(rng, ROUNDS))
    twins = sampler.twins(rng, draws)

    def playing(policy: str) -> float:
        simulator, spec = bench.simulator(policy, 0.3)
        cold, world = simulator.factory.cold(spec, 0.3), simulator.world
        return cpu_seconds(lambda: play(copy_of(cold, 0.3), rng, world, draws, log), 300)[0]

    simulator, answering = bench.simulator("d-ucb", 0.3)[0], playing("uniform")
    scorer = Scorer(problem.environment, simulator.gaps, [0.3], ROUNDS)

    def scoring() -> None:
        score(scorer.truth, simulator.world, draws, twins, log, NO_CLAIMS, scorer.new_tally(False))

    return {
        "drawing users and noise": cpu_seconds(lambda: next(sampler.arrivals(rng, ROUNDS)), 300)[0],
        "the world's answer": answering,
        "index, choice and update": playing("d-ucb") - answering,
        "drawing twins, to score": cpu_seconds(lambda: sampler.twins(rng, draws), 300)[0],
        "scoring": cpu_seconds(scoring, 300)[0],
    }
