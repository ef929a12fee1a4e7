"""The jobs that lead from a study's files to its offline sample."""

import logging
from collections.abc import Iterator
from pathlib import Path

from fairbandit.arrays import text_column
from fairbandit.causal.model import describe
from fairbandit.config.config import Source
from fairbandit.data.counts import Counts, format_counts, recipe, uses
from fairbandit.data.rows import count_table
from fairbandit.errors import FairbanditError
from fairbandit.io.archive import load, save
from fairbandit.io.atomic import write_text
from fairbandit.io.results import Columns, write_csv, write_parquet
from fairbandit.paths import slug
from fairbandit.runner.job import Job
from fairbandit.studies.learning import draw, sample_rows
from fairbandit.studies.study_type import study_type

log = logging.getLogger("fairbandit")
_AT_ONCE = 2**17


def run_binarize(job: Job) -> None:
    """Read a study's files and bin their columns."""
    data = study_type(job.study).binarize(job.fetched())
    assert data is not None
    arms = data.items.labelled()
    rarest, count = min(arms, key=lambda arm: arm[1])
    if rarest:  # A log need not have arms.
        log.info(f"{len(arms):,} arms occur. The rarest, in {count:,} rows: {describe(rarest)}.")
    rows = [{f"arm_{k}": v for k, v in labels.items()} | {"count": n} for labels, n in arms]
    write_csv(job.output["arms"], rows)
    for path, prefix, counts in (
        (job.output["user_counts"], "user", data.users),
        (job.output["item_counts"], "arm", data.items),
    ):
        write_parquet(path, _parts(prefix, counts))
    save(job.output["data"], data)


def _parts(prefix: str, counts: Counts) -> Iterator[Columns]:
    """A wide log has about as many combinations as rows, too many to hold as text."""
    for start in range(0, len(counts.codes), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        columns = zip(counts.variables, counts.codes[part].T, strict=True)
        labels = {f"{prefix}_{v.name}": text_column(v.levels, codes) for v, codes in columns}
        yield labels | {"count": counts.counts[part]}


def run_sample(job: Job) -> None:
    """Draw the offline sample."""
    sampled = draw(job.study, load(job.input["data"]) if "data" in job.input else None)
    write_parquet(job.output["table"], sample_rows(sampled))
    save(job.output["sample"], sampled)


def run_counts(job: Job) -> None:
    """Regenerate the bundled counts from the default sources' files."""
    outputs = {path.stem: path for path in job.outputs["counts"]}
    for name, origin in job.fetched().items():
        if origin.origin not in ("mirror", "url"):
            raise FairbanditError(
                f"counts are made from the file at a source's url, or its copy in "
                f"FAIRBANDIT_MIRROR, but {name!r} came from: {origin.origin}."
            )
        table, features = next(use for v in job.variants.values() for use in uses(v.spec, name))
        counts = count_table(Path(origin.path or ""), table, features)
        made_from = recipe(Source.parse(job.params["addresses"][name], name), table, features)
        write_text(outputs[slug(name)], format_counts(counts, made_from))
