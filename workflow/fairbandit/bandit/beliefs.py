"""All that a policy is given: profiles, arms, P(z | x, a), twins and a noise scale.

Beliefs hold no mean reward. The truth that draws and scores the rounds is in `environment`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairbandit import limits
from fairbandit.arrays import Floats, Ints, distinct, grid, ratio, ravel, runs, total
from fairbandit.bandit.assumptions import GuardAssumptions
from fairbandit.bandit.prior import GraphPrior
from fairbandit.causal.counterfactual import Twins, twin_model, twins_of
from fairbandit.causal.inference import Law, mediator_law
from fairbandit.causal.model import Model, Reward, Sample, Space
from fairbandit.config.schema import StudySpec
from fairbandit.errors import FairbanditError, suggest

_ROUNDS = 5000  # A policy is not told how long it will run.
# Of the range. Anything from 0.02 to 0.1 chose about equally well on 300 random models.
_COST_OF_A_CELL = 0.1
_ENTRIES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Cells:
    """The cell of a round is `user[x] + arm[a] + outcome[m]`.

    An outcome m is one value of all the observed mediators, by its position in `arrays.grid`.
    """

    count: int
    user: Ints  # (profiles,)
    arm: Ints  # (arms,)
    outcome: Ints  # (outcomes,)


def pooled_cells(space: Space, names: Sequence[str], observed: Sequence[str]) -> Cells:
    """A cell for each value of `names` that can occur. The mediators' part is the z of a `Law`."""
    users, user = distinct(space.user_codes(names))
    arms, arm = distinct(space.arm_codes(names))
    mediators = [name for name in observed if name in names]
    values = math.prod(space.sizes(mediators))
    outcomes = grid(space.sizes(observed))[:, [observed.index(name) for name in mediators]]
    count = len(users) * len(arms) * values
    return Cells(
        count, user * len(arms) * values, arm * values, ravel(outcomes, space.sizes(mediators))
    )


def table_cells(space: Space, axes: Sequence[str], observed: Sequence[str]) -> Cells:
    """Positions in a flattened table that has an axis for each of `axes`."""
    limits.CELLS.check(math.prod(space.sizes(observed)), f"observing {', '.join(observed)}")
    stride = {name: math.prod(space.sizes(axes[i + 1 :])) for i, name in enumerate(axes)}

    def part(names: Sequence[str], codes: Ints) -> Ints:
        return np.asarray(codes @ np.array([stride.get(name, 0) for name in names], np.int64))

    return Cells(
        math.prod(space.sizes(axes)),
        part(space.roles.users, space.profiles),
        part(space.roles.arms, space.arms),
        part(observed, grid(space.sizes(observed))),
    )


@dataclass(frozen=True)
class Pooling:
    """One way to pool rewards: the variables whose values are the cells."""

    names: tuple[str, ...]
    cells: Cells
    law: Law  # Of the mediators among `names`, for each row of the `twin_model`.
    noise: float  # σ, a sub-Gaussian scale of the reward within any one cell


@dataclass(frozen=True)
class Safety:
    """What a study declares about fairness."""

    control: int | None  # The arm over which uplift is measured, if τ applies to the uplift.
    uniform: bool  # Whether the uniform policy is the safe one.
    bound: Floats  # (arms,) a known bound on |Δ|, or infinity


@dataclass(frozen=True)
class Beliefs:
    """What a policy knows before it has seen any reward."""

    space: Space
    observed: tuple[str, ...]  # The mediators that are seen after each round.
    poolings: dict[str, Pooling]  # By `PolicySpec.cells`.
    twins: Twins
    range: tuple[float, float]  # Of the cell means.
    binary: bool  # Whether every reward is 0 or 1.
    safety: Safety
    assumptions: GuardAssumptions | None = None  # A policy saved in format 1 has none.
    prior: GraphPrior | None = None  # Only a Bayesian policy needs it.

    def outcomes(self, sample: Sample) -> Ints:
        """(rows,) the outcome m of each row."""
        return ravel(sample.codes(self.space, self.observed), self.space.sizes(self.observed))


def build_beliefs(
    model: Model,
    separator: Sequence[str],
    observed: tuple[str, ...],
    safety: Safety,
    assumptions: GuardAssumptions,
) -> Beliefs:
    """Beliefs from the policies' `model`. Of its mean rewards, only their spread, for σ."""
    space, roles, reward = model.space, model.space.roles, model.reward
    pools = {
        "arm": roles.arms,
        "context": roles.users + roles.arms,
        "parents": reward.parents,
        "separator": tuple(separator),
    }
    poolings, world = {}, twin_model(model)
    for key, names in pools.items():
        cells = pooled_cells(space, names, observed)
        if key in ("parents", "separator"):
            limits.CELLS.check(cells.count, f"pooling by {', '.join(names)}")
        law = mediator_law(world, [name for name in observed if name in names])
        poolings[key] = Pooling(names, cells, law, noise_scale(reward, names))
    poolings["auto"] = _most_promising(poolings["separator"], poolings["parents"], reward.range)
    twins = twins_of(model)
    binary = reward.noise.kind == "bernoulli"
    return Beliefs(space, observed, poolings, twins, reward.range, binary, safety, assumptions)


def _most_promising(separator: Pooling, parents: Pooling, span: tuple[float, float]) -> Pooling:
    if set(separator.names) == set(parents.names):
        return separator
    return min(separator, parents, key=lambda p: promised_regret(p.cells, p.law, p.noise, span))


def noise_scale(reward: Reward, names: Sequence[str]) -> float:
    """A sub-Gaussian scale of the reward given `names`.

    The parents left out move its mean within an interval, which by Hoeffding's lemma adds half
    of that interval's length, in quadrature, to the noise.
    """
    if reward.noise.kind == "bernoulli":
        return 0.5
    left_out = tuple(axis for axis, name in enumerate(reward.parents) if name not in names)
    spread = float(np.max(np.ptp(reward.mean, axis=left_out)))
    return math.hypot(reward.noise.scale, spread / 2)


def promised_regret(cells: Cells, law: Law, noise: float, span: tuple[float, float]) -> float:
    """Score a way of pooling before any reward is seen, for `cells: auto`. Lower is better.

    Theorem 1 has σ sqrt(|W| T). But a cell of mediators is reached by many users and arms, which
    all teach each other, so `effective_cells` takes the place of |W|. On top of this, each cell
    costs a little to try. The score only compares poolings: it is neither a bound nor a forecast.
    """
    learning = noise * math.sqrt(effective_cells(cells, law) * _ROUNDS)
    return learning + _COST_OF_A_CELL * (span[1] - span[0]) * cells.count


def effective_cells(cells: Cells, law: Law) -> float:
    """Return d = Σ_w E[P(w | x, a)²] / E[P(w | x, a)], with all profiles and arms equally likely.

    The estimate of an arm's mean then has the variance σ² d / T on average. Without mediators d is
    |W|, and with them it is less.
    """
    if not law.names:
        return cells.count
    (users, user_weight), (arms, arm_weight) = (
        _alike(cells.user, law.user_row[: len(cells.user)]),
        _alike(cells.arm, law.arm_row),
    )
    step = max(1, _ENTRIES_AT_ONCE // (len(arms) * int(np.diff(law.start).max())))
    mean, mean_square = np.zeros((2, cells.count))
    for first in range(0, len(users), step):
        some = slice(first, first + step)
        base, row = (users[some, None] + arms).reshape(-1, 2).T
        pair, entry = runs(law.start, row)
        cell, chance = base[pair] + law.value[entry], law.chance[entry]
        weighted = np.outer(user_weight[some], arm_weight).ravel()[pair] * chance
        mean += total(cell, weighted, cells.count)
        mean_square += total(cell, weighted * chance, cells.count)
    return float(ratio(mean_square, mean).sum())


def _alike(cell: Ints, row: Ints) -> tuple[Ints, Floats]:
    """The distinct (part of the cell, part of the law's row), and how many have each."""
    classes, which = distinct(np.array([cell, row]).T)
    return classes, np.bincount(which).astype(float)


def safety_of(study: StudySpec, space: Space) -> Safety:
    """Read the study's `safe` arms and its `control`."""
    bound = np.full(len(space.arms), np.inf)
    for safe in study.safe.arms:
        arms = matching_arms(space, safe.arm, "safe")
        bound[arms] = np.minimum(bound[arms], safe.bound)
    return Safety(control_of(study, space), study.safe.uniform, bound)


def control_of(study: StudySpec, space: Space) -> int | None:
    """Return the position of the study's control arm, or None if it names none."""
    if study.control is None:
        return None
    named = (
        study.control
        if isinstance(study.control, Mapping)
        else {space.roles.arms[0]: study.control}
    )
    if len(arms := matching_arms(space, named, "control")) > 1:
        example = ", ".join(f"{name}: {label}" for name, label in space.arm_labels(arms[0]).items())
        raise FairbanditError(f"control: {len(arms)} arms match. Name one, as in {{{example}}}.")
    return int(arms[0])


def matching_arms(space: Space, labels: Mapping[str, object], key: str) -> Ints:
    """Return the arms that have all these `labels`. An error names the study's `key`."""
    matches = np.ones(len(space.arms), bool)
    for name, label in labels.items():
        if name not in space.roles.arms:
            raise FairbanditError(
                f"{key}: {name!r} is not an arm feature. {suggest(name, space.roles.arms)}"
            )
        try:
            matches &= space.arm_codes([name])[:, 0] == space.variables[name].code(label)
        except FairbanditError as error:
            raise FairbanditError(f"{key}: {error}") from None
    if not matches.any():
        raise FairbanditError(f"{key}: no arm has {dict(labels)}.")
    return np.flatnonzero(matches)
