"""Checking a study, and the lines in which `fairbandit check` says what it understood."""

import logging
import math
from collections.abc import Iterator

from fairbandit import limits
from fairbandit.bandit.beliefs import safety_of, table_cells
from fairbandit.causal.counterfactual import twin_model
from fairbandit.causal.graph import given_graph, knowledge_of
from fairbandit.causal.inference import check_size
from fairbandit.causal.model import Model, Roles, Space
from fairbandit.causal.network import Variable
from fairbandit.causal.separator import find_separator
from fairbandit.config.policy import warn_of_idle_options
from fairbandit.config.schema import StudySpec
from fairbandit.data.counts import Counts
from fairbandit.studies.study_type import StudyData, study_type

log = logging.getLogger("fairbandit")
_MOST_LEVELS = 8
_MOST_ARMS = 20


def without_data(study: StudySpec, roles: Roles) -> Iterator[str]:
    """Check what can be checked of a study whose data is not at hand."""
    _check_graph(study, roles)
    yield "data: not checked, since a source has yet to be downloaded"


def space(study: StudySpec, space: Space, data: StudyData) -> Iterator[str]:
    """Check the features and the safe arms, and list the levels and the arms."""
    roles = space.roles
    _check_graph(study, roles)
    safety_of(study, space)
    for name in (*roles.users, *roles.arms):
        role = "sensitive" if name == roles.sensitive else "arm" if name in roles.arms else "user"
        yield f"{role} {name}: {_levels(space.variables[name])}"
    yield (
        f"size: {len(space.profiles):,} profiles, {len(space.arms):,} arms, "
        f"{len(roles.mediators):,} mediators"
    )
    yield from _arms(data.items) if data else ()


def _arms(items: Counts) -> Iterator[str]:
    """A table of the arms that occur, each with its number of rows."""
    counts = items.labelled()
    rows = [(*labels.values(), f"{count:,}") for labels, count in counts[:_MOST_ARMS]]
    table = [(*counts[0][0], "rows"), *rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield "arms that occur:"
    for *labels, count in table:
        yield "  " + "  ".join([*map(str.ljust, labels, widths), count.rjust(widths[-1])])
    if len(counts) > _MOST_ARMS:
        yield f"  and {len(counts) - _MOST_ARMS:,} more, which a run lists in arms.csv"


def model(truth: Model) -> Iterator[str]:
    """Check that a true model is small enough, and describe its reward and its separator."""
    space, roles, reward = truth.space, truth.space.roles, truth.reward
    separator = find_separator(truth.parents, space.domain_sizes, roles)
    observed = [name for name in roles.mediators if name in (*separator.names, *reward.parents)]
    table_cells(space, reward.parents, observed)
    check_size(twin_model(truth), observed)
    if not truth.group_matters:
        log.warning(
            f"{roles.sensitive!r} has no path to the reward, so the audit will be all zeros. "
            "That is no finding of fairness."
        )
    noise = "0 or 1" if reward.noise.kind == "bernoulli" else f"noise {reward.noise.scale:g}"
    yield f"reward: {roles.reward}, from {', '.join(reward.parents) or 'nothing'}; {noise}"
    effects = ", ".join(truth.population.effects) or "no other user feature"
    yield f"effects of {roles.sensitive}: {effects}"
    if roles.allowed:
        yield f"allowed, and so left out of the gap: the paths through {', '.join(roles.allowed)}"
    yield f"true separator: {{{', '.join(separator.names)}}}, {separator.size:,} cells"


def experiment(study: StudySpec, thresholds: str) -> Iterator[str]:
    """Describe what will be learned and simulated."""
    yield f"the policies' graph: {_graph(study)}"
    yield f"thresholds: {thresholds}"
    warn_of_idle_options(
        study.policies, study.reward.noise == "bernoulli" or bool(study.reward.success)
    )
    yield f"policies: {', '.join(policy.name for policy in study.policies)}"
    yield f"simulation: {study.trials:,} trials of {study.rounds:,} rounds, seed {study.seed}"
    if study.vary:
        settings = math.prod(map(len, study.vary.values()))
        yield f"vary: {settings:,} settings of {', '.join(study.vary)}"
    if study.replicates > 1:
        yield f"replicates: {study.replicates:,}{' of each setting' if study.vary else ''}"


def _check_graph(study: StudySpec, roles: Roles) -> None:
    graph = study.graph
    if graph.edges is not None:
        given_graph(roles, graph.edges)
    elif study.learns:
        knowledge_of(roles, study.ahead, graph.require, graph.forbid)
        searched = len(roles.features) - study_type(study).optional_features(roles)
        limits.SEARCH[graph.method].check(searched + 1, "learning the graph")


def _graph(study: StudySpec) -> str:
    if study.graph.edges is not None:
        return "the study's own, with estimated probabilities"
    if not study.learns:
        return "the true one"
    if study.graph.method == "ges":
        return "learned by GES"
    return f"learned by PC, alpha {study.graph.alpha:g}"


def _levels(variable: Variable) -> str:
    """With the number that a level stands for in a formula, unless its label is that number."""
    shown = [repr(level) for level in variable.levels]
    for code, number in enumerate(variable.numbers or ()):
        if not _reads_as(variable.levels[code], number):
            shown[code] += f" = {number:g}"
    more = f" and {len(shown) - _MOST_LEVELS:,} more" if len(shown) > _MOST_LEVELS else ""
    return ", ".join(shown[:_MOST_LEVELS]) + more


def _reads_as(label: str, number: float) -> bool:
    try:
        return math.isclose(float(label), number)
    except ValueError:
        return False
