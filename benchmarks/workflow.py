"""Whole runs on two cores, in units of Snakemake's empty dry run."""

from pathlib import Path

from benchmarks.measure import Rows, python, workflow
from fairbandit.stages.warm_up import compile_kernels


def run(folder: Path) -> Rows:
    compile_kernels()  # Part of the set-up: `make` does it once.
    (folder / "Snakefile").write_text("rule all:\n    input: []\n")
    unit = sorted(python(folder, "-m", "snakemake", "--dry-run").seconds for _ in range(5))[2]
    yield "Snakemake's empty dry run", f"{unit:.1f} s"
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
        yield what, f"{usage}; **{usage.seconds / unit:.0f}** dry runs"
