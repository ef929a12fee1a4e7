"""Checking studies before any long work. Nothing is downloaded, learned or simulated."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fairbandit import limits
from fairbandit.bandit.cells import table_cells
from fairbandit.bandit.problem import safety_of
from fairbandit.causal.graph import given_graph, knowledge_of
from fairbandit.causal.inference import check_size
from fairbandit.causal.model import Model, Roles
from fairbandit.causal.separator import Separator, find_separator
from fairbandit.data.bundled import can_serve
from fairbandit.data.counts import Log, Tables
from fairbandit.data.fetch import Fetched, fetch, local_file, offline
from fairbandit.data.rows import check_top
from fairbandit.data.truth import roles_of
from fairbandit.paths import slug
from fairbandit.runner.plan import Plan
from fairbandit.stages import description as understood
from fairbandit.steps.binarize import binarize, file_of
from fairbandit.steps.sample import true_model
from fairbandit.study.config import Source
from fairbandit.study.schema import StudySpec
from fairbandit.study.spec import explained
from fairbandit.study.written import check_formulas

log = logging.getLogger("fairbandit")
Data = Tables | Log | None
_LARGE = 30 * 2**20  # Bytes. Before a run, only the top of a larger file is read.


def check(plan: Plan, *, thorough: bool) -> dict[str, list[str]]:
    """For each study, lines that say what it is. Raises at the first fault.

    Unless it is `thorough`, it is quick and silent: the run that follows gives its own warnings.
    """
    plan.config.refuse_misspelt_sources(name for name, _ in plan.sources.values())
    data: dict[str, Data] = {}

    def check_variant(folder: str) -> list[str]:
        study, owner = plan.variants[folder].spec, plan.data_folder(folder)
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
    check(plan, thorough=False)


def _read(plan: Plan, study: StudySpec, thorough: bool) -> Data:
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
    is_large = any(f and f.is_file() and f.stat().st_size > _LARGE for f in files.values())
    if len(files) == len(study.tables) and (thorough or not is_large):
        return binarize(study, sources) if files else None
    for key, file in files.items():
        if file:
            check_top(file, study, key)
    return None


def _at_hand(name: str, source: Source, study: StudySpec, thorough: bool) -> Fetched | None:
    """The source as far as it can be had without a download."""
    if source.path and source.path.is_file():
        return Fetched("path", str(source.path), None, None)  # Hashing a large file takes time.
    served = can_serve(name, source, study)
    if local_file(source) or offline():
        found = fetch(name, source, Path("results/sources", slug(name)), counts_can_serve=served)
        if thorough or not served:
            return found
    return Fetched("bundled counts", None, source.url, source.sha256) if served else None


def _check_study(study: StudySpec, data: Data) -> Iterator[str]:
    _check_classes(study)
    if isinstance(data, Log):
        _check_graph(study, data.space.roles)
        safety_of(study, data.space)
        yield from understood.variables(data.space)
        yield from understood.arms(data)
        yield understood.logged_reward(data)
    elif study.tables and not data:
        _check_graph(study, roles_of(study))
        check_formulas(study)
        yield "data: not checked, since a source has yet to be downloaded"
    else:
        truth = true_model(study, data)
        _check_graph(study, truth.space.roles)
        safety_of(study, truth.space)
        separator = _check_model(study, truth)
        yield from understood.variables(truth.space)
        yield from understood.arms(data) if data else ()
        yield from understood.model(truth, separator)
    yield from understood.experiment(study)


def _check_classes(study: StudySpec) -> None:
    for policy in study.policies:
        if policy.user_class:
            from fairbandit.bandit.custom import load_class  # It brings in numba.

            load_class(policy.user_class)


def _check_graph(study: StudySpec, roles: Roles) -> None:
    graph = study.graph
    if graph.edges is not None:
        given_graph(roles, graph.edges)
    elif study.learns:
        knowledge_of(roles, study.ahead, graph.require, graph.forbid)
        limits.SEARCH[graph.method].check(len(roles.features) + 1, "learning the graph")


def _check_model(study: StudySpec, truth: Model) -> Separator:
    space, roles = truth.space, truth.space.roles
    limits.SAMPLE.check(study.sample * len(space.variables), "the offline sample")
    separator = find_separator(truth.parents, space.domain_sizes, roles)
    seen = {*separator.names, *truth.reward.parents}
    observed = [name for name in roles.mediators if name in seen]
    table_cells(space, truth.reward.parents, observed)
    check_size(truth, observed)
    if not truth.group_matters:
        log.warning(
            f"{roles.sensitive!r} has no path to the reward, so the audit will be all zeros. "
            "That is no finding of fairness."
        )
    return separator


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
