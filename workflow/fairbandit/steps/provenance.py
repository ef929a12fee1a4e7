"""Record what the results were made from."""

import json
import logging
import platform
from importlib.metadata import version
from typing import Any

from fairbandit import __version__
from fairbandit.steps.job import Job
from fairbandit.support import archive
from fairbandit.support.atomic import write_text
from fairbandit.support.tabular import RESULTS_FORMAT

log = logging.getLogger("fairbandit")
_PACKAGES = (
    "snakemake",
    "causal-learn",
    "matplotlib",
    "networkx",
    "numba",
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
)


def run(job: Job) -> None:
    plan = job.plan
    files: dict[str, str] = {}
    for folder, variant in plan.variants.items():
        name, owner = (
            ("data", plan.data_folder(folder)) if variant.spec.tables else ("sample", folder)
        )
        files |= archive.read_header(job.input(f"work/{name}.npz", owner))["files"]
    record: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "versions": {"fairbandit": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        "config": plan.config.model_dump(mode="json"),
        "sources": {
            name: vars(job.load("fetched", f"sources/{key}"))
            for key, (name, _) in plan.sources.items()
        },
        "files": files,
        "studies": {
            name: spec.model_dump(mode="json", by_alias=True, exclude_none=True)
            for name, spec in plan.studies.items()
        },
        "variants": {
            v.folder: v.changes | {"replicate": v.spec.replicate}
            for family in plan.families.values()
            for v in family[1:]
        },
    }
    write_text(
        job.output("provenance.json"), json.dumps(record, indent=2, ensure_ascii=False) + "\n"
    )
    log.info(f"Recorded {len(record['sources'])} sources and {len(files)} other files.")
