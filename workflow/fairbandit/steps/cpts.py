"""Estimate the conditional probabilities and the reward's cell means."""

import json
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fairbandit.causal.estimation import Fit, fit
from fairbandit.causal.graph import Graph
from fairbandit.causal.model import Model, Noise, Space
from fairbandit.causal.network import Network, Variable
from fairbandit.causal.population import from_counts
from fairbandit.data.bif import format_bif
from fairbandit.errors import FairbanditError, listing
from fairbandit.steps.job import Job
from fairbandit.steps.sample import Drawn
from fairbandit.study.schema import StudySpec
from fairbandit.support.arrays import Bools, Floats, distinct, grid, ratio, ravel, total
from fairbandit.support.atomic import write_text
from fairbandit.support.tabular import Columns, text_column, write_parquet

log = logging.getLogger("fairbandit")
THIN = 30  # Rows.
_POOL = 10_000  # Rewards kept on each side of the mean, to draw a log's noise from.


def estimate(study: StudySpec, drawn: Drawn, graph: Graph) -> Fit:
    if drawn.truth and not study.learns:
        log.info("The policies are given the true probabilities.")
        return Fit(drawn.truth, {})
    if drawn.truth:
        noise, span = drawn.truth.reward.noise, drawn.truth.reward.range
    else:
        noise, span = _noise_of(study, drawn.offline.reward), _range_of(study, drawn, graph)
    result = fit(drawn.space, graph, drawn.offline, study.smoothing, noise, span)
    log.info(
        f"CPTs from {len(drawn.offline):,} rows; each parent row is smoothed with "
        f"{study.smoothing:g} row of the variable's overall shares, and the reward's cell means "
        "are shrunk toward pooled ones."
    )
    _report_thin(result, of_log=bool(study.log))
    if not study.log:
        return result
    model, space = result.model, drawn.space
    # Who is in a log is no secret of its held-out half, and every profile in it must have a weight.
    users = sum(
        np.bincount(half.profile, minlength=len(space.profiles))
        for half in (drawn.offline, drawn.held_out)
        if half
    )
    population = replace(model.population, weight=from_counts(space, np.asarray(users), ()).weight)
    reward = replace(model.reward, mean=np.asarray(np.clip(model.reward.mean, *span)))
    return Fit(replace(model, population=population, reward=reward), result.counts)


def _noise_of(study: StudySpec, reward: Floats) -> Noise:
    if reward.min() == reward.max():
        raise FairbanditError(
            f"the reward is {reward[0]:g} throughout the learning half. The log is too small."
        )
    if np.isin(reward, (0, 1)).all() and study.reward.noise in (None, "bernoulli"):
        return Noise("bernoulli", 0.5)
    scale = study.reward.noise
    if scale is None:
        scale = float(reward.std())
        log.warning(
            f"σ = {scale:.3g} is the learning half's standard deviation, not a proven noise "
            "scale, so the simulated policies' certificates are approximate. The verdict does not "
            "use it. Declare `reward.noise` to set it."
        )
    is_low = reward <= reward.mean()
    return Noise("empirical", scale, reward[is_low][:_POOL], reward[~is_low][:_POOL])


def _range_of(study: StudySpec, drawn: Drawn, graph: Graph) -> tuple[float, float]:
    reward = drawn.offline.reward
    if study.reward.range:
        return study.reward.range
    if np.isin(reward, (0, 1)).all():
        return 0.0, 1.0
    cells, cell = distinct(
        drawn.offline.codes(drawn.space, graph.parents[drawn.space.roles.reward])
    )
    means = ratio(total(cell, reward, len(cells)), np.bincount(cell))
    margin = 3 * reward.std() / np.sqrt(len(reward) / len(cells))
    low, high = max(reward.min(), means.min() - margin), min(reward.max(), means.max() + margin)
    log.info(
        f"The range of the cell means is estimated from the learning half as [{low:.3g}, "
        f"{high:.3g}]; `reward.range` sets it."
    )
    return float(low), float(high)


def _report_thin(result: Fit, *, of_log: bool) -> None:
    space = result.model.space
    # A policy sets the arms, and a log's users come from its own counts.
    unused = space.roles.arms + space.roles.users * of_log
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


def run(job: Job) -> None:
    result = estimate(job.study, job.load("sample"), job.load("graph"))
    write_parquet(job.output("cpts.parquet"), cpt_rows(result))
    write_text(job.output("model.bif"), format_bif(as_network(result.model), "fairbandit"))
    job.save("cpts", result.model)
