"""The steps from a study's data to the causal model that its policies are given.

In order: draw the offline sample, settle the graph, estimate the conditional probability tables
(CPTs), and find the minimum d-separation set W. A study that gives its policies the true model
goes through the same steps, which then pass the truth on.
"""

import json
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from fairbandit.arrays import Bools, grid, ravel, text_column
from fairbandit.causal.estimation import Fit
from fairbandit.causal.graph import Graph, given_graph, knowledge_of
from fairbandit.causal.model import Model, Space, label_columns, pair_columns
from fairbandit.causal.network import Network, Variable
from fairbandit.causal.paths import refuse_recanting_witness
from fairbandit.causal.separator import Separator, find_separator
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.io.results import Columns
from fairbandit.randomness import stream
from fairbandit.studies.study_type import Sampled, StudyData, study_type

_ROWS_AT_ONCE = 2**19
if TYPE_CHECKING:
    from fairbandit.fairness.fitted import FittedLog

log = logging.getLogger("fairbandit")
MOST_ROWS = {"pc": 100_000, "ges": 20_000}  # For the search; the reward's tests use every row.
THIN = 30  # An estimate from fewer rows is reported as thin. It changes no number.


def draw(study: StudySpec, data: "StudyData | FittedLog") -> Sampled:
    """Draw the offline sample, and set aside the users or rows that come after it."""
    return study_type(study).sample(data, stream(study.seed, *study.drawn_as, "offline"))


def sample_rows(sampled: Sampled) -> Iterator[Columns]:
    """The offline sample with its labels, some rows at a time."""
    space, mediators = sampled.space, sampled.space.roles.mediators
    for first in range(0, len(sampled.offline), _ROWS_AT_ONCE):
        rows = sampled.offline.take(slice(first, first + _ROWS_AT_ONCE))
        columns = pair_columns(space, rows.profile, rows.arm)
        columns |= label_columns(space, "mediator", mediators, rows.codes(space, mediators))
        columns["reward"] = rows.reward
        yield columns if rows.propensity is None else columns | {"propensity": rows.propensity}


def settle_graph(study: StudySpec, sampled: Sampled) -> Graph:
    """The graph that the policies use: the true one, the study's own, or a learned one."""
    of_type = study_type(study)
    if not study.learns:
        log.info("The policies are given the true graph.")
        return Graph.of(of_type.truth(sampled).parents, "model")
    if study.graph.edges is None:
        roles, searched = sampled.space.roles, of_type.searched(sampled)
        graph = replace(_learn(study, searched), nodes=(*roles.features, roles.reward))
    else:
        log.info("The policies are given the study's own graph.")
        graph = given_graph(sampled.space.roles, study.graph.edges)
    cure = " That is so in the policies' graph. If one of its edges is wrong, `graph` can say so."
    refuse_recanting_witness(graph.parents, sampled.space.roles, cure)
    of_type.review(graph, sampled)
    return graph


def _learn(study: StudySpec, sampled: Sampled) -> Graph:
    from fairbandit.causal.discovery import discover, reward_classes

    space, roles, spec = sampled.space, sampled.space.roles, study.graph
    knowledge = knowledge_of(roles, study.ahead, spec.require, spec.forbid)
    rows = sampled.offline.take(slice(MOST_ROWS[spec.method]))
    columns = dict(zip(roles.features, rows.codes(space, roles.features).T, strict=True))
    graph = discover(
        columns | {roles.reward: reward_classes(rows.reward)}, knowledge, spec.method, spec.alpha
    )
    graph = study_type(study).repair(graph, sampled, knowledge)
    reasons = sorted(Counter(graph.edges.values()).items())
    settled = ", ".join(f"{count} by {reason}" for reason, count in reasons) or "none"
    log.info(
        f"{spec.method.upper()} on {len(rows):,} rows gave {len(graph.edges)} edges. "
        f"Directions: {settled}."
    )
    return graph


def estimate(study: StudySpec, sampled: Sampled, graph: Graph) -> Fit:
    """The policies' model: the conditional probabilities and the reward's cell means."""
    of_type = study_type(study)
    if not study.learns:
        log.info("The policies are given the true probabilities.")
        return Fit(of_type.truth(sampled), {})
    result = of_type.fit(sampled, graph)
    log.info(
        f"The conditional probabilities are estimated from {len(sampled.offline):,} rows. Each is "
        f"smoothed toward the variable's overall shares, which count as {study.smoothing:g} row. "
        "The mean rewards are likewise shrunk toward each other."
    )
    _report_thin(result, unused=sampled.space.roles.arms + of_type.drawn_from_users(sampled.space))
    return result


def _report_thin(result: Fit, unused: tuple[str, ...]) -> None:
    space = result.model.space
    with_gaps = []
    for name, counts in result.counts.items():
        is_reward = name == space.roles.reward
        rows = (counts if is_reward else counts.sum(axis=-1)).ravel()
        rows = rows[_possible(space, result.model.parents[name])]
        unseen, thin = int(np.sum(rows == 0)), int(np.sum(rows < THIN))
        if unseen or (is_reward and thin > rows.size / 2):
            with_gaps += [name] * (not is_reward and name not in unused)
            log.log(
                logging.WARNING if is_reward else logging.INFO,
                f"Thin data: the causes of {name!r} have {rows.size:,} combinations of values. Of "
                f"those, {thin:,} occur in under {THIN} rows, and {unseen:,} in none. Their "
                "estimates are borrowed from the other combinations, in part or in whole.",
            )
    if with_gaps:
        log.warning(
            f"Thin data: some combinations of the causes of {listing(with_gaps, 6)} occur in no "
            "row, so the variable's overall shares stand in. `unseen` marks them in cpts.parquet."
        )


def _possible(space: Space, names: tuple[str, ...]) -> Bools:
    """Which values of `names`, in the order of `grid`, belong to a profile and an arm."""
    codes = grid(space.sizes(names))
    possible = np.ones(len(codes), bool)
    for role, existing in (
        (space.roles.users, space.user_codes),
        (space.roles.arms, space.arm_codes),
    ):
        part = [name for name in names if name in role]
        sizes, wanted = space.sizes(part), codes[:, [names.index(name) for name in part]]
        possible &= np.isin(ravel(wanted, sizes), ravel(existing(part), sizes))
    return possible


def cpt_rows(result: Fit) -> Iterator[Columns]:
    """A row per variable, parent row and value. The reward has one per parent row, for its mean."""
    model, space = result.model, result.model.space
    tables = model.network.tables | {space.roles.reward: model.reward.mean[..., None]}
    for name, table in tables.items():
        parents, is_reward = model.parents[name], name == space.roles.reward
        given = [
            json.dumps(space.labels(parents, codes), ensure_ascii=False)
            for codes in grid(space.sizes(parents))
        ]
        row, value = np.divmod(np.arange(table.size), table.shape[-1])
        counts = result.counts.get(name, np.zeros(table.shape, np.int64)).reshape(len(given), -1)
        given_count = counts.sum(axis=1)[row]
        not_estimated = np.full(table.size, name not in result.counts)
        is_rate = not is_reward or model.reward.noise.kind == "bernoulli"
        yield {
            "variable": text_column([name], np.zeros(table.size, int)),
            "given": text_column(given, row),
            "value": text_column(
                (["1"] if is_rate else ["mean"]) if is_reward else space.variables[name].levels,
                value,
            ),
            "probability": pa.array(table.ravel(), mask=np.full(table.size, not is_rate)),
            "mean": pa.array(table.ravel(), mask=np.full(table.size, not is_reward)),
            "count": pa.array(counts.ravel(), mask=not_estimated),
            "given_count": pa.array(given_count, mask=not_estimated),
            "unseen": (given_count == 0) & ~not_estimated,
        }


def as_network(model: Model) -> Network:
    """The model with the reward as a node that is `1` with its mean, rescaled to the range."""
    name, (low, high) = model.space.roles.reward, model.reward.range
    if model.reward.noise.kind == "bernoulli":
        low, high = 0.0, 1.0
    success = np.clip((model.reward.mean - low) / (high - low), 0, 1)
    uniform = {n: np.full(v.size, 1 / v.size) for n, v in model.space.variables.items()}
    tables = uniform | model.network.tables | {name: np.stack([1 - success, success], axis=-1)}
    return Network(
        model.space.variables | {name: Variable(name, ("0", "1"))}, model.parents, tables
    )


def separate(study: StudySpec, sampled: Sampled, graph: Graph) -> Separator:
    """Find the minimum d-separation set, and test it if the graph is not known to be true."""
    space = sampled.space
    separator = find_separator(graph.parents, space.domain_sizes, space.roles)
    log.info(f"The separator is {{{', '.join(separator.names)}}}, with {separator.size:,} cells.")
    if study.learns:
        from fairbandit.causal.discovery import RETEST_LEVEL, RewardTests

        tests = RewardTests(space, sampled.held_out or sampled.offline)
        if failed := tests.failures(graph, RETEST_LEVEL):
            log.warning(
                "The separator fails its test: among rows that agree in its variables, the reward "
                f"still depends on {listing(failed)}. The policies' certificates assume that it "
                f"does not. `graph: {{require: [[{failed[0]}, {space.roles.reward}]]}}` adds an "
                "edge."
            )
    return separator
