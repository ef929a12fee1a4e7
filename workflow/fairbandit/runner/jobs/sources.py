"""The job that fetches a source. Everything follows from it, so it shares its module with none."""

import json
import logging
import shutil

from fairbandit.config.config import Source
from fairbandit.data.counts import counts_file
from fairbandit.data.fetch import fetch
from fairbandit.io.atomic import replacing, write_text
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
