"""Combine a study's variants and replicates."""

import logging
from collections.abc import Sequence

import numpy as np

from fairbandit.report.ablation import Setting, score_figure, score_rows, score_table
from fairbandit.report.results import Results
from fairbandit.report.stability import frequency_rows, replicate_rows, stability_table
from fairbandit.report.style import drawing, save
from fairbandit.report.table import write_table
from fairbandit.steps.job import Job
from fairbandit.support.tabular import write_csv

log = logging.getLogger("fairbandit")


def run(job: Job) -> None:
    base, settings = Results(job, job.target), _settings(job)
    scores, learned = score_table(settings, base.focus), stability_table(settings)
    frequencies = [row for setting in settings for row in frequency_rows(setting)]
    write_table(lambda extension: job.output(f"ablation.{extension}"), scores, score_rows(settings))
    write_table(lambda extension: job.output(f"stability.{extension}"), learned, frequencies)
    write_csv(job.output("replicates.csv"), replicate_rows(settings))
    with drawing([*base.texts, *(setting.name for setting in settings)]):
        files = [job.output(f"figures/ablation.{kind}") for kind in ("svg", "png")]
        save(score_figure(settings, base.focus), files)
    _warn_if_idle(settings)
    log.info(f"Combined {len(settings)} settings of {base.spec.replicates} replicates each.")
    job.save("ablation", (scores, learned))


def _settings(job: Job) -> list[Setting]:
    """The study as written is a setting only where nothing is varied."""
    settings: dict[str, Setting] = {}
    for variant in job.plan.families[job.target]:
        if variant.changes or not variant.spec.vary:
            setting = settings.setdefault(variant.setting, Setting(variant.changes, []))
            setting.replicates.append(Results(job, variant.folder))
    return list(settings.values())


def _warn_if_idle(settings: Sequence[Setting]) -> None:
    """Equal scores would otherwise pass for the finding that a setting does not matter."""
    first, *others = (setting.first for setting in settings)
    keys = list(settings[0].changes)
    if first.spec.replicates > 1 and not any(r.spec.learns for r in (first, *others)):
        log.warning(
            "The policies are given the true model, so replicates redraw only the warm start and "
            "the trials. `learn: true` relearns the graph."
        )
    if not others:
        return
    if all(_scores(other) == _scores(first) for other in others):
        cure = "" if first.spec.learns else " The policies learn only with `learn: true`."
        log.warning(f"Varying {', '.join(keys)} changes no score.{cure}")
    elif all(key.startswith("item_table") for key in keys) and all(
        np.array_equal(other.findings.space.arms, first.findings.space.arms) for other in others
    ):
        log.warning(
            "The same item types occur in every setting, so the arms and their rewards are "
            "unchanged; only the offline sample's mix of arms differs."
        )


def _scores(results: Results) -> dict[tuple[str, float], tuple[float, float]]:
    return {key: (row["regret"], row["unfair"]) for key, row in results.summary.items()}
