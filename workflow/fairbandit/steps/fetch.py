"""Find or download a source."""

import logging

from fairbandit.data.fetch import fetch
from fairbandit.steps.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    name, source = job.plan.sources[job.target]
    folder = f"sources/{job.target}"
    fetched = fetch(
        name, source, job.results / folder, counts_can_serve=job.plan.counts_can_serve(job.target)
    )
    log.info(f"The source {name!r} comes from: {fetched.origin}. SHA-256 {fetched.sha256}.")
    job.save("fetched", fetched, folder)
