"""Checking studies before any long work. Nothing is downloaded, learned or simulated."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fairbandit.config.config import Source
from fairbandit.config.schema import StudySpec
from fairbandit.config.spec import explained
from fairbandit.data.binning import wanted
from fairbandit.data.counts import can_serve
from fairbandit.data.fetch import fetch
from fairbandit.data.log import log_columns
from fairbandit.data.rows import check_columns
from fairbandit.data.sources import Origin, downloads_are_off, file_name, file_of, local_file
from fairbandit.io.locations import Location, files_at
from fairbandit.paths import slug
from fairbandit.runner.plan import Plan
from fairbandit.studies import description
from fairbandit.studies.study_type import StudyData, study_type

log = logging.getLogger("fairbandit")
_LARGE = 30 * 2**20  # Bytes. Before a run, only the top of a larger file is read.


def check(plan: Plan, *, thorough: bool) -> dict[str, list[str]]:
    """For each study, lines that say what it is. Raises at the first fault.

    Unless it is `thorough`, it is quick and silent: the run that follows gives its own warnings.
    """
    plan.config.refuse_misspelt_sources(plan.sources)
    data: dict[str, StudyData] = {}

    def check_variant(folder: str) -> list[str]:
        study, owner = plan.variants[folder].spec, plan.data_folders.get(folder, folder)
        with _notes() as notes:
            if owner not in data:
                data[owner] = _read(plan, study, thorough)
        return [*notes, *_check_study(study, data[owner])]

    lines = {}
    with _warning_once(shown=thorough):
        for folder, variant in plan.variants.items():
            if not variant.spec.replicate:
                changes = f", with {variant.setting}" if variant.changes else ""
                where = f"{plan.files[variant.spec.name]}{changes}"
                lines[folder] = explained(partial(check_variant, folder), where)
    return {name: lines[name] for name in plan.families}


def preflight(plan: Plan) -> None:
    """The quick check before a run, which raises at the first fault and is otherwise silent."""
    check(plan, thorough=False)


def _read(plan: Plan, study: StudySpec, thorough: bool) -> StudyData:
    """None if there is no data, or if it is yet to be downloaded or too large to read twice."""
    sources = {
        name: found
        for name, source in plan.config.sources_of(study).items()
        if (found := _at_hand(name, source, study, thorough))
    }
    files = {
        key: file_of(table, sources)
        for key, table in study.tables.items()
        if table.path or table.source in sources
    }
    paths = (path for location in files.values() if location for path in files_at(location))
    is_large = sum(path.stat().st_size for path in paths if path.is_file()) > _LARGE
    if len(files) == len(study.tables) and (thorough or not is_large):
        return study_type(study).binarize(sources)

    for key, file in files.items():
        if file:
            _check_top(file, study, key)
    return None


def _at_hand(name: str, source: Source, study: StudySpec, thorough: bool) -> Origin | None:
    """The source as far as it can be had without a download."""
    if source.path and source.path.is_file():
        return Origin("path", str(source.path), None, None)  # Hashing a large file takes time.
    served = can_serve(name, source, study)
    if local_file(source) or downloads_are_off():
        found = fetch(
            name,
            source,
            Path("results/sources", slug(name), slug(file_name(source.url or ""))),
            counts_can_serve=served,
        )
        if thorough or not served:
            return found
    return Origin("bundled counts", None, source.url, source.sha256) if served else None


def _check_study(study: StudySpec, data: StudyData) -> Iterator[str]:
    _check_classes(study)
    yield from study_type(study).describe(data)
    yield from description.experiment(study, study_type(study).describe_thresholds())


def _check_classes(study: StudySpec) -> None:
    for policy in study.policies:
        if policy.user_class:
            from fairbandit.bandit.custom import load_class  # It brings in numba.

            load_class(policy.user_class)


@contextmanager
def _notes() -> Iterator[list[str]]:
    """Gathers what a step would write to its log, short of warnings."""
    notes, level = list[str](), log.level

    def gather(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            notes.append(record.getMessage())
        return record.levelno >= logging.WARNING

    log.setLevel(logging.INFO)
    log.addFilter(gather)
    try:
        yield notes
    finally:
        log.removeFilter(gather)
        log.setLevel(level)


@contextmanager
def _warning_once(*, shown: bool) -> Iterator[None]:
    """A study's variants mostly repeat its warnings."""
    said: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return shown and new

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _check_top(source: Location, study: StudySpec, key: str) -> None:
    """`key` says which table `source` is: `log`, `user_table` or `item_table`."""
    features = {"log": study.features, "user_table": study.users, "item_table": study.arms}[key]
    columns = {name: wanted(name, feature) for name, feature in features.items()}
    check_columns(source, study.tables[key], log_columns(study) if study.log else columns, features)
