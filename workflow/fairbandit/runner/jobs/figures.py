"""The jobs that draw figures, and write the tables that go with them. They import matplotlib."""

import logging

from fairbandit.bandit.metrics import PAIRED
from fairbandit.io import archive
from fairbandit.io.results import write_csv, write_parquet
from fairbandit.report.dag import draw_graph
from fairbandit.report.log.results import as_shown
from fairbandit.report.log.rule_charts import draw_fair_rules, draw_rules
from fairbandit.report.log.rule_text import sentences
from fairbandit.report.model import charts
from fairbandit.report.model.policies import policy_table
from fairbandit.report.model.random_models import (
    ModelScores,
    answer,
    cells_figure,
    rank_table,
    rounds_figure,
    slope_rows,
    slope_table,
)
from fairbandit.report.model.variants import (
    frequency_rows,
    replicate_rows,
    score_figure,
    score_rows,
    score_table,
    settings_of,
    stability_table,
    warn_if_idle,
)
from fairbandit.report.paper.artifacts import EXTENSIONS
from fairbandit.report.paper.figures import paper_figure
from fairbandit.report.paper.tables import paper_table
from fairbandit.report.reading import read_results
from fairbandit.report.style import drawing, save, warm_up
from fairbandit.report.table import write_table
from fairbandit.runner.job import Job

log = logging.getLogger("fairbandit")


def preload_figures() -> None:
    """Load the fonts and the writers once, for all of the run's figures."""
    warm_up("svg", "png")


def run_figures(job: Job) -> None:
    """Draw a study's figures and write its table of scores."""
    results = read_results(job.variant, job.inputs["results"])
    table = policy_table(results, results.findings.thresholds)
    write_table(job.outputs["scores"], table, list(results.summary.values()))
    roles = results.findings.space.roles
    with drawing(results.texts):
        graph = draw_graph(results.graph, roles, results.separator, results.label)
        figures = {"graph": graph} | charts.draw_figures(results)
        for svg, png in zip(job.outputs["svg"], job.outputs["png"], strict=True):
            save(figures[svg.stem], [svg, png])
    log.info(f"Figures that need one threshold show τ = {results.focus:g}.")


def run_draw_advice(job: Job) -> None:
    """Draw a log's rules, and what their fairness costs."""
    result = archive.load(job.input["result"])
    learned = as_shown(archive.load(job.input["learned"]), result)
    is_rate = result.assumptions.is_rate
    with drawing(sentences(learned.document)):
        figures = {
            "rules": draw_rules(learned, is_rate),
            "fair_rules": draw_fair_rules(learned, is_rate),
        }
        for svg, png in zip(job.outputs["svg"], job.outputs["png"], strict=True):
            save(figures[svg.stem], [svg, png])


def run_ablation(job: Job) -> None:
    """Combine a study's variants and replicates."""
    family = [
        (variant, read_results(variant, job.inputs["results"])) for variant in job.variants.values()
    ]
    base, settings = family[0][1], settings_of(family)
    scores, learned = score_table(settings, base.focus), stability_table(settings)
    write_table(job.outputs["scores"], scores, score_rows(settings))
    write_table(
        job.outputs["stability"], learned, [row for one in settings for row in frequency_rows(one)]
    )
    write_csv(job.output["replicates"], replicate_rows(settings))
    with drawing([*base.texts, *(setting.name for setting in settings)]):
        save(score_figure(settings, base.focus), [job.output["svg"], job.output["png"]])
    warn_if_idle(settings)
    log.info(f"Combined {len(settings)} settings of {base.spec.replicates} replicates each.")
    archive.save(job.output["tables"], (scores, learned))


def run_combine_models(job: Job) -> None:
    """Combine a `random` study's models."""
    family = [(one, read_results(one, job.inputs["results"])) for one in job.variants.values()]
    settings = [ModelScores(s.changes, s.replicates) for s in settings_of(family)]
    rows = [row for scores in settings for row in scores.rows]
    write_parquet(job.output["models"], [{name: [row[name] for row in rows] for name in rows[0]}])
    ranks, slopes = rank_table(settings), slope_table(settings)
    write_table(
        job.outputs["ranks"], ranks, [row for s in settings for row in s.standings.values()]
    )
    write_table(
        job.outputs["slopes"], slopes, [row for scores in settings for row in slope_rows(scores)]
    )
    paired = [row for scores in settings for row in scores.paired]
    write_csv(job.output["paired"], paired, [*settings[0].changes, *PAIRED])
    with drawing([text for scores in settings for text in (scores.name, *scores.policies)]):
        for draw, *paths in zip(
            (cells_figure, rounds_figure), job.outputs["svg"], job.outputs["png"], strict=True
        ):
            save(draw(settings), paths)
    archive.save(job.output["overview"], (answer(settings), ranks, slopes))
    log.info(f"Combined {len(settings)} settings of {len(settings[0].replicates)} random models.")


def preload_paper() -> None:
    """Likewise, for the formats of the paper's figures."""
    warm_up("pdf", "png")


def run_paper(job: Job) -> None:
    """Regenerate some of the paper's tables and figures."""
    studies = {
        name: read_results(variant, job.inputs["results"]) for name, variant in job.variants.items()
    }
    for name, item in job.params["artifacts"].items():
        paths = [path for path in job.outputs["artifacts"] if path.stem == name]
        if "csv" in EXTENSIONS[item["kind"]]:
            write_table(paths, *paper_table(item, studies))
            continue
        with drawing(text for results in studies.values() for text in results.texts):
            save(paper_figure(item, studies), paths)
    log.info(f"Built {', '.join(job.params['artifacts'])}.")
