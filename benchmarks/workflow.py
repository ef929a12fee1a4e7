"""Whole runs on two cores, in CPU time and in units of Snakemake's empty dry run."""

from pathlib import Path

from benchmarks.measure import Rows, dry_run, workflow
from fairbandit.studies.simulation import compile_kernels

_REPLICATES = "extends: job-ads\npolicies: [d-ts, f-ts]\ntrials: 5\nreplicates: {}\n"


def run(folder: Path) -> Rows:
    compile_kernels()  # Part of the set-up: `make` does it once.
    unit = dry_run(folder)
    yield "Snakemake's empty dry run", f"{unit:.1f} CPU s"
    for what, name, arguments in (
        ("The default run", "default", ()),
        ("The same again", "default", ()),
        ("The paper's two studies", "paper", ("email-campaign", "adult-video")),
        (
            "The paper's two studies at 1,000 trials",
            "many",
            ("email-campaign", "adult-video", "--config", "trials=1000"),
        ),
    ):
        usage = workflow(folder / name, *arguments)
        yield what, f"{usage}; **{usage.cpu / unit:.0f}** dry runs"
    costs = []
    for count in 2, 42:
        (study := folder / f"replicates-{count}.yaml").write_text(_REPLICATES.format(count))
        costs.append(workflow(folder / study.stem, str(study)).cpu)
    each = (costs[1] - costs[0]) / 40 / unit
    yield "One more replicate of job-ads, 2 policies, 5 trials", f"**{each:.2f}** dry runs"
