"""Where a job's sources came from: as `fetch` recorded it, or from the user's own files."""

import json
from dataclasses import replace

from fairbandit.data.sources import Origin
from fairbandit.runner.job import Job


def origins_of(job: Job) -> dict[str, Origin]:
    origins = {
        name: Origin("path", path, None, job.params.checksums[path])
        for name, path in job.params.source_paths.items()
    }
    for file in job.input.origins:
        recorded = json.loads(file.read_text(encoding="utf-8"))
        origins |= {name: Origin(**origin) for name, origin in recorded.items()}
    return origins


def as_fetched(job: Job) -> dict[str, Origin]:
    """The same, with the paths of the job's own copies."""
    origins = origins_of(job)
    for name, file in zip(
        list(origins)[len(job.params.source_paths) :], job.input.downloads, strict=True
    ):
        origins[name] = replace(origins[name], path=origins[name].path and str(file))
    return origins
