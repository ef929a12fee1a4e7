"""Regenerate the bundled counts from the default sources' files."""

import logging
from pathlib import Path

from fairbandit.data.bundled import format_counts, recipe, uses
from fairbandit.data.rows import count_table
from fairbandit.errors import FairbanditError
from fairbandit.steps.job import Job
from fairbandit.support.atomic import write_text

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    for key, (name, source) in job.plan.sources.items():
        fetched = job.load("fetched", f"sources/{key}")
        if fetched.origin not in ("mirror", "url"):
            raise FairbanditError(
                f"counts are made from the file at a source's url, or its copy in "
                f"FAIRBANDIT_MIRROR, but {name!r} came from: {fetched.origin}."
            )
        table, features = next(
            use for v in job.plan.variants.values() for use in uses(v.spec, name)
        )
        counts = count_table(Path(fetched.path), table, features)
        text = format_counts(counts, recipe(source, table, features))
        write_text(job.output(f"counts/{key}.json"), text)
        log.info(f"{name}: {len(counts.counts)} counts.")
