"""Read a study's files and bin their columns."""

import logging
from collections.abc import Iterator

from fairbandit.causal.model import describe
from fairbandit.data.counts import Counts
from fairbandit.io.archive import save
from fairbandit.io.parquet import text_column, write_parquet
from fairbandit.io.tabular import Columns, write_csv
from fairbandit.runner.job import Job
from fairbandit.runner.origins import as_fetched
from fairbandit.studies.study_type import study_type

log = logging.getLogger("fairbandit")
_AT_ONCE = 2**17


def run(job: Job) -> None:
    data = study_type(job.study).binarize(as_fetched(job))
    assert data is not None
    arms = data.items.labelled()
    rarest, count = min(arms, key=lambda arm: arm[1])
    if rarest:  # A log need not have arms.
        log.info(f"{len(arms):,} arms occur. The rarest, in {count:,} rows: {describe(rarest)}.")
    rows = [{f"arm_{k}": v for k, v in labels.items()} | {"count": n} for labels, n in arms]
    write_csv(job.output.arms, rows)
    for path, prefix, counts in (
        (job.output.user_counts, "user", data.users),
        (job.output.item_counts, "arm", data.items),
    ):
        write_parquet(path, _parts(prefix, counts))
    save(job.output.data, data)


def _parts(prefix: str, counts: Counts) -> Iterator[Columns]:
    """A wide log has about as many combinations as rows, too many to hold as text."""
    for start in range(0, len(counts.codes), _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        columns = zip(counts.variables, counts.codes[part].T, strict=True)
        labels = {f"{prefix}_{v.name}": text_column(v.levels, codes) for v, codes in columns}
        yield labels | {"count": counts.counts[part]}
