"""Regenerate the bundled counts from the default sources' files."""

from pathlib import Path

from fairbandit.config.config import Source
from fairbandit.data.bundled import format_counts, recipe, uses
from fairbandit.data.rows import count_table
from fairbandit.errors import FairbanditError
from fairbandit.io.atomic import write_text
from fairbandit.paths import slug
from fairbandit.runner.job import Job
from fairbandit.runner.origins import as_fetched


def run(job: Job) -> None:
    outputs = {path.stem: path for path in job.output.counts}
    for name, origin in as_fetched(job).items():
        if origin.origin not in ("mirror", "url"):
            raise FairbanditError(
                f"counts are made from the file at a source's url, or its copy in "
                f"FAIRBANDIT_MIRROR, but {name!r} came from: {origin.origin}."
            )
        table, features = next(use for v in job.variants.values() for use in uses(v.spec, name))
        counts = count_table(Path(origin.path or ""), table, features)
        made_from = recipe(Source.parse(job.params.sources[name], name), table, features)
        write_text(outputs[slug(name)], format_counts(counts, made_from))
