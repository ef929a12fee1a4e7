"""Rounds per CPU second: our policies, the same D-UCB in NumPy, and other libraries."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import numpy_ducb, peers, studies
from benchmarks.measure import Rows, cpu_seconds
from fairbandit.bandit.simulation import Experiment, Simulator
from fairbandit.bandit.workload import blocks
from fairbandit.config.config import resolve_config
from fairbandit.config.load import load_variants, locate
from fairbandit.config.policy import PolicySpec
from fairbandit.studies.pipeline import Stages

ROUNDS, TRIALS = 5000, 500
BUNDLED = ("email-campaign", "adult-video", "job-ads", "adult-video-biased")
TWINS = {
    "f-ucb": "d-ucb",
    "f-ucb-tight": "d-ucb",
    "f-ts": "d-ts",
    "f-ts-joint": "d-ts",
} | dict.fromkeys(("f-ucb-plus", "f-ucb-mixed", "f-ucb-careful"), "d-ucb-calibrated")
TRUSTING = {"f-ts-robust": "f-ts-warm", "f-ucb-mixed-robust": "f-ucb-mixed-warm"}
UCB1 = {"name": "ucb1", "base": "ucb", "alpha_r": 0.5**0.5}  # The peers' width: δ = 1/t.


class Bench:
    def __init__(self, study: str | Path) -> None:
        self.path = locate(study)
        spec = load_variants(self.path, {})[0].spec
        self.stages = Stages(spec, resolve_config({}).sources_of(spec))

    def simulator(self, policy: Any, tau: float) -> tuple[Simulator, PolicySpec]:
        spec = load_variants(self.path, {"policies": [policy], "rounds": ROUNDS})[0].spec
        gaps = self.stages.examined[1].gaps
        return Simulator(self.stages.problem, gaps, Experiment.of(spec, (tau,))), spec.policies[0]

    def rate(
        self, policy: Any, trials: int, *, tau: float = 0.3, scored: bool
    ) -> tuple[float, float]:
        """Rounds per CPU second, drawing users and rewards included; and the regret if scored."""
        simulator, spec = self.simulator(policy, tau)

        def action() -> float:
            if scored:
                scores = (simulator.run([spec], block)[0] for block in blocks(trials))
                return float(np.concatenate([part.final[:, 0, 0] for part in scores]).mean())
            for trial in range(trials):
                list(simulator.rounds(spec, tau, trial))
            return 0.0

        seconds, regret = cpu_seconds(action)
        return trials * ROUNDS / seconds, regret


def run(folder: Path) -> Rows:
    email = Bench("email-campaign")
    yield from _against_numpy("Email Campaign", email, scored=False)
    yield from _against_numpy("Email Campaign", email, scored=True)
    yield from _against_numpy(
        "a dense model of 80 arms and 12 cells", Bench(studies.dense(folder)), scored=True
    )
    yield from _against_peers(email, UCB1, ("river", "mabwiser", "smpybandits"), folder)
    yield from _against_peers(
        Bench(studies.linear(folder)), "linucb", ("river", "mabwiser"), folder
    )
    for study in (*BUNDLED, studies.dense(folder)):
        yield from _guards(study, "Guards", TWINS)
    for study in BUNDLED:
        yield from _guards(study, "Robust guards", TRUSTING)


def _against_numpy(title: str, bench: Bench, *, scored: bool) -> Rows:
    problem = bench.stages.problem
    model = *numpy_ducb.dense_model(problem), problem.beliefs.poolings["separator"].noise
    seconds, their_regret = cpu_seconds(
        partial(numpy_ducb.run, *model, TRIALS, ROUNDS, tau=0.3 if scored else None)
    )
    theirs, (ours, regret) = TRIALS * ROUNDS / seconds, bench.rate("d-ucb", TRIALS, scored=scored)
    result = f"{ours:,.0f} a second; NumPy {theirs:,.0f}; **{ours / theirs:.1f}×**"
    if scored:
        _expect_alike(regret, their_regret, 0.03)
        result += f". Regret {regret:.0f} and {their_regret:.0f}"
    yield f"D-UCB on {title}{', scored' * scored}", result


def _against_peers(bench: Bench, policy: Any, names: tuple[str, ...], folder: Path) -> Rows:
    linear = policy == "linucb"
    title, fastest = "LinUCB" if linear else "UCB1", 0.0
    regret = bench.rate(policy, 10, scored=True)[1]
    for name in names:
        rate, their_regret = peers.measure(
            name, bench.stages.problem, ROUNDS, folder, linear=linear
        )
        # river's LinUCB adds the noise's variance to its width, so it is not quite the same policy.
        if not (linear and name == "river"):
            _expect_alike(regret, their_regret, 0.1)
        fastest = max(fastest, rate)
        yield (
            f"{title} in {name}",
            f"{rate:,.0f} a second. Regret {their_regret:.0f}; ours {regret:.0f}",
        )
    for label, own in [(title, policy)] + [("D-UCB", "d-ucb")] * (not linear):
        rate = bench.rate(own, 100, scored=False)[0]
        yield (
            f"Our {label}",
            f"{rate:,.0f} a second; **{rate / fastest:,.0f}×** the fastest {title}",
        )


def _guards(study: str | Path, title: str, twins: dict[str, str]) -> Rows:
    bench = Bench(study)
    rate = cache(lambda policy, tau: bench.rate(policy, 20, tau=tau, scored=False)[0])
    slowdown = {
        (policy, tau): rate(twin, tau) / rate(policy, tau)
        for policy, twin in twins.items()
        for tau in (0.1, 0.3, 0.5)
    }
    policy, tau = max(slowdown, key=slowdown.__getitem__)
    low = min(slowdown.values())
    yield (
        f"{title} on {Path(study).stem}",
        f"{low:.1f} to **{slowdown[policy, tau]:.1f}×** their twins' time; "
        f"slowest `{policy}` at τ = {tau}",
    )


def _expect_alike(ours: float, theirs: float, tolerance: float) -> None:
    if abs(ours / theirs - 1) > tolerance:
        raise AssertionError(f"like policies reach unlike regrets: {ours:.1f} and {theirs:.1f}")
