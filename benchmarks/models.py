"""Random models: what a hundred of them cost, and how well `cells: auto` chooses."""

from pathlib import Path

import pandas as pd

from benchmarks.measure import Rows, dry_run, workflow
from fairbandit.studies.simulation import compile_kernels

_STUDY = "random: {{}}\nreplicates: 100\ntrials: 5\npolicies: [{}]\nlearn: {}\n"


def run(folder: Path) -> Rows:
    compile_kernels()
    unit = dry_run(folder)
    for learn, policies in (
        (False, "d-ts, f-ts, f-ucb-mixed"),
        (True, "d-ts, f-ts-robust, f-ucb-mixed-robust"),
    ):
        (study := folder / f"cost-{learn}.yaml").write_text(_STUDY.format(policies, learn))
        usage = workflow(folder / study.stem, str(study))
        what = f"100 {'learned' if learn else 'known'} models, 5 trials of {policies}"
        yield what, f"{usage}; **{usage.cpu / unit:.0f}** dry runs"

    (study := folder / "auto.yaml").write_text(_STUDY.format("d-ts, c-ts, d-ts-auto", False))
    workflow(folder / study.stem, str(study))
    models = pd.read_parquet(folder / "auto" / "results" / "auto" / "models.parquet")
    regret = models.pivot_table("regret", "replicate", "policy")
    close = regret.le(1.5 * regret[["d-ts", "c-ts"]].min(axis=1) + 3, axis=0).sum()
    for policy, count in close.items():
        yield f"`{policy}` within 1.5 × the better of `c-ts` and `d-ts`, + 3", f"{count} of 100"
