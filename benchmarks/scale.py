"""How time and memory grow with rounds, trials and the size of the model."""

from pathlib import Path

from benchmarks import studies
from benchmarks.measure import Rows, python, workflow

_TIMED = """
import sys, time, fairbandit
study = fairbandit.load_study("job-ads")
def run(trials, rounds):
    study.simulate(["d-ucb", "f-ts"], trials=trials, rounds=rounds, thresholds=[0.3])
run(1, 10)
start = time.process_time()
run(*map(int, sys.argv[1:]))
print(time.process_time() - start)
"""


def run(folder: Path) -> Rows:
    def timed(trials: int, rounds: int) -> tuple[float, float]:
        usage = python(folder, "-c", _TIMED, str(trials), str(rounds))
        return float((folder / "output.txt").read_text()), usage.megabytes

    for what, small, big in (
        ("rounds", (10, 200_000), (10, 2_000_000)),
        ("trials", (300, 5000), (3000, 5000)),
    ):
        few, few_memory = min(timed(*small) for _ in range(2))
        many, many_memory = min(timed(*big) for _ in range(2))
        yield (
            f"10× the {what}",
            f"**{many / few:.1f}×** the CPU time; {few_memory:.0f} MB, then {many_memory:.0f} MB",
        )
    usage = workflow(folder / "large", str(studies.large(folder)))
    yield (
        "1,024 profiles × 1,024 arms, 100,000 rounds of `d-ucb` and `f-ts`, the whole run",
        str(usage),
    )
