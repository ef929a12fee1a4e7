"""Record what the results were made from."""

import json
import logging
import platform
from importlib.metadata import version
from typing import Any

from fairbandit import __version__
from fairbandit.io.atomic import write_text
from fairbandit.io.tabular import RESULTS_FORMAT
from fairbandit.runner.job import Job
from fairbandit.runner.origins import origins_of

log = logging.getLogger("fairbandit")
_PACKAGES = "snakemake causal-learn matplotlib networkx numba numpy pandas pyarrow scipy"


def run(job: Job) -> None:
    variants = job.variants.values()
    files = {str(path) for variant in variants for path in variant.spec.own_files}
    record: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "versions": {"fairbandit": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES.split()},
        "config": job.params.config,
        "sources": {name: vars(origin) for name, origin in origins_of(job).items()},
        "files": {path: sha256 for path, sha256 in job.params.checksums.items() if path in files},
        "studies": {
            v.folder: v.spec.model_dump(mode="json", by_alias=True, exclude_none=True)
            for v in variants
            if v.is_as_written
        },
        "variants": {
            v.folder: v.changes | {"replicate": v.spec.replicate}
            for v in variants
            if not v.is_as_written
        },
    }
    write_text(job.output.provenance, json.dumps(record, indent=2, ensure_ascii=False) + "\n")
    log.info(f"Recorded {len(record['sources'])} sources and {len(files)} other files.")
