"""Estimate the conditional probabilities and the reward's cell means."""

import json
import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fairbandit.arrays import Bools, grid, ravel
from fairbandit.causal.estimation import Fit
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Space
from fairbandit.causal.network import Network, Variable
from fairbandit.config.schema import StudySpec
from fairbandit.errors import listing
from fairbandit.io.parquet import text_column
from fairbandit.io.tabular import Columns
from fairbandit.studies.kinds import kind_of
from fairbandit.studies.kinds.base import Sampled

log = logging.getLogger("fairbandit")
THIN = 30  # Rows.


def estimate(study: StudySpec, sampled: Sampled, graph: Graph) -> Fit:
    kind = kind_of(study)
    if not study.learns:
        log.info("The policies are given the true probabilities.")
        return Fit(kind.truth(sampled), {})
    result = kind.fit(sampled, graph)
    log.info(
        f"CPTs from {len(sampled.offline):,} rows; each parent row is smoothed with "
        f"{study.smoothing:g} row of the variable's overall shares, and the reward's cell means "
        "are shrunk toward pooled ones."
    )
    _report_thin(result, unused=sampled.space.roles.arms + kind.drawn_from_users(sampled.space))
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
                f"Thin data: of the {rows.size:,} parent rows of {name!r}, {thin:,} have under "
                f"{THIN} observations and {unseen:,} have none. They lean on pooled values.",
            )
    if with_gaps:
        log.warning(
            f"Thin data: some parent rows of {listing(with_gaps, 6)} were never seen, and lean on "
            "pooled values. See `unseen` in cpts.parquet."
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
