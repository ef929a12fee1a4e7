"""The jobs that fetch a run's sources, and record what its results were made from."""

import json
import logging
import platform
import shutil
from importlib.metadata import version
from typing import Any

from fairbandit import __version__
from fairbandit.config.config import Source
from fairbandit.data.counts import counts_file
from fairbandit.data.fetch import fetch
from fairbandit.io.atomic import replacing, write_text
from fairbandit.io.fingerprint import LIBRARIES
from fairbandit.io.results import RESULTS_FORMAT
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def run_fetch(job: Job) -> None:
    """Find or download a source."""
    about, file = job.params["source"], job.output["file"]
    name, source = about["name"], Source.parse(about["address"], "source")
    origin = fetch(name, source, file, counts_can_serve=bool(about["counts"]))
    if origin.origin != "url":
        with replacing(file) as scratch:
            shutil.copyfile(origin.path or counts_file(name), scratch)
    log.info(f"The source {name!r} comes from: {origin.origin}. SHA-256 {origin.sha256}.")
    write_text(job.output["origin"], json.dumps({name: vars(origin)}, indent=1) + "\n")


_PACKAGES = ("snakemake", "matplotlib", *LIBRARIES)


def run_provenance(job: Job) -> None:
    """Record what the results were made from."""
    variants = job.variants.values()
    files = {str(path) for variant in variants for path in variant.spec.own_files}
    record: dict[str, Any] = {
        "format": RESULTS_FORMAT,
        "versions": {"fairbandit": __version__, "python": platform.python_version()}
        | {name: version(name) for name in _PACKAGES},
        "config": job.params["config"],
        "sources": {name: vars(origin) for name, origin in job.origins().items()},
        "files": {
            path: sha256 for path, sha256 in job.params["checksums"].items() if path in files
        },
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
    write_text(job.output["provenance"], json.dumps(record, indent=2, ensure_ascii=False) + "\n")
    log.info(f"Recorded {len(record['sources'])} sources and {len(files)} other files.")
