"""Checking studies before any long work, and saying what was understood."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fairbandit import limits
from fairbandit.bandit.cells import table_cells
from fairbandit.bandit.problem import safety_of
from fairbandit.causal.graph import given_graph, knowledge_of
from fairbandit.causal.inference import check_width
from fairbandit.causal.model import Model, Space
from fairbandit.causal.separator import find_separator
from fairbandit.data.bundled import can_serve
from fairbandit.data.counts import Log, Tables
from fairbandit.data.fetch import Fetched, fetch, local_file, offline
from fairbandit.data.rows import check_columns, describe_rows
from fairbandit.errors import listing
from fairbandit.paths import slug
from fairbandit.plan import Plan
from fairbandit.steps.binarize import arm_counts, binarize, file_of
from fairbandit.steps.sample import true_model
from fairbandit.study.schema import StudySpec
from fairbandit.study.spec import explained
from fairbandit.study.truth import roles_of

log = logging.getLogger("fairbandit")
_LARGE = 30 * 2**20  # Bytes. Before a run, only the top of a larger file is read.


def check(plan: Plan, *, thorough: bool) -> dict[str, list[str]]:
    """For each study, lines that say what it is. Raises at the first fault. Downloads nothing."""
    understood, data = {}, dict[str, Tables | Log | None]()
    for folder, variant in plan.variants.items():
        if variant.spec.replicate:
            continue
        changes = "".join(f", with {key} = {value}" for key, value in variant.changes.items())

        def one(folder: str = folder, study: StudySpec = variant.spec) -> list[str]:
            if (owner := plan.data_folder(folder)) not in data:
                data[owner] = _read(plan, study, thorough)
            return list(_check_study(study, data[owner]))

        lines = explained(one, f"{plan.files[variant.spec.name]}{changes}")
        if folder in plan.families:
            understood[folder] = lines + [f"variants: {len(plan.families[folder]) - 1}"] * (
                len(plan.families[folder]) > 1
            )
    return understood


def preflight(plan: Plan) -> None:
    """Check in silence: the steps will give their own warnings."""
    with _silenced():
        check(plan, thorough=False)


@contextmanager
def _silenced() -> Iterator[None]:
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


def _read(plan: Plan, study: StudySpec, thorough: bool) -> Tables | Log | None:
    """None if there is no data, or if it is yet to be downloaded or too large to read twice."""
    fetched: dict[str, Fetched] = {}
    for name, source in plan.config.sources_of(study).items():
        served, counts = (
            can_serve(name, source, study),
            Fetched("bundled counts", None, source.url, source.sha256),
        )
        downloads = Path("results/sources", slug(name))
        if source.path and source.path.is_file():
            fetched[name] = Fetched("path", str(source.path), None, None)
        elif local_file(source) or offline():
            found = fetch(name, source, downloads, counts_can_serve=served)
            fetched[name] = counts if served and not thorough else found
        elif served:
            fetched[name] = counts
        else:
            return None
    files = {key: file_of(table, fetched) for key, table in study.tables.items()}
    if not thorough and any(
        file and file.is_file() and file.stat().st_size > _LARGE for file in files.values()
    ):
        for key, file in files.items():
            if file:
                check_columns(file, study, key)
        return None
    return binarize(study, fetched) if files else None


def _check_study(study: StudySpec, data: Tables | Log | None) -> Iterator[str]:
    if classes := [policy.user_class for policy in study.policies if policy.user_class]:
        from fairbandit.bandit.custom import load_class

        for reference in classes:
            load_class(reference)
    truth = (
        None if isinstance(data, Log) or (study.tables and not data) else true_model(study, data)
    )
    space = data.space if isinstance(data, Log) else truth.space if truth else None
    roles = space.roles if space else roles_of(study)
    if study.graph.edges is not None:
        given_graph(roles, study.graph.edges)
    knowledge_of(roles, study.ahead, study.graph.require, study.graph.forbid)
    if space is None:
        yield "data: not read, since it has yet to be downloaded"
    else:
        safety_of(study, space)
        yield from _describe_data(data)
        yield from _describe_space(study, space)
    if truth:
        limits.SAMPLE.check(study.sample * len(truth.space.variables), "the offline sample")
        yield from _check_model(study, truth)
    default = (
        "10%, 25% and 50% of the mean reward"
        if study.log
        else ", ".join(map(str, study.default_thresholds))
    )
    yield (
        "thresholds: "
        f"{', '.join(f'{tau:g}' for tau in study.thresholds) if study.thresholds else default}"
    )
    yield f"policies: {', '.join(policy.name for policy in study.policies)}"
    yield f"simulation: {study.trials:,} trials of {study.rounds:,} rounds, seed {study.seed}"


def _check_model(study: StudySpec, truth: Model) -> Iterator[str]:
    space, roles = truth.space, truth.space.roles
    separator = find_separator(
        truth.parents, {name: v.size for name, v in space.variables.items()}, roles
    )
    observed = [
        name for name in roles.mediators if name in (*separator.names, *truth.reward.parents)
    ]
    check_width(truth, observed)
    table_cells(space, truth.reward.parents, observed)
    yield (
        f"reward: {roles.reward}, from {', '.join(truth.reward.parents) or 'nothing'}; "
        f"{truth.reward.noise.kind} noise"
    )
    yield (
        f"effects of {roles.sensitive}: "
        f"{', '.join(truth.population.effects) or 'no other user feature'}"
    )
    yield (
        f"true separator: {{{', '.join(separator.names)}}}, {separator.size:,} cells; "
        f"the policies {'learn their own' if study.learns else 'are given it'}"
    )
    if roles.reaching_reward(truth.parents).isdisjoint(
        {roles.sensitive, *truth.population.effects}
    ):
        log.warning(
            f"{roles.sensitive!r} has no path to the reward, so the audit will be all zeros. "
            "That is no finding of fairness."
        )


def _describe_data(data: Tables | Log | None) -> Iterator[str]:
    if isinstance(data, Log):
        yield f"log: {describe_rows(len(data.rows), data.dropped)}"
        yield (
            f"reward: {data.space.roles.reward}, mean {data.rows.reward.mean():.4g}, from "
            f"{data.rows.reward.min():g} to {data.rows.reward.max():g}"
        )
    elif data:
        for key, counts in (("user_table", data.users), ("item_table", data.items)):
            yield f"{key}: {describe_rows(int(counts.counts.sum()), counts.dropped)}"
    if data:
        arms = arm_counts(data)
        yield (
            "rows by arm: "
            + "; ".join(f"{' · '.join(labels.values())}: {n:,}" for labels, n in arms[:16])
            + "; …" * (len(arms) > 16)
        )


def _describe_space(study: StudySpec, space: Space) -> Iterator[str]:
    for role, names in (("user", space.roles.users), ("arm", space.roles.arms)):
        for name in names:
            yield (
                f"{'sensitive' if name == study.sensitive else role} {name}: "
                f"{listing(space.variables[name].levels, 8)}"
            )
    yield (
        f"size: {len(space.profiles):,} profiles, {len(space.arms):,} arms, "
        f"{len(space.roles.mediators):,} mediators"
    )
