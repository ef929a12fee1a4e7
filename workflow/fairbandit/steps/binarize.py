"""Read a study's files and bin their columns."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairbandit.causal.model import describe
from fairbandit.data.bundled import load_counts
from fairbandit.data.counts import Counts, Log, Tables
from fairbandit.data.download import sha256_of
from fairbandit.data.fetch import Fetched
from fairbandit.data.log import read_log
from fairbandit.data.rows import count_table, describe_rows
from fairbandit.paths import slug
from fairbandit.steps.job import Job
from fairbandit.study.config import default_sources
from fairbandit.study.parts import Feature, TableSpec
from fairbandit.study.schema import StudySpec
from fairbandit.support.tabular import write_csv

log = logging.getLogger("fairbandit")
_MANY_DROPPED = 0.05


def binarize(study: StudySpec, sources: Mapping[str, Fetched]) -> Tables | Log:
    if study.log:
        path = file_of(study.log, sources)
        assert path is not None
        data = read_log(path, study)
        _report_rows(path.name, len(data.rows), data.dropped)
        return data
    assert study.user_table and study.item_table
    users = _counts(study.user_table, study.users, sources)
    items = _counts(study.item_table, study.arms, sources)
    is_complete = len(items.codes) == math.prod(variable.size for variable in items.variables)
    if is_complete and _swapped(study.item_table, sources):
        log.warning(
            f"All {len(items.codes)} item types occur, and the reward is a formula of their "
            "features. So the arms and their rewards are unchanged by swapping the items; "
            "only the offline sample's mix of arms differs."
        )
    return Tables(users, items)


def file_of(table: TableSpec, sources: Mapping[str, Fetched]) -> Path | None:
    """None where the bundled counts stand in."""
    path = table.path or sources[table.source or ""].path
    return Path(path) if path else None


def arm_counts(data: Tables | Log) -> list[tuple[dict[str, str], int]]:
    """Each arm that occurs, with its number of items or of logged rows."""
    if isinstance(data, Log):
        return [
            (data.space.arm_labels(arm), int(n)) for arm, n in enumerate(np.bincount(data.rows.arm))
        ]
    variables = data.items.variables
    return [
        ({v.name: v.levels[code] for v, code in zip(variables, codes, strict=True)}, int(count))
        for codes, count in zip(data.items.codes, data.items.counts, strict=True)
    ]


def _counts(
    table: TableSpec, features: Mapping[str, Feature], sources: Mapping[str, Fetched]
) -> Counts:
    if path := file_of(table, sources):
        name, counts = path.name, count_table(path, table, features)
    else:
        name = f"{table.source} (bundled counts)"
        counts = load_counts(table.source or "", list(features))
    _report_rows(name, int(counts.counts.sum()), counts.dropped)
    return counts


def _report_rows(name: str, kept: int, dropped: Mapping[str, int]) -> None:
    many = sum(dropped.values()) > _MANY_DROPPED * kept
    log.log(logging.WARNING if many else logging.INFO, f"{name}: {describe_rows(kept, dropped)}")


def _swapped(table: TableSpec, sources: Mapping[str, Fetched]) -> bool:
    pinned = default_sources().get(table.source or "")
    return bool(pinned and (table.path or sources[table.source or ""].sha256 != pinned["sha256"]))


def run(job: Job) -> None:
    study = job.study
    names = job.plan.config.sources_of(job.plan.variants[job.target].spec)
    data = binarize(study, {name: job.load("fetched", f"sources/{slug(name)}") for name in names})
    arms = arm_counts(data)
    rarest, count = min(arms, key=lambda arm: arm[1])
    log.info(f"{len(arms):,} arms occur. The rarest, in {count:,} rows: {describe(rarest)}.")
    rows = [{f"arm_{k}": v for k, v in labels.items()} | {"count": n} for labels, n in arms]
    write_csv(job.output("arms.csv"), rows)
    files = {str(t.path): sha256_of(t.path) for t in study.tables.values() if t.path}
    job.save("data", data, files=files)
