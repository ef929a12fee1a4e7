"""Combine a `random` study's models."""

import logging

from fairbandit.bandit.paired import PAIRED
from fairbandit.io import archive
from fairbandit.io.parquet import write_parquet
from fairbandit.io.tabular import write_csv
from fairbandit.report.models import overview
from fairbandit.report.models.figures import cells_figure, rounds_figure
from fairbandit.report.models.growth import slope_rows
from fairbandit.report.models.scores import ModelScores
from fairbandit.report.reading import read_results
from fairbandit.report.style import drawing, save
from fairbandit.report.table import write_table
from fairbandit.report.variants import settings_of
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    family = [(one, read_results(one, job.input.results)) for one in job.variants.values()]
    settings, output = (
        [ModelScores(s.changes, s.replicates) for s in settings_of(family)],
        job.output,
    )
    rows = [row for scores in settings for row in scores.rows]
    write_parquet(output.models, [{name: [row[name] for row in rows] for name in rows[0]}])
    ranks, slopes = overview.rank_table(settings), overview.slope_table(settings)
    write_table(output.ranks, ranks, [row for s in settings for row in s.standings.values()])
    write_table(output.slopes, slopes, [row for scores in settings for row in slope_rows(scores)])
    paired = [row for scores in settings for row in scores.paired]
    write_csv(output.paired, paired, [*settings[0].changes, *PAIRED])
    with drawing([text for scores in settings for text in (scores.name, *scores.policies)]):
        for draw, *paths in zip((cells_figure, rounds_figure), output.svg, output.png, strict=True):
            save(draw(settings), paths)
    archive.save(output.overview, (overview.answer(settings), ranks, slopes))
    log.info(f"Combined {len(settings)} settings of {len(settings[0].replicates)} random models.")
